//! Wakes held Applications, Kustomizations and HelmReleases, each as the user who was held.

use std::{collections::HashMap, sync::Arc, time::Duration};

use maint_core::{
    api::MaintenanceRun,
    api_error::{ApiError, ErrorKind},
    machine::RunState,
    policy::Policy,
    queue::schedule::waking,
};
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    api::{ApiResult, within},
    clock::now,
    metrics::{Failure, METRICS},
    store::Store,
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// The longest that one object keeps the others waiting.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub async fn run(store: Store) -> anyhow::Result<()> {
    // By the UID of the run.
    let mut retries: HashMap<String, Instant> = HashMap::new();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        retries.retain(|_, at| Instant::now() < *at);
        let waiting = waking::waiting(&store.index.read());
        for entry in waiting {
            if retries.contains_key(entry.run.uid()) || !store.index.is_fresh() {
                continue;
            }
            let Some(windows) = waking::due(&store.index.read(), &entry, now()) else { continue };
            let span = tracing::info_span!("wake", run = entry.run.key());
            let result = wake(&store, &entry.run, &windows).instrument(span.clone()).await;
            if let Some(error) = result.err().filter(|error| !error.is_stale()) {
                span.in_scope(|| Failure::Wake.report(error));
                retries.insert(entry.run.uid().to_owned(), Instant::now() + RETRY_AFTER);
            }
        }
    }
}

/// `windows` are those in which the wake-up counts as a start.
async fn wake(store: &Store, known: &MaintenanceRun, windows: &[Arc<Policy>]) -> ApiResult<()> {
    let stored = store.get_run(known.spec.target.home(), known.name()).await?;
    let is_current = |run: &MaintenanceRun| run.version() == known.version() && run.state() == RunState::Blocked;
    let Some(run) = stored.filter(|run| is_current(run) && store.is_signed(run)) else { return Ok(()) };
    let Some(result) = send(store, &run, windows).await.transpose() else { return Ok(()) };
    let Some(status) = waking::ending(&run, &result, now()) else { return result };
    METRICS.wake_ups.inc_by(result.is_ok().into());
    tracing::info!(user = run.spec.author.username, "{}", status.message);
    store.put_run_status(&run, status, true).await.map(drop)
}

/// None if a run has taken the turn.
async fn send(store: &Store, run: &MaintenanceRun, windows: &[Arc<Policy>]) -> ApiResult<Option<()>> {
    let unusable = || ApiError::new(ErrorKind::Refused, "the held user cannot be impersonated");
    let target = waking::sleeper(run).ok_or_else(unusable)?;
    let client = store.as_author(run).ok_or_else(unusable)?.at(&target);
    let live = within(REQUEST_TIMEOUT, client.get()).await?;
    for policy in windows {
        let take = |window: &_| waking::take_turn(window, policy, &store.index.read(), now());
        if store.change_window(policy, take).await?.is_some() {
            return Ok(None);
        }
    }
    let patch = waking::patch(&target, &live, now());
    within(REQUEST_TIMEOUT, client.patch(&patch)).await?;
    // The interval counts from when the write has landed.
    for policy in windows {
        store.change_window(policy, |window| Ok(waking::with_start(window, now()))).await?;
    }
    Ok(Some(()))
}
