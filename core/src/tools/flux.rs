//! Flux: which of its objects a request is sent for, and how that is woken.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::integration::{
    Event, Integration, Milestone, Part, Sender, Stateful, ToolEntry, ToolProgress, metadata_text, waking,
};
use crate::{
    api::{FollowedObject, InProgress, Target, Tool, ToolChange, ToolPhase, Wake},
    cel::{NAMESPACE, TERMINATING, USER, all, any, quote},
    json::Object,
    names,
    names::{CONTROLLERS, RESTARTED_AT},
    review::{Operation, Review},
    text::digest,
    time::Time,
};

/// The account and the field manager of each of Flux's controllers.
pub(crate) const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
const HELM_CONTROLLER: &str = "helm-controller";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
/// What kustomize-controller labels all its objects with.
const KUSTOMIZATION_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
const KUSTOMIZATION_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";
const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";

/// One of Flux's controllers, and its kind. It labels what it applies with `GROUP/name` and `GROUP/namespace`.
struct FluxController {
    name: &'static str,
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    resource: &'static str,
}

const KUSTOMIZE: FluxController = FluxController {
    name: KUSTOMIZE_CONTROLLER,
    group: KUSTOMIZE_GROUP,
    version: "v1",
    kind: "Kustomization",
    resource: "kustomizations",
};

const HELM: FluxController = FluxController {
    name: HELM_CONTROLLER,
    group: "helm.toolkit.fluxcd.io",
    version: "v2",
    kind: "HelmRelease",
    resource: "helmreleases",
};

impl Target {
    pub(crate) fn is_kustomization(&self) -> bool {
        self.resource == KUSTOMIZE.resource && self.group == KUSTOMIZE.group
    }
}

/// Flux waits for nothing between its writes but CRDs.
const RECONCILIATION_LASTS: TimeDelta = TimeDelta::minutes(5);

pub(super) struct Flux;

impl Integration for Flux {
    fn entries(&self, in_scope: &dyn Fn(&str) -> String) -> Vec<ToolEntry> {
        let pruning = ToolEntry {
            name: "flux-prune",
            is_judging: true,
            resources: vec![("*", "*")],
            operations: &[Operation::Delete],
            label: Some((KUSTOMIZATION_NAME, "")),
            condition: all([prunes(), in_scope(&pruned_in())]),
        };
        let report = ToolEntry {
            name: "observer-flux",
            is_judging: false,
            resources: vec![(KUSTOMIZE_GROUP, "kustomizations/status")],
            operations: &[Operation::Update],
            label: None,
            condition: ends_reconciliation(),
        };
        vec![pruning, report]
    }

    fn relocations(&self, review: &Review) -> Vec<String> {
        Vec::from_iter(review.pruned_in())
    }

    fn advice(&self, review: &Review, is_woken: bool) -> Option<String> {
        let Sender { target, wake } = sender(review)?;
        let restart = " Flux also undoes a kubectl rollout restart, which restarts the pods, so any commit is held.";
        let restart = if review.drops_restart() { restart } else { "" };
        Some(format!("{} {}/{} {}.{restart}", target.kind, wake.namespace, target.name, waking(is_woken)))
    }

    fn undoes_edits_of(&self, object: &Value) -> Option<String> {
        if let Some(name) = metadata_text(object, "labels", KUSTOMIZATION_NAME) {
            return Some(format!(
                "Flux's Kustomization {name}, whose next reconciliation will undo this; commit the change instead"
            ));
        }
        let name = metadata_text(object, "labels", &format!("{}/name", HELM.group))?;
        Some(format!(
            "Flux's HelmRelease {name}, whose next upgrade or drift correction will undo this; change its values instead"
        ))
    }

    fn as_stateful(&self) -> Option<&dyn Stateful> {
        Some(self)
    }
}

impl Stateful for Flux {
    /// Any request of a reconciliation may be its first.
    fn milestone(&self, review: &Review) -> Option<Milestone> {
        let (part, event) = match review.finished_reconciliation() {
            Some((part, _)) => (part, Event::End),
            None => (review.reconciliation()?, if review.dry_run { Event::Check } else { Event::Begin }),
        };
        Some(Milestone { tool: Tool::Flux, part, revision: 0, event })
    }

    fn advance(&self, milestone: &Milestone, earlier: Option<InProgress>, now: Time) -> Option<InProgress> {
        let phase = match milestone.event {
            Event::Check => ToolPhase::Checked,
            Event::Begin => ToolPhase::Upgrading,
            Event::End => return None,
            _ => return earlier,
        };
        // A reconciliation's later requests do not give it more time.
        let is_as_far = |change: &InProgress| change.phase == phase || change.phase == ToolPhase::Upgrading;
        let kept = earlier.filter(|change| change.user == milestone.part.user && is_as_far(change));
        kept.or_else(|| Some(milestone.begin(phase, RECONCILIATION_LASTS, now)))
    }

    fn part(&self, review: &Review) -> Option<Part> {
        review.subresource.is_empty().then(|| review.reconciliation())?
    }

    /// Until Flux has written something, each of its dry runs is judged, since any of them can still hold the whole.
    fn lets_finish(&self, review: &Review, change: &InProgress, _: bool, _: Time) -> bool {
        change.phase != ToolPhase::Checked || !review.dry_run
    }

    fn may_be_ahead_of(&self, review: &Review, change: Option<&InProgress>, _: bool, _: Time) -> bool {
        change.is_none() && !review.dry_run && review.operation != Operation::Delete
    }

    fn begun_change(&self, review: &Review) -> Option<(Target, ToolChange)> {
        let subject = review.reconciliation()?.subject;
        Some((
            self.run_target(&subject, review.target.home())?,
            ToolChange::following(kustomization(&subject), None, None),
        ))
    }

    fn run_target(&self, subject: &str, namespace: &str) -> Option<Target> {
        Some(Target { namespace: Some(namespace.into()), ..kustomization(subject) })
    }

    fn progress(&self, followed: &FollowedObject, live: &Value) -> Option<ToolProgress> {
        followed.target.is_kustomization().then(|| progress(live))
    }

    fn wake_patch(&self, target: &Target, live: &Value, now: Time) -> Option<Value> {
        [KUSTOMIZE.group, HELM.group].contains(&target.group.as_str()).then(|| wake_patch(target, live, now))
    }

    fn describe(&self, change: &InProgress, namespace: &str) -> String {
        format!("Kustomization {} is syncing into {namespace}", change.subject)
    }
}

impl FluxController {
    fn label<'r>(&self, review: &'r Review, key: &str) -> Option<&'r str> {
        let labels = review.new_labels.as_ref().unwrap_or(&review.target.labels);
        labels.get(&format!("{}/{key}", self.group)).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// `flux diff` uses the controller's field manager, so the user decides: the controller's own account, or one
    /// that it impersonates, which is in the namespace of its object.
    fn sends(&self, review: &Review) -> bool {
        let account = review.author.username.strip_prefix("system:serviceaccount:");
        let Some((namespace, name)) = account.and_then(|account| account.split_once(':')) else { return false };
        let is_its_manager = review.operation == Operation::Delete || review.manager.as_deref() == Some(self.name);
        name == self.name || (is_its_manager && self.label(review, "namespace") == Some(namespace))
    }

    fn sender(&self, held_in: &str, namespace: &str, name: &str) -> Sender {
        let target = Target {
            group: self.group.into(),
            version: self.version.into(),
            kind: self.kind.into(),
            resource: self.resource.into(),
            namespace: Some(held_in.into()),
            name: name.into(),
            ..Target::default()
        };
        Sender { target, wake: Wake { namespace: namespace.into(), ..Wake::default() } }
    }

    fn sender_of(&self, review: &Review) -> Option<Sender> {
        let (namespace, name) = self.label(review, "namespace").zip(self.label(review, "name"))?;
        self.sends(review).then(|| self.sender(review.target.home(), namespace, name))
    }
}

pub(crate) fn sender(review: &Review) -> Option<Sender> {
    KUSTOMIZE.sender_of(review).or_else(|| HELM.sender_of(review))
}

fn sync_of(namespace: &str, name: &str, user: &str) -> Part {
    Part { subject: format!("{namespace}/{name}"), user: digest([user]) }
}

/// The Kustomization `NAMESPACE/NAME`.
fn kustomization(subject: &str) -> Target {
    let (namespace, name) = subject.split_once('/').unwrap_or_default();
    KUSTOMIZE.sender(namespace, namespace, name).target
}

/// The Kustomization that this request reports to have nothing left to deploy.
pub(crate) fn settled(review: &Review) -> Option<Target> {
    review.finished_reconciliation().filter(|(_, is_ready)| *is_ready).map(|(sync, _)| kustomization(&sync.subject))
}

fn ready(conditions: &Value) -> &Value {
    conditions.as_array().and_then(|all| all.iter().find(|one| one["type"] == "Ready")).unwrap_or(&Value::Null)
}

impl Review<'_> {
    /// The reconciliation for which kustomize-controller writes an object that is no other Kustomization's.
    fn reconciliation(&self) -> Option<Part> {
        let (before, after) = (&self.target.labels, self.new_labels.as_ref().unwrap_or(&self.target.labels));
        let label = |key| after.get(key).filter(|value| before.get(key).is_none_or(|earlier| earlier == *value));
        let (namespace, name) = label(KUSTOMIZATION_NAMESPACE).zip(label(KUSTOMIZATION_NAME))?;
        KUSTOMIZE.sends(self).then(|| sync_of(namespace, name, &self.author.username))
    }

    /// For a deletion by kustomize-controller, which no dry run announces: the namespace in which it counts.
    fn pruned_in(&self) -> Option<String> {
        let sync = (self.operation == Operation::Delete).then(|| self.reconciliation())??;
        let is_upkeep = self.is_terminating() || self.author.username.starts_with(CONTROLLERS);
        if is_upkeep || !self.subresource.is_empty() || self.target.group == names::GROUP {
            return None;
        }
        let is_namespace = self.target.group.is_empty() && self.target.resource == "namespaces";
        is_namespace
            .then(|| self.target.name.clone())
            .or(self.own_namespace())
            .or(kustomization(&sync.subject).namespace)
    }

    /// For the report with which a reconciliation ends: which one, and whether it has succeeded.
    fn finished_reconciliation(&self) -> Option<(Part, bool)> {
        let is_status = self.target.group == KUSTOMIZE_GROUP && self.subresource == "status";
        let status = |object: &Option<Object>| {
            let conditions: Value = object.as_ref()?.top.get("status")?.fields()?.get("conditions")?.parse()?;
            Some(ready(&conditions)["status"].as_str()?.to_owned())
        };
        let after = is_status.then(|| status(&self.new))?.filter(|after| after != "Unknown")?;
        let sync = sync_of(self.target.home(), &self.target.name, "");
        (status(&self.old).as_ref() != Some(&after)).then(|| (sync, after == "True"))
    }

    /// Whether Flux takes away the annotation of a `kubectl rollout restart`, which restarts the workload again.
    fn drops_restart(&self) -> bool {
        let path = ["spec", "template", "metadata", "annotations", RESTARTED_AT];
        let has_it = |object: &Object| object.text_at(&path).is_some();
        self.old.as_ref().is_some_and(has_it) && self.new.as_ref().is_some_and(|new| !has_it(new))
    }
}

/// What the Kustomization `live` says of its latest reconciliation.
fn progress(live: &Value) -> ToolProgress {
    let ready = ready(&live["status"]["conditions"]);
    match ready["status"].as_str() {
        Some("Unknown") => ToolProgress::Underway,
        Some("False") => ToolProgress::Failed(ready["message"].as_str().unwrap_or("it is not Ready").to_owned()),
        _ => ToolProgress::Complete,
    }
}

/// Whether a dry run is kustomize-controller's, which applies nothing of a stage if one of them is denied.
pub(crate) fn is_flux_dry_run(review: &Review) -> bool {
    review.dry_run && review.manager.as_deref() == Some(KUSTOMIZE_CONTROLLER) && KUSTOMIZE.sends(review)
}

/// Among these HelmReleases, the one that keeps `release` in the Secrets of `namespace`.
pub fn find_helm_release(candidates: &[Value], namespace: &str, release: &str) -> Option<Sender> {
    candidates.iter().find_map(|candidate| {
        let text = |pointer: &str| candidate.pointer(pointer)?.as_str().filter(|text| !text.is_empty());
        let (home, name) = text("/metadata/namespace").zip(text("/metadata/name"))?;
        let default =
            text("/spec/targetNamespace").map_or_else(|| name.to_owned(), |target| format!("{target}-{name}"));
        // Flux shortens a long name, and the history has the result.
        let names = [Some(text("/spec/releaseName").unwrap_or(&default)), text("/status/history/0/name")];
        let is_here =
            candidate["spec"]["kubeConfig"].is_null() && text("/spec/storageNamespace").unwrap_or(home) == namespace;
        let mut sender = (is_here && names.contains(&Some(release))).then(|| HELM.sender(namespace, home, name))?;
        sender.wake.helm_release = Some(release.to_owned());
        Some(sender)
    })
}

/// The merge patch that wakes the Kustomization or HelmRelease `live`.
fn wake_patch(target: &Target, live: &Value, now: Time) -> Value {
    let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
    let is_stalled = conditions.any(|condition| condition["type"] == "Stalled" && condition["status"] == "True");
    let mut annotations = json!({REQUESTED_AT: now});
    if is_stalled && target.kind == HELM.kind {
        annotations[RESET_AT] = json!(now);
    }
    // helm-controller takes a change of these for applied even when its upgrade was denied.
    if target.kind == HELM.kind && ["postRenderers", "commonMetadata"].iter().any(|key| !live["spec"][key].is_null()) {
        annotations[FORCE_AT] = json!(now);
    }
    json!({"metadata": {"annotations": annotations}})
}

/// The HelmReleases of one namespace, or of all.
pub fn helm_releases_in(namespace: Option<&str>) -> kube::core::Request {
    Target { namespace: namespace.map(str::to_owned), ..HELM.sender("", "", "").target }.collection()
}

fn kustomization_namespace() -> String {
    format!("oldObject.?metadata.?labels[?{}].orValue('')", quote(KUSTOMIZATION_NAMESPACE))
}

fn prunes() -> String {
    let is_own = format!("{USER}.endsWith({})", quote(&format!(":{KUSTOMIZE_CONTROLLER}")));
    let is_tenant =
        format!("{USER}.startsWith({} + {} + ':')", quote(names::SERVICE_ACCOUNT), kustomization_namespace());
    all([
        any([is_own, is_tenant]),
        format!("!{TERMINATING} && !{USER}.startsWith({})", quote(CONTROLLERS)),
        format!("request.resource.group != {}", quote(names::GROUP)),
    ])
}

/// The request to delete a namespace is in that namespace.
fn pruned_in() -> String {
    format!("({NAMESPACE} != '' ? dyn({NAMESPACE}) : dyn({}))", kustomization_namespace())
}

fn ends_reconciliation() -> String {
    let ready = |root| format!("{root}.?status.?conditions.orValue([]).filter(c, c.type == 'Ready').map(c, c.status)");
    format!("{new} != {} && !('Unknown' in {new})", ready("oldObject"), new = ready("object"))
}
