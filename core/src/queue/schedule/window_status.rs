//! The status that a window should have, worked out whole from what is observed.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    Condition, {self as meta},
};

use super::{drains::draining, pacing::observed_pacing};
use crate::{
    api::{
        CAN_NOTIFY, CAN_REPLAY, ENFORCED, GATES_REACHABLE, GateStatus, MAX_TEAM_WINDOWS, MaintenanceWindow,
        RESOURCES_FOUND, SeenOpening, VALID, WindowStatus,
    },
    index::{Index, ReplayBlocker},
    machine::WINDOW,
    names::TEST_ANNOTATION,
    policy::{Catalog, Policy, Subscription},
    text::{digest, printable, shorten},
    time::{Time, to_timestamp},
};

/// What the API server has been told.
#[derive(Clone, Default)]
pub struct Enforcement {
    /// The windows that this is about. None until the first try.
    pub catalog: Option<Arc<Catalog>>,
    /// A reason and a message, if they are not enforced.
    pub problem: Option<(&'static str, String)>,
    /// The guarded resources that are not served, as `resource.group`.
    pub missing: BTreeSet<String>,
    /// Why reviews do not come by a route that is trusted.
    pub untrusted: Option<String>,
}

/// `queued` is the number of runs that wait for the window.
pub fn wanted(
    window: &MaintenanceWindow,
    policy: &Arc<Policy>,
    queued: i32,
    index: &Index,
    enforcement: &Enforcement,
    now: Time,
) -> WindowStatus {
    let mut status = window.status.clone().unwrap_or_default();
    status.pacing = observed_pacing(window, policy, index, now);
    status.queued = Some(queued);
    status.last_valid = policy.last_valid().map(str::to_owned);
    derive_state(&mut status, policy, now);
    status.draining = draining(&status, policy, index);
    status.freeze_authors.retain(|author| policy.has_freeze(&author.freeze));
    // A new leader has asked nobody yet, and goes by what the last one was told.
    let gates = policy.unattended.gates.iter().map(|gate| Some(index.gates.get(gate)?.status(gate)));
    status.gates = gates.collect::<Option<_>>().unwrap_or(status.gates);
    status.test_message = delivered_test(window, policy, index).or(status.test_message);

    // Until this generation has been registered, the conditions go on speaking of the one before.
    let registered = enforcement.catalog.as_ref().and_then(|catalog| catalog.get(&policy.name));
    if registered.is_some_and(|registered| Arc::ptr_eq(registered, policy)) {
        status.observed_generation = Some(policy.generation);
        status.conditions = conditions(window, policy, &status.gates, index, enforcement, now);
    } else if policy.namespace().is_some() && index.windows.is_surplus(policy) {
        let why = format!("a namespace may have {MAX_TEAM_WINDOWS} windows, and only its oldest count");
        let enforcement = Enforcement { problem: Some(("TooMany", why)), ..Enforcement::default() };
        status.observed_generation = Some(policy.generation);
        status.conditions = conditions(window, policy, &status.gates, index, &enforcement, now);
    }
    status
}

/// Sets the parts of a window's status that follow from its policy, its record and the clock.
pub(crate) fn derive_state(status: &mut WindowStatus, policy: &Policy, now: Time) {
    let state = WINDOW.decide(&policy.facts(&status.pacing, status.queued > Some(0), now)).state;
    let outlook = policy.outlook(now);
    // No leader may have seen the opening itself.
    let was_due = status.observed_generation == Some(policy.generation) && status.next_open.is_some_and(|at| at <= now);
    if !state.is_open() && (status.open == Some(true) || was_due) && status.queued > Some(0) {
        status.closed_at = Some(now);
    }
    status.opening = match status.opening {
        _ if !policy.unattended.reports_openings() => None,
        Some(SeenOpening { from, until: None }) if !state.is_open() => Some(SeenOpening { from, until: Some(now) }),
        None | Some(SeenOpening { until: Some(_), .. }) if state.is_open() => {
            Some(SeenOpening { from: now, until: None })
        }
        known => known,
    };
    status.state = Some(state);
    status.open = Some(state.is_open());
    status.next_open = outlook.next_open;
    status.next_close = outlook.next_close;
}

fn conditions(
    window: &MaintenanceWindow,
    policy: &Policy,
    gates: &[GateStatus],
    index: &Index,
    enforcement: &Enforcement,
    now: Time,
) -> Vec<Condition> {
    let condition = |kind: &str, fine: &str, problem: Option<(String, String)>| {
        let status = if problem.is_some() { "False" } else { "True" };
        let unchanged = window.condition(kind).filter(|old| old.status == status);
        let (reason, message) = problem.unwrap_or((fine.to_owned(), String::new()));
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason,
            message: shorten(&printable(&message), 1000),
            observed_generation: Some(policy.generation),
            last_transition_time: unchanged
                .map_or(meta::Time(to_timestamp(now)), |old| old.last_transition_time.clone()),
        }
    };
    let listed = |reason: &str, items: Vec<String>, tail: &str| {
        (!items.is_empty()).then(|| (reason.to_owned(), items.join("; ") + tail))
    };
    let guarded = policy.rules.iter().filter(|_| !enforcement.missing.is_empty()).map(|rule| rule.qualified_name());
    let mut missing: Vec<String> = guarded.filter(|name| enforcement.missing.contains(name)).collect();
    missing.dedup();
    let unenforced = enforcement.problem.clone().map(|(reason, message)| (reason.to_owned(), message));
    let blocked = |blocker: ReplayBlocker| match &enforcement.untrusted {
        Some(why) if blocker == ReplayBlocker::Untrusted => (format!("{blocker:?}"), format!("{blocker}: {why}")),
        _ => (format!("{blocker:?}"), blocker.to_string()),
    };
    let mut all = vec![
        condition(VALID, "Valid", listed("Invalid", policy.problems.iter().map(ToString::to_string).collect(), "")),
        condition(ENFORCED, "Registered", unenforced),
        condition(
            RESOURCES_FOUND,
            "Served",
            listed("NotInstalled", missing, ": not installed, and guarded once it is"),
        ),
        condition(CAN_REPLAY, "Ready", index.replay_blocker.map(blocked)),
    ];
    let (own, subscriptions) = (&policy.unattended.gates, &policy.unattended.subscriptions);
    if !own.is_empty() && own.len() == gates.len() {
        let dead = own.iter().zip(gates).filter_map(|(gate, said)| Some(gate.unreachable(said.problem.as_ref()?)));
        all.push(condition(GATES_REACHABLE, "Answered", listed("Unreachable", dead.collect(), "")));
    }
    if !subscriptions.is_empty() {
        all.extend(match receiver_problems(policy, index) {
            Some(problems) => Some(condition(CAN_NOTIFY, "Ready", listed("Undeliverable", problems, ""))),
            None => window.condition(CAN_NOTIFY).cloned(),
        });
    }
    all
}

/// None until the leader has looked at each of the window's receivers.
fn receiver_problems(policy: &Policy, index: &Index) -> Option<Vec<String>> {
    let mut problems = Vec::new();
    for name in policy.unattended.subscriptions.iter().map(Subscription::receiver) {
        let state = index.receivers.get(&name)?;
        let problem = state.secret_problem.as_ref().or(state.delivery_problem.as_ref());
        problems.extend(problem.map(|problem| format!("receiver {name}: {problem}")));
    }
    Some(problems)
}

/// The window's request for a test message, if that has just reached all its receivers.
fn delivered_test(window: &MaintenanceWindow, policy: &Policy, index: &Index) -> Option<String> {
    let asked = window.metadata.annotations.as_ref()?.get(TEST_ANNOTATION)?;
    let has_it = |one: &Subscription| {
        index.receivers.get(&one.receiver()).is_some_and(|state| state.last_delivered.contains(&test_id(asked)))
    };
    policy.unattended.subscriptions.iter().all(has_it).then(|| asked.clone())
}

/// The id of the test message that was `asked` for.
pub(crate) fn test_id(asked: &str) -> String {
    digest(["Test", asked])
}
