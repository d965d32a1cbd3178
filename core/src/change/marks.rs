//! The annotations that a run leaves on its target while it lasts.

use serde_json::{Value, json};

use super::{
    Write,
    annotations::{annotate, annotation, has_rollback_receipt, receipt, set_queued, without_nudge},
    only_restarts,
    ownership::client_side_managers,
};
use crate::{
    api::{MaintenanceRun, Method},
    machine::RunState,
    names::{FENCE_MARK, FIELD_MANAGER, LAST_APPLIED, QUEUED_MARK, RECEIPT_MARK},
};

/// Every annotation of ours that a target can have.
const MARKS: [&str; 3] = [QUEUED_MARK, RECEIPT_MARK, FENCE_MARK];

/// Marks `live` as having `run` queued, so that its edits reach the webhook. None if it is marked already.
///
/// The last-applied annotation also gets a trailing space. Without that nudge, client-side apply would find the old
/// manifest unchanged and send nothing, and the change could not be taken back.
pub fn mark(run: &MaintenanceRun, live: &Value) -> Option<Write> {
    let mut marked = without_nudge(live);
    set_queued(&mut marked, Some(run));
    if let Some(text) = nudger(run, live).and(annotation(&marked, LAST_APPLIED)).map(|text| format!("{text} ")) {
        annotate(&mut marked, LAST_APPLIED, Some(&text));
    }
    annotation_write(run, live, marked)
}

/// Takes the marks of `run` off `live`, with those of the runs that it superseded. None if there are none. The target
/// stays marked as long as one of its `others` counts on that.
pub fn unmark(run: &MaintenanceRun, live: &Value, others: &[&MaintenanceRun]) -> Option<Write> {
    let mut clean = live.clone();
    let number = |name: &str| name.rsplit('-').next()?.parse::<u64>().ok();
    let is_over = |name: &str| match others.iter().find(|other| other.name() == name) {
        Some(other) => other.state().is_finished(),
        // A restart waits beside another run without taking its place.
        None => number(name) < number(run.name()) && !only_restarts(&run.spec.steps),
    };
    let is_needed = others.iter().any(|other| other.state() == RunState::Queued && other.progress().marked.is_some());
    if !is_needed && annotation(live, QUEUED_MARK).is_none_or(|name| name == run.name() || is_over(name)) {
        clean = without_nudge(live);
        set_queued(&mut clean, None);
    }
    if receipt(live) == Some(run.uid()) || has_rollback_receipt(run, live) {
        annotate(&mut clean, RECEIPT_MARK, None);
    }
    annotate(&mut clean, FENCE_MARK, None);
    annotation_write(run, live, clean)
}

/// The names of the Deployment's ReplicaSets into which its controller has copied a mark. `candidates` are metadata.
pub fn marked_replica_sets(deployment: &Value, candidates: &[Value]) -> Vec<String> {
    let is_own = |metadata: &&Value| {
        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        owners.any(|owner| owner["uid"] == deployment["metadata"]["uid"])
    };
    let is_marked = |metadata: &&Value| MARKS.iter().any(|name| metadata["annotations"][name].is_string());
    candidates
        .iter()
        .filter(is_own)
        .filter(is_marked)
        .filter_map(|one| Some(one["name"].as_str()?.to_owned()))
        .collect()
}

/// The merge patch that removes every mark.
pub fn unmarking_patch() -> Value {
    let annotations = Value::from_iter(MARKS.map(|name| (name, Value::Null)));
    json!({"metadata": {"annotations": annotations, "labels": {QUEUED_MARK: null}}})
}

/// Gives `live` a new resourceVersion, so that no write that carries the present one can land any more.
pub fn fence(live: &Value) -> Write {
    let mut fenced = live.clone();
    annotate(&mut fenced, FENCE_MARK, live["metadata"]["resourceVersion"].as_str());
    Write::update(FIELD_MANAGER, live, fenced)
}

fn annotation_write(run: &MaintenanceRun, live: &Value, wanted: Value) -> Option<Write> {
    let nudges = annotation(live, LAST_APPLIED) != annotation(&wanted, LAST_APPLIED);
    let manager = nudger(run, live).filter(|_| nudges).unwrap_or(FIELD_MANAGER);
    (wanted != *live).then(|| Write::update(manager, live, wanted))
}

/// The manager under which the last-applied annotation is written. Whoever writes it owns it, and kubectl finds the
/// client-side manager by that ownership. None for an object that is applied server-side.
fn nudger<'a>(run: &'a MaintenanceRun, live: &'a Value) -> Option<&'a str> {
    let applied = run.spec.steps.iter().find(|step| step.method == Method::ClientSideApply);
    client_side_managers(live).next().or(applied.map(|step| step.manager.as_str()))
}
