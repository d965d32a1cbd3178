//! When a watch may stand in for reading a run's objects.

use chrono::TimeDelta;

use super::{rollout, soak};
use crate::{api::MaintenanceRun, index::Index, time::Time};

/// Whether `run` only waits for its objects to change. A watch can be behind, so whatever the clock
/// decides rests on a read.
pub fn may_go_by_watch(index: &Index, run: &MaintenanceRun, now: Time) -> bool {
    let windows = index.runs.get(run.uid()).and_then(|entry| index.holders(entry)).unwrap_or_default();
    let status = run.progress();
    let deadline = match (&status.rollback, &status.soak) {
        (Some(rollback), _) => rollback.written_at.map(|at| at + rollout::timeout(&windows)),
        (None, Some(soaking)) => Some(soaking.since + soak::length(&windows)),
        (None, None) => status
            .release
            .as_ref()
            .and_then(|it| it.since)
            .or(status.started_at)
            .map(|at| at + rollout::timeout(&windows)),
    };
    let facts = run.stage_facts(status);
    let only_follows = facts.written && (!facts.rolled_out || facts.hooks_after) && !facts.soaked;
    only_follows
        && run.spec.kind.tool().is_none()
        && deadline.is_some_and(|deadline| now + TimeDelta::seconds(1) < deadline)
}
