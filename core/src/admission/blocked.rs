//! The runs that show a denied change as Blocked.

use chrono::TimeDelta;

use super::{NotQueued, Verdict};
use crate::{
    api::{MaintenanceRun, Mode, RunKind, Target},
    index::{Index, naming::run_name, trim_labels},
    policy::Ground,
    queue::intake::enqueue::{add_windows, is_full, new_run},
    review::{Operation, Review},
    text::printable,
    time::Time,
};

/// A run without a payload, for a request that is only recorded or followed.
pub(super) fn record_of(review: &Review, kind: RunKind, name: &str, now: Time) -> MaintenanceRun {
    let mut run = new_run(name, kind, &review.target, &review.author, now);
    run.spec.summary = if review.is_eviction() { "evict".into() } else { review.operation.as_str().to_lowercase() };
    run
}

pub fn blocked_name(target: &Target) -> String {
    run_name(target, "blocked")
}

/// The record of a denied change, if somebody is waiting to send it again. A tool keeps trying and is worth showing;
/// a person who was plainly told no is not waiting for anything.
pub(super) fn blocked_record(
    index: &Index,
    review: &Review,
    verdict: &Verdict,
    why: &NotQueued,
    now: Time,
) -> Option<MaintenanceRun> {
    let is_waiting = match why {
        // Its author has been told to send a release instead.
        _ if verdict.held_deployer(review).is_some_and(|deployer| deployer.is_kubectl()) => false,
        NotQueued::Denies | NotQueued::DenyOnly => {
            review.manager.as_deref().is_some_and(|manager| verdict.may_replay(manager).is_err())
        }
        NotQueued::Manager(_) | NotQueued::NoManager | NotQueued::Owned(_) | NotQueued::Never(_) | NotQueued::Rule => {
            true
        }
        _ => false,
    };
    // A held Kustomization sends nothing but dry runs. No other dry run leaves a trace.
    if review.dry_run && review.sender().is_none() {
        return None;
    }
    // An uninstall has the record of its Secret, and needs none for each object.
    let is_unlabelling = verdict.guards.iter().any(|guard| guard.ground == Ground::Unlabelling);
    let is_part = review.is_relocated() && !review.target.is_helm_revision();
    if review.sender().is_none() && (!is_waiting || is_part || is_unlabelling) {
        return None;
    }
    let mut run = record_of(review, RunKind::Blocked { why: why.to_string() }, &blocked_name(&review.target), now);
    add_windows(&mut run.spec, verdict.deciding().map(|hold| &hold.policy));

    trim_labels(&mut run.spec.target.labels, index.windows.catalog());
    // Nothing is ever done as its author.
    run.spec.author.extra.clear();
    // A client that names no manager is known by what it would have written to managedFields.
    let inferred = if let NotQueued::Manager(manager) = why { Some(manager.as_str()) } else { None };
    if let Some(manager) = review.manager.as_deref().or(inferred) {
        run.spec.summary += &format!(" by {}", printable(super::verdict::client_name(manager)));
    }
    Some(match (review.sender(), review.target.helm_release_target()) {
        (Some(object), _) => record_for(run, Target { namespace: Some(review.target.home().into()), ..object }, "sync"),
        (_, Some(release)) => {
            record_for(run, release, if review.operation == Operation::Create { "upgrade" } else { "uninstall" })
        }
        _ => run,
    })
}

/// The `record` of one request of a tool's, turned into that of the `whole`.
fn record_for(mut record: MaintenanceRun, whole: Target, summary: &str) -> MaintenanceRun {
    record.metadata.name = Some(blocked_name(&whole));
    record.spec.summary = summary.into();
    record.spec.target = whole;
    record
}

/// The targets whose Blocked records an admitted request ends: its own, its Helm release's and its sender's.
pub(super) fn unblocked_targets(review: &Review) -> impl Iterator<Item = Target> {
    let sender = review.sender().map(|object| Target { namespace: Some(review.target.home().into()), ..object });
    let own = Target { labels: Default::default(), ..review.target.clone() };
    [own].into_iter().chain(review.target.helm_release_target()).chain(sender)
}

/// Tools retry in a loop; their record is written no more often than this.
pub const BLOCKED_RECORD_EVERY: TimeDelta = TimeDelta::minutes(1);

pub struct BlockedWrite {
    /// It has a UID if it renews the stored record.
    pub record: MaintenanceRun,
    /// Whether another user's record, or a finished one, must make way.
    pub deletes_earlier: bool,
}

/// How to store `record`. None if the stored one is recent, or there is no room.
pub fn blocked_write(index: &Index, mut record: MaintenanceRun) -> Option<BlockedWrite> {
    let stored = index.runs.of(&record.spec.target).iter().filter(|entry| entry.deleted_at.is_none());
    let Some(earlier) = stored.map(|entry| &entry.run).find(|run| run.spec.kind.mode() == Mode::Blocked) else {
        return (!is_full(index, &record.spec.target)).then_some(BlockedWrite { record, deletes_earlier: false });
    };
    let is_recent = record.spec.requested_at - earlier.spec.requested_at < BLOCKED_RECORD_EVERY;
    if is_recent {
        return None;
    }
    let goes_on = !earlier.state().is_finished() && earlier.spec.author.username == record.spec.author.username;
    if goes_on {
        record.metadata = earlier.metadata.clone();
        record.spec.queued_at = earlier.spec.queued_at;
    }
    Some(BlockedWrite { record, deletes_earlier: !goes_on })
}
