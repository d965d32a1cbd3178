//! Reads and writes of our own resources. Each write is a compare-and-swap on the version that was read, and its
//! answer goes into the index at once.

mod events;
pub mod history;
pub mod outbox;
pub mod roster;
mod runs;
mod windows;

use std::sync::Arc;

use http::Method;
use kube::{Client, Resource};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{ApiResult, JSON, Slim, classify, request, segment},
    credentials::RunSigner,
    index::SharedIndex,
};

#[derive(Clone)]
pub struct Store {
    pub client: Client,
    pub index: Arc<SharedIndex>,
    signer: Arc<RunSigner>,
}

impl Store {
    pub fn new(client: Client, index: Arc<SharedIndex>, signer: Arc<RunSigner>) -> Self {
        Self { client, index, signer }
    }

    async fn send<K>(&self, method: Method, path: &str, body: Option<(&'static str, &Value)>) -> ApiResult<Slim<K>> {
        self.client.request(request(method, path, body)?).await.map_err(classify)
    }

    /// Replaces the status of this very version of `object`. The API server ignores the rest, so it is not sent.
    pub async fn put_status<K: Resource<DynamicType = ()>>(
        &self,
        object: &K,
        status: &impl Serialize,
    ) -> ApiResult<Slim<K>> {
        let meta = object.meta();
        let metadata = json!({"name": meta.name, "uid": meta.uid, "resourceVersion": meta.resource_version});
        let body =
            json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "status": status});
        self.send(Method::PUT, &format!("{}/status", path_of(object)), Some((JSON, &body))).await
    }

    /// Deletes this object, and no later one of the same name.
    pub async fn delete<K: Resource<DynamicType = ()>>(&self, object: &K) -> ApiResult<()> {
        let options = json!({"preconditions": {"uid": object.meta().uid}});
        self.send::<K>(Method::DELETE, &path_of(object), Some((JSON, &options))).await.map(drop)
    }
}

fn path<K: Resource<DynamicType = ()>>(namespace: Option<&str>, name: &str) -> String {
    format!("{}/{}", K::url_path(&(), namespace.map(segment).as_deref()), segment(name))
}

fn path_of<K: Resource<DynamicType = ()>>(object: &K) -> String {
    path::<K>(object.meta().namespace.as_deref(), object.meta().name.as_deref().unwrap_or_default())
}
