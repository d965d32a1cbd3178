//! What a kind's schema says about its structure: its fields, and how the items of its lists are told apart.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    json::{FieldPath, PathStep},
    problem::nearest,
};

/// The structure of one value. The default knows nothing: maps merge by key, and a list is one value.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    fields: BTreeMap<String, Arc<Shape>>,
    /// The shape of a list's items, or of a map's values.
    inner: Option<Arc<Shape>>,
    kind: Kind,
    /// Whether server-side apply owns this object as one value.
    atomic: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Kind {
    #[default]
    Unknown,
    Scalar,
    Struct,
    Map,
    List,
    Set,
    KeyedList(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    #[serde(rename = "type")]
    kind: String,
    properties: BTreeMap<String, Schema>,
    items: Option<Box<Schema>>,
    additional_properties: Option<Value>,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type")]
    map_type: String,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    open: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<KindName>,
}

#[derive(Deserialize)]
struct KindName {
    group: String,
    kind: String,
}

#[derive(Deserialize)]
struct Document {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, Schema>,
}

/// Builds shapes, each named schema once.
#[derive(Default)]
struct Builder<'a> {
    named: Option<&'a BTreeMap<String, Schema>>,
    built: BTreeMap<&'a str, Arc<Shape>>,
}

impl<'a> Builder<'a> {
    fn build(&mut self, schema: &Schema) -> Arc<Shape> {
        let link = schema.reference.as_ref().or(schema.all_of.first().and_then(|only| only.reference.as_ref()));
        if let Some((name, linked)) = link.and_then(|link| self.named?.get_key_value(link.rsplit('/').next()?)) {
            if !self.built.contains_key(name.as_str()) {
                // A schema that contains itself is unknown from there on.
                self.built.insert(name, Arc::default());
                let shape = self.build(linked);
                self.built.insert(name, shape);
            }
            return self.built[name.as_str()].clone();
        }
        let values = schema.additional_properties.as_ref().map(|value| Schema::deserialize(value).unwrap_or_default());
        let kind = match (schema.kind.as_str(), schema.list_type.as_str()) {
            ("array", "map") => Kind::KeyedList(schema.list_keys.clone()),
            ("array", "set") => Kind::Set,
            ("array", _) => Kind::List,
            ("object", _) if values.is_some() => Kind::Map,
            ("object", _) if !schema.open && !schema.properties.is_empty() => Kind::Struct,
            ("object" | "", _) => Kind::Unknown,
            _ => Kind::Scalar,
        };
        Arc::new(Shape {
            fields: schema.properties.iter().map(|(name, field)| (name.clone(), self.build(field))).collect(),
            inner: schema.items.as_deref().or(values.as_ref()).map(|inner| self.build(inner)),
            kind,
            atomic: schema.map_type == "atomic",
        })
    }
}

impl Shape {
    /// The shape of `kind` in a group version's OpenAPI v3 document.
    pub fn from_openapi(document: &str, group: &str, kind: &str) -> Option<Arc<Self>> {
        let schemas = serde_json::from_str::<Document>(document).ok()?.components.schemas;
        let root = schemas.values().find(|schema| schema.kinds.iter().any(|k| k.group == group && k.kind == kind))?;
        Some(Builder { named: Some(&schemas), ..Builder::default() }.build(root))
    }

    /// The shape that a CRD's `openAPIV3Schema` gives, with the `metadata` that it leaves out.
    pub fn from_crd(schema: &Value) -> Option<Arc<Self>> {
        let mut schema = Schema::deserialize(schema).ok()?;
        let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let metadata = json!({"properties": {
            "labels": texts,
            "annotations": texts,
            "finalizers": {"type": "array", "x-kubernetes-list-type": "set"},
            "ownerReferences": {
                "type": "array",
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["uid"],
            },
        }});
        schema.properties.insert("metadata".into(), Schema::deserialize(metadata).ok()?);
        Some(Builder::default().build(&schema))
    }

    pub(super) fn field(&self, name: &str) -> &Self {
        self.fields.get(name).map_or(self.item(), Arc::as_ref)
    }

    pub(super) fn item(&self) -> &Self {
        static UNKNOWN: LazyLock<Shape> = LazyLock::new(Shape::default);
        self.inner.as_deref().unwrap_or(&UNKNOWN)
    }

    /// Whether being absent is the same as being empty.
    pub(super) fn is_collection(&self) -> bool {
        self.kind == Kind::Map || self.is_keyed()
    }

    pub(super) fn is_keyed(&self) -> bool {
        matches!(self.kind, Kind::Set | Kind::KeyedList(_))
    }

    /// Whether server-side apply owns the parts of `value` one by one.
    pub(super) fn is_granular(&self, value: &Value) -> bool {
        (value.is_object() && !self.atomic) || (value.is_array() && self.is_keyed())
    }

    /// The items of a list, each with the part of it that tells it from the others. None if there is no such part.
    /// The second item with one key has the key `[key, 2]`, and so on. An absent list has no items.
    pub(super) fn keyed<'a>(&self, list: Option<&'a Value>) -> Option<Vec<(Value, &'a Value)>> {
        let key = |item: &Value| match &self.kind {
            Kind::Set => Some(item.clone()),
            Kind::KeyedList(keys) => {
                let fields = item.as_object()?;
                Some(keys.iter().filter_map(|key| Some((key.clone(), fields.get(key)?.clone()))).collect())
            }
            _ => None,
        };
        let items =
            list.map_or(Some(&[][..]), |list| list.as_array().map(Vec::as_slice)).filter(|_| self.is_keyed())?;
        let mut counts: HashMap<Value, usize> = HashMap::new();
        let numbered = |item| {
            let key = key(item)?;
            let count = counts.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
            Some((if *count == 1 { key } else { json!([key, count]) }, item))
        };
        items.iter().map(numbered).collect()
    }

    /// Why `path` can never find anything in an object of this shape, if the schema tells.
    pub fn misses(&self, path: &FieldPath) -> Option<String> {
        let mut shape = self;
        for step in &path.0 {
            let is_list = shape.kind == Kind::List || shape.is_keyed();
            shape = match (step, &shape.kind) {
                (PathStep::Key(key), Kind::Struct) if !shape.fields.contains_key(key) => {
                    let hint = nearest(key, shape.fields.keys().map(String::as_str));
                    let hint = hint.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
                    return Some(format!("there is no field {key:?}{hint}"));
                }
                (_, Kind::Scalar) => return Some("it goes on below a plain value".into()),
                (PathStep::Each, Kind::Struct | Kind::Map) => return Some("[] follows what is not a list".into()),
                (PathStep::Key(_) | PathStep::Prefix(_), _) if is_list => {
                    return Some("a list needs [] after it".into());
                }
                (PathStep::Key(key), _) => shape.field(key),
                _ => shape.item(),
            };
        }
        None
    }
}
