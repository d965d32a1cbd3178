//! Release 0.1 wrote as the field manager `kubectl-maint`. Flux takes over every manager whose name starts with
//! `kubectl` and drops its fields, so those fields move to the present name.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::{
    Api, Resource,
    api::{ObjectMeta, Patch},
};
use maint_core::names::FIELD_MANAGER;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ATTEMPTS, Cluster, patch_params};
use crate::failure::{ErrorKind, Result};

const FORMER_MANAGER: &str = "kubectl-maint";

/// The object's `managedFields` with the former manager's fields as ours. None if it has no such fields.
pub fn adopted(metadata: &ObjectMeta) -> Option<Vec<ManagedFieldsEntry>> {
    let is_former = |entry: &ManagedFieldsEntry| entry.manager.as_deref() == Some(FORMER_MANAGER);
    let (former, mut entries): (Vec<_>, Vec<_>) = metadata.managed_fields.clone()?.into_iter().partition(is_former);
    if former.is_empty() {
        return None;
    }
    for old in former {
        let renamed = ManagedFieldsEntry { manager: Some(FIELD_MANAGER.into()), ..old };
        let same = entries.iter_mut().find(|entry| identity(entry) == identity(&renamed));
        match same.and_then(|entry| entry.fields_v1.as_mut()).zip(renamed.fields_v1.as_ref()) {
            Some((ours, theirs)) => unite(&mut ours.0, &theirs.0),
            None => entries.push(renamed),
        }
    }
    Some(entries)
}

/// The API server keeps one entry for each of these.
fn identity(entry: &ManagedFieldsEntry) -> [&Option<String>; 4] {
    [&entry.manager, &entry.operation, &entry.api_version, &entry.subresource]
}

fn unite(fields: &mut Value, more: &Value) {
    let Some((fields, more)) = fields.as_object_mut().zip(more.as_object()) else { return };
    for (key, below) in more {
        unite(fields.entry(key).or_insert(json!({})), below);
    }
}

impl Cluster {
    /// Takes over the former manager's fields of one object, if it exists and has any.
    pub async fn adopt_fields<K>(&self, api: &Api<K>, name: &str) -> Result<()>
    where
        K: Resource + Clone + DeserializeOwned + std::fmt::Debug,
    {
        let mut written = Ok(());
        for _ in 0..ATTEMPTS {
            let Some(live) = self.find(api.get_metadata(name)).await? else { return Ok(()) };
            let Some(entries) = adopted(&live.metadata) else { return Ok(()) };
            let metadata = json!({"resourceVersion": live.metadata.resource_version, "managedFields": entries});
            let patch = Patch::Merge(json!({"metadata": metadata}));
            written = self.call(api.patch_metadata(name, &patch_params(false), &patch)).await.map(drop);
            if !written.as_ref().is_err_and(|failure| failure.is(ErrorKind::Conflict)) {
                break;
            }
        }
        written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_names_become_one_entry_with_the_fields_of_both() {
        let entry = |manager, spec| json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": spec}});
        let flux = entry("kustomize-controller", json!({"f:schedule": {}}));
        let adopt = |entries| adopted(&serde_json::from_value(json!({"managedFields": entries})).unwrap());
        let before = json!([
            entry(FORMER_MANAGER, json!({"f:freezes": {}})),
            flux,
            entry(FIELD_MANAGER, json!({"f:match": {}}))
        ]);
        let after = json!([flux, entry(FIELD_MANAGER, json!({"f:freezes": {}, "f:match": {}}))]);
        assert_eq!(json!(adopt(before)), after);
        assert_eq!(adopt(after), None);
    }
}
