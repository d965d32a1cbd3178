//! The list of a release's objects, by which the next `--prune` knows what has left. It is a ConfigMap.

use kube::core::params::ListParams;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Item, is_addressable};
use crate::{
    api::{Phase, Target},
    change::{Built, is_applied_by},
    names::{RELEASE_LABEL, RELEASE_MANAGER},
    text::digest,
};

pub const PRUNE_ANNOTATION: &str = "kubemaint.dev/prune";
const FIELD: &str = "objects";
/// Of the data and the release's name. It shows an edit, though not a forgery.
const CHECKSUM: &str = "kubemaint.dev/checksum";

/// One line of the list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    #[serde(flatten)]
    pub target: Target,
    /// It has left the release, and stays on the list in case that release fails before it is deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaving: bool,
}

/// The ConfigMap that lists the objects of `release`.
pub fn list_target(release: &Target) -> Target {
    Target {
        version: "v1".into(),
        kind: "ConfigMap".into(),
        resource: "configmaps".into(),
        namespace: release.namespace.clone(),
        name: format!("maint-release-{}", release.name),
        ..Target::default()
    }
}

/// The list for the release `name`. `uid` gives that of the created item with this index.
pub fn list_manifest(name: &str, items: &[Item], uid: impl Fn(usize) -> Option<String>) -> Value {
    let on_it = items.iter().enumerate().filter(|(_, item)| matches!(item.phase, Phase::Main | Phase::Prune));
    let line = |(at, item): (usize, &Item)| {
        let uid = uid(at).unwrap_or_else(|| item.target.uid.clone());
        let target = Target { uid, labels: Default::default(), ..item.target.clone() };
        format!("{}\n", json!(Listed { target, leaving: item.phase == Phase::Prune }))
    };
    let mut lines: Vec<String> = on_it.map(line).collect();
    lines.sort();
    let text = lines.concat();
    let metadata = json!({
        "name": list_target(&Target { name: name.into(), ..Target::default() }).name,
        "labels": {RELEASE_LABEL: name},
        "annotations": {CHECKSUM: digest([name, &text])},
    });
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {FIELD: text}})
}

/// What a ConfigMap lists. None if it is no list, or has been edited.
pub fn read_list(list: &Value) -> Option<Vec<Listed>> {
    let (name, text) = list["metadata"]["labels"][RELEASE_LABEL].as_str().zip(list["data"][FIELD].as_str())?;
    let is_intact = list["metadata"]["annotations"][CHECKSUM] == digest([name, text])
        && list["metadata"]["name"] == list_target(&Target { name: name.into(), ..Target::default() }).name;
    let line = |line| serde_json::from_str(line).ok().filter(|listed: &Listed| is_addressable(&listed.target));
    is_intact.then(|| text.lines().map(line).collect())?
}

/// Whether the data that goes with an object of this kind is too precious to be deleted by a release.
pub(super) fn is_never_pruned(target: &Target) -> bool {
    matches!(
        (target.group.as_str(), target.resource.as_str()),
        ("", "namespaces" | "persistentvolumeclaims") | ("apiextensions.k8s.io", "customresourcedefinitions")
    )
}

/// Why `live` stays, although it has the name of `listed`, which has left the release.
pub fn why_kept(listed: &Target, live: &Value) -> Option<&'static str> {
    let opts_out = live["metadata"]["annotations"][PRUNE_ANNOTATION]
        .as_str()
        .or(live["metadata"]["labels"][PRUNE_ANNOTATION].as_str());
    if live["metadata"]["uid"] != *listed.uid {
        Some("somebody has made it again")
    } else if is_never_pruned(listed) {
        Some("its kind is never pruned")
    } else if opts_out.is_some_and(|text| text.trim().eq_ignore_ascii_case("false")) {
        Some("it has kubemaint.dev/prune: \"false\"")
    } else if !is_applied_by(live, RELEASE_MANAGER) && live["metadata"]["managedFields"].is_array() {
        Some("none of its fields is a release's any more")
    } else {
        None
    }
}

/// The request for a few of the lists in the namespace of `release`, from the `continue` token on.
pub fn lists_request(release: &Target, token: &str) -> Built {
    let mut params = ListParams::default().labels(RELEASE_LABEL).limit(4);
    params.continue_token = (!token.is_empty()).then(|| token.to_owned());
    list_target(release).collection().list(&params)
}
