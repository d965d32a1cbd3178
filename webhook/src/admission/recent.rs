//! The API server's answers about rights, kept for a moment so that a burst of requests asks once.

use std::{collections::HashMap, hash::Hash, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const BELIEVED_FOR: Duration = Duration::from_secs(5);

pub struct Recent<K, V>(Mutex<HashMap<K, (Instant, V)>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Copy> Recent<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.lock().get(key).filter(|(at, _)| at.elapsed() < BELIEVED_FOR).map(|(_, answer)| *answer)
    }

    pub fn count(&self) -> usize {
        self.0.lock().values().filter(|(at, _)| at.elapsed() < BELIEVED_FOR).count()
    }

    pub fn put(&self, key: K, answer: V) {
        let mut known = self.0.lock();
        known.retain(|_, (at, _)| at.elapsed() < BELIEVED_FOR);
        known.insert(key, (Instant::now(), answer));
    }
}
