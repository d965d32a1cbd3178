//! The connection to the API server.

mod impersonation;
mod schemas;
mod slim;
mod throttle;

use std::{fmt::Debug, time::Duration};

use anyhow::Context;
use chrono::{DateTime, Utc};
use futures::StreamExt;
use http::header;
pub use impersonation::{ImpersonatedClient, Text, has_right, parse, reach};
use kube::{
    Api, Client, Config, Resource,
    client::ClientBuilder,
    runtime::watcher::{
        Event, {self},
    },
};
use maint_core::{
    api_error::{ApiError, ErrorKind},
    change::Built,
};
pub use schemas::{Definitions, Schemas, served_resources};
use serde::de::DeserializeOwned;
pub use slim::Slim;

use crate::{clock, metrics::Failure};

/// A watch is renewed at least this often, so that a connection that has died silently is noticed.
const WATCH_SECONDS: u32 = 50;
/// Longer than a write can spend in one slow admission webhook.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(35);

pub type ApiResult<T> = Result<T, ApiError>;

/// `is_outside` says that the process runs outside the cluster, on `KUBECONFIG`.
pub async fn connect(is_outside: bool) -> anyhow::Result<Client> {
    let mut config = if is_outside {
        Config::from_kubeconfig(&Default::default()).await.context("reading KUBECONFIG")?
    } else {
        Config::incluster().context("not in a pod; to run outside the cluster, give --url")?
    };
    config.connect_timeout = Some(Duration::from_secs(5));
    config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) * 2));
    // Every caller has its own deadline, and its own idea of what may be sent twice.
    config.default_retry = false;
    let client =
        ClientBuilder::try_from(config)?.with_layer(&tower::timeout::TimeoutLayer::new(ANSWER_TIMEOUT)).build();
    Ok(observed(throttle::patient(client), |sent, response| {
        let date = response.headers().get(header::DATE).and_then(|date| date.to_str().ok());
        if let Some(date) = date.and_then(|date| DateTime::parse_from_rfc2822(date).ok()) {
            clock::observe(date.to_utc(), sent);
        }
    }))
}

/// A client that shows each response to `observe`, with the [`clock::steady`] time at which its request was sent.
pub fn observed(
    client: Client,
    observe: impl Fn(DateTime<Utc>, &http::Response<kube::client::Body>) + Clone + Send + 'static,
) -> Client {
    let namespace = client.default_namespace().to_owned();
    let send = tower::service_fn(move |request| {
        let (client, observe) = (client.clone(), observe.clone());
        async move {
            let sent = clock::steady();
            client.send(request).await.inspect(|response| observe(sent, response))
        }
    });
    Client::new(send, namespace)
}

/// If this node's clock is off, asks the API server for the time across a second or two, to learn by how much.
pub async fn sample_clock(client: &Client) {
    for _ in 0..60 {
        if !clock::needs_samples() || client.apiserver_version().await.is_err() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(37)).await;
    }
}

pub fn classify(error: kube::Error) -> ApiError {
    match error {
        kube::Error::Api(status) => {
            let names_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
            ApiError::from_status(status.code, &status.message, names_object)
        }
        // The client that observes responses wraps the errors of the one inside it.
        kube::Error::Service(inner) => match inner.downcast::<kube::Error>() {
            Ok(error) => classify(*error),
            Err(other) => ApiError::new(ErrorKind::Unknown, &other.to_string()),
        },
        other => ApiError::new(ErrorKind::Unknown, &other.to_string()),
    }
}

/// The request, or else why it cannot be made.
pub fn built(request: Built) -> ApiResult<http::Request<Vec<u8>>> {
    request.map_err(|error| ApiError::new(ErrorKind::Refused, &error.to_string()))
}

/// The request for a path that is no object's.
pub fn get_path(path: &str) -> ApiResult<http::Request<Vec<u8>>> {
    built(http::Request::get(path).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest))
}

/// None in place of the error for an object that does not exist.
pub fn optional<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Gives up on `request` after `limit`.
pub async fn within<T>(limit: Duration, request: impl Future<Output = ApiResult<T>>) -> ApiResult<T> {
    let late = |_| Err(ApiError::new(ErrorKind::Unknown, "the API server did not answer in time"));
    tokio::time::timeout(limit, request).await.unwrap_or_else(late)
}

/// The pause after the given number of failures in a row.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    (Duration::from_millis(50) * 2u32.pow(failures.min(12))).min(longest)
}

/// For what a replica cannot start without.
pub async fn retry_forever<T, F: Future<Output = anyhow::Result<T>>>(failure: Failure, attempt: impl Fn() -> F) -> T {
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => failure.report(error),
        }
        failures += 1;
        tokio::time::sleep(backoff(failures, Duration::from_secs(3))).await;
    }
}

/// Watches only the object called `name`, which is all that RBAC lets us see of its kind.
pub fn only(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

/// Hands every event of a watch to `apply`, for ever. After an error it is back within a second, since verdicts
/// wait for it. It then lists again: etcd may have been restored meanwhile, and a watch from a version that is still to
/// come is accepted and stays silent.
pub async fn watch<K>(api: Api<K>, config: watcher::Config, mut apply: impl FnMut(Event<K>)) -> anyhow::Result<()>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let url = api.resource_url().to_owned();
    let seconds = config.timeout.unwrap_or(WATCH_SECONDS);
    let start = || watcher::watcher(api.clone(), config.clone().timeout(seconds)).boxed();
    let mut events = start();
    let mut failures = 0;
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                failures = if matches!(event, Event::Apply(_) | Event::Delete(_)) { 0 } else { failures };
                apply(event);
            }
            Err(error) => {
                Failure::Watch.report(format!("{url}: {}", maint_core::text::shorten(&error.to_string(), 300)));
                failures += 1;
                tokio::time::sleep(backoff(failures, Duration::from_secs(1))).await;
                events = start();
            }
        }
    }
    anyhow::bail!("the watch of {url} ended")
}
