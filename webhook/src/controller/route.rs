//! Keeps the APIService pointing at us, and finds out whether reviews get through it.

use std::{sync::Arc, time::Duration};

use http::Uri;
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{ServiceReference, WebhookClientConfig},
    kube_aggregator::pkg::apis::apiregistration::{v1 as apiregistration, v1::APIService},
};
use kube::{Api, Client, ResourceExt, api::PostParams};
use maint_core::{
    api::MaintenanceRun,
    names::{API_SERVICE, COMPONENT, FIELD_MANAGER, OUTSIDE_SERVICE, SYSTEM_NAMESPACE, TRUSTED_PATH},
    policy::route::{Route, through_aggregator, unavailability},
    probe,
    probe::Echo,
};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{lease::Term, owner};
use crate::{
    api::{ApiResult, backoff, classify},
    clock::now,
    credentials::Credentials,
    metrics::Failure,
    store::Store,
};
const PROBE_EVERY: Duration = Duration::from_secs(10);
const RETRY_WITHIN: Duration = Duration::from_secs(1);
/// A route that has worked is given up only once it has failed for this long. Changes fail meanwhile.
const PATIENCE: Duration = Duration::from_secs(8);
/// On the APIService. The aggregation layer tries one that is unavailable again as soon as it changes.
const RETRY_ANNOTATION: &str = "kubemaint.dev/retry";

/// Where the API server finds us.
#[derive(Clone)]
pub struct Addresses {
    /// For a process outside the cluster.
    pub url: Option<Uri>,
    /// Whether the API server shows a certificate of its own, so that it needs no aggregation layer.
    pub has_client_ca: bool,
}

impl Addresses {
    pub fn trusted(&self, bundle: &str) -> WebhookClientConfig {
        if self.has_client_ca { self.direct(TRUSTED_PATH, bundle) } else { through_aggregator() }
    }

    pub fn direct(&self, path: &str, bundle: &str) -> WebhookClientConfig {
        let ca_bundle = Some(ByteString(bundle.into()));
        match self.url.as_ref().and_then(Uri::authority) {
            Some(host) => WebhookClientConfig { ca_bundle, url: Some(format!("https://{host}{path}")), service: None },
            None => {
                let (name, namespace) = (COMPONENT.into(), SYSTEM_NAMESPACE.into());
                let service = ServiceReference { name, namespace, path: Some(path.into()), port: Some(443) };
                WebhookClientConfig { ca_bundle, url: None, service: Some(service) }
            }
        }
    }

    fn service(&self) -> apiregistration::ServiceReference {
        let name = if self.url.is_some() { OUTSIDE_SERVICE } else { COMPONENT };
        let port = self.url.as_ref().and_then(Uri::port_u16).unwrap_or(443);
        apiregistration::ServiceReference {
            name: Some(name.into()),
            namespace: Some(SYSTEM_NAMESPACE.into()),
            port: Some(port.into()),
        }
    }
}

pub struct RouteKeeper {
    pub store: Store,
    pub credentials: Arc<Credentials>,
    pub addresses: Addresses,
    pub term: Term,
}

/// What a new leader goes by until it has tried the route itself.
pub fn as_stored(store: &Store) -> Option<String> {
    let route = store.index.registered.borrow().configuration.as_deref().and_then(Route::of);
    (route != Some(Route::Trusted)).then(|| "the route through the aggregation layer has not been tried yet".into())
}

impl RouteKeeper {
    /// Keeps `untrusted` saying why the entries must not point at the trusted route, if they must not.
    pub async fn run(self, untrusted: watch::Sender<Option<String>>) -> anyhow::Result<()> {
        let (mut registered, mut credentials) = (self.store.index.registered.subscribe(), self.credentials.changes());
        let mut roster = self.store.index.has_earlier_replica.subscribe();
        let mut failing: Option<(Instant, u32)> = None;
        loop {
            let stored = registered.borrow_and_update().api_service.clone();
            let is_retry = failing.is_some_and(|(_, tries)| tries % 4 == 3);
            if let Some(stored) = &stored {
                let written = self.maintain(stored, is_retry).await;
                written.err().filter(|error| !error.is_stale()).inspect(|error| Failure::Register.report(error));
            }
            let obstacle = if *roster.borrow_and_update() {
                Some("a replica of an earlier version is still running".to_owned())
            } else if stored.is_none() && !self.addresses.has_client_ca {
                Some(format!("the APIService {API_SERVICE} is missing; install again"))
            } else {
                None
            };
            let (since, tries) = failing.unwrap_or((Instant::now(), 0));
            let found = match obstacle {
                Some(obstacle) => Some(Some(obstacle)),
                None => match probe(&self.store.client, probe::ROUTE_NAME).await {
                    Ok(Some(Echo { trusted: true, .. })) => Some(None),
                    Ok(echo) if untrusted.borrow().is_some() || since.elapsed() > PATIENCE => {
                        Some(Some(self.explain(echo, stored.as_deref())))
                    }
                    // An API server that does not answer says nothing of the route.
                    Err(_) => {
                        failing = None;
                        tokio::time::sleep(RETRY_WITHIN).await;
                        continue;
                    }
                    Ok(_) => None,
                },
            };
            failing = (found != Some(None)).then_some((since, tries + 1));
            if let Some(found) = found.filter(|found| *found != *untrusted.borrow()) {
                match &found {
                    Some(why) => tracing::warn!(why, "reviews are not trusted, so nothing is queued"),
                    None => tracing::info!("reviews are trusted"),
                }
                untrusted.send_replace(found);
            }
            let wait = async {
                tokio::select! {
                    _ = registered.wait_for(|known| known.api_service != stored) => {}
                    _ = credentials.changed() => {}
                    _ = roster.changed() => {}
                }
            };
            drop(timeout(if failing.is_some() { backoff(tries, RETRY_WITHIN) } else { PROBE_EVERY }, wait).await);
        }
    }

    async fn maintain(&self, stored: &APIService, is_retry: bool) -> ApiResult<()> {
        let mut wanted = stored.clone();
        let spec = wanted.spec.get_or_insert_default();
        // Without a Service it holds nothing up, but the aggregation layer goes on asking one that it has once had.
        if spec.service.is_some() || !self.addresses.has_client_ca {
            spec.service = Some(self.addresses.service());
            spec.ca_bundle = Some(ByteString(self.credentials.bundle().into_bytes()));
            spec.insecure_skip_tls_verify = None;
        }
        // The namespace cannot stand in as the owner: it stays for as long as the APIService is unavailable.
        let owners = owner::owners(&self.store.client, stored.owner_references(), None).await;
        wanted.metadata.owner_references = Some(owners).filter(|owners| !owners.is_empty());
        if is_retry && unavailability(stored).is_some() {
            wanted.annotations_mut().insert(RETRY_ANNOTATION.into(), now().to_rfc3339());
        }
        if wanted != *stored {
            self.term.check()?;
            let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
            Api::all(self.store.client.clone()).replace(API_SERVICE, &params, &wanted).await.map_err(classify)?;
        }
        Ok(())
    }

    fn explain(&self, echo: Option<Echo>, stored: Option<&APIService>) -> String {
        match (echo, stored.and_then(unavailability)) {
            _ if self.addresses.has_client_ca => {
                "the API server does not reach the webhook with a certificate from --client-ca".into()
            }
            (Some(_), _) => {
                "the front proxy's certificate does not fit kube-system/extension-apiserver-authentication".into()
            }
            (None, Some(why)) => format!("the APIService {API_SERVICE} is not available: {why}"),
            (None, None) => format!("a probe through the APIService {API_SERVICE} gets no answer"),
        }
    }
}

/// The webhook's answer to the dry run of this name. None if the API server has not reached it.
pub async fn probe(client: &Client, name: &str) -> ApiResult<Option<Echo>> {
    let api: Api<MaintenanceRun> = Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match api.create(&dry_run, &MaintenanceRun::new(name, Default::default())).await.map_err(classify) {
        Ok(_) => Ok(None),
        Err(error) => Echo::from_message(&error.message).map(Some).ok_or(error),
    }
}
