//! What the reader of a denial may do. It only shapes the wording, so a slow or missing answer costs nothing else.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client};
use maint_core::{admission::Rights, api::Author, names::GROUP};
use tokio::sync::Semaphore;

use super::recent::Recent;
use crate::{
    api::{ApiResult, classify, within},
    metrics::Failure,
};

const TIMEOUT: Duration = Duration::from_secs(1);
/// These bound what a flood of denials asks of the API server.
const MOST_KNOWN: usize = 256;
const MOST_AT_ONCE: usize = 8;

pub struct RightsCache {
    known: Recent<u64, Option<Rights>>,
    hasher: RandomState,
    asking: Semaphore,
}

impl Default for RightsCache {
    fn default() -> Self {
        Self { known: Recent::default(), hasher: RandomState::new(), asking: Semaphore::new(MOST_AT_ONCE) }
    }
}

impl RightsCache {
    /// None if it cannot be found out now.
    pub async fn of(&self, client: &Client, user: &Author, namespace: &str) -> Option<Rights> {
        let key = self.hasher.hash_one((&user.username, &user.uid, &user.groups, &user.extra, namespace));
        if let Some(rights) = self.known.get(&key) {
            return rights;
        } else if self.known.count() >= MOST_KNOWN {
            return None;
        }
        let _turn = self.asking.try_acquire().ok()?;
        let asked = Box::pin(within(TIMEOUT, ask(client, user, namespace))).await;
        let rights = asked.inspect_err(|error| Failure::ReviewAccess.report(error)).ok();
        self.known.put(key, rights);
        rights
    }
}

/// Whether `user` may do that to a resource of ours in `namespace`.
pub(super) async fn may(
    client: &Client,
    user: &Author,
    [verb, resource]: [&str; 2],
    namespace: &str,
) -> ApiResult<bool> {
    let wanted = ResourceAttributes {
        group: Some(GROUP.into()),
        namespace: Some(namespace.into()),
        resource: Some(resource.into()),
        verb: Some(verb.into()),
        ..ResourceAttributes::default()
    };
    let spec = SubjectAccessReviewSpec {
        user: Some(user.username.clone()),
        uid: Some(user.uid.clone()),
        groups: Some(user.groups.clone()),
        extra: Some(user.extra.clone()),
        resource_attributes: Some(wanted),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let answer = Api::all(client.clone()).create(&Default::default(), &review).await.map_err(classify)?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

async fn ask(client: &Client, user: &Author, namespace: &str) -> ApiResult<Rights> {
    let may = |right| may(client, user, right, namespace);
    let (may_cancel, may_override) =
        tokio::try_join!(may(["patch", "maintenanceruns"]), may(["create", "maintenanceoverrides"]))?;
    Ok(Rights { may_cancel, may_override })
}
