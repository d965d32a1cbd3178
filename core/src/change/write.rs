//! The requests that the controller sends to a target.

use serde_json::{Map, Value};

use super::{
    Shape,
    annotations::{annotate, annotation, keep_nudge, set_metadata, set_queued},
    difference::sides,
    merge, ownership,
};
use crate::{
    api::{MaintenanceRun, Method, Step},
    names::{FIELD_MANAGER, QUEUED_MARK, RECEIPT_MARK},
};

/// One write. Each carries the target's UID and resourceVersion, so it lands on the version that was read or not at
/// all.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// A forced server-side apply.
    Apply { manager: String, manifest: Value },
    /// A JSON merge patch, and the whole object for authors who may update but not patch.
    Update { manager: String, patch: Value, object: Value },
}

impl Write {
    /// Turns `live` into `merged`, with the receipt.
    pub fn replay(run: &MaintenanceRun, live: &Value, mut merged: Value, shape: &Shape) -> Self {
        let steps = run.spec.steps.as_slice();
        if let [step] = steps
            && let Some(mut manifest) = exact_manifest(step, live, &merged, shape)
        {
            annotate(&mut manifest, RECEIPT_MARK, Some(run.uid()));
            for name in ["name", "namespace", "uid", "resourceVersion"] {
                set_metadata(&mut manifest, name, live["metadata"][name].clone());
            }
            if let Some(top) = manifest.as_object_mut() {
                top.extend(["apiVersion", "kind"].map(|name| (name.to_owned(), live[name].clone())));
            }
            return Self::Apply { manager: step.manager.clone(), manifest };
        }
        annotate(&mut merged, RECEIPT_MARK, Some(run.uid()));
        if annotation(live, QUEUED_MARK) == Some(run.name()) {
            set_queued(&mut merged, None);
        }
        keep_nudge(live, &mut merged);
        Self::update(steps.last().map_or(FIELD_MANAGER, |step| &step.manager), live, merged)
    }

    /// Turns `live` into `merged`, with no receipt.
    pub fn merged(manager: &str, live: &Value, mut merged: Value) -> Self {
        keep_nudge(live, &mut merged);
        Self::update(manager, live, merged)
    }

    pub(crate) fn changes(&self, live: &Value) -> bool {
        !matches!(self, Self::Update { object, .. } if object == live)
    }

    /// Sets `managedFields` and nothing else.
    pub fn ownership(live: &Value, managed_fields: Value) -> Self {
        let mut object = live.clone();
        set_metadata(&mut object, "managedFields", managed_fields);
        Self::update(FIELD_MANAGER, live, object)
    }

    pub(super) fn update(manager: &str, live: &Value, object: Value) -> Self {
        let mut patch = merge_patch(live, &object);
        for name in ["uid", "resourceVersion"] {
            set_metadata(&mut patch, name, live["metadata"][name].clone());
        }
        Self::Update { manager: manager.to_owned(), patch, object }
    }
}

/// The manifest with which a server-side apply gives `merged` and the same owners as the author's would have. None
/// if there is none: a zero that the API server omits cannot be named again, and a migration takes several writes.
fn exact_manifest(step: &Step, live: &Value, merged: &Value, shape: &Shape) -> Option<Value> {
    let (fields, (old, new)) = (ownership::applied(step, live), sides(step)?);
    let is_exact = step.method == Method::ServerSideApply
        && step.migrated.is_empty()
        // The API server would copy this manifest, resourceVersion and receipt included, into that annotation.
        && (step.manager != "kubectl" || ownership::last_applied(live).is_none())
        && fields.within(merged, shape) == fields
        && merge(&old, &new, merged, shape).1.is_empty();
    is_exact.then(|| fields.extract(merged, shape))
}

/// The JSON merge patch (RFC 7396) from one value to another.
fn merge_patch(from: &Value, to: &Value) -> Value {
    let Some((from, to)) = from.as_object().zip(to.as_object()) else { return to.clone() };
    let mut patch: Map<String, Value> =
        from.keys().filter(|k| !to.contains_key(*k)).map(|k| (k.clone(), Value::Null)).collect();
    for (name, value) in to.iter().filter(|(name, value)| from.get(*name) != Some(value)) {
        patch.insert(name.clone(), merge_patch(from.get(name).unwrap_or(&Value::Null), value));
    }
    patch.into()
}
