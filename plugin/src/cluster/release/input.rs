//! The objects of a release as its files name them, before the API server is asked.

use std::collections::HashMap;

use maint_core::{
    api::{Phase, Target},
    release::{ARGO_WAVE, MAX_OBJECTS, PayloadError, Timing, is_addressable, qualified_name},
    text::digest,
};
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

/// In place of `generateName`. It is the same at each try, so that the next finds one that still runs.
fn generated(prefix: &str, release: &str, number: usize) -> String {
    prefix.chars().take(58).chain(digest([release, prefix, &number.to_string()]).chars().take(5)).collect()
}

/// Every object, or the first thing that is wrong with them.
pub fn resolve<'a>(kinds: &Kinds, manifests: &'a [Manifest], release: &Target) -> Result<Vec<Wanted<'a>>> {
    let namespace = release.home();
    let mut sources: HashMap<String, &str> = HashMap::new();
    let mut all: Vec<Wanted> = Vec::new();
    for found @ Manifest { source, object } in manifests {
        let bad = |why: String| Err(Failure::Input(format!("{source}: {why}")));
        if all.len() == MAX_OBJECTS {
            return bad(format!("the release is too large: {}", PayloadError::TooMany(manifests.len())));
        }
        let kind = kinds.of_manifest(found)?;
        let text = |field: &str| object["metadata"][field].as_str().filter(|text| !text.is_empty());
        let is_hook = Timing::of(object, true).is_err() || has_hook_annotation(object);
        let generate = |prefix: &str| {
            let namesakes = all.iter().filter(|other| other.manifest["metadata"]["generateName"] == prefix);
            generated(prefix, &release.name, namesakes.count())
        };
        let Some(name) = text("name").map(str::to_owned).or(text("generateName").filter(|_| is_hook).map(generate))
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
        // The cluster keeps the rules of such a ClusterRole, whatever its files say.
        if manifest["aggregationRule"].is_object() {
            manifest.as_object_mut().map(|fields| fields.remove("rules"));
        }
        all.push(Wanted { source, target, manifest, phase: Phase::Main, weight: 0 });
    }
    Ok(all)
}

/// Takes those with a hook's annotation out of `all`.
pub fn take_hooks<'a>(all: &mut Vec<Wanted<'a>>) -> Result<Vec<Wanted<'a>>> {
    all.iter().try_for_each(|one| one.timing(true).map(drop))?;
    let hooks = all.extract_if(.., |one| has_hook_annotation(&one.manifest)).collect();
    let wave = |one: &Wanted| one.timing(true).map_or(0, |timing| timing.weight);
    if let Some(one) = all.iter().find(|one| wave(one) != 0 && all.iter().any(|other| wave(other) != wave(one))) {
        let why = format!(
            "{ARGO_WAVE} cannot be honoured, since a release has no waves; send each wave as a release of its own"
        );
        return Err(Failure::Input(format!("{}: {}: {why}", one.source, qualified_name(&one.target))));
    }
    Ok(hooks)
}
