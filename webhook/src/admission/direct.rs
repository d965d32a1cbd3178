//! Slots and runs for direct changes. Only the recorder reserves a slot; the verdict entry admits a change once it
//! sees one.

use std::{sync::Arc, time::Duration};

use maint_core::{
    admission::{
        Verdict,
        direct::{DirectChange, enclosing_run, supervising, with_part},
        judging::describe_request,
        recording::{is_enforcing, is_reserved},
    },
    policy::Policy,
    queue::schedule::slots::{Claim, run_ahead},
    report::history,
    review::Review,
    time::Time,
};
use tokio::time::Instant;

use super::lookups;
use crate::{
    api::{ApiResult, Schemas, can_impersonate},
    metrics::Failure,
    store::Store,
};

/// How often a run that keeps changing is given one more object.
const TRIES: usize = 10;

/// Gets `change` its slots and its run, or else makes `verdict` say which window has no slot.
pub async fn admit(
    store: &Store,
    schemas: &Schemas,
    review: &Review<'_>,
    change: &DirectChange,
    verdict: &mut Verdict,
    now: Time,
) -> ApiResult<()> {
    let (claim, supervising) = {
        let index = store.index.read();
        if is_reserved(&index, verdict, &change.id) || (verdict.paced.is_empty() && change.has_run(&index)) {
            return Ok(());
        }
        let is_followed = change.can_follow(&index, review) && can_impersonate(&review.author);
        let ahead = run_ahead(index.runs.stored_for(&review.target));
        (
            Claim::for_direct_change(change.id.clone(), ahead, is_followed, now),
            supervising(&index, review, verdict, now),
        )
    };
    let held = reserve(store, &claim, verdict, now).await?;
    if verdict.denies() {
        return Ok(());
    }
    if claim.slot.unfollowed {
        let is_kept = !supervising.is_empty() && !review.dry_run;
        store.index.history.add(is_kept.then(|| history::unfollowed(review, now)));
        return Ok(());
    }
    let windows: Vec<_> = held.into_iter().chain(supervising).collect();
    if windows.is_empty() {
        return Ok(());
    }
    let shape = if change.is_by_tool() { None } else { lookups::shape(schemas, review).await.ok() };
    let request = shape.and_then(|shape| describe_request(review, shape).ok());
    match store.sign_and_save(change.run(review, request, &windows, claim.slot.id, now)).await {
        // The next request for this target must find it.
        Ok(run) => {
            store
                .index
                .wait(Instant::now() + Duration::from_secs(1), |index| index.runs.get(run.uid()).map(drop))
                .await;
        }
        Err(error) => Failure::FollowDirectChange.report(format!("it is admitted without a run: {error}")),
    }
    Ok(())
}

/// Gives the windows in which the claim has a slot.
async fn reserve(store: &Store, claim: &Claim, verdict: &mut Verdict, now: Time) -> ApiResult<Vec<Arc<Policy>>> {
    let (enforcing, warning): (Vec<_>, Vec<_>) = verdict.paced.iter().cloned().partition(|policy| is_enforcing(policy));
    let mut held = Vec::new();
    for policy in enforcing {
        let wait = store.take_slot(&policy, claim).await;
        if !matches!(wait, Ok(None)) {
            store.release_slots(&held, &claim.slot.id).await;
            let wait = wait?;
            verdict.settle_pacing(|other| wait.filter(|_| other.name == policy.name), now);
            return Ok(Vec::new());
        }
        held.push(policy);
    }
    for policy in warning {
        if store.take_slot(&policy, claim).await?.is_none() {
            held.push(policy);
        }
    }
    Ok(held)
}

/// Has the run of a tool's change follow the object of this admitted request too.
pub async fn follow_part(store: &Store, review: &Review<'_>, now: Time) {
    let Some(known) = enclosing_run(&store.index.read(), review, now) else { return };
    let add = async || {
        let stored = store.get_run(known.spec.target.home(), known.name()).await?;
        let Some(run) = stored.and_then(|run| with_part(&store.index.read(), run, review)) else { return Ok(()) };
        store.save_run(&run).await.map(drop)
    };
    let mut result: ApiResult<()> = add().await;
    for _ in 1..TRIES {
        if result.as_ref().is_err_and(|error| error.is_stale()) {
            result = add().await;
        }
    }
    result.unwrap_or_else(|error| Failure::FollowDirectChange.report(error));
}
