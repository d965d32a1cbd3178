//! Slots and runs for direct changes.

use std::{sync::Arc, time::Duration};

use maint_core::{
    admission::{Reservation, ToolPart},
    api::MaintenanceRun,
    api_error::{ApiError, ErrorKind},
    index::Index,
    policy::{Policy, WhenClosed},
    queue::schedule::slots::Claim,
    review::Review,
};
use tokio::time::Instant;

use crate::{api::ApiResult, clock::now, metrics::Failure, store::Store};

/// How often a run that keeps changing is given one more object.
const TRIES: usize = 10;

pub async fn reserve(store: &Store, mut windows: Vec<Arc<Policy>>, claim: Claim) -> ApiResult<Reservation> {
    let only_warns = |policy: &Arc<Policy>| policy.when_closed == WhenClosed::Warn;
    windows.sort_by_key(only_warns);
    let (mut held, mut refused) = (Vec::new(), Vec::new());
    for policy in windows {
        match store.take_slot(&policy, &claim).await {
            Ok(None) => held.push(policy),
            Ok(Some(wait)) if only_warns(&policy) => refused.push((policy.name.clone(), wait)),
            Err(error) if only_warns(&policy) => Failure::FollowDirectChange.report(error),
            wait => {
                store.release_slots(&std::mem::take(&mut held), &claim.slot.id).await;
                refused.extend(wait?.map(|wait| (policy.name.clone(), wait)));
                break;
            }
        }
    }
    Ok(Reservation { claim, held, refused })
}

pub async fn follow(store: &Store, run: MaintenanceRun) {
    match store.encrypt_and_save(run).await {
        // The next request for this target must find it.
        Ok(run) => {
            let is_known = |index: &Index| index.runs.get(run.uid()).map(drop);
            store.index.wait(Instant::now() + Duration::from_secs(1), is_known).await;
        }
        Err(error) => Failure::FollowDirectChange.report(format!("it is admitted without a run: {error}")),
    }
}

/// Notes an admitted request in the run of its tool's change.
pub async fn follow_part(store: &Store, review: &Review<'_>, part: &ToolPart) -> ApiResult<()> {
    let add = async || {
        let stored =
            store.get_run(part.run.spec.target.home(), part.run.name()).await?.filter(|run| store.is_signed(run));
        let added = part.added_to(&store.index.read(), stored.as_ref(), review, now());
        let added = added.map_err(|late| ApiError::new(ErrorKind::Refused, &late.to_string()))?;
        let Some(run) = added else { return Ok(()) };
        store.save_run(run).await.map(drop)
    };
    let mut result = add().await;
    for _ in 1..TRIES {
        if result.as_ref().is_err_and(|error| !error.is_refusal()) {
            result = add().await;
        }
    }
    result.inspect_err(|error| Failure::FollowDirectChange.report(error))
}
