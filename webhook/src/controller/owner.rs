//! The owner of the webhook configuration and the APIService, whose deletion takes both with it.
//!
//! Without the webhook, the first fails every guarded change and the second holds up the deletion of every namespace.
//! They must go when maint-system is deleted, which takes an owner; but Argo CD deletes nothing that has one, and may
//! leave the namespace. Our Service goes in both cases, and although what is namespaced cannot own them, its IPAddress can.

use k8s_openapi::{
    api::{core::v1::Service, networking::v1::IPAddress},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Api, Client, Resource};
use maint_core::names::{COMPONENT, SYSTEM_NAMESPACE};

use crate::{
    api::{ApiResult, classify},
    metrics::Failure,
};

/// The owners to store in place of `stored`. The namespace stands in while there is no IPAddress.
pub async fn owners(client: &Client, stored: &[OwnerReference], namespace_uid: Option<&str>) -> Vec<OwnerReference> {
    if stored.iter().any(|owner| owner.kind == IPAddress::kind(&())) {
        return stored.to_vec();
    }
    let address = service_address(client).await.map_err(|error| Failure::Register.report(error)).unwrap_or_default();
    let namespace = namespace_uid.map(|uid| OwnerReference {
        api_version: "v1".into(),
        kind: "Namespace".into(),
        name: SYSTEM_NAMESPACE.into(),
        uid: uid.into(),
        ..OwnerReference::default()
    });
    address.or(namespace).into_iter().collect()
}

async fn service_address(client: &Client) -> ApiResult<Option<OwnerReference>> {
    let services: Api<Service> = Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let service = services.get_opt(COMPONENT).await.map_err(classify)?;
    let Some(ip) = service.and_then(|service| service.spec?.cluster_ip) else { return Ok(None) };
    let address = Api::<IPAddress>::all(client.clone()).get_opt(&ip).await.map_err(classify)?;
    Ok(address.and_then(|address| address.owner_ref(&())))
}
