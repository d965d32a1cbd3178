//! Whether every replica has seen an edit. The leader confirms only for itself.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use maint_core::{api::MaintenanceWindow, names::SYSTEM_NAMESPACE, roster};
use tokio::time::{Instant, sleep};

use super::Cluster;
use crate::failure::Result;

const POLL: Duration = Duration::from_millis(50);

impl Cluster {
    /// Waits until no replica can give a verdict without `written`. Gives those that still may when time is up.
    pub async fn await_replicas(&self, written: &MaintenanceWindow) -> Result<Vec<String>> {
        let version = written.resource_version().and_then(|version| version.parse().ok()).unwrap_or_default();
        // A silent replica counts as gone only at another's next renewal.
        let limit = (roster::SILENT_FOR + roster::RENEW_EVERY * 2).to_std().unwrap_or_default();
        let start = Instant::now();
        loop {
            let lease = self.find(self.within::<Lease>(SYSTEM_NAMESPACE).get(roster::LEASE)).await?;
            let lagging = lease
                .map(|lease| roster::lagging(lease.annotations(), version, written.metadata.namespace.is_some()))
                .unwrap_or_default();
            if lagging.is_empty() || start.elapsed() > limit {
                return Ok(lagging);
            }
            if start.elapsed() > Duration::from_secs(1) {
                self.warn(format!("waiting for replica {}, which has not seen the edit yet", lagging.join(", ")));
            }
            sleep(POLL.max(start.elapsed() / 20)).await;
        }
    }
}
