//! An attempt that this reconciler did not make: its leader died, was paused, or got no clear answer.
//!
//! The receipt tells whether the write has landed. If it has not, it may still be on its way, so the attempt keeps its
//! slots until the write can no longer land: until the target has another resourceVersion than the write carries.

use chrono::TimeDelta;

use super::{Action, Context, Purpose, Reconciler, TargetRead};
use crate::{
    api_error::ApiError,
    change::fence,
    machine::RunFacts,
    queue::{rollout, run_status::TARGET_DELETED},
    time::Time,
};

/// Longer than the API server works on a write that admission has let through.
const WRITE_LANDS_WITHIN: TimeDelta = TimeDelta::seconds(40);

impl Reconciler {
    pub(super) fn recover(&mut self, context: &Context) -> Option<Action> {
        let gone = RunFacts { target_gone: true, ..RunFacts::default() };
        let (live, shape) = match self.target.clone() {
            None => return Some(Action::ReadTarget),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return self.end(gone, TARGET_DELETED),
            Some(TargetRead::Failed(_)) if self.namespace_is_going(context) => return self.end_with_namespace(),
            Some(TargetRead::Failed(error)) if error.is_refusal() => return self.give_up(&error.message),
            Some(TargetRead::Failed(error)) => return Some(Action::Done(Err(error))),
        };
        if self.has_receipt(&live) {
            return self.record_start(&live, &shape, context.now);
        }
        let before = self.run.progress().attempt.clone().unwrap_or_default();
        let current = rollout::revision(&live, None);
        let fenced = self.written(Purpose::Fence);
        let allowed = 1 + i64::from(matches!(fenced, Some(Ok(_))));
        if before.generation.zip(current.generation).is_some_and(|(before, current)| current - before > allowed) {
            // It could have been written and then undone, receipt and all. Writing it again would overrule that.
            return self.give_up("the target has been changed several times since");
        }
        // A deleted run may have recorded a later write than the index saw.
        let can_land = current.resource_version == before.resource_version || context.entry.deleted_at.is_some();
        match fenced {
            None if can_land && !self.has_outwaited_write(context.now) => {
                Some(Action::WriteTarget(Purpose::Fence, fence(&live)))
            }
            Some(Err(error)) => self.outwait_write(error, context.now),
            _ => self.abort(),
        }
    }

    /// Whatever stalls the write can stall the fence too. Then admission refuses the write from now on, and one that
    /// it has already let through is waited for.
    fn outwait_write(&mut self, error: ApiError, now: Time) -> Option<Action> {
        self.update_and_stop(Err(error), |status| status.abandoned_at = status.abandoned_at.or(Some(now)))
    }

    fn has_outwaited_write(&self, now: Time) -> bool {
        // The target must have been read after the wait, so the time at which this reconciler began counts.
        self.run.progress().abandoned_at.is_some_and(|at| self.began_at.min(now) >= at + WRITE_LANDS_WITHIN)
    }

    fn give_up(&mut self, why: &str) -> Option<Action> {
        let message = format!("the controller was interrupted and cannot tell whether the change was written: {why}");
        self.end(RunFacts { refused: true, ..RunFacts::default() }, &message);
        // A leader that read the target earlier may be about to let the run wait again, with the marks that are now
        // to come off. This write and that one exclude each other.
        self.update(|status| status.message = message)
    }
}
