//! Applies a release that no window holds, one object after the other.

use std::{ops::Range, time::Duration};

use kube::api::{Patch, PatchParams};
use maint_core::{
    change::Write,
    queue::release::{Item, MANAGER, Plan},
    resources::Target,
};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{about, path_segment};
use crate::{
    cluster::{ATTEMPTS, Cluster},
    failure::{ErrorKind, Failure, Result},
    view::release::Object,
};

/// How long the API server is given to learn of a kind, a namespace or a role that the release has just created.
const CATCH_UP: Duration = Duration::from_secs(20);

impl Cluster {
    /// `dependents` are the objects to try as soon as the new namespaces and CRDs exist, before any other is written.
    pub async fn write_release(&self, objects: &[Object], dependents: &[usize], force: bool) -> Result<()> {
        let prepared = objects.partition_point(|object| Item::stage(&object.item.target) == 0);
        let writes = |range: Range<usize>| range.map(|at| (at, false));
        let dry_runs = dependents.iter().map(|at| (*at, true));
        for (at, dry_run) in writes(0..prepared).chain(dry_runs).chain(writes(prepared..objects.len())) {
            let object = &objects[at];
            let params = PatchParams { force, dry_run, ..PatchParams::default() };
            let Err(failure) = self.write_object(object, params).await else { continue };
            let written = if dry_run { prepared } else { at };
            let cause = about(&object.source, &object.item.target, &object.manifest, &failure);
            let count = objects.len();
            let message = format!("{cause}\nStopped after {written} of {count} objects. Apply again to send the rest.");
            return Err(if failure.is_rejection() { Failure::Rejected(message) } else { Failure::Cluster(message) });
        }
        Ok(())
    }

    async fn write_object(&self, object: &Object, params: PatchParams) -> Result<()> {
        if object.item.migrates() {
            return self.migrate(object).await;
        }
        let began = Instant::now();
        loop {
            match self.send::<Value>(self.apply_request(&object.item.target, &object.manifest, params.clone())).await {
                Err(failure) if failure.is_absent() && object.applied.is_none() && began.elapsed() < CATCH_UP => {
                    sleep(Duration::from_millis(100)).await;
                }
                written => return written.map(drop),
            }
        }
    }

    /// For an object that a client-side apply has made: its content in one write, and then the owners of its fields.
    async fn migrate(&self, Object { item, shape, .. }: &Object) -> Result<()> {
        let mut is_written = false;
        for _ in 0..ATTEMPTS {
            let live = self.live(&item.target).await?;
            let plan = if is_written { Plan::Nothing } else { item.plan(live.as_ref(), shape) };
            let (write, is_last) = match plan {
                Plan::Write(write) => (Some(write), false),
                Plan::Nothing => (live.and_then(|live| item.restore_owners(&live, shape)), true),
                Plan::Exists | Plan::Conflicts(_) => break,
            };
            let Some(write) = write else { return Ok(()) };
            match self.write(&item.target, &write).await {
                Err(failure) if failure.is(ErrorKind::Conflict) => {}
                Ok(()) if !is_last => is_written = true,
                result => return result,
            }
        }
        Err(Failure::Rejected("somebody else is changing it".into()))
    }

    async fn write(&self, target: &Target, write: &Write) -> Result<()> {
        let request = match write {
            Write::Apply { manifest, .. } => self.apply_request(target, manifest, PatchParams::apply(MANAGER).force()),
            Write::Update { manager, patch, .. } => {
                let params = PatchParams { field_manager: Some(manager.clone()), ..PatchParams::default() };
                self.request_for(target).patch(&path_segment(&target.name), &params, &Patch::Merge(patch))
            }
        };
        self.send::<Value>(request).await.map(drop)
    }
}
