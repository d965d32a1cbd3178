//! What the API server says about kinds: whether they are served, and their shapes.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use kube::{Client, api::ApiResource, error::DiscoveryError};
use maint_core::{
    api::Target,
    api_error::{ApiError, ErrorKind},
    change::Shape,
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::{OnceCell, watch},
    time::Instant,
};

use super::{ApiResult, classify};
use crate::api::get_path;

/// Built-in kinds change only with the API server. A CRD's shape is dropped sooner, when the CRD changes.
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// The generation of each CRD, by name.
pub type Definitions = Arc<BTreeMap<String, i64>>;

pub struct Schemas {
    client: Client,
    definitions: watch::Receiver<Definitions>,
    known: Mutex<HashMap<String, Known>>,
}

struct Known {
    /// Filled by one request, however many callers want it. A slow one holds up no other kind.
    shape: Arc<OnceCell<Arc<Shape>>>,
    definition: Option<i64>,
    since: Instant,
}

impl Schemas {
    pub fn new(client: Client, definitions: watch::Receiver<Definitions>) -> Self {
        Self { client, definitions, known: Mutex::default() }
    }

    /// The shape of the target's kind, in its version.
    pub async fn shape(&self, target: &Target) -> ApiResult<Arc<Shape>> {
        let name = format!("{}.{}", target.resource, target.group);
        let definition = self.definitions.borrow().get(&name).copied();
        let cell = {
            let fresh = || Known { shape: Arc::default(), definition, since: Instant::now() };
            let mut all = self.known.lock();
            // What was not found is not kept.
            all.retain(|_, known| known.shape.initialized() || Arc::strong_count(&known.shape) > 1);
            let known = all.entry(format!("{name}/{}", target.version)).or_insert_with(fresh);
            if known.definition != definition || known.since.elapsed() >= KEPT_FOR {
                *known = fresh();
            }
            known.shape.clone()
        };
        cell.get_or_try_init(|| self.fetch(target, definition.map(|_| name))).await.cloned()
    }

    async fn fetch(&self, target: &Target, definition: Option<String>) -> ApiResult<Arc<Shape>> {
        let shape = if let Some(name) = definition {
            let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
            let definition: Value = self.client.request(get_path(&path)?).await.map_err(classify)?;
            let mut versions = definition["spec"]["versions"].as_array().into_iter().flatten();
            let version = versions.find(|version| version["name"] == *target.version);
            version.and_then(|version| Shape::from_crd(&version["schema"]["openAPIV3Schema"]))
        } else {
            let root = if target.group.is_empty() { "api" } else { "apis" };
            let path = format!("/openapi/v3/{root}/{}", target.api_version());
            let document = self.client.request_text(get_path(&path)?).await.map_err(classify)?;
            Shape::from_openapi(&document, &target.group, &target.kind)
        };
        let missing = format!("the API server publishes no schema for {} {}", target.api_version(), target.kind);
        shape.ok_or_else(|| ApiError::new(ErrorKind::NotServed, &missing))
    }
}

/// The resources of a group, each in its most stable version. None if there is no such group.
pub async fn served_resources(client: &Client, group: &str) -> ApiResult<Vec<ApiResource>> {
    match kube::discovery::group(client, group).await {
        Ok(found) => Ok(found.resources_by_stability().into_iter().map(|(resource, _)| resource).collect()),
        Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_) | DiscoveryError::EmptyApiGroup(_))) => {
            Ok(Vec::new())
        }
        Err(error) => Err(classify(error)),
    }
}
