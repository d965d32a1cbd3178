//! What this replica has seen happen and has not stored yet.

use std::{collections::VecDeque, time::Duration};

use maint_core::{
    api::HistoryEntry,
    report::history::{PageKey, Pending},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::metrics::Failure;

/// How many requests are remembered, so that one that comes through several entries is counted once.
const RECENT: usize = 64;
/// How long an entry about a run waits for more, so that a queue's entries are stored many at a time.
const RUNS_GATHER_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HistoryQueue {
    pending: Mutex<Pending>,
    recent: Mutex<VecDeque<String>>,
    added: Notify,
    added_for_run: Notify,
}

impl HistoryQueue {
    /// Never waits for the API server.
    pub fn add(&self, entries: impl IntoIterator<Item = HistoryEntry>) {
        for entry in entries {
            self.push(entry);
            self.added.notify_one();
        }
    }

    pub fn add_for_run(&self, entry: HistoryEntry) {
        self.push(entry);
        self.added_for_run.notify_one();
    }

    fn push(&self, entry: HistoryEntry) {
        if !self.pending.lock().add(entry) {
            Failure::DropHistory.report("too many entries are waiting to be stored");
        }
    }

    /// For an entry that is counted. `request` is the id of the request that it is about.
    pub fn count(&self, request: String, entry: HistoryEntry) {
        let mut recent = self.recent.lock();
        if !recent.contains(&request) {
            recent.push_front(request);
            recent.truncate(RECENT);
            self.add([entry]);
        }
    }

    pub async fn await_entries(&self) {
        let gathered = async {
            self.added_for_run.notified().await;
            tokio::time::sleep(RUNS_GATHER_FOR).await;
        };
        tokio::select! {
            () = self.added.notified() => {}
            () = gathered => {}
        }
    }

    pub fn take(&self) -> Vec<(PageKey, Vec<HistoryEntry>)> {
        self.pending.lock().take()
    }
}
