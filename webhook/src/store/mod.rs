//! Reads and writes of our own resources. Each write is a compare-and-swap on the version that was read, and its
//! answer goes into the index at once.

mod events;
pub mod history;
mod locks;
pub mod outbox;
mod records;
pub mod roster;
mod runs;
mod windows;

use std::sync::Arc;

use http::{HeaderValue, header::CONTENT_TYPE};
use kube::{
    Client, Resource, ResourceExt,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
pub use locks::Locks;
use maint_core::change::Built;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    api::{ApiResult, Slim, built, classify},
    credentials::RunSigner,
    index::SharedIndex,
};

#[derive(Clone)]
pub struct Store {
    pub client: Client,
    pub index: Arc<SharedIndex>,
    signer: Arc<RunSigner>,
    /// By the name of a window.
    window_turns: Arc<Locks>,
}

impl Store {
    pub fn new(client: Client, index: Arc<SharedIndex>, signer: Arc<RunSigner>) -> Self {
        Self { client, index, signer, window_turns: Arc::default() }
    }

    async fn send<K>(&self, request: Built) -> ApiResult<Slim<K>> {
        self.client.request(built(request)?).await.map_err(classify)
    }

    async fn get<K: Resource<DynamicType = ()>>(&self, namespace: Option<&str>, name: &str) -> ApiResult<Slim<K>> {
        self.send(Request::new(K::url_path(&(), namespace)).get(name, &GetParams::default())).await
    }

    async fn create<K: Resource<DynamicType = ()> + Serialize>(&self, object: &K) -> ApiResult<Slim<K>> {
        self.send(collection(object).create(&PostParams::default(), json!(object).to_string().into_bytes())).await
    }

    async fn merge<K: Resource<DynamicType = ()>>(&self, object: &K, patch: &Value) -> ApiResult<Slim<K>> {
        self.send(collection(object).patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch))).await
    }

    /// Replaces the spec of this very version of `object`, and leaves its metadata as it is stored.
    async fn put_spec<K: Resource<DynamicType = ()>>(&self, object: &K, spec: &impl Serialize) -> ApiResult<Slim<K>> {
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version()},
            {"op": "replace", "path": "/spec", "value": spec},
        ]);
        let mut request = collection(object).patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch));
        if let Ok(request) = &mut request {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
        }
        self.send(request).await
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
        let (name, body) = (object.name_any(), body.to_string().into_bytes());
        self.send(collection(object).replace_subresource("status", &name, &PostParams::default(), body)).await
    }

    /// Deletes this object, and no later one of the same name.
    pub async fn delete<K: Resource<DynamicType = ()>>(&self, object: &K) -> ApiResult<()> {
        let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        self.send::<K>(collection(object).delete(&object.name_any(), &params)).await.map(drop)
    }
}

fn collection<K: Resource<DynamicType = ()>>(object: &K) -> Request {
    Request::new(K::url_path(&(), object.meta().namespace.as_deref()))
}
