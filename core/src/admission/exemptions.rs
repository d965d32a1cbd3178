//! The verdict of the windows in one namespace, with all that lets a change past a closed one.

use std::sync::Arc;

use serde_json::json;

use super::{
    facts::Caller,
    finishing::{has_begun, lets_finish},
    gitops::Standing,
    rollbacks::is_rollback,
    verdict::{Pass, Verdict},
};
use crate::{
    api::{Author, HelmUpgrade, Labels, MaintenanceOverride, MaintenanceRun, Target, Tool},
    index::{Entry, Index},
    policy::{Catalog, Ground, Guard, Policy},
    queue::schedule::{
        drains::is_draining,
        slots::{direct_change_wait, run_ahead},
    },
    review::Review,
    time::Time,
};
/// The verdict on a direct change that `guards` claim. Gates count unless the caller asks about another time.
pub(super) fn verdict(
    index: &Index,
    review: &Review,
    guards: &[Guard],
    (caller, standing): (Caller, Standing),
    now: Time,
) -> Verdict {
    if guards.is_empty() {
        return Verdict::default();
    }
    let mut overrides = match review.sync_object() {
        Some(object) => standing.overrides(index, &object, review.target.home()),
        None => covering(index, &review.target),
    };
    if let Some(node) = &review.node {
        overrides.extend(covering(index, &Target { kind: "Node".into(), name: node.clone(), ..Target::default() }));
    }
    let (mut judging, mut passes) = (Vec::new(), Vec::new());
    for guard in guards {
        match exemption(index, review, guard, &overrides, now) {
            Some(pass) => passes.push((guard.policy.clone(), pass)),
            None => judging.push(guard.clone()),
        }
    }
    let mut verdict = Verdict::new(index.windows.catalog(), judging, &overrides, now);
    verdict.passes.extend(passes);
    // An uninstall that needed a slot for each of its objects would stop after the first.
    if review.is_relocated_uninstall() || caller == Caller::Planner {
        verdict.paced.clear();
    }
    if caller != Caller::Planner && hook_slots(index, review).is_empty() {
        pace_deployer(index, review, &mut verdict, now);
    }
    standing.settle(index, review.target.home(), &mut verdict, now);
    if let Standing::PartOf(_) = standing {
        verdict.paced.clear();
    } else if verdict.guards.iter().any(|guard| guard.policy.supervises()) || !verdict.paced.is_empty() {
        let slots = hook_slots(index, review);
        let has_slot =
            |policy: &mut Arc<Policy>| slots.iter().any(|slot| index.windows.pacing(&policy.name).holds(slot));
        for policy in verdict.paced.extract_if(.., has_slot).collect::<Vec<_>>() {
            verdict.set_pass(&policy, Some(Pass::OwnRun));
        }
        if slots.is_empty() && caller != Caller::Planner {
            verdict.settle_gates(review.target.home(), &overrides, now);
        }
    }
    verdict
}

/// A deployer's command begins only while a slot is free, and then finishes with or without one.
fn pace_deployer(index: &Index, review: &Review, verdict: &mut Verdict, now: Time) {
    let paces =
        |policy: &Policy| policy.pace.direct_changes && policy.has_tool(Tool::Deployer) && verdict.is_open(policy);
    let pacing: Vec<Guard> = verdict.guards.iter().filter(|guard| paces(&guard.policy)).cloned().collect();
    for Guard { policy, ground, .. } in pacing.into_iter().filter(|_| review.deployer().is_some()) {
        let ahead = run_ahead(index.runs.stored_for(&review.target));
        let Some(wait) = direct_change_wait(&index.windows.pacing(&policy.name), &policy.pace, ahead, now) else {
            continue;
        };
        if has_begun(index, review, &policy, now) {
            verdict.paced.retain(|other| other.name != policy.name);
            verdict.set_pass(&policy, Some(Pass::Finishing));
        } else if ground == Ground::Deployer {
            verdict.hold_for_slot(policy, wait, now);
        }
    }
}

/// The verdict on a change to `target` of which only its `guards` are known.
pub fn judge_any_change(index: &Index, target: &Target, guards: Vec<Guard>, caller: Caller, now: Time) -> Verdict {
    let overrides = match target.gitops_tool() {
        Some(_) => Standing::Direct.overrides(index, target, target.home()),
        None => covering(index, target),
    };
    let mut verdict = Verdict::new(index.windows.catalog(), guards, &overrides, now);
    if caller != Caller::Planner {
        verdict.settle_gates(target.home(), &overrides, now);
    }
    // An override of its object starts a queued sync at once.
    let queued = index.runs.queued(target).into_iter().find(|run| run.spec.kind.is_held_sync());
    if let Some(run) =
        queued.filter(|run| caller != Caller::Planner && (overrides.is_empty() || run.hold(now).is_some()))
    {
        Standing::Queued(run).settle(index, target.home(), &mut verdict, now);
    }
    if caller != Caller::Planner && verdict.needs_slot() {
        let ahead = run_ahead(index.runs.of(target).iter().map(|entry| &entry.run));
        verdict.settle_pacing(
            |policy| direct_change_wait(&index.windows.pacing(&policy.name), &policy.pace, ahead, now),
            now,
        );
    }
    verdict
}

pub(super) fn covering(index: &Index, target: &Target) -> Vec<Arc<MaintenanceOverride>> {
    index.overrides_in(target.home()).filter(|found| found.covers(target)).cloned().collect()
}

/// Why the window of `guard` does not judge the request at all.
fn exemption(
    index: &Index,
    review: &Review,
    guard: &Guard,
    overrides: &[Arc<MaintenanceOverride>],
    now: Time,
) -> Option<Pass> {
    let policy = &guard.policy;
    // What an override lets in is recorded as such, also as a part of something else.
    let is_overridden = overrides.iter().any(|found| policy.honours(found, now));
    let outlook = policy.outlook(now);
    let may_drain = |node: &String| {
        (policy.guards_evictions_for_cordon() && index.drains.contains_key(node))
            // The cordon holds the slot for its drain.
|| (outlook.admits() && policy.pace.direct_changes && policy.guards_cordon() && index.drains.contains_key(node))
|| (!outlook.admits() && is_draining(node, policy, index))
    };
    let has_just_closed = || !outlook.admits() && !outlook.frozen && has_begun(index, review, policy, now);
    // Whoever has an override for an object would otherwise get it in without the rest of their files.
    let is_own = |found: &&Arc<MaintenanceOverride>| {
        found.spec.target.is_some() && found.spec.created_by == review.author.username && policy.honours(found, now)
    };
    let may_hold = || !outlook.admits() || policy.pace.direct_changes || policy.gate_objection(None).is_some();
    if review.node.as_ref().is_some_and(may_drain) {
        Some(Pass::Draining)
    } else if begins_own_upgrade(index, review, policy) {
        Some(Pass::OwnRun)
    } else if !is_overridden && (lets_finish(index, review, policy, now) || has_just_closed()) {
        Some(Pass::Finishing)
    } else if guard.ground == Ground::Deployer
        && !is_overridden
        && let Some(own) = index.overrides_in(review.target.home()).find(is_own).filter(|_| may_hold())
    {
        Some(Pass::Override(own.clone()))
    } else {
        is_rollback(index, review, guard, now).then_some(Pass::Rollback)
    }
}

/// Whether Helm, in the hook of a run that `policy` has let start, begins the very upgrade that the run is for.
fn begins_own_upgrade(index: &Index, review: &Review, policy: &Policy) -> bool {
    let is_its = |run: &MaintenanceRun| {
        let secret = |helm: &HelmUpgrade| {
            format!("sh.helm.release.v1.{}.v{}", run.spec.target.name, helm.revision.saturating_add(1))
        };
        run.helm_upgrade().is_some_and(|helm| secret(helm) == review.target.name)
            && run.spec.target.home() == review.target.home()
            && run.hook_user() == Some(&review.author.username)
            && run.spec.windows.contains(&policy.name)
    };
    review.target.is_helm_revision() && index.runs.running().any(|entry| entry.is_signed && is_its(&entry.run))
}

/// The slots of the runs whose running hook has sent this request.
pub(super) fn hook_slots<'a>(index: &'a Index, review: &Review) -> Vec<&'a str> {
    let is_own = |entry: &&Arc<Entry>| entry.is_signed && entry.run.hook_user() == Some(&review.author.username);
    index.runs.running().filter(is_own).map(|entry| entry.run.slot()).collect()
}

/// For an object that Helm manages: the Secret with which `user`'s upgrade of it would begin, and the windows that
/// guard that. An override of the object does not cover this Secret.
pub fn helm_upgrade_guards(
    catalog: &Catalog,
    object: &Target,
    user: &Author,
    namespace_labels: &Labels,
) -> (Target, Vec<Guard>) {
    let secret = Target {
        version: "v1".into(),
        kind: "Secret".into(),
        resource: "secrets".into(),
        namespace: object.namespace.clone(),
        ..Target::default()
    };
    let mut labels = json!({"owner": "helm", "status": "pending-upgrade"});
    if let Some(release) = object.labels.get("app.kubernetes.io/instance") {
        labels["name"] = json!(release);
    }
    let body = Review::body(&secret, user, None, Some(&json!({"metadata": {"labels": labels}})));
    let mut guards = Review::parse(&body).map(|review| catalog.guards(&review, namespace_labels)).unwrap_or_default();
    guards.retain(|guard| object.namespace.is_some() && !guard.policy.tools.is_empty());
    (secret, guards)
}
