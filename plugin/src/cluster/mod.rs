//! Everything that is asked of the API server.

mod changes;
mod health;
mod history;
pub mod kinds;
mod managers;
mod marks;
mod namespaces;
mod parts;
pub mod release;
mod replicas;
mod runs;
mod subjects;
mod transport;
mod windows;

use std::{sync::Arc, time::Duration};

pub use changes::{Changes, Settled};
use chrono::{TimeDelta, Utc};
use k8s_openapi::{NamespaceResourceScope, api::authentication::v1::SelfSubjectReview};
use kube::{
    Api, Client, Resource,
    api::{ListParams, ObjectList, PatchParams, PostParams},
    core::{Request, request},
};
use maint_core::{
    api::Author,
    names::FIELD_MANAGER,
    time::{Time, format_duration},
};
pub use managers::adopted;
use serde::de::DeserializeOwned;
pub use subjects::Query;
pub use windows::{Edit, pick, pick_owned};

use crate::{
    failure::{Failure, Result},
    kubeconfig::{
        Choice, Flags, {self},
    },
    kubectl::Kubectl,
    render::Reader,
    terminal,
};

/// Longer than the API server waits for a webhook that hangs.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_EXACT_LIST: u32 = 500;
/// How often a write is tried when others keep writing first.
pub const ATTEMPTS: usize = 30;

pub struct Cluster {
    client: Client,
    headers: Arc<transport::Headers>,
    server: String,
    /// Zero for no limit.
    timeout: Duration,
    /// What people call this cluster.
    pub label: String,
    pub kubectl: Kubectl,
}

impl Cluster {
    /// Sends nothing yet, but may run a credential plugin.
    pub fn connect(flags: &Flags) -> Result<Self> {
        let cluster = Self::new(kubeconfig::choose(flags)?, flags.request_timeout.unwrap_or(REQUEST_TIMEOUT))?;
        Ok(Self { kubectl: flags.kubectl(), ..cluster })
    }

    /// As [`Self::connect`], on a thread of its own, so that a credential plugin that hangs holds up nothing else.
    pub async fn connect_aside(flags: Flags) -> Result<Self> {
        let limit = flags.request_timeout.unwrap_or(REQUEST_TIMEOUT);
        let connecting = tokio::task::spawn_blocking(move || Self::connect(&flags));
        match tokio::time::timeout(if limit.is_zero() { Duration::MAX } else { limit }, connecting).await {
            Ok(connected) => connected.map_err(|error| Failure::Cluster(format!("cannot connect: {error}")))?,
            Err(_) => Err(Failure::Unreachable("the credential plugin has not answered in time".into())),
        }
    }

    pub fn new(Choice { config, label }: Choice, timeout: Duration) -> Result<Self> {
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let headers = Arc::<transport::Headers>::default();
        let client = transport::client(config, headers.clone())?;
        Ok(Self { client, headers, server, timeout, label, kubectl: Kubectl::default() })
    }

    /// The person at the terminal, at the API server's time.
    pub fn reader(&self) -> Reader {
        terminal::reader(self.now(), self.kubectl.clone())
    }

    /// Adds the context to a line that reports a change.
    pub fn in_context(&self, report: impl AsRef<str>) -> String {
        format!("{} in context {}", report.as_ref(), self.label)
    }

    pub fn not_installed(&self) -> Failure {
        Failure::NotInstalled { context: self.label.clone(), command: self.kubectl.command("maint install") }
    }

    /// The namespace of `-n`, or else of the context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The time by the API server's clock, once it has answered. That is the clock that windows open by.
    pub fn now(&self) -> Time {
        Utc::now() + self.skew()
    }

    /// How far the API server's clock is ahead of this machine's.
    pub fn skew(&self) -> TimeDelta {
        self.headers.skew()
    }

    /// Shows a warning once, however often we or the server come to it.
    pub fn warn(&self, text: impl ToString) {
        self.headers.warn(text.to_string());
    }

    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn within<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// One namespace, or all.
    fn scoped<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self, namespace: Option<&str>) -> Api<K> {
        namespace.map_or_else(|| self.all(), |namespace| self.within(namespace))
    }

    /// Every request goes through here, for its time limit and its error message.
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let limit = if self.timeout.is_zero() { Duration::MAX } else { self.timeout };
        let late = |_| {
            let limit = format_duration(TimeDelta::from_std(limit).unwrap_or_default());
            Failure::Unreachable(format!("cannot reach the cluster at {}: no answer within {limit}", self.server))
        };
        tokio::time::timeout(limit, request)
            .await
            .map_err(late)?
            .map_err(|error| transport::explain(error, &self.server))
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<T> {
        self.call(async { self.client.request(request.map_err(kube::Error::BuildRequest)?).await }).await
    }

    /// As [`Self::call`], but what does not exist is None.
    pub async fn find<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>> {
        match self.call(request).await {
            Err(failure) if failure.is_absent() => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn list<K: Resource + Clone + DeserializeOwned>(&self, api: &Api<K>) -> Result<Vec<K>> {
        self.list_as(api.resource_url()).await
    }

    /// Reads the collection at `url` into any type that fits its items.
    ///
    /// A short one is read exactly as it is now. A long one comes from the API server's cache, which may be a moment
    /// behind: decoding thousands of custom resources from etcd takes it seconds.
    async fn list_as<T: Clone + DeserializeOwned>(&self, url: &str) -> Result<Vec<T>> {
        let request = Request::new(url);
        let short: ObjectList<T> = self.send(request.list(&ListParams::default().limit(LONGEST_EXACT_LIST))).await?;
        if short.metadata.continue_.is_none_or(|token| token.is_empty()) {
            return Ok(short.items);
        }
        Ok(self.send::<ObjectList<T>>(request.list(&ListParams::default().match_any())).await?.items)
    }

    /// For a failure of a request about a whole kind of ours, where 404 means that the kind is unknown.
    fn or_not_installed(&self, failure: Failure) -> Failure {
        if failure.is_absent() { self.not_installed() } else { failure }
    }

    /// The user, as the webhook would see them.
    pub async fn whoami(&self) -> Result<Author> {
        let review = self.call(self.all().create(&PostParams::default(), &SelfSubjectReview::default())).await?;
        let user = review.status.and_then(|status| status.user_info).unwrap_or_default();
        Ok(Author {
            username: user.username.unwrap_or_default(),
            uid: user.uid.unwrap_or_default(),
            groups: user.groups.unwrap_or_default(),
            extra: user.extra.unwrap_or_default(),
        })
    }
}

pub fn post_params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) }
}

pub fn patch_params(dry_run: bool) -> PatchParams {
    PatchParams { dry_run, field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}
