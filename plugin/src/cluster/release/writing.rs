//! Carries out the requests of a release that is applied at once.

use futures::future::join_all;
use kube::api::{Patch, PatchParams};
use maint_core::{
    change::Write,
    queue::lifecycle::{AtOnce, Purpose, Request, TargetRead},
    resources::Target,
};
use serde_json::Value;

use super::path_segment;
use crate::{cluster::Cluster, failure::Result, view::release::Object};

impl Cluster {
    /// Takes the release as far as it can go now, or until it is written unless it `follows` the rollouts. Gives the
    /// time after which to go on, unless it is over.
    pub async fn drive(&self, release: &mut AtOnce, objects: &[Object], follows: bool) -> Option<chrono::TimeDelta> {
        loop {
            let request = release.next_request(self.now());
            let lifecycle = &mut release.lifecycle;
            match request {
                _ if !follows && lifecycle.run().is_written_in_full() => return None,
                Request::Read(all) => {
                    let reads = all.iter().map(|at| self.live(&objects[*at].item.target));
                    for (at, answer) in all.iter().zip(join_all(reads).await) {
                        let found = |live: Value| TargetRead::Found(live.into(), objects[*at].shape.clone());
                        let read = answer.map(|live| live.map_or(TargetRead::Gone, found));
                        lifecycle.on_read(*at, read.unwrap_or_else(|failure| TargetRead::Failed(failure.classify())));
                    }
                }
                Request::Write(all) => {
                    let writes = all.iter().map(|(at, why, write)| self.write(&objects[*at].item.target, *why, write));
                    for ((at, purpose, _), answer) in all.iter().zip(join_all(writes).await) {
                        lifecycle.on_write(*at, *purpose, answer.map_err(|failure| failure.classify()));
                    }
                }
                Request::Done(pause) => return pause.ok().flatten(),
                _ => return None,
            }
        }
    }

    async fn write(&self, target: &Target, purpose: Purpose, write: &Write) -> Result<Value> {
        let params = PatchParams { dry_run: purpose == Purpose::DryRun, ..PatchParams::default() };
        let request = match write {
            Write::Apply { manifest, .. } => self.apply_request(target, manifest, params.force()),
            Write::Update { manager, patch, .. } => {
                let params = PatchParams { field_manager: Some(manager.clone()), ..params };
                self.request_for(target).patch(&path_segment(&target.name), &params, &Patch::Merge(patch))
            }
        };
        self.send(request).await
    }
}
