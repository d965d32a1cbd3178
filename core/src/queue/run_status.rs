//! How a run's status is changed, and the messages that it holds.

use chrono::TimeDelta;

use crate::{
    api::{MaintenanceRun, RunStatus},
    api_error::{ApiError, ErrorKind},
    index::naming::sequence,
    machine::{RunState, STAGES},
    time::{Time, rfc3339},
};

/// The longest pause between two tries of a run.
pub(crate) const LONGEST_RETRY: TimeDelta = TimeDelta::minutes(2);

/// The status of `run` after `change`, with the state that its facts then give. None if that is what it has.
pub fn changed(run: &MaintenanceRun, change: impl FnOnce(&mut RunStatus)) -> Option<RunStatus> {
    let mut status = run.progress().clone();
    change(&mut status);
    status.sequence = sequence(run);
    let state = run.state_with(&status);
    // A cancellation is shown once it is the outcome.
    if !state.is_finished() || status.outcome.is_some() {
        status.state = Some(state);
    }
    status.stage = run.progress().stage;
    if run.status.as_ref() == Some(&status) {
        return None;
    }
    let stage = STAGES.decide(&run.stage_facts(&status)).state;
    status.stage = (state != RunState::Blocked && status.outcome.is_none()).then_some(stage);
    Some(status)
}

/// Notes the cause of a failure that may pass. Unless it is an outage, in which every run would fail, the run waits
/// longer each time and lets the others by.
pub(crate) fn note_failure(status: &mut RunStatus, error: &ApiError, now: Time) {
    status.message = format!("it will be tried again: {error}");
    if !error.is_outage() {
        status.retry_at = Some(now + (TimeDelta::seconds(1) * (1 << status.failures.min(10))).min(LONGEST_RETRY));
        status.failures = status.failures.saturating_add(1);
    }
}

/// The state that people should be told of, if going from `before` to `after` reaches one.
pub fn reached(before: &RunStatus, after: &RunStatus) -> Option<RunState> {
    match after.state? {
        // An attempt can still be aborted; a start cannot.
        RunState::Running => (before.started_at.is_none() && after.started_at.is_some()).then_some(RunState::Running),
        RunState::Queued if before.state.is_some() => None,
        state => (before.state != Some(state)).then_some(state),
    }
}

/// The message of a run that waits or is Blocked.
pub fn waiting_message(run: &MaintenanceRun) -> String {
    let windows = run.spec.windows.join(", ");
    let links = run.links().iter().map(|link| format!(", after release {}", link.key()));
    let date = run.waits().and_then(|waits| waits.not_before).map(|at| format!(", not before {}", rfc3339(at)));
    let order: String = links.chain(date).collect();
    match (run.spec.kind.not_queued(), &run.spec.replaces) {
        _ if run.starts_at_once() => "it is about to start".to_owned(),
        (Some(why), _) => format!("denied by window {windows} and not queued: {why}"),
        (_, Some(old)) => format!("waits for window {windows}{order}; supersedes run {} by {}", old.run, old.author),
        _ => format!("waits for window {windows}{order}"),
    }
}

pub(crate) fn abandoned_message(run: &MaintenanceRun) -> String {
    let why = run.cancellation().filter(|why| !why.is_empty()).map_or("abandoned".to_owned(), crate::text::printable);
    format!("{why}; what was written stays, and its rollout was not followed to the end")
}

pub(crate) fn superseded_message(newer: &MaintenanceRun) -> String {
    format!("superseded by run {} by {}, and will not be applied", newer.name(), newer.spec.author.username)
}

pub(crate) fn unmatched_message(run: &MaintenanceRun) -> String {
    format!("window {} is gone or no longer guards this change, which was not applied", run.spec.windows.join(", "))
}

pub(crate) fn unmarked_message(why: &str) -> String {
    format!("without a mark on the target, applying the old manifest again would go unnoticed, and {why}")
}

/// Why a write that should have marked the target has not. With no `error`, it went through.
pub(crate) fn marking_problem(error: Option<&ApiError>) -> String {
    match error {
        Some(error) if error.kind == ErrorKind::Held => {
            "a mutating webhook turns the mark into a guarded change".into()
        }
        Some(error) => format!("the mark was not written: {error}"),
        None => "a mutating webhook removes the mark".into(),
    }
}

pub(crate) const ALREADY_LIVE: &str = "the target already has this change";
pub(crate) const TARGET_DELETED: &str = "the target has been deleted";

pub(crate) const FORGED: &str = "the run was not made by this installation, or has been edited since";
