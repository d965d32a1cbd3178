//! Wakes the Applications, Kustomizations and HelmReleases that were held, once their windows let them in.
//!
//! Each has a signed Blocked run, which ends with the wake-up. So a new leader goes on where the last one stopped,
//! and at worst wakes one of them twice.

use std::sync::Arc;

use super::{
    pacing::observed_pacing,
    readiness::{honoured_override, window_wait},
};
pub use crate::tools::wake_patch as patch;
use crate::{
    api::{MaintenanceOverride, MaintenanceRun, MaintenanceWindow, RunStatus, Target, pacing::Wait},
    api_error::{ApiError, ErrorKind},
    index::{Entry, Index},
    machine::RunState,
    policy::Policy,
    queue::run_status,
    time::Time,
};

/// The records that wait for a wake-up, in the order in which they were held.
pub fn waiting(index: &Index) -> Vec<Arc<Entry>> {
    let waits = |entry: &&Arc<Entry>| {
        entry.run.spec.kind.wake().is_some()
            && entry.is_signed
            && entry.deleted_at.is_none()
            && entry.run.state() == RunState::Blocked
    };
    index.runs.unfinished().filter(waits).cloned().collect()
}

/// If the record's object may be woken now: the windows in which that counts as a start.
///
/// A window that paces direct changes is not among them, since there the tool's own write is the start.
pub fn due(index: &Index, entry: &Entry, now: Time) -> Option<Vec<Arc<Policy>>> {
    let target = &entry.run.spec.target;
    let windows = index.holders(entry).filter(|windows| !windows.is_empty() && index.replay_blocker.is_none())?;
    let held = entry.run.spec.kind.wake().and_then(|wake| wake.held.as_deref());
    let covers =
        |found: &&Arc<MaintenanceOverride>| found.covers(target) || held.is_some_and(|held| found.covers(held));
    let overrides: Vec<_> = index.overrides_in(target.home()).filter(covers).cloned().collect();
    let mut starts_in = Vec::new();
    for policy in windows.iter().filter(|policy| honoured_override(&overrides, policy, now).is_none()) {
        let window = index.windows.get(&policy.name)?;
        let is_gated = policy.supervises() && policy.gate_objection(Some(target.home())).is_some();
        if is_gated || index.halts(policy, &entry.run) || !has_turn(window, policy, index, now) {
            return None;
        }
        let interval = policy.pace.min_interval;
        if !policy.pace.direct_changes {
            starts_in.extend((!interval.is_zero()).then(|| policy.clone()));
        } else if last_wake(index, policy).is_some_and(|at| now < at + interval) {
            return None;
        }
    }
    Some(starts_in)
}

fn has_turn(window: &MaintenanceWindow, policy: &Policy, index: &Index, now: Time) -> bool {
    window_wait(policy, &observed_pacing(window, policy, index, now), false, &[], now).is_none()
}

fn last_wake(index: &Index, policy: &Policy) -> Option<Time> {
    let woken = index.runs.stored().filter(|run| run.spec.kind.wake().is_some() && run.state() == RunState::Succeeded);
    woken.filter(|run| run.spec.windows.contains(&policy.name)).filter_map(|run| run.progress().finished_at).max()
}

/// `window` with a start at `now`, to be written only over this very version of it; unless a run was quicker.
pub fn take_turn(
    window: &MaintenanceWindow,
    policy: &Policy,
    index: &Index,
    now: Time,
) -> Result<MaintenanceWindow, Wait> {
    if has_turn(window, policy, index, now) { Ok(with_start(window, now)) } else { Err(Wait::Slot) }
}

/// `window` with `minInterval` counting from `now`.
pub fn with_start(window: &MaintenanceWindow, now: Time) -> MaintenanceWindow {
    let mut status = window.status.clone().unwrap_or_default();
    status.pacing.last_start = status.pacing.last_start.max(Some(now));
    MaintenanceWindow { status: Some(status), ..window.clone() }
}

/// The object to wake, in its own namespace.
pub fn sleeper(run: &MaintenanceRun) -> Option<Target> {
    Some(Target { namespace: Some(run.spec.kind.wake()?.namespace.clone()), ..run.spec.target.clone() })
}

/// The record's last status, given what came of the wake-up. None for a failure that may pass.
pub fn ending(run: &MaintenanceRun, result: &Result<(), ApiError>, now: Time) -> Option<RunStatus> {
    let target = sleeper(run)?;
    let object = format!("{} {}/{}", target.kind, target.home(), target.name);
    let (outcome, message) = match result {
        Ok(()) => (RunState::Succeeded, format!("{object} was woken; its own status shows what it then did")),
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotServed) => {
            (RunState::Cancelled, format!("{object} was not found, so it was not woken"))
        }
        Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::Refused | ErrorKind::Held) => {
            (RunState::Failed, format!("{object} could not be woken, and is left to its own retries: {error}"))
        }
        Err(_) => return None,
    };
    run_status::changed(run, |status| status.finish(outcome, message, now))
}
