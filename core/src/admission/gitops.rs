//! Which Application, Kustomization or HelmRelease a request is sent for, so that it can be shown and woken.

use serde_json::Value;

use super::{NotQueued, Verdict, helm::RevisionWrite};
use crate::{
    policy::{HELM_CONTROLLER, KUSTOMIZE_CONTROLLER, Tool},
    queue::index::{Index, ReplayBlocker},
    resources::{Target, Wake},
    review::{Operation, Review},
};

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

/// The object that the request names as its sender.
pub fn sender(index: &Index, review: &Review) -> Option<Sender> {
    if !review.is_relocated || !review.starts_sync() {
        return flux_sender(review);
    }
    let namespace = review.own_namespace().filter(|_| review.operation == Operation::Update)?;
    let mut target = Target { labels: Default::default(), ..review.target.clone() };
    // The sync may be about to create its destination.
    if !index.namespaces.contains_key(target.home()) {
        target.namespace = Some(namespace.clone());
    }
    Some(Sender { target, wake: Wake { namespace, helm_release: None } })
}

fn flux_sender(review: &Review) -> Option<Sender> {
    Tool::Flux.has_rules_for(&review.author.username).then_some(())?;
    KUSTOMIZE.sender_of(review).or_else(|| HELM.sender_of(review))
}

fn holds_flux(verdict: &Verdict) -> bool {
    verdict.denies() && verdict.deciding().any(|hold| hold.policy.has_tool(Tool::Flux))
}

/// The sender of a denied request, if a window that holds it has the sender's preset.
pub(super) fn held_sender(index: &Index, review: &Review, verdict: &Verdict) -> Option<Sender> {
    sender(index, review).filter(|_| review.starts_sync() || holds_flux(verdict))
}

/// For a denial by a window with the preset `flux`: `Kustomization flux-system/shop`.
pub(super) fn held_flux_object(review: &Review, verdict: &Verdict) -> Option<String> {
    let Sender { target, wake } = flux_sender(review).filter(|_| holds_flux(verdict))?;
    Some(format!("{} {}/{}", target.kind, wake.namespace, target.name))
}

/// Whether a dry run is kustomize-controller's, which applies nothing of a stage if one of them is denied.
pub fn is_flux_dry_run(review: &Review) -> bool {
    review.dry_run && review.manager.as_deref() == Some(KUSTOMIZE_CONTROLLER) && KUSTOMIZE.sends(review)
}

/// Whether this dry run is denied. Every other is let through.
pub fn holds_dry_run(review: &Review, verdict: &Verdict) -> bool {
    holds_flux(verdict) && is_flux_dry_run(review)
}

/// Why the change in a denied dry run is not queued.
pub fn why_not_queued(index: &Index) -> NotQueued {
    if index.replay_blocker == Some(ReplayBlocker::DenyOnly) {
        return NotQueued::DenyOnly;
    }
    NotQueued::Manager(KUSTOMIZE_CONTROLLER.into())
}

/// The Helm release whose Secret a service account writes. A Secret does not name its HelmRelease, if it has one.
pub fn helm_release(review: &Review) -> Option<String> {
    RevisionWrite::of(review).filter(|_| Tool::Flux.has_rules_for(&review.author.username)).map(|write| write.release)
}

/// [`helm_release`], if a window with the preset `flux` holds the request.
pub fn held_helm_release(review: &Review, verdict: &Verdict) -> Option<String> {
    helm_release(review).filter(|_| holds_flux(verdict))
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

/// The sender of the record that waits for `release` in `namespace`.
pub fn recorded_helm_release(index: &Index, namespace: &str, release: &str) -> Option<Sender> {
    let waiting = index.runs.unfinished().filter(|entry| entry.deleted_at.is_none()).map(|entry| &entry.run.spec);
    waiting.filter(|spec| spec.target.home() == namespace).find_map(|spec| {
        let wake = spec.wake.as_ref().filter(|wake| wake.helm_release.as_deref() == Some(release))?;
        Some(Sender { target: spec.target.clone(), wake: wake.clone() })
    })
}
