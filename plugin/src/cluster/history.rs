//! The history's pages.

use maint_core::api::{HistorySpec, MaintenanceHistory};

use super::Cluster;
use crate::failure::Result;

impl Cluster {
    /// The pages that are stored in one namespace or in all.
    pub async fn history(&self, namespace: Option<&str>) -> Result<Vec<HistorySpec>> {
        let pages = self
            .list(&self.scoped::<MaintenanceHistory>(namespace))
            .await
            .map_err(|failure| self.or_not_installed(failure))?;
        Ok(pages.into_iter().map(|page| page.spec).collect())
    }
}
