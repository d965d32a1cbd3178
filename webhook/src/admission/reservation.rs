//! Slots for direct changes. Only the recorder reserves them; the verdict entry admits a change once it sees one.

use std::{sync::Arc, time::Duration};

use maint_core::{
    Policy, Review, Verdict,
    admission::{
        judging::describe_request,
        recording::{is_enforcing, is_reserved},
        records::{can_follow, direct_run},
    },
    queue::slots::{Claim, run_ahead},
    time::Time,
};
use tokio::time::Instant;

use super::lookups;
use crate::{
    api::{ApiResult, Schemas, can_impersonate},
    metrics::Failure,
    store::Store,
};

/// Reserves a slot in each paced window, or else makes `verdict` say which has none.
pub async fn reserve(
    store: &Store,
    schemas: &Schemas,
    review: &Review<'_>,
    verdict: &mut Verdict,
    now: Time,
) -> ApiResult<()> {
    let claim = {
        let (index, change) = (store.index.read(), review.change_id());
        if is_reserved(&index, verdict, &change) {
            return Ok(());
        }
        let is_followed = can_follow(&index, review) && can_impersonate(&review.author);
        Claim::for_direct_change(change, run_ahead(index.runs.stored_for(&review.target)), is_followed, now)
    };
    let (enforcing, warning): (Vec<_>, Vec<_>) = verdict.paced.iter().cloned().partition(|policy| is_enforcing(policy));
    let mut held = Vec::new();
    for policy in enforcing {
        let wait = store.take_slot(&policy, &claim).await;
        if !matches!(wait, Ok(None)) {
            store.release_slots(&held, &claim.slot.id).await;
            let wait = wait?;
            verdict.settle_pacing(|other| wait.filter(|_| other.name == policy.name), now);
            return Ok(());
        }
        held.push(policy);
    }
    for policy in warning {
        if store.take_slot(&policy, &claim).await?.is_none() {
            held.push(policy);
        }
    }
    if !claim.slot.unfollowed && !held.is_empty() {
        follow(store, schemas, review, &held, claim.slot.id, now).await;
    }
    Ok(())
}

/// Makes the run through which the controller learns whether the write landed, and when its rollout ends.
async fn follow(
    store: &Store,
    schemas: &Schemas,
    review: &Review<'_>,
    windows: &[Arc<Policy>],
    slot: String,
    now: Time,
) {
    let request = lookups::shape(schemas, review).await.ok().and_then(|shape| describe_request(review, shape).ok());
    match store.sign_and_save(direct_run(review, request, windows, slot, now)).await {
        // The next request for this target must find it.
        Ok(run) => {
            store
                .index
                .wait(Instant::now() + Duration::from_secs(1), |index| index.runs.get(run.uid()).map(drop))
                .await;
        }
        Err(error) => Failure::FollowDirectChange.report(format!("its slot will run out: {error}")),
    }
}
