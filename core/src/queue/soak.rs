//! The time after a rollout for which a run is still watched.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    index::Index,
    rollout::{self, Progress, Signal},
};
use crate::{
    policy::Policy,
    resources::{MaintenanceRun, Mode, Revision, Target},
    time::{Time, format_duration, rfc3339},
};

/// How often the targets of a soaking run are looked at.
const LOOK_EVERY: TimeDelta = TimeDelta::seconds(1);

#[derive(Debug, PartialEq)]
pub(super) enum Soaking {
    /// With the run's message, and the time until the next look.
    Underway(String, TimeDelta),
    /// With what the run's last message adds.
    Passed(String),
    Failed(String),
}

/// The longest soak that any of `windows` asks for.
pub fn length(windows: &[Arc<Policy>]) -> TimeDelta {
    crate::policy::with_a_say(windows).map(|policy| policy.unattended.soak).max().unwrap_or_default()
}

/// How the soak of `run`, which began at `since`, is going as far as the gates and the clock tell.
pub(super) fn judge(index: &Index, run: &MaintenanceRun, windows: &[Arc<Policy>], since: Time, now: Time) -> Soaking {
    let (length, gates) = (length(windows), windows.iter().flat_map(|policy| &policy.unattended.gates));
    let end = since + length;
    // A run that was let past the gates may well be the fix for what was firing then.
    let was_forced = run.spec.mode == Mode::Direct || run.progress().overridden;
    let mut is_confirmed = true;
    for gate in gates {
        let answer = index.gates.get(gate);
        let mut alerts = answer.into_iter().flat_map(|answer| answer.alerts_for(gate, run));
        if let Some(alert) = alerts.find(|alert| !was_forced || alert.since > run.progress().started_at) {
            return Soaking::Failed(format!("alert {} fired during the soak", alert.name));
        }
        is_confirmed &= answer.is_some_and(|answer| answer.asked_at >= end && answer.alerts.is_ok());
    }
    let passed = format!(", and has soaked for {}", format_duration(length));
    if now < end {
        Soaking::Underway(format!("the rollout is complete; soaking until {}", rfc3339(end)), LOOK_EVERY.min(end - now))
    } else if is_confirmed {
        Soaking::Passed(passed)
    } else if now - end < rollout::timeout(windows) {
        Soaking::Underway("the soak is over; waiting for the gates to say that no alert has fired".into(), LOOK_EVERY)
    } else {
        Soaking::Passed(format!("{passed}, though a gate could not be asked at the end"))
    }
}

/// How many of a workload's pods are available, and how many it wants. None for any other kind.
fn pods(target: &Target, object: &Value) -> Option<(i64, i64)> {
    let count = |name: &str| object["status"][name].as_i64().unwrap_or(0);
    let replicas = object["spec"]["replicas"].as_i64().unwrap_or(1);
    match (target.group.as_str(), target.resource.as_str()) {
        ("apps", "deployments") => Some((count("availableReplicas"), replicas)),
        ("apps", "statefulsets") => Some((count("readyReplicas"), replicas)),
        ("apps", "daemonsets") => Some((count("numberAvailable"), count("desiredNumberScheduled"))),
        _ => None,
    }
}

pub(super) fn available(target: &Target, object: &Value) -> i64 {
    pods(target, object).map_or(0, |(available, _)| available)
}

/// Why `object`, which had `at_first` pods available, is no longer available. Scaling it either way does not count,
/// and nor does the loss of up to a quarter of its pods, which a Deployment tolerates by default too.
pub(super) fn outage(target: &Target, object: &Value, signal: Option<&Signal>, at_first: i64) -> Option<String> {
    if let Some((available, wanted)) = pods(target, object).filter(|_| signal.is_none()) {
        let expected = wanted.min(at_first);
        return (available < expected - expected / 4)
            .then(|| format!("only {available} of {wanted} pods were available during the soak"));
    }
    match (rollout::progress(target, object, signal, &Revision::default()), signal?) {
        (Progress::Failed(why), _) => Some(format!("{why}, during the soak")),
        (_, Signal::Condition { name, .. }) if rollout::condition(object, name)["status"] == "False" => {
            Some(format!("condition {name} turned False during the soak"))
        }
        _ => None,
    }
}
