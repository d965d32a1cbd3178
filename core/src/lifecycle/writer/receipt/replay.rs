//! What replaying a run on its live target would come to.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    api::{Conflict, MaintenanceRun},
    change::{Shape, Write, is_same_content},
    index::{
        Index,
        holders::{distinct, guards_between, guards_of, holders, invalid_guards},
    },
    lifecycle::merging::merge_around_others,
    policy::Policy,
    queue::intake::withdrawal::{
        Withdrawal, {self},
    },
};

#[derive(Clone)]
pub(crate) enum ReplayPlan {
    Ready(Arc<Replay>),
    /// No window that queued the run guards it any longer.
    Unmatched,
    Withdrawn(Withdrawal),
    Conflicts(Vec<Conflict>),
}

pub(crate) struct Replay {
    pub write: Write,
    /// The windows that hold this very write, which the labels of the live object decide.
    pub windows: Vec<Arc<Policy>>,
    /// The fields that are left as somebody else has set them.
    pub kept: Vec<Conflict>,
}

pub(crate) fn plan_replay(run: &MaintenanceRun, live: &Value, shape: &Shape, index: &Index) -> ReplayPlan {
    let catalog = index.windows.catalog();
    let labels = &index.labels_of(run.spec.target.home()).unwrap_or_default();
    let (merged, conflicts) = match merge_around_others(run, &run.spec.steps, live, shape, index) {
        Ok(result) => result,
        Err(conflicts) => return ReplayPlan::Conflicts(conflicts),
    };
    if is_same_content(live, &merged, shape) {
        return ReplayPlan::Withdrawn(Withdrawal::WentLive);
    }
    if let Some(withdrawal) = withdrawal::by_lost_marks(run, live, shape) {
        return ReplayPlan::Withdrawn(withdrawal);
    }
    let mut guards = guards_between(catalog, run, live, &merged, labels);
    if guards.is_empty() {
        // The guarded part has been made by somebody else. The rest still waits for the run's windows.
        let mut current = run.clone();
        current.spec.target.labels = serde_json::from_value(live["metadata"]["labels"].clone()).unwrap_or_default();
        guards = guards_of(catalog, &current, labels);
    } else {
        guards = distinct(guards.into_iter().chain(invalid_guards(catalog, run)));
    }
    let windows = holders(run, guards);
    if windows.is_empty() {
        return ReplayPlan::Unmatched;
    }
    ReplayPlan::Ready(Arc::new(Replay { write: Write::replay(run, live, merged, shape), windows, kept: conflicts }))
}
