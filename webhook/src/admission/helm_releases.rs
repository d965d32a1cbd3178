//! Finds the HelmRelease behind a held Helm Secret, as the user who was held.

use std::time::Duration;

use kube::api::ListParams;
use maint_core::{
    admission::gitops::{Sender, find_helm_release, recorded_helm_release},
    api::{Author, MaintenanceRun},
    api_error::ErrorKind,
    tools::flux::helm_releases_in,
};

use crate::{
    api::{ApiResult, ImpersonatedClient, within},
    metrics::Failure,
    store::Store,
};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const PAGE: u32 = 100;

/// None if there is none, or none that `user` may list. `record` is that of the Secret.
pub async fn find(store: &Store, record: &MaintenanceRun, user: &Author, release: &str) -> Option<Sender> {
    let namespace = record.spec.target.home();
    let known = recorded_helm_release(&store.index.read(), namespace, release);
    if known.is_some() || store.index.is_deny_only() {
        return known;
    }
    let client = ImpersonatedClient::new(store.client.clone(), record, user.clone())?;
    // It is mostly beside its Secrets. An impersonated account is beside it, and may list little else.
    let home = user.username.split(':').nth(2).filter(|home| *home != namespace);
    for scope in [Some(namespace)].into_iter().chain(home.map(Some)).chain([None]).collect::<Vec<_>>() {
        match within(LOOKUP_TIMEOUT, search(&client, scope, namespace, release)).await {
            Ok(Some(sender)) => return Some(sender),
            Ok(None) => {}
            Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::NotServed | ErrorKind::NotFound) => {}
            Err(error) => Failure::WriteBlockedRecord.report(format!("listing HelmReleases: {error}")),
        }
    }
    None
}

async fn search(
    client: &ImpersonatedClient,
    scope: Option<&str>,
    namespace: &str,
    release: &str,
) -> ApiResult<Option<Sender>> {
    let mut params = ListParams::default().limit(PAGE);
    loop {
        let page = client.send(helm_releases_in(scope).list(&params)).await?;
        let found = find_helm_release(page["items"].as_array().map_or(&[], Vec::as_slice), namespace, release);
        params.continue_token =
            page["metadata"]["continue"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
        if found.is_some() || params.continue_token.is_none() {
            return Ok(found);
        }
    }
}
