//! A change carried over to an object that others have changed too.

use serde_json::Value;

use crate::{
    api::{Conflict, MaintenanceRun, Step},
    change::{Place, Shape, replay_except},
    index::{Index, holders::guards_between},
};

/// The most conflicts, and the most kept fields, that a run records.
const MOST_CONFLICTS: usize = 20;
const MOST_KEPT: usize = 5;

/// `live` with `steps` carried over as `run`'s author, and the fields that are left as somebody else has set them.
/// Or else the conflicts.
pub(crate) fn merge_around_others(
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
