//! Where a release has no run, a ConfigMap lets one command at a time write it.

use std::time::Duration;

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
};
use maint_core::api::Target;
use serde_json::json;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

use crate::{
    cluster::{Cluster, patch_params, post_params},
    failure::{ErrorKind, Failure, Result},
    runtime::is_past,
    terminal,
};

/// A command that was killed leaves its lock for so long. One that lives renews it.
const LASTS: Duration = Duration::from_secs(15);

/// Holds nothing if the user may not make the ConfigMap.
pub struct Lock(Option<(Api<ConfigMap>, ConfigMap, JoinHandle<()>)>);

impl Cluster {
    pub async fn lock(&self, release: &Target, deadline: Option<Instant>) -> Result<Lock> {
        let (api, name) = (self.within::<ConfigMap>(release.home()), format!("maint-lock-{}", release.name));
        let wanted = ConfigMap {
            metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
            ..ConfigMap::default()
        };
        // The version of another's lock, and since when it has been that.
        let mut seen = (None, Instant::now());
        loop {
            match self.call(api.create(&post_params(false), &wanted)).await {
                Ok(made) => return Ok(Lock(Some((api.clone(), made, tokio::spawn(renew(api, name)))))),
                Err(failure) if failure.is(ErrorKind::Conflict) => {}
                Err(failure) if failure.is_rejection() => return Ok(Lock(None)),
                Err(failure) => return Err(failure),
            }
            let Some(theirs) = self.find(api.get(&name)).await? else { continue };
            if theirs.resource_version() != seen.0 {
                seen = (theirs.resource_version(), Instant::now());
            } else if seen.1.elapsed() > LASTS {
                let this_one = Preconditions { uid: None, resource_version: theirs.resource_version() };
                match self.call(api.delete(&name, &DeleteParams::default().preconditions(this_one))).await {
                    Err(failure) if failure.is(ErrorKind::Forbidden) => return Ok(Lock(None)),
                    _ => continue,
                }
            }
            if is_past(deadline) {
                return Err(Failure::Cluster(
                    "nothing was applied: another command is still applying this release".into(),
                ));
            }
            terminal::progress("waiting for another command that applies this release");
            sleep(Duration::from_millis(200)).await;
        }
    }
}

async fn renew(api: Api<ConfigMap>, name: String) {
    for count in 0_u64.. {
        sleep(LASTS / 3).await;
        drop(
            api.patch(&name, &patch_params(false), &Patch::Merge(json!({"data": {"renewed": count.to_string()}})))
                .await,
        );
    }
}

impl Lock {
    /// One that cannot be deleted lapses.
    pub async fn release(self) {
        let Some((api, lock, renewing)) = self.0 else { return };
        renewing.abort();
        let params = DeleteParams::default().preconditions(Preconditions { uid: lock.uid(), resource_version: None });
        drop(tokio::time::timeout(LASTS, api.delete(&lock.name_any(), &params)).await);
    }
}
