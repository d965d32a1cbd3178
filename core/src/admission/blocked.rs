//! The runs that show a denied change as Blocked.

use chrono::TimeDelta;

use super::{
    NotQueued, Verdict,
    gitops::{Sender, held_sender, helm_release, recorded_helm_release, sender},
};
use crate::{
    api::{Author, MaintenanceRun, Mode, RunKind, Target, Tool},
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

/// The run that shows a denied change as Blocked.
pub struct BlockedRecord {
    pub run: MaintenanceRun,
    /// For one of Helm's Secrets: its release and its writer. The record gives way to that of a HelmRelease, if the
    /// release has one.
    pub helm_release: Option<(String, Author)>,
}

/// The record of a denied change, if somebody is waiting to send it again. A tool keeps trying and is worth showing;
/// a person who was plainly told no is not waiting for anything.
pub(super) fn blocked_record(
    index: &Index,
    review: &Review,
    verdict: &Verdict,
    why: &NotQueued,
    now: Time,
) -> Option<BlockedRecord> {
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
    let sender = held_sender(index, review, verdict);
    // A held Kustomization sends nothing but dry runs. No other dry run leaves a trace.
    if review.dry_run && sender.is_none() {
        return None;
    }
    let helm_release = helm_release(review).filter(|_| verdict.holds_whole(Tool::Flux, &review.author));
    let is_woken = sender.is_some() || helm_release.is_some();
    // An uninstall has the record of its Secret, and needs none for each object.
    if !is_woken
        && (!is_waiting
            || review.is_relocated()
            || verdict.guards.iter().any(|guard| guard.ground == Ground::Unlabelling))
    {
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
    let run = match sender {
        Some(sender) => wake_record(run, sender, &review.author),
        None => match review.target.helm_release_target() {
            Some(release) => helm_record(run, release, review),
            None => run,
        },
    };
    Some(BlockedRecord { run, helm_release: helm_release.map(|release| (release, review.author.clone())) })
}

/// The `record` of one of Helm's Secrets, turned into that of its release.
fn helm_record(mut record: MaintenanceRun, release: Target, review: &Review) -> MaintenanceRun {
    let spec = &mut record.spec;
    spec.summary = if review.operation == Operation::Create { "upgrade" } else { "uninstall" }.into();
    spec.kind = RunKind::Blocked { why: NotQueued::Manager("Helm".into()).to_string() };
    spec.target = release;
    record.metadata.name = Some(blocked_name(&record.spec.target));
    record
}

/// The targets whose Blocked records an admitted request ends: its own, its Helm release's and its sender's.
pub(super) fn unblocked_targets(index: &Index, review: &Review) -> impl Iterator<Item = Target> {
    let by_release = || recorded_helm_release(index, review.target.home(), &helm_release(review)?);
    let sender = sender(index, review).or_else(by_release).map(|sender| sender.target);
    let own = Target { labels: Default::default(), ..review.target.clone() };
    [own].into_iter().chain(review.target.helm_release_target()).chain(sender)
}

/// The `record` of a held request, turned into that of its sender, who is woken as `user`.
pub fn wake_record(mut record: MaintenanceRun, Sender { target, wake }: Sender, user: &Author) -> MaintenanceRun {
    let spec = &mut record.spec;
    let (tool, what) = match (target.kind.as_str(), &wake.helm_release) {
        ("Application", _) => ("Argo CD", "sync".to_owned()),
        (_, Some(release)) => ("Flux", format!("release {release}")),
        _ => ("Flux", spec.target.reference()),
    };
    spec.summary = printable(&format!("in {}: {what}", wake.namespace));

    spec.author = user.clone();
    spec.kind = RunKind::Wake { why: NotQueued::Manager(tool.into()).to_string(), wake };
    record.metadata.name = Some(blocked_name(&target));
    record.metadata.namespace = Some(target.home().to_owned());
    record.spec.target = target;
    record
}

/// Whether `target`'s record has ended with a wake-up, or an attempt at one. It is history then, and no longer
/// stands for a request that waits.
pub fn has_been_woken(index: &Index, target: &Target) -> bool {
    let mut stored = index.runs.of(target).iter().filter(|entry| entry.deleted_at.is_none());
    stored.any(|entry| entry.run.spec.kind.wake().is_some() && !entry.is_unfinished())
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
    if is_recent && !has_been_woken(index, &record.spec.target) {
        return None;
    }
    let goes_on = !earlier.state().is_finished() && earlier.spec.author.username == record.spec.author.username;
    if goes_on {
        record.metadata = earlier.metadata.clone();
        record.spec.queued_at = earlier.spec.queued_at;
    }
    Some(BlockedWrite { record, deletes_earlier: !goes_on })
}
