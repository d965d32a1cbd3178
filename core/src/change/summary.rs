//! A run's change in a few words.

use serde_json::{Value, json};

use super::{
    Difference, Shape,
    difference::{Segment, item_name, sides},
    differences,
    steps::net_differences,
};
use crate::{
    api::Step,
    names::RESTARTED_AT,
    text::{printable, shorten},
};

/// What a step changes. Its JSON shows by itself which lists were merged by key, well enough for display.
pub fn step_differences(step: &Step) -> Vec<Difference> {
    let Some((old, new)) = sides(step) else { return Vec::new() };
    let shape = Shape::from_crd(&guess(&[&old, &new])).unwrap_or_default();
    differences(&old, &new, &shape).into_iter().filter(|difference| !difference.place.is_last_applied()).collect()
}

/// A schema in which every list is keyed by the first of the usual keys that all its items have.
fn guess(values: &[&Value]) -> Value {
    let items: Vec<&Value> = values.iter().filter_map(|value| value.as_array()).flatten().collect();
    if !items.is_empty() {
        let keys = ["mountPath", "containerPort", "port", "name", "type", "ip"];
        let key = keys.into_iter().find(|key| items.iter().all(|item| item.get(key).is_some()));
        let kind = if key.is_some() { "map" } else { "atomic" };
        return json!({
            "type": "array",
            "x-kubernetes-list-type": kind,
            "x-kubernetes-list-map-keys": Vec::from_iter(key),
            "items": guess(&items),
        });
    }
    let mut fields: std::collections::BTreeMap<&String, Vec<&Value>> = Default::default();
    for (name, value) in values.iter().filter_map(|value| value.as_object()).flatten() {
        fields.entry(name).or_default().push(value);
    }
    json!({"properties": fields.into_iter().map(|(name, values)| (name.clone(), guess(&values))).collect::<Value>()})
}

/// `app: nginx:1.26 → 1.27, app: env B`. It goes into Events and audit logs, so it shows the values of images,
/// versions and hosts only.
pub fn summarize(steps: &[Step], shape: &Shape) -> String {
    describe(net_differences(steps, shape), 3)
}

/// [`summarize`] for a step whose kind's schema is not at hand.
pub(crate) fn summarize_step(step: &Step) -> String {
    describe(step_differences(step), 3)
}

/// The first few of some differences in words, and how many more there are.
pub(super) fn describe(mut changes: Vec<Difference>, most: usize) -> String {
    changes.sort_by_key(|difference| !is_field(difference.place.0.last(), &["image"]));
    let mut phrases: Vec<String> = changes.iter().map(phrase).collect();
    phrases.dedup();
    if phrases.len() > most {
        let more = phrases.drain(most..).count();
        phrases.push(format!("{more} more"));
    }
    shorten(&printable(&phrases.join(", ")), 200.max(most * 60))
}

fn is_field(segment: Option<&Segment>, names: &[&str]) -> bool {
    matches!(segment, Some(Segment::Field(name)) if names.contains(&name.as_str()))
}

fn phrase(Difference { place, old, new }: &Difference) -> String {
    let segments = place.0.as_slice();
    let container = segments.windows(2).enumerate().find_map(|(index, pair)| match &pair[1] {
        Segment::Item(key) if is_field(pair.first(), &["containers", "initContainers"]) => {
            Some((index, item_name(key)))
        }
        _ => None,
    });
    let (old, new) = (old.as_ref(), new.as_ref());
    let verb = match (old, new) {
        (None, _) => " added",
        (_, None) => " removed",
        _ => "",
    };
    let moved = old.and_then(Value::as_str).zip(new.and_then(Value::as_str));
    if let Some((index, name)) = container {
        return match (&segments[index + 2..], moved) {
            ([], _) => format!("container {name}{verb}"),
            ([Segment::Field(field)], Some((old, new))) if field == "image" => {
                let says_name = old.rsplit('/').next().is_some_and(|image| image.starts_with(&format!("{name}:")));
                if says_name { image_move(old, new) } else { format!("{name}: {}", image_move(old, new)) }
            }
            ([Segment::Field(field), Segment::Item(key)], _) => format!("{name}: {field} {}{verb}", item_name(key)),
            ([Segment::Field(field), Segment::Item(key), ..], _) => format!("{name}: {field} {}", item_name(key)),
            ([Segment::Field(field), ..], _) => format!("{name}: {field}"),
            _ => format!("container {name}"),
        };
    }
    let hosts = |value: Option<&Value>| {
        let hosts: Vec<&str> = value?.as_array()?.iter().filter_map(|rule| rule["host"].as_str()).collect();
        (!hosts.is_empty()).then(|| hosts.join(" "))
    };
    match (segments.last(), moved, hosts(old).zip(hosts(new))) {
        (last, ..) if is_field(last, &[RESTARTED_AT]) => "restart".to_owned(),
        (last, ..) if is_field(last, &["paused"]) && old == Some(&Value::Bool(true)) => "resume".to_owned(),
        (last, Some((old, new)), _) if is_field(last, &["version", "templateVersion", "templateName", "image"]) => {
            format!("{place}: {old} → {new}")
        }
        (.., Some((old, new))) if old != new => format!("{old} → {new}"),
        _ => format!("{place}{verb}"),
    }
}

/// Leaves the repository out of the new image if it is the same.
fn image_move(old: &str, new: &str) -> String {
    let same = old.rsplit_once(':').zip(new.rsplit_once(':')).filter(|(old, new)| old.0 == new.0);
    format!("{old} → {}", same.map_or(new, |(_, (_, tag))| tag))
}
