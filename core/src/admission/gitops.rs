//! Which Application, Kustomization or HelmRelease a request is sent for, so that it can be shown and woken.

use super::Verdict;
pub use crate::tools::{Sender, flux::find_helm_release};
use crate::{
    api::{RunSpec, Target, Tool, Wake},
    index::Index,
    review::{Operation, Review},
    tools::{argo_cd, flux, flux::is_flux_dry_run, helm::Helm, integration::Stateful},
};

/// The object that the request names as its sender.
pub(super) fn sender(index: &Index, review: &Review) -> Option<Sender> {
    if !review.is_relocated() || !review.starts_sync() {
        let mut sender = flux::sender(review).or_else(|| argo_cd::sender(review))?;
        sender.wake.held = Some(Box::new(Target { labels: Default::default(), ..review.target.clone() }));
        return Some(sender);
    }
    let namespace = review.own_namespace().filter(|_| review.operation == Operation::Update)?;
    let mut target = Target { labels: Default::default(), ..review.target.clone() };
    // The sync may be about to create its destination.
    if !index.namespaces.contains_key(target.home()) {
        target.namespace = Some(namespace.clone());
    }
    Some(Sender { target, wake: Wake { namespace, ..Wake::default() } })
}

/// The targets of the Blocked records whose Application or Kustomization reports that it has nothing left to deploy,
/// as after a revert.
pub(super) fn settled_targets(index: &Index, review: &Review) -> Vec<Target> {
    let Some(object) = argo_cd::settled(review).or_else(|| flux::settled(review)) else { return Vec::new() };
    let is_its = |spec: &&RunSpec| {
        spec.kind.wake().is_some_and(|wake| wake.namespace == object.home())
            && (&spec.target.kind, &spec.target.name) == (&object.kind, &object.name)
    };
    index.runs.unfinished().map(|entry| &entry.run.spec).filter(is_its).map(|spec| spec.target.clone()).collect()
}

/// Whether a dry run begins a reconciliation that a window holds whole. It then counts as the change itself.
pub(super) fn begins_reconciliation(review: &Review, verdict: &Verdict) -> bool {
    is_flux_dry_run(review) && verdict.guards.iter().any(|guard| guard.policy.has_tool(Tool::Flux))
}

/// The sender of a denied request, if a window that holds it has the sender's preset.
pub(super) fn held_sender(index: &Index, review: &Review, verdict: &Verdict) -> Option<Sender> {
    let sender = sender(index, review)?;
    let tool = if sender.target.is_argo_application() { Tool::ArgoCd } else { Tool::Flux };
    verdict.holds_whole(tool, &review.author).then_some(sender)
}

/// The Helm release whose Secret a service account writes. A Secret does not name its HelmRelease, if it has one.
pub(super) fn helm_release(review: &Review) -> Option<String> {
    Helm.milestone(review).filter(|_| Tool::Flux.has_rules_for(&review.author.username)).map(|it| it.part.subject)
}

/// The sender of the record that waits for `release` in `namespace`.
pub fn recorded_helm_release(index: &Index, namespace: &str, release: &str) -> Option<Sender> {
    let waiting = index.runs.unfinished().filter(|entry| entry.deleted_at.is_none()).map(|entry| &entry.run.spec);
    waiting.filter(|spec| spec.target.home() == namespace).find_map(|spec| {
        let wake = spec.kind.wake().filter(|wake| wake.helm_release.as_deref() == Some(release))?;
        Some(Sender { target: spec.target.clone(), wake: wake.clone() })
    })
}
