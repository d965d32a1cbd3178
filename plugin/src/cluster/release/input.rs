//! The objects of a release as its files name them, before the API server is asked.

use std::collections::HashMap;

use maint_core::{
    api::{Phase, Target},
    release::{MAX_OBJECTS, PayloadError, Timing, is_addressable, qualified_name},
};
use rand::{RngExt, distr::Alphanumeric};
use serde_json::{Value, json};

use crate::{
    cluster::kinds::Kinds,
    failure::{Failure, Result},
    manifest::Manifest,
};

#[derive(Clone)]
pub struct Wanted<'a> {
    pub source: &'a str,
    pub target: Target,
    pub manifest: Value,
    pub phase: Phase,
    pub weight: i64,
}

impl Wanted<'_> {
    pub fn timing(&self, is_upgrade: bool) -> Result<Timing> {
        let bad = |why| Failure::Input(format!("{}: {}: {why}", self.source, qualified_name(&self.target)));
        Timing::of(&self.manifest, is_upgrade).map_err(bad)
    }
}

fn has_hook_annotation(manifest: &Value) -> bool {
    Timing::of(manifest, true).is_ok_and(|timing| timing.phases != [Phase::Main])
}

/// What the API server would make of `generateName`.
fn generated(prefix: &str) -> String {
    let suffix = rand::rng().sample_iter(Alphanumeric).take(5).map(|byte| char::from(byte).to_ascii_lowercase());
    prefix.chars().take(58).chain(suffix).collect()
}

/// Every object, or the first thing that is wrong with them.
pub fn resolve<'a>(kinds: &Kinds, manifests: &'a [Manifest], namespace: &str) -> Result<Vec<Wanted<'a>>> {
    let mut sources: HashMap<String, &str> = HashMap::new();
    let mut all = Vec::new();
    for found @ Manifest { source, object } in manifests {
        let bad = |why: String| Err(Failure::Input(format!("{source}: {why}")));
        if all.len() == MAX_OBJECTS {
            return bad(format!("the release is too large: {}", PayloadError::TooMany(manifests.len())));
        }
        let kind = kinds.of_manifest(found)?;
        let text = |field: &str| object["metadata"][field].as_str().filter(|text| !text.is_empty());
        let is_hook = Timing::of(object, true).is_err() || has_hook_annotation(object);
        let Some(name) = text("name").map(str::to_owned).or(text("generateName").filter(|_| is_hook).map(generated))
        else {
            let hint = if text("generateName").is_some() { "; only a hook can use generateName" } else { "" };
            return bad(format!("a {} has no metadata.name{hint}", kind.resource.kind));
        };
        let target = kind.target(text("namespace").unwrap_or(namespace), &name);
        if !is_addressable(&target) {
            return bad(format!("{} has a name or a namespace that no object can have", qualified_name(&target)));
        }
        // A chart may have one hook for its install and one for its upgrade, under one name.
        if !is_hook && let Some(first) = sources.insert(target.key(), source) {
            return bad(format!("{} is a duplicate; it is also in {first}", qualified_name(&target)));
        }
        let mut manifest = object.clone();
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            metadata.insert("name".into(), name.into());
            metadata.remove("namespace");
            metadata.extend(target.namespace.iter().map(|name| ("namespace".to_owned(), json!(name))));
        }
        all.push(Wanted { source, target, manifest, phase: Phase::Main, weight: 0 });
    }
    Ok(all)
}

/// Takes those with a hook's annotation out of `all`.
pub fn take_hooks<'a>(all: &mut Vec<Wanted<'a>>) -> Result<Vec<Wanted<'a>>> {
    all.iter().try_for_each(|one| one.timing(true).map(drop))?;
    Ok(all.extract_if(.., |one| has_hook_annotation(&one.manifest)).collect())
}
