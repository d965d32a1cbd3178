//! Promise 6: a replay leaves what its author's requests would have, and what was taken back never ships.

mod differential;
mod faults;
mod fidelity;
mod identity;
mod next_command;
pub mod races;

use maint_tests::{Team, deployment, eventually};
use serde_json::{Value, json};

fn env(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "value": "1"})).collect()
}

fn web(image: &str, names: &[&str]) -> Value {
    deployment("web", &json!({"image": image, "env": (!names.is_empty()).then(|| env(names))}))
}

fn admin_exempt() -> Value {
    json!({"exempt": {"users": ["admin"]}})
}

fn says(status: &Value, text: &str) -> bool {
    status["message"].as_str().is_some_and(|message| message.contains(text))
}

/// The run that our denial of a request names.
fn queued_run(message: &str) -> String {
    let run = message.split_once("The change is queued as run ").and_then(|(_, rest)| rest.split_once(". "));
    run.unwrap_or_else(|| panic!("not queued: {message}")).0.to_owned()
}

/// Waits until every run in the namespace has ended, and gives them.
fn await_all(team: &Team) -> Vec<Value> {
    eventually("the runs to end", || {
        Some(team.runs()).filter(|runs| runs.iter().all(|run| run["status"]["outcome"].is_string()))
    })
}

/// Who owns what of an object's spec: each manager and operation, with the paths of its fields.
fn owners(object: &Value) -> std::collections::BTreeMap<String, Vec<String>> {
    fn paths(fields: &Value, at: String, found: &mut Vec<String>) {
        match fields.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => fields.iter().for_each(|(name, within)| paths(within, format!("{at}/{name}"), found)),
            None => found.push(at.trim_end_matches("/.").to_owned()),
        }
    }
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let of_spec = entries.filter(|entry| entry["fieldsV1"]["f:spec"].is_object()).map(|entry| {
        let mut found = Vec::new();
        paths(&entry["fieldsV1"]["f:spec"], String::new(), &mut found);
        (format!("{} {} {}", entry["manager"], entry["operation"], entry["subresource"]), found)
    });
    of_spec.collect()
}
