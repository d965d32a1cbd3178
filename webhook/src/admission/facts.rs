//! Gets what a verdict depends on and neither the request nor the index has.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1;
use kube::Api;
use maint_core::{
    admission::{Caller, Facts, Need, Pod, judge},
    api::{Labels, Target},
    api_error::{ApiError, ErrorKind},
    change::Shape,
    index::Index,
    review::{Operation, Review},
};
use tokio::{
    sync::MutexGuard,
    time::{Instant, timeout_at},
};

use super::{Admission, direct, helm_releases, window_advice};
use crate::{
    api::{ApiResult, Schemas, classify, within},
    clock::now,
    metrics::Failure,
    store::Store,
};
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
/// How long another replica's write of a record may take to reach this one.
const WATCH_DELAY: Duration = Duration::from_secs(1);

pub struct Gathered<'a> {
    pub facts: Facts,
    pub deadline: Instant,
    /// It lasts until the effects have been carried out.
    turn: Option<MutexGuard<'a, ()>>,
}

impl Gathered<'_> {
    pub fn new(deadline: Instant) -> Self {
        Self { facts: Facts::default(), deadline, turn: None }
    }
}

impl Admission {
    pub(super) async fn gather<'a>(
        &'a self,
        need: Need,
        review: &Review<'_>,
        caller: Caller,
        gathered: &mut Gathered<'a>,
    ) -> ApiResult<()> {
        let (Self { store, schemas, .. }, Gathered { facts, deadline, turn }) = (self, gathered);
        match need {
            Need::Pod => facts.pod = Some(within(LOOKUP_TIMEOUT, pod(store, &review.target)).await?),
            Need::Namespace(name) => {
                let labels = within(LOOKUP_TIMEOUT, namespace_labels(store, &name)).await?;
                facts.namespaces.insert(name, labels);
            }
            Need::Run { namespace, name } => {
                facts.run = Some(store.get_run(&namespace, &name).await?.filter(|run| store.is_signed(run)));
            }
            Need::Author => facts.is_author_named = Some(self.named_authors.has(&store.client, &review.author).await),
            Need::Record => {
                let has_arrived = |index: &Index| {
                    (!matches!(judge(index, review, caller, facts, now()), Err(Need::Record))).then_some(())
                };
                store.index.wait(Instant::now() + WATCH_DELAY, has_arrived).await;
                facts.has_awaited_record = true;
            }
            Need::StoredRecord { namespace, name } => {
                within(LOOKUP_TIMEOUT, store.read_record(&namespace, &name)).await?;
                facts.read_records.push(name);
            }
            Need::HelmRelease { namespace, release } => {
                let found = helm_releases::find(store, &review.author, &namespace, &release);
                facts.helm_release = Some(within(LOOKUP_TIMEOUT, found).await?);
            }
            Need::Shape => {
                let found = shape(schemas, review).await.inspect_err(|error| Failure::Discovery.report(error));
                facts.shape = Some(found.map_err(|error| error.message));
            }
            Need::Turn(target) => {
                let busy = |_| ApiError::new(ErrorKind::Unavailable, "too many changes to this object at once");
                *turn = Some(timeout_at(*deadline, self.turns.lock(&target.key())).await.map_err(busy)?);
                facts.has_turn = true;
            }
            Need::Slots(windows, claim) => facts.reservation = Some(direct::reserve(store, windows, *claim).await?),
            Need::WindowAdvice(window) => {
                let is_new = review.operation == Operation::Create;
                facts.window_advice = Some(window_advice::gather(store, schemas, &window, is_new).await);
            }
        }
        Ok(())
    }
}

async fn pod(store: &Store, target: &Target) -> ApiResult<Option<Pod>> {
    let api: Api<v1::Pod> = Api::namespaced(store.client.clone(), target.home());
    let found = api.get_opt(&target.name).await.map_err(classify)?;
    Ok(found.filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(|pod| Pod {
        uid: pod.metadata.uid.unwrap_or_default(),
        labels: pod.metadata.labels.unwrap_or_default(),
        node: pod.spec.and_then(|spec| spec.node_name),
    }))
}

async fn namespace_labels(store: &Store, name: &str) -> ApiResult<Labels> {
    let found = Api::<v1::Namespace>::all(store.client.clone()).get_metadata_opt(name).await.map_err(classify)?;
    Ok(found.and_then(|found| found.metadata.labels).unwrap_or_default())
}

pub async fn shape(schemas: &Schemas, review: &Review<'_>) -> ApiResult<Arc<Shape>> {
    within(LOOKUP_TIMEOUT, schemas.shape(&review.target)).await
}
