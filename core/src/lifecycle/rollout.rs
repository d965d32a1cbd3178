//! Whether the update that a run started has ended.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

pub use crate::policy::Signal;
use crate::{
    api::{Revision, Target},
    names::WAIT_ANNOTATION,
    policy::{Policy, presets, windows_deciding_rollback},
    text::{digest, printable, shorten},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Says what is being waited for.
    Underway(String),
    Complete,
    /// Nothing is waited for, for this reason.
    Unfollowed(&'static str),
    Failed(String),
}

impl Signal {
    fn find<'a>(&self, object: &'a Value) -> &'a Value {
        match self {
            Self::Field { keys, .. } => keys.iter().fold(object, |value, key| &value[key]),
            Self::Condition { name, .. } => condition(object, name),
            Self::Ready => condition(object, "Ready"),
        }
    }

    /// What the signal says in `object`, in a form that can be stored and compared.
    ///
    /// A phase can leave its value and come back between two looks. The time at which `Ready` last turned True
    /// shows that, so it is a second word.
    fn fingerprint(&self, object: &Value) -> String {
        let own = digest([self.find(object).to_string().as_str()]);
        let ready = condition(object, "Ready");
        match (self, ready["lastTransitionTime"].as_str()) {
            (Self::Field { .. }, Some(since)) if ready["status"] == "True" => format!("{own} {since}"),
            _ => own,
        }
    }

    fn has_moved(&self, object: &Value, before: &Revision) -> bool {
        let fingerprint = self.fingerprint(object);
        let mut earlier = before.signal.iter().flat_map(|earlier| earlier.split(' '));
        fingerprint.split(' ').any(|word| earlier.next() != Some(word))
    }

    fn judge(&self, object: &Value, before: &Revision) -> Progress {
        let found = self.find(object);
        // Right after the write, the status still speaks of the old spec.
        let observed = integer(&found["observedGeneration"]).or(integer(&object["status"]["observedGeneration"]));
        let fresh = match observed.zip(integer(&object["metadata"]["generation"])) {
            Some((observed, generation)) => observed >= generation,
            None => self.has_moved(object, before),
        };
        let is = |value: &Value, among: &[String]| among.iter().any(|text| spelling(value).eq_ignore_ascii_case(text));
        let (done, failed, awaited) = match self {
            Self::Ready if found.is_null() => return Progress::Unfollowed(NO_CONDITION),
            Self::Ready => {
                let has_failed =
                    spelling(&found["reason"]).ends_with("Failed") || condition(object, "Stalled")["status"] == "True";
                (found["status"] == "True", found["status"] == "False" && has_failed, "condition Ready".to_owned())
            }
            Self::Condition { name, failed_reasons } => {
                (found["status"] == "True", is(&found["reason"], failed_reasons), format!("condition {name}"))
            }
            Self::Field { keys, done, failed, .. } => (is(found, done), is(found, failed), keys.join(".")),
        };
        match (fresh, failed, done) {
            (true, true, _) => {
                Progress::Failed(format!("{awaited} says {}", spelling(found.get("reason").unwrap_or(found))))
            }
            (true, _, true) => Progress::Complete,
            (true, ..) if let Some(reason) = found["reason"].as_str() => {
                Progress::Underway(format!("waiting for {awaited}, which says {}", shorten(&printable(reason), 100)))
            }
            _ => Progress::Underway(format!("waiting for {awaited}")),
        }
    }
}

/// How long a rollout may take under all of `windows`. A run whose windows have all been deleted gets the default.
pub fn timeout(windows: &[std::sync::Arc<Policy>]) -> TimeDelta {
    windows_deciding_rollback(windows).map(|policy| policy.pace.run_timeout).min().unwrap_or(TimeDelta::minutes(10))
}

/// What tells that a change to `target` is done: the first `done` that any of `policies` gives for its kind, or else
/// that of its preset, or else for a custom kind its condition Ready.
pub fn signal<'a>(policies: &'a [Arc<Policy>], target: &Target) -> Option<&'a Signal> {
    let of_presets = || {
        presets::names().flat_map(|name| presets::rules(name).unwrap_or_default()).filter(|rule| rule.is_for(target))
    };
    let own = windows_deciding_rollback(policies).flat_map(|policy| &policy.rules).filter(|rule| rule.is_for(target));
    let said = own.filter_map(|rule| rule.done.as_ref()).next();
    if said.is_some() || !is_custom(target) {
        return said;
    }
    let of_preset = of_presets().find_map(|rule| rule.done.as_ref());
    of_preset.or(of_presets().next().is_none().then_some(&Signal::Ready))
}

/// Whether a controller other than Kubernetes' own looks after its kind.
pub(super) fn is_custom(target: &Target) -> bool {
    target.group.contains('.') && !target.group.ends_with(".k8s.io")
}

pub(super) const NO_CONDITION: &str = "it has no condition Ready";

/// The version of `object`, to be kept from just before a write.
pub fn revision(object: &Value, signal: Option<&Signal>) -> Revision {
    Revision {
        resource_version: spelling(&object["metadata"]["resourceVersion"]),
        generation: integer(&object["metadata"]["generation"]),
        signal: signal.map_or_else(|| missed_deadline(object), |signal| Some(signal.fingerprint(object))),
    }
}

/// A digest of a Deployment's report that it has missed its deadline. That report outlasts the next write for a moment.
fn missed_deadline(object: &Value) -> Option<String> {
    let report = Some(condition(object, "Progressing")).filter(|it| it["reason"] == "ProgressDeadlineExceeded")?;
    Some(digest([report.to_string().as_str()]))
}

/// Forgets the signal of `before` once `object` shows another, so that the same value counts when it comes back.
pub fn note_movement(before: &mut Revision, object: &Value, signal: Option<&Signal>) {
    if signal.is_some_and(|signal| signal.has_moved(object, before)) {
        before.signal = None;
    }
}

/// How far the update of `object` has come since it was at `before`. Workloads are judged as `kubectl rollout
/// status` does, except that one which is paused or OnDelete rolls nothing and so is not followed.
pub fn progress(target: &Target, object: &Value, signal: Option<&Signal>, before: &Revision) -> Progress {
    let (spec, status) = (&object["spec"], &object["status"]);
    if object["metadata"]["annotations"][WAIT_ANNOTATION] == "false" {
        return Progress::Unfollowed("it has kubemaint.dev/wait: \"false\"");
    } else if spec["paused"] == true {
        return Progress::Unfollowed("it is paused");
    } else if spec["updateStrategy"]["type"] == "OnDelete" {
        return Progress::Unfollowed("its pods are replaced only when they are deleted");
    }
    if let Some(signal) = signal {
        return signal.judge(object, before);
    }
    let count = |name: &str| integer(&status[name]).unwrap_or(0);
    let wanted = integer(&spec["replicas"]).unwrap_or(1);
    let observed = count("observedGeneration") >= integer(&object["metadata"]["generation"]).unwrap_or(1);
    // Each stage: how many there are, how many there must be, and what they are.
    let stages = match (target.group.as_str(), target.resource.as_str()) {
        ("apps", "deployments") if observed && missed_deadline(object).is_some_and(|it| before.signal != Some(it)) => {
            return Progress::Failed("the Deployment exceeded its progress deadline".into());
        }
        ("apps", "deployments") => vec![
            (count("updatedReplicas"), wanted, "replicas are updated"),
            (count("updatedReplicas"), count("replicas"), "pods are of the new version"),
            (count("availableReplicas"), count("updatedReplicas"), "updated replicas are available"),
        ],
        ("apps", "statefulsets") => {
            let rolling = &spec["updateStrategy"]["rollingUpdate"];
            let updated = if rolling.is_null() {
                ((status["updateRevision"] == status["currentRevision"]).into(), 1, "revisions are current")
            } else {
                (count("updatedReplicas"), wanted - integer(&rolling["partition"]).unwrap_or(0), "pods are updated")
            };
            vec![(count("readyReplicas"), wanted, "pods are ready"), updated]
        }
        ("apps", "daemonsets") => vec![
            (count("updatedNumberScheduled"), count("desiredNumberScheduled"), "pods are updated"),
            (count("numberAvailable"), count("desiredNumberScheduled"), "updated pods are available"),
        ],
        _ if is_custom(target) => return Progress::Unfollowed("nothing tells when it is done"),
        _ => return Progress::Complete,
    };
    match stages.into_iter().find(|(have, need, _)| have < need) {
        _ if !observed => Progress::Underway("waiting for its controller to see the change".into()),
        Some((have, need, what)) => Progress::Underway(format!("{have} of {need} {what}")),
        None => Progress::Complete,
    }
}

/// Whether a node that was cordoned is back at work.
pub(super) fn node_progress(node: &Value) -> Progress {
    if node["spec"]["unschedulable"] == true {
        Progress::Underway("waiting for the node to be uncordoned".into())
    } else if condition(node, "Ready")["status"] != "True" {
        Progress::Underway("waiting for the node to be Ready".into())
    } else {
        Progress::Complete
    }
}

pub(super) fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let is_named = |condition: &&Value| condition["type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case(name));
    object["status"]["conditions"].as_array().and_then(|all| all.iter().find(is_named)).unwrap_or(&Value::Null)
}

/// Argo Rollouts keeps its observed generation in a string.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn spelling(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap_or_default()
}

/// Whether no pod of `live`, an object of a release, can still be on an earlier version. Its rollout counts as
/// complete before that if it waits for a person, or is of a kind that we do not follow.
pub(super) fn is_on_new_version(target: &Target, live: &Value) -> bool {
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |name: &str| integer(&status[name]).unwrap_or(0);
    let is_current = |of: &Value| {
        integer(&of["observedGeneration"]).is_none_or(|seen| Some(seen) >= integer(&live["metadata"]["generation"]))
    };
    let ready = condition(live, "Ready");
    let wanted = integer(&spec["replicas"]).unwrap_or(1);
    is_current(status)
        && match (target.group.as_str(), target.resource.as_str()) {
            ("apps", "deployments" | "statefulsets") => count("updatedReplicas") >= wanted.max(count("replicas")),
            ("apps", "daemonsets") => count("updatedNumberScheduled") >= count("desiredNumberScheduled"),
            ("argoproj.io", "rollouts") => status["phase"] == "Healthy",
            _ => ready.is_null() || (ready["status"] == "True" && is_current(ready)),
        }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn workload(resource: &str, spec: Value, status: Value) -> Progress {
        let target = Target { group: "apps".into(), resource: resource.into(), ..Target::default() };
        let object = json!({"metadata": {"generation": 2}, "spec": spec, "status": status});
        progress(&target, &object, None, &Revision::default())
    }

    fn underway(text: &str) -> Progress {
        Progress::Underway(text.into())
    }

    #[test]
    fn a_deployment_is_complete_when_only_available_new_replicas_are_left() {
        let at = |observed, all, updated, available| {
            let status = json!({
                "observedGeneration": observed,
                "replicas": all,
                "updatedReplicas": updated,
                "availableReplicas": available,
            });
            workload("deployments", json!({"replicas": 2}), status)
        };
        assert_eq!(at(1, 2, 2, 2), underway("waiting for its controller to see the change"));
        assert_eq!(at(2, 3, 1, 2), underway("1 of 2 replicas are updated"));
        assert_eq!(at(2, 3, 2, 3), underway("2 of 3 pods are of the new version"));
        assert_eq!(at(2, 2, 2, 1), underway("1 of 2 updated replicas are available"));
        assert_eq!(at(2, 2, 2, 2), Progress::Complete);
    }

    #[test]
    fn only_a_deadline_that_belongs_to_this_generation_fails_a_deployment() {
        let at = |observed| {
            let conditions = json!([{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]);
            workload("deployments", json!({}), json!({"observedGeneration": observed, "conditions": conditions}))
        };
        assert!(matches!((at(1), at(2)), (Progress::Underway(_), Progress::Failed(_))));
    }

    #[test]
    fn a_deadline_that_was_missed_before_the_write_does_not_fail_the_change_that_mends_it() {
        let target = Target { group: "apps".into(), resource: "deployments".into(), ..Target::default() };
        let missed = |generation: i64, at: &str| {
            let report = json!({"type": "Progressing", "reason": "ProgressDeadlineExceeded", "lastUpdateTime": at});
            let status =
                json!({"observedGeneration": generation, "replicas": 2, "updatedReplicas": 1, "conditions": [report]});
            json!({"metadata": {"generation": generation}, "status": status})
        };
        let before = revision(&missed(2, "monday"), None);
        assert_eq!(
            progress(&target, &missed(3, "monday"), None, &before),
            underway("1 of 2 pods are of the new version")
        );
        assert!(matches!(progress(&target, &missed(3, "tuesday"), None, &before), Progress::Failed(_)));
    }

    #[test]
    fn a_partition_limits_what_a_statefulset_waits_for() {
        let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
        let at = |n| {
            workload(
                "statefulsets",
                spec.clone(),
                json!({"observedGeneration": 2, "readyReplicas": 3, "updatedReplicas": n}),
            )
        };
        assert_eq!((at(0), at(1)), (underway("0 of 1 pods are updated"), Progress::Complete));
    }

    #[test]
    fn a_daemonset_waits_for_every_node() {
        let status = json!({
            "observedGeneration": 2,
            "desiredNumberScheduled": 3,
            "updatedNumberScheduled": 3,
            "numberAvailable": 2,
        });
        assert_eq!(workload("daemonsets", json!({}), status), underway("2 of 3 updated pods are available"));
    }

    #[test]
    fn what_rolls_nothing_is_not_followed_and_says_why() {
        let why = |resource, spec| match workload(resource, spec, json!({})) {
            Progress::Unfollowed(why) => why.to_string(),
            other => panic!("{other:?}"),
        };
        assert_eq!(why("deployments", json!({"paused": true})), "it is paused");
        assert!(why("daemonsets", json!({"updateStrategy": {"type": "OnDelete"}})).contains("deleted"));
        assert_eq!(workload("widgets", json!({}), json!({})), Progress::Complete);
    }

    #[test]
    fn a_condition_from_before_the_write_ends_nothing() {
        let signal = Signal::Condition { name: "Ready".into(), failed_reasons: vec![] };
        let ready =
            |at| json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at}]}});
        let before = revision(&ready("monday"), Some(&signal));
        assert_eq!(signal.judge(&ready("monday"), &before), underway("waiting for condition Ready"));
        assert_eq!(signal.judge(&ready("tuesday"), &before), Progress::Complete);
    }

    #[test]
    fn a_phase_counts_again_once_it_has_been_away() {
        let keys = vec!["status".into(), "phase".into()];
        let signal = Signal::Field { keys, done: vec!["Healthy".into()], failed: vec![], settles_after: None };
        let at = |phase, ready, since| {
            let conditions = json!([{"type": "Ready", "status": ready, "lastTransitionTime": since}]);
            json!({"status": {"phase": phase, "conditions": conditions}})
        };
        let healthy = at("Healthy", "True", "monday");
        let mut before = revision(&healthy, Some(&signal));
        for stale in [&healthy, &at("Healthy", "False", "tuesday")] {
            note_movement(&mut before, stale, Some(&signal));
            assert_eq!(signal.judge(stale, &before), underway("waiting for status.phase"));
        }
        assert_eq!(signal.judge(&at("Healthy", "True", "tuesday"), &before), Progress::Complete);
        note_movement(&mut before, &at("Upgrading", "True", "monday"), Some(&signal));
        assert_eq!(signal.judge(&healthy, &before), Progress::Complete);
    }
}
