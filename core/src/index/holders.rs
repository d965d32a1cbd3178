//! Which windows hold a run.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use serde_json::Value;

use crate::{
    api::{Labels, MaintenanceRun, ObjectChange, Phase, Target},
    machine::RunState,
    names::HELM_GROUP,
    policy::{Catalog, Ground, Guard, Policy, WhenClosed, windows_deciding_rollback},
    review::Review,
};

/// For a run that has no window UIDs, the API server's clock is set against a replica's.
const CLOCK_SLACK: TimeDelta = TimeDelta::seconds(5);

/// The windows that guard the change from `old` to `new` as `run`'s author would make it.
pub fn guards_between(
    catalog: &Catalog,
    run: &MaintenanceRun,
    old: &Value,
    new: &Value,
    labels: &Labels,
) -> Vec<Guard> {
    let body = Review::body(&run.spec.target, &run.spec.author, Some(old), Some(new));
    Review::parse(&body).map(|review| catalog.guards(&review, labels)).unwrap_or_default()
}

/// The windows that guard a run, going by what it stores. Without readable steps, all that cover its target.
pub fn guards_of(catalog: &Catalog, run: &MaintenanceRun, namespace_labels: &Labels) -> Vec<Guard> {
    let spec = &run.spec;
    if spec.kind.is_release() || spec.kind.tool().is_some() || spec.target.group == HELM_GROUP {
        // Its objects are in the payload, or with a tool. They are judged anew before they are written,
        // and a window that is found to guard them then has its say in the soak and the rollback.
        let found =
            run.progress().release.iter().filter(|_| !run.starts_at_once()).flat_map(|it| it.windows.iter().flatten());
        let named = spec.windows.iter().chain(found).filter_map(|name| catalog.get(name));
        return distinct(named.map(|policy| Guard { policy: policy.clone(), queueable: true, ground: Ground::Rule }));
    }
    let labelled = |text: &str| {
        let mut object: serde_json::Map<String, Value> = serde_json::from_str(text).ok()?;
        let metadata = object.entry("metadata").or_insert(serde_json::json!({})).as_object_mut()?;
        let changed = metadata.get("labels").and_then(Value::as_object).cloned().unwrap_or_default();
        let all = spec.target.labels.iter().map(|(key, value)| (key.clone(), value.as_str().into())).chain(changed);
        metadata.insert("labels".into(), all.collect());
        Some(Value::Object(object))
    };
    let sides: Option<Vec<_>> = spec.steps.iter().map(|step| labelled(&step.old).zip(labelled(&step.new))).collect();
    let of_step = |(old, new): &(Value, Value)| {
        let body = Review::body(&spec.target, &spec.author, Some(old), Some(new));
        let review = Review::parse(&body).map(|review| Review { is_partial: true, ..review });
        review.map(|review| catalog.guards(&review, namespace_labels)).unwrap_or_default()
    };
    let mut guards = match sides.filter(|sides| !sides.is_empty()) {
        Some(sides) => sides.iter().flat_map(of_step).collect(),
        None => catalog.covering(&spec.target, &spec.author, namespace_labels),
    };
    guards.extend(invalid_guards(catalog, run));
    distinct(guards)
}

/// The invalid windows among those that queued `run`. Nobody knows what they guard, so they keep their queue.
pub(crate) fn invalid_guards<'a>(catalog: &'a Catalog, run: &'a MaintenanceRun) -> impl Iterator<Item = Guard> + 'a {
    let named = run.spec.windows.iter().filter_map(|name| catalog.get(name));
    let invalid = named.filter(|policy| !policy.problems.is_empty());
    invalid.map(|policy| Guard { policy: policy.clone(), queueable: true, ground: Ground::Rule })
}

/// Whether `policy` is one of the very windows that queued `run`, and not a later one of the same name.
pub(crate) fn queued_by(run: &MaintenanceRun, policy: &Policy) -> bool {
    let spec = &run.spec;
    let is_same = if spec.window_uids.is_empty() {
        policy.created <= Some(spec.requested_at + CLOCK_SLACK)
    } else {
        spec.window_uids.contains(&policy.uid)
    };
    is_same && spec.windows.contains(&policy.name)
}

/// The windows in which `run` needs a slot. None once no window that queued it guards it any longer, so that
/// deleting a window never fires its queue through another one. A run in progress counts in a namesake too.
pub fn holders(run: &MaintenanceRun, guards: Vec<Guard>) -> Vec<Arc<Policy>> {
    let is_running = run.state() == RunState::Running;
    let is_own = |policy: &Policy| queued_by(run, policy) || (is_running && run.spec.windows.contains(&policy.name));
    if !guards.iter().any(|guard| is_own(&guard.policy)) {
        return Vec::new();
    }
    let policies = guards.into_iter().map(|guard| guard.policy);
    policies.filter(|policy| policy.when_closed != WhenClosed::Warn || is_own(policy)).collect()
}

/// The objects whose change a window guards.
pub(crate) fn held_targets(run: &MaintenanceRun) -> impl Iterator<Item = &Target> {
    let objects = run.spec.kind.release().into_iter().flat_map(|release| &release.objects);
    let own = (!run.spec.kind.is_release()).then_some(&run.spec.target);
    objects.filter(|object| object.guarded).map(|object| &object.target).chain(own)
}

/// The namespaces in which it takes an override to start `run` early.
pub fn guarded_namespaces(run: &MaintenanceRun) -> BTreeSet<&str> {
    held_targets(run).chain([&run.spec.target]).map(Target::home).chain(tool_namespaces(run)).collect()
}

fn tool_namespaces(run: &MaintenanceRun) -> impl Iterator<Item = &str> {
    run.spec.kind.tool().into_iter().flat_map(|change| &change.namespaces).map(String::as_str)
}

/// One guard for each window.
pub(crate) fn distinct(guards: impl IntoIterator<Item = Guard>) -> Vec<Guard> {
    let mut guards: Vec<Guard> = guards.into_iter().collect();
    guards.sort_by(|a, b| a.policy.name.cmp(&b.policy.name));
    guards.dedup_by(|a, b| a.policy.name == b.policy.name);
    guards
}

/// The longest soak that any of `windows` asks for.
pub fn soak_length(windows: &[Arc<Policy>]) -> TimeDelta {
    windows_deciding_rollback(windows).map(|policy| policy.unattended.soak).max().unwrap_or_default()
}

/// The namespaces of the objects that `run` changes, or else its own.
pub fn changed_namespaces(run: &MaintenanceRun) -> BTreeSet<&str> {
    let objects = run.release_objects().iter();
    let changed = objects.filter(|object| object.change != ObjectChange::Unchanged && object.phase != Phase::List);
    let namespaces: BTreeSet<&str> =
        changed.filter_map(|object| object.target.namespace.as_deref()).chain(tool_namespaces(run)).collect();
    if namespaces.is_empty() { [run.spec.target.home()].into() } else { namespaces }
}

/// The namespaces whose halts keep `run` from starting.
pub fn concerned_namespaces(run: &MaintenanceRun) -> BTreeSet<&str> {
    changed_namespaces(run).into_iter().chain([run.spec.target.home()]).collect()
}
