//! What may be shown of a Secret in a release: its keys, and never a value.

use serde_json::{Map, Value};

use crate::{
    api::{Conflict, Target},
    names::LAST_APPLIED,
};

const HIDDEN: &str = "(hidden)";
/// Shorter values are all over any message, and their absence would give them away.
const SHORTEST_HIDDEN: usize = 3;

pub fn is_secret(target: &Target) -> bool {
    target.group.is_empty() && target.resource == "secrets"
}

/// One side of a change to a Secret, with `placeholder` for every value.
pub(crate) fn keys_only(side: &Value, placeholder: &str) -> Value {
    match side {
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), keys_only(value, placeholder))).collect::<Map<_, _>>().into()
        }
        _ => placeholder.into(),
    }
}

/// The JSON of a Secret, or of a part of one, with `placeholder` for its data. Its labels stay, for selectors.
pub(super) fn without_data(json: &str, placeholder: &str) -> String {
    let Ok(mut secret) = serde_json::from_str::<Value>(json) else { return String::new() };
    let last_applied = format!("/metadata/annotations/{}", LAST_APPLIED.replace('/', "~1"));
    for pointer in ["/data", "/stringData", &last_applied] {
        if let Some(values) = secret.pointer_mut(pointer) {
            *values = keys_only(values, placeholder);
        }
    }
    secret.to_string()
}

/// `message` without the values of `manifest`, if that is a Secret. The API server quotes what it cannot parse.
pub fn hide_values(message: &str, manifest: &Value) -> String {
    if manifest["kind"] != "Secret" {
        return message.to_owned();
    }
    let lines = lines_to_hide([&manifest["data"], &manifest["stringData"]]);
    lines.iter().fold(message.to_owned(), |message, line| message.replace(line, HIDDEN))
}

/// Every line in `values`, each before those that it may contain.
pub(super) fn lines_to_hide(values: [&Value; 2]) -> Vec<String> {
    let mut lines = Vec::new();
    values.into_iter().for_each(|value| collect_values(value, &mut lines));
    lines.retain(|line| line.len() >= SHORTEST_HIDDEN);
    lines.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    lines.dedup();
    lines
}

fn collect_values(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => fields.values().for_each(|value| collect_values(value, found)),
        Value::Array(items) => items.iter().for_each(|value| collect_values(value, found)),
        Value::String(text) => found.extend(text.lines().map(|line| line.trim().to_owned())),
        other => found.push(other.to_string()),
    }
}

/// `conflict` without its values, if it is one in a Secret.
pub(crate) fn hidden_conflict(target: &Target, conflict: Conflict) -> Conflict {
    if is_secret(target) {
        return Conflict { old: HIDDEN.into(), queued: HIDDEN.into(), live: HIDDEN.into(), ..conflict };
    }
    conflict
}
