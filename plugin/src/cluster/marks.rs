//! The annotations that runs leave on their targets.

use kube::{
    api::{ApiResource, GroupVersionKind, Patch, PatchParams},
    core::Request,
};
use maint_core::{
    api::{MaintenanceRun, Target},
    change::{Write, unmark},
};
use serde_json::Value;

use super::{ATTEMPTS, Cluster};
use crate::failure::{ErrorKind, Failure, Result};

impl Cluster {
    /// Takes the marks of `run` off its target, as the controller would when the run ends.
    pub async fn unmark(&self, run: &MaintenanceRun) -> Result<()> {
        let Target { group, version, kind, resource, namespace, name, .. } = &run.spec.target;
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), resource);
        let request = Request::new(self.dynamic(&resource, namespace.as_deref()).resource_url());
        for _ in 0..ATTEMPTS {
            let live = match self.send::<Value>(request.get(name, &Default::default())).await {
                Err(failure) if failure.is_absent() => return Ok(()),
                live => live?,
            };
            let Some(Write::Update { manager, patch, .. }) = unmark(run, &live) else { return Ok(()) };
            let params = PatchParams { field_manager: Some(manager), ..PatchParams::default() };
            match self.send::<Value>(request.patch(name, &params, &Patch::Merge(patch))).await {
                Err(failure) if failure.is(ErrorKind::Conflict) => {}
                written => return written.map(drop),
            }
        }
        Err(Failure::Cluster("it keeps changing".into()))
    }
}
