//! Taking a slot, which is a compare-and-swap on the window's status.

use std::sync::Arc;

pub use super::pacing::observed_pacing;
use super::{
    pacing::{attempt_version, inherited_attempts, slot_of},
    readiness::{fill_their_share, window_wait},
    window_status::derive_state,
};
use crate::{
    api::{
        MaintenanceRun, MaintenanceWindow, Topic, WindowStatus,
        pacing::{Pace, Pacing, Slot, Wait},
        precedes,
    },
    index::{Index, holders::concerned_namespaces},
    machine::RunState,
    policy::Policy,
    queue::intake::syncs::lent_slot,
    time::Time,
};

/// A request for a slot in each of some windows.
#[derive(Clone, Debug)]
pub struct Claim {
    pub slot: Slot,
    /// For a direct change: the state of the run of the same object that it would overtake.
    pub ahead: Option<RunState>,
    /// The records of halts to read once the slots are taken, as namespace and name. A halt is stored before its run
    /// frees a slot, but the watch may bring it later.
    pub halts: Vec<(String, String)>,
}

impl Claim {
    /// For a run whose attempt has just been recorded.
    pub(crate) fn for_run(run: &MaintenanceRun, windows: &[Arc<Policy>], now: Time) -> Self {
        let mut halts = Vec::new();
        for policy in windows.iter().filter(|policy| policy.halts_by_namespace) {
            let key = |namespace: &str| (namespace.to_owned(), Topic::Halt.record_name(&policy.uid, namespace));
            halts.extend(concerned_namespaces(run).into_iter().map(key));
        }
        Self { slot: slot_of(run, now), ahead: None, halts }
    }

    /// For a supervised change that has failed. It gets a slot in a full or closed window too: that is how a window
    /// learns of a failure, and no other run should start while this one is undone.
    pub(crate) fn for_failure(run: &MaintenanceRun, now: Time) -> Self {
        Self { slot: Slot { started: true, ..slot_of(run, now) }, ahead: None, halts: Vec::new() }
    }

    /// For the direct change with this digest.
    pub fn for_direct_change(change: String, ahead: Option<RunState>, is_followed: bool, now: Time) -> Self {
        let id = format!("{change}-{}", now.timestamp_millis());
        let slot = Slot { id, since: now, started: false, change: Some(change), unfollowed: !is_followed };
        Self { slot, ahead, halts: Vec::new() }
    }
}

/// `window` with the slot taken, to be written only over this very version of it; or what keeps the claim out.
/// A window that has been edited or replaced since `policy` was read has no room. A run is told only that there is no
/// slot, whatever the cause: it drops its attempt, and `readiness` then says why it waits.
pub fn take(
    window: &MaintenanceWindow,
    policy: &Policy,
    claim: &Claim,
    index: &Index,
    now: Time,
) -> Result<MaintenanceWindow, Wait> {
    let slot = &claim.slot;
    let is_edited = window.metadata.generation != Some(policy.generation);
    if (is_edited && !slot.started) || window.metadata.uid.as_ref() != Some(&policy.uid) {
        return Err(Wait::Edited);
    }
    let mut pacing = observed_pacing(window, policy, index, now);
    if slot.started {
        pacing.release(&slot.id);
    } else if let Some(version) = attempt_version(slot) {
        let is_later = |other: &Slot| attempt_version(other).is_some_and(|later| precedes(version, later));
        let is_overtaken = pacing.slots.iter().any(|other| other.id == slot.id && is_later(other));
        pacing.release(&slot.id);
        let run = index.runs.get(&slot.id).map(|entry| &entry.run);
        let overrides = run.map(|run| index.overrides_for(run)).unwrap_or_default();
        let mut with_attempts = pacing.clone();
        with_attempts.slots.extend(inherited_attempts(&pacing, policy, index, now).filter(|other| other.id != slot.id));
        run.and_then(|run| lent_slot(index, run)).inspect(|slot| with_attempts.release(slot));
        let is_halted = run.is_some_and(|run| index.halts(policy, run));
        if is_overtaken || window_wait(policy, &with_attempts, is_halted, &overrides, now).is_some() {
            return Err(Wait::Slot);
        }
    } else if let Some(wait) = reservation_wait(&pacing, &policy.pace, slot.change.as_deref(), claim.ahead, now) {
        return Err(wait);
    }
    if !pacing.holds(&slot.id) {
        let run = index.runs.running().find(|entry| entry.run.slot() == slot.id);
        if !slot.started
            && run.is_some_and(|entry| {
                fill_their_share(index.runs.running_in(entry.run.spec.target.home()), policy, &pacing)
            })
        {
            return Err(Wait::Slot);
        }
        pacing.slots.push(slot.clone());
    }
    Ok(with_pacing(window, policy, pacing, now))
}

/// `window` without the reservation `id`, for a direct change that was not admitted after all. None if it has none.
pub fn give_back(window: &MaintenanceWindow, policy: &Policy, id: &str, now: Time) -> Option<MaintenanceWindow> {
    let mut pacing = Some(window.pacing()).filter(|pacing| pacing.holds(id))?;
    pacing.release(id);
    Some(with_pacing(window, policy, pacing, now))
}

fn with_pacing(window: &MaintenanceWindow, policy: &Policy, pacing: Pacing, now: Time) -> MaintenanceWindow {
    let mut status = WindowStatus { pacing, ..window.status.clone().unwrap_or_default() };
    derive_state(&mut status, policy, now);
    MaintenanceWindow { status: Some(status), ..window.clone() }
}

/// Among the runs of one object, the state of the one that a direct change would overtake.
pub fn run_ahead<'a>(runs: impl Iterator<Item = &'a MaintenanceRun>) -> Option<RunState> {
    runs.map(MaintenanceRun::state).filter(|state| matches!(state, RunState::Queued | RunState::Running)).max()
}

/// What keeps a direct change from a slot in one window. It does not overtake a run of its own target, which would
/// undo it or conflict with it, unless that run waits for somebody to end a halt.
pub fn direct_change_wait(pacing: &Pacing, pace: &Pace, ahead: Option<RunState>, now: Time) -> Option<Wait> {
    let follows = ahead == Some(RunState::Running) || (ahead.is_some() && !pacing.halted(pace));
    pacing.wait_direct(pace, now).or(follows.then_some(Wait::Slot))
}

/// [`direct_change_wait`], except that a request which is tried again finds the reservation for its `change`.
pub fn reservation_wait(
    pacing: &Pacing,
    pace: &Pace,
    change: Option<&str>,
    ahead: Option<RunState>,
    now: Time,
) -> Option<Wait> {
    let is_reserved = change.is_some_and(|change| pacing.reserved_for(change).is_some());
    direct_change_wait(pacing, pace, ahead, now).filter(|_| !is_reserved)
}
