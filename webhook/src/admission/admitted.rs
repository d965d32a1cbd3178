//! What an admitted request does to the runs that its target has queued.

use maint_core::{
    admission::wording,
    api::MaintenanceRun,
    machine::RunState,
    queue::intake::withdrawal::{
        Effect, Withdrawal, {self},
    },
    review::{Operation, Review},
};

use super::lookups;
use crate::{
    api::{ApiResult, Schemas},
    clock::now,
    metrics::Failure,
    store::Store,
};

/// How often a run that keeps changing is judged again.
const TRIES: usize = 5;

/// Gives the warnings that name the runs.
pub async fn update_queued_runs(store: &Store, schemas: &Schemas, review: &Review<'_>) -> Vec<String> {
    if review.operation == Operation::Create || !review.subresource.is_empty() {
        return Vec::new();
    }
    let queued: Vec<_> = store.index.read().runs.queued(&review.target).into_iter().cloned().collect();
    let releases: Vec<_> = {
        let index = store.index.read();
        let holding = index.runs.releases_with(&review.target.key()).iter().map(|entry| &entry.run);
        holding.filter(|run| run.state() == RunState::Queued).cloned().collect()
    };
    let mut warnings = Vec::new();
    for run in queued.into_iter().chain(releases) {
        tracing::Span::current().record("run", run.key());
        let mut result = update_run(store, schemas, review, &run).await;
        for _ in 1..TRIES {
            if result.as_ref().is_err_and(|error| error.is_stale()) {
                result = update_run(store, schemas, review, &run).await;
            }
        }
        let warning = match result.inspect_err(|error| Failure::WithdrawRun.report(error)) {
            Ok(Some(Effect::Withdraws(Withdrawal::WentLive))) => wording::went_live_warning(&run),
            Ok(Some(Effect::Withdraws(_))) => wording::withdrawn_warning(&run),
            _ if run.spec.release.is_some() => continue,
            Ok(Some(_)) | Err(_) if review.operation == Operation::Update => wording::pending_warning(&run),
            _ => continue,
        };
        warnings.push(warning);
    }
    warnings
}

/// Gives what the request did to the run, unless that no longer waits.
async fn update_run(
    store: &Store,
    schemas: &Schemas,
    review: &Review<'_>,
    known: &MaintenanceRun,
) -> ApiResult<Option<Effect>> {
    let run = store.get_run(known.spec.target.home(), known.name()).await?;
    let Some(run) = run.filter(|run| run.state() == RunState::Queued) else { return Ok(None) };
    let shape = lookups::shape(schemas, review).await?;
    let objects = review.objects();
    let effect = withdrawal::by_admitted_request(&run, review, objects.as_ref(), &shape, &store.index.read(), now());
    match &effect {
        Effect::None => {}
        Effect::Recheck(update) => drop(store.update_run(&run, update.clone()).await?),
        Effect::Withdraws(withdrawal) => drop(store.update_run(&run, withdrawal.update(&run)).await?),
    }
    Ok(Some(effect))
}
