//! Flux: which of its objects a request is sent for, and how that is woken.

use serde_json::{Value, json};

use super::Tool;
use crate::{
    resources::{Target, Wake},
    review::{Operation, Review},
    time::Time,
};

/// The account and the field manager of each of Flux's controllers.
pub(crate) const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
pub(crate) const HELM_CONTROLLER: &str = "helm-controller";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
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
    group: "kustomize.toolkit.fluxcd.io",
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
        Sender { target, wake: Wake { namespace: namespace.into(), helm_release: None } }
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

/// The annotations that wake the Kustomization or HelmRelease `live`.
pub(super) fn waking(target: &Target, live: &Value, now: Time) -> Value {
    let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
    let is_stalled = conditions.any(|condition| condition["type"] == "Stalled" && condition["status"] == "True");
    let mut annotations = json!({REQUESTED_AT: now});
    if is_stalled && target.kind == HELM.kind {
        annotations[RESET_AT] = json!(now);
    }
    annotations
}
