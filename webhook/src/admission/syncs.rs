//! Stores the run of a denied sync, and ends that of one which has nothing left to deploy.

use std::{sync::Arc, time::Duration};

use maint_core::{
    admission::{Fate, NotQueued},
    api::MaintenanceRun,
    index::{Index, naming::run_name},
    machine::RunState,
    queue::intake::{
        enqueue::{first_number, first_status, is_full},
        syncs::SyncRequest,
        withdrawal::Withdrawal,
    },
};
use tokio::time::Instant;

use crate::{api::ApiResult, clock::now, metrics::Failure, store::Store};

pub async fn enqueue(store: &Store, request: &SyncRequest, deadline: Instant) -> ApiResult<Fate> {
    let known = request.known_run(&store.index.read()).cloned();
    // A tool's retry mostly brings nothing new.
    if let Some(run) =
        known.as_ref().filter(|run| request.widened(run).is_none() && request.commit_update(run).is_none())
    {
        return Ok(Fate::Queued(Arc::new(run.clone())));
    }
    loop {
        match try_once(store, request, known.as_ref()).await {
            Err(error) if error.is_stale() && Instant::now() < deadline => {}
            result => return result,
        }
    }
}

async fn try_once(store: &Store, request: &SyncRequest, known: Option<&MaintenanceRun>) -> ApiResult<Fate> {
    let target = request.target();
    let may_join = |run: &MaintenanceRun| store.is_signed(run) && request.may_join(run);
    let mut found = match known {
        Some(run) => store.get_run(run.spec.target.home(), run.name()).await?.filter(may_join),
        None => None,
    };
    let mut number = first_number(&store.index.read(), &target);
    while found.is_none()
        && let Some(run) = store.get_run(target.home(), &run_name(&target, number)).await?
    {
        found = Some(run).filter(may_join);
        number += 1;
    }
    let run = match found {
        Some(run) => match request.widened(&run) {
            Some(wide) => store.save_run(wide).await?,
            None => run,
        },
        None if is_full(&store.index.read(), &target) => return Ok(Fate::NotQueued(NotQueued::TooMany)),
        None => {
            let run = store.encrypt_and_save(request.new_run(number, now())).await?;
            // The next request may be in another namespace, and must find it.
            let is_known = |index: &Index| index.runs.get(run.uid()).map(drop);
            store.index.wait(Instant::now() + Duration::from_secs(1), is_known).await;
            run
        }
    };
    if let Some(update) = request.commit_update(&run).or_else(|| run.status.is_none().then(|| first_status(&run, None)))
    {
        store.update_run(&run, update).await?;
    }
    Ok(Fate::Queued(Arc::new(run)))
}

/// The run's turn would show the same, so a failure costs nothing.
pub async fn settle(store: &Store, known: &MaintenanceRun) {
    let cancel = async {
        let stored = store.get_run(known.spec.target.home(), known.name()).await?;
        let Some(run) = stored.filter(|run| run.state() == RunState::Queued && store.is_signed(run)) else {
            return Ok(());
        };
        let why = Withdrawal::TakenBack("taken back: its tool has nothing left to deploy".into());
        store.update_run(&run, why.update(&run)).await.map(drop)
    };
    cancel.await.unwrap_or_else(|error| Failure::WithdrawRun.report(error));
}
