//! A release's list, which is a ConfigMap: its objects, by which the next `--prune` knows what has left, and how its
//! last try ended.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Item, hooks::has_word, is_addressable, item::is_never_pruned};
use crate::{
    api::{Phase, Target},
    change::is_applied_by,
    names::{RELEASE_LABEL, RELEASE_MANAGER},
    text::digest,
};

pub const PRUNE_ANNOTATION: &str = "kubemaint.dev/prune";
const FIELD: &str = "objects";
const INSTALLING: &str = "Installing";
const SUCCEEDED: &str = "Succeeded";
/// Of the data and the release's name. It shows an edit, though not a forgery.
const CHECKSUM: &str = "kubemaint.dev/checksum";

/// Annotations or labels by which somebody asks that an object stays, each with a word that its value has.
const KEEP_MARKS: [(&str, &str); 6] = [
    (PRUNE_ANNOTATION, "false"),
    ("helm.sh/resource-policy", "keep"),
    ("argocd.argoproj.io/sync-options", "prune=false"),
    ("argocd.argoproj.io/sync-options", "delete=false"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("cli-utils.sigs.k8s.io/on-remove", "keep"),
];

/// The field managers of tools that keep their own lists.
const ADOPTERS: [&str; 4] = ["helm", "helm-controller", "kustomize-controller", "argocd-controller"];

/// What a list says of the files that were last sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Their digest, without the Secrets: whoever can read the list could test guesses against it.
    pub files: String,
    /// Whether nothing of the release existed before. That lasts until its hooks have succeeded.
    pub is_install: bool,
    /// For a release that does not prune: the objects as the stored list has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<String>,
}

impl Attempt {
    /// For `manifests`, after the `stored` list. `exists` says that some object of theirs does.
    pub fn new<'a>(
        manifests: impl Iterator<Item = &'a Value>,
        stored: Option<&Value>,
        exists: bool,
        prunes: bool,
    ) -> Self {
        let mut texts: Vec<String> = manifests.filter(|it| it["kind"] != "Secret").map(Value::to_string).collect();
        texts.sort();
        let said = |key: &str| stored.and_then(|list| list["data"][key].as_str());
        Self {
            files: digest(texts.iter().map(String::as_str)),
            is_install: !exists || said("state") == Some(INSTALLING),
            objects: (!prunes)
                .then(|| said(FIELD).filter(|_| stored.and_then(read_list).is_some()).unwrap_or_default().to_owned()),
        }
    }

    /// Whether the `stored` list says that every hook of these very files has succeeded.
    pub fn has_succeeded(&self, stored: Option<&Value>) -> bool {
        stored.is_some_and(|list| list["data"]["files"] == *self.files && list["data"]["state"] == SUCCEEDED)
    }
}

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
pub fn list_manifest(
    name: &str,
    items: &[Item],
    (attempt, has_succeeded): (&Attempt, bool),
    uid: impl Fn(usize) -> Option<String>,
) -> Value {
    let on_it = items.iter().enumerate().filter(|(_, item)| matches!(item.phase, Phase::Main | Phase::Prune));
    let line = |(at, item): (usize, &Item)| {
        let uid = uid(at).unwrap_or_else(|| item.target.uid.clone());
        let target = Target { uid, labels: Default::default(), ..item.target.clone() };
        format!("{}\n", json!(Listed { target, leaving: item.phase == Phase::Prune }))
    };
    let mut lines: Vec<String> = on_it.map(line).collect();
    lines.sort();
    let text = attempt.objects.clone().unwrap_or_else(|| lines.concat());
    let state = if has_succeeded {
        SUCCEEDED
    } else if attempt.is_install {
        INSTALLING
    } else {
        "Upgrading"
    };
    let metadata = json!({
        "name": list_target(&Target { name: name.into(), ..Target::default() }).name,
        "labels": {RELEASE_LABEL: name},
        "annotations": {CHECKSUM: digest([name, &text])},
    });
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {FIELD: text, "files": attempt.files, "state": state}})
}

/// What a ConfigMap lists. None if it is no list, or has been edited.
pub fn read_list(list: &Value) -> Option<Vec<Listed>> {
    let (name, text) = list["metadata"]["labels"][RELEASE_LABEL].as_str().zip(list["data"][FIELD].as_str())?;
    let is_intact = list["metadata"]["annotations"][CHECKSUM] == digest([name, text])
        && list["metadata"]["name"] == list_target(&Target { name: name.into(), ..Target::default() }).name;
    let line = |line| serde_json::from_str(line).ok().filter(|listed: &Listed| is_addressable(&listed.target));
    is_intact.then(|| text.lines().map(line).collect())?
}

/// Why `live` stays, although it has the name of `listed`, which has left the release.
pub fn why_kept(listed: &Target, live: &Value) -> Option<String> {
    let has_mark = |(key, word): &&(&str, &str)| {
        ["annotations", "labels"].iter().any(|part| has_word(&live["metadata"][part][key], word))
    };
    let mut entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let is_adopted =
        entries.any(|entry| ADOPTERS.iter().any(|name| entry["manager"] == *name) && entry["subresource"].is_null());
    if live["metadata"]["uid"] != *listed.uid {
        Some("somebody has made it again".into())
    } else if is_never_pruned(listed) {
        Some("its kind is never pruned".into())
    } else if listed.namespace.is_none() && listed.group.ends_with(".k8s.io") && listed.resource.ends_with("classes") {
        // Charts also leave out a class that they find in the cluster without Helm's own marks.
        Some("objects of any namespace may name it".into())
    } else if let Some((key, word)) = KEEP_MARKS.iter().find(has_mark) {
        Some(format!("it has {key}: {word:?}"))
    } else if is_adopted {
        Some("Helm, Argo CD or Flux has written it".into())
    } else if !is_applied_by(live, RELEASE_MANAGER) && live["metadata"]["managedFields"].is_array() {
        Some("none of its fields is a release's any more".into())
    } else {
        None
    }
}
