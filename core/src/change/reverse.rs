//! A change read backwards, to undo it.

use serde_json::Value;

use super::{
    Shape, Write,
    annotations::{annotate, keep_nudge, rollback_receipt},
    field_set::FieldSet,
    restore_ownership,
};
use crate::{
    api::{MaintenanceRun, Method, Step},
    change::restate,
    names::{FIELD_MANAGER, RECEIPT_MARK, RELEASE_MANAGER},
};

/// The edits that undo `steps`.
pub fn reversed(steps: &[Step]) -> Vec<Step> {
    let reverse = |step: &Step| Step {
        manager: step.manager.clone(),
        old: step.new.clone(),
        new: step.old.clone(),
        ..Step::default()
    };
    steps.iter().rev().map(reverse).collect()
}

/// The `managedFields` that `written` should have once `steps` are undone, unless it has them. Whoever applied the
/// change server-side keeps its fields that way, or their next apply would conflict with the rollback.
pub fn restore_reversed_ownership(steps: &[Step], written: &Value, shape: &Shape) -> Option<Value> {
    let with_claims = |(reverse, step): (Step, &Step)| {
        let fields = FieldSet::from_text(&step.claimed).union(&FieldSet::from_text(&step.released));
        let method = if step.method == Method::ServerSideApply { step.method } else { Method::Edit };
        Step { method, claimed: fields.within(written, shape).to_text(), ..reverse }
    };
    let reverse: Vec<Step> = reversed(steps).into_iter().zip(steps.iter().rev()).map(with_claims).collect();
    restore_ownership(&reverse, written, shape)
}

impl Write {
    /// Turns `live` into `merged`, which is what is left once `steps` are undone.
    pub fn reverse(steps: &[Step], live: &Value, merged: Value) -> Self {
        Self::update(steps.first().map_or(FIELD_MANAGER, |step| &step.manager), live, merged)
    }

    /// [`Self::reverse`] for a run, with its receipt.
    pub fn rollback(run: &MaintenanceRun, live: &Value, mut merged: Value) -> Self {
        annotate(&mut merged, RECEIPT_MARK, Some(&rollback_receipt(run)));
        keep_nudge(live, &mut merged);
        Self::reverse(&run.spec.steps, live, merged)
    }
}

/// One step of a release that turns `live` into `merged`, which is what `steps` or their reverse make of it. What they
/// have applied server-side stays so.
pub(crate) fn as_one_step(steps: &[Step], live: &Value, merged: &Value, shape: &Shape) -> Step {
    let applied = steps.iter().filter(|step| step.method == Method::ServerSideApply && step.manager == RELEASE_MANAGER);
    let fields = applied.flat_map(|step| [&step.claimed, &step.released]).map(|text| FieldSet::from_text(text));
    let fields = fields.fold(FieldSet::default(), |all, more| all.union(&more));
    let method = if fields.is_empty() { Method::Edit } else { Method::ServerSideApply };
    let claimed = fields.within(merged, shape).to_text();
    restate(Step { manager: RELEASE_MANAGER.into(), method, claimed, ..Step::default() }, live, merged, shape)
}
