//! Releases in admission: the creation of a payload makes a run, and the writes of a release that has begun pass.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use maint_core::{
    admission::{
        NotQueued, overflow,
        releases::{PayloadContext, PayloadReply, followed_warning, superseded_warning, unjudged_window},
    },
    api::{MaintenanceRun, Target},
    index::{
        holders::{guards_of, holders},
        naming::run_name,
    },
    lifecycle::is_announced_write,
    policy::Policy,
    queue::intake::{
        enqueue::{Request, first_number, first_status, fits},
        release::{new_release_run, release_target},
        sharing::{affected_releases, step_for},
    },
    release::{Payload, PayloadSecrets},
    review::Review,
};
use tokio::{sync::Semaphore, task::block_in_place, time::timeout};

use super::{answer::Answer, lookups, recorder::TargetLocks};
use crate::{
    api::{ApiResult, can_impersonate, within},
    clock::now,
    metrics::{Failure, METRICS, VerdictLabel},
    store::Store,
};

/// Shorter than the API server waits.
const STORES_WITHIN: Duration = Duration::from_secs(8);
const TURN_COMES_WITHIN: Duration = Duration::from_secs(3);
/// A replica unpacks one large payload at a time, and small ones do not wait for it.
static LARGE: Semaphore = Semaphore::const_new(1);
static SMALL: Semaphore = Semaphore::const_new(2);

/// Makes the run for a payload that is being created. The plugin removes a payload that got none.
pub async fn record(store: &Store, locks: &TargetLocks, review: &Review<'_>) -> Answer {
    let reply = match within(STORES_WITHIN, enqueue(store, locks, review)).await {
        Ok(Ok(run)) => {
            tracing::Span::current().record("run", run.key());
            METRICS.verdict(VerdictLabel::Queued);
            let reply = PayloadReply::Queued(run.name().to_owned());
            let index = store.index.read();
            let windows = holders(&run, guards_of(index.windows.catalog(), &run, &Default::default()));
            let late = overflow::warning(&index, &run, &windows, now());
            return Answer::allow().audit("run", run.key()).warn([reply.to_string()]).warn(late);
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

async fn enqueue(store: &Store, locks: &TargetLocks, review: &Review<'_>) -> ApiResult<Result<MaintenanceRun, String>> {
    let main: Secret = review.object().and_then(|object| serde_json::from_value(object).ok()).unwrap_or_default();
    let secrets = PayloadSecrets { main, annexes: Vec::new() };
    let turn = async {
        if !secrets.is_large() {
            return (None, SMALL.acquire().await);
        }
        // A namespace has one place in the line, so that another's release waits for one of its payloads at most.
        (Some(locks.lock(&release_target(review.target.home(), "")).await), LARGE.acquire().await)
    };
    let Ok(_turn) = timeout(TURN_COMES_WITHIN, turn).await else {
        return Ok(Err("the webhook is busy with other large releases; try again".into()));
    };
    let (secret, author) = (&secrets.main, &review.author);
    let checked = block_in_place(|| {
        let payload = Payload::from_secret(secret).map_err(|error| error.to_string())?;
        payload.check()?;
        let target = release_target(review.target.home(), &payload.name);
        let surroundings = PayloadContext::of(&store.index.read(), &payload, &target);
        let guards = surroundings.check(&payload, &target, author, now()).map_err(|why| why.to_string())?;
        Ok((payload, target, guards))
    });
    let (payload, target, guards) = match checked {
        Ok(_) if !can_impersonate(author) => return Ok(Err(NotQueued::Identity.to_string())),
        Ok(checked) => checked,
        Err(why) => return Ok(Err(why)),
    };
    loop {
        let (earlier, number) = latest_runs(store, &target).await?;
        // Several entries may bring the same request.
        let has_it = |run: &&MaintenanceRun| run.spec.release.as_ref().is_some_and(|r| r.payload == review.target.name);
        if let Some(run) = earlier.iter().find(has_it) {
            return Ok(Ok(run.clone()));
        }
        let make = || new_release_run((secret, &payload), (&target, author), &guards, (&earlier, number), now());
        let run = block_in_place(make);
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
    let guards = lookups::guards(store, review).await.ok()?;
    let passes = |run: &MaintenanceRun| is_announced(run) && unjudged_window(run, &guards, now()).is_none();
    if !passes(&known.run) {
        let stored = store.get_run(known.run.spec.target.home(), known.run.name()).await.ok()?;
        let run = stored.filter(|run| run.uid() == uid && is_announced(run))?;
        if let Some(Policy { name, .. }) = unjudged_window(&run, &guards, now()) {
            METRICS.verdict(VerdictLabel::Denied);
            return Some(Answer::deny(format!(
                "NOT APPLIED: window {name} is not open, and has not judged this release."
            )));
        }
    }
    known.is_signed.then(|| {
        METRICS.verdict(VerdictLabel::Replayed);
        Answer::allow().audit("verdict", <&str>::from(VerdictLabel::Replayed)).audit("run", known.run.key())
    })
}
