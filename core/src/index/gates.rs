//! What the gates have said, and which runs that holds. The leader asks them; one answer serves every run.

use std::collections::{BTreeSet, HashMap};

use chrono::TimeDelta;
use serde::Deserialize;

use super::Windows;
use crate::{
    api::{AlertmanagerGate, GateStatus, MaintenanceRun, are_firing},
    index::holders::guarded_namespaces,
    policy::{Catalog, Policy},
    text::{printable, shorten},
    time::{Time, rfc3339},
};

/// How often each gate is asked.
pub const ASK_EVERY: TimeDelta = TimeDelta::seconds(5);
/// No run starts on an older answer.
const ANSWER_LASTS: TimeDelta = TimeDelta::seconds(12);
/// Prometheus sends a firing alert again at the first evaluation after a minute, and evaluates every minute by default.
const RESENT_WITHIN: TimeDelta = TimeDelta::minutes(2);
const MOST_NAMES: usize = 5;
const MOST_NAMESPACES: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alert {
    pub name: String,
    pub namespace: Option<String>,
    pub since: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub asked_at: Time,
    /// Until when a run may start on it.
    pub good_until: Time,
    /// The version of the cluster's windows when the gate was asked. An edit may have opened one since.
    pub windows_version: u64,
    /// The matching alerts, or why the gate cannot be asked.
    pub alerts: Result<Vec<Alert>, String>,
}

pub type Answers = HashMap<AlertmanagerGate, Answer>;

/// Every gate that a window has, and until when an answer that is asked for `now` is good. A window that opens gets a
/// new answer first.
pub fn to_ask(catalog: &Catalog, now: Time) -> HashMap<AlertmanagerGate, Time> {
    let mut gates = HashMap::new();
    for policy in catalog.policies() {
        for gate in &policy.unattended.gates {
            let until = gates.entry(gate.clone()).or_insert(now + ANSWER_LASTS);
            *until = policy.outlook(now).steady_until.min(*until);
        }
    }
    gates
}

/// The query of the request for a gate's alerts.
pub fn query(gate: &AlertmanagerGate) -> Vec<(&'static str, &str)> {
    let states = [("active", "true"), ("silenced", "false"), ("inhibited", "false")];
    states.into_iter().chain(gate.matchers.iter().map(|matcher| ("filter", matcher.as_str()))).collect()
}

/// The alerts in the body of Alertmanager's answer.
pub fn read_alerts(body: &[u8]) -> Result<Vec<Alert>, String> {
    #[derive(Deserialize)]
    struct Sent {
        labels: Labels,
        #[serde(rename = "startsAt")]
        starts_at: Option<Time>,
    }
    #[derive(Deserialize)]
    struct Labels {
        alertname: Option<String>,
        namespace: Option<String>,
    }
    let sent: Vec<Sent> = serde_json::from_slice(body).map_err(|_| "its answer is not a list of alerts".to_owned())?;
    let tame = |text: String| shorten(&printable(&text), 63);
    let alert = |Sent { labels, starts_at }| Alert {
        name: labels.alertname.map_or("with no name".into(), tame),
        namespace: labels.namespace.map(tame),
        since: starts_at,
    };
    Ok(sent.into_iter().map(alert).collect())
}

impl Answer {
    pub fn is_current(&self, windows_version: u64, now: Time) -> bool {
        // The clock may have been set back a little since.
        self.windows_version == windows_version && (self.asked_at - ASK_EVERY..self.good_until).contains(&now)
    }

    /// When the gate is asked again, unless that is now.
    pub fn renew_at(&self, windows_version: u64, now: Time) -> Option<Time> {
        let due = self.good_until.min(self.asked_at + ASK_EVERY);
        (self.is_current(windows_version, now) && now < due).then_some(due)
    }

    /// For the window's status.
    pub fn status(&self, gate: &AlertmanagerGate) -> GateStatus {
        let counts = |alert: &&Alert| !gate.same_namespace || alert.namespace.is_some();
        let alerts = || self.alerts.iter().flatten().filter(counts);
        let names: BTreeSet<&String> = alerts().map(|alert| &alert.name).collect();
        let namespaces: BTreeSet<&String> =
            alerts().filter(|_| gate.same_namespace).filter_map(|alert| alert.namespace.as_ref()).collect();
        GateStatus {
            firing: names.into_iter().take(MOST_NAMES).cloned().collect(),
            namespaces: namespaces.into_iter().take(MOST_NAMESPACES).cloned().collect(),
            problem: self.alerts.as_ref().err().cloned(),
        }
    }

    /// The alerts that count for `run`.
    pub(crate) fn alerts_for<'a>(
        &'a self,
        gate: &'a AlertmanagerGate,
        run: &'a MaintenanceRun,
    ) -> impl Iterator<Item = &'a Alert> {
        let namespaces = guarded_namespaces(run);
        let is_in_own = move |alert: &Alert| alert.namespace.as_deref().is_some_and(|name| namespaces.contains(name));
        self.alerts.iter().flatten().filter(move |alert| !gate.same_namespace || is_in_own(alert))
    }
}

/// Why one of `policy`'s gates holds `run`, going by the leader's own answers.
pub(crate) fn objection(
    answers: &Answers,
    windows_version: u64,
    policy: &Policy,
    run: &MaintenanceRun,
    now: Time,
) -> Option<String> {
    policy.unattended.gates.iter().find_map(|gate| {
        let Some(answer) = answers.get(gate).filter(|answer| answer.is_current(windows_version, now)) else {
            return Some(gate.unanswered());
        };
        match &answer.alerts {
            Err(problem) => Some(gate.unreachable(problem)),
            Ok(_) => answer.alerts_for(gate, run).next().map(|alert| are_firing(std::slice::from_ref(&alert.name))),
        }
    })
}

/// Why a gate holds `run`, or else any run, going by what its window's status says.
pub fn shown_objection(gate: &AlertmanagerGate, status: &GateStatus, run: Option<&MaintenanceRun>) -> Option<String> {
    status.objection(gate, |name| run.is_none_or(|run| guarded_namespaces(run).contains(name)))
}

/// When an Alertmanager was started, from the body of its status.
pub fn read_start(body: &[u8]) -> Option<Time> {
    serde_json::from_slice::<serde_json::Value>(body).ok()?["uptime"].as_str()?.parse().ok()
}

/// For a new leader: the gates that last had an alert or no answer, each as known since ever. If one of those has
/// only just started, it has restarted.
pub fn doubted(windows: &Windows) -> HashMap<AlertmanagerGate, Starts> {
    let said = windows.iter().flat_map(|(window, policy)| {
        policy.unattended.gates.iter().zip(window.status.iter().flat_map(|status| &status.gates))
    });
    said.filter(|(_, status)| **status != GateStatus::default())
        .map(|(gate, _)| (gate.clone(), Starts::first(Time::default())))
        .collect()
}

/// When the Alertmanagers behind one address were started.
pub struct Starts {
    /// The latest start that was known at first.
    first: Time,
    latest: Time,
}

impl Starts {
    pub fn first(at: Time) -> Self {
        Self { first: at, latest: at }
    }

    pub fn note(&mut self, at: Time) {
        self.latest = self.latest.max(at);
    }

    /// Why no answer is believed yet, whichever peer gives it. None keeps its alerts across a restart.
    pub fn problem(&self, now: Time) -> Option<String> {
        let refilled = self.latest + RESENT_WITHIN;
        (self.latest > self.first && now < refilled)
            .then(|| format!("it has restarted, and may lack alerts until {}", rfc3339(refilled)))
    }
}

/// Whether `alerts` are known to have all that the `last` answer had.
pub fn has_all(alerts: &[Alert], last: Option<&[Alert]>) -> bool {
    let alerts: BTreeSet<&Alert> = alerts.iter().collect();
    last.is_some_and(|last| last.iter().all(|alert| alerts.contains(alert)))
}

/// Adds what another peer has said.
pub fn add_missing(alerts: &mut Vec<Alert>, more: Vec<Alert>) {
    alerts.extend(more);
    alerts.sort();
    alerts.dedup();
}
