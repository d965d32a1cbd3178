//! A single run that waits: what has become of its target, its marks, and its dry run.

use chrono::TimeDelta;
use serde_json::Value;

use super::ReceiptWriter;
use crate::{
    api::{MaintenanceRun, Mode, Step, precedes},
    api_error::ErrorKind,
    change::{Shape, is_marked, is_nudged, mark, only_restarts, rebase, replay, reversed, summarize},
    index::Index,
    lifecycle::{
        Purpose, TargetRead,
        active::{ActiveRun, Context},
        objects::{read_target, write_target},
        request::Request,
        rollout::version_of,
        writer::receipt::replay::{Replay, ReplayPlan, plan_replay},
    },
    machine::Reason,
    queue::{
        intake::{
            enqueue::marks_at_once,
            withdrawal::{Withdrawal, restart_alone},
        },
        run_status::{ALREADY_LIVE, TARGET_DELETED, marking_problem, unmarked_message, unmatched_message},
    },
};

/// How much later than a denial the change that has taken its slot may have got its run.
const SENT_AT_ONCE: TimeDelta = TimeDelta::seconds(1);
/// How long a queued apply may go unmarked. After that, a revert could well have gone unnoticed.
const UNMARKED_FOR: TimeDelta = TimeDelta::seconds(30);

impl ReceiptWriter {
    pub(in crate::lifecycle) fn check_target(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let (live, shape) = match active.object(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return active.end(Reason::TargetDeleted, TARGET_DELETED),
            Some(TargetRead::Failed(error)) if error.is_refusal() => return active.refuse(&error.message),
            Some(TargetRead::Failed(error)) => return active.retry_later(error, context.now),
        };
        if self.has_receipt(active, &live, &shape) {
            return self.record_write(active, &live, &shape, context.now);
        }
        match self.plan(active, &live, &shape, context.index) {
            ReplayPlan::Ready(replay) => self.prepare_or_start(active, &live, &replay, context),
            _ if active.objects.is_remembered => read_target(),
            ReplayPlan::Unmatched => active.end(Reason::WindowGone, unmatched_message(&active.run)),
            ReplayPlan::Withdrawn(Withdrawal::WentLive) => active.end(Reason::AlreadyLive, ALREADY_LIVE),
            ReplayPlan::Withdrawn(Withdrawal::TakenBack(why)) => {
                restart_alone(&active.run).map(Request::UpdateSpec).or_else(|| active.end(Reason::TakenBack, why))
            }
            ReplayPlan::Conflicts(conflicts) => {
                follow_rival(active, &live, &shape, context).or_else(|| active.end_in_conflict(conflicts))
            }
        }
    }

    pub(in crate::lifecycle) fn plan(
        &mut self,
        active: &mut ActiveRun,
        live: &Value,
        shape: &Shape,
        index: &Index,
    ) -> ReplayPlan {
        let version = index.holders_version();
        let known = self.plan.take().filter(|(of, _)| *of == version);
        let plan = known.map_or_else(|| plan_replay(&active.run, live, shape, index), |(_, plan)| plan);
        self.plan.insert((version, plan)).1.clone()
    }

    /// The target is marked first, and then the write is sent as a dry run, so that a change which will be refused
    /// fails now and not at night. A run whose turn has come goes straight to the write.
    fn prepare_or_start(
        &mut self,
        active: &mut ActiveRun,
        live: &Value,
        replay: &Replay,
        context: &Context,
    ) -> Option<Request> {
        let (run, now) = (&active.run, context.now);
        let generation = run.metadata.generation;
        let has_passed_dry_run = active.status.rehearsed == generation;
        // A manifest can be taken back by sending the old one, and only the marks make that visible.
        let depends_on_marks = run.spec.steps.iter().any(Step::is_whole);
        let wants_marks = !active.is_due && (!has_passed_dry_run || active.status.marked.is_some());
        let is_restart = only_restarts(&run.spec.steps);
        if let Some(write) = mark(run, live).filter(|_| depends_on_marks || (wants_marks && !is_restart)) {
            let is_late =
                marks_at_once(run) && !run.spec.seen_version.is_empty() && now > run.spec.requested_at + UNMARKED_FOR;
            match active.objects.written(0, Purpose::Mark) {
                _ if is_late && !is_marked(live) => {
                    return active.refuse(&unmarked_message("it was not marked in time"));
                }
                None => return write_target(Purpose::Mark, write),
                Some(Err(error)) if !error.is_refusal() && error.kind != ErrorKind::Held => {
                    return active.retry_later(error, now);
                }
                Some(result) if depends_on_marks => {
                    return active.refuse(&unmarked_message(&marking_problem(result.as_ref().err())));
                }
                Some(_) => {}
            }
        }
        if active.is_due {
            return self.attempt_target(active, live, replay, context);
        }
        let dry_run = match active.objects.written(0, Purpose::DryRun) {
            None if !has_passed_dry_run || active.is_preview => {
                return write_target(Purpose::DryRun, replay.write.clone());
            }
            Some(Err(error)) if error.is_refusal() => return active.refuse(&format!("a dry run was refused: {error}")),
            other => other,
        };
        let status = &mut active.status;
        if is_marked(live) && !is_restart && (status.marked != generation || status.nudged != is_nudged(live)) {
            status.marked = generation;
            status.marked_version = version_of(live).to_owned();
            status.nudged = is_nudged(live);
        }
        match dry_run {
            Some(Err(error)) => return active.retry_later(error, now),
            Some(Ok(_)) => active.note_dry_run_passed(),
            None => {}
        }
        active.keep_waiting()
    }
}

/// Of two changes that are sent at once, the one that gets no slot is the later, although its author has not seen the
/// other. Gives the requests that put the run on top of such a change, if that is all that it conflicts with.
fn follow_rival(active: &mut ActiveRun, live: &Value, shape: &Shape, context: &Context) -> Option<Request> {
    let own = &active.run.spec;
    let is_rival = |other: &&MaintenanceRun| {
        other.spec.kind.mode() == Mode::Direct
            && other.spec.queued_at <= own.requested_at + SENT_AT_ONCE
            && other.progress().applied_version.as_ref().is_some_and(|landed| precedes(&own.seen_version, landed))
    };
    let rival = context.index.runs.siblings(context.entry).map(|other| &other.run).find(is_rival)?;
    // The index keeps no steps of a run that has ended.
    let Some(stored) = active.read_run.take() else { return Some(Request::ReadRun(rival.name().to_owned())) };
    let earlier = stored?.spec.steps;
    let seen = replay(&reversed(&earlier), live, shape).ok()?;
    let mut run = Box::new(active.run.clone());
    let first = run.spec.steps.first_mut()?;
    *first = rebase(first.clone(), &seen, &earlier, shape);
    run.spec.summary = summarize(&run.spec.steps, shape);
    replay(&run.spec.steps, live, shape).is_ok().then_some(Request::UpdateSpec(run))
}
