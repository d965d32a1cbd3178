//! Carries out the requests of a release that the plugin writes itself.

use futures::future::join_all;
use maint_core::{
    lifecycle::{LocalRun, Purpose, Request, TargetRead},
    release::PlannedObject,
};
use serde_json::Value;

use crate::cluster::Cluster;

impl Cluster {
    /// Takes the release as far as it can go now, or until it is written unless it `follows` the rollouts. Gives the
    /// time after which to go on, unless it is over.
    pub async fn drive(
        &self,
        release: &mut LocalRun,
        objects: &[PlannedObject],
        follows: bool,
    ) -> Option<chrono::TimeDelta> {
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
                    let writes = all.iter().map(|(at, purpose, call)| {
                        self.send(call.request(&objects[*at].item.target, *purpose == Purpose::DryRun))
                    });
                    for ((at, purpose, _), answer) in all.iter().zip(join_all(writes).await) {
                        lifecycle.on_write(*at, *purpose, answer.map_err(|failure| failure.classify()));
                    }
                }
                Request::List(listing) => {
                    let page = self.send(listing.request()).await;
                    lifecycle.on_list(*listing, page.map_err(|failure| failure.classify()));
                }
                Request::Done(pause) => return pause.ok().flatten(),
                _ => return None,
            }
        }
    }
}
