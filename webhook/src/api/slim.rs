//! Our own resources, read without the metadata that users can inflate and nothing here looks at.

use std::{borrow::Cow, collections::BTreeMap, marker::PhantomData};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::Resource;
use maint_core::{
    api::{MaintenanceWindow, WindowSpec, WindowStatus},
    problem::Problem,
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};

/// A `K` whose spec and status are still untyped, so that one which does not fit our types spoils no list.
#[derive(Clone, Debug, Deserialize)]
pub struct Slim<K> {
    #[serde(deserialize_with = "slim_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
    #[serde(skip)]
    kind: PhantomData<K>,
}

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wanted {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        annotations: Option<BTreeMap<String, String>>,
    }
    let mut wanted = Wanted::deserialize(deserializer)?;
    wanted.annotations.iter_mut().for_each(|all| all.retain(|name, _| name.starts_with(maint_core::names::GROUP)));
    Ok(ObjectMeta {
        name: wanted.name,
        namespace: wanted.namespace,
        uid: wanted.uid,
        resource_version: wanted.resource_version,
        generation: wanted.generation,
        creation_timestamp: wanted.creation_timestamp,
        deletion_timestamp: wanted.deletion_timestamp,
        annotations: wanted.annotations,
        ..ObjectMeta::default()
    })
}

impl<K: Resource<DynamicType = ()> + DeserializeOwned> Slim<K> {
    pub fn parse(self) -> serde_json::Result<K> {
        let mut object = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": self.metadata});
        object["spec"] = self.spec;
        object["status"] = self.status;
        serde_json::from_value(object)
    }
}

impl<K> Slim<K> {
    /// The window of either kind, and the problem if its spec does not fit our types. Then only its `match` is
    /// kept, if that does.
    pub fn into_window(self) -> (MaintenanceWindow, Option<Problem>) {
        let (spec, problem) = match WindowSpec::deserialize(&self.spec) {
            Ok(spec) => (spec, None),
            Err(error) => {
                let matches = Deserialize::deserialize(&self.spec["match"]).unwrap_or_default();
                (WindowSpec { matches, ..WindowSpec::default() }, Some(Problem::new("spec", error)))
            }
        };
        // A later version may write a value that this one does not know. That must not cost the slots.
        let status = Deserialize::deserialize(&self.status).unwrap_or_else(|_| {
            let mut fields = self.status.as_object()?.clone();
            fields.retain(|name, value| WindowStatus::deserialize(json!({name: value})).is_ok());
            WindowStatus::deserialize(Value::Object(fields)).ok()
        });
        (MaintenanceWindow { metadata: self.metadata, spec, status }, problem)
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Slim<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(_: &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group(_: &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_only_a_later_version_knows_leaves_the_slots_readable() {
        let status = json!({"state": "Napping", "pacing": {"slots": [{"id": "a", "since": "2027-01-01T00:00:00Z"}]}});
        let stored: Slim<MaintenanceWindow> =
            serde_json::from_value(json!({"metadata": {}, "status": status})).unwrap();

        assert!(stored.into_window().0.pacing().holds("a"));
    }
}
