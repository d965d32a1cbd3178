//! Turns within one replica.

use std::hash::{BuildHasher, RandomState};

use tokio::sync::{Mutex, MutexGuard};

/// Lets those who write one object go one by one on this replica, instead of undoing each other's compare-and-swap.
pub struct Locks {
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for Locks {
    fn default() -> Self {
        Self { locks: (0..512).map(|_| Mutex::default()).collect(), hasher: RandomState::new() }
    }
}

impl Locks {
    pub async fn lock(&self, key: &str) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(key) as usize % self.locks.len()].lock().await
    }
}
