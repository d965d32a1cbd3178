//! Reads and sets the annotations that we keep on a target.

use serde_json::{Value, json};

use crate::{
    api::MaintenanceRun,
    names::{LABELLED_GROUP, LAST_APPLIED, QUEUED_MARK, RECEIPT_MARK},
};

/// The UID of the run whose change `object` got last.
pub fn receipt(object: &Value) -> Option<&str> {
    annotation(object, RECEIPT_MARK)
}

pub fn is_marked(object: &Value) -> bool {
    annotation(object, QUEUED_MARK).is_some()
}

/// Whether the last-applied annotation has the trailing space that [`super::mark`] gives it.
pub fn is_nudged(object: &Value) -> bool {
    annotation(object, LAST_APPLIED).is_some_and(|text| text.ends_with(' '))
}

/// A merge drops the nudge. It is put back, since whoever changes the annotation would become its owner.
pub(super) fn keep_nudge(live: &Value, merged: &mut Value) {
    let Some(text) = annotation(merged, LAST_APPLIED).filter(|_| is_nudged(live)).map(|text| format!("{text} ")) else {
        return;
    };
    // A new manifest has it only for the run whose mark stays.
    if is_marked(merged) || annotation(live, LAST_APPLIED) == Some(&text) {
        annotate(merged, LAST_APPLIED, Some(&text));
    }
}

pub(super) fn without_nudge(object: &Value) -> Value {
    let mut clean = object.clone();
    if let Some(text) = annotation(object, LAST_APPLIED) {
        annotate(&mut clean, LAST_APPLIED, Some(text.trim_end_matches(' ')));
    }
    clean
}

pub(super) fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

pub(super) fn set_metadata(object: &mut Value, name: &str, value: Value) {
    let metadata = object.as_object_mut().map(|top| top.entry("metadata").or_insert(json!({})));
    if let Some(metadata) = metadata.and_then(Value::as_object_mut).filter(|_| !value.is_null()) {
        metadata.insert(name.to_owned(), value);
    }
}

pub(super) fn rollback_receipt(run: &MaintenanceRun) -> String {
    format!("{}/undone", run.uid())
}

/// Whether `object` has had the write that undoes `run`.
pub fn has_rollback_receipt(run: &MaintenanceRun, object: &Value) -> bool {
    receipt(object).is_some_and(|found| found == rollback_receipt(run))
}

/// Gives `object` the mark of this queued run, or takes its mark away. Only a workload gets the label: operators copy the
/// labels of their own kinds to pods, and restart them.
pub(super) fn set_queued(object: &mut Value, run: Option<&MaintenanceRun>) {
    annotate(object, QUEUED_MARK, run.map(MaintenanceRun::name));
    let is_labelled = run.is_some_and(|run| run.spec.target.group == LABELLED_GROUP);
    set_entry(object, "labels", QUEUED_MARK, is_labelled.then_some("true"));
}

pub(super) fn annotate(object: &mut Value, name: &str, value: Option<&str>) {
    set_entry(object, "annotations", name, value);
}

fn set_entry(object: &mut Value, part: &str, name: &str, value: Option<&str>) {
    if object["metadata"][part][name].as_str() != value {
        let mut entries = object["metadata"][part].as_object().cloned().unwrap_or_default();
        match value {
            Some(value) => entries.insert(name.to_owned(), value.into()),
            None => entries.remove(name),
        };
        set_metadata(object, part, entries.into());
    }
}
