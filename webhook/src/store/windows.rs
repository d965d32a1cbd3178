//! The status of windows, and the slots in it.

use std::sync::Arc;

use maint_core::{
    api::{MaintenanceWindow, NamespacedMaintenanceWindow, pacing::Wait, split_window_key},
    api_error::{ApiError, ErrorKind},
    policy::Policy,
    queue::schedule::slots::{
        Claim, {self},
    },
};

use super::Store;
use crate::{
    api::{ApiResult, optional},
    clock::now,
    metrics::Failure,
};

/// How often a window's record is tried while others keep writing it.
const TRIES: usize = 20;

impl Store {
    /// `key` is `NAME` or `NAMESPACE/NAME`.
    pub async fn get_window(&self, key: &str) -> ApiResult<MaintenanceWindow> {
        Ok(match split_window_key(key) {
            (None, name) => self.get::<MaintenanceWindow>(None, name).await?.into_window().0,
            (namespace, name) => self.get::<NamespacedMaintenanceWindow>(namespace, name).await?.into_window().0,
        })
    }

    /// Writes the status that `window` has, over this very version of it.
    pub async fn put_window_status(&self, window: &MaintenanceWindow) -> ApiResult<()> {
        let (stored, _) = if window.metadata.namespace.is_some() {
            self.put_status(&NamespacedMaintenanceWindow(window.clone()), &window.status).await?.into_window()
        } else {
            self.put_status(window, &window.status).await?.into_window()
        };
        self.index.write(|index| index.windows.refresh(stored));
        Ok(())
    }

    /// Takes a slot in one window, or says what keeps the claim out.
    pub async fn take_slot(&self, policy: &Policy, claim: &Claim) -> ApiResult<Option<Wait>> {
        self.change_window(policy, |window| slots::take(window, policy, claim, &self.index.read(), now())).await
    }

    /// Gives back a direct change's reservation. If that fails, the controller frees it a little later.
    pub async fn release_slots(&self, windows: &[Arc<Policy>], id: &str) {
        for policy in windows {
            let without = |window: &MaintenanceWindow| slots::give_back(window, policy, id, now()).ok_or(Wait::Slot);
            if let Err(error) = self.change_window(policy, without).await {
                Failure::ReleaseSlot.report(format!("window {}: {error}", policy.name));
            }
        }
    }

    /// Writes what `change` makes of the window, unless it gives a reason not to. A window that is gone has no room.
    pub async fn change_window(
        &self,
        policy: &Policy,
        change: impl Fn(&MaintenanceWindow) -> Result<MaintenanceWindow, Wait>,
    ) -> ApiResult<Option<Wait>> {
        let _turn = self.window_turns.lock(&policy.name).await;
        let mut known = self.index.read().windows.get(&policy.name).cloned();
        for _ in 0..TRIES {
            let changed = match known.as_deref().map_or(Err(Wait::Edited), &change) {
                Ok(changed) => changed,
                Err(wait) => return Ok(Some(wait)),
            };
            match self.put_window_status(&changed).await {
                Err(error) if error.is_stale() => {
                    known = optional(self.get_window(&policy.name).await)?.map(Arc::new);
                }
                result => return result.map(|()| None),
            }
        }
        Err(ApiError::new(ErrorKind::Unavailable, &format!("the status of window {} keeps changing", policy.name)))
    }
}
