//! What an Application of Argo CD's says, and how it is woken.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    gitops::{Deployed, GitOps, NOTHING_LEFT, WakeAnswer, failure, is_from_us, refusal, text},
    integration::ToolProgress,
};
use crate::{api::Target, time::Time};

/// How an Application's destination says "this cluster": by one of these servers, or by this name.
pub(super) const OWN_SERVERS: [&str; 2] = ["https://kubernetes.default.svc", "https://kubernetes.default.svc/"];
pub(super) const OWN_CLUSTER: &str = "in-cluster";
const REFRESH: &str = "argocd.argoproj.io/refresh";
const GENERATE_PATHS: &str = "argocd.argoproj.io/manifest-generate-paths";
pub(super) const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
pub(super) const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];
/// The most namespaces in which one sync is judged as it begins.
const MOST_NAMESPACES: usize = 50;

pub(super) struct Applications;

impl GitOps for Applications {
    /// A hard refresh that somebody has asked for stays one.
    ///
    /// A refresh does not revive an automated sync that has given up, nor one that `manifest-generate-paths` takes for
    /// done. Argo CD tries those again once it has forgotten its last operation.
    fn wake_patch(&self, live: &Value, _: Time) -> Value {
        let (metadata, state) = (&live["metadata"], &live["status"]["operationState"]);
        let refresh = metadata["annotations"][REFRESH].as_str().unwrap_or("normal");
        let mut patch = json!({"metadata": {"annotations": {REFRESH: refresh}}});
        let is_stuck = has_failed(state) || (state.is_object() && metadata["annotations"][GENERATE_PATHS].is_string());
        if is_automated(&live["spec"]["syncPolicy"]) && is_stuck && live["operation"].is_null() {
            patch["metadata"]["resourceVersion"] = metadata["resourceVersion"].clone();
            patch["status"] = json!({"operationState": null});
        }
        patch
    }

    fn answer(&self, live: &Value) -> WakeAnswer {
        let (metadata, policy) = (&live["metadata"], &live["spec"]["syncPolicy"]);
        let is_busy = [&live["operation"], &metadata["deletionTimestamp"], &metadata["annotations"][REFRESH]]
            .iter()
            .any(|it| !it.is_null());
        let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
        match conditions.find(|condition| text(&condition["type"]).ends_with("Error")) {
            _ if is_busy => WakeAnswer::Pending,
            _ if !is_automated(policy) => WakeAnswer::Idle("its automated sync is turned off"),
            Some(error) => refusal(text(&error["message"])),
            // Self-healing backs off, and then comes by itself.
            None if live["status"]["sync"]["status"] == "OutOfSync" && heals_itself(live) => WakeAnswer::Pending,
            None => WakeAnswer::Idle(NOTHING_LEFT),
        }
    }

    /// `before` is when the operation before this one started.
    fn progress(&self, live: &Value, before: Option<&str>, _: &str) -> ToolProgress {
        let state = &live["status"]["operationState"];
        let is_new = state["startedAt"].as_str().is_some_and(|started| Some(started) != before);
        if live["operation"].is_object() {
            let awaits_retry = is_new && state["phase"] == "Running" && state["finishedAt"].is_string();
            if awaits_retry && is_from_us(text(&state["message"])) {
                ToolProgress::Held
            } else {
                ToolProgress::Underway
            }
        } else if !live["metadata"]["deletionTimestamp"].is_null() {
            ToolProgress::Underway
        } else if !is_new {
            ToolProgress::NotBegun
        } else if has_failed(state) {
            failure(&with_failed_object(state))
        } else {
            ToolProgress::Complete
        }
    }

    fn commit(&self, live: &Value) -> Option<String> {
        let state = &live["status"]["operationState"];
        let is_current = live["operation"].is_null() || state["phase"] == "Running";
        commits(&state["syncResult"]).filter(|_| is_current).as_ref().and_then(spelling)
    }

    fn contents(&self, live: &Value) -> Vec<Deployed> {
        Vec::deserialize(&live["status"]["resources"]).unwrap_or_default()
    }

    fn destinations(&self, live: &Value) -> Vec<String> {
        let destination = Destination::deserialize(&live["spec"]["destination"]).unwrap_or_default();
        destination.namespaces(self.contents(live), text(&live["metadata"]["namespace"]))
    }

    fn deployer_of(&self, object: &Value) -> Option<Target> {
        let metadata = &object["metadata"];
        let tracker =
            metadata["annotations"][TRACKING_ID].as_str().or(metadata["labels"][TRACKING_LABELS[0]].as_str())?;
        let tracker = tracker.split(':').next()?;
        let beside = object["status"]["controllerNamespace"].as_str().unwrap_or("argocd");
        let (namespace, name) = tracker.split_once('_').unwrap_or((beside, tracker));
        Some(application(namespace, name))
    }
}

/// The `spec.destination` of an Application.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Destination {
    server: String,
    name: String,
    namespace: String,
}

impl Destination {
    /// This one's own and those of the `deployed` objects. Failing those, and for another cluster, the Application's `home`.
    pub fn namespaces(self, deployed: Vec<Deployed>, home: &str) -> Vec<String> {
        let is_here = OWN_SERVERS.contains(&self.server.as_str()) || self.name == OWN_CLUSTER;
        let mut others: BTreeSet<String> = deployed.into_iter().map(|one| one.namespace).collect();
        others.remove(&self.namespace);
        let all = [self.namespace].into_iter().chain(others).filter(|name| (1..=63).contains(&name.len()));
        let all: Vec<String> = all.take(MOST_NAMESPACES).collect();
        if is_here && !all.is_empty() { all } else { vec![home.to_owned()] }
    }
}

pub(super) fn application(namespace: &str, name: &str) -> Target {
    Target {
        version: "v1alpha1".into(),
        ..Target::named("argoproj.io", "Application", "applications", namespace, name)
    }
}

pub(super) fn is_automated(sync_policy: &Value) -> bool {
    sync_policy["automated"].is_object() && sync_policy["automated"]["enabled"] != false
}

/// Argo CD leaves alone what it could only prune, unless it may.
fn heals_itself(live: &Value) -> bool {
    let automated = &live["spec"]["syncPolicy"]["automated"];
    let mut objects = live["status"]["resources"].as_array().into_iter().flatten();
    let has_work = objects
        .any(|one| one["status"] == "OutOfSync" && (one["requiresPruning"] != true || automated["prune"] == true));
    automated["selfHeal"] == true && has_work
}

/// The commit or the list of commits in a sync, its result or an entry of the history.
pub(crate) fn commits(of: &Value) -> Option<Value> {
    of.get("revisions").or(of.get("revision")).cloned()
}

pub(super) fn spelling(commits: &Value) -> Option<String> {
    let all: Vec<&str> = commits.as_array().map_or_else(|| vec![text(commits)], |all| all.iter().map(text).collect());
    Some(all.join(", ")).filter(|all| !all.is_empty())
}

pub(super) fn has_failed(operation_state: &Value) -> bool {
    matches!(operation_state["phase"].as_str(), Some("Failed" | "Error"))
}

/// An operation's own message does not name the hook that has failed.
fn with_failed_object(state: &Value) -> String {
    let message = state["message"].as_str().unwrap_or("the sync has failed");
    let mut results = state["syncResult"]["resources"].as_array().into_iter().flatten();
    match results.find(|one| matches!(text(&one["hookPhase"]), "Failed" | "Error")) {
        Some(one) if !message.contains(text(&one["message"])) => {
            format!(
                "{}/{}: {}; {message}",
                text(&one["kind"]).to_lowercase(),
                text(&one["name"]),
                text(&one["message"])
            )
        }
        _ => message.to_owned(),
    }
}
