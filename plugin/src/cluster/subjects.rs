//! Turns what `check`, `wait` and `override` are asked about into something that can be judged.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    api::{GetParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams},
    core::Request,
};
use maint_core::{
    api::{Author, Labels, Target, Tool},
    change::{Shape, merge},
    index::holders::guarded_namespaces,
    machine::RunState,
    names::LAST_APPLIED,
    review::Review,
};
use serde_json::{Value, json};

use super::{
    Cluster,
    kinds::{Kind, Kinds, Reference},
    transport::Quiet,
};
use crate::{
    failure::{ErrorKind, Failure, Result},
    manifest::Manifest,
    view::{
        Window,
        check::{Extent, Subject},
    },
};

/// How many objects of a file are looked up at once.
const AT_ONCE: usize = 8;

pub enum Query {
    /// Any guarded change in the namespace of `-n`.
    Namespace,
    /// Any guarded change to one object.
    Object(Reference),
    /// Applying these, as this field manager.
    Apply(Vec<Manifest>, String),
}

fn labels(object: &Value) -> Labels {
    serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
}

impl Cluster {
    pub async fn subjects(&self, query: &Query, windows: &[Window], user: &Author) -> Result<Vec<Subject>> {
        let kinds = self.kinds().await?;
        let mut planned: BTreeMap<String, Labels> = BTreeMap::new();
        let found = match query {
            Query::Namespace => {
                let target = Target { namespace: Some(self.namespace().into()), ..Target::default() };
                vec![(target, Extent::Namespace(kinds.namespaced()))]
            }
            Query::Object(reference) => {
                self.object(&kinds, reference).await?.into_iter().map(|target| (target, Extent::Object)).collect()
            }
            Query::Apply(manifests, manager) => {
                let kinds = kinds.with_definitions(manifests);
                let namespaces =
                    manifests.iter().map(|manifest| &manifest.object).filter(|object| object["kind"] == "Namespace");
                planned.extend(
                    namespaces.filter_map(|object| Some((object["metadata"]["name"].as_str()?.into(), labels(object)))),
                );
                let changes = manifests.iter().map(|manifest| self.change(&kinds, manifest, manager, windows, user));
                stream::iter(changes).buffered(AT_ONCE).try_collect().await?
            }
        };
        let mut known: BTreeMap<String, Option<Labels>> = BTreeMap::new();
        for name in found.iter().filter_map(|(target, _)| target.namespace.clone()).collect::<BTreeSet<_>>() {
            let labels = self.namespace_labels(&name, planned.remove(&name), windows).await?;
            known.insert(name, labels);
        }
        let subject = |(target, extent): (Target, Extent)| {
            let namespace_labels = target.namespace.as_ref().and_then(|name| known.get(name)).cloned();
            Subject { target, extent, namespace_labels: namespace_labels.unwrap_or(Some(Labels::new())) }
        };
        Ok(found.into_iter().map(subject).collect())
    }

    /// The object, in each namespace in which it counts.
    async fn object(&self, kinds: &Kinds, reference: &Reference) -> Result<Vec<Target>> {
        let kind = kinds.named(&reference.kind)?;
        let target = kind.target(self.namespace(), &reference.name);
        let api = self.dynamic(&kind.resource, target.namespace.as_deref());
        let caveat = match self.find(api.get_metadata(&target.name)).await {
            Ok(Some(live)) => {
                return self
                    .relocate(kind, Target { labels: live.metadata.labels.unwrap_or_default(), ..target })
                    .await;
            }
            // A denial names a sync in a namespace that it deploys to.
            Ok(None) if let Some(all) = self.sync_from_elsewhere(kind, &target).await => return Ok(all),
            // A team cannot see the object.
            Ok(None) | Err(Failure::Refused(_))
                if target.gitops_tool().is_some() && self.has_sync_run(&target).await =>
            {
                return Ok(vec![target]);
            }
            Ok(None) => "does not exist",
            Err(failure) if failure.is(ErrorKind::Forbidden) => "is not yours to read",
            Err(failure) => return Err(failure),
        };
        let place = target.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        self.warn(format!("{}{place} {caveat}, so it is taken to have no labels", target.reference()));
        Ok(vec![target])
    }

    /// The sync with the name of `target` that deploys to its namespace, in each namespace in which that counts.
    async fn sync_from_elsewhere(&self, kind: &Kind, target: &Target) -> Option<Vec<Target>> {
        target.gitops_tool()?;
        let named = ListParams::default().fields(&format!("metadata.name={}", target.name));
        for ObjectMeta { namespace, labels, .. } in self
            .call(self.dynamic(&kind.resource, None).list_metadata(&named))
            .await
            .ok()?
            .into_iter()
            .map(|it| it.metadata)
        {
            let own = Target { namespace, labels: labels.unwrap_or_default(), ..target.clone() };
            let places = self.relocate(kind, own).await.ok()?;
            if places.iter().any(|place| place.namespace == target.namespace) {
                return Some(places);
            }
        }
        None
    }

    async fn has_sync_run(&self, target: &Target) -> bool {
        self.runs(Some(target.home())).await.is_ok_and(|runs| runs.iter().any(|run| run.spec.target == *target))
    }

    /// An Application, a Kustomization or a HelmRelease counts in the namespaces that it deploys to.
    async fn relocate(&self, kind: &Kind, target: Target) -> Result<Vec<Target>> {
        if target.gitops_tool().is_none() {
            return Ok(vec![target]);
        }
        let api = self.dynamic(&kind.resource, target.namespace.as_deref());
        let (live, runs) = tokio::join!(self.call(api.get(&target.name)), self.runs(None));
        let mut namespaces = target.destinations(&json!(live?));
        // Its queued run knows of those that it is about to deploy to.
        for run in runs.unwrap_or_default().iter().filter(|run| {
            run.state() == RunState::Queued && run.sync_object().is_some_and(|it| it.key() == target.key())
        }) {
            let more: Vec<_> = guarded_namespaces(run)
                .into_iter()
                .filter(|name| !namespaces.iter().any(|known| known == name))
                .map(str::to_owned)
                .collect();
            namespaces.extend(more);
        }
        Ok(namespaces.into_iter().map(|name| Target { namespace: Some(name), ..target.clone() }).collect())
    }

    /// What applying `manifest` would send to the webhook.
    async fn change(
        &self,
        kinds: &Kinds,
        manifest: &Manifest,
        manager: &str,
        windows: &[Window],
        user: &Author,
    ) -> Result<(Target, Extent)> {
        let Manifest { source, object } = manifest;
        let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
        let (name, namespace) = (text(&object["metadata"]["name"]), text(&object["metadata"]["namespace"]));
        let kind = kinds.of_manifest(manifest)?;
        if name.is_empty() && !object["metadata"]["generateName"].is_string() {
            return Err(Failure::Input(format!("{source}: a {} has no metadata.name", kind.resource.kind)));
        }
        let mut target = kind.target(if namespace.is_empty() { self.namespace() } else { &namespace }, &name);
        target.labels = labels(object);
        let change = |target: Target, old: Option<&Value>, new: &Value| {
            let review = Review::body(&target, user, old, Some(new));
            Ok((target, Extent::Change { review, manager: manager.into() }))
        };
        let is_guarded = |window: &Window| {
            window.policy.tools.contains(&Tool::Deployer)
                || window.policy.rules.iter().any(|rule| rule.is_for(&target))
                || (target.resource == "namespaces" && window.policy.scope.selects_namespaces())
        };
        if name.is_empty() || !windows.iter().any(is_guarded) {
            return change(target, None, object);
        }
        let request = Request::new(self.dynamic(&kind.resource, target.namespace.as_deref()).resource_url());
        let dry_run = match self.send::<Value>(request.get(&name, &GetParams::default())).await {
            Err(failure) if failure.is_absent() => return change(target, None, object),
            Err(failure) => Err(failure),
            Ok(live) => {
                target.labels = labels(&live);
                self.dry_run_apply(&request, kind, object, &live, manager).await.map(|new| (live, new))
            }
        };
        match dry_run {
            Ok((live, new)) => change(target, Some(&live), &new),
            Err(failure) if failure.is_invalid() => Err(Failure::Input(format!("{source}: {failure}"))),
            Err(Failure::Refused(status)) => {
                self.warn(format!(
                    "{} is taken to change, because a dry run failed: {}",
                    target.reference(),
                    status.message
                ));
                Ok((target, Extent::Object))
            }
            Err(failure) => Err(failure),
        }
    }

    /// The object as it would be after the apply, from dry runs, so that the API server has filled in its defaults.
    async fn dry_run_apply(
        &self,
        request: &Request,
        kind: &Kind,
        manifest: &Value,
        live: &Value,
        manager: &str,
    ) -> Result<Value> {
        let name = live["metadata"]["name"].as_str().unwrap_or_default();
        // The webhook's warning about a dry run speaks of now, and the query may be about another time.
        let quiet = |mut request: http::Request<Vec<u8>>| {
            request.extensions_mut().insert(Quiet);
            request
        };
        let mut wanted = manifest.clone();
        wanted["apiVersion"] = json!(kind.resource.api_version);
        wanted["kind"] = json!(kind.resource.kind);
        if let Some(metadata) = wanted["metadata"].as_object_mut() {
            metadata.retain(|key, _| !["resourceVersion", "managedFields", "uid"].contains(&key.as_str()));
        }
        let params = PatchParams::apply(manager).force().dry_run();
        let applied: Value = self.send(request.patch(name, &params, &Patch::Apply(&wanted)).map(quiet)).await?;

        // A client-side apply also removes what its last manifest had and this one has not.
        let last =
            live["metadata"]["annotations"][LAST_APPLIED].as_str().and_then(|json| serde_json::from_str(json).ok());
        let Some(mut last): Option<Value> = last.filter(|last: &Value| last["metadata"].is_object()) else {
            return Ok(applied);
        };
        last["metadata"]["namespace"] = live["metadata"]["namespace"].clone();
        wanted["metadata"]["namespace"] = live["metadata"]["namespace"].clone();
        let shape = self.shape(kind).await?;
        let pruned = merge(&last, &wanted, &applied, &shape).0;
        if pruned == applied {
            return Ok(applied);
        }
        let params = PostParams { dry_run: true, field_manager: Some(manager.into()) };
        self.send(request.replace(name, &params, pruned.to_string().into_bytes()).map(quiet)).await
    }

    async fn shape(&self, Kind { resource, .. }: &Kind) -> Result<std::sync::Arc<Shape>> {
        let document = self.openapi(&resource.api_version).await?;
        Ok(Shape::from_openapi(&document, &resource.group, &resource.kind).unwrap_or_default())
    }

    /// The OpenAPI document of one version of one group.
    pub(super) async fn openapi(&self, api_version: &str) -> Result<String> {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let request = http::Request::get(format!("/openapi/v3/{root}/{api_version}")).body(Vec::new());
        self.call(async { self.client.request_text(request.map_err(kube::Error::HttpError)?).await }).await
    }
}
