//! What has become of the changes in a window's slots.
//!
//! A slot is freed only on the evidence of its run: that the run has ended, or that its attempt is over. A run's slot
//! notes the resourceVersion at which the attempt was recorded, so an older copy of the run, as a replica with a slow
//! watch has it, frees nothing.

use chrono::TimeDelta;

use super::forecast::rollout_time;
use crate::{
    api::{
        MaintenanceRun, MaintenanceWindow, Mode,
        pacing::{Failure, Pacing, RESERVATION_LAPSES, Slot},
        precedes,
    },
    index::{Entry, Index, holders::queued_by},
    machine::{Reason, RunState},
    policy::Policy,
    time::Time,
};

/// How long a direct change that no run follows is taken to be in progress.
const UNFOLLOWED_LASTS: TimeDelta = TimeDelta::seconds(1);
/// A run's slot that notes no version is freed once the index surely shows whatever else its taker wrote.
const UNVERSIONED_LASTS: TimeDelta = TimeDelta::seconds(2);
const VERSION_PREFIX: &str = "attempt-";

pub(super) fn slot_of(run: &MaintenanceRun, since: Time) -> Slot {
    let change = Some(format!("{VERSION_PREFIX}{}", run.version()));
    Slot { id: run.slot().to_owned(), since, started: false, change, unfollowed: false }
}

pub(super) fn attempt_version(slot: &Slot) -> Option<&str> {
    slot.change.as_deref()?.strip_prefix(VERSION_PREFIX)
}

/// The window's record, brought up to date with what has become of the changes in its slots.
pub fn observed_pacing(window: &MaintenanceWindow, policy: &Policy, index: &Index, now: Time) -> Pacing {
    let mut pacing = window.pacing();
    // A window that was made, or made again, while a run was in progress has no record of it.
    for entry in without_slot(&pacing, policy, index).filter(|entry| entry.run.facts().written).collect::<Vec<_>>() {
        pacing.slots.push(slot_of(&entry.run, entry.run.progress().started_at.unwrap_or(now)));
    }
    for slot in pacing.slots.clone() {
        settle(&mut pacing, &slot, policy, index, now);
    }
    if let Some(at) = index.windows.restored_at(&policy.name) {
        pacing.failure = Some(Failure::of_restore(at));
    }
    if !pacing.halted(&policy.pace) {
        pacing.failure = None;
    }
    pacing
}

/// The running runs that this window holds and that have no slot in it.
fn without_slot<'a>(pacing: &Pacing, policy: &Policy, index: &'a Index) -> impl Iterator<Item = &'a Entry> {
    let is_held = |entry: &Entry| {
        let holds = || index.holders(entry).is_some_and(|all| all.iter().any(|holder| holder.name == policy.name));
        match entry.run.spec.kind.mode() {
            _ if entry.run.starts_at_once() => false,
            // A change that is only supervised needs none.
            Mode::Direct => policy.pace.direct_changes && entry.run.spec.windows.contains(&policy.name),
            _ => entry.run.spec.windows.contains(&policy.name) || holds(),
        }
    };
    let running = index.runs.running().map(AsRef::as_ref);
    running.filter(move |entry| entry.is_signed && !pacing.holds(entry.run.slot()) && is_held(entry))
}

/// Slots for the writes that may be on their way under a window that this one has replaced.
pub(super) fn inherited_attempts(
    pacing: &Pacing,
    policy: &Policy,
    index: &Index,
    now: Time,
) -> impl Iterator<Item = Slot> {
    let inherited = without_slot(pacing, policy, index).filter(|entry| !queued_by(&entry.run, policy));
    inherited.map(move |entry| slot_of(&entry.run, now))
}

fn settle(pacing: &mut Pacing, slot: &Slot, policy: &Policy, index: &Index, now: Time) {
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
                _ => policy.pace.run_timeout,
            };
            if age >= lasts {
                pacing.start(&slot.id, now);
                pacing.release(&slot.id);
            }
            return;
        }
    };
    let status = run.progress();
    if let Some(at) = status.started_at.or(status.finished_at.filter(|_| may_be_written(run))) {
        pacing.start(&slot.id, at);
    }
    if status.outcome == Some(RunState::Failed) && status.started_at.is_some() && !policy.halts_by_namespace {
        note_failure(pacing, run, now);
    }
    if let Some(took) = rollout_time(run) {
        pacing.note_rollout(took);
    }
    let is_over = run.state() != RunState::Running && (version.is_some() || age >= UNVERSIONED_LASTS);
    if status.outcome.is_some() || is_over {
        pacing.release(&slot.id);
    }
}

/// For a run that has ended without a start: its attempt is unsettled, or its author's write had a target that went
/// before we could look.
fn may_be_written(run: &MaintenanceRun) -> bool {
    let status = run.progress();
    status.attempt.is_some() || (run.spec.kind.mode() == Mode::Direct && status.reason == Some(Reason::TargetDeleted))
}

/// A failed rollback or a restore stays the cause of its halt.
fn note_failure(pacing: &mut Pacing, run: &MaintenanceRun, now: Time) {
    let status = run.progress();
    let has_failed_rollback = status.rollback.as_ref().is_some_and(|rollback| rollback.failed);
    if (has_failed_rollback || !pacing.rollback_failed) && !pacing.failure.as_ref().is_some_and(Failure::is_restore) {
        pacing.failure =
            Some(Failure { id: run.uid().to_owned(), run: run.key(), at: status.finished_at.unwrap_or(now) });
        pacing.rollback_failed = has_failed_rollback;
    }
}
