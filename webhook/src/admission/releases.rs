//! Releases in admission: the creation of a payload makes a run, and the writes of a release that has begun pass.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use maint_core::{
    NotQueued, Review,
    admission::releases::{PayloadReply, check_payload, followed_warning, superseded_warning},
    queue::{
        enqueue::{Request, first_number, first_status, fits},
        release::{Payload, affected_releases, is_announced_write, new_release_run, release_target, step_for},
        run_name,
    },
    resources::{MaintenanceRun, Target},
};
use tokio::sync::Semaphore;

use super::answer::Answer;
use crate::{
    api::{ApiResult, can_impersonate, within},
    clock::now,
    metrics::{Failure, METRICS, VerdictLabel},
    store::Store,
};

/// Shorter than the API server waits.
const STORES_WITHIN: Duration = Duration::from_secs(8);
/// An unpacked payload is large, so a replica has one at a time.
static UNPACKED: Semaphore = Semaphore::const_new(1);

/// Makes the run for a payload that is being created. The plugin removes a payload that got none.
pub async fn record(store: &Store, review: &Review<'_>) -> Answer {
    let reply = match within(STORES_WITHIN, enqueue(store, review)).await {
        Ok(Ok(run)) => {
            tracing::Span::current().record("run", run.key());
            METRICS.verdict(VerdictLabel::Queued);
            let reply = PayloadReply::Queued(run.name().to_owned());
            return Answer::allow().audit("run", run.key()).warn([reply.to_string()]);
        }
        Ok(Err(why)) => PayloadReply::NotQueued(why),
        Err(error) => {
            Failure::StoreRun.report(&error);
            PayloadReply::Failed(error.message)
        }
    };
    Answer::allow().warn([reply.to_string()])
}

/// Puts a denied request on top of its author's queued releases. Gives what to tell them if it is queued.
pub async fn relate(store: &Store, request: &mut Request) -> ApiResult<Vec<String>> {
    let affected = affected_releases(&store.index.read(), &request.target, &request.author, &request.step);
    for release in &affected.followed {
        let stored = store.get_run(release.spec.target.home(), release.name()).await?;
        request.follows.extend(stored.and_then(|run| step_for(&run, &request.target)));
    }
    let superseded = affected.superseded.iter().map(superseded_warning);
    Ok(superseded.chain(affected.followed.iter().map(followed_warning)).collect())
}

async fn enqueue(store: &Store, review: &Review<'_>) -> ApiResult<Result<MaintenanceRun, String>> {
    let _turn = UNPACKED.acquire().await;
    let secret: Secret = review.object().and_then(|object| serde_json::from_value(object).ok()).unwrap_or_default();
    let payload = match Payload::from_secret(&secret) {
        Ok(payload) => payload,
        Err(error) => return Ok(Err(error.to_string())),
    };
    let (target, author) = (release_target(review.target.home(), &payload.name), &review.author);
    let checked = check_payload(&store.index.read(), &payload, &target, author, now());
    let guards = match checked {
        Ok(_) if !can_impersonate(author) => return Ok(Err(NotQueued::Identity.to_string())),
        Ok(guards) => guards,
        Err(why) => return Ok(Err(why.to_string())),
    };
    loop {
        let (earlier, number) = latest_runs(store, &target).await?;
        // Several entries may bring the same request.
        let has_it = |run: &&MaintenanceRun| run.spec.release.as_ref().is_some_and(|r| r.payload == review.target.name);
        if let Some(run) = earlier.iter().find(has_it) {
            return Ok(Ok(run.clone()));
        }
        let run = new_release_run((&secret, &payload), (&target, author), &guards, (&earlier, number), now());
        if !fits(&run.spec) {
            return Ok(Err(NotQueued::TooLarge.to_string()));
        }
        let run = match store.sign_and_save(run).await {
            Err(error) if error.kind == maint_core::api_error::ErrorKind::Conflict => continue,
            saved => saved?,
        };
        let written = store.update_run(&run, first_status(&run, None)).await;
        written.err().filter(|error| !error.is_stale()).inspect(|error| Failure::FirstStatus.report(error));
        return Ok(Ok(run));
    }
}

/// The release's signed runs that may be unfinished, in order, and the first number that no run has.
async fn latest_runs(store: &Store, target: &Target) -> ApiResult<(Vec<MaintenanceRun>, u64)> {
    let mut number = first_number(&store.index.read(), target);
    let mut runs = Vec::new();
    while let Some(run) = store.get_run(target.home(), &run_name(target, number)).await? {
        runs.extend(store.is_signed(&run).then_some(run));
        number += 1;
    }
    Ok((runs, number))
}

/// The answer to a write of a release that has begun. None for any other request.
pub async fn admit_write(store: &Store, review: &Review<'_>) -> Option<Answer> {
    let uid = review.run().filter(|_| !review.dry_run)?.rsplit('/').next()?;
    let known = store.index.read().runs.get(uid).filter(|entry| entry.run.spec.release.is_some()).cloned()?;
    let is_announced = |run: &MaintenanceRun| is_announced_write(run, &review.target, &review.author.username);
    // The index may not show the start yet. It does show a run that has been deleted since.
    if !is_announced(&known.run) {
        let stored = store.get_run(known.run.spec.target.home(), known.run.name()).await.ok()?;
        stored.filter(|run| run.uid() == uid && is_announced(run))?;
    }
    known.is_signed.then(|| {
        METRICS.verdict(VerdictLabel::Replayed);
        Answer::allow().audit("verdict", <&str>::from(VerdictLabel::Replayed)).audit("run", known.run.key())
    })
}
