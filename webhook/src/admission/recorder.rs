//! The recorder entry: stores what follows from a verdict. It always allows.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use maint_core::{
    admission::{
        NotQueued, Verdict,
        direct::{DirectChange, supervising},
        gitops,
        recording::RecorderOutcome,
        wording,
    },
    api::Target,
    api_error::{ApiError, ErrorKind},
    names::GROUP,
    policy::WhenClosed,
    release::is_payload,
    report::history,
    review::{Operation, Review},
};
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, timeout_at},
};

use super::{
    admitted::update_queued_runs, answer::Answer, blocked::BlockedRunWriter, direct, edits, enqueue::enqueue,
    finishing, lookups, outcomes::RecorderOutcomes, releases, rollbacks, window_notes::WindowNotes,
};
use crate::{
    api::{ApiResult, Schemas},
    clock::now,
    metrics::Failure,
    store::Store,
    tasks::Tasks,
};

/// No run is stored after this, so that the verdict entry is still waiting when it lands.
const STORES_WITHIN: Duration = Duration::from_secs(5);

pub struct Recorder {
    store: Store,
    schemas: Arc<Schemas>,
    outcomes: Arc<RecorderOutcomes>,
    locks: TargetLocks,
    blocked: BlockedRunWriter,
    notes: WindowNotes,
}

/// Lets the requests for one target go one by one on this replica, instead of undoing each other's compare-and-swap.
pub struct TargetLocks {
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl TargetLocks {
    pub async fn lock(&self, target: &Target) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(target.key()) as usize % self.locks.len()].lock().await
    }
}

impl Recorder {
    pub fn start(store: Store, schemas: Arc<Schemas>, outcomes: Arc<RecorderOutcomes>, tasks: &mut Tasks) -> Self {
        let locks = TargetLocks { locks: (0..512).map(|_| Mutex::default()).collect(), hasher: RandomState::new() };
        let notes = WindowNotes::start(store.clone(), tasks);
        Self { blocked: BlockedRunWriter::start(store.clone(), tasks), notes, store, schemas, outcomes, locks }
    }

    pub async fn answer(&self, review: &mut Review<'_>) -> Answer {
        if review.dry_run && !gitops::is_flux_dry_run(review) {
            return Answer::allow();
        }
        if review.target.group == GROUP {
            edits::record(&self.store, &self.notes, review);
            return Answer::allow();
        }
        if review.run().is_some() {
            self.record_for_rollback(review).await;
            return Answer::allow();
        }
        if is_payload(&review.target) {
            let is_new = review.operation == Operation::Create;
            return if is_new { releases::record(&self.store, &self.locks, review).await } else { Answer::allow() };
        }
        let mut warnings = Vec::new();
        // An earlier try of the same request may have been stored, so an error never means "not queued".
        let outcome = self.record(review, &mut warnings).await.unwrap_or_else(|error| {
            Failure::StoreRun.report(&error);
            warnings.push(wording::unconfirmed_warning(&review.target, &error.message));
            RecorderOutcome::NotQueued(NotQueued::Unconfirmed)
        });
        if let RecorderOutcome::NotQueued(why @ (NotQueued::Storage(_) | NotQueued::TooLarge | NotQueued::TooMany)) =
            &outcome
        {
            warnings.push(wording::not_queued_warning(&review.target, why));
        }
        let is_admitted = matches!(outcome, RecorderOutcome::Admitted);
        self.outcomes.push(review.request_id(), outcome);
        finishing::record(&self.store, review, is_admitted).await;
        if is_admitted && !review.dry_run {
            direct::follow_part(&self.store, review, now()).await;
            self.blocked.clear_settled(&self.store.index.read(), review);
            self.record_for_rollback(review).await;
            warnings.extend(update_queued_runs(&self.store, &self.schemas, review).await);
        }
        Answer::allow().warn(warnings)
    }

    async fn record(&self, review: &mut Review<'_>, warnings: &mut Vec<String>) -> ApiResult<RecorderOutcome> {
        let deadline = Instant::now() + STORES_WITHIN;
        let mut verdict = lookups::judge(&self.store, review, now()).await?;
        if review.dry_run && !gitops::begins_reconciliation(review, &verdict) {
            // It may be a later stage of a reconciliation. Either way there is nothing to store.
            return Ok(RecorderOutcome::NotQueued(NotQueued::Rule));
        }
        let is_supervised = !supervising(&self.store.index.read(), review, &verdict, now()).is_empty();
        if !verdict.denies() && !verdict.needs_slot() && !is_supervised {
            return Ok(self.record_admission(review, &verdict));
        }
        let change = DirectChange::of(review, &verdict);
        let busy = |_| ApiError::new(ErrorKind::Unavailable, "too many changes to this object at once");
        let _lock = timeout_at(deadline, self.locks.lock(&change.target)).await.map_err(busy)?;
        let at = now();
        if !verdict.denies() {
            direct::admit(&self.store, &self.schemas, review, &change, &mut verdict, at).await?;
            if !verdict.denies() {
                return Ok(self.record_admission(review, &verdict));
            }
        }
        match lookups::queue_request(&self.store, &self.schemas, review, &verdict, at).await? {
            Ok(mut request) => {
                let about_releases = releases::relate(&self.store, &mut request).await?;
                let outcome = enqueue(&self.store, &request, deadline, warnings).await?;
                if matches!(outcome, RecorderOutcome::Queued(_)) {
                    warnings.extend(about_releases);
                    warnings.extend(wording::managed_warning(&request.target, &request.old));
                }
                Ok(outcome)
            }
            Err(why) => {
                self.blocked.record(&self.store.index.read(), review, &verdict, &why, at);
                Ok(RecorderOutcome::NotQueued(why))
            }
        }
    }

    async fn record_for_rollback(&self, review: &Review<'_>) {
        if rollbacks::are_allowed(&self.store) {
            rollbacks::record(&self.store, &self.notes, review).await;
        }
    }

    fn record_admission(&self, review: &Review, verdict: &Verdict) -> RecorderOutcome {
        if review.dry_run {
            return RecorderOutcome::Admitted;
        }
        for used in &verdict.overrides {
            let (user, why) = (&review.author.username, wording::override_notice(used));
            self.store.override_event(&review.target, &review.request_id(), &format!("a change by {user} was {why}"));
            self.store.index.history.add([history::overridden(
                &review.target,
                user,
                &review.attempts_id(),
                why,
                now(),
            )]);
        }
        if verdict.effect() == Some(WhenClosed::Warn) {
            let entry = history::warned(&review.target, &review.author.username, wording::cause(verdict, now()), now());
            self.store.index.history.count(review.attempts_id(), entry);
        }
        if !verdict.guards.is_empty() {
            self.blocked.clear(&self.store.index.read(), review);
        }
        RecorderOutcome::Admitted
    }
}
