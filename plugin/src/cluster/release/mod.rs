//! What `apply` asks of the API server: a look at every object, and then either the writes or the payload.

mod input;
mod probing;
mod pruning;
mod storing;
mod survey;
mod writing;

use kube::{
    api::{ApiResource, DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
    core::{GroupVersionKind, Request, request},
};
use maint_core::{
    api::Target,
    change::Write,
    lifecycle::Call,
    release::{MANAGER, hide_values, qualified_name},
};
use serde_json::Value;

use super::{Cluster, transport::Warnings};
use crate::failure::{Failure, Result};

/// The flags that change what a release does.
#[derive(Clone, Copy)]
pub struct Options {
    pub force: bool,
    pub prune: bool,
}

impl Cluster {
    fn request_for(&self, target: &Target) -> Request {
        let id = GroupVersionKind::gvk(&target.group, &target.version, &target.kind);
        let resource = ApiResource::from_gvk_with_plural(&id, &target.resource);
        Request::new(self.dynamic(&resource, target.namespace.as_deref()).resource_url())
    }

    /// The object as it is now, if there is one.
    pub async fn live(&self, target: &Target) -> Result<Option<Value>> {
        match self.send(self.request_for(target).get(&path_segment(&target.name), &GetParams::default())).await {
            Err(failure) if failure.is_absent() => Ok(None),
            found => found.map(Some),
        }
    }

    /// The request of `kubectl apply --server-side`.
    fn apply_request(
        &self,
        target: &Target,
        manifest: &Value,
        params: PatchParams,
    ) -> Result<http::Request<Vec<u8>>, request::Error> {
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..params }.validation_strict();
        self.request_for(target).patch(&path_segment(&target.name), &params, &Patch::Apply(manifest))
    }

    fn call_request(
        &self,
        target: &Target,
        call: &Call,
        dry_run: bool,
    ) -> Result<http::Request<Vec<u8>>, request::Error> {
        let (request, name) = (self.request_for(target), path_segment(&target.name));
        let params =
            |manager: &str| PatchParams { dry_run, field_manager: Some(manager.into()), ..PatchParams::default() };
        match call {
            Call::Write(Write::Apply { manager, manifest }) => {
                request.patch(&name, &params(manager).force().validation_strict(), &Patch::Apply(manifest))
            }
            Call::Write(Write::Update { manager, patch, .. }) => {
                request.patch(&name, &params(manager), &Patch::Merge(patch))
            }
            Call::ApplyUnforced(manifest) => self.apply_request(target, manifest, params(MANAGER)),
            Call::Create(manifest) => {
                let params = PostParams { dry_run, field_manager: Some(MANAGER.into()) };
                let mut request = request.create(&params, manifest.to_string().into_bytes())?;
                *request.uri_mut() = format!("{}&fieldValidation=Strict", request.uri())
                    .parse::<http::Uri>()
                    .map_err(|error| request::Error::BuildRequest(http::Error::from(error)))?;
                Ok(request)
            }
            Call::Delete(uid) => {
                let preconditions = Some(Preconditions { uid: Some(uid.clone()), resource_version: None });
                request.delete(&name, &DeleteParams { dry_run, preconditions, ..DeleteParams::background() })
            }
            other => Err(request::Error::Validation(format!("no request for {other:?}"))),
        }
    }

    /// Gives the answer's warnings, and shows none.
    async fn send_for_warnings(
        &self,
        mut request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> (Result<Value>, Vec<String>) {
        let warnings = Warnings::default();
        if let Ok(request) = &mut request {
            request.extensions_mut().insert(warnings.clone());
        }
        let answer = self.send(request).await;
        (answer, warnings.take())
    }
}

/// The name of a role may hold nearly any character.
fn path_segment(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b':' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(escape).collect()
}

/// `failure` with the file and the object, and without the values of a Secret.
fn about(source: &str, target: &Target, manifest: &Value, failure: &Failure) -> String {
    format!("{source}: {}: {}", qualified_name(target), hide_values(&failure.to_string(), manifest))
}
