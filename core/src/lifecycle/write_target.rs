//! The one write of a single run, and the one that undoes it. Each carries a receipt and the target's resourceVersion,
//! and is recorded with that version first.
//!
//! Whoever finds an attempt that they did not make looks for the receipt. Without one the write may still be on its
//! way, so the attempt keeps its slots until the target has another resourceVersion than the write carries.

use std::ops::ControlFlow;

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    Context, Lifecycle, Purpose, Request, TargetRead,
    objects::{read_target, write_target},
    rollback::Outcome,
    rollout::{
        version_of, {self},
    },
    starting::Attempt,
};
use crate::{
    api_error::{ApiError, ErrorKind},
    change::{
        Shape, Write, fence, has_rollback_receipt, is_same_content, receipt, replay, restore_ownership,
        restore_reversed_ownership, reversed,
    },
    index::holders::queued_by,
    lifecycle::{
        merging::merge_around_others,
        replay::{Replay, ReplayPlan},
    },
    machine::Reason,
    queue::{run_status::TARGET_DELETED, schedule::readiness::is_open_for},
    time::Time,
};

/// Longer than the API server works on a write that admission has let through.
pub(super) const WRITE_LANDS_WITHIN: TimeDelta = TimeDelta::seconds(40);

impl Lifecycle {
    pub(super) fn attempt_target(&mut self, live: &Value, replay: &Replay, context: &Context) -> Option<Request> {
        self.status.kept.clone_from(&replay.kept);
        let signal = rollout::signal(&replay.windows, &self.run.spec.target);
        self.begin_attempt(&replay.windows, rollout::revision(live, signal), context)
    }

    pub(super) fn start_target(&mut self, context: &Context) -> Option<Request> {
        if !matches!(self.attempt, Attempt::None) {
            return self.continue_attempt(context);
        }
        match self.object(0) {
            None => read_target(),
            Some(TargetRead::Found(live, shape)) => self.recover(&live, &shape, context),
            Some(TargetRead::Gone) => self.end(Reason::TargetDeleted, TARGET_DELETED),
            Some(TargetRead::Failed(_)) if self.namespace_is_going(0, context) => self.end_with_namespace(),
            Some(TargetRead::Failed(error)) if !error.is_refusal() => Some(Request::Done(Err(error))),
            Some(TargetRead::Failed(error)) => self.give_up(&error.message),
        }
    }

    fn continue_attempt(&mut self, context: &Context) -> Option<Request> {
        let Context { index, observed, now, .. } = context;
        let is_open = || is_open_for(&observed.windows, &index.overrides_for(&self.run), *now);
        let is_written = match self.objects.written(0, Purpose::Replay) {
            Some(Err(error)) if error.kind == ErrorKind::Held && !is_open() => return self.abort(),
            Some(Err(error)) => return self.after_failed_write(error, *now),
            answer => answer.is_some(),
        };
        let (live, shape) = match self.object(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            // Written, and then lost sight of while its owners were being restored.
            Some(_) if is_written => return self.started("", *now),
            Some(_) => return self.abort(),
        };
        if is_written || self.has_receipt(&live, &shape) {
            return self.record_write(&live, &shape, *now);
        }
        // An attempt counts in a window that has taken the place of the run's own, but is not written through it.
        let replay = match self.plan(&live, &shape, index) {
            ReplayPlan::Ready(replay) if replay.windows.iter().any(|policy| queued_by(&self.run, policy)) => replay,
            _ => return self.abort(),
        };
        if let ControlFlow::Break(request) = self.take_slots(&replay.windows, context) {
            return request;
        }
        self.status.attempt = Some(rollout::revision(&live, rollout::signal(&replay.windows, &self.run.spec.target)));
        self.status.kept.clone_from(&replay.kept);
        self.save().or_else(|| write_target(Purpose::Replay, replay.write.clone()))
    }

    fn after_failed_write(&mut self, error: ApiError, now: Time) -> Option<Request> {
        // Otherwise the attempt stays, and the next lifecycle recovers it.
        if !error.may_have_landed() {
            self.clear_attempt();
        }
        if !error.is_refusal() {
            return self.retry_later(error, now);
        }
        self.refuse(&error.message);
        self.save()
    }

    /// Whoever may edit the object can put a receipt on it. No write comes before an attempt, though the last known
    /// copy of a deleted run may not show that.
    pub(super) fn has_receipt(&self, live: &Value, shape: &Shape) -> bool {
        let status = &self.status;
        let was_attempted = status.attempts > 0 || status.attempt.is_some() || status.started_at.is_some();
        let is_live = || replay(&self.run.spec.steps, live, shape).is_ok_and(|it| is_same_content(live, &it, shape));
        receipt(live) == Some(self.run.uid()) && (was_attempted || (self.is_deleted && is_live()))
    }

    /// For a change that is written. The interval counts from now, so a crash can only lengthen it.
    pub(super) fn record_write(&mut self, live: &Value, shape: &Shape, now: Time) -> Option<Request> {
        if self.objects.written(0, Purpose::RestoreOwners).is_none()
            && self.has_receipt(live, shape)
            && let Some(owners) = restore_ownership(&self.run.spec.steps, live, shape)
        {
            return write_target(Purpose::RestoreOwners, Write::ownership(live, owners));
        }
        self.started(version_of(live), now)
    }

    pub(super) fn started(&mut self, seen_version: &str, now: Time) -> Option<Request> {
        let written = self.objects.written(0, Purpose::Replay).and_then(Result::ok);
        self.status.applied_version = Some(written.as_deref().map_or(seen_version, version_of).to_owned());
        self.status.started_at = Some(now);
        self.status.abandoned_at = None;
        self.status.reason.clear();
        self.status.message = "the change is written".into();
        self.save()
    }

    /// For an attempt whose leader died, was paused, or got no clear answer.
    fn recover(&mut self, live: &Value, shape: &Shape, context: &Context) -> Option<Request> {
        if self.has_receipt(live, shape) {
            return self.record_write(live, shape, context.now);
        }
        let before = self.status.attempt.clone().unwrap_or_default();
        let current = rollout::revision(live, None);
        let fenced = self.objects.written(0, Purpose::Fence);
        let allowed = 1 + i64::from(matches!(fenced, Some(Ok(_))));
        if before.generation.zip(current.generation).is_some_and(|(before, current)| current - before > allowed) {
            // It could have been written and then undone, receipt and all. Writing it again would overrule that.
            return self.give_up("the target has been changed several times since");
        }
        // A deleted run may have recorded a later write than the index saw.
        let can_land = current.resource_version == before.resource_version || context.entry.deleted_at.is_some();
        match fenced {
            None if can_land && !self.has_outwaited_write(context.now) => write_target(Purpose::Fence, fence(live)),
            Some(Err(error)) => {
                // Whatever stalls the write can stall the fence too. Then admission refuses the write from now on,
                // and one that it has already let through is waited for.
                self.status.abandoned_at.get_or_insert(context.now);
                self.save_and_stop(Err(error))
            }
            _ => self.abort(),
        }
    }

    /// The objects must have been read after the wait, so the time at which this lifecycle began counts.
    pub(super) fn has_outwaited_write(&self, now: Time) -> bool {
        self.status.abandoned_at.is_some_and(|at| self.began_at.min(now) >= at + WRITE_LANDS_WITHIN)
    }

    fn give_up(&mut self, why: &str) -> Option<Request> {
        let message = format!("the controller was interrupted and cannot tell whether the change was written: {why}");
        self.end(Reason::Refused, message)
    }

    pub(super) fn undo_target(&mut self, context: &Context) -> Option<Request> {
        let (live, shape) = match self.object(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return self.end_rollback(Outcome::LeftAlone(TARGET_DELETED.into())),
            Some(TargetRead::Failed(_)) if self.namespace_is_going(0, context) => return self.end_with_namespace(),
            Some(TargetRead::Failed(error)) => return self.retry_rollback(error, context),
        };
        let answer = self.objects.written(0, Purpose::Rollback);
        if has_rollback_receipt(&self.run, &live) || matches!(answer, Some(Ok(_))) {
            if self.objects.written(0, Purpose::RestoreOwners).is_none()
                && let Some(owners) = restore_reversed_ownership(&self.run.spec.steps, &live, &shape)
            {
                return write_target(Purpose::RestoreOwners, Write::ownership(&live, owners));
            }
            return self.record_undone(context.now);
        }
        if let Some(Err(error)) = answer {
            return self.retry_rollback(error, context);
        }
        if context.entry.deleted_at.is_some() {
            return self.end_rollback(Outcome::LeftAlone("the run was deleted".into()));
        }
        let current = rollout::revision(&live, rollout::signal(&context.observed.windows, &self.run.spec.target));
        let earlier = self.rollback().attempt.as_ref().and_then(|attempt| attempt.generation);
        if earlier.zip(current.generation).is_some_and(|(earlier, current)| current - earlier > 1) {
            // It could have been written and then overruled, receipt and all.
            let why = "the controller was interrupted, and the target has been changed several times since";
            return self.end_rollback(Outcome::Failed(why.into()));
        }
        let merged = match merge_around_others(&self.run, &reversed(&self.run.spec.steps), &live, &shape, context.index)
        {
            Ok((merged, _)) => merged,
            Err(conflicts) => return self.end_rollback(Outcome::changed_since(&conflicts)),
        };
        if is_same_content(&live, &merged, &shape) {
            return self.end_rollback(Outcome::LeftAlone("somebody has undone it already".into()));
        }
        self.rollback().attempt = Some(current);
        self.save().or_else(|| write_target(Purpose::Rollback, Write::rollback(&self.run, &live, merged)))
    }
}
