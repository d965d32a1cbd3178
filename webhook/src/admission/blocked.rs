//! Records of changes that were denied and not queued, written off the request's path.

use std::collections::HashMap;

use maint_core::{
    admission::records::{BLOCKED_RECORD_EVERY, BlockedWrite, blocked_name, blocked_write},
    queue::enqueue::first_status,
    resources::{MaintenanceRun, Target},
    time::Time,
};
use tokio::sync::mpsc;

use crate::{api::ApiResult, clock::now, metrics::Failure, store::Store, tasks::Tasks};

enum Job {
    Record(Box<MaintenanceRun>),
    Clear(Box<Target>),
}

/// Takes jobs without waiting. When too many pile up they are dropped: the tool's next try brings another.
pub struct BlockedRunWriter(mpsc::Sender<Job>);

impl BlockedRunWriter {
    pub fn start(store: Store, tasks: &mut Tasks) -> Self {
        let (sender, jobs) = mpsc::channel(512);
        tasks.spawn(run(store, jobs));
        Self(sender)
    }

    pub fn record(&self, record: MaintenanceRun) {
        self.send(Job::Record(Box::new(record)));
    }

    pub fn clear(&self, target: &Target) {
        self.send(Job::Clear(Box::new(Target { labels: Default::default(), ..target.clone() })));
    }

    fn send(&self, job: Job) {
        if self.0.try_send(job).is_err() {
            Failure::DropBlockedRecord.report("too many records are waiting to be written");
        }
    }
}

async fn run(store: Store, mut jobs: mpsc::Receiver<Job>) -> anyhow::Result<()> {
    // The records that were written lately, which the index may not show yet.
    let mut recent: HashMap<String, Time> = HashMap::new();
    while let Some(job) = jobs.recv().await {
        let at = now();
        recent.retain(|_, written| at - *written < BLOCKED_RECORD_EVERY);
        let result = match job {
            Job::Clear(target) => {
                let name = blocked_name(&target);
                let is_known = store
                    .index
                    .read()
                    .runs
                    .of(&target)
                    .iter()
                    .any(|entry| entry.run.name() == name && entry.deleted_at.is_none());
                if recent.remove(&target.key()).is_some() || is_known { delete(&store, &target).await } else { Ok(()) }
            }
            Job::Record(record) if recent.contains_key(&record.spec.target.key()) => Ok(()),
            Job::Record(record) => {
                let key = record.spec.target.key();
                let Some(write) = blocked_write(&store.index.read(), *record) else { continue };
                recent.insert(key, at);
                save(&store, write).await
            }
        };
        result.err().filter(|error| !error.is_stale()).inspect(|error| Failure::WriteBlockedRecord.report(error));
    }
    Ok(())
}

async fn delete(store: &Store, target: &Target) -> ApiResult<()> {
    let mut record = MaintenanceRun::new(&blocked_name(target), Default::default());
    record.metadata.namespace = Some(target.home().to_owned());
    store.delete(&record).await
}

async fn save(store: &Store, BlockedWrite { record, deletes_earlier }: BlockedWrite) -> ApiResult<()> {
    if deletes_earlier {
        delete(store, &record.spec.target).await?;
    }
    let stored = store.save_run(&record).await?;
    store.update_run(&stored, first_status(&stored, None)).await.map(drop)
}
