//! Who holds a window's slots.
//!
//! A slot is taken by a compare-and-swap on the window's status. It is freed only on the evidence of its run: that the
//! run has ended, or that its attempt is over. A run's slot notes the resourceVersion at which the attempt was
//! recorded, so an older copy of the run, as a replica with a slow watch has it, frees nothing.

use chrono::TimeDelta;

use super::{
    forecast::rollout_time,
    holders::queued_by,
    index::{Entry, Index},
    readiness::window_wait,
    window_status::derive_state,
};
use crate::{
    machine::RunState,
    policy::Policy,
    resources::{
        MaintenanceRun, MaintenanceWindow, Mode, WindowStatus,
        pacing::{Failure, Pace, Pacing, RESERVATION_LAPSES, Slot, Wait},
        precedes,
    },
    time::Time,
};

/// How long a direct change that no run follows is taken to be in progress.
const UNFOLLOWED_LASTS: TimeDelta = TimeDelta::seconds(1);
/// A run's slot that notes no version is freed once the index surely shows whatever else its taker wrote.
const UNVERSIONED_LASTS: TimeDelta = TimeDelta::seconds(2);
const VERSION_PREFIX: &str = "attempt-";

/// A request for a slot in each of some windows.
#[derive(Clone, Debug)]
pub struct Claim {
    pub slot: Slot,
    /// For a direct change: the state of the run of the same object that it would overtake.
    pub ahead: Option<RunState>,
}

impl Claim {
    /// For a run whose attempt has just been recorded.
    pub(super) fn for_run(run: &MaintenanceRun, now: Time) -> Self {
        Self { slot: slot_of(run, now), ahead: None }
    }

    /// For the direct change with this digest.
    pub fn for_direct_change(change: String, ahead: Option<RunState>, is_followed: bool, now: Time) -> Self {
        let id = format!("{change}-{}", now.timestamp_millis());
        Self { slot: Slot { id, since: now, started: false, change: Some(change), unfollowed: !is_followed }, ahead }
    }
}

fn slot_of(run: &MaintenanceRun, since: Time) -> Slot {
    let change = Some(format!("{VERSION_PREFIX}{}", run.version()));
    Slot { id: run.slot().to_owned(), since, started: false, change, unfollowed: false }
}

fn attempt_version(slot: &Slot) -> Option<&str> {
    slot.change.as_deref()?.strip_prefix(VERSION_PREFIX)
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
    if window.metadata.generation != Some(policy.generation) || window.metadata.uid.as_ref() != Some(&policy.uid) {
        return Err(Wait::Slot);
    }
    let slot = &claim.slot;
    let mut pacing = observed_pacing(window, policy, index, now);
    if let Some(version) = attempt_version(slot) {
        let is_later = |other: &Slot| attempt_version(other).is_some_and(|later| precedes(version, later));
        let is_overtaken = pacing.slots.iter().any(|other| other.id == slot.id && is_later(other));
        pacing.release(&slot.id);
        let overrides = index.runs.get(&slot.id).map(|entry| index.overrides_for(&entry.run)).unwrap_or_default();
        let mut with_attempts = pacing.clone();
        with_attempts.slots.extend(inherited_attempts(&pacing, policy, index, now).filter(|other| other.id != slot.id));
        if is_overtaken || window_wait(policy, &with_attempts, &overrides, now).is_some() {
            return Err(Wait::Slot);
        }
    } else if let Some(wait) = reservation_wait(&pacing, &policy.pace, slot.change.as_deref(), claim.ahead, now) {
        return Err(wait);
    }
    if !pacing.holds(&slot.id) {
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

/// The window's record, brought up to date with what has become of the changes in its slots.
pub fn observed_pacing(window: &MaintenanceWindow, policy: &Policy, index: &Index, now: Time) -> Pacing {
    let mut pacing = window.pacing();
    // A window that was made, or made again, while a run was in progress has no record of it.
    for entry in without_slot(&pacing, policy, index).filter(|entry| entry.run.facts().written).collect::<Vec<_>>() {
        pacing.slots.push(slot_of(&entry.run, entry.run.progress().started_at.unwrap_or(now)));
    }
    for slot in pacing.slots.clone() {
        settle(&mut pacing, &slot, &policy.pace, index, now);
    }
    pacing.failure.take_if(|_| !policy.pace.halt_on_failure && !pacing.rollback_failed);
    pacing
}

/// The running runs that this window holds and that have no slot in it.
fn without_slot<'a>(pacing: &Pacing, policy: &Policy, index: &'a Index) -> impl Iterator<Item = &'a Entry> {
    let is_held = |entry: &Entry| {
        let holds = || index.holders(entry).is_some_and(|all| all.iter().any(|holder| holder.name == policy.name));
        entry.run.spec.windows.contains(&policy.name) || (entry.run.spec.mode == Mode::Replay && holds())
    };
    let running = index.runs.running().map(AsRef::as_ref);
    running.filter(move |entry| entry.is_signed && !pacing.holds(entry.run.slot()) && is_held(entry))
}

/// Slots for the writes that may be on their way under a window that this one has replaced.
fn inherited_attempts(pacing: &Pacing, policy: &Policy, index: &Index, now: Time) -> impl Iterator<Item = Slot> {
    let inherited = without_slot(pacing, policy, index).filter(|entry| !queued_by(&entry.run, policy));
    inherited.map(move |entry| slot_of(&entry.run, now))
}

fn settle(pacing: &mut Pacing, slot: &Slot, pace: &Pace, index: &Index, now: Time) {
    let age = now - slot.since;
    let version = attempt_version(slot);
    let entry = index.runs.in_slot(&slot.id);
    let is_behind = |entry: &Entry| version.is_some_and(|version| precedes(entry.run.version(), version));
    let run = match entry {
        Some(entry) if !is_behind(entry) => &entry.run,
        Some(entry) if entry.deleted_at.is_none() => return,
        _ => {
            // Nothing tells what happened, so assume that it was written, and as late as it could have been.
            let lasts = match slot {
                Slot { unfollowed: true, .. } => UNFOLLOWED_LASTS,
                Slot { started: false, .. } if version.is_none() => RESERVATION_LAPSES,
                _ => pace.run_timeout,
            };
            if age >= lasts {
                pacing.start(&slot.id, now);
                pacing.release(&slot.id);
            }
            return;
        }
    };
    let status = run.progress();
    // A run that ended with its attempt unsettled may have been written.
    if let Some(at) = status.started_at.or(status.finished_at.filter(|_| status.attempt.is_some())) {
        pacing.start(&slot.id, at);
    }
    if status.outcome == Some(RunState::Failed) && status.started_at.is_some() {
        let at = status.finished_at.unwrap_or(now);
        pacing.failure = Some(Failure { id: run.uid().to_owned(), run: run.key(), at });
        pacing.rollback_failed |= status.rollback.as_ref().is_some_and(|rollback| rollback.failed);
    }
    if let Some(took) = rollout_time(run) {
        pacing.note_rollout(took);
    }
    let is_over = run.state() != RunState::Running && (version.is_some() || age >= UNVERSIONED_LASTS);
    if status.outcome.is_some() || is_over {
        pacing.release(&slot.id);
    }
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
