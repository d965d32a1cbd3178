//! The ways by which the API server reaches the webhook.

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{ServiceReference, ValidatingWebhookConfiguration, WebhookClientConfig},
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};

use crate::names::TRUSTED_PATH;

/// Where the entries of a stored configuration point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Where the API server proves who it is.
    Trusted,
    /// Where changes get a bare verdict, and nothing is stored.
    Bare,
    /// Another version has written them.
    Foreign,
}

impl Route {
    /// None if it has no entries.
    pub fn of(stored: &ValidatingWebhookConfiguration) -> Option<Self> {
        let entries = stored.webhooks.as_deref().filter(|entries| !entries.is_empty())?;
        let is_trusted = |WebhookClientConfig { url, service, .. }: &WebhookClientConfig| {
            let path = service.as_ref().and_then(|service| service.path.as_ref());
            url.as_ref().or(path).is_some_and(|path| path.ends_with(TRUSTED_PATH))
        };
        Some(match entries.iter().filter(|entry| is_trusted(&entry.client_config)).count() {
            // The entry for the route's probe always points there.
            0 => Self::Foreign,
            trusted if trusted == entries.len() => Self::Trusted,
            _ => Self::Bare,
        })
    }
}

/// The API server calls itself, and passes the review on to our APIService under its own name.
pub fn through_aggregator() -> WebhookClientConfig {
    let path = Some(TRUSTED_PATH.into());
    let service = ServiceReference { name: "kubernetes".into(), namespace: "default".into(), path, port: Some(443) };
    WebhookClientConfig { service: Some(service), ca_bundle: None, url: None }
}

/// What the aggregation layer has against `service`.
pub fn unavailability(service: &APIService) -> Option<&str> {
    let mut conditions = service.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.find(|one| one.type_ == "Available" && one.status != "True")?.message.as_deref()
}

/// The CAs that the API server trusts, for each way by which it calls the webhook.
pub fn bundles<'a>(
    configuration: Option<&'a ValidatingWebhookConfiguration>,
    service: Option<&'a APIService>,
) -> impl Iterator<Item = Option<&'a ByteString>> {
    let addresses = configuration.into_iter().flat_map(|it| it.webhooks.iter().flatten()).map(|it| &it.client_config);
    let direct = addresses.filter(|address| **address != through_aggregator()).map(|address| &address.ca_bundle);
    let aggregated = service.into_iter().flat_map(|it| &it.spec).filter(|spec| spec.service.is_some());
    direct.chain(aggregated.map(|spec| &spec.ca_bundle)).map(Option::as_ref)
}
