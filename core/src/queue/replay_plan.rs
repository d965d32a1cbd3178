//! What replaying a run on its live target would come to.

use std::sync::Arc;

use serde_json::Value;

use super::{
    guards_between, guards_of, holders,
    holders::invalid_guards,
    index::Index,
    withdrawal::{self, Withdrawal},
};
use crate::{
    change::{Place, Shape, Write, is_same_content, replay_except},
    policy::Policy,
    resources::{Conflict, MaintenanceRun, Step},
};

/// The most conflicts, and the most kept fields, that a run records.
const MOST_CONFLICTS: usize = 20;
const MOST_KEPT: usize = 5;

#[derive(Clone)]
pub(super) enum ReplayPlan {
    Ready(Arc<Replay>),
    /// No window that queued the run guards it any longer.
    Unmatched,
    Withdrawn(Withdrawal),
    Conflicts(Vec<Conflict>),
}

pub(super) struct Replay {
    pub write: Write,
    /// The windows that hold this very write, which the labels of the live object decide.
    pub windows: Vec<Arc<Policy>>,
    /// The fields that are left as somebody else has set them.
    pub kept: Vec<Conflict>,
}

pub(super) fn plan_replay(run: &MaintenanceRun, live: &Value, shape: &Shape, index: &Index) -> ReplayPlan {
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
        guards.extend(invalid_guards(catalog, run));
        guards.sort_by(|a, b| a.policy.name.cmp(&b.policy.name));
        guards.dedup_by(|a, b| a.policy.name == b.policy.name);
    }
    let windows = holders(run, guards);
    if windows.is_empty() {
        return ReplayPlan::Unmatched;
    }
    ReplayPlan::Ready(Arc::new(Replay { write: Write::replay(run, live, merged, shape), windows, kept: conflicts }))
}

/// `live` with `steps` carried over as `run`'s author, and the fields that are left as somebody else has set them.
/// Or else the conflicts.
pub(super) fn merge_around_others(
    run: &MaintenanceRun,
    steps: &[Step],
    live: &Value,
    shape: &Shape,
    index: &Index,
) -> Result<(Value, Vec<Conflict>), Vec<Conflict>> {
    let (merged, conflicts) = replay_except(steps, live, shape, &[]);
    let (places, mut conflicts): (Vec<Place>, Vec<Conflict>) = conflicts.into_iter().unzip();
    if conflicts.is_empty() {
        return Ok((merged, conflicts));
    }
    // Had the author's request gone through, the later change would have overwritten it. Where that starts no update,
    // as with an autoscaler's count, the rest can still ship. A later restart serves for an earlier one.
    let labels = index.labels_of(run.spec.target.home());
    let restarts: Vec<Place> = places.iter().filter(|place| place.is_restart()).cloned().collect();
    let forced = replay_except(steps, live, shape, &restarts).0;
    let (yielding, left) = replay_except(steps, live, shape, &places);
    let is_harmless = left.is_empty()
        && !places.iter().any(Place::is_last_applied)
        && guards_between(index.windows.catalog(), run, &yielding, &forced, &labels.unwrap_or_default()).is_empty();
    conflicts.truncate(if is_harmless { MOST_KEPT } else { MOST_CONFLICTS });
    if is_harmless { Ok((yielding, conflicts)) } else { Err(conflicts) }
}
