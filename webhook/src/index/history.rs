//! What this replica has seen happen and has not stored yet.

use std::collections::VecDeque;

use maint_core::{
    history::{PageKey, Pending},
    resources::HistoryEntry,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::metrics::Failure;

/// How many requests are remembered, so that one that comes through several entries is counted once.
const RECENT: usize = 64;

#[derive(Default)]
pub struct HistoryQueue {
    pending: Mutex<Pending>,
    recent: Mutex<VecDeque<String>>,
    added: Notify,
}

impl HistoryQueue {
    /// Never waits for the API server.
    pub fn add(&self, entries: impl IntoIterator<Item = HistoryEntry>) {
        for entry in entries {
            if !self.pending.lock().add(entry) {
                Failure::DropHistory.report("too many entries are waiting to be stored");
            }
            self.added.notify_one();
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
        self.added.notified().await;
    }

    pub fn take(&self) -> Vec<(PageKey, Vec<HistoryEntry>)> {
        self.pending.lock().take()
    }
}
