//! A run that waits: whether it is over, whether it starts, and its marks and its dry run.

use chrono::TimeDelta;
use serde_json::Value;

use super::{Action, Context, Purpose, Reconciler, TargetRead, version_of};
use crate::{
    api_error::ErrorKind,
    change::{is_marked, is_nudged, mark, only_restarts},
    machine::{RUN, RunFacts},
    queue::{
        enqueue::marks_at_once,
        observation::{builds_on_unwritten, supersedes},
        replay_plan::{Replay, ReplayPlan},
        run_status::{
            ALREADY_LIVE, TARGET_DELETED, marking_problem, superseded_message, unmarked_message, unmatched_message,
            waiting_message,
        },
        withdrawal::Withdrawal,
    },
    resources::{Conflict, RunStatus, Step, Successor},
};

/// How long a run waits for the successor that was announced to it. No request lasts that long.
pub(in crate::queue) const SUCCESSOR_COMES_WITHIN: TimeDelta = TimeDelta::seconds(30);
/// How long a queued apply may go unmarked. After that, a revert could well have gone unnoticed.
const UNMARKED_FOR: TimeDelta = TimeDelta::seconds(30);

impl Reconciler {
    pub(super) fn wait_or_start(&mut self, context: &Context) -> Option<Action> {
        let (Context { index, entry, observed, .. }, none) = (context, RunFacts::default());
        if RUN.decide(&observed.facts).state.is_finished() {
            return self.end(observed.facts.clone(), observed.ending_message(index, entry));
        }
        if let Some(successor) = self.run.progress().successor.clone() {
            return self.await_successor(successor, context);
        }
        let can_be_tried = self.is_due || !builds_on_unwritten(index, entry);
        if observed.facts.blocked || index.replay_blocker.is_some() || observed.windows.is_empty() || !can_be_tried {
            return self.keep_waiting(|_| {});
        }
        if let Some((namespace, name)) = self.run.spec.author.service_account().filter(|_| self.is_trusted) {
            // Impersonation works for a service account that is gone, as long as its bindings are still there.
            let wanted = &self.run.spec.author.uid;
            match &self.account_uid {
                None => return Some(Action::ReadServiceAccount { namespace, name }),
                Some(Some(uid)) if wanted.is_empty() || uid == wanted => {}
                Some(_) => return self.refuse(&format!("the service account {namespace}/{name} has been deleted")),
            }
        }
        let (live, shape) = match self.target.clone() {
            None => return Some(Action::ReadTarget),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return self.end(RunFacts { target_gone: true, ..none }, TARGET_DELETED),
            Some(TargetRead::Failed(error)) if error.is_refusal() => return self.refuse(&error.message),
            Some(TargetRead::Failed(error)) => return self.retry_later(error, context.now, |_| {}),
        };
        if self.has_receipt(&live) {
            return self.record_start(&live, &shape, context.now);
        }
        match self.plan(&live, &shape, index) {
            ReplayPlan::Ready(replay) => self.prepare_or_start(&live, &replay, context),
            _ if self.is_target_remembered => Some(Action::ReadTarget),
            ReplayPlan::Unmatched => self.end(RunFacts { unmatched: true, ..none }, unmatched_message(&self.run)),
            ReplayPlan::Withdrawn(Withdrawal::WentLive) => {
                self.end(RunFacts { already_live: true, ..none }, ALREADY_LIVE)
            }
            ReplayPlan::Withdrawn(Withdrawal::TakenBack(why)) => self.end(RunFacts { cancelled: true, ..none }, why),
            ReplayPlan::Conflicts(conflicts) => self.end_in_conflict(conflicts),
        }
    }

    /// The replica that announced a successor may have died before it made it.
    fn await_successor(&mut self, announced: Successor, context: &Context) -> Option<Action> {
        if context.now < announced.at + SUCCESSOR_COMES_WITHIN {
            return self.keep_waiting(|_| {});
        }
        let Some(found) = self.read_run.take() else { return Some(Action::ReadRun(announced.run)) };
        match found.filter(|newer| supersedes(newer, &self.run)) {
            Some(newer) => self.end(RunFacts { replaced: true, ..RunFacts::default() }, superseded_message(&newer)),
            None => self.keep_waiting(|status| status.successor = None),
        }
    }

    /// The target is marked first, and then the write is sent as a dry run, so that a change which will be refused
    /// fails now and not at night. A run whose turn has come goes straight to the write.
    fn prepare_or_start(&mut self, live: &Value, replay: &Replay, context: &Context) -> Option<Action> {
        let (run, now) = (&self.run, context.now);
        let is_rehearsed = run.progress().rehearsed == run.metadata.generation;
        // A manifest can be taken back by sending the old one, and only the marks make that visible.
        let depends_on_marks = run.spec.steps.iter().any(Step::is_whole);
        let wants_marks = !self.is_due && (!is_rehearsed || run.progress().marked.is_some());
        let is_restart = only_restarts(&run.spec.steps);
        if let Some(write) = mark(run, live).filter(|_| depends_on_marks || (wants_marks && !is_restart)) {
            let is_late =
                marks_at_once(run) && !run.spec.seen_version.is_empty() && now > run.spec.requested_at + UNMARKED_FOR;
            match self.written(Purpose::Mark) {
                _ if is_late && !is_marked(live) => return self.refuse_unmarked("it was not marked in time"),
                None => return Some(Action::WriteTarget(Purpose::Mark, write)),
                Some(Err(error)) if !error.is_refusal() && error.kind != ErrorKind::Held => {
                    return self.retry_later(error, now, |_| {});
                }
                Some(result) if depends_on_marks => {
                    return self.refuse_unmarked(&marking_problem(result.as_ref().err()));
                }
                Some(_) => {}
            }
        }
        if self.is_due {
            return self.begin_attempt(live, replay, context);
        }
        let dry_run = match self.written(Purpose::DryRun) {
            None if !is_rehearsed => return Some(Action::WriteTarget(Purpose::DryRun, replay.write.clone())),
            Some(Err(error)) if error.is_refusal() => return self.refuse(&format!("a dry run was refused: {error}")),
            other => other,
        };
        let generation = run.metadata.generation;
        let note_marks = |status: &mut RunStatus| {
            if is_marked(live) && !is_restart && (status.marked != generation || status.nudged != is_nudged(live)) {
                status.marked = generation;
                status.marked_version = version_of(live).to_owned();
                status.nudged = is_nudged(live);
            }
        };
        match dry_run {
            Some(Err(error)) => self.retry_later(error, now, note_marks),
            Some(Ok(_)) => self.keep_waiting(|status| {
                note_marks(status);
                status.rehearsed = generation;
                status.failures = 0;
                status.retry_at = None;
            }),
            None => self.keep_waiting(note_marks),
        }
    }

    /// Stops, with the status of a run that waits. The cause of a failure stays in view.
    fn keep_waiting(&mut self, change: impl FnOnce(&mut RunStatus)) -> Option<Action> {
        let message = waiting_message(&self.run);
        self.update_and_stop(Ok(None), |status| {
            change(status);
            if status.failures == 0 {
                status.message = message;
            }
        })
    }

    pub(super) fn refuse(&mut self, why: &str) -> Option<Action> {
        self.end(RunFacts { refused: true, ..RunFacts::default() }, format!("not applied: {why}"))
    }

    fn refuse_unmarked(&mut self, why: &str) -> Option<Action> {
        self.refuse(&unmarked_message(why))
    }

    fn end_in_conflict(&mut self, conflicts: Vec<Conflict>) -> Option<Action> {
        let fields: Vec<&str> = conflicts.iter().take(3).map(|conflict| conflict.field.as_str()).collect();
        let message = format!("not applied: {} has been changed since the run was queued", fields.join(", "));
        self.end(RunFacts { conflict: true, ..RunFacts::default() }, message);
        self.ending.as_mut()?.conflicts = conflicts;
        None
    }
}
