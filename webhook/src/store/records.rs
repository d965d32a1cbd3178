//! Records.

use std::sync::Arc;

use kube::{
    ResourceExt,
    api::{DeleteParams, Preconditions},
};
use maint_core::{
    api::MaintenanceRecord,
    api_error::{ApiError, ErrorKind},
    names::SYSTEM_NAMESPACE,
};

use super::{Store, collection};
use crate::api::{ApiResult, Slim, optional};
impl Store {
    /// The record of this name that is about `namespace`, as it is stored now. The index takes it in.
    pub async fn read_record(&self, namespace: &str, name: &str) -> ApiResult<Option<Arc<MaintenanceRecord>>> {
        let known = self.index.read().records.get(namespace, name).cloned();
        let home = known.as_ref().and_then(|known| known.metadata.namespace.as_deref()).unwrap_or(namespace);
        match optional(self.get(Some(home), name).await)? {
            Some(found) => self.remember_record(found)?,
            None => known.iter().for_each(|known| self.forget_record(known)),
        }
        Ok(self.index.read().records.get(namespace, name).cloned())
    }

    /// Creates a record that has no UID yet, or else replaces this very version of it.
    pub async fn put_record(&self, mut record: MaintenanceRecord) -> ApiResult<()> {
        if record.metadata.uid.is_some() {
            return self.remember_record(self.put_spec(&record, &record.spec).await?);
        }
        let created = match self.create(&record).await {
            // Its namespace is still to be made, is being deleted, or has a quota.
            Err(error) if error.is_refusal() || error.kind == ErrorKind::NotFound => {
                record.metadata.namespace = Some(SYSTEM_NAMESPACE.into());
                self.create(&record).await
            }
            created => created,
        };
        self.remember_record(created?)
    }

    /// Stores `record` in the place of whatever has its name.
    pub async fn overwrite_record(&self, mut record: MaintenanceRecord) -> ApiResult<()> {
        match self.put_record(record.clone()).await {
            Err(error) if error.is_stale() => {
                let stored = self.read_record(&record.spec.namespace, &record.name_any()).await?;
                record.metadata = stored.map_or(record.metadata, |stored| stored.metadata.clone());
                self.put_record(record).await
            }
            result => result,
        }
    }

    /// Deletes this very version of `record`.
    pub async fn delete_record(&self, record: &MaintenanceRecord) -> ApiResult<()> {
        let preconditions = Some(Preconditions { uid: record.uid(), resource_version: record.resource_version() });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        optional(self.send::<MaintenanceRecord>(collection(record).delete(&record.name_any(), &params)).await)?;
        self.forget_record(record);
        Ok(())
    }

    fn remember_record(&self, stored: Slim<MaintenanceRecord>) -> ApiResult<()> {
        let unreadable = |error| ApiError::new(ErrorKind::Unknown, &format!("a record cannot be read: {error}"));
        let record = stored.parse().map_err(unreadable)?;
        self.index.write(|index| index.records.put(record, false));
        Ok(())
    }

    fn forget_record(&self, record: &MaintenanceRecord) {
        let key = format!("{}/{}", record.namespace().unwrap_or_default(), record.name_any());
        self.index.write(|index| index.records.delete(&key, record.uid().unwrap_or_default()));
    }
}
