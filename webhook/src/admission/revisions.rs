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

use super::facts;
use crate::{
    api::{ApiResult, Schemas},
    clock::now,
    metrics::Failure,
    store::Store,
};

/// How often a run that keeps changing is judged again.
const TRIES: usize = 5;

/// Gives the warning that names the run.
pub async fn revise(store: &Store, schemas: &Schemas, review: &Review<'_>, run: &MaintenanceRun) -> Option<String> {
    tracing::Span::current().record("run", run.key());
    let mut result = update_run(store, schemas, review, run).await;
    for _ in 1..TRIES {
        if result.as_ref().is_err_and(|error| error.is_stale()) {
            result = update_run(store, schemas, review, run).await;
        }
    }
    match result.inspect_err(|error| Failure::WithdrawRun.report(error)) {
        Ok(Some(Effect::Withdraws(Withdrawal::WentLive))) => Some(wording::went_live_warning(run)),
        Ok(Some(Effect::Withdraws(_))) => Some(wording::withdrawn_warning(run)),
        _ if run.spec.kind.is_release() => None,
        Ok(Some(_)) | Err(_) if review.operation == Operation::Update => Some(wording::pending_warning(run)),
        _ => None,
    }
}

/// Gives what the request did to the run, unless that no longer waits.
async fn update_run(
    store: &Store,
    schemas: &Schemas,
    review: &Review<'_>,
    known: &MaintenanceRun,
) -> ApiResult<Option<Effect>> {
    let run = store.get_run(known.spec.target.home(), known.name()).await?;
    let Some(run) = run.filter(|run| run.state() == RunState::Queued && store.is_signed(run)) else { return Ok(None) };
    let shape = facts::shape(schemas, review).await?;
    let objects = review.objects();
    let effect = withdrawal::by_admitted_request(&run, review, objects.as_ref(), &shape, &store.index.read(), now());
    match &effect {
        Effect::None => {}
        Effect::Recheck(update) => drop(store.update_run(&run, update.clone()).await?),
        Effect::Withdraws(withdrawal) => drop(store.update_run(&run, withdrawal.update(&run)).await?),
    }
    Ok(Some(effect))
}
