//! The windows, each with its policy.

use std::{collections::BTreeMap, sync::Arc};

use super::{essentials, is_older};
use crate::{
    api::{MaintenanceWindow, WindowSpec, pacing::Pacing},
    policy::{Catalog, Policy},
    time::Time,
};

#[derive(Default)]
pub struct Windows {
    by_name: BTreeMap<String, (Arc<MaintenanceWindow>, Arc<Policy>)>,
    catalog: Arc<Catalog>,
    is_stale: bool,
    version: u64,
    cluster_version: u64,
    /// The windows whose status does not tell yet that etcd has been restored, and when that was seen.
    restored: BTreeMap<String, Time>,
}

impl Windows {
    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// Rises with each new catalog.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Rises only when one of the cluster's windows has changed. No team can make it rise.
    pub fn cluster_version(&self) -> u64 {
        self.cluster_version
    }

    /// The window's metadata and status. Its spec is in the policy.
    pub fn get(&self, name: &str) -> Option<&Arc<MaintenanceWindow>> {
        self.by_name.get(name).map(|(window, _)| window)
    }

    pub fn pacing(&self, name: &str) -> Pacing {
        self.get(name).map(|window| window.pacing()).unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<MaintenanceWindow>, &Arc<Policy>)> {
        self.by_name.values().map(|(window, policy)| (window, policy))
    }

    /// Whether the window is left out because its namespace has too many.
    pub fn is_surplus(&self, policy: &Policy) -> bool {
        !self.is_stale && self.catalog.get(&policy.name).is_none()
    }

    /// The policy of this very generation of the window, if it has been read before.
    pub fn known_policy(&self, window: &MaintenanceWindow) -> Option<Arc<Policy>> {
        let (known, policy) = self.by_name.get(&window.key())?;
        (known.metadata.uid == window.metadata.uid && Some(policy.generation) == window.metadata.generation)
            .then(|| policy.clone())
    }

    pub fn put(&mut self, mut window: MaintenanceWindow, policy: Arc<Policy>, is_listed: bool) {
        let known = self.by_name.get(&policy.name);
        if is_listed || !known.is_some_and(|(known, _)| is_older(&window.metadata, &known.metadata)) {
            self.is_stale |= !known.is_some_and(|(_, known)| Arc::ptr_eq(known, &policy));
            if is_halted_by_restore(&window) {
                self.restored.remove(&policy.name);
            }
            policy.note_status(&window);
            window.metadata = essentials(window.metadata);
            window.spec = WindowSpec::default();
            self.by_name.insert(policy.name.clone(), (Arc::new(window), policy));
        }
    }

    /// Halts every queue, since runs that have shipped or were cancelled may be Queued again.
    pub fn note_restore(&mut self, now: Time) {
        for (name, (window, _)) in &mut self.by_name {
            if !is_halted_by_restore(window) {
                self.restored.entry(name.clone()).or_insert(now);
                // The scheduler looks again only at a window that is new to it.
                *window = Arc::new(MaintenanceWindow::clone(window));
            }
        }
    }

    pub(crate) fn restored_at(&self, name: &str) -> Option<Time> {
        self.restored.get(name).copied()
    }

    /// Takes in the answer to one of our own writes. A new generation is left to the watch.
    pub fn refresh(&mut self, window: MaintenanceWindow) {
        if let Some(policy) = self.known_policy(&window) {
            self.put(window, policy, false);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        let before = self.by_name.len();
        self.by_name.retain(|name, _| keep(name));
        self.restored.retain(|name, _| keep(name));
        self.is_stale |= before != self.by_name.len();
    }

    /// Makes a new catalog if a policy has come, gone or changed.
    pub fn publish(&mut self) {
        if std::mem::take(&mut self.is_stale) {
            let of_cluster = |catalog: &Catalog| -> Vec<*const Policy> {
                catalog.policies().iter().filter(|policy| policy.namespace().is_none()).map(Arc::as_ptr).collect()
            };
            let catalog = Arc::new(Catalog::new(self.by_name.values().map(|(_, policy)| policy.clone())));
            self.cluster_version += u64::from(of_cluster(&catalog) != of_cluster(&self.catalog));
            self.catalog = catalog;
            self.version += 1;
        }
    }
}

fn is_halted_by_restore(window: &MaintenanceWindow) -> bool {
    window.status.iter().flat_map(|status| &status.pacing.failure).any(|failure| failure.is_restore())
}
