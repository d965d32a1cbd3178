//! Where the new pods of a workload or a hook are found.

use std::sync::Arc;

use serde_json::Value;

use super::{listing::Listing, rollout::condition};
use crate::{api::Target, names::FAIL_EARLY_ANNOTATION};

/// What it takes to find the new pods of a workload or a hook.
#[derive(Clone)]
pub(super) struct Workload {
    pub target: Target,
    pub uid: String,
    pub selector: String,
    pub pods: NewPods,
    /// Why a Deployment makes no pods, if it says so.
    pub refusal: Option<String>,
    pub fails_early: bool,
}

#[derive(Clone)]
pub(super) enum NewPods {
    All,
    /// Those with this label.
    Labelled(String),
    /// Those of the ReplicaSet with this revision.
    OfRevision(Value),
    Itself(Arc<Value>),
}

pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";

impl Workload {
    /// None for a kind whose pods we cannot find, and while its controller has yet to see the change.
    pub fn of(target: &Target, live: &Value) -> Option<Self> {
        let (metadata, status) = (&live["metadata"], &live["status"]);
        let label = |key: &str, value: &Value| Some(NewPods::Labelled(format!("{key}={}", value.as_str()?)));
        let is_seen = status["observedGeneration"] == metadata["generation"];
        let pods = match (target.group.as_str(), target.resource.as_str()) {
            ("", "pods") => NewPods::Itself(Arc::new(live.clone())),
            ("batch", "jobs") => NewPods::All,
            ("argoproj.io", "rollouts") => label("rollouts-pod-template-hash", &status["currentPodHash"])?,
            ("apps", "deployments") if is_seen => NewPods::OfRevision(metadata["annotations"][REVISION].clone()),
            ("apps", "statefulsets") if is_seen => label("controller-revision-hash", &status["updateRevision"])?,
            ("apps", "daemonsets") if is_seen => {
                label("pod-template-generation", &metadata["annotations"]["deprecated.daemonset.template.generation"])?
            }
            _ => return None,
        };
        if target.resource != "pods" && !live["spec"]["selector"].is_object() {
            return None;
        }
        Some(Self {
            target: target.clone(),
            uid: metadata["uid"].as_str()?.to_owned(),
            selector: label_selector(live),
            pods,
            refusal: condition(live, "ReplicaFailure")["message"].as_str().map(str::to_owned),
            fails_early: metadata["annotations"][FAIL_EARLY_ANNOTATION] != "false",
        })
    }

    pub fn listing(&self, group: &str, kind: &str, resource: &str, limit: u32) -> Listing {
        Listing::new(Target::named(group, kind, resource, self.target.home(), ""), limit)
    }

    pub fn is_owner_of(&self, object: &Value) -> bool {
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        owners.any(|owner| owner["uid"] == *self.uid)
    }
}

/// The `matchLabels` of a workload, as a selector.
pub fn label_selector(workload: &Value) -> String {
    let labels = workload["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let terms: Vec<String> =
        labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    terms.join(",")
}
