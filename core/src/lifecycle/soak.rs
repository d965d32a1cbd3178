//! The time after a rollout for which a run is still watched.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::rollout::{
    Progress, Signal, {self},
};
pub use crate::index::holders::soak_length as length;
use crate::{
    api::{MaintenanceRun, Mode, Revision, Target},
    index::Index,
    policy::Policy,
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

/// How the soak of `run`, which began at `since`, is going as far as the gates and the clock tell.
pub(super) fn judge(index: &Index, run: &MaintenanceRun, windows: &[Arc<Policy>], since: Time, now: Time) -> Soaking {
    let (length, gates) = (length(windows), windows.iter().flat_map(|policy| &policy.unattended.gates));
    let end = since + length;
    // A run that was let past the gates may well be the fix for what was firing then.
    let was_forced = run.spec.kind.mode() == Mode::Direct || run.progress().overridden;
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

/// How many pods of a workload must stay available, and its generation when that was last worked out.
#[derive(Clone, Copy, Default)]
pub(super) struct Pods {
    pub available: i64,
    pub generation: Option<i64>,
}

/// Why a workload is no longer available.
pub(super) struct Outage {
    pub why: String,
    /// False if it may have been scaled down and up again between two looks.
    pub is_certain: bool,
}

impl Pods {
    pub fn of(target: &Target, object: &Value) -> Self {
        Self { available: pods(target, object).map_or(0, |(available, _)| available), generation: None }
    }

    /// Scaling either way does not count, and nor does the loss of up to a quarter of the pods, which a Deployment
    /// tolerates by default too.
    pub fn outage(&mut self, target: &Target, object: &Value, windows: &[Arc<Policy>]) -> Option<Outage> {
        let generation = object["metadata"]["generation"].as_i64().unwrap_or(0);
        let has_seen_all = self.generation.is_none_or(|last| generation - last <= 1);
        if has_seen_all {
            self.generation = Some(generation);
        }
        let Some(signal) = rollout::signal(windows, target) else {
            let (available, wanted) = pods(target, object)?;
            self.available = self.available.min(wanted);
            let why = format!("only {available} of {wanted} pods were available during the soak");
            return (available < self.available - self.available / 4)
                .then_some(Outage { why, is_certain: has_seen_all });
        };
        let why = match (rollout::progress(target, object, Some(signal), &Revision::default()), signal) {
            (Progress::Failed(why), _) => format!("{why}, during the soak"),
            (Progress::Unfollowed(_), _) => return None,
            (_, Signal::Ready) if rollout::condition(object, "Ready")["status"] == "False" => {
                "condition Ready turned False during the soak".into()
            }
            (_, Signal::Condition { name, .. }) if rollout::condition(object, name)["status"] == "False" => {
                format!("condition {name} turned False during the soak")
            }
            _ => return None,
        };
        Some(Outage { why, is_certain: true })
    }
}

impl Soaking {
    /// Pods that may be missing because of scaling have until one runTimeout after the soak to come back.
    pub fn after(self, outage: Outage, since: Time, windows: &[Arc<Policy>], now: Time) -> Self {
        match self {
            Self::Failed(_) => self,
            _ if outage.is_certain || now - since >= length(windows) + rollout::timeout(windows) => {
                Self::Failed(outage.why)
            }
            Self::Passed(_) => Self::Underway(format!("the soak is over; waiting, since {}", outage.why), LOOK_EVERY),
            Self::Underway(..) => self,
        }
    }
}
