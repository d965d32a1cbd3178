//! The one write of a single run, and the one that undoes it. Each carries a receipt and the target's resourceVersion,
//! and is recorded with that version first.
//!
//! Whoever finds an attempt that they did not make looks for the receipt. Without one the write may still be on its
//! way, so the attempt keeps its slots until the target has another resourceVersion than the write carries.

use std::ops::ControlFlow;

use serde_json::Value;

use super::ReceiptWriter;
use crate::{
    api_error::{ApiError, ErrorKind},
    change::{
        Shape, Write, fence, has_rollback_receipt, is_marked, is_same_content, receipt, replay, restore_ownership,
        restore_reversed_ownership, reversed, unmark,
    },
    index::holders::queued_by,
    lifecycle::{
        Purpose, TargetRead,
        active::{ActiveRun, Attempt, Context},
        merging::merge_around_others,
        objects::{read_target, write_target},
        request::Request,
        rollback::Outcome,
        rollout,
        rollout::version_of,
        writer::receipt::replay::{Replay, ReplayPlan},
    },
    machine::Reason,
    queue::{run_status::TARGET_DELETED, schedule::readiness::is_open_for},
    time::Time,
};

impl ReceiptWriter {
    pub(in crate::lifecycle) fn attempt_target(
        &mut self,
        active: &mut ActiveRun,
        live: &Value,
        replay: &Replay,
        context: &Context,
    ) -> Option<Request> {
        active.status.kept.clone_from(&replay.kept);
        let signal = rollout::signal(&replay.windows, &active.run.spec.target);
        active.begin_attempt(&replay.windows, rollout::revision(live, signal), context)
    }

    pub(in crate::lifecycle) fn start_target(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        if !matches!(active.attempt, Attempt::None) {
            return self.continue_attempt(active, context);
        }
        match active.object(0) {
            None => read_target(),
            Some(TargetRead::Found(live, shape)) => self.recover(active, &live, &shape, context),
            Some(TargetRead::Gone) => active.end(Reason::TargetDeleted, TARGET_DELETED),
            Some(TargetRead::Failed(_)) if active.namespace_is_going(0, context) => active.end_with_namespace(),
            Some(TargetRead::Failed(error)) if !error.is_refusal() => Some(Request::Done(Err(error))),
            Some(TargetRead::Failed(error)) => self.give_up(active, &error.message),
        }
    }

    fn continue_attempt(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let Context { index, observed, now, .. } = context;
        let is_open = || is_open_for(&observed.windows, &index.overrides_for(&active.run), *now);
        let is_written = match active.objects.written(0, Purpose::Replay) {
            Some(Err(error)) if error.kind == ErrorKind::Held && !is_open() => return active.abort(),
            Some(Err(error)) => return self.after_failed_write(active, error, *now),
            answer => answer.is_some(),
        };
        let (live, shape) = match active.object(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            // Written, and then lost sight of while its owners were being restored.
            Some(_) if is_written => return active.started("", *now),
            Some(_) => return active.abort(),
        };
        if is_written || self.has_receipt(active, &live, &shape) {
            return self.record_write(active, &live, &shape, *now);
        }
        // An attempt counts in a window that has taken the place of the run's own, but is not written through it.
        let replay = match self.plan(active, &live, &shape, index) {
            ReplayPlan::Ready(replay) if replay.windows.iter().any(|policy| queued_by(&active.run, policy)) => replay,
            _ => return active.abort(),
        };
        if let ControlFlow::Break(request) = active.take_slots(&replay.windows, context) {
            return request;
        }
        active.status.attempt =
            Some(rollout::revision(&live, rollout::signal(&replay.windows, &active.run.spec.target)));
        active.status.kept.clone_from(&replay.kept);
        active.save().or_else(|| write_target(Purpose::Replay, replay.write.clone()))
    }

    fn after_failed_write(&mut self, active: &mut ActiveRun, error: ApiError, now: Time) -> Option<Request> {
        // Otherwise the attempt stays, and the next lifecycle recovers it.
        if !error.may_have_landed() {
            active.clear_attempt();
        }
        if !error.is_refusal() {
            return active.retry_later(error, now);
        }
        active.refuse(&error.message);
        active.save()
    }

    /// Whoever may edit the object can put a receipt on it. No write comes before an attempt, though the last known
    /// copy of a deleted run may not show that.
    pub(in crate::lifecycle) fn has_receipt(&self, active: &ActiveRun, live: &Value, shape: &Shape) -> bool {
        let status = &active.status;
        let was_attempted = status.attempts > 0 || status.attempt.is_some() || status.started_at.is_some();
        let is_live = || replay(&active.run.spec.steps, live, shape).is_ok_and(|it| is_same_content(live, &it, shape));
        receipt(live) == Some(active.run.uid()) && (was_attempted || (active.is_deleted && is_live()))
    }

    /// For a change that is written. The interval counts from now, so a crash can only lengthen it.
    pub(in crate::lifecycle) fn record_write(
        &mut self,
        active: &mut ActiveRun,
        live: &Value,
        shape: &Shape,
        now: Time,
    ) -> Option<Request> {
        if active.objects.written(0, Purpose::RestoreOwners).is_none()
            && self.has_receipt(active, live, shape)
            && let Some(owners) = restore_ownership(&active.run.spec.steps, live, shape)
        {
            return write_target(Purpose::RestoreOwners, Write::ownership(live, owners));
        }
        active.started(version_of(live), now)
    }

    /// For an attempt whose leader died, was paused, or got no clear answer.
    fn recover(&mut self, active: &mut ActiveRun, live: &Value, shape: &Shape, context: &Context) -> Option<Request> {
        if self.has_receipt(active, live, shape) {
            return self.record_write(active, live, shape, context.now);
        }
        let before = active.status.attempt.clone().unwrap_or_default();
        let current = rollout::revision(live, None);
        let fenced = active.objects.written(0, Purpose::Fence);
        let allowed = 1 + i64::from(matches!(fenced, Some(Ok(_))));
        if before.generation.zip(current.generation).is_some_and(|(before, current)| current - before > allowed) {
            // It could have been written and then undone, receipt and all. Writing it again would overrule that.
            return self.give_up(active, "the target has been changed several times since");
        }
        // A deleted run may have recorded a later write than the index saw.
        let can_land = current.resource_version == before.resource_version || context.entry.deleted_at.is_some();
        match fenced {
            None if can_land && !active.has_outwaited_write(context.now) => write_target(Purpose::Fence, fence(live)),
            Some(Err(error)) => {
                // Whatever stalls the write can stall the fence too. Then admission refuses the write from now on,
                // and one that it has already let through is waited for.
                active.status.abandoned_at.get_or_insert(context.now);
                active.save_and_stop(Err(error))
            }
            _ => active.abort(),
        }
    }

    fn give_up(&mut self, active: &mut ActiveRun, why: &str) -> Option<Request> {
        let message = format!("the controller was interrupted and cannot tell whether the change was written: {why}");
        active.end(Reason::Refused, message)
    }

    pub(in crate::lifecycle) fn unmark(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let facts = active.run.facts();
        let (live, shape) = match active.object(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(_) => {
                active.has_cleaned_up = true;
                return None;
            }
        };
        // This copy of the run is older than its write. The receipt must stay until the run tells of that.
        if self.has_receipt(active, &live, &shape) && !facts.writing && !facts.written {
            return self.record_write(active, &live, &shape, context.now);
        }
        let others: Vec<_> = context.index.runs.siblings(context.entry).map(|other| &other.run).collect();
        let write = unmark(&active.run, &live, &others);
        if let Some(write) = write.filter(|_| active.objects.written(0, Purpose::Unmark).is_none()) {
            // How a written run ends can be seen on its target with or without the marks, which saves a request.
            let saved = if facts.written { None } else { active.save() };
            return saved.or_else(|| write_target(Purpose::Unmark, write));
        }
        active.has_cleaned_up = true;
        // The Deployment controller copies annotations into ReplicaSets, and `rollout undo` copies them back.
        let target = &active.run.spec.target;
        let is_deployment = target.group == "apps" && target.resource == "deployments";
        (is_deployment && !is_marked(&live)).then(|| Request::UnmarkReplicaSets(Value::clone(&live)))
    }

    pub(in crate::lifecycle) fn undo_target(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let (live, shape) = match active.object(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return active.end_rollback(Outcome::LeftAlone(TARGET_DELETED.into())),
            Some(TargetRead::Failed(_)) if active.namespace_is_going(0, context) => return active.end_with_namespace(),
            Some(TargetRead::Failed(error)) => return active.retry_rollback(error, context),
        };
        let answer = active.objects.written(0, Purpose::Rollback);
        if has_rollback_receipt(&active.run, &live) || matches!(answer, Some(Ok(_))) {
            if active.objects.written(0, Purpose::RestoreOwners).is_none()
                && let Some(owners) = restore_reversed_ownership(&active.run.spec.steps, &live, &shape)
            {
                return write_target(Purpose::RestoreOwners, Write::ownership(&live, owners));
            }
            return active.record_undone(context.now);
        }
        if let Some(Err(error)) = answer {
            return active.retry_rollback(error, context);
        }
        if context.entry.deleted_at.is_some() {
            return active.end_rollback(Outcome::LeftAlone("the run was deleted".into()));
        }
        let current = rollout::revision(&live, rollout::signal(&context.observed.windows, &active.run.spec.target));
        let earlier = active.rollback().attempt.as_ref().and_then(|attempt| attempt.generation);
        if earlier.zip(current.generation).is_some_and(|(earlier, current)| current - earlier > 1) {
            // It could have been written and then overruled, receipt and all.
            let why = "the controller was interrupted, and the target has been changed several times since";
            return active.end_rollback(Outcome::Failed(why.into()));
        }
        let merged =
            match merge_around_others(&active.run, &reversed(&active.run.spec.steps), &live, &shape, context.index) {
                Ok((merged, _)) => merged,
                Err(conflicts) => return active.end_rollback(Outcome::changed_since(&conflicts)),
            };
        if is_same_content(&live, &merged, &shape) {
            return active.end_rollback(Outcome::LeftAlone("somebody has undone it already".into()));
        }
        active.rollback().attempt = Some(current);
        active.save().or_else(|| write_target(Purpose::Rollback, Write::rollback(&active.run, &live, merged)))
    }
}
