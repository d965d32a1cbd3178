//! Requests as a run's author.

use futures::{Stream, StreamExt};
use http::HeaderMap;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{
    Api, Client,
    api::{DeleteParams, ListMeta, ListParams, Patch, PatchParams, WatchEvent, WatchParams},
};
use maint_core::{
    api::{Author, MaintenanceRun, Target},
    api_error::{ApiError, ErrorKind},
    change::{Built, Call},
    json::{HEAVIEST_OBJECT, weight},
    names::{FIELD_MANAGER, RUN_EXTRA},
    reach::Reach,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{ApiResult, classify, optional, served_resources};
use crate::api::{built, get_path};

/// An object that is not parsed yet.
pub type Text = Box<RawValue>;

/// The target of one run, as its author sees it.
#[derive(Clone)]
pub struct ImpersonatedClient {
    client: Client,
    target: Target,
    headers: HeaderMap,
}

/// Whom our service account may impersonate.
pub async fn reach(client: &Client) -> ApiResult<Reach> {
    for (reach, right) in Reach::tests() {
        if has_right(client, right).await? {
            return Ok(reach);
        }
    }
    Ok(Reach::Nobody)
}

/// Whether our service account has the right.
pub async fn has_right(client: &Client, wanted: ResourceAttributes) -> ApiResult<bool> {
    let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(wanted), ..Default::default() };
    let review = SelfSubjectAccessReview { spec, ..Default::default() };
    let answer = Api::all(client.clone()).create(&Default::default(), &review).await.map_err(classify)?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// For an answer that holds users' objects, which may be made to cost far more than their length.
pub fn parse<T: DeserializeOwned>(text: &str) -> ApiResult<T> {
    if weight(text.as_bytes()) > HEAVIEST_OBJECT {
        return Err(ApiError::new(ErrorKind::Refused, "it has too many values: one object may take 12 MiB of memory"));
    }
    serde_json::from_str(text).map_err(|error| ApiError::new(ErrorKind::Unknown, &error.to_string()))
}

impl ImpersonatedClient {
    /// Call this only for a run that has our signature. `author` is its author, with their extra in the clear.
    pub fn new(client: Client, run: &MaintenanceRun, mut author: Author) -> Option<Self> {
        author.extra.insert(RUN_EXTRA.into(), vec![format!("{}/{}", run.key(), run.uid())]);
        Some(Self { client, target: run.spec.target.clone(), headers: author.impersonation_headers()? })
    }

    /// The same author for the same run, at another object.
    pub fn at(&self, target: &Target) -> Self {
        Self { client: self.client.clone(), target: target.clone(), headers: self.headers.clone() }
    }

    /// Whatever object has the target's name.
    pub async fn get(&self) -> ApiResult<Value> {
        parse(&self.get_text().await?)
    }

    pub async fn get_text(&self) -> ApiResult<String> {
        self.send_for_text(built(self.target.get_request())?).await
    }

    /// The object with the target's name as it is now, and its changes from there on. Bookmarks keep the connection
    /// alive. A watch without a list before it would need a newer etcd than some clusters have.
    pub async fn watch(&self) -> ApiResult<(Option<Text>, impl Stream<Item = ApiResult<WatchEvent<Text>>> + use<>)> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            items: Vec<Text>,
        }
        let collection = self.target.collection();
        let by_name = format!("metadata.name={}", self.target.name);
        let listing = built(collection.list(&ListParams::default().fields(&by_name)))?;
        let mut list: List = parse(&self.send_for_text(listing).await?)?;
        let version = list.metadata.resource_version.unwrap_or_default();
        let mut outgoing = built(collection.watch(&WatchParams::default().fields(&by_name), &version))?;
        outgoing.headers_mut().extend(self.headers.clone());
        let events = self.client.request_events(outgoing).await.map_err(classify)?;
        Ok((list.items.pop(), events.map(|event| event.map_err(classify))))
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub async fn send(&self, outgoing: Built) -> ApiResult<Value> {
        parse(&self.send_for_text(built(outgoing)?).await?)
    }

    pub async fn call(&self, call: &Call, is_dry_run: bool) -> ApiResult<Value> {
        match self.send(call.request(&self.target, is_dry_run)).await {
            Err(error)
                if error.forbids("patch")
                    && let Some(whole) = call.as_replacement(&self.target, is_dry_run) =>
            {
                self.send(whole).await
            }
            answer => answer,
        }
    }

    pub async fn delete(&self) -> ApiResult<()> {
        self.send(self.target.collection().delete(&self.target.name, &DeleteParams::default())).await.map(drop)
    }

    /// Sends a merge patch under our own field manager.
    pub async fn patch(&self, patch: &Value) -> ApiResult<()> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.send(self.target.collection().patch(&self.target.name, &params, &Patch::Merge(patch))).await.map(drop)
    }

    /// An API server that has just started refuses users whose roles it has not loaded yet. So a refusal by RBAC is
    /// believed only if it is repeated once the API server is ready.
    async fn send_for_text(&self, mut outgoing: http::Request<Vec<u8>>) -> ApiResult<String> {
        outgoing.headers_mut().extend(self.headers.clone());
        match self.client.request_text(outgoing.clone()).await.map_err(classify) {
            Err(error) if error.kind == ErrorKind::Forbidden => {
                let ready = self.client.request_text(get_path("/readyz")?).await;
                ready.map_err(|_| ApiError::new(ErrorKind::Unavailable, "the API server is not ready"))?;
                self.client.request_text(outgoing).await.map_err(classify)
            }
            answer => answer,
        }
    }

    /// The live object. None if it is gone, going, or another object of the same name.
    pub async fn read(&self) -> ApiResult<Option<Value>> {
        let is_ours = |live: &Value| {
            live["metadata"]["uid"] == *self.target.uid && live["metadata"]["deletionTimestamp"].is_null()
        };
        match optional(self.get().await) {
            Err(error) if error.kind == ErrorKind::NotServed => self.explain_unserved(error).await,
            live => Ok(live?.filter(is_ours)),
        }
    }

    /// The target is gone if its whole kind is. If only the run's version of it is, the change cannot be sent.
    async fn explain_unserved(&self, error: ApiError) -> ApiResult<Option<Value>> {
        let Target { group, version, resource, kind, .. } = &self.target;
        let served = served_resources(&self.client, group).await?;
        match served.iter().find(|served| served.plural == *resource) {
            None => Ok(None),
            Some(served) if served.version == *version => Err(ApiError { kind: ErrorKind::Unavailable, ..error }),
            Some(served) => {
                let (retired, current) = (self.target.api_version(), &served.api_version);
                let message = format!("{kind} is no longer served in {retired}; send the change again in {current}");
                Err(ApiError::new(ErrorKind::Refused, &message))
            }
        }
    }
}
