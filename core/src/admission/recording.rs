//! What the recorder makes of a request, and how the verdict entry learns of it.
//!
//! The two entries may reach different replicas. A denial says NOT QUEUED only if that is certain: for a reason that
//! every replica finds in the request itself, or because this replica's recorder has said so.

use std::sync::Arc;

use super::{NotQueued, Verdict, direct::DirectChange};
use crate::{
    api::{MaintenanceRun, Mode, Target, pacing::Wait},
    index::Index,
    policy::{Policy, WhenClosed},
    queue::{
        intake::withdrawal::undone_at,
        schedule::{readiness::REQUEST_LASTS, slots},
    },
    review::Review,
    time::Time,
};

#[derive(Clone, Debug)]
pub enum RecorderOutcome {
    Admitted,
    Queued(Arc<MaintenanceRun>),
    /// The request was an undo, and has withdrawn this run.
    Withdrew(Arc<MaintenanceRun>),
    NotQueued(NotQueued),
}

/// Whether a change is refused without a slot in this window. A Warn window that is full only says so.
pub fn is_enforcing(policy: &Policy) -> bool {
    policy.when_closed != WhenClosed::Warn
}

/// Whether the change with this digest has the slots that it cannot do without, and at least one.
pub fn is_reserved(index: &Index, verdict: &Verdict, change: &str) -> bool {
    let is_held = |policy: &Arc<Policy>| index.windows.pacing(&policy.name).reserved_for(change).is_some();
    verdict.paced.iter().any(is_held) && verdict.paced.iter().filter(|policy| is_enforcing(policy)).all(is_held)
}

/// What keeps the change with this digest from a slot in `policy`, going by the index.
pub fn slot_wait(index: &Index, target: &Target, change: &str, policy: &Policy, now: Time) -> Option<Wait> {
    let ahead = slots::run_ahead(index.runs.stored_for(target));
    slots::reservation_wait(&index.windows.pacing(&policy.name), &policy.pace, Some(change), ahead, now)
}

/// The verdict entry's wait for the recorder.
pub struct PendingVerdict {
    verdict: Verdict,
    /// The verdict if the change gets no slot.
    pub without_slot: Verdict,
    /// Why the change is certain not to be queued then, if it is.
    pub obstacle: Option<NotQueued>,
    target: Target,
    pub request: String,
    change: String,
    undo: Option<String>,
    /// The UIDs of the target's runs that were over when the request came.
    earlier: Vec<String>,
    /// The UID and generation of each of its runs that held a request with this id by then.
    holding: Vec<(String, Option<i64>)>,
    arrived_at: Time,
}

impl PendingVerdict {
    pub fn new(index: &Index, review: &Review, verdict: Verdict, now: Time) -> Self {
        let mut without_slot = verdict.clone();
        if verdict.needs_slot() {
            without_slot.settle_pacing(|_| Some(Wait::Slot), now);
        }
        let ended = index.runs.stored_for(&review.target).filter(|run| run.progress().outcome.is_some());
        let earlier = ended.map(|run| run.uid().to_owned()).collect();
        let obstacle = (!without_slot.denies()).then_some(NotQueued::Rule);
        let (target, request, change) =
            (review.target.clone(), review.request_id(), DirectChange::of(review, &verdict).id);
        let holding = index.runs.stored_for(&target).filter(|run| run.spec.requests.contains(&request));
        let holding = holding.map(|run| (run.uid().to_owned(), run.metadata.generation)).collect();
        Self {
            verdict,
            without_slot,
            obstacle,
            target,
            request,
            change,
            undo: review.undo_id(),
            earlier,
            holding,
            arrived_at: now,
        }
    }

    pub fn needs_slot(&self) -> bool {
        self.verdict.needs_slot()
    }

    /// What the recorder has done, if the index shows it.
    pub fn outcome(&self, index: &Index) -> Option<RecorderOutcome> {
        if self.needs_slot() && is_reserved(index, &self.verdict, &self.change) {
            return Some(RecorderOutcome::Admitted);
        }
        let is_new = |run: &&MaintenanceRun| !self.earlier.iter().any(|uid| uid == run.uid());
        index.runs.stored_for(&self.target).filter(is_new).find_map(|run| {
            if self.undo.as_ref().is_some_and(|undo| undone_at(run, undo).is_some()) {
                return Some(RecorderOutcome::Withdrew(Arc::new(run.clone())));
            }
            // An undo that is sent again has the same id, and withdraws the run that it made the first time.
            let holds_it = run.spec.mode == Mode::Replay && run.spec.requests.contains(&self.request);
            let is_certain = self.undo.is_none() || run.spec.requested_at > self.arrived_at - REQUEST_LASTS;
            (holds_it && is_certain && !run.facts().cancelled).then(|| RecorderOutcome::Queued(Arc::new(run.clone())))
        })
    }

    /// Whether `outcome` was there before the request. Another command that asked for the same object has the same id,
    /// and the recorder may yet have something to tell the author of this one.
    pub fn may_be_outdated(&self, outcome: &RecorderOutcome) -> bool {
        let RecorderOutcome::Queued(run) = outcome else { return false };
        self.holding.iter().any(|(uid, generation)| uid == run.uid() && *generation == run.metadata.generation)
    }

    /// A change that cannot be queued is waited for only while it could still get a slot.
    pub fn is_hopeless(&self, index: &Index, now: Time) -> bool {
        let mut deciding =
            self.verdict.paced.iter().filter(|policy| is_enforcing(policy) || !self.without_slot.denies());
        let is_full = deciding.any(|policy| slot_wait(index, &self.target, &self.change, policy, now).is_some());
        self.obstacle.is_some() && (is_full || !self.needs_slot())
    }

    /// The verdict, given what the recorder did. Unless that was to reserve a slot, the change has none.
    pub fn conclude(
        self,
        outcome: Option<RecorderOutcome>,
        index: &Index,
        now: Time,
    ) -> (Verdict, Option<RecorderOutcome>) {
        let mut verdict = self.verdict;
        if verdict.needs_slot() {
            let is_admitted = matches!(outcome, Some(RecorderOutcome::Admitted));
            let wait = |policy: &Policy| slot_wait(index, &self.target, &self.change, policy, now);
            verdict.settle_pacing(|policy| wait(policy).filter(|_| !is_admitted || !is_enforcing(policy)), now);
            // The slot that the recorder did not get may be free again by now.
            if !is_admitted && !verdict.denies() && self.without_slot.denies() {
                verdict = self.without_slot;
            }
        }
        (verdict, outcome.or(self.obstacle.map(RecorderOutcome::NotQueued)))
    }
}
