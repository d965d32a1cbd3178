//! What a run would change, field by field.

use maint_core::{
    api::{Conflict, MaintenanceRun, ReleaseObject, Step},
    change::step_differences,
};
use serde::Serialize;
use serde_json::Value;

use super::release::ObjectRecord;

#[derive(Debug, Serialize)]
pub struct Diff<'a> {
    pub steps: Vec<StepDiff<'a>>,
    /// Those of a release, in the order in which they are written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ObjectDiff>,
    pub conflicts: &'a [Conflict],
}

#[derive(Debug, Serialize)]
pub struct ObjectDiff {
    #[serde(flatten)]
    pub object: ObjectRecord,
    /// Empty if the object is unchanged, or the run had no room for them.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct StepDiff<'a> {
    pub manager: &'a str,
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub field: String,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

impl<'a> Diff<'a> {
    pub fn new(run: &'a MaintenanceRun) -> Self {
        let step = |step: &'a Step| StepDiff { manager: &step.manager, changes: changes(step) };
        let object = |object: ObjectRecord| {
            let ReleaseObject { old, new, .. } = run.release_objects()[object.at].clone();
            ObjectDiff { object, changes: changes(&Step { old, new, ..Step::default() }) }
        };
        Self {
            steps: run.spec.steps.iter().map(step).collect(),
            objects: ObjectRecord::of_run(run).into_iter().map(object).collect(),
            conflicts: &run.progress().conflicts,
        }
    }
}

fn changes(step: &Step) -> Vec<Change> {
    let found = step_differences(step).into_iter();
    found.map(|found| Change { field: found.place.to_string(), old: found.old, new: found.new }).collect()
}
