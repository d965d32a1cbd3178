//! Sets of fields, as `metadata.managedFields` writes them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Shape, difference::manifest_item};
use crate::names::LAST_APPLIED;

/// A tree of `f:name`, `k:{key}` and `v:value`. Every branch ends in a member.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FieldSet {
    member: bool,
    children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub fn from_json(json: &Value) -> Self {
        let fields = json.as_object().into_iter().flatten().filter(|(name, _)| *name != ".");
        let child = |(name, json): (&String, &Value)| {
            let child = Self::from_json(json);
            (name.clone(), Self { member: child.children.is_empty() || json.get(".").is_some(), ..child })
        };
        Self { member: false, children: fields.map(child).collect() }
    }

    pub fn from_text(text: &str) -> Self {
        Self::from_json(&serde_json::from_str(text).unwrap_or_default())
    }

    pub fn to_json(&self) -> Value {
        let own = (self.member && !self.children.is_empty()).then(|| (".".to_owned(), Value::Object(Map::new())));
        own.into_iter().chain(self.children.iter().map(|(name, child)| (name.clone(), child.to_json()))).collect()
    }

    /// Empty for the empty set.
    pub fn to_text(&self) -> String {
        if self.is_empty() { String::new() } else { self.to_json().to_string() }
    }

    pub fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    pub fn union(mut self, other: &Self) -> Self {
        self.member |= other.member;
        for (name, child) in &other.children {
            let own = self.children.remove(name).unwrap_or_default();
            self.children.insert(name.clone(), own.union(child));
        }
        self
    }

    pub fn minus(&self, other: &Self) -> Self {
        let child = |name: &str, own: &Self| other.children.get(name).map_or(own.clone(), |other| own.minus(other));
        self.filtered(self.member && !other.member, child)
    }

    fn filtered(&self, member: bool, child: impl Fn(&str, &Self) -> Self) -> Self {
        let children = self.children.iter().map(|(name, own)| (name.clone(), child(name, own)));
        Self { member, children: children.filter(|(_, child)| !child.is_empty()).collect() }
    }

    /// The members that `new` adds or gives another value. The request that did so has become their only owner.
    pub fn changed(&self, old: Option<&Value>, new: Option<&Value>, shape: &Shape) -> Self {
        let Some(value) = new.filter(|_| old != new) else { return Self::default() };
        let member = self.member && (old.is_none() || !shape.is_granular(value));
        self.filtered(member, |name, child| child.changed(find(old, name), find(new, name), below(shape, name)))
    }

    /// The members that `value` has.
    pub fn within(&self, value: &Value, shape: &Shape) -> Self {
        self.changed(None, Some(value), shape)
    }

    /// The annotation in which client-side apply repeats the manifest.
    pub fn last_applied() -> Self {
        Self::from_json(&json!({"f:metadata": {"f:annotations": {format!("f:{LAST_APPLIED}"): {}}}}))
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.minus(self).is_empty()
    }

    /// Removes from `value` the members that `manifest` has, unless they are or contain members of `kept`.
    pub fn remove_from(&self, value: &mut Value, manifest: &Value, kept: &Self) {
        for (name, child) in &self.children {
            let field = name.strip_prefix("f:");
            let key = key(name).unwrap_or_default();
            let in_manifest = field.map_or_else(|| manifest_item(manifest, &key), |field| manifest.get(field));
            let Some(manifest) = in_manifest else { continue };
            let kept = kept.children.get(name);
            let goes = child.member && kept.is_none();
            let inner = match (&mut *value, field) {
                (Value::Object(fields), Some(field)) => {
                    fields.retain(|name, _| !goes || name != field);
                    fields.get_mut(field)
                }
                (Value::Array(items), None) => {
                    items.retain(|item| !goes || !has_key(item, &key));
                    items.iter_mut().find(|item| has_key(item, &key))
                }
                _ => None,
            };
            if let Some(inner) = inner {
                child.remove_from(inner, manifest, kept.unwrap_or(&Self::default()));
            }
        }
    }

    /// The parts of `value` that are members, as a manifest for server-side apply.
    pub fn extract(&self, value: &Value, shape: &Shape) -> Value {
        match value {
            _ if self.children.is_empty() && !shape.is_granular(value) => value.clone(),
            Value::Object(fields) => {
                let field = |(name, field): (&String, &Value)| {
                    Some((name.clone(), self.children.get(&format!("f:{name}"))?.extract(field, shape.field(name))))
                };
                fields.iter().filter_map(field).collect()
            }
            Value::Array(items) => {
                let keys: Vec<_> = self.children.iter().filter_map(|(name, child)| Some((key(name)?, child))).collect();
                let item = |item: &Value| {
                    let (key, child) = keys.iter().find(|(key, _)| has_key(item, key))?;
                    let mut part = child.extract(item, shape.item());
                    // A part of the key that is no member was left to its default, and must be left out again.
                    if let Some((part, key)) = part.as_object_mut().zip(key.as_object())
                        && !key.keys().any(|name| part.contains_key(name))
                    {
                        part.extend(key.clone());
                    }
                    Some(part)
                };
                items.iter().filter_map(item).collect()
            }
            _ => value.clone(),
        }
    }
}

fn key(name: &str) -> Option<Value> {
    serde_json::from_str(name.strip_prefix("k:").or(name.strip_prefix("v:"))?).ok()
}

fn has_key(item: &Value, key: &Value) -> bool {
    key.as_object().map_or(item == key, |fields| fields.iter().all(|(name, value)| item.get(name) == Some(value)))
}

fn find<'a>(value: Option<&'a Value>, name: &str) -> Option<&'a Value> {
    match name.strip_prefix("f:") {
        Some(field) => value?.get(field),
        None => {
            let (items, key) = (value?.as_array()?, key(name)?);
            items.iter().find(|item| has_key(item, &key))
        }
    }
}

fn below<'a>(shape: &'a Shape, name: &str) -> &'a Shape {
    name.strip_prefix("f:").map_or(shape.item(), |field| shape.field(field))
}
