//! The kinds that a cluster serves, under every name that kubectl takes for them.

use std::{collections::BTreeSet, str::FromStr};

use kube::{
    Api,
    api::{ApiResource, DynamicObject},
};
use maint_core::{
    api::Target,
    problem::{BadValue, nearest},
};
use serde_json::Value;

use super::Cluster;
use crate::{
    failure::{Failure, Result},
    manifest::Manifest,
};

/// `deploy/web`, as typed.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub kind: String,
    pub name: String,
}

impl FromStr for Reference {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let is_part =
            |part: &str| !part.is_empty() && !part.contains(['/', '%', '?', '#', ' ']) && !part.starts_with('.');
        match input.split_once('/').map(|(kind, name)| (kind.trim(), name.trim())) {
            Some((kind, name)) if is_part(kind) && is_part(name) => {
                Ok(Self { kind: kind.to_lowercase(), name: name.into() })
            }
            _ => Err(BadValue::new(input, "is not KIND/NAME; write it like deployment/web")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Kind {
    pub resource: ApiResource,
    pub namespaced: bool,
    /// Plural, singular and short, in lower case.
    names: Vec<String>,
}

/// In kubectl's order of preference: the core group first, and each group's preferred version first.
pub struct Kinds(Vec<Kind>);

impl Kind {
    pub fn target(&self, namespace: &str, name: &str) -> Target {
        let ApiResource { group, version, kind, plural, .. } = self.resource.clone();
        let namespace = self.namespaced.then(|| namespace.to_owned());
        Target { group, version, kind, resource: plural, namespace, name: name.into(), ..Target::default() }
    }
}

impl Kinds {
    /// Finds `deploy`, `deployments.apps` or `deployment.v1.apps`.
    pub fn named(&self, typed: &str) -> Result<&Kind> {
        let (name, qualifier) = typed.split_once('.').unwrap_or((typed, ""));
        let fits = |Kind { resource: ApiResource { group, version, .. }, names, .. }: &&Kind| {
            names.iter().any(|known| known == name)
                && (group.starts_with(qualifier)
                    || qualifier.trim_end_matches('.') == format!("{version}.{group}").trim_end_matches('.'))
        };
        self.0.iter().find(fits).ok_or_else(|| {
            let hint = nearest(name, self.0.iter().flat_map(|kind| &kind.names).map(String::as_str));
            let hint = hint.filter(|hint| *hint != name).map(|name| format!("; did you mean {name}?"));
            Failure::Input(format!("the cluster has no kind {typed:?}{}", hint.unwrap_or_default()))
        })
    }

    /// Finds the kind of a manifest.
    pub fn of(&self, api_version: &str, kind: &str) -> Option<&Kind> {
        self.0.iter().find(|known| {
            known.resource.api_version.eq_ignore_ascii_case(api_version.trim())
                && known.resource.kind.eq_ignore_ascii_case(kind.trim())
        })
    }

    /// `target` in the version that the cluster prefers. None if it has no such kind.
    pub fn served(&self, target: &Target) -> Option<Target> {
        let kind =
            self.0.iter().find(|it| it.resource.group == target.group && it.resource.plural == target.resource)?;
        Some(Target { version: kind.resource.version.clone(), ..target.clone() })
    }

    /// The kind of a manifest, or what is wrong with it.
    pub fn of_manifest(&self, Manifest { source, object }: &Manifest) -> Result<&Kind> {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default().trim());
        if let Some(kind) = self.of(api_version, kind) {
            return Ok(kind);
        }
        let served = self.named(&kind.to_lowercase()).map_err(|why| Failure::Input(format!("{source}: {why}")))?;
        let right = &served.resource.api_version;
        Err(Failure::Input(format!("{source}: {api_version:?} has no {kind}; did you mean {right}?")))
    }

    /// Adds the kinds that the CRDs among `manifests` are about to define.
    pub fn with_definitions(mut self, manifests: &[Manifest]) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let objects = manifests.iter().map(|manifest| &manifest.object);
        for spec in objects.filter(|object| object["kind"] == "CustomResourceDefinition").map(|crd| &crd["spec"]) {
            let (kind, plural) = (text(&spec["names"]["kind"]), text(&spec["names"]["plural"]));
            for version in spec["versions"].as_array().into_iter().flatten() {
                let id = kube::core::GroupVersionKind::gvk(&text(&spec["group"]), &text(&version["name"]), &kind);
                self.0.push(Kind {
                    resource: ApiResource::from_gvk_with_plural(&id, &plural),
                    namespaced: spec["scope"] == "Namespaced",
                    names: vec![plural.clone(), kind.to_lowercase()],
                });
            }
        }
        self
    }

    /// The group and plural name of each kind that lives in namespaces.
    pub fn namespaced(&self) -> BTreeSet<(String, String)> {
        let resources = self.0.iter().filter(|kind| kind.namespaced).map(|kind| &kind.resource);
        resources.map(|resource| (resource.group.clone(), resource.plural.clone())).collect()
    }
}

impl Cluster {
    pub async fn kinds(&self) -> Result<Kinds> {
        let (core, others) = tokio::try_join!(
            self.call(self.client.list_core_api_versions_aggregated()),
            self.call(self.client.list_api_groups_aggregated())
        )?;
        let mut kinds = Vec::new();
        for group in core.items.into_iter().chain(others.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            for version in group.versions {
                for found in version.resources {
                    let kind = found.response_kind.and_then(|response| response.kind).unwrap_or_default();
                    let plural = found.resource.unwrap_or_default();
                    let id =
                        kube::core::GroupVersionKind::gvk(&name, version.version.as_deref().unwrap_or_default(), &kind);
                    kinds.push(Kind {
                        resource: ApiResource::from_gvk_with_plural(&id, &plural),
                        namespaced: found.scope.as_deref() == Some("Namespaced"),
                        names: [plural, kind.to_lowercase()].into_iter().chain(found.short_names).collect(),
                    });
                }
            }
        }
        Ok(Kinds(kinds))
    }

    pub fn dynamic(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, resource),
            None => Api::all_with(self.client.clone(), resource),
        }
    }
}
