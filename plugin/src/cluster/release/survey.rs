//! Reads and dry-runs every object of a release.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, future::try_join_all, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PatchParams;
use maint_core::{
    admission::releases::predicts_denial,
    change::Shape,
    queue::release::{Item, MAX_OBJECTS, PayloadError, hide_values, is_addressable, qualified_name},
    resources::Target,
};
use serde_json::{Value, json};

use super::about;
use crate::{
    cluster::{Cluster, kinds::Kinds},
    failure::{ErrorKind, Failure, Result},
    manifest::Manifest,
    view::{
        NamespaceLabels, Window,
        release::{Object, Survey},
    },
};

/// How many objects are looked at at once.
const AT_ONCE: usize = 16;
const MOST_REFUSALS_SHOWN: usize = 10;

/// One object of the input.
struct Wanted<'a> {
    source: &'a str,
    target: Target,
    manifest: Value,
}

/// What the API server has said of one.
struct Probe {
    live: Option<Value>,
    applied: Result<Value>,
    denial: Option<String>,
}

/// The objects in the order in which they are written, or the first thing that is wrong with them.
fn resolve<'a>(kinds: &Kinds, manifests: &'a [Manifest], namespace: &str) -> Result<Vec<Wanted<'a>>> {
    let mut sources: HashMap<String, &str> = HashMap::new();
    let mut all = Vec::new();
    for found @ Manifest { source, object } in manifests {
        let bad = |why: String| Err(Failure::Input(format!("{source}: {why}")));
        if all.len() == MAX_OBJECTS {
            return bad(format!("the release is too large: {}", PayloadError::TooMany(manifests.len())));
        }
        let kind = kinds.of_manifest(found)?;
        let text = |field: &str| object["metadata"][field].as_str().filter(|text| !text.is_empty());
        let Some(name) = text("name") else {
            let hint = if text("generateName").is_some() { "; an apply cannot use generateName" } else { "" };
            return bad(format!("a {} has no metadata.name{hint}", kind.resource.kind));
        };
        let target = kind.target(text("namespace").unwrap_or(namespace), name);
        if !is_addressable(&target) {
            return bad(format!("{} has a name or a namespace that no object can have", qualified_name(&target)));
        }
        if let Some(first) = sources.insert(target.key(), source) {
            return bad(format!("{} is a duplicate; it is also in {first}", qualified_name(&target)));
        }
        let mut manifest = object.clone();
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            metadata.remove("namespace");
            metadata.extend(target.namespace.iter().map(|name| ("namespace".to_owned(), json!(name))));
        }
        all.push(Wanted { source, target, manifest });
    }
    all.sort_by_key(|wanted| Item::stage(&wanted.target));
    Ok(all)
}

/// What the user may not read is left out.
fn readable<T>(found: Result<Vec<T>>) -> Result<Vec<T>> {
    found.or_else(|failure| if failure.is(ErrorKind::Forbidden) { Ok(Vec::new()) } else { Err(failure) })
}

impl Cluster {
    /// Looks at everything that the release `target` depends on, and writes nothing. Fails if the API server refuses
    /// any of its objects.
    pub async fn survey(&self, target: Target, manifests: &[Manifest], force: bool) -> Result<Survey> {
        let (kinds, windows, author) = tokio::try_join!(self.kinds(), self.windows(), self.whoami())?;
        let wanted = resolve(&kinds.with_definitions(manifests), manifests, self.namespace())?;
        let homes: BTreeSet<&str> = wanted.iter().map(|one| &one.target).chain([&target]).map(Target::home).collect();
        // Runs are read first: if one has not begun by a later look, it has written nothing that was seen here.
        let runs = try_join_all(homes.iter().map(async |home| readable(self.runs(Some(home)).await))).await?;
        let (objects, overrides, namespace_labels) = tokio::try_join!(
            self.probe_all(&wanted, force),
            try_join_all(homes.iter().map(async |home| readable(self.overrides(Some(home)).await))),
            self.readable_labels(&homes, &windows),
        )?;
        let (runs, overrides) = (runs.concat(), overrides.concat());
        Ok(Survey { target, author, objects, windows, overrides, runs, namespace_labels })
    }

    /// A namespace that does not exist has none.
    async fn readable_labels(&self, names: &BTreeSet<&str>, windows: &[Window]) -> Result<NamespaceLabels> {
        let is_needed = windows.iter().any(|window| window.policy.scope.selects_namespaces());
        let mut all = NamespaceLabels::new();
        for name in names.iter().filter(|_| is_needed) {
            let found = match self.find(self.all::<Namespace>().get_metadata(name)).await {
                Err(failure) if failure.is(ErrorKind::Forbidden) => continue,
                found => found?,
            };
            all.insert((*name).to_owned(), found.and_then(|found| found.metadata.labels).unwrap_or_default());
        }
        Ok(all)
    }

    async fn probe_all(&self, wanted: &[Wanted<'_>], force: bool) -> Result<Vec<Object>> {
        let probes = stream::iter(wanted).map(|one| self.probe_object(one, force)).buffered(AT_ONCE);
        let probes: Vec<Probe> = probes.collect().await;
        let absent = wanted.iter().zip(&probes).filter(|(_, probe)| probe.live.is_none());
        let created: Vec<&Target> = absent.map(|(one, _)| &one.target).collect();
        let existing = wanted.iter().zip(&probes).filter(|(_, probe)| probe.live.is_some() && probe.applied.is_ok());
        let shapes = self.shapes(existing.map(|(one, _)| &one.target).collect()).await?;
        let mut objects = Vec::new();
        let mut refusals = Vec::new();
        for (one, Probe { live, applied, denial }) in wanted.iter().zip(probes) {
            let Wanted { source, target, manifest } = one;
            let is_prepared = || created.iter().any(|needed| Item::is_needed_by(needed, target));
            let applied = match applied {
                Err(failure) if failure.is_absent() && live.is_none() && is_prepared() => {
                    self.validate_elsewhere(one).await.map(|()| None)
                }
                other => other.map(Some),
            };
            let applied = match applied {
                Ok(applied) => applied,
                Err(failure) if failure.is_rejection() => {
                    let hint = "\nTo take those fields over, as kubectl does, add --force-conflicts.";
                    let hint = if failure.is(ErrorKind::Conflict) && !force { hint } else { "" };
                    refusals.push(about(source, target, manifest, &failure) + hint);
                    continue;
                }
                Err(failure) => return Err(Failure::Cluster(about(source, target, manifest, &failure))),
            };
            let shape = shapes.get(&(target.api_version(), target.kind.clone())).cloned().unwrap_or_default();
            let item = match live.as_ref().zip(applied.as_ref()) {
                Some((live, applied)) => Item::existing(target.clone(), manifest, live, applied, &shape),
                None => Item::created(target.clone(), manifest),
            };
            objects.push(Object { source: (*source).to_owned(), item, live, applied, shape, denial });
        }
        if refusals.is_empty() {
            return Ok(objects);
        }
        let more = refusals.len().saturating_sub(MOST_REFUSALS_SHOWN);
        refusals.truncate(MOST_REFUSALS_SHOWN);
        refusals.extend((more > 0).then(|| format!("{more} more objects are refused too.")));
        Err(Failure::Rejected(format!("{}\nNothing was applied, and nothing was queued.", refusals.join("\n"))))
    }

    async fn probe_object(&self, Wanted { target, manifest, .. }: &Wanted<'_>, force: bool) -> Probe {
        let mut tries = 0;
        loop {
            let live = match self.live(target).await {
                Ok(live) => live,
                Err(failure) => return Probe { live: None, applied: Err(failure), denial: None },
            };
            let params = PatchParams { dry_run: true, force, ..PatchParams::default() };
            let (applied, warnings) = self.send_for_warnings(self.apply_request(target, manifest, params)).await;
            // What somebody else has changed between the two requests must not pass for a part of the release.
            let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
            let has_moved = applied.as_ref().is_ok_and(|applied| version(applied) != live.as_ref().and_then(version));
            tries += 1;
            if has_moved && tries < crate::cluster::ATTEMPTS {
                continue;
            }
            let (denials, others): (Vec<_>, Vec<_>) = warnings.into_iter().partition(|text| predicts_denial(text));
            others.iter().for_each(|text| self.warn(hide_values(text, manifest)));
            return Probe { live, applied, denial: denials.into_iter().next() };
        }
    }

    /// An object cannot be tried in a namespace that is still to be created, so the command's namespace stands in.
    /// Only the object's own faults count there.
    async fn validate_elsewhere(&self, Wanted { target, manifest, .. }: &Wanted<'_>) -> Result<()> {
        let stand_in = [self.namespace(), "default"].into_iter().find(|name| *name != target.home());
        let Some(namespace) = stand_in.filter(|_| target.namespace.is_some()) else { return Ok(()) };
        let target = Target { namespace: Some(namespace.to_owned()), ..target.clone() };
        if !matches!(self.live(&target).await, Ok(None)) {
            return Ok(());
        }
        let mut manifest = manifest.clone();
        manifest["metadata"]["namespace"] = json!(namespace);
        let params = PatchParams { dry_run: true, ..PatchParams::default() };
        match self.send_for_warnings(self.apply_request(&target, &manifest, params)).await.0 {
            Err(failure) if failure.is_malformed() => Err(failure),
            _ => Ok(()),
        }
    }

    /// By API version and kind.
    async fn shapes(&self, targets: Vec<&Target>) -> Result<HashMap<(String, String), Arc<Shape>>> {
        let mut kinds: BTreeMap<String, BTreeSet<(&str, &str)>> = BTreeMap::new();
        for target in targets {
            kinds.entry(target.api_version()).or_default().insert((&target.group, &target.kind));
        }
        let documents = try_join_all(kinds.keys().map(|api_version| self.openapi(api_version))).await?;
        let mut shapes = HashMap::new();
        for ((api_version, kinds), document) in kinds.into_iter().zip(documents) {
            for (group, kind) in kinds {
                let shape = Shape::from_openapi(&document, group, kind).unwrap_or_default();
                shapes.insert((api_version.clone(), kind.to_owned()), shape);
            }
        }
        Ok(shapes)
    }
}
