//! Events on targets, for `kubectl describe`.

use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::Api;
use maint_core::{
    api::{MaintenanceRun, Target},
    api_error::ErrorKind,
    index::naming::run_name,
    machine::RunState,
    names::COMPONENT,
    text::{digest, printable, shorten},
    time::to_timestamp,
};
use tracing::Instrument;

use super::Store;
use crate::{api::classify, clock::now, metrics::Failure};

impl Store {
    /// Tells that `run` has reached `state`.
    pub(super) fn run_event(&self, run: &MaintenanceRun, state: RunState) {
        let spec = &run.spec;
        let message =
            format!("run {} by {} ({}): {}", run.name(), spec.author.username, run.summary(), run.progress().message);
        let is_normal = matches!(state, RunState::Queued | RunState::Running | RunState::Succeeded);
        let kind = if is_normal { "Normal" } else { "Warning" };
        self.event(&spec.target, run.uid(), &format!("Maintenance{state}"), kind, &message);
    }

    /// Tells that an override has let something in. `occasion` names the request or the run.
    pub fn override_event(&self, target: &Target, occasion: &str, message: &str) {
        self.event(target, occasion, "MaintenanceOverride", "Warning", message);
    }

    /// Tells that a change has been undone, or that its reverse has been let in.
    pub fn rollback_event(&self, target: &Target, occasion: &str, message: &str) {
        self.event(target, occasion, "MaintenanceRollback", "Warning", message);
    }

    /// Sends an Event in the background. One `occasion` and `reason` make one Event, however often they are sent.
    fn event(&self, target: &Target, occasion: &str, reason: &str, kind: &str, message: &str) {
        let at = Some(Time(to_timestamp(now())));
        let event = Event {
            metadata: ObjectMeta { name: Some(run_name(target, digest([occasion, reason]))), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: Some(target.api_version()),
                kind: Some(target.kind.clone()),
                namespace: target.namespace.clone(),
                name: Some(target.name.clone()),
                uid: Some(target.uid.clone()),
                ..ObjectReference::default()
            },
            reason: Some(reason.into()),
            message: Some(shorten(&printable(message), 1000)),
            type_: Some(kind.into()),
            source: Some(EventSource { component: Some(COMPONENT.into()), host: None }),
            count: Some(1),
            first_timestamp: at.clone(),
            last_timestamp: at,
            ..Event::default()
        };
        let api = Api::namespaced(self.client.clone(), target.namespace.as_deref().unwrap_or("default"));
        let send = async move {
            let error = api.create(&Default::default(), &event).await.map_err(classify).err();
            error.filter(|error| error.kind != ErrorKind::Conflict).inspect(|error| Failure::WriteEvent.report(error));
        };
        tokio::spawn(send.in_current_span());
    }
}
