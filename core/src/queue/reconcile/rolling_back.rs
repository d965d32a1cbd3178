//! A run that has failed and is being undone. As for the replay, the attempt is recorded first, and the one write
//! carries the target's resourceVersion and a receipt of its own.

use serde_json::Value;

use super::{Action, Context, Purpose, Reconciler, TargetRead};
use crate::{
    change::{Shape, Write, has_rollback_receipt, is_same_content, restore_reversed_ownership, reversed},
    machine::RunFacts,
    queue::{
        replay_plan::merge_around_others,
        rollback::{self, Outcome},
        rollout::{self, Progress},
        run_status::TARGET_DELETED,
    },
    resources::Rollback,
};

impl Reconciler {
    pub(super) fn roll_back(&mut self, rollback: &Rollback, context: &Context) -> Option<Action> {
        let (live, shape) = match self.target.clone() {
            None => return Some(Action::ReadTarget),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return self.end_rollback(rollback, Outcome::LeftAlone(TARGET_DELETED.into())),
            Some(TargetRead::Failed(_)) if self.namespace_is_going(context) => return self.end_with_namespace(),
            Some(TargetRead::Failed(error)) if error.is_outage() => return Some(Action::Done(Err(error))),
            Some(TargetRead::Failed(error)) => {
                return self.keep_rolling_back(rollback, &format!("the target cannot be read: {error}"), context);
            }
        };
        if rollback.written_at.is_some() {
            return self.await_old_version(rollback, &live, context);
        }
        if has_rollback_receipt(&self.run, &live) || matches!(self.written(Purpose::Rollback), Some(Ok(_))) {
            if self.written(Purpose::RestoreOwners).is_none()
                && let Some(owners) = restore_reversed_ownership(&self.run.spec.steps, &live, &shape)
            {
                return Some(Action::WriteTarget(Purpose::RestoreOwners, Write::ownership(&live, owners)));
            }
            return self.update(|status| rollback::note_written(status, context.now));
        }
        match self.written(Purpose::Rollback) {
            Some(Err(error)) if error.is_refusal() => self.end_rollback(rollback, Outcome::Failed(error.message)),
            Some(Err(error)) if error.is_outage() => Some(Action::Done(Err(error))),
            Some(Err(error)) => self.keep_rolling_back(rollback, &format!("it is tried again: {error}"), context),
            _ => self.write_reverse(rollback, &live, &shape, context),
        }
    }

    fn write_reverse(&mut self, rollback: &Rollback, live: &Value, shape: &Shape, context: &Context) -> Option<Action> {
        if context.entry.deleted_at.is_some() {
            return self.end_rollback(rollback, Outcome::LeftAlone("the run was deleted".into()));
        }
        let current = rollout::revision(live, rollout::signal(&context.observed.windows, &self.run.spec.target));
        let earlier = rollback.attempt.as_ref().and_then(|attempt| attempt.generation);
        if earlier.zip(current.generation).is_some_and(|(earlier, current)| current - earlier > 1) {
            // It could have been written and then overruled, receipt and all.
            let why = "the controller was interrupted, and the target has been changed several times since";
            return self.end_rollback(rollback, Outcome::Failed(why.into()));
        }
        let steps = reversed(&self.run.spec.steps);
        let merged = match merge_around_others(&self.run, &steps, live, shape, context.index) {
            Ok((merged, _)) => merged,
            Err(conflicts) => return self.end_rollback(rollback, rollback::changed_since(&conflicts)),
        };
        if is_same_content(live, &merged, shape) {
            return self.end_rollback(rollback, Outcome::LeftAlone("somebody has undone it already".into()));
        }
        let recorded = self.update(|status| status.rollback.get_or_insert_default().attempt = Some(current));
        recorded.or_else(|| Some(Action::WriteTarget(Purpose::Rollback, Write::rollback(&self.run, live, merged))))
    }

    fn await_old_version(&mut self, rollback: &Rollback, live: &Value, context: &Context) -> Option<Action> {
        let (target, recorded) = (&self.run.spec.target, rollback.attempt.clone().unwrap_or_default());
        let (signal, mut before) = (rollout::signal(&context.observed.windows, target), recorded.clone());
        rollout::note_movement(&mut before, live, signal);
        match rollout::progress(target, live, signal, &before) {
            Progress::Complete => self.end_rollback(rollback, Outcome::Done),
            _ if before != recorded => {
                self.update(|status| status.rollback.get_or_insert_default().attempt = Some(before))
            }
            // A Deployment goes on saying that it has failed until the old version is back, so only time tells.
            Progress::Underway(what) | Progress::Failed(what) => self.keep_rolling_back(rollback, &what, context),
        }
    }

    fn keep_rolling_back(&mut self, rollback: &Rollback, awaited: &str, context: &Context) -> Option<Action> {
        match rollback::overdue(rollback, &context.observed.windows, awaited, context.now) {
            Some(outcome) => self.end_rollback(rollback, outcome),
            None => self.look_again(format!("{}; rolling back: {awaited}", rollback.cause), rollback.since, context),
        }
    }

    fn end_rollback(&mut self, rollback: &Rollback, outcome: Outcome) -> Option<Action> {
        self.end(RunFacts { written: true, rollout_failed: true, ..RunFacts::default() }, outcome.message(rollback));
        self.ending.as_mut()?.has_failed_rollback = matches!(outcome, Outcome::Failed(_));
        None
    }
}
