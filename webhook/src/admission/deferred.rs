//! What is written off the request's path. Namespaces take turns, so that a flood in one holds up no other.

use std::{collections::HashMap, sync::Arc};

use kube::ResourceExt;
use maint_core::{
    admission::blocked::{BLOCKED_RECORD_EVERY, BlockedWrite, blocked_name, blocked_write},
    api::{MaintenanceRecord, MaintenanceRun, Mode, Target},
    index::Entry,
    queue::intake::enqueue::first_status,
    room::FairQueue,
    time::Time,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{api::ApiResult, clock::now, metrics::Failure, store::Store, tasks::Tasks};
/// Past this, the namespace with the most loses its latest. A tool's next try brings another.
const MOST_WAITING: usize = 2048;

pub enum Job {
    Block(Box<MaintenanceRun>),
    Unblock(Box<Target>),
    Remember(Box<MaintenanceRecord>),
}

#[derive(Clone)]
pub struct DeferredWrites(Arc<(Mutex<FairQueue<Job>>, Notify)>);

impl DeferredWrites {
    pub fn start(store: Store, tasks: &mut Tasks) -> Self {
        let writes = Self(Arc::new((Mutex::new(FairQueue::new(MOST_WAITING)), Notify::new())));
        tasks.spawn(writes.clone().run(store));
        writes
    }

    pub fn add(&self, job: Job) {
        let (namespace, key) = match &job {
            Job::Block(record) => (record.spec.target.home(), record.spec.target.key()),
            Job::Unblock(target) => (target.home(), target.key()),
            Job::Remember(record) => (record.spec.namespace.as_str(), record.name_any()),
        };
        let (waiting, added) = &*self.0;
        let namespace = namespace.to_owned();
        if !waiting.lock().push(&namespace, key, job) {
            Failure::DropBlockedRecord.report("too many records are waiting to be written");
        }
        added.notify_one();
    }

    async fn run(self, store: Store) -> anyhow::Result<()> {
        let (waiting, added) = &*self.0;
        // The Blocked runs that were written lately, which the index may not show yet.
        let mut recent: HashMap<String, Time> = HashMap::new();
        loop {
            let Some(job) = waiting.lock().pop() else {
                added.notified().await;
                continue;
            };
            let at = now();
            recent.retain(|_, written| at - *written < BLOCKED_RECORD_EVERY);
            let (failure, result) = match job {
                Job::Block(record) => (Failure::WriteBlockedRecord, record_once(&store, *record, &mut recent).await),
                Job::Unblock(target) => (Failure::WriteBlockedRecord, unblock(&store, &target, &mut recent).await),
                Job::Remember(record) => (Failure::WriteWindowNote, store.overwrite_record(*record).await),
            };
            result.err().filter(|error| !error.is_stale()).inspect(|error| failure.report(error));
        }
    }
}

async fn unblock(store: &Store, target: &Target, recent: &mut HashMap<String, Time>) -> ApiResult<()> {
    let is_stored = {
        let index = store.index.read();
        let is_it = |entry: &Arc<Entry>| entry.run.spec.kind.mode() == Mode::Blocked && entry.deleted_at.is_none();
        recent.remove(&target.key()).is_some() || index.runs.of(target).iter().any(is_it)
    };
    if is_stored { delete(store, target).await } else { Ok(()) }
}

async fn record_once(store: &Store, record: MaintenanceRun, recent: &mut HashMap<String, Time>) -> ApiResult<()> {
    let key = record.spec.target.key();
    if recent.contains_key(&key) {
        return Ok(());
    }
    let Some(write) = blocked_write(&store.index.read(), record) else { return Ok(()) };
    recent.insert(key, now());
    save(store, write).await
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
    let stored = store.encrypt_and_save(record).await?;
    store.update_run(&stored, first_status(&stored, None)).await.map(drop)
}
