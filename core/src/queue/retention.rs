//! How long finished runs are kept.

use std::collections::HashMap;

use chrono::TimeDelta;

use crate::{api::MaintenanceRun, time::Time};

/// How long finished runs and ended overrides are kept.
pub const HISTORY: TimeDelta = TimeDelta::days(7);
const KEPT_PER_TARGET: usize = 10;
const KEPT_PER_NAMESPACE: usize = 1000;
const KEPT_IN_ALL: usize = 5000;

/// The finished runs that no longer fit in the history.
pub fn surplus<'a>(runs: impl IntoIterator<Item = &'a MaintenanceRun>, now: Time) -> Vec<&'a MaintenanceRun> {
    let mut finished: Vec<_> = runs.into_iter().filter_map(|run| Some((run.progress().finished_at?, run))).collect();
    finished.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let (mut by_target, mut by_namespace, mut all) = (HashMap::new(), HashMap::new(), 0);
    let mut fits = |at: Time, run: &'a MaintenanceRun| {
        let of_target: &mut usize = by_target.entry(run.spec.target.key()).or_default();
        let of_namespace: &mut usize = by_namespace.entry(run.spec.target.home()).or_default();
        let room = *of_target < KEPT_PER_TARGET && *of_namespace < KEPT_PER_NAMESPACE && all < KEPT_IN_ALL;
        if room {
            (*of_target, *of_namespace, all) = (*of_target + 1, *of_namespace + 1, all + 1);
        }
        room && now - at < HISTORY
    };
    finished.into_iter().filter(|(at, run)| !fits(*at, run)).map(|(_, run)| run).collect()
}
