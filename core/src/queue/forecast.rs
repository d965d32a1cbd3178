//! When each queued run will start at the earliest.
//!
//! The forecast knows openings and `minInterval`, but not how long a rollout takes, so it is a lower bound.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap, VecDeque},
    sync::Arc,
};

use crate::{
    policy::{Catalog, Policy},
    resources::{MaintenanceOverride, MaintenanceRun, pacing::Pacing},
    time::Time,
};

/// How often the forecast may reconsider a run. Past that, it takes the bound that it has.
const MOST_REVISIONS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    At(Time),
    AfterResume,
    AfterUnfreeze,
    NoOpening,
    Expires,
}

pub struct QueuedRun<'a> {
    pub run: &'a MaintenanceRun,
    /// The windows that hold it.
    pub windows: Vec<Arc<Policy>>,
}

/// The runs that wait for the same windows, by their index, the first to start first.
struct Lane<'a> {
    windows: Vec<&'a Policy>,
    runs: VecDeque<usize>,
}

/// The start of each of `runs`, which are in the order of the queue. `pacing` has each window's record, by name.
pub fn forecast(
    runs: &[QueuedRun],
    catalog: &Catalog,
    pacing: &HashMap<&str, Pacing>,
    overrides: &[MaintenanceOverride],
    now: Time,
) -> Vec<Start> {
    let mut starts = Vec::with_capacity(runs.len());
    let mut lanes: BTreeMap<Vec<&str>, Lane> = BTreeMap::new();
    for (index, queued) in runs.iter().enumerate() {
        let windows = binding_windows(queued, overrides, now);
        let start = without_opening(&windows, pacing, now);
        if start != Start::AfterResume {
            let names = windows.iter().map(|policy| policy.name.as_str()).collect();
            lanes.entry(names).or_insert_with(|| Lane { windows, runs: VecDeque::new() }).runs.push_back(index);
        }
        starts.push(start);
    }
    let cooled = |policy: &Policy| pacing.get(&*policy.name)?.cooling_until(&policy.pace, now);
    let free_from = catalog.policies().iter().filter_map(|policy| Some((policy.name.as_str(), cooled(policy)?)));
    for (index, start) in play(lanes.into_values().collect(), runs, catalog, free_from.collect(), now) {
        starts[index] = start;
    }
    starts
}

/// The run's windows, less those that honour an override for it.
fn binding_windows<'a>(queued: &'a QueuedRun, overrides: &[MaintenanceOverride], now: Time) -> Vec<&'a Policy> {
    let naming_it: Vec<_> = overrides.iter().filter(|found| found.releases(queued.run)).collect();
    let binds = |policy: &&Policy| !naming_it.iter().any(|found| found.in_force(policy.max_override, now));
    queued.windows.iter().map(Arc::as_ref).filter(binds).collect()
}

/// What is said of a run for which no time is found.
fn without_opening(windows: &[&Policy], pacing: &HashMap<&str, Pacing>, now: Time) -> Start {
    let is_halted = |policy: &&Policy| pacing.get(&*policy.name).is_some_and(|pacing| pacing.halted(&policy.pace));
    if windows.iter().any(is_halted) {
        Start::AfterResume
    } else if windows.iter().any(|policy| policy.outlook(now).frozen) {
        Start::AfterUnfreeze
    } else {
        Start::NoOpening
    }
}

/// Starts the heads of the lanes in the order of time. `free_from` says when each window's interval has passed.
fn play<'a>(
    mut lanes: Vec<Lane<'a>>,
    runs: &[QueuedRun],
    catalog: &Catalog,
    mut free_from: HashMap<&'a str, Time>,
    now: Time,
) -> Vec<(usize, Start)> {
    let head = |number: usize, lane: &Lane, time| Some(Reverse((time, *lane.runs.front()?, number)));
    let mut heads: BinaryHeap<_> =
        lanes.iter().enumerate().filter_map(|(number, lane)| head(number, lane, now)).collect();
    let mut starts = Vec::new();
    let mut revisions = 0;
    while let Some(Reverse((bound, index, number))) = heads.pop() {
        let lane = &mut lanes[number];
        let free = lane.windows.iter().filter_map(|policy| free_from.get(&*policy.name).copied());
        let Some(start) = catalog.next_admission(&lane.windows, free.fold(bound, Time::max)) else { continue };
        if start > bound && revisions < MOST_REVISIONS {
            revisions += 1;
            heads.extend(head(number, lane, start));
            continue;
        }
        let requested = runs[index].run.spec.requested_at;
        if lane.windows.iter().any(|policy| requested + policy.pace.expire_after <= start) {
            starts.push((index, Start::Expires));
        } else {
            starts.push((index, Start::At(start)));
            free_from.extend(lane.windows.iter().map(|policy| (&*policy.name, start + policy.pace.min_interval)));
        }
        lane.runs.pop_front();
        heads.extend(head(number, lane, start));
    }
    starts
}
