//! How long finished runs and records are kept.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use chrono::TimeDelta;

use crate::{
    api::{Fact, MaintenanceRecord, MaintenanceRun, RecordSpec},
    index::{Entry, Index, naming::run_number},
    machine::{Reason, RunState},
    queue::intake::at_once::earlier_runs,
    time::Time,
};

/// How long finished runs and ended overrides are kept.
pub const HISTORY: TimeDelta = TimeDelta::days(7);
const KEPT_PER_TARGET: usize = 10;
const KEPT_PER_NAMESPACE: usize = 1000;
const KEPT_IN_ALL: usize = 5000;
/// Long enough for its sender to read why. Such a run takes no other's place.
const TURNED_BACK_FOR: TimeDelta = TimeDelta::minutes(1);

/// The finished runs that no longer fit in the history.
pub fn surplus<'a>(runs: impl IntoIterator<Item = &'a MaintenanceRun>, now: Time) -> Vec<&'a MaintenanceRun> {
    let mut finished: Vec<_> = runs.into_iter().filter_map(|run| Some((run.progress().finished_at?, run))).collect();
    finished.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let (mut by_target, mut by_namespace, mut all) = (HashMap::new(), HashMap::new(), 0);
    let mut fits = |at: Time, run: &'a MaintenanceRun| {
        if run.was_turned_back() {
            return now - at < TURNED_BACK_FOR;
        }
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

/// How long a notice stays on record, for a receiver whose outbox is full.
const NOTICES_LAST: TimeDelta = TimeDelta::days(1);
/// The most records of one sort that one namespace holds. Its oldest make way.
const MOST_RECORDS: usize = 500;
/// A record may be seen before its window or its namespace is.
const WATCH_DELAY: TimeDelta = TimeDelta::minutes(1);

/// The records that no longer count.
pub fn surplus_records(index: &Index, now: Time) -> Vec<Arc<MaintenanceRecord>> {
    let (mut surplus, mut current): (Vec<_>, Vec<_>) = index.records.iter().partition(|it| is_over(index, it, now));
    current.retain(|record| record.halt().is_none());
    current.sort_by_key(|record| Reverse(record.spec.fact.time()));
    let mut counts = HashMap::new();
    for record in current {
        let count = counts.entry((&record.metadata.namespace, std::mem::discriminant(&record.spec.fact))).or_insert(0);
        *count += 1;
        if *count > MOST_RECORDS {
            surplus.push(record);
        }
    }
    surplus.into_iter().cloned().collect()
}

fn is_over(index: &Index, record: &MaintenanceRecord, now: Time) -> bool {
    let RecordSpec { window, window_uid, namespace, fact } = &record.spec;
    let is_old = now - fact.time() > WATCH_DELAY;
    let Some(policy) = index.windows.catalog().get(window).filter(|policy| policy.uid == *window_uid) else {
        return is_old;
    };
    match fact {
        Fact::InProgress(change) => change.until <= now,
        Fact::Reversible(change) => is_old && change.at + policy.unattended.rollbacks_for <= now,
        Fact::Halt(_) => {
            index.halt(policy, namespace).is_none() || (is_old && !index.namespaces.contains_key(namespace))
        }
        Fact::Notice(notice) => now - notice.time >= NOTICES_LAST,
    }
}

/// Of so many runs of a release the payloads are kept, for `run undo` and `run retry`.
const PAYLOADS_KEPT: usize = 2;

/// Whether the payload of a run that ends for `reason` is kept. Nobody wants one that was taken back or replaced.
pub(crate) fn keeps_payload(run: &MaintenanceRun, reason: Reason) -> bool {
    let is_wanted = matches!(reason.outcome(), RunState::Failed | RunState::Conflicted | RunState::Expired);
    run.facts().written || (is_wanted && !run.starts_at_once() && run.progress().rehearsed.is_some())
}

/// The run whose payload makes way for that of `entry`.
pub(crate) fn displaced_payload<'a>(index: &'a Index, entry: &'a Entry) -> Option<&'a MaintenanceRun> {
    let has_one = |run: &&MaintenanceRun| run.progress().reason.is_some_and(|reason| keeps_payload(run, reason));
    let mut earlier: Vec<_> = earlier_runs(index, entry).filter(has_one).collect();
    earlier.sort_by_key(|run| Reverse(run_number(run)));
    earlier.get(PAYLOADS_KEPT - 1).copied()
}
