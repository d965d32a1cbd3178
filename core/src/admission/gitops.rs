//! Which Application, Kustomization or HelmRelease a request is sent for, so that it can be shown and woken.

use super::{NotQueued, Verdict, helm::RevisionWrite};
pub use crate::tools::flux::{HELM_RELEASES, Sender, find_helm_release, is_flux_dry_run};
use crate::{
    api::{RunSpec, Target, Wake},
    index::{Index, ReplayBlocker},
    review::{Operation, Review},
    tools::{
        Tool,
        flux::{KUSTOMIZE_CONTROLLER, flux_sender},
    },
};

/// The object that the request names as its sender.
pub fn sender(index: &Index, review: &Review) -> Option<Sender> {
    let waking = |target, namespace| Sender { target, wake: Wake { namespace, ..Wake::default() } };
    if !review.is_relocated || !review.starts_sync() {
        let of_argo = || {
            let sync = review.enclosing_sync().filter(|sync| sync.tool == Tool::ArgoCd)?;
            Some(waking(sync.target_in(review.target.home()), sync.object.namespace?))
        };
        let mut sender = flux_sender(review).or_else(of_argo)?;
        sender.wake.held = Some(Box::new(Target { labels: Default::default(), ..review.target.clone() }));
        return Some(sender);
    }
    let namespace = review.own_namespace().filter(|_| review.operation == Operation::Update)?;
    let mut target = Target { labels: Default::default(), ..review.target.clone() };
    // The sync may be about to create its destination.
    if !index.namespaces.contains_key(target.home()) {
        target.namespace = Some(namespace.clone());
    }
    Some(waking(target, namespace))
}

/// The targets of the Blocked records whose Application or Kustomization reports that it has nothing left to deploy,
/// as after a revert.
pub fn settled_targets(index: &Index, review: &Review) -> Vec<Target> {
    let Some(sync) = review.settled_sync() else { return Vec::new() };
    let is_its = |spec: &&RunSpec| {
        spec.wake.as_ref().is_some_and(|wake| wake.namespace == sync.object.home())
            && spec.target.key() == sync.target_in(spec.target.home()).key()
    };
    index.runs.unfinished().map(|entry| &entry.run.spec).filter(is_its).map(|spec| spec.target.clone()).collect()
}

/// Whether a dry run begins a reconciliation that a window holds whole. It then counts as the change itself.
pub fn begins_reconciliation(review: &Review, verdict: &Verdict) -> bool {
    is_flux_dry_run(review) && verdict.guards.iter().any(|guard| guard.policy.has_tool(Tool::Flux))
}

fn holds_flux(verdict: &Verdict) -> bool {
    verdict.denies() && verdict.deciding().any(|hold| hold.policy.has_tool(Tool::Flux))
}

/// The sender of a denied request, if a window that holds it has the sender's preset.
pub(super) fn held_sender(index: &Index, review: &Review, verdict: &Verdict) -> Option<Sender> {
    let sender = sender(index, review)?;
    let tool = if sender.target.is_argo_application() { Tool::ArgoCd } else { Tool::Flux };
    (verdict.denies() && verdict.deciding().any(|hold| hold.policy.has_tool(tool))).then_some(sender)
}

/// For a denial by a window with the preset `flux`: `Kustomization flux-system/shop`.
pub(super) fn held_flux_object(review: &Review, verdict: &Verdict) -> Option<String> {
    let Sender { target, wake } = flux_sender(review).filter(|_| holds_flux(verdict))?;
    Some(format!("{} {}/{}", target.kind, wake.namespace, target.name))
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

/// The sender of the record that waits for `release` in `namespace`.
pub fn recorded_helm_release(index: &Index, namespace: &str, release: &str) -> Option<Sender> {
    let waiting = index.runs.unfinished().filter(|entry| entry.deleted_at.is_none()).map(|entry| &entry.run.spec);
    waiting.filter(|spec| spec.target.home() == namespace).find_map(|spec| {
        let wake = spec.wake.as_ref().filter(|wake| wake.helm_release.as_deref() == Some(release))?;
        Some(Sender { target: spec.target.clone(), wake: wake.clone() })
    })
}
