//! Finds the HelmRelease behind one of Helm's Secrets, as the user who writes that.

use kube::api::ListParams;
use maint_core::{
    api::{Author, MaintenanceRun, Target},
    tools::{find_helm_release, helm_releases_in},
};

use crate::{
    api::{ApiResult, ImpersonatedClient},
    store::Store,
};

const PAGE: u32 = 100;

/// None if there is none, or none that `user` may list.
pub async fn find(store: &Store, user: &Author, namespace: &str, release: &str) -> ApiResult<Option<Target>> {
    let client =
        ImpersonatedClient::new(store.client.clone(), &MaintenanceRun::new("", Default::default()), user.clone());
    let Some(client) = client.filter(|_| !store.index.is_deny_only()) else { return Ok(None) };
    // It is mostly beside its Secrets. An impersonated account is beside it, and may list little else.
    let home = user.username.split(':').nth(2).filter(|home| *home != namespace);
    for scope in [Some(namespace)].into_iter().chain(home.map(Some)).chain([None]).collect::<Vec<_>>() {
        match search(&client, scope, namespace, release).await {
            Ok(None) => {}
            Err(error) if error.is_refusal() || error.is_absent() => {}
            found => return found,
        }
    }
    Ok(None)
}

async fn search(
    client: &ImpersonatedClient,
    scope: Option<&str>,
    namespace: &str,
    release: &str,
) -> ApiResult<Option<Target>> {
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
