//! Flux: which of its objects a request is sent for, and how that is woken.

use serde_json::{Value, json};

use super::{
    Tool,
    helm::CONTROLLERS,
    sync::{GitOpsSync, ToolProgress},
};
use crate::{
    api::{Target, Wake},
    json::Object,
    names::{
        RESTARTED_AT, {self},
    },
    review::{Operation, Review},
    text::digest,
    time::Time,
};

/// The account and the field manager of each of Flux's controllers.
pub(crate) const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
pub(crate) const HELM_CONTROLLER: &str = "helm-controller";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
/// What kustomize-controller labels all its objects with.
pub(crate) const KUSTOMIZATION_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub(crate) const KUSTOMIZATION_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";
pub(crate) const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
/// The API version of HelmReleases.
pub const HELM_RELEASES: &str = "helm.toolkit.fluxcd.io/v2";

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

/// The object that a tool acts for.
#[derive(Clone, Debug, PartialEq)]
pub struct Sender {
    /// It names the namespace in which the change is held, so that its record lies beside what it would change.
    pub target: Target,
    pub wake: Wake,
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

pub(crate) fn flux_sender(review: &Review) -> Option<Sender> {
    Tool::Flux.has_rules_for(&review.author.username).then_some(())?;
    KUSTOMIZE.sender_of(review).or_else(|| HELM.sender_of(review))
}

fn sync_of(namespace: &str, name: &str, user: &str) -> GitOpsSync {
    GitOpsSync { tool: Tool::Flux, object: KUSTOMIZE.sender(namespace, namespace, name).target, user: digest([user]) }
}

fn ready(conditions: &Value) -> &Value {
    conditions.as_array().and_then(|all| all.iter().find(|one| one["type"] == "Ready")).unwrap_or(&Value::Null)
}

impl Review<'_> {
    /// The reconciliation for which kustomize-controller writes an object that is no other Kustomization's.
    pub(super) fn reconciliation(&self) -> Option<GitOpsSync> {
        let (before, after) = (&self.target.labels, self.new_labels.as_ref().unwrap_or(&self.target.labels));
        let label = |key| after.get(key).filter(|value| before.get(key).is_none_or(|earlier| earlier == *value));
        let (namespace, name) = label(KUSTOMIZATION_NAMESPACE).zip(label(KUSTOMIZATION_NAME))?;
        KUSTOMIZE.sends(self).then(|| sync_of(namespace, name, &self.author.username))
    }

    /// For a deletion by kustomize-controller, which no dry run announces: the namespace in which it counts.
    pub(crate) fn pruned_in(&self) -> Option<String> {
        let sync = (self.operation == Operation::Delete).then(|| self.reconciliation())??;
        let is_upkeep = self.is_terminating() || self.author.username.starts_with(CONTROLLERS);
        if is_upkeep || !self.subresource.is_empty() || self.target.group == names::GROUP {
            return None;
        }
        let is_namespace = self.target.group.is_empty() && self.target.resource == "namespaces";
        is_namespace.then(|| self.target.name.clone()).or(self.own_namespace()).or(sync.object.namespace)
    }

    /// For the report with which a reconciliation ends: which one, and whether it has succeeded.
    pub(super) fn finished_reconciliation(&self) -> Option<(GitOpsSync, bool)> {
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
    pub(crate) fn drops_restart(&self) -> bool {
        let path = ["spec", "template", "metadata", "annotations", RESTARTED_AT];
        let has_it = |object: &Object| object.text_at(&path).is_some();
        self.old.as_ref().is_some_and(has_it) && self.new.as_ref().is_some_and(|new| !has_it(new))
    }
}

/// What the Kustomization `live` says of its latest reconciliation.
pub(super) fn progress(live: &Value) -> ToolProgress {
    let ready = ready(&live["status"]["conditions"]);
    match ready["status"].as_str() {
        Some("Unknown") => ToolProgress::Underway,
        Some("False") => ToolProgress::Failed(ready["message"].as_str().unwrap_or("it is not Ready").to_owned()),
        _ => ToolProgress::Complete,
    }
}

/// Whether a dry run is kustomize-controller's, which applies nothing of a stage if one of them is denied.
pub fn is_flux_dry_run(review: &Review) -> bool {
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
pub(super) fn waking(target: &Target, live: &Value, now: Time) -> Value {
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
