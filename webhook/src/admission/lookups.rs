//! Gathers what a verdict depends on and the request does not carry.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1;
use kube::{Api, Client};
use maint_core::{
    admission::{NotQueued, Verdict, judging},
    api::Labels,
    change::Shape,
    index::Namespace,
    policy::{Catalog, Guard},
    queue::intake::enqueue::Request,
    review::Review,
    time::Time,
};

use crate::{
    api::{ApiResult, Schemas, can_impersonate, classify, segment, within},
    store::Store,
};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

/// The verdict on a direct change. If it is about the namespace that a tool deploys to, `review` then names that.
pub async fn judge(store: &Store, review: &mut Review<'_>, now: Time) -> ApiResult<Verdict> {
    if review.is_eviction() && !Box::pin(look_up_pod(store, review)).await? {
        return Ok(Verdict::default());
    }
    let mut deciding = judge_in_place(store, review, now).await?;
    for relocated in review.relocations() {
        let verdict = Box::pin(judge_in_place(store, &relocated, now)).await?;
        if judging::relocated_decides(&deciding, &verdict) {
            *review = relocated;
            deciding = verdict;
        }
    }
    Ok(deciding)
}

/// The request in each namespace in which it counts, with the windows that guard it there.
pub async fn guards_in_each_place<'a>(store: &Store, review: &Review<'a>) -> Vec<(Review<'a>, Vec<Guard>)> {
    let mut all = Vec::new();
    for review in review.in_each_place() {
        let guards = guards(store, &review).await.unwrap_or_default();
        all.push((review, guards));
    }
    all
}

async fn judge_in_place(store: &Store, review: &Review<'_>, now: Time) -> ApiResult<Verdict> {
    let guards = guards(store, review).await?;
    super::finishing::await_record(store, review, &guards).await;
    Ok(judging::judge(&store.index.read(), review, guards, now))
}

/// The windows that guard a change.
pub async fn guards(store: &Store, review: &Review<'_>) -> ApiResult<Vec<Guard>> {
    let name = review.target.home();
    let (catalog, known) = {
        let index = store.index.read();
        (index.windows.catalog().clone(), index.namespaces.get(name).filter(|known| !known.is_partial).cloned())
    };
    let labels = match known {
        _ if !catalog.selects_namespaces() => Labels::new(),
        Some(namespace) => namespace.labels(),
        None => Box::pin(fetch_namespace(&store.client, name, &catalog)).await?.labels(),
    };
    Ok(catalog.guards_at(review, &labels, crate::clock::now()))
}

/// For a namespace that is newer than the index, or has more labels than it keeps.
async fn fetch_namespace(client: &Client, name: &str, catalog: &Catalog) -> ApiResult<Namespace> {
    let api: Api<v1::Namespace> = Api::all(client.clone());
    let found = within(LOOKUP_TIMEOUT, async { api.get_metadata_opt(&segment(name)).await.map_err(classify) }).await?;
    Ok(found.map(|found| Namespace::new(found.metadata, catalog)).unwrap_or_default())
}

/// Gives `review` the pod's node and labels, which an eviction does not carry. False if there is nothing to guard:
/// evicting a pod that is gone or going starts nothing.
async fn look_up_pod(store: &Store, review: &mut Review<'_>) -> ApiResult<bool> {
    if guards(store, review).await?.is_empty() {
        return Ok(false);
    }
    let api: Api<v1::Pod> = Api::namespaced(store.client.clone(), &segment(review.target.home()));
    let pod =
        within(LOOKUP_TIMEOUT, async { api.get_opt(&segment(&review.target.name)).await.map_err(classify) }).await?;
    let Some(pod) = pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()) else { return Ok(false) };
    review.target.labels = pod.metadata.labels.unwrap_or_default();
    review.labels_known = true;
    review.target.uid = pod.metadata.uid.unwrap_or_default();
    review.node = pod.spec.and_then(|spec| spec.node_name);
    Ok(true)
}

pub async fn shape(schemas: &Schemas, review: &Review<'_>) -> ApiResult<Arc<Shape>> {
    within(LOOKUP_TIMEOUT, schemas.shape(&review.target)).await
}

/// The denied change as something to enqueue, or why every replica finds that it cannot be.
pub async fn queue_request(
    store: &Store,
    schemas: &Schemas,
    review: &Review<'_>,
    verdict: &Verdict,
    now: Time,
) -> ApiResult<Result<Request, NotQueued>> {
    let checked = judging::check_queueable(&store.index.read(), review, verdict, now);
    match checked {
        Err(why) => Ok(Err(why)),
        Ok(()) if !can_impersonate(&review.author) => Ok(Err(NotQueued::Identity)),
        Ok(()) => Ok(judging::queue_request(review, verdict, shape(schemas, review).await?)),
    }
}
