//! Requests as a run's author.

use futures::{Stream, StreamExt};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header::ACCEPT};
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::{
    Api, Client,
    api::{ListMeta, WatchEvent},
};
use maint_core::{
    api::{Author, MaintenanceRun, Target},
    api_error::{ApiError, ErrorKind},
    change::Write,
    json::{HEAVIEST_OBJECT, weight},
    lifecycle::Call,
    names::{RELEASE_LABEL, RUN_EXTRA},
    release::MANAGER,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{ApiResult, JSON, MERGE_PATCH, classify, optional, request, schemas::api_root, segment, served_resources};

const APPLY: &str = "application/apply-patch+yaml";

/// An object that is not parsed yet.
pub type Text = Box<RawValue>;

/// The target of one run, as its author sees it.
#[derive(Clone)]
pub struct ImpersonatedClient {
    client: Client,
    target: Target,
    headers: HeaderMap,
}

/// Whether our service account has the right.
pub async fn may_impersonate(client: &Client) -> ApiResult<bool> {
    let wanted =
        ResourceAttributes { verb: Some("impersonate".into()), resource: Some("users".into()), ..Default::default() };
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

/// Whether HTTP would carry this identity unchanged.
pub fn can_impersonate(author: &Author) -> bool {
    headers(author).is_some()
}

/// The headers that make a request `author`'s.
fn headers(author: &Author) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str| {
        let value = HeaderValue::from_bytes(value.as_bytes()).ok().filter(|_| value.trim() == value)?;
        headers.try_append(HeaderName::from_bytes(name.as_bytes()).ok()?, value).ok()
    };
    // With no name, the request would be the controller's own.
    add("impersonate-user", Some(author.username.as_str()).filter(|name| !name.is_empty())?)?;
    if !author.uid.is_empty() {
        add("impersonate-uid", &author.uid)?;
    }
    for group in &author.groups {
        add("impersonate-group", group)?;
    }
    for (key, values) in &author.extra {
        // The API server lowers the case of a key before it unescapes it.
        let escape = |byte: u8| match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        };
        let name = format!("impersonate-extra-{}", key.bytes().map(escape).collect::<String>());
        for value in values {
            add(&name, value)?;
        }
    }
    Some(headers)
}

impl ImpersonatedClient {
    /// Call this only for a run that has our signature. `author` is its author, with their extra in the clear.
    pub fn new(client: Client, run: &MaintenanceRun, mut author: Author) -> Option<Self> {
        author.extra.insert(RUN_EXTRA.into(), vec![format!("{}/{}", run.key(), run.uid())]);
        Some(Self { client, target: run.spec.target.clone(), headers: headers(&author)? })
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
        self.send_for_text(request(Method::GET, &self.target_path(), None)?).await
    }

    /// The object with the target's name as it is now, and its changes from there on. Bookmarks keep the connection
    /// alive. A watch without a list before it would need a newer etcd than some clusters have.
    pub async fn watch(&self) -> ApiResult<(Option<Text>, impl Stream<Item = ApiResult<WatchEvent<Text>>> + use<>)> {
        #[derive(Deserialize)]
        struct List {
            metadata: ListMeta,
            items: Vec<Text>,
        }
        let (path, name) = (self.path(&self.target.resource), segment(&self.target.name));
        let by_name = format!("{path}?fieldSelector=metadata.name%3D{name}");
        let mut list: List = parse(&self.send_for_text(request(Method::GET, &by_name, None)?).await?)?;
        let version = segment(&list.metadata.resource_version.unwrap_or_default());
        let uri = format!("{by_name}&watch=true&allowWatchBookmarks=true&resourceVersion={version}");
        let mut outgoing = request(Method::GET, &uri, None)?;
        outgoing.headers_mut().extend(self.headers.clone());
        let events = self.client.request_events(outgoing).await.map_err(classify)?;
        Ok((list.items.pop(), events.map(|event| event.map_err(classify))))
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub async fn delete(&self) -> ApiResult<()> {
        self.send(request(Method::DELETE, &self.target_path(), None)?).await.map(drop)
    }

    /// The path of a resource in the target's API version and namespace.
    fn path(&self, resource: &str) -> String {
        let scope = self.target.namespace.as_deref().map(|name| format!("/namespaces/{}", segment(name)));
        format!("{}{}/{}", api_root(&self.target), scope.unwrap_or_default(), segment(resource))
    }

    fn target_path(&self) -> String {
        format!("{}/{}", self.path(&self.target.resource), segment(&self.target.name))
    }

    async fn send(&self, outgoing: http::Request<Vec<u8>>) -> ApiResult<Value> {
        parse(&self.send_for_text(outgoing).await?)
    }

    /// An API server that has just started refuses users whose roles it has not loaded yet. So a refusal by RBAC is
    /// believed only if it is repeated once the API server is ready.
    async fn send_for_text(&self, mut outgoing: http::Request<Vec<u8>>) -> ApiResult<String> {
        outgoing.headers_mut().extend(self.headers.clone());
        match self.client.request_text(outgoing.clone()).await.map_err(classify) {
            Err(error) if error.kind == ErrorKind::Forbidden => {
                let ready = self.client.request_text(request(Method::GET, "/readyz", None)?).await;
                ready.map_err(|_| ApiError::new(ErrorKind::Unavailable, "the API server is not ready"))?;
                self.client.request_text(outgoing).await.map_err(classify)
            }
            answer => answer,
        }
    }

    pub async fn get_path(&self, uri: &str) -> ApiResult<Value> {
        self.send(request(Method::GET, uri, None)?).await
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

    pub async fn write(&self, write: &Write, is_dry_run: bool) -> ApiResult<Value> {
        let dry_run = if is_dry_run { "&dryRun=All" } else { "" };
        let uri = |manager| format!("{}?fieldManager={}{dry_run}", self.target_path(), segment(manager));
        match write {
            Write::Apply { manager, manifest } => {
                let body = (APPLY, manifest);
                self.send(request(Method::PATCH, &format!("{}&force=true", uri(manager)), Some(body))?).await
            }
            Write::Update { manager, patch, object } => {
                match self.send(request(Method::PATCH, &uri(manager), Some((MERGE_PATCH, patch)))?).await {
                    Err(error) if error.forbids("patch") => {
                        self.send(request(Method::PUT, &uri(manager), Some((JSON, object)))?).await
                    }
                    result => result,
                }
            }
        }
    }

    pub async fn call(&self, call: &Call, is_dry_run: bool) -> ApiResult<Value> {
        let query = format!("?fieldManager={MANAGER}{}", if is_dry_run { "&dryRun=All" } else { "" });
        let outgoing = match call {
            Call::Write(write) => return self.write(write, is_dry_run).await,
            Call::ApplyUnforced(manifest) => {
                request(Method::PATCH, &(self.target_path() + &query), Some((APPLY, manifest)))
            }
            Call::Create(manifest) => {
                request(Method::POST, &(self.path(&self.target.resource) + &query), Some((JSON, manifest)))
            }
            Call::Delete(uid) => {
                let dry_run = Vec::from_iter(is_dry_run.then_some("All"));
                let options =
                    json!({"preconditions": {"uid": uid}, "propagationPolicy": "Background", "dryRun": dry_run});
                request(Method::DELETE, &self.target_path(), Some((JSON, &options)))
            }
            other => Err(ApiError::new(ErrorKind::Unavailable, &format!("no request for {other:?}"))),
        };
        self.send(outgoing?).await
    }

    /// A few of the lists of releases in the target's namespace, from the `continue` token on.
    pub async fn lists(&self, token: &str) -> ApiResult<Value> {
        let (home, label, token) = (segment(self.target.home()), segment(RELEASE_LABEL), segment(token));
        self.get_path(&format!("/api/v1/namespaces/{home}/configmaps?labelSelector={label}&limit=4&continue={token}"))
            .await
    }

    /// The metadata of the objects of another resource beside the target that have these labels.
    pub async fn list_metadata(&self, resource: &str, selector: &str) -> ApiResult<Vec<Value>> {
        let uri = format!("{}?labelSelector={}", self.path(resource), segment(selector));
        let mut outgoing = request(Method::GET, &uri, None)?;
        let only_metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        outgoing.headers_mut().insert(ACCEPT, HeaderValue::from_static(only_metadata));
        let list = self.send(outgoing).await?;
        Ok(list["items"].as_array().into_iter().flatten().map(|item| item["metadata"].clone()).collect())
    }

    /// Sends a merge patch to an object of another resource beside the target.
    pub async fn patch_other(&self, resource: &str, name: &str, manager: &str, patch: &Value) -> ApiResult<()> {
        let uri = format!("{}/{}?fieldManager={}", self.path(resource), segment(name), segment(manager));
        self.send(request(Method::PATCH, &uri, Some((MERGE_PATCH, patch)))?).await.map(drop)
    }
}
