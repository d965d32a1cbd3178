//! What this replica knows of the cluster, kept current by watches.

mod freshness;
mod history;
mod new_targets;
mod watches;

use std::sync::Arc;

use freshness::WatchFreshness;
use history::HistoryQueue;
use maint_core::{
    index::{Index, ReplayBlocker},
    reach::Reach,
};
use new_targets::NewTargets;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::{sync::watch, time::Instant};
pub use watches::start;

use crate::{api::Definitions, credentials::Registered};

#[derive(Default)]
pub struct SharedIndex {
    index: RwLock<Index>,
    changed: watch::Sender<()>,
    /// Of both kinds of windows, the overrides and the namespaces: what a verdict rests on.
    freshness: [Arc<WatchFreshness>; 4],
    prerequisites: Mutex<ReplayPrerequisites>,
    pub definitions: watch::Sender<Definitions>,
    pub registered: watch::Sender<Registered>,
    /// Whether a replica that may be answering does not serve the trusted route.
    pub has_earlier_replica: watch::Sender<bool>,
    /// The resourceVersion of the latest change to a window's spec that verdicts go by, or a later one: for the
    /// cluster's windows, and for namespaces' own.
    pub windows_version: watch::Sender<[u64; 2]>,
    pub history: HistoryQueue,
    pub new_targets: NewTargets,
}

#[derive(Default)]
pub struct ReplayPrerequisites {
    pub reach: Reach,
    /// The admission policy that keeps everybody else from writing runs, and its binding.
    has_policy: bool,
    has_binding: bool,
    /// Whether the entries point where nothing is stored.
    is_untrusted: bool,
}

impl SharedIndex {
    pub fn read(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    pub fn write<T>(&self, change: impl FnOnce(&mut Index) -> T) -> T {
        let result = change(&mut self.index.write());
        self.changed.send_replace(());
        result
    }

    /// Whether a verdict may be given from what is known. A replica that is cut off would miss a freeze.
    pub fn is_fresh(&self) -> bool {
        self.freshness.iter().all(|watch| watch.is_fresh()) && !crate::clock::has_jumped()
    }

    pub fn is_deny_only(&self) -> bool {
        self.reach() == Reach::Nobody
    }

    pub fn reach(&self) -> Reach {
        self.prerequisites.lock().reach
    }

    pub fn set_prerequisite(&self, change: impl FnOnce(&mut ReplayPrerequisites)) {
        let mut all = self.prerequisites.lock();
        change(&mut all);
        let blocker = if all.reach == Reach::Nobody {
            Some(ReplayBlocker::DenyOnly)
        } else if !all.has_policy || !all.has_binding {
            Some(ReplayBlocker::PolicyMissing)
        } else {
            all.is_untrusted.then_some(ReplayBlocker::Untrusted)
        };
        self.write(|index| {
            index.replay_blocker = blocker;
            index.acts_only_as_named = all.reach == Reach::Named;
        });
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The first answer that `find` gives before `deadline`.
    pub async fn wait<T>(&self, deadline: Instant, mut find: impl FnMut(&Index) -> Option<T>) -> Option<T> {
        let mut changes = self.changes();
        loop {
            if let Some(found) = find(&self.read()) {
                return Some(found);
            }
            tokio::time::timeout_at(deadline, changes.changed()).await.ok()?.ok()?;
        }
    }
}
