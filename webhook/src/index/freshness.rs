//! Whether a watch can still be believed. A quiet watch and a dead one look alike, so these watches are short, and
//! each one that the API server accepts extends the trust.

use std::{sync::Arc, time::Duration};

use kube::Client;
use maint_core::roster::WATCH_TRUSTED_FOR;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::api::observed;

pub const WATCH_SECONDS: u32 = 10;
const TRUST: Duration = Duration::from_secs(WATCH_TRUSTED_FOR.num_seconds() as u64);

/// Until when the watch is believed. None before its first list, and after a gap.
#[derive(Default)]
pub struct WatchFreshness(watch::Sender<Option<Instant>>);

impl WatchFreshness {
    pub fn is_fresh(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }

    /// For a complete list. Nothing else ends a gap: a resumed watch is accepted before it tells what was missed.
    pub fn restore(&self) {
        self.0.send_replace(Some(Instant::now() + TRUST));
    }

    fn extend(&self) {
        if self.is_fresh() {
            self.restore();
        }
    }

    /// Returns once there has been trust and it has run out.
    pub async fn expired(&self) {
        drop(self.0.subscribe().wait_for(Option::is_some).await);
        while let Some(until) = { *self.0.borrow() }.filter(|until| Instant::now() < *until) {
            sleep_until(until).await;
        }
        self.0.send_replace(None);
    }

    /// A client whose successful requests extend the trust. kube's watcher does not tell when it renews a watch.
    pub fn observing(self: Arc<Self>, client: Client) -> Client {
        observed(client, move |_, response| {
            if response.status().is_success() {
                self.extend();
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_renewed_watch_stays_fresh_and_only_a_list_ends_a_gap() {
        let freshness = WatchFreshness::default();
        freshness.extend();
        assert!(!freshness.is_fresh());
        assert!(freshness.expired().now_or_never().is_none(), "a slow first list must not be given up");

        let soon = Some(Instant::now() + TRUST / 2);
        freshness.0.send_replace(soon);
        freshness.extend();
        assert!(*freshness.0.borrow() > soon && freshness.expired().now_or_never().is_none());

        freshness.0.send_replace(Some(Instant::now()));
        freshness.extend();
        assert!(!freshness.is_fresh() && freshness.expired().now_or_never().is_some());
        freshness.restore();
        assert!(freshness.is_fresh());
    }
}
