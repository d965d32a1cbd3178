//! One object of a release: what its author sent, and what is written to it given what it has become since.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::secrets::{HIDDEN, is_secret, without_data};
use crate::{
    change::{Shape, Write, capture, differences, is_same_content, replay, restore_ownership, reversed, summarize},
    names::{GROUP, LAST_APPLIED, RECEIPT_MARK},
    policy::{Catalog, Guard},
    queue::{guards_of, index::Index, replay_plan::merge_around_others},
    resources::{Author, Conflict, Labels, MaintenanceRun, ObjectChange, RunSpec, Step, Target},
    review::Review,
    text::{digest, shorten},
};

/// The field manager of `kubectl apply --server-side`, under which a release is written.
pub const MANAGER: &str = "kubectl";

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    base: Option<String>,
}

/// What an item comes to on the live object.
#[derive(Debug, PartialEq)]
pub enum Plan {
    Nothing,
    Write(Write),
    /// It was to be created, and is there.
    Exists,
    Conflicts(Vec<Conflict>),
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
        Self { target, change, manifest: manifest.to_string(), step: None, summary, base: None }
    }

    /// For an object that exists as `live`, and that a dry run of the apply has turned into `applied`.
    pub fn existing(mut target: Target, manifest: &Value, live: &Value, applied: &Value, shape: &Shape) -> Self {
        target.labels = labels(live);
        target.uid = live["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
        let step = capture(live, applied, Some(MANAGER), shape).unwrap_or_default();
        let steps = std::slice::from_ref(&step);
        let wanted = replay(steps, live, shape).unwrap_or_else(|_| applied.clone());
        let is_same = is_same_content(live, &wanted, shape);
        let moves_owners = !step.claimed.is_empty() || !step.released.is_empty() || !step.migrated.is_empty();
        let is_idle = is_same && !moves_owners;
        Self {
            change: if is_same { ObjectChange::Unchanged } else { ObjectChange::Configured },
            manifest: if is_idle { String::new() } else { manifest.to_string() },
            summary: if is_secret(&target) { String::new() } else { summarize(steps, shape) },
            base: is_same_content(applied, &wanted, shape).then(|| content_digest(live)),
            step: (!is_idle).then_some(step),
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

    /// Objects are written in the order of their stages, so that each finds what it refers to.
    pub fn stage(target: &Target) -> u8 {
        match (target.group.as_str(), target.resource.as_str()) {
            ("", "namespaces") | ("apiextensions.k8s.io", _) => 0,
            ("", "configmaps" | "secrets" | "serviceaccounts") | (_, "roles" | "clusterroles") => 1,
            ("apps" | "batch", _) | ("", "pods" | "replicationcontrollers") | ("argoproj.io", "rollouts") => 3,
            // A webhook that is registered before its pods run would refuse the rest.
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 4,
            _ => 2,
        }
    }

    /// Whether the API server may answer a request for `target` with "not found" as long as `needed` is missing.
    pub fn is_needed_by(needed: &Target, target: &Target) -> bool {
        match needed.resource.as_str() {
            "namespaces" => target.namespace.as_ref() == Some(&needed.name),
            "customresourcedefinitions" => needed.name == format!("{}.{}", target.resource, target.group),
            "roles" | "clusterroles" => target.resource.ends_with("rolebindings"),
            _ => false,
        }
    }

    /// The windows that guard the change, going by what is stored of it.
    pub fn guards(&self, catalog: &Catalog, author: &Author, namespace_labels: &Labels) -> Vec<Guard> {
        match self.change {
            ObjectChange::Unchanged => Vec::new(),
            ObjectChange::Configured => guards_of(catalog, &self.as_run(author), namespace_labels),
            ObjectChange::Created => self.guards_between(catalog, author, None, &self.manifest(), namespace_labels),
        }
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

    /// The manifest itself is sent to an object that is as its author saw it. Otherwise the change is merged with
    /// what others have done since. Unless [`Self::is_pinned`] says otherwise, the write lands on this very version of
    /// `live` or not at all.
    pub fn plan(&self, live: Option<&Value>, shape: &Shape) -> Plan {
        let live = match (self.change, live) {
            (_, Some(live)) if !live["metadata"]["deletionTimestamp"].is_null() => return self.lost("being deleted"),
            (ObjectChange::Created, None) => return Plan::Write(self.apply(None)),
            (ObjectChange::Created, Some(_)) => return Plan::Exists,
            (_, None) => return self.lost("deleted"),
            (_, Some(live)) => live,
        };
        let Some(step) = &self.step else { return Plan::Nothing };
        if live["metadata"]["uid"] != *self.target.uid {
            return self.lost("deleted and made again");
        }
        let merged = match replay(std::slice::from_ref(step), live, shape) {
            Ok(merged) => merged,
            Err(conflicts) => return Plan::Conflicts(conflicts.into_iter().map(|one| self.named(one)).collect()),
        };
        if self.base.as_ref().is_some_and(|base| *base == content_digest(live)) {
            Plan::Write(self.apply(Some(live)))
        } else if is_same_content(live, &merged, shape) {
            Plan::Nothing
        } else {
            Plan::Write(without_receipt(Write::replay(&self.as_run(&Author::default()), live, merged, shape)))
        }
    }

    /// What undoing the change comes to. An object that is gone, or is another of the same name, is left alone.
    pub(super) fn plan_reverse(&self, author: &Author, live: Option<&Value>, shape: &Shape, index: &Index) -> Plan {
        let is_same = |live: &&Value| live["metadata"]["uid"] == *self.target.uid;
        let Some(live) = live.filter(is_same) else { return Plan::Nothing };
        let steps = self.step.as_slice();
        match merge_around_others(&self.as_run(author), &reversed(steps), live, shape, index) {
            Ok((merged, _)) if is_same_content(live, &merged, shape) => Plan::Nothing,
            Ok((merged, _)) => Plan::Write(Write::reverse(steps, live, merged)),
            Err(conflicts) => Plan::Conflicts(conflicts.into_iter().map(|one| self.named(one)).collect()),
        }
    }

    /// Whether an apply to `live` can name its version. The API server copies the whole manifest into a last-applied
    /// annotation, where a resourceVersion would spoil the next client-side apply.
    pub(super) fn is_pinned(live: &Value) -> bool {
        live["metadata"]["annotations"][LAST_APPLIED].is_null()
    }

    /// A server-side apply of the manifest.
    pub fn apply(&self, live: Option<&Value>) -> Write {
        let mut manifest = self.manifest();
        let live = live.filter(|live| Self::is_pinned(live));
        if let Some((metadata, live)) = manifest["metadata"].as_object_mut().zip(live) {
            metadata.extend(["uid", "resourceVersion"].map(|name| (name.to_owned(), live["metadata"][name].clone())));
        }
        Write::Apply { manager: MANAGER.into(), manifest }
    }

    /// Whether the fields of a client-side apply change hands, which takes a write of its own.
    pub fn migrates(&self) -> bool {
        self.step.as_ref().is_some_and(|step| !step.migrated.is_empty())
    }

    /// The write that gives the fields of `written` the owners that kubectl would have given them.
    pub fn restore_owners(&self, written: &Value, shape: &Shape) -> Option<Write> {
        restore_ownership(self.step.as_slice(), written, shape).map(|owners| Write::ownership(written, owners))
    }

    /// Where an object that somebody else has created differs from what applying the manifest would make of it.
    pub(super) fn conflicts_with_existing(&self, live: &Value, applied: &Value) -> Vec<Conflict> {
        let found = differences(&content(live), &content(applied), &Shape::default()).into_iter();
        let text = |value: Option<Value>| shorten(&value.unwrap_or_default().to_string(), 200);
        let conflicts = found.map(|one| Conflict {
            field: one.place.to_string(),
            old: text(None),
            queued: text(one.new),
            live: text(one.old),
        });
        conflicts.map(|conflict| self.named(conflict)).collect()
    }

    fn lost(&self, how: &str) -> Plan {
        let [old, queued, live] = ["there", self.change.as_str(), how].map(|text| json!(text).to_string());
        Plan::Conflicts(vec![Conflict { field: qualified_name(&self.target), old, queued, live }])
    }

    fn named(&self, conflict: Conflict) -> Conflict {
        let field = format!("{}: {}", qualified_name(&self.target), conflict.field);
        if is_secret(&self.target) {
            return Conflict { field, old: HIDDEN.into(), queued: HIDDEN.into(), live: HIDDEN.into() };
        }
        Conflict { field, ..conflict }
    }

    /// The run that would hold this change alone.
    fn as_run(&self, author: &Author) -> MaintenanceRun {
        let steps = self.step.iter().cloned().collect();
        let spec = RunSpec { target: self.target.clone(), author: author.clone(), steps, ..RunSpec::default() };
        MaintenanceRun::new("", spec)
    }
}

fn labels(object: &Value) -> Labels {
    serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default()
}

/// The parts of an object that people decide.
fn content(object: &Value) -> Value {
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|name, _| {
        name != LAST_APPLIED && name != "deployment.kubernetes.io/revision" && !name.starts_with(GROUP)
    });
    let mut fields = object.as_object().cloned().unwrap_or_default();
    fields.remove("status");
    fields.insert("metadata".into(), json!({"labels": labels(object), "annotations": annotations}));
    fields.into()
}

fn content_digest(object: &Value) -> String {
    digest([content(object).to_string().as_str()])
}

/// A receipt would have to be taken off again by a second write. The object's content shows whether it is written.
fn without_receipt(mut write: Write) -> Write {
    let bodies = match &mut write {
        Write::Apply { manifest, .. } => vec![manifest],
        Write::Update { patch, object, .. } => vec![patch, object],
    };
    for metadata in bodies.into_iter().filter_map(|body| body.get_mut("metadata")?.as_object_mut()) {
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.remove(RECEIPT_MARK);
            if annotations.is_empty() {
                metadata.remove("annotations");
            }
        }
    }
    write
}
