//! Where two versions of an object differ.

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use serde_json::{Map, Value};

use super::Shape;
use crate::api::Step;

/// A place in an object, with list items named by their keys: `spec.containers[app].image`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place(pub(super) Vec<Segment>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Segment {
    Field(String),
    Item(Value),
    /// The order of a keyed list's items.
    Order,
}

/// One value that differs. None means absent.
#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    pub place: Place,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

impl Place {
    pub(super) fn then(&self, turn: Segment) -> Self {
        Self(self.0.iter().cloned().chain([turn]).collect())
    }

    pub(super) fn last_applied() -> Self {
        Self(["metadata", "annotations", crate::names::LAST_APPLIED].map(|name| Segment::Field(name.into())).into())
    }

    /// Whether `other` is this place or lies inside it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    pub(super) fn is_field(&self, names: &[&str]) -> bool {
        matches!(self.0.last(), Some(Segment::Field(name)) if names.contains(&name.as_str()))
    }

    pub(crate) fn is_replicas(&self) -> bool {
        self.0.len() == 2 && self.is_field(&["replicas"])
    }

    /// Whether this is the annotation that `kubectl rollout restart` sets.
    pub fn is_restart(&self) -> bool {
        self.is_field(&[crate::names::RESTARTED_AT])
    }

    /// Whether a manifest has a value here.
    pub(super) fn is_in(&self, manifest: &Value) -> bool {
        let found = self.0.iter().try_fold(manifest, |value, turn| match turn {
            Segment::Field(name) => value.get(name),
            Segment::Item(key) => manifest_item(value, key.get(0).unwrap_or(key)),
            Segment::Order => Some(value),
        });
        found.is_some()
    }

    /// Whether this is the annotation in which client-side apply repeats the whole manifest.
    pub fn is_last_applied(&self) -> bool {
        self.is_field(&[crate::names::LAST_APPLIED])
    }
}

/// The item of a manifest's list that has `key`. A manifest may leave out a part of the key that has a default.
pub(super) fn manifest_item<'a>(list: &'a Value, key: &Value) -> Option<&'a Value> {
    let has_key = |item: &&Value| match key.as_object() {
        Some(fields) => fields.iter().all(|(name, value)| item.get(name).is_none_or(|own| own == value)),
        None => *item == key,
    };
    list.as_array()?.iter().find(has_key)
}

/// `app` for `{"name": "app"}`, and `80/TCP` for a port.
pub(super) fn item_name(key: &Value) -> String {
    match key {
        Value::String(text) => text.clone(),
        Value::Object(fields) => fields.values().map(item_name).collect::<Vec<_>>().join("/"),
        Value::Array(repeated) => repeated.iter().map(item_name).collect::<Vec<_>>().join("#"),
        other => other.to_string(),
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, turn)| match turn {
            Segment::Field(name) if name.contains(['.', '/']) => write!(f, "[{name:?}]"),
            Segment::Field(name) => write!(f, "{}{name}", if index == 0 { "" } else { "." }),
            Segment::Item(key) => write!(f, "[{}]", item_name(key)),
            Segment::Order => f.write_str(" (order)"),
        })
    }
}

pub(super) type Items<'a> = [(Value, &'a Value)];

pub(super) fn by_key<'a, 'b>(items: &'b Items<'a>) -> HashMap<&'b Value, &'a Value> {
    items.iter().map(|(key, item)| (key, *item)).collect()
}

/// The keys of `items` that `keep` lets through, in order.
pub(super) fn order<'b>(items: &'b Items, keep: impl Fn(&Value) -> bool) -> Vec<&'b Value> {
    items.iter().map(|(key, _)| key).filter(|key| keep(key)).collect()
}

pub(super) fn listed(keys: &[&Value]) -> Value {
    keys.iter().map(|key| item_name(key)).collect()
}

/// The fields of an object. A map that is absent has none.
pub(super) fn fields<'a>(value: Option<&'a Value>, shape: &Shape) -> Option<&'a Map<String, Value>> {
    static EMPTY: std::sync::LazyLock<Map<String, Value>> = std::sync::LazyLock::new(Map::new);
    value.map_or((shape.is_collection() && !shape.is_keyed()).then_some(&*EMPTY), Value::as_object)
}

/// The smallest values that differ.
pub fn differences(old: &Value, new: &Value, shape: &Shape) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(Some(old), Some(new), shape, Place::default(), &mut found);
    found
}

fn compare(old: Option<&Value>, new: Option<&Value>, shape: &Shape, place: Place, found: &mut Vec<Difference>) {
    if old == new {
    } else if let Some((old, new)) = fields(old, shape).zip(fields(new, shape)) {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            compare(old.get(name), new.get(name), shape.field(name), place.then(Segment::Field(name.clone())), found);
        }
    } else if let Some((old, new)) = shape.keyed(old).zip(shape.keyed(new)) {
        let (before, after) = (by_key(&old), by_key(&new));
        for key in order(&old, |_| true).into_iter().chain(order(&new, |key| !before.contains_key(key))) {
            let item = place.then(Segment::Item(key.clone()));
            compare(before.get(key).copied(), after.get(key).copied(), shape.item(), item, found);
        }
        let (was, is) = (order(&old, |key| after.contains_key(key)), order(&new, |key| before.contains_key(key)));
        if was != is {
            found.push(Difference {
                place: place.then(Segment::Order),
                old: Some(listed(&was)),
                new: Some(listed(&is)),
            });
        }
    } else {
        found.push(Difference { place, old: old.cloned(), new: new.cloned() });
    }
}

/// Both versions without what they have in common. The other items of a changed list stay as bare keys, for the order.
pub fn prune(old: &Value, new: &Value, shape: &Shape) -> (Value, Value) {
    (without_common(old, new, shape), without_common(new, old, shape))
}

fn without_common(value: &Value, other: &Value, shape: &Shape) -> Value {
    if let Some((fields, others)) = value.as_object().zip(other.as_object()) {
        let keep = |(name, field): (&String, &Value)| match others.get(name) {
            Some(other) if other == field => None,
            Some(other) => Some((name.clone(), without_common(field, other, shape.field(name)))),
            None => Some((name.clone(), field.clone())),
        };
        return fields.iter().filter_map(keep).collect();
    }
    let Some((items, others)) = shape.keyed(Some(value)).zip(shape.keyed(Some(other))) else { return value.clone() };
    let others = by_key(&others);
    let keep = |(key, item): &(Value, &Value)| {
        let mut kept = others.get(key).map_or((*item).clone(), |other| without_common(item, other, shape.item()));
        if let Some((kept, key)) = kept.as_object_mut().zip(key.get(0).unwrap_or(key).as_object()) {
            kept.extend(key.clone());
        }
        kept
    };
    items.iter().map(keep).collect()
}

pub(super) fn sides(step: &Step) -> Option<(Value, Value)> {
    Some((serde_json::from_str(&step.old).ok()?, serde_json::from_str(&step.new).ok()?))
}
