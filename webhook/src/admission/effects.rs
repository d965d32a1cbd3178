//! Carries out the effects of a judgement. One that fails changes no verdict, unless the run of a sync depends on it.

use maint_core::{
    admission::{
        Decision, Effect, Fate, Judgement, NotQueued, RecordUpdate, RecordWrite, overflow,
        releases::{followed_warning, superseded_warning},
        wording,
    },
    api_error::{ApiError, ErrorKind},
    index::holders::holders,
    queue::intake::{
        enqueue::Request,
        sharing::{AffectedReleases, step_for},
    },
    review::Review,
};
use tokio::time::Instant;

use super::{Admission, deferred::Job, direct, edits, enqueue::enqueue, releases, revisions, syncs};
use crate::{api::ApiResult, clock::now, metrics::Failure, store::Store};
/// How often a record that others keep writing is tried.
const TRIES: usize = 10;

impl Admission {
    /// Sees to an effect that nobody waits for, and gives any other back.
    pub(super) fn defer(&self, effect: Effect, review: &Review) -> Option<Effect> {
        let Self { store, deferred, .. } = self;
        match effect {
            Effect::NoteEdit => edits::record(store, deferred, review),
            Effect::Block(record) => deferred.add(Job::Block(record)),
            Effect::Unblock(target) => deferred.add(Job::Unblock(target)),
            Effect::Remember(record) => deferred.add(Job::Remember(record)),
            Effect::History(entry) => store.index.history.add([*entry]),
            Effect::CountInHistory { occasion, entry } => store.index.history.count(occasion, *entry),
            Effect::OverrideEvent { occasion, message } => store.override_event(&review.target, &occasion, &message),
            Effect::RollbackEvent { occasion, message } => store.rollback_event(&review.target, &occasion, &message),
            other => return Some(other),
        }
        None
    }

    pub(super) async fn carry_out(&self, effect: Effect, judgement: &mut Judgement<'_>, deadline: Instant) {
        let Self { store, schemas, turns, .. } = self;
        let Judgement { review, warnings, .. } = judgement;
        match effect {
            Effect::Enqueue(request, releases) => self.enqueue(*request, &releases, judgement, deadline).await,
            Effect::EnqueueRelease => warnings.extend(releases::record(store, turns, review).await),
            Effect::Follow(run) => direct::follow(store, *run).await,
            Effect::FollowPart(part) => {
                if let Some(error) = direct::follow_part(store, review, &part).await.err().filter(|_| part.is_required)
                {
                    judgement.decision = Decision::Fail(error.message);
                }
            }
            Effect::EnqueueSync(request) => {
                let fate = syncs::enqueue(store, &request, deadline).await.unwrap_or_else(|error| {
                    Failure::StoreRun.report(&error);
                    Fate::NotQueued(NotQueued::Storage(error.message))
                });
                judgement.denial_mut().into_iter().for_each(|denial| denial.fate = fate.clone());
            }
            Effect::Settle(run) => syncs::settle(store, &run).await,
            Effect::Revise(run) => warnings.extend(revisions::revise(store, schemas, review, &run).await),
            Effect::Advance(update) => match advance(store, &update).await {
                Ok(true) => tracing::info!(window = update.policy.name, user = review.author.username, "{update}"),
                Ok(false) => {}
                Err(error) => Failure::RecordHelmUpgrade.report(format!("window {}: {error}", update.policy.name)),
            },
            _ => {}
        }
    }

    async fn enqueue(
        &self,
        mut request: Request,
        releases: &AffectedReleases,
        judgement: &mut Judgement<'_>,
        deadline: Instant,
    ) {
        let Judgement { warnings, verdict, .. } = judgement;
        let stored = async {
            for release in &releases.followed {
                let stored = self.store.get_run(release.spec.target.home(), release.name()).await?;
                request.follows.extend(stored.and_then(|run| step_for(&run, &request.target)));
            }
            enqueue(&self.store, &request, deadline, warnings).await
        };
        // An earlier try may have been stored, so an error never means "not queued".
        let fate = stored.await.unwrap_or_else(|error| {
            Failure::StoreRun.report(&error);
            warnings.push(wording::unconfirmed_warning(&request.target, &error.message));
            Fate::NotQueued(NotQueued::Unconfirmed)
        });
        let mut late = None;
        if let Fate::Queued(run) = &fate {
            warnings.extend(releases.superseded.iter().map(superseded_warning));
            warnings.extend(releases.followed.iter().map(followed_warning));
            warnings.extend(wording::managed_warning(&request.target, &request.old));
            late = overflow::warning(&self.store.index.read(), run, &holders(run, verdict.guards.clone()), now());
        }
        if let Some(denial) = judgement.denial_mut() {
            denial.fate = fate;
            denial.overflow = late;
        }
    }
}

/// Says whether the record has changed.
async fn advance(store: &Store, update: &RecordUpdate) -> ApiResult<bool> {
    let name = update.record_name();
    let mut stored = store.index.read().records.get(&update.namespace, &name).cloned();
    for tries in 0..TRIES {
        let written = match (update.write(stored.as_deref(), now()), &stored) {
            (Some(RecordWrite::Put(record)), _) => store.put_record(*record).await.map(|()| true),
            (Some(RecordWrite::Delete), Some(record)) => store.delete_record(record).await.map(|()| true),
            // This replica's copy may lack the step before, and would then show nothing to change.
            _ => Ok(false),
        };
        match written {
            Err(error) if error.is_stale() => {}
            Ok(false) if tries == 0 => {}
            result => return result,
        }
        stored = store.read_record(&update.namespace, &name).await?;
    }
    Err(ApiError::new(ErrorKind::Conflict, "its record keeps changing"))
}
