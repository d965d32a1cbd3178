//! When each queued run is expected to start.
//!
//! The forecast knows the openings of all of a run's windows, their slots, `minInterval` and soak, and
//! the dates and links of releases. It takes a rollout
//! to last as long as the last one of the same target did, or else as long as those of its windows have.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, VecDeque},
    sync::Arc,
};

use chrono::TimeDelta;

use crate::{
    api::{MaintenanceOverride, MaintenanceRun, Waits, pacing::Pacing},
    index::{Index, holders::soak_length},
    machine::RunState,
    policy::{Catalog, Policy},
    time::Time,
};

/// How often the forecast may reconsider a run. Past that, it takes the bound that it has.
const MOST_REVISIONS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Start {
    At(Time),
    AfterRelease,
    AfterResume,
    AfterUnfreeze,
    AfterUnhold,
    NoOpening,
    Expires,
}

pub struct QueuedRun<'a> {
    pub run: &'a MaintenanceRun,
    /// The windows that hold it.
    pub windows: Vec<Arc<Policy>>,
    /// How long the last rollout of its target took, if that is known.
    pub rollout: Option<TimeDelta>,
    /// The names of the windows that have halted one of its namespaces.
    pub halted_in: Vec<String>,
}

impl<'a> QueuedRun<'a> {
    pub fn new(index: &Index, run: &'a MaintenanceRun, windows: Vec<Arc<Policy>>) -> Self {
        let halting = windows.iter().filter(|policy| index.halts(policy, run));
        let halted_in = halting.map(|policy| policy.name.clone()).collect();
        Self { run, windows, rollout: last_rollout(index.runs.stored_for(&run.spec.target)), halted_in }
    }
}

/// The runs that wait for the same windows from the same time on, by their index, the first to start first.
struct Lane<'a> {
    windows: Vec<&'a Policy>,
    not_before: Time,
    runs: VecDeque<usize>,
    /// For a lane of one run: the releases that must start first.
    awaits: BTreeSet<String>,
}

/// One window, as the forecast has filled it so far.
#[derive(Default)]
struct Load {
    /// When its interval has passed.
    cooled: Option<Time>,
    /// When the runs in its slots end.
    ends: BinaryHeap<Reverse<Time>>,
}

/// How long the rollout of a run that has succeeded took, without its soak.
pub fn rollout_time(run: &MaintenanceRun) -> Option<TimeDelta> {
    let status = Some(run.progress()).filter(|status| status.outcome == Some(RunState::Succeeded))?;
    Some(status.soak.as_ref().map(|soak| soak.since).or(status.finished_at)? - status.started_at?)
}

/// How long the latest rollout among `runs`, which are of one target, took.
pub fn last_rollout<'a>(runs: impl IntoIterator<Item = &'a MaintenanceRun>) -> Option<TimeDelta> {
    let timed = runs.into_iter().filter_map(|run| Some((run.progress().started_at, rollout_time(run)?)));
    timed.max().map(|(_, took)| took)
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
    let mut lanes: BTreeMap<(Vec<&str>, Time, Option<usize>), Lane> = BTreeMap::new();
    for (index, queued) in runs.iter().enumerate() {
        let windows = binding_windows(queued, overrides, now);
        let hold = queued.run.hold(now);
        let (succeeded, pending): (Vec<_>, Vec<_>) =
            queued.run.awaited().into_iter().partition(|one| one.ready_at.is_some());
        let awaits: BTreeSet<String> = pending.into_iter().map(|one| one.release).collect();
        let start = match hold {
            Some(hold) if hold.until.is_none() => Start::AfterUnhold,
            _ => match without_opening(&windows, &queued.halted_in, pacing, now) {
                Start::NoOpening if !awaits.is_empty() => Start::AfterRelease,
                start => start,
            },
        };
        if !matches!(start, Start::AfterResume | Start::AfterUnhold) {
            let ready_at = queued.run.waits().and_then(|_| queued.run.ready_at(&succeeded));
            let not_before = hold.and_then(|hold| hold.until).max(ready_at).map_or(now, |at| at.max(now));
            let key = (
                windows.iter().map(|policy| policy.name.as_str()).collect(),
                not_before,
                (!awaits.is_empty()).then_some(index),
            );
            lanes
                .entry(key)
                .or_insert_with(|| Lane { windows, not_before, runs: VecDeque::new(), awaits })
                .runs
                .push_back(index);
        }
        starts.push(start);
    }
    for (index, start) in play(lanes.into_values().collect(), runs, catalog, pacing, now) {
        starts[index] = start;
    }
    starts
}

/// Whether a run of these windows that starts at `start` is too late for the next time that they are open together.
pub fn misses_next_opening(windows: &[Arc<Policy>], catalog: &Catalog, start: Start, now: Time) -> bool {
    match start {
        Start::At(time) => {
            next_opening(windows, catalog, now).is_some_and(|(_, end)| end.is_some_and(|end| time >= end))
        }
        Start::Expires => true,
        _ => false,
    }
}

/// When `windows` next let runs start together, and until when.
pub fn next_opening(windows: &[Arc<Policy>], catalog: &Catalog, now: Time) -> Option<(Time, Option<Time>)> {
    let start = catalog.next_admission(&windows.iter().map(Arc::as_ref).collect::<Vec<_>>(), now)?;
    let schedules = windows.iter().filter_map(|policy| policy.schedule());
    Some((start, schedules.filter_map(|times| Some(times.next_closing(start)? - times.buffer())).min()))
}

/// The run's windows, less those that honour an override for it.
fn binding_windows<'a>(queued: &'a QueuedRun, overrides: &[MaintenanceOverride], now: Time) -> Vec<&'a Policy> {
    let naming_it: Vec<_> = overrides.iter().filter(|found| found.releases(queued.run)).collect();
    let binds = |policy: &&Policy| !naming_it.iter().any(|found| policy.honours(found, now));
    queued.windows.iter().map(Arc::as_ref).filter(binds).collect()
}

/// What is said of a run for which no time is found.
fn without_opening(windows: &[&Policy], halted_in: &[String], pacing: &HashMap<&str, Pacing>, now: Time) -> Start {
    let is_halted = |policy: &&Policy| {
        halted_in.contains(&policy.name) || pacing.get(&*policy.name).is_some_and(|pacing| pacing.halted(&policy.pace))
    };
    if windows.iter().any(is_halted) {
        Start::AfterResume
    } else if windows.iter().any(|policy| policy.outlook(now).frozen) {
        Start::AfterUnfreeze
    } else {
        Start::NoOpening
    }
}

/// How long a run keeps its slots.
pub(crate) fn duration(queued: &QueuedRun, pacing: &HashMap<&str, Pacing>) -> TimeDelta {
    let of_windows = || queued.windows.iter().filter_map(|policy| pacing.get(&*policy.name)?.usual_rollout()).max();
    queued.rollout.or_else(of_windows).unwrap_or_default() + soak_length(&queued.windows)
}

impl Load {
    fn new(policy: &Policy, pacing: Option<&Pacing>, now: Time) -> Self {
        let Some(pacing) = pacing else { return Self::default() };
        let lasts = pacing.usual_rollout().unwrap_or_default() + policy.unattended.soak;
        let ends = pacing.slots.iter().map(|slot| Reverse(slot.since + lasts)).collect();
        Self { cooled: pacing.cooling_until(&policy.pace, now), ends }
    }

    /// When the next run may start, if anything is known against that.
    fn free_from(&mut self, policy: &Policy) -> Option<Time> {
        while self.ends.len() > policy.pace.max_concurrent {
            self.ends.pop();
        }
        let first_end = self.ends.peek().filter(|_| self.ends.len() == policy.pace.max_concurrent);
        self.cooled.max(first_end.map(|end| end.0))
    }
}

/// Starts the heads of the lanes in the order of time.
fn play(
    mut lanes: Vec<Lane>,
    runs: &[QueuedRun],
    catalog: &Catalog,
    pacing: &HashMap<&str, Pacing>,
    now: Time,
) -> Vec<(usize, Start)> {
    let head = |number: usize, lane: &Lane, time| {
        Some(Reverse((time, *lane.runs.front().filter(|_| lane.awaits.is_empty())?, number)))
    };
    let mut followers: HashMap<String, Vec<usize>> = HashMap::new();
    for (number, lane) in lanes.iter().enumerate() {
        lane.awaits.iter().for_each(|release| followers.entry(release.clone()).or_default().push(number));
    }
    let mut heads: BinaryHeap<_> =
        lanes.iter().enumerate().filter_map(|(number, lane)| head(number, lane, lane.not_before)).collect();
    let windows = lanes.iter().flat_map(|lane| lane.windows.iter().copied());
    let mut loads: HashMap<&str, Load> =
        windows.map(|policy| (&*policy.name, Load::new(policy, pacing.get(&*policy.name), now))).collect();
    let mut starts = Vec::new();
    let mut revisions = 0;
    while let Some(Reverse((bound, index, number))) = heads.pop() {
        let lane = &mut lanes[number];
        let free = lane.windows.iter().filter_map(|policy| loads.get_mut(&*policy.name)?.free_from(policy));
        let Some(start) = catalog.next_admission(&lane.windows, free.fold(bound, Time::max)) else { continue };
        if start > bound && revisions < MOST_REVISIONS {
            revisions += 1;
            heads.extend(head(number, lane, start));
            continue;
        }
        let (run, mut ends) = (runs[index].run, None);
        let requested = run.ready_at(&run.awaited()).unwrap_or(lane.not_before);
        if lane.windows.iter().any(|policy| requested + policy.pace.expire_after <= start) {
            starts.push((index, Start::Expires));
        } else {
            starts.push((index, Start::At(start)));
            let end = start + duration(&runs[index], pacing);
            ends = Some(end).filter(|_| run.spec.kind.is_release());
            for policy in &lane.windows {
                let load = loads.entry(&policy.name).or_default();
                load.cooled = Some(start + policy.pace.min_interval);
                load.ends.push(Reverse(end));
            }
        }
        lane.runs.pop_front();
        heads.extend(head(number, lane, start));
        let Some(end) = ends else { continue };
        let release = format!("{}/{}", run.spec.target.home(), run.spec.target.name);
        for number in followers.remove(&release).unwrap_or_default() {
            let lane = &mut lanes[number];
            let soak = runs[lane.runs[0]].run.waits().map(Waits::soak).unwrap_or_default();
            lane.not_before = lane.not_before.max(end + soak);
            lane.awaits.remove(&release);
            heads.extend(head(number, lane, lane.not_before));
        }
    }
    starts
}
