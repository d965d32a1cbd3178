//! The flags of `window set` for rollbacks, gates and receivers.

use chrono::TimeDelta;
use clap::ArgAction;
use maint_core::{
    api::{Action, AlertmanagerGate, Gate, Receiver, WindowSpec},
    policy::{Format, gate_url, matcher, secret_name},
    problem::BadValue,
    time::{format_duration, parse_duration},
};

use crate::values::{
    or_none, without_blanks, {self},
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "When a run fails")]
pub struct UnattendedSettings {
    /// For this long after a change, let its exact reverse in, even while closed or frozen
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    allow_rollbacks_for: Option<TimeDelta>,
    /// Undo every run that fails, or none [default: those of workloads that were queued]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = values::boolean)]
    rollback_on_failure: Option<bool>,
    /// Give changes in the open window the gates, the soak, the rollback and the notices too [default: if any of those is set]
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = values::boolean)]
    supervise_direct_changes: Option<bool>,
    /// Watch each run this long after its rollout
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    soak: Option<TimeDelta>,

    /// Add or change the gate that asks this Alertmanager; '' removes every gate
    #[arg(long, value_name = "URL", value_parser = |input: &str| or_none(input, gate_url), help_heading = "Gates")]
    gate: Option<String>,
    /// Which of its alerts hold the queue, such as severity=critical; repeat it to narrow them
    #[arg(long, value_name = "MATCHER", requires = "gate", value_parser = matcher, help_heading = "Gates")]
    gate_matcher: Vec<String>,
    /// Count only the alerts of a run's own namespace
    #[arg(long, value_name = "BOOL", requires = "gate", action = ArgAction::Set, num_args = 0..=1,
        require_equals = true, default_missing_value = "true", value_parser = values::boolean, help_heading = "Gates")]
    gate_same_namespace: Option<bool>,
    /// The Secret in maint-system with the gate's credentials, tenant or ca.crt; '' for none
    #[arg(long, value_name = "SECRET", requires = "gate", value_parser = |input: &str| or_none(input, secret_name), help_heading = "Gates")]
    gate_secret: Option<String>,

    /// Add or change the receiver whose url is in this Secret in maint-system; '' removes every receiver
    #[arg(long, value_name = "SECRET", value_parser = |input: &str| or_none(input, secret_name), help_heading = "Notices")]
    notify: Option<String>,
    /// slack, teams or cloudevents; a new receiver has slack
    #[arg(long, value_name = "FORMAT", requires = "notify", help_heading = "Notices")]
    notify_format: Option<Format>,
    /// What it is told of; '' for Failed, Conflicted, Expired, Froze, Unfroze and Overrode
    #[arg(long, value_name = "EVENT", requires = "notify", value_delimiter = ',',
        value_parser = |input: &str| or_none(input, event), help_heading = "Notices")]
    notify_events: Option<Vec<String>>,
    /// Only of these namespaces; '' for all
    #[arg(long, value_name = "NAMESPACE", requires = "notify", value_delimiter = ',', help_heading = "Notices")]
    notify_namespaces: Option<Vec<String>>,

    /// Say this long before each opening what will ship, and afterwards what has; 0s for neither
    #[arg(long, value_name = "DURATION", requires = "notify", value_parser = parse_duration, help_heading = "Notices")]
    notify_announce_before: Option<TimeDelta>,
}

fn event(input: &str) -> Result<String, BadValue> {
    Ok(format!("{:?}", input.parse::<Action>()?))
}

/// The item that `is_it` picks, or else `new` at the end.
fn find_or_add<T>(all: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: T) -> &mut T {
    let at = all.iter().position(is_it).unwrap_or_else(|| {
        all.push(new);
        all.len() - 1
    });
    &mut all[at]
}

impl UnattendedSettings {
    pub fn apply(&self, spec: &mut WindowSpec) {
        if let Some(length) = self.allow_rollbacks_for {
            spec.allow_rollbacks_for = format_duration(length);
        }
        if let Some(length) = self.soak {
            spec.queue.soak = format_duration(length);
        }
        spec.queue.rollback_on_failure = self.rollback_on_failure.or(spec.queue.rollback_on_failure);
        spec.queue.supervise_direct_changes = self.supervise_direct_changes.or(spec.queue.supervise_direct_changes);
        match self.gate.as_deref() {
            None => {}
            Some("") => spec.queue.gates.clear(),
            Some(url) => self.set_gate(&mut spec.queue.gates, url),
        }
        match self.notify.as_deref() {
            None => {}
            Some("") => spec.notify.clear(),
            Some(secret) => self.set_receiver(&mut spec.notify, secret),
        }
    }

    fn set_gate(&self, gates: &mut Vec<Gate>, url: &str) {
        let new = Gate { alertmanager: AlertmanagerGate { url: url.to_owned(), ..Default::default() } };
        let is_it = |gate: &Gate| gate_url(&gate.alertmanager.url).is_ok_and(|own| own == url);
        let gate = &mut find_or_add(gates, is_it, new).alertmanager;
        if !self.gate_matcher.is_empty() {
            gate.matchers.clone_from(&self.gate_matcher);
        }
        gate.same_namespace = self.gate_same_namespace.unwrap_or(gate.same_namespace);
        if let Some(secret) = &self.gate_secret {
            gate.secret_name = Some(secret.clone()).filter(|name| !name.is_empty());
        }
    }

    fn set_receiver(&self, receivers: &mut Vec<Receiver>, secret: &str) {
        let new = Receiver { secret_name: secret.to_owned(), ..Receiver::default() };
        let receiver = find_or_add(receivers, |receiver| receiver.secret_name.trim() == secret, new);
        if let Some(format) = self.notify_format {
            receiver.format = format.as_str().to_owned();
        }
        if let Some(events) = &self.notify_events {
            receiver.events = without_blanks(events);
        }
        if let Some(length) = self.notify_announce_before {
            receiver.announce_before = (!length.is_zero()).then(|| format_duration(length));
        }
        if let Some(namespaces) = &self.notify_namespaces {
            receiver.namespaces = without_blanks(namespaces);
        }
    }
}
