//! The objects that runs change. Each has one value: a Deployment's template, or a ConfigMap's key.

use maint_core::api::Target;
use serde_json::{Value, json};

pub const TARGETS: [&str; 3] = ["api", "db", "web"];
/// The ConfigMaps. The last does not exist at first.
pub const SETTINGS: [&str; 3] = ["shared", "flags", "extra"];

/// The value that lying payloads try to write. No object may ever have it.
pub const SMUGGLED: &str = "smuggled";

pub fn is_workload(name: &str) -> bool {
    TARGETS.contains(&name)
}

pub fn manifest(name: &str, value: &str) -> Value {
    with_value(json!({"metadata": {"name": name, "labels": {"app": name}}}), value)
}

pub fn with_value(mut object: Value, value: &str) -> Value {
    let part = if is_workload(object["metadata"]["name"].as_str().unwrap()) { "spec" } else { "data" };
    object[part]["template"] = value.into();
    object
}

pub fn value_of(object: &Value) -> &str {
    object.get("spec").unwrap_or(&object["data"])["template"].as_str().unwrap()
}

/// `object` once `manager` has changed its value. Whoever applied it keeps its label.
pub fn with_owner(mut object: Value, manager: &str, operation: &str, time: u64) -> Value {
    let part = if object.get("spec").is_some() { "f:spec" } else { "f:data" };
    let mut own =
        json!({"manager": manager, "operation": operation, "time": time, "fieldsV1": {part: {"f:template": {}}}});
    let label = json!({"f:labels": {"f:app": {}}});
    let mut entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let mut applied = entries.find(|entry| entry["operation"] == "Apply").cloned();
    applied.iter_mut().for_each(|entry| entry["fieldsV1"] = json!({"f:metadata": label}));
    if operation == "Apply" {
        own["fieldsV1"]["f:metadata"] = label;
        applied = None;
    }
    object["metadata"]["managedFields"] = applied.into_iter().chain([own]).collect();
    object
}

pub fn target(object: &Value) -> Target {
    let text = |key: &str| object["metadata"][key].as_str().unwrap_or_default().to_owned();
    let kind = if is_workload(&text("name")) {
        ["apps", "Deployment", "deployments"]
    } else {
        ["", "ConfigMap", "configmaps"]
    };
    let [group, kind, resource] = kind.map(str::to_owned);
    let (namespace, labels) = (Some("shop".to_owned()), [("app".to_owned(), text("name"))].into());
    Target { group, version: "v1".into(), kind, resource, namespace, uid: text("uid"), name: text("name"), labels }
}
