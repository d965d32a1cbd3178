//! The history's pages.

use maint_core::resources::{HistorySpec, MaintenanceHistory};

use super::Cluster;
use crate::failure::{Failure, Result};

impl Cluster {
    /// The pages that are stored in one namespace or in all.
    pub async fn history(&self, namespace: Option<&str>) -> Result<Vec<HistorySpec>> {
        let pages = self.list(&self.scoped::<MaintenanceHistory>(namespace)).await.map_err(|failure| {
            let install = self.kubectl.command("maint install");
            let missing = || Failure::Cluster(format!("{} keeps no history. To install it: {install}", self.label));
            if failure.is_absent() { missing() } else { failure }
        })?;
        Ok(pages.into_iter().map(|page| page.spec).collect())
    }
}
