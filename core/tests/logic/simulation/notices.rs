//! The leader's outbox, and promise 8: each run's end is told at least once.

use std::collections::BTreeSet;

use maint_core::{
    api::Mode,
    api_error::ErrorKind,
    report::{notices::of_run, outbox::Outbox},
};

use super::{
    api::{Answer, Api, error},
    replica::Replica,
};

#[derive(Default)]
pub struct Post {
    pub outbox: Outbox,
    version: u64,
    /// The ids of the notices that the receiver has got.
    received: BTreeSet<String>,
}

/// Whether the receiver knows how each run of the cluster's windows has ended.
pub fn all_are_told(api: &Api) -> bool {
    let runs = api.runs.objects.values().filter(|run| run.spec.windows.iter().any(|name| !name.contains('/')));
    runs.filter(|run| {
        (run.spec.kind.mode() == Mode::Replay && !run.starts_at_once()) || run.progress().started_at.is_some()
    })
    .all(|run| {
        let outcome = run.progress().outcome.expect("an ended run");
        api.post.received.contains(&of_run(run, outcome.into(), api.now).id)
    })
}

impl Replica {
    /// One turn of the notifier.
    pub async fn notify(&self) -> Answer<()> {
        let (mut outbox, version) = self.world.read(|api| (api.post.outbox.clone(), api.post.version)).await?;
        outbox.collect(&self.index.borrow(), self.now());
        let mut version = self.store_outbox(outbox.clone(), version).await?;
        for (receiver, mailbox) in outbox.0.clone().into_iter().filter(|(_, mailbox)| !mailbox.pending.is_empty()) {
            let ids: Vec<String> = mailbox.pending.into_iter().map(|notice| notice.id).collect();
            outbox.delivered(&receiver, &ids);
            let sent = self.world.write(move |world| {
                if ids.into_iter().filter(|id| !world.api.post.received.insert(id.clone())).count() > 0 {
                    world.promises.note("a notice was sent twice");
                }
                Ok(())
            });
            sent.await?;
            version = self.store_outbox(outbox.clone(), version).await?;
        }
        Ok(())
    }

    async fn store_outbox(&self, outbox: Outbox, version: u64) -> Answer<u64> {
        let stored = self.world.write(move |world| {
            let post = &mut world.api.post;
            if post.version != version {
                return error(ErrorKind::Conflict);
            }
            post.version += u64::from(post.outbox != outbox);
            post.outbox = outbox;
            Ok(post.version)
        });
        stored.await
    }
}
