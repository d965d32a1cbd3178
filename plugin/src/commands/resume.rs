//! `resume`.

use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
use maint_core::{
    api::{MaintenanceRecord, RecordSpec, pacing, split_window_key},
    api_error::ErrorKind,
    names::RESUME_ANNOTATION,
};
use serde_json::json;

use crate::{
    cluster::{Cluster, pick},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    terminal, values,
    view::Window,
};

/// Let a queue go on that a failed rollout or a restore of etcd has halted
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint resume
  kubectl maint resume databases
  # One namespace; its admin may
  kubectl maint resume -n shop")]
pub struct Args {
    /// The window; if left out, all of the cluster's that are halted, or with -n those that halt that namespace
    #[arg(value_parser = values::window)]
    pub window: Option<String>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let (name, namespace) = (self.window.as_deref(), flags.given_namespace());
        let mut windows = pick(cluster.windows_with_records(namespace).await?, name)?;
        let owner = name.map_or(namespace, |name| split_window_key(name).0);
        let follows_restore =
            |window: &Window| namespace.is_none() && window.stored.pacing().failure.is_some_and(|it| it.is_restore());
        windows
            .retain(|window| window.policy.namespace().is_none_or(|own| Some(own) == owner) || follows_restore(window));
        let (mut has_resumed, mut left_halted) = (false, None);
        for window in &windows {
            let pacing = window.stored.pacing();
            for (record, halt) in window.halts() {
                resume_namespace(&cluster, record, halt).await?;
                has_resumed = true;
            }
            let Some(failure) = pacing.failure else { continue };
            if name.is_none() && window.policy.namespace() != namespace && !follows_restore(window) {
                left_halted = Some(window.name());
                continue;
            }
            if namespace.is_some() && window.policy.namespace().is_none() {
                terminal::warn("-n is ignored: the window is halted for all its namespaces");
            }
            cluster.patch_window(window.name(), naming(&failure), false).await?;
            let resumed = cluster.in_context(format!("{} resumed", window.reference()));
            let runs = count(window.queued(), "run");
            terminal::say(format!("{resumed} after {failure}; {runs} queued"))?;
            has_resumed = true;
        }
        match (left_halted.zip(namespace), name) {
            _ if has_resumed => {}
            (Some((window, namespace)), _) => {
                return Err(Failure::Input(format!(
                    "-n {namespace} cannot limit resume: window {window} is halted for all its namespaces, so nothing \
                     was changed. Leave out -n."
                )));
            }
            (None, Some(name)) => terminal::say(format!("Window {name} is not halted."))?,
            (None, None) => terminal::say("No window is halted.")?,
        }
        Ok(Answer::Yes)
    }
}

/// Naming the failure means that a later one, which the user has not seen, still halts the queue.
fn naming(failure: &pacing::Failure) -> serde_json::Value {
    json!({"metadata": {"annotations": {RESUME_ANNOTATION: failure.id}}})
}

/// Naming the version means the same.
async fn resume_namespace(cluster: &Cluster, record: &MaintenanceRecord, halt: &pacing::Failure) -> Result<()> {
    let RecordSpec { namespace, window, .. } = &record.spec;
    let preconditions = Some(Preconditions { uid: record.uid(), resource_version: record.resource_version() });
    let api = cluster.within::<MaintenanceRecord>(&record.namespace().unwrap_or_default());
    match cluster.find(api.delete(&record.name_any(), &DeleteParams { preconditions, ..DeleteParams::default() })).await
    {
        Err(failure) if failure.is(ErrorKind::Conflict) => {
            Err(Failure::Rejected(format!("another run has just failed in namespace {namespace}, so it stays halted")))
        }
        Err(failure) if failure.is(ErrorKind::Forbidden) => Err(Failure::Cluster(format!(
            "{namespace} stays halted: resuming a namespace takes its role admin, or the ClusterRole maint-window-manager"
        ))),
        deleted => {
            deleted?;
            let resumed = cluster.in_context(format!("namespace {namespace} resumed in window {window}"));
            terminal::say(format!("{resumed} after {halt}"))
        }
    }
}
