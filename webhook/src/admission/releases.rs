//! The creation of a payload makes a run.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use maint_core::{
    admission::{
        NotQueued, VerdictLabel, overflow,
        releases::{PayloadContext, PayloadReply},
    },
    api::{MaintenanceRun, Target},
    index::{
        holders::{guards_of, holders},
        naming::{release_target, run_name},
    },
    queue::intake::{
        enqueue::{first_number, first_status, fits},
        release::{new_release_run, still_waiting},
    },
    release::{Payload, PayloadSecrets},
    review::Review,
};
use tokio::{sync::Semaphore, task::block_in_place, time::timeout};

use super::rights::may;
use crate::{
    api::{ApiResult, within},
    clock::now,
    metrics::{Failure, METRICS},
    store::{Locks, Store},
};

/// Shorter than the API server waits.
const STORES_WITHIN: Duration = Duration::from_secs(8);
const TURN_COMES_WITHIN: Duration = Duration::from_secs(3);
/// A replica unpacks one large payload at a time, and small ones do not wait for it.
static LARGE: Semaphore = Semaphore::const_new(1);
static SMALL: Semaphore = Semaphore::const_new(2);

/// Makes the run for a payload that is being created, and gives the warnings that say so. The plugin removes a payload that got none.
pub async fn record(store: &Store, locks: &Locks, review: &Review<'_>) -> Vec<String> {
    let reply = match within(STORES_WITHIN, enqueue(store, locks, review)).await {
        Ok(Ok(run)) => {
            tracing::Span::current().record("run", run.key());
            if !run.starts_at_once() {
                tracing::info!(user = review.author.username, "a release is queued");
                METRICS.verdict(VerdictLabel::Queued);
            }
            let reply = PayloadReply::Queued(run.name().to_owned());
            let index = store.index.read();
            let windows = holders(&run, guards_of(index.windows.catalog(), &run, &Default::default()));
            let late = if run.starts_at_once() { None } else { overflow::warning(&index, &run, &windows, now()) };
            return [reply.to_string()].into_iter().chain(late).collect();
        }
        Ok(Err(why)) => PayloadReply::NotQueued(why),
        Err(error) => {
            Failure::StoreRun.report(&error);
            PayloadReply::Failed(error.message)
        }
    };
    vec![reply.to_string()]
}

async fn enqueue(store: &Store, locks: &Locks, review: &Review<'_>) -> ApiResult<Result<MaintenanceRun, String>> {
    if let Err(why) = review.check_author() {
        return Ok(Err(why.to_string()));
    }
    let main: Secret = review.object().and_then(|object| serde_json::from_value(object).ok()).unwrap_or_default();
    let secrets = PayloadSecrets { main, annexes: Vec::new() };
    let turn = async {
        if !secrets.is_large() {
            return (None, SMALL.acquire().await);
        }
        // A namespace has one place in the line, so that another's release waits for one of its payloads at most.
        (Some(locks.lock(&release_target(review.target.home(), "").key()).await), LARGE.acquire().await)
    };
    let Ok(_turn) = timeout(TURN_COMES_WITHIN, turn).await else {
        return Ok(Err("the webhook is busy with other large releases; try again".into()));
    };
    let (secret, author) = (&secrets.main, &review.author);
    let opened = block_in_place(|| {
        let payload = Payload::from_secret(secret).map_err(|error| error.to_string())?;
        payload.check().map(|()| payload)
    });
    for link in opened.iter().flat_map(|payload| &payload.sending.waits.after) {
        if !may(&store.client, author, ["list", "maintenanceruns"], &link.namespace).await? {
            return Ok(Err(format!("it is to follow release {}, whose runs its author may not list", link.key())));
        }
    }
    let checked = opened.and_then(|payload| {
        block_in_place(|| {
            let target = release_target(review.target.home(), &payload.name);
            let context = PayloadContext::of(&store.index.read(), &payload, &target);
            let guards = context.check(&payload, &target, author, now()).map_err(|why| why.to_string())?;
            Ok((payload, target, guards))
        })
    });
    let (payload, target, guards) = match checked {
        Ok(checked) => checked,
        Err(why) => return Ok(Err(why)),
    };
    loop {
        let (earlier, number) = latest_runs(store, &target).await?;
        // Several entries may bring the same request.
        let has_it = |run: &&MaintenanceRun| run.spec.kind.release().is_some_and(|r| r.payload == review.target.name);
        if let Some(run) = earlier.iter().find(has_it) {
            return Ok(Ok(run.clone()));
        }
        let make = || new_release_run((secret, &payload), (&target, author), &guards, (&earlier, number), now());
        let run = block_in_place(make);
        if !fits(&run.spec) {
            return Ok(Err(NotQueued::TooLarge.to_string()));
        }
        let run = match store.encrypt_and_save(run).await {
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
    let mut runs = still_waiting(&store.index.read(), target, number);
    while let Some(run) = store.get_run(target.home(), &run_name(target, number)).await? {
        runs.extend(store.is_signed(&run).then_some(run));
        number += 1;
    }
    Ok((runs, number))
}
