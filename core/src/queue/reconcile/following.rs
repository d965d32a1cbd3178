//! A change that is written, or admitted directly: whether it has landed, and how its rollout and its soak go.

use chrono::TimeDelta;

use super::{Action, Context, Reconciler, TargetRead};
use crate::{
    machine::RunFacts,
    queue::{
        rollback,
        rollout::{self, Progress},
        run_status::TARGET_DELETED,
        soak::{self, Soaking},
    },
    resources::{Revision, Soak, pacing::RESERVATION_LAPSES},
    time::{Time, format_duration},
};

impl Reconciler {
    pub(super) fn follow_rollout(&mut self, context: &Context) -> Option<Action> {
        let facts = context.observed.facts.clone();
        let target = &self.run.spec.target;
        let progress = match &self.target {
            None => return Some(Action::ReadTarget),
            Some(TargetRead::Found(..)) if self.run.progress().soak.is_some() => return self.soak(context),
            Some(TargetRead::Found(live, _)) => {
                let (signal, mut before) = (rollout::signal(&context.observed.windows, target), self.before_write());
                rollout::note_movement(&mut before, live, signal);
                match rollout::progress(target, live, signal, &before) {
                    Progress::Underway(_) if before != self.before_write() => {
                        return self.update(|status| status.attempt = Some(before));
                    }
                    Progress::Complete if !soak::length(&context.observed.windows).is_zero() => {
                        let soak = Soak { since: context.now, available: vec![soak::available(target, live)] };
                        return self.update(|status| status.soak = Some(soak));
                    }
                    progress => progress,
                }
            }
            Some(TargetRead::Gone) => return self.end(RunFacts { target_gone: true, ..facts }, TARGET_DELETED),
            Some(TargetRead::Failed(_)) if self.namespace_is_going(context) => return self.end_with_namespace(),
            Some(TargetRead::Failed(_)) if self.run.progress().soak.is_some() => return self.soak(context),
            Some(TargetRead::Failed(error)) => Progress::Underway(format!("the target cannot be read: {error}")),
        };
        let limit = rollout::timeout(&context.observed.windows);
        let started = self.run.progress().started_at.unwrap_or(context.now);
        match progress {
            Progress::Complete => self.end(RunFacts { complete: true, ..facts }, self.completion_message("")),
            Progress::Failed(why) => self.fail(RunFacts { rollout_failed: true, ..facts }, why, context),
            Progress::Underway(awaited) if context.now - started >= limit => {
                let message =
                    format!("the rollout did not end within runTimeout ({}): {awaited}", format_duration(limit));
                self.fail(RunFacts { timed_out: true, ..facts }, message, context)
            }
            Progress::Underway(awaited) => self.look_again(awaited, started, context),
        }
    }

    fn soak(&mut self, context: &Context) -> Option<Action> {
        let Context { index, observed, now, .. } = context;
        let (target, Soak { since, available }) = (&self.run.spec.target, self.run.progress().soak.clone()?);
        let outage = match &self.target {
            Some(TargetRead::Found(live, _)) => {
                let at_first = available.first().copied().unwrap_or(0);
                soak::outage(target, live, rollout::signal(&observed.windows, target), at_first)
            }
            _ => None,
        };
        let facts = observed.facts.clone();
        match outage.map_or_else(|| soak::judge(index, &self.run, &observed.windows, since, *now), Soaking::Failed) {
            Soaking::Underway(message, pause) => {
                self.update_and_stop(Ok(Some(pause)), |status| status.message = message)
            }
            Soaking::Passed(more) => self.end(RunFacts { complete: true, ..facts }, self.completion_message(&more)),
            Soaking::Failed(why) => self.fail(RunFacts { rollout_failed: true, ..facts }, why, context),
        }
    }

    /// Ends the run, or first undoes it.
    fn fail(&mut self, facts: RunFacts, why: String, context: &Context) -> Option<Action> {
        if self.is_trusted && rollback::is_wanted(context.entry, &context.observed.windows) {
            return self.update(|status| rollback::begin(status, why, context.now));
        }
        self.end(facts, why)
    }

    /// For a change that admission let in with a reservation, and that the API server has yet to store.
    pub(super) fn await_direct_write(&mut self, context: &Context) -> Option<Action> {
        let none = RunFacts::default();
        let live = match self.target.clone() {
            None => return Some(Action::ReadTarget),
            Some(TargetRead::Found(live, _)) => live,
            Some(TargetRead::Gone) => return self.end(RunFacts { target_gone: true, ..none }, TARGET_DELETED),
            Some(TargetRead::Failed(_)) if self.namespace_is_going(context) => return self.end_with_namespace(),
            Some(TargetRead::Failed(error)) if error.is_refusal() => {
                // Its author may write the target but not read it, so all that can be kept is the interval.
                let message = "admitted; its author may not read the target, so the rollout was not followed";
                self.end(RunFacts { written: true, complete: true, ..none }, message);
                return self.update(|status| status.started_at = Some(context.now));
            }
            Some(TargetRead::Failed(error)) => return Some(Action::Done(Err(error))),
        };
        let (before, current) = (self.before_write(), rollout::revision(&live, None));
        let has_landed = match before.generation.zip(current.generation) {
            Some((before, current)) => current > before,
            None => current.resource_version != before.resource_version,
        };
        if has_landed {
            self.started(&current.resource_version, context.now)
        } else if context.now - self.run.spec.queued_at >= RESERVATION_LAPSES {
            self.end(RunFacts { expired: true, ..none }, "admitted, but the write never landed")
        } else {
            self.look_again("admitted; waiting for the write".into(), self.run.spec.queued_at, context)
        }
    }

    /// The next look comes soon at first, and later once a second.
    pub(super) fn look_again(&mut self, message: String, since: Time, context: &Context) -> Option<Action> {
        let pause = ((context.now - since) / 4).clamp(TimeDelta::milliseconds(20), TimeDelta::seconds(1));
        self.update_and_stop(Ok(Some(pause)), |status| status.message = message)
    }

    fn before_write(&self) -> Revision {
        let reserved = self.run.spec.reservation.as_ref().map(|reservation| &reservation.base);
        self.run.progress().attempt.as_ref().or(reserved).cloned().unwrap_or_default()
    }

    fn completion_message(&self, soaked: &str) -> String {
        let kept: Vec<&str> = self.run.progress().kept.iter().map(|kept| kept.field.as_str()).collect();
        if kept.is_empty() {
            return format!("the rollout is complete{soaked}");
        }
        format!(
            "the rollout is complete{soaked}; {} was left as somebody else has set it since the run was queued",
            kept.join(", ")
        )
    }

    /// In a namespace that is being deleted, the author's rights may go before the target does.
    pub(super) fn namespace_is_going(&self, context: &Context) -> bool {
        context.index.namespaces.get(self.run.spec.target.home()).is_none_or(|namespace| namespace.terminating)
    }

    pub(super) fn end_with_namespace(&mut self) -> Option<Action> {
        self.end(RunFacts { target_gone: true, ..RunFacts::default() }, "the namespace is being deleted")
    }
}
