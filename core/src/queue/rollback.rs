//! What a single run and a release have in common when they are undone: whether to, and how it can end.

use std::sync::Arc;

use super::{index::Entry, rollout};
use crate::{
    machine::RunState,
    policy::Policy,
    resources::{Conflict, MaintenanceRun, Mode, Rollback, RunStatus},
    time::{Time, format_duration},
};

pub(super) enum Outcome {
    /// The old version is back.
    Done,
    /// Nothing was written, for this reason, and nothing is wrong with that.
    LeftAlone(String),
    Failed(String),
}

/// Whether a run that has failed is undone. Only the controller's own writes are, and a deleted run has no steps left.
pub(super) fn is_wanted(entry: &Entry, windows: &[Arc<Policy>]) -> bool {
    entry.run.spec.mode == Mode::Replay
        && entry.deleted_at.is_none()
        && crate::policy::with_a_say(windows).any(|policy| policy.unattended.rollback_on_failure)
}

pub(super) fn begin(status: &mut RunStatus, cause: String, now: Time) {
    status.message = format!("{cause}; rolling back");
    status.rollback = Some(Rollback { cause, since: now, ..Rollback::default() });
}

/// Notes that the reverse write has landed.
pub(super) fn note_written(status: &mut RunStatus, now: Time) {
    status.rolled_back = true;
    status.rollback.get_or_insert_default().written_at = Some(now);
}

/// Whether admission should let the reverse writes of `run`, as it is stored now, past the windows.
pub fn is_announced(run: &MaintenanceRun) -> bool {
    let is_writing = |rollback: &Rollback| rollback.attempt.is_some() && rollback.written_at.is_none();
    run.state() == RunState::Running && !run.is_abandoned() && run.progress().rollback.as_ref().is_some_and(is_writing)
}

/// The write has one runTimeout, and the rollout that it starts has another.
pub(super) fn overdue(rollback: &Rollback, windows: &[Arc<Policy>], why: &str, now: Time) -> Option<Outcome> {
    let limit = rollout::timeout(windows);
    let is_late = now - rollback.written_at.unwrap_or(rollback.since) >= limit;
    is_late.then(|| Outcome::Failed(format!("it did not end within runTimeout ({}): {why}", format_duration(limit))))
}

pub(super) fn changed_since(conflicts: &[Conflict]) -> Outcome {
    let fields: Vec<&str> = conflicts.iter().take(3).map(|conflict| conflict.field.as_str()).collect();
    Outcome::LeftAlone(format!("somebody has changed {} since", fields.join(", ")))
}

impl Outcome {
    /// The run's last message.
    pub(super) fn message(&self, rollback: &Rollback) -> String {
        let cause = &rollback.cause;
        match self {
            Self::Done => format!("{cause}. It was rolled back, and the old version is back"),
            Self::LeftAlone(why) => format!("{cause}. It was not rolled back: {why}"),
            Self::Failed(why) => format!("{cause}. THE ROLLBACK FAILED TOO, so its windows are halted: {why}"),
        }
    }
}
