//! What windows remember about namespaces.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use kube::ResourceExt;

use super::is_older;
use crate::{api::MaintenanceRecord, names::SYSTEM_NAMESPACE};

const MOST_DELETED: usize = 256;

#[derive(Default)]
pub struct Records {
    /// By `namespace/name`.
    by_key: BTreeMap<String, Arc<MaintenanceRecord>>,
    /// The UIDs of the latest to be deleted, so that the late answer to a request brings none of them back.
    deleted: VecDeque<String>,
}

impl Records {
    /// The record of this name that is about `namespace`.
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<MaintenanceRecord>> {
        [namespace, SYSTEM_NAMESPACE].into_iter().find_map(|home| self.by_key.get(&format!("{home}/{name}")))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<MaintenanceRecord>> {
        self.by_key.values()
    }

    /// Takes in an event, or the answer to a request. A listed record is right even if it is older than the known one.
    pub fn put(&mut self, record: MaintenanceRecord, is_listed: bool) {
        let key = format!("{}/{}", record.namespace().unwrap_or_default(), record.name_any());
        let is_outdated = record.uid().is_some_and(|uid| self.deleted.contains(&uid))
            || self.by_key.get(&key).is_some_and(|known| is_older(&record.metadata, &known.metadata));
        let is_in_place =
            [&record.spec.namespace, SYSTEM_NAMESPACE].map(Some).contains(&record.metadata.namespace.as_deref());
        if is_in_place && (is_listed || !is_outdated) {
            self.by_key.insert(key, Arc::new(record));
        }
    }

    /// Forgets the record with this key, unless a later one has its name.
    pub fn delete(&mut self, key: &str, uid: String) {
        if self.by_key.get(key).is_some_and(|known| known.metadata.uid.as_ref() == Some(&uid)) {
            self.by_key.remove(key);
        }
        self.deleted.truncate(MOST_DELETED);
        self.deleted.push_front(uid);
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.by_key.retain(|key, _| keep(key));
    }
}
