//! The effects of an admitted change.

use super::{blocked::unblocked_targets, effects::Effect, gitops::settled_runs, rollbacks, verdict::Verdict, wording};
use crate::{
    index::Index,
    machine::RunState,
    policy::{Guard, WhenClosed},
    report::{history, notices},
    review::{Operation, Review},
    time::Time,
};
pub(super) fn effects(index: &Index, review: &Review, verdict: &Verdict, now: Time) -> Vec<Effect> {
    let (target, user) = (&review.target, &review.author.username);
    let mut effects = Vec::new();
    for used in verdict.overrides() {
        let why = wording::override_notice(used);
        effects.push(Effect::OverrideEvent {
            occasion: review.request_id(),
            message: format!("a change by {user} was {why}"),
        });
        effects.push(Effect::History(Box::new(history::overridden(target, user, &review.attempts_id(), why, now))));
    }
    if verdict.effect() == Some(WhenClosed::Warn) {
        let entry = Box::new(history::warned(target, user, wording::cause(verdict, now), now));
        effects.push(Effect::CountInHistory { occasion: review.attempts_id(), entry });
    }
    if !verdict.guards.is_empty() {
        effects.extend(unblocked_targets(review).map(|target| Effect::Unblock(Box::new(target))));
    }
    effects.extend(settled_runs(index, review).map(|run| Effect::Settle(Box::new(run.clone()))));
    if review.operation != Operation::Create && review.subresource.is_empty() {
        let releases = index.runs.releases_with(&target.key()).iter().map(|entry| &entry.run);
        let queued =
            index.runs.queued(target).into_iter().chain(releases.filter(|run| run.state() == RunState::Queued));
        effects.extend(queued.map(|run| Effect::Revise(Box::new(run.clone()))));
    }
    effects
}

/// What `allowRollbacksFor` keeps of the change in one namespace, and whom it tells of a rollback.
pub(super) fn rollback_effects(
    index: &Index,
    review: &Review,
    (guards, verdict): (&[Guard], &Verdict),
    now: Time,
) -> Vec<Effect> {
    let mut records = rollbacks::records(index, review, guards, now);
    let mut effects = Vec::new();
    for policy in verdict.reversals(now) {
        let notice = rollbacks::notice(policy, review, now);
        let message = format!("a change by {} was {}", notice.actor, notice.reason);
        effects.push(Effect::History(Box::new(notice.clone().into())));
        effects.push(Effect::RollbackEvent { occasion: notice.id.clone(), message });
        records.extend(notices::record(policy, notice));
    }
    effects.extend(records.into_iter().map(|record| Effect::Remember(Box::new(record))));
    effects
}
