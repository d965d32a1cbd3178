//! The windows whose status is right and stays so for a while, which spares working it out at every event.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
};

use super::window_status::Enforcement;
use crate::{
    api::MaintenanceWindow,
    index::{Index, ReplayBlocker},
    policy::{Drain, Policy},
    time::Time,
};

#[derive(Default)]
pub struct SettledWindows {
    /// By name: the version that was right, with how many runs waited, and from when until when.
    windows: HashMap<String, (Arc<MaintenanceWindow>, i32, Range<Time>)>,
    windows_version: u64,
    outside_version: u64,
    drains: BTreeMap<String, Drain>,
    replay_blocker: Option<ReplayBlocker>,
    enforcement: Arc<Enforcement>,
}

impl SettledWindows {
    pub fn forget_if_outdated(&mut self, index: &Index, enforcement: &Arc<Enforcement>) {
        let is_current = self.windows_version == index.windows.version()
            && self.outside_version == index.outside_version
            && self.drains == index.drains
            && self.replay_blocker == index.replay_blocker
            && Arc::ptr_eq(&self.enforcement, enforcement);
        if !is_current {
            *self = Self {
                windows: HashMap::new(),
                windows_version: index.windows.version(),
                outside_version: index.outside_version,
                drains: index.drains.clone(),
                replay_blocker: index.replay_blocker,
                enforcement: enforcement.clone(),
            };
        }
        // A run in progress may have to be given a slot in any window that holds it.
        for entry in index.runs.running() {
            for policy in index.holders(entry).unwrap_or_default().iter() {
                self.windows.remove(&policy.name);
            }
        }
    }

    pub fn insert(&mut self, window: &Arc<MaintenanceWindow>, policy: &Policy, queued: i32, now: Time) {
        let pacing = window.pacing();
        let steady = policy.outlook(now).steady_until;
        if pacing.slots.is_empty() {
            let until = pacing.cooling_until(&policy.pace, now).map_or(steady, |cooled| cooled.min(steady));
            self.windows.insert(policy.name.clone(), (window.clone(), queued, now..until));
        }
    }

    pub fn until(&self, window: &Arc<MaintenanceWindow>, queued: i32, now: Time) -> Option<Time> {
        let (known, waited, time) = self.windows.get(&window.key())?;
        (Arc::ptr_eq(known, window) && *waited == queued && time.contains(&now)).then_some(time.end)
    }
}
