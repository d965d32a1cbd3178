//! Which windows hold a run.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    policy::{Catalog, Guard, Policy, WhenClosed},
    resources::{Labels, MaintenanceRun},
    review::Review,
};

/// The windows that guard the change from `old` to `new` as `run`'s author would make it.
pub fn guards_between(
    catalog: &Catalog,
    run: &MaintenanceRun,
    old: &Value,
    new: &Value,
    labels: &Labels,
) -> Vec<Guard> {
    let body = Review::body(&run.spec.target, &run.spec.author, Some(old), Some(new));
    Review::parse(&body).map(|review| catalog.guards(&review, labels)).unwrap_or_default()
}

/// The windows that guard a run, going by what it stores. Without readable steps, all that cover its target.
pub fn guards_of(catalog: &Catalog, run: &MaintenanceRun, namespace_labels: &Labels) -> Vec<Guard> {
    let spec = &run.spec;
    let labelled = |text: &str| {
        let mut object: serde_json::Map<String, Value> = serde_json::from_str(text).ok()?;
        let metadata = object.entry("metadata").or_insert(serde_json::json!({})).as_object_mut()?;
        let changed = metadata.get("labels").and_then(Value::as_object).cloned().unwrap_or_default();
        let all = spec.target.labels.iter().map(|(key, value)| (key.clone(), value.as_str().into())).chain(changed);
        metadata.insert("labels".into(), all.collect());
        Some(Value::Object(object))
    };
    let sides: Option<Vec<_>> = spec.steps.iter().map(|step| labelled(&step.old).zip(labelled(&step.new))).collect();
    let mut guards = match sides.filter(|sides| !sides.is_empty()) {
        Some(sides) => {
            sides.iter().flat_map(|(old, new)| guards_between(catalog, run, old, new, namespace_labels)).collect()
        }
        None => catalog.covering(&spec.target, &spec.author, namespace_labels),
    };
    guards.sort_by(|a, b| a.policy.name.cmp(&b.policy.name));
    guards.dedup_by(|a, b| a.policy.name == b.policy.name);
    guards
}

/// The windows in which `run` needs a slot. None once no window that queued it guards it any longer, so that
/// deleting a window never fires its queue through another one.
pub fn holders(run: &MaintenanceRun, guards: Vec<Guard>) -> Vec<Arc<Policy>> {
    let queued_it = |policy: &Policy| run.spec.windows.contains(&policy.name);
    if !guards.iter().any(|guard| queued_it(&guard.policy)) {
        return Vec::new();
    }
    let policies = guards.into_iter().map(|guard| guard.policy);
    policies.filter(|policy| policy.when_closed != WhenClosed::Warn || queued_it(policy)).collect()
}
