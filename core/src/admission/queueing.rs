//! Whether a denied change can become a run.

use std::sync::Arc;

use super::verdict::{NotQueued, Verdict};
use crate::{
    api::MaintenanceOverride,
    change::{Shape, capture},
    index::{Index, ReplayBlocker},
    queue::intake::{enqueue, enqueue::Request},
    review::Review,
    time::Time,
};
/// The reasons against queueing that take no more than a look at the request.
pub(super) fn check(index: &Index, review: &Review, verdict: &Verdict, now: Time) -> Result<(), NotQueued> {
    verdict.may_queue(review, now)?;
    if index.replay_blocker == Some(ReplayBlocker::DenyOnly) {
        return Err(NotQueued::DenyOnly);
    }
    if index.namespaces.get(review.target.home()).is_some_and(|namespace| namespace.terminating) {
        return Err(NotQueued::Terminating);
    }
    review.check_author()
}

/// Whether a dry run's change would be queued, as far as the index shows.
pub(super) fn predict(index: &Index, review: &Review, verdict: &Verdict, now: Time) -> Result<(), NotQueued> {
    check(index, review, verdict, now)?;
    if index.replay_blocker == Some(ReplayBlocker::Untrusted) {
        return Err(NotQueued::Untrusted);
    }
    let has_room = !enqueue::is_full(index, &review.target) || !index.runs.queued(&review.target).is_empty();
    if has_room { Ok(()) } else { Err(NotQueued::TooMany) }
}

/// The change that `review` asks for, as something that can be stored. It names no windows yet.
pub(super) fn describe_request(review: &Review, shape: Arc<Shape>) -> Result<Request, NotQueued> {
    let (old, new) = review.objects().ok_or(NotQueued::TooLarge)?;
    let step = capture(&old, &new, review.manager.as_deref(), &shape).ok_or(NotQueued::NoManager)?;
    if !enqueue::fits(&step) {
        return Err(NotQueued::TooLarge);
    }
    let (target, author) = (review.target.clone(), review.author.clone());
    Ok(Request {
        id: review.request_id(),
        target,
        author,
        step,
        old,
        shape,
        windows: Vec::new(),
        undo: review.undo_id(),
        follows: Vec::new(),
    })
}

/// [`describe_request`], for the windows that hold the change, if they replay what its field manager sends.
pub(super) fn queue_request(review: &Review, verdict: &Verdict, shape: Arc<Shape>) -> Result<Request, NotQueued> {
    let request = describe_request(review, shape)?;
    verdict.may_replay(&request.step.manager)?;
    Ok(Request { windows: verdict.deciding().map(|hold| hold.policy.clone()).collect(), ..request })
}

/// An override that would let the denied request in once it has its approvals.
pub(super) fn pending_override(
    index: &Index,
    review: &Review,
    verdict: &Verdict,
    now: Time,
) -> Option<Arc<MaintenanceOverride>> {
    let is_pending = |found: &&Arc<MaintenanceOverride>| {
        found.covers(&review.target)
            && (review.sync_object().is_none() || found.spec.target.is_some())
            && verdict.deciding().all(|hold| found.in_force(hold.policy.max_override, now))
    };
    index.overrides_in(review.target.home()).find(is_pending).cloned()
}
