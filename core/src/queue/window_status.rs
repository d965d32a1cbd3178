//! The status that a window should have, worked out whole from what is observed.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, Condition};

use super::{drains::draining, index::Index, slots::observed_pacing};
use crate::{
    machine::WINDOW,
    policy::{Catalog, Policy},
    resources::{CAN_REPLAY, ENFORCED, MaintenanceWindow, RESOURCES_FOUND, VALID, WindowStatus},
    text::{printable, shorten},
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
    status.helm_upgrades.retain(|upgrade| now < upgrade.until);

    // Until this generation has been registered, the conditions go on speaking of the one before.
    let registered = enforcement.catalog.as_ref().and_then(|catalog| catalog.get(&policy.name));
    if registered.is_some_and(|registered| Arc::ptr_eq(registered, policy)) {
        status.observed_generation = Some(policy.generation);
        status.conditions = conditions(window, policy, index, enforcement, now);
    }
    status
}

/// Sets the parts of a window's status that follow from its policy, its record and the clock.
pub(super) fn derive_state(status: &mut WindowStatus, policy: &Policy, now: Time) {
    let state = WINDOW.decide(&policy.facts(&status.pacing, status.queued > Some(0), now)).state;
    let outlook = policy.outlook(now);
    status.state = Some(state);
    status.open = Some(state.is_open());
    status.next_open = outlook.next_open;
    status.next_close = outlook.next_close;
}

fn conditions(
    window: &MaintenanceWindow,
    policy: &Policy,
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
    vec![
        condition(VALID, "Valid", listed("Invalid", policy.problems.iter().map(ToString::to_string).collect(), "")),
        condition(ENFORCED, "Registered", unenforced),
        condition(
            RESOURCES_FOUND,
            "Served",
            listed("NotInstalled", missing, ": not installed, and guarded once it is"),
        ),
        condition(CAN_REPLAY, "Ready", index.replay_blocker.map(|why| (format!("{why:?}"), why.to_string()))),
    ]
}
