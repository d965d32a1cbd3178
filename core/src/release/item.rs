//! One object of a release: what its author sent, and what that did to the object that they saw.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    hooks::goes_on_success,
    secrets::{is_secret, without_data},
};
use crate::{
    api::{Author, Labels, MaintenanceRun, ObjectChange, Phase, RunSpec, Step, Target},
    change::{Shape, applied_manifest, capture, is_marked, is_same_content, replay, summarize, writers},
    index::holders::guards_of,
    names::{GROUP, LAST_APPLIED, QUEUED_MARK, RELEASE_MANAGER},
    policy::{Catalog, Guard},
    review::Review,
    text::digest,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// With the UID and the labels that its author saw.
    pub target: Target,
    pub change: ObjectChange,
    /// As JSON. Empty if applying it does nothing at all.
    pub manifest: String,
    /// What applying it does to the object that its author saw. Read backwards, it undoes that.
    pub step: Option<Step>,
    /// The change in a few words.
    pub summary: String,
    /// A digest of the object that its author saw, if one apply of the manifest makes the whole change.
    pub(crate) base: Option<String>,
    #[serde(default, skip_serializing_if = "is_main")]
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub untried: Option<Untried>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seen: Option<Seen>,
}

/// The very version that its author saw, if the manifest can simply be applied to that. It spares a release that goes
/// in at once a second look.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub version: String,
    /// See `ChangedObject::writers`.
    pub writers: String,
}

/// For an object that the API server refuses until the release has made room for it. It has no step, and its `base` is
/// the object that its author saw.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Untried {
    /// Whether its apply takes over the fields of other managers.
    pub force: bool,
}

fn is_main(phase: &Phase) -> bool {
    *phase == Phase::Main
}

/// `deployment/web in shop`.
pub fn qualified_name(target: &Target) -> String {
    let place = target.namespace.as_ref().map(|namespace| format!(" in {namespace}"));
    target.reference() + &place.unwrap_or_default()
}

impl Item {
    pub fn created(mut target: Target, manifest: &Value) -> Self {
        target.labels = labels(manifest);
        let (change, summary) = (ObjectChange::Created, "created".to_owned());
        Self {
            target,
            change,
            manifest: manifest.to_string(),
            step: None,
            summary,
            base: None,
            phase: Phase::Main,
            untried: None,
            seen: None,
        }
    }

    /// For an object whose dry run is refused, and which exists as `live` unless it is new.
    pub fn untried(target: Target, manifest: &Value, live: Option<&Value>, force: bool) -> Self {
        let mut item = Self { untried: Some(Untried { force }), ..Self::created(target, manifest) };
        if let Some(live) = live {
            item.change = ObjectChange::Configured;
            item.target.uid = live["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
            item.base = (live["apiVersion"] == manifest["apiVersion"]).then(|| content_digest(live));
        }
        item
    }

    /// For an object that has left the release. Its manifest is what an undo brings back.
    pub fn pruned(mut target: Target, live: &Value, shape: &Shape) -> Self {
        target.labels = labels(live);
        let mut manifest = applied_manifest(live, RELEASE_MANAGER, shape);
        manifest["apiVersion"] = target.api_version().into();
        manifest["kind"] = target.kind.as_str().into();
        manifest["metadata"]["name"] = target.name.as_str().into();
        // No apply owns the values that came as `stringData`, or that a hook or a controller has filled in.
        if target.group.is_empty() && ["secrets", "configmaps"].contains(&target.resource.as_str()) {
            for field in ["data", "binaryData"].into_iter().filter(|field| live[field].is_object()) {
                manifest[field] = live[field].clone();
            }
        }
        Self {
            phase: Phase::Prune,
            change: ObjectChange::Configured,
            manifest: manifest.to_string(),
            ..Self::bare(target)
        }
    }

    /// For the release's list, whose content follows from the other items.
    pub fn list(target: Target, change: ObjectChange) -> Self {
        Self { phase: Phase::List, change, ..Self::bare(target) }
    }

    pub(super) fn bare(target: Target) -> Self {
        Self { target: target.clone(), manifest: String::new(), ..Self::created(target, &Value::Null) }
    }

    /// Whether it is a hook that is run.
    pub fn is_hook(&self) -> bool {
        self.phase.runs(&self.target)
    }

    /// Whether it is a hook of any kind that its delete policy takes away after its phase.
    pub(crate) fn is_temporary(&self) -> bool {
        matches!(self.phase, Phase::Before | Phase::After)
            && !is_never_pruned(&self.target)
            && goes_on_success(&self.manifest())
    }

    /// Whether it is created, or else changed by its step.
    pub(crate) fn is_ordinary(&self) -> bool {
        let is_blind = self.untried.is_some() && self.change == ObjectChange::Configured;
        !matches!(self.phase, Phase::List | Phase::Prune) && !self.is_hook() && !is_blind
    }

    /// The item without what it writes, for a payload that has no room for that.
    pub(super) fn outline(&self) -> Self {
        Self { manifest: String::new(), step: None, ..self.clone() }
    }

    /// For an object that exists as `live`, and that a dry run of the apply has turned into `applied`.
    pub fn existing(mut target: Target, manifest: &Value, live: &Value, applied: &Value, shape: &Shape) -> Self {
        target.labels = labels(live);
        target.uid = live["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
        let step = capture(live, applied, Some(RELEASE_MANAGER), shape).unwrap_or_default();
        let steps = std::slice::from_ref(&step);
        let wanted = replay(steps, live, shape).unwrap_or_else(|_| applied.clone());
        let is_same = is_same_content(live, &wanted, shape);
        let moves_owners = !step.claimed.is_empty() || !step.released.is_empty() || !step.migrated.is_empty();
        // Only a request can take back an edit that is queued.
        // A hook may scale it down, and a delete policy is read from its manifest.
        let may_be_needed = is_marked(live) || manifest["spec"]["replicas"].is_i64() || goes_on_success(manifest);
        let is_idle = is_same && !moves_owners;
        let fits = is_same_content(applied, &wanted, shape);
        // A rollout that has failed before needs a look, so that its old report is not taken for a new one.
        let has_failed = live["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["reason"] == "ProgressDeadlineExceeded");
        let is_simple = fits
            && !is_same
            && !has_failed
            && !is_marked(live)
            && live["metadata"]["annotations"][LAST_APPLIED].is_null();
        let version = live["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        Self {
            seen: is_simple.then(|| Seen { version, writers: writers(&step, live, shape) }),
            change: if is_same { ObjectChange::Unchanged } else { ObjectChange::Configured },
            manifest: if is_idle && !may_be_needed { String::new() } else { manifest.to_string() },
            summary: if is_secret(&target) { String::new() } else { summarize(steps, shape) },
            base: fits.then(|| content_digest(live)),
            step: (!is_idle || is_marked(live)).then_some(step),
            phase: Phase::Main,
            untried: None,
            target,
        }
    }

    /// For a Secret: the same change with placeholders for its data.
    pub(super) fn without_values(&self) -> Self {
        let hidden = |step: &Step| Step {
            old: without_data(&step.old, "(old value)"),
            new: without_data(&step.new, "(new value)"),
            ..step.clone()
        };
        let manifest = without_data(&self.manifest, "(new value)");
        Self { manifest, step: self.step.as_ref().map(hidden), base: None, ..self.clone() }
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.manifest).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
    }

    /// The length of its JSON.
    pub(crate) fn length(&self) -> usize {
        self.texts().map(String::len).sum()
    }

    pub(super) fn texts(&self) -> impl Iterator<Item = &String> {
        let texts = self.step.iter().flat_map(|step| [&step.old, &step.new, &step.claimed, &step.released]);
        texts.chain([&self.manifest])
    }

    /// The windows that guard the change, going by what is stored of it.
    pub fn guards(&self, catalog: &Catalog, author: &Author, namespace_labels: &Labels) -> Vec<Guard> {
        let target = &self.target;
        let mut guards = match (self.phase, self.change) {
            (Phase::List, _) | (_, ObjectChange::Unchanged) => return Vec::new(),
            (Phase::Prune, _) => self.guards_of_deletion(
                catalog,
                author,
                &json!({"metadata": {"labels": target.labels}}),
                namespace_labels,
            ),
            (_, ObjectChange::Configured) => guards_of(catalog, &self.as_run(author), namespace_labels),
            _ if self.manifest.is_empty() => catalog.covering(target, author, namespace_labels),
            _ => self.guards_between(catalog, author, None, &self.manifest(), namespace_labels),
        };
        if self.is_hook() || self.is_temporary() {
            guards.extend(catalog.guards_of_hook(target, author, namespace_labels));
        }
        guards.extend(catalog.guards_of_any_apply(target, author, namespace_labels));
        guards
    }

    /// The windows that guard the deletion of `live`.
    pub fn guards_of_deletion(&self, catalog: &Catalog, author: &Author, live: &Value, labels: &Labels) -> Vec<Guard> {
        let body = Review::body(&self.target, author, Some(live), None);
        let guards = Review::parse(&body).map(|review| catalog.guards(&review, labels)).unwrap_or_default();
        guards.into_iter().map(|guard| Guard { queueable: true, ..guard }).collect()
    }

    /// The windows that guard the change from `old` to `new`.
    pub fn guards_between(
        &self,
        catalog: &Catalog,
        author: &Author,
        old: Option<&Value>,
        new: &Value,
        namespace_labels: &Labels,
    ) -> Vec<Guard> {
        let body = Review::body(&self.target, author, old, Some(new));
        Review::parse(&body).map(|review| catalog.guards(&review, namespace_labels)).unwrap_or_default()
    }

    /// The run that would hold this change alone.
    pub(crate) fn as_run(&self, author: &Author) -> MaintenanceRun {
        let steps = self.step.iter().cloned().collect();
        let spec = RunSpec { target: self.target.clone(), author: author.clone(), steps, ..RunSpec::default() };
        MaintenanceRun::new("", spec)
    }
}

pub(super) fn labels(object: &Value) -> Labels {
    let mut labels: Labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
    labels.remove(QUEUED_MARK);
    labels
}

/// The parts of an object that people decide.
pub(crate) fn content(object: &Value) -> Value {
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|name, _| {
        name != LAST_APPLIED && name != "deployment.kubernetes.io/revision" && !name.starts_with(GROUP)
    });
    let mut fields = object.as_object().cloned().unwrap_or_default();
    fields.remove("status");
    fields.insert("metadata".into(), json!({"labels": labels(object), "annotations": annotations}));
    fields.into()
}

pub(crate) fn content_digest(object: &Value) -> String {
    digest([content(object).to_string().as_str()])
}

/// Whether the target has one spelling in a URL and in a key, so that no object passes for two.
pub fn is_addressable(target: &Target) -> bool {
    let is_dns = |text: &str| text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    let is_word = |text: &str| (1..=63).contains(&text.len()) && is_dns(text) && !text.contains('.');
    let Target { group, version, kind, resource, namespace, name, uid, .. } = target;
    (is_word(version) && is_word(resource) && is_word(&kind.to_ascii_lowercase()))
        && (is_dns(group) && group.len() <= LONGEST_NAME)
        && namespace.as_deref().is_none_or(is_word)
        && (1..=LONGEST_NAME).contains(&name.len())
        && !(name.contains(['/', '%']) || [".", ".."].contains(&name.as_str()))
        && uid.len() <= 64
}

pub(super) const LONGEST_NAME: usize = 253;

/// Whether the data that goes with an object of this kind is too precious to be deleted by a release.
pub(super) fn is_never_pruned(target: &Target) -> bool {
    matches!(
        (target.group.as_str(), target.resource.as_str()),
        ("", "namespaces" | "persistentvolumeclaims" | "persistentvolumes")
            | ("apiextensions.k8s.io", "customresourcedefinitions")
    )
}
