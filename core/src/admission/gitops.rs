//! Which Application, Kustomization or HelmRelease a request is sent for, so that it can be shown and woken.

use super::{NotQueued, Verdict, helm::RevisionWrite};
pub use crate::tools::flux::{HELM_RELEASES, Sender, find_helm_release, is_flux_dry_run};
use crate::{
    queue::index::{Index, ReplayBlocker},
    resources::{Target, Wake},
    review::{Operation, Review},
    tools::{
        Tool,
        flux::{KUSTOMIZE_CONTROLLER, flux_sender},
    },
};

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
