//! Finds the HelmRelease behind a held Helm Secret, as the user who was held.

use std::time::Duration;

use maint_core::{
    admission::gitops::{HELM_RELEASES, Sender, find_helm_release, recorded_helm_release},
    api::{Author, MaintenanceRun},
    api_error::ErrorKind,
};

use crate::{
    api::{ApiResult, ImpersonatedClient, segment, within},
    metrics::Failure,
    store::Store,
};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const PAGE: usize = 100;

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
    let scopes = [Some(namespace), home].into_iter().flatten().map(|name| format!("/namespaces/{}", segment(name)));
    for scope in scopes.chain([String::new()]).collect::<Vec<_>>() {
        match within(LOOKUP_TIMEOUT, search(&client, &scope, namespace, release)).await {
            Ok(Some(sender)) => return Some(sender),
            Ok(None) => {}
            Err(error) if matches!(error.kind, ErrorKind::Forbidden | ErrorKind::NotServed | ErrorKind::NotFound) => {}
            Err(error) => Failure::WriteBlockedRecord.report(format!("listing HelmReleases: {error}")),
        }
    }
    None
}

async fn search(client: &ImpersonatedClient, scope: &str, namespace: &str, release: &str) -> ApiResult<Option<Sender>> {
    let mut next = String::new();
    loop {
        let page =
            client.get_path(&format!("/apis/{HELM_RELEASES}{scope}/helmreleases?limit={PAGE}&continue={next}")).await?;
        let found = find_helm_release(page["items"].as_array().map_or(&[], Vec::as_slice), namespace, release);
        next = segment(page["metadata"]["continue"].as_str().unwrap_or_default());
        if found.is_some() || next.is_empty() {
            return Ok(found);
        }
    }
}
