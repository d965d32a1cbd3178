//! `allowRollbacksFor`: for a while after a guarded change has gone in, its exact reverse is admitted.

use crate::{
    api::{Action, Fact, MaintenanceRecord, MaintenanceRun, Notice, ReversibleChange},
    index::{
        Index,
        reversals::{digests, reversed_change},
    },
    policy::{Ground, Guard, Policy},
    queue::{intake::withdrawal::undone_at, schedule::readiness::REQUEST_LASTS},
    review::{Operation, Review},
    text::{digest, printable, shell_word, shorten},
    time::{Time, format_duration},
};

/// Whether the window of `guard` admits the request as the exact reverse of a change that is on record.
pub(super) fn is_rollback(index: &Index, review: &Review, guard: &Guard, now: Time) -> bool {
    guard.ground != Ground::Unlabelling
        && reversed_change(index, &guard.policy, review, now)
            .is_some_and(|change| left_behind(review, change).is_none())
        && !undoes_queued_change(index, review, now)
}

/// The run whose other changes would stay, if the request takes back `change`. Only files can bring all of them.
pub(super) fn left_behind(review: &Review, change: ReversibleChange) -> Option<String> {
    let sends_files = review.deployer().is_some() || review.run().is_some();
    change.whole.filter(|_| !sends_files).map(|whole| whole.run)
}

/// A `kubectl rollout undo` beside a queued change takes that change back, and leaves the live version alone.
fn undoes_queued_change(index: &Index, review: &Review, now: Time) -> bool {
    let Some(undo) = review.undo_id() else { return false };
    let has_withdrawn = |run| undone_at(run, &undo).is_some_and(|at| now - at < REQUEST_LASTS);
    !index.runs.queued(&review.target).is_empty() || index.runs.stored_for(&review.target).any(has_withdrawn)
}

/// What each window among `guards` should keep of an admitted request.
pub(super) fn records(index: &Index, review: &Review, guards: &[Guard], now: Time) -> Vec<MaintenanceRecord> {
    let own_run = review.run().and_then(|run| index.runs.get(run.rsplit('/').next()?));
    // The controller records a release as a whole. Of any other creation or deletion, the reverse would be new.
    let is_apart = |run: &MaintenanceRun| run.spec.kind.is_release() || run.progress().rollback.is_some();
    let has_versions =
        review.operation == Operation::Update || review.target.is_helm_revision() || review.starts_sync();
    if own_run.is_some_and(|entry| is_apart(&entry.run)) || !has_versions {
        return Vec::new();
    }
    let record = |guard: &Guard| {
        let policy = &guard.policy;
        let is_kept = !policy.unattended.rollbacks_for.is_zero() && !is_rollback(index, review, guard, now);
        let [digest, _] = is_kept.then(|| digests(policy, review))??;
        let change = Fact::Reversible(ReversibleChange { digest, at: now, whole: None });
        Some(MaintenanceRecord::of(&policy.name, &policy.uid, review.target.home(), change))
    };
    guards.iter().filter_map(record).collect()
}

/// For the warning, the Event and the audit log.
pub fn admission_notice(policy: &Policy) -> String {
    let lasts = format_duration(policy.unattended.rollbacks_for);
    printable(&format!(
        "let in as a rollback: window {:?} allows the exact reverse of a change for {lasts}",
        policy.name
    ))
}

/// What the receivers of `policy` are told of an admitted rollback.
pub(super) fn notice(policy: &Policy, review: &Review, now: Time) -> Notice {
    let target = &review.target;
    let subject = target.helm_release_target().as_ref().unwrap_or(target).title();
    Notice {
        id: digest(["rollback", review.request_id().as_str()]),
        time: now,
        action: Action::RolledBack,
        actor: shorten(&review.author.username, 253),
        namespace: Some(target.home().to_owned()),
        subject: shorten(&subject, 300),
        reason: admission_notice(policy),
        command: format!("kubectl maint status -n {}", shell_word(target.home())),
    }
}
