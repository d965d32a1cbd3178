//! The requests for one object, as the controller and the plugin both send them.

use kube::{
    Resource,
    core::{
        ApiResource, DynamicObject, GroupVersionKind, Request,
        params::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
        request::Error,
    },
};
use serde_json::Value;

use super::Write;
use crate::{api::Target, names::RELEASE_MANAGER};

/// A request, or why none can be made.
pub type Built = Result<http::Request<Vec<u8>>, Error>;

/// One request that changes an object.
#[derive(Clone, Debug)]
pub enum Call {
    Write(Write),
    /// A server-side apply that takes no field from another manager.
    ApplyUnforced(Value),
    Create(Value),
    /// Only if the object has this UID. What it owns is deleted in the background.
    Delete(String),
    /// The same, but the object stays until what it owns has gone.
    DeleteWithDependents(String),
}

impl Target {
    /// The objects of its kind in its namespace.
    pub fn collection(&self) -> Request {
        let id = GroupVersionKind::gvk(&self.group, &self.version, &self.kind);
        let resource = ApiResource::from_gvk_with_plural(&id, &self.resource);
        Request::new(DynamicObject::url_path(&resource, self.namespace.as_deref()))
    }

    pub fn get_request(&self) -> Built {
        self.collection().get(&self.name, &GetParams::default())
    }
}

impl Call {
    /// A field that the kind lacks is refused, and never dropped. An apply refuses one whatever `fieldValidation` says.
    /// So that option can be `Warn`, by which admission tells a whole release from kubectl's own applies.
    pub fn request(&self, target: &Target, dry_run: bool) -> Built {
        let collection = target.collection();
        let name = &target.name;
        let by = |manager: &str| {
            PatchParams { dry_run, field_manager: Some(manager.into()), ..PatchParams::default() }.validation_warn()
        };
        match self {
            Self::Write(Write::Apply { manager, manifest }) => {
                collection.patch(name, &by(manager).force(), &Patch::Apply(manifest))
            }
            Self::Write(Write::Update { manager, patch, .. }) => {
                collection.patch(name, &by(manager), &Patch::Merge(patch))
            }
            Self::ApplyUnforced(manifest) => collection.patch(name, &by(RELEASE_MANAGER), &Patch::Apply(manifest)),
            Self::Create(manifest) => {
                let params = PostParams { dry_run, field_manager: Some(RELEASE_MANAGER.into()) };
                let mut request = collection.create(&params, manifest.to_string().into_bytes())?;
                // kube's PostParams have no field for it.
                let strict = format!("{}&fieldValidation=Strict", request.uri()).parse::<http::Uri>();
                *request.uri_mut() = strict.map_err(|error| Error::BuildRequest(error.into()))?;
                Ok(request)
            }
            Self::Delete(uid) | Self::DeleteWithDependents(uid) => {
                let order = if matches!(self, Self::Delete(_)) {
                    DeleteParams::background()
                } else {
                    DeleteParams::foreground()
                };
                let preconditions = Some(Preconditions { uid: Some(uid.clone()), resource_version: None });
                collection.delete(name, &DeleteParams { dry_run, preconditions, ..order })
            }
        }
    }

    /// For an author who may update an object but not patch it: the same write as a whole object.
    pub fn as_replacement(&self, target: &Target, dry_run: bool) -> Option<Built> {
        let Self::Write(Write::Update { manager, object: object @ Value::Object(_), .. }) = self else { return None };
        let params = PostParams { dry_run, field_manager: Some(manager.clone()) };
        Some(target.collection().replace(&target.name, &params, object.to_string().into_bytes()))
    }
}
