//! `allowRollbacksFor`: for a while after a guarded change has gone in, its exact reverse is admitted.
//!
//! A digest of each admitted change is kept in a record, which no user can write. A request is a
//! rollback if the digest of its reverse is there. A rollback is not recorded itself, so undoing it is an ordinary
//! change. The record of a change that never landed is harmless: its reverse starts from a version that is not live.

use serde_json::Value;

use crate::{
    api::{Action, Fact, MaintenanceRecord, Notice, ReversibleChange, Topic},
    index::Index,
    json::Object,
    policy::{Ground, Guard, Policy},
    queue::{intake::withdrawal::undone_at, schedule::readiness::REQUEST_LASTS},
    review::{Operation, Review},
    text::{digest, printable, shell_word, shorten},
    time::{Time, format_duration},
    tools::{
        argo_cd::commits,
        helm::{Helm, rollback_target},
        integration::{Event, Milestone, Stateful},
    },
};

/// The digest of the change that `review` makes in the eyes of `policy`, and that of its reverse.
fn digests(policy: &Policy, review: &Review) -> Option<[String; 2]> {
    let (subject, before, after) = match Helm.milestone(review) {
        Some(write) => helm_versions(review, &write)?,
        None if review.starts_sync() => sync_versions(review)?,
        None => guarded_versions(policy, review)?,
    };
    Some([[&before, &after], [&after, &before]].map(|[from, to]| digest([subject.as_str(), from, to])))
}

/// The guarded fields that the request changes, before and after.
fn guarded_versions(policy: &Policy, review: &Review) -> Option<(String, String, String)> {
    let (old, new) = review.old.as_ref().zip(review.new.as_ref())?;
    let rules = policy.rules.iter().filter(|rule| rule.is_for(&review.target));
    let mut changed: Vec<(String, [String; 2])> = Vec::new();
    for rule in rules.filter(|rule| rule.operations.contains(&Operation::Update)) {
        if rule.fields.is_empty() {
            changed.push((String::new(), [content(old)?, content(new)?]));
        }
        for path in &rule.fields {
            changed.push((path.to_string(), [path.pick(Some(old)).digest()?, path.pick(Some(new)).digest()?]));
        }
    }
    changed.retain(|(_, [before, after])| before != after);
    // The rest of a deployer's files goes back with its workloads.
    if changed.is_empty() && review.deployer().is_some() && !old.has_content_of(new) {
        changed.push((String::new(), [content(old)?, content(new)?]));
    }
    changed.sort();
    changed.dedup();
    let side = |at: usize| digest(changed.iter().flat_map(|(path, sides)| [path.as_str(), &sides[at]]));
    (!changed.is_empty() && !review.target.uid.is_empty()).then(|| (review.target.uid.clone(), side(0), side(1)))
}

fn content(object: &Object) -> Option<String> {
    let fields = object.top.0.iter().filter(|(key, _)| key != "status");
    let mut parts: Vec<String> =
        fields.map(|(key, raw)| Some(format!("{key} {}", raw.digest()?))).collect::<Option<_>>()?;
    parts.sort();
    Some(digest(parts.iter().map(String::as_str)))
}

/// An upgrade goes from the revision before it to its own, and a rollback from there to the one that it names. What
/// the Secret claims lets in the Secret alone; each of the release's objects is judged by its own record.
fn helm_versions(review: &Review, write: &Milestone) -> Option<(String, String, String)> {
    let wanted = match write.event {
        Event::Begin => write.revision,
        Event::BeginRollback => rollback_target(review)?,
        _ => return None,
    };
    let subject = format!("helm {}/{}", review.target.home(), write.part.subject);
    Some((subject, write.revision.checked_sub(1)?.to_string(), wanted.to_string()))
}

/// A sync goes from the commits that were last deployed to those that it names.
fn sync_versions(review: &Review) -> Option<(String, String, String)> {
    let operation: Value = review.new.as_ref()?.top.get("operation")?.parse()?;
    let (before, after) = review.deployed_commits().zip(commits(&operation["sync"]))?;
    (before != after).then(|| (review.target.uid.clone(), before.to_string(), after.to_string()))
}

/// Whether the window of `guard` admits the request as the exact reverse of a change that is on record.
pub(super) fn is_rollback(index: &Index, review: &Review, guard: &Guard, now: Time) -> bool {
    let (policy, lasts) = (&guard.policy, guard.policy.unattended.rollbacks_for);
    let reversed = || {
        let [_, reverse] = digests(policy, review)?;
        index.recorded(policy, review.target.home(), Topic::Reversible(&reverse))
    };
    !lasts.is_zero()
        && guard.ground != Ground::Unlabelling
        && reversed().is_some_and(|change| now < change.time() + lasts)
        && !undoes_queued_change(index, review, now)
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
    if own_run.is_some_and(|entry| entry.run.progress().rollback.is_some()) {
        return Vec::new();
    }
    let record = |guard: &Guard| {
        let policy = &guard.policy;
        let is_kept = !policy.unattended.rollbacks_for.is_zero() && !is_rollback(index, review, guard, now);
        let [digest, _] = is_kept.then(|| digests(policy, review))??;
        let change = Fact::Reversible(ReversibleChange { digest, at: now });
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
