//! The parts of a window that look after runs while nobody is watching, read and checked.

use std::str::FromStr;

use chrono::TimeDelta;

use crate::{
    api::{
        Action, AlertmanagerGate, WindowSpec, {self},
    },
    policy::{
        gate::{read_gate, secret_name},
        selector::is_dns_name,
    },
    problem::{BadValue, Problem, keyword},
    text::fits,
    time::parse_duration,
};

const MOST_GATES: usize = 10;
const MOST_RECEIVERS: usize = 200;
const DEFAULT_EVENTS: [Action; 6] =
    [Action::Failed, Action::Conflicted, Action::Expired, Action::Froze, Action::Unfroze, Action::Overrode];
/// The actions of which a receiver can be told.
pub const EVENTS: [(&str, Action); 16] = [
    ("Queued", Action::Queued),
    ("Running", Action::Running),
    ("Succeeded", Action::Succeeded),
    ("Failed", Action::Failed),
    ("Conflicted", Action::Conflicted),
    ("Superseded", Action::Superseded),
    ("Cancelled", Action::Cancelled),
    ("Expired", Action::Expired),
    ("Blocked", Action::Blocked),
    ("RolledBack", Action::RolledBack),
    ("Froze", Action::Froze),
    ("Unfroze", Action::Unfroze),
    ("Overrode", Action::Overrode),
    ("WindowChanged", Action::WindowChanged),
    ("Upcoming", Action::Upcoming),
    ("Summary", Action::Summary),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unattended {
    pub rollbacks_for: TimeDelta,
    pub rollback_on_failure: Option<bool>,
    pub soak: TimeDelta,
    /// In their clean form.
    pub gates: Vec<AlertmanagerGate>,
    pub subscriptions: Vec<Subscription>,
}

/// One entry of `spec.notify`.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    pub secret: String,
    pub format: Format,
    pub events: Vec<Action>,
    pub namespaces: Vec<String>,
    pub announce_before: Option<TimeDelta>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Slack,
    Teams,
    CloudEvents,
}

impl Format {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Slack => "slack",
            Self::Teams => "teams",
            Self::CloudEvents => "cloudevents",
        }
    }
}

impl FromStr for Format {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        keyword(input, &[Self::Slack, Self::Teams, Self::CloudEvents].map(|format| (format.as_str(), format)))
    }
}

impl FromStr for Action {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        keyword(input, &EVENTS)
    }
}

impl Unattended {
    /// Leaves out what is wrong, and notes why in `problems`.
    pub(super) fn read(spec: &WindowSpec, problems: &mut Vec<Problem>) -> Self {
        let mut length = |text: &str, field: &str| {
            parse_duration(text).map_err(|bad| problems.push(bad.at(field))).unwrap_or_default()
        };
        let rollbacks_for = length(&spec.allow_rollbacks_for, "spec.allowRollbacksFor");
        let soak = length(&spec.queue.soak, "spec.queue.soak");
        let gate = |gate: &api::Gate, field: &str| read_gate(&gate.alertmanager, &format!("{field}.alertmanager"));
        Self {
            rollbacks_for,
            rollback_on_failure: spec.queue.rollback_on_failure,
            soak,
            gates: read_list(&spec.queue.gates, "spec.queue.gates", MOST_GATES, problems, gate),
            subscriptions: read_list(&spec.notify, "spec.notify", MOST_RECEIVERS, problems, Subscription::read),
        }
    }

    /// Whether somebody has asked for anything that they would expect to count for direct changes too.
    pub(super) fn looks_after_runs(&self) -> bool {
        self.rollback_on_failure == Some(true)
            || !self.soak.is_zero()
            || !self.gates.is_empty()
            || !self.subscriptions.is_empty()
    }

    /// Whether any receiver is told of its openings as a whole.
    pub(crate) fn reports_openings(&self) -> bool {
        self.notifies(Action::Upcoming, None) || self.notifies(Action::Summary, None)
    }

    /// Whether any receiver is told of `action` in `namespace`.
    pub fn notifies(&self, action: Action, namespace: Option<&str>) -> bool {
        self.subscriptions.iter().any(|subscription| subscription.wants(action, namespace))
    }
}

fn read_list<S, T>(
    stored: &[S],
    field: &str,
    most: usize,
    problems: &mut Vec<Problem>,
    read: impl Fn(&S, &str) -> Result<T, Problem>,
) -> Vec<T> {
    if stored.len() > most {
        problems.push(Problem::new(field, format!("has {} entries, and the limit is {most}", stored.len())));
    }
    let each = stored.iter().take(most).enumerate().map(|(at, one)| read(one, &format!("{field}[{at}]")));
    each.filter_map(|result| result.map_err(|problem| problems.push(problem)).ok()).collect()
}

impl Subscription {
    fn read(receiver: &api::Receiver, field: &str) -> Result<Self, Problem> {
        let at = |name: &'static str| move |bad: BadValue| bad.at(format!("{field}.{name}"));
        let events = receiver.events.iter().map(|name| name.parse().map_err(at("events")));
        let mut events: Vec<Action> = events.collect::<Result<_, _>>()?;
        let announce_before =
            receiver.announce_before.as_deref().map(parse_duration).transpose().map_err(at("announceBefore"))?;
        let announce_before = announce_before.filter(|length| !length.is_zero());
        if announce_before.is_none() && events.contains(&Action::Upcoming) {
            return Err(Problem::new(format!("{field}.events"), "has Upcoming, which needs announceBefore"));
        }
        if events.is_empty() {
            events.extend(DEFAULT_EVENTS.into_iter().chain(announce_before.map(|_| Action::Summary)));
        }
        events.extend(announce_before.map(|_| Action::Upcoming));
        let namespace = |pattern: &String| {
            let is_name = is_dns_name(&pattern.trim().replacen('*', "x", 1));
            is_name.then(|| pattern.trim().to_owned()).ok_or_else(|| BadValue::new(pattern, "is not a namespace"))
        };
        Ok(Self {
            secret: secret_name(&receiver.secret_name).map_err(at("secretName"))?,
            format: receiver.format.parse().map_err(at("format"))?,
            events,
            announce_before,
            namespaces: receiver
                .namespaces
                .iter()
                .map(namespace)
                .collect::<Result<_, _>>()
                .map_err(at("namespaces"))?,
        })
    }

    /// Windows that name the same Secret and format share one receiver, which hears of each thing once.
    pub fn receiver(&self) -> String {
        format!("{} ({})", self.secret, self.format.as_str())
    }

    pub fn wants(&self, action: Action, namespace: Option<&str>) -> bool {
        let is_listed = |name| self.namespaces.is_empty() || self.namespaces.iter().any(|pattern| fits(pattern, name));
        action == Action::Test || (self.events.contains(&action) && namespace.is_none_or(is_listed))
    }
}
