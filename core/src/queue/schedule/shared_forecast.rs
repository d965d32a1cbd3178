//! The forecast in a window's status. A team sees only its own runs, and so cannot work out when they start.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use chrono::TimeDelta;

use super::forecast::{QueuedRun, Start, forecast};
use crate::{
    api::{ExpectedStart, MaintenanceOverride, MaintenanceRun, MaintenanceWindow},
    index::{Entry, Index},
    machine::RunState,
    time::Time,
};

/// Every write of the window's status carries them all.
const MOST_RUNS: usize = 250;
/// The forecast is made anew no sooner than the first after a change, and no later than the second.
const REMADE_WITHIN: (TimeDelta, TimeDelta) = (TimeDelta::milliseconds(500), TimeDelta::seconds(15));
/// A start that has moved by less is not worth a write.
const TOLERANCE: TimeDelta = TimeDelta::seconds(30);

#[derive(Default)]
pub(super) struct SharedForecast {
    by_window: HashMap<String, Vec<ExpectedStart>>,
    /// The revision of the runs and the version of the windows that it was made from.
    basis: (u64, u64),
    made_at: Time,
}

fn id(run: &MaintenanceRun) -> String {
    run.uid().chars().take(8).collect()
}

/// When the status of `window` says that `run` starts.
pub fn shared_start(window: &MaintenanceWindow, run: &MaintenanceRun) -> Option<Start> {
    let id = id(run);
    let expected = window.status.as_ref()?.forecast.iter().find(|expected| expected.run == id)?;
    Some(expected.at.map_or(Start::Expires, Start::At))
}

impl SharedForecast {
    /// Gives the time at which it wants to be refreshed again, if it is behind.
    pub fn refresh(&mut self, index: &Index, now: Time) -> Option<Time> {
        let (basis, age) = ((index.runs.revision(), index.windows.version()), (now - self.made_at).abs());
        if age < REMADE_WITHIN.0 || (basis == self.basis && age < REMADE_WITHIN.1) {
            return (basis != self.basis).then_some(self.made_at + REMADE_WITHIN.0);
        }
        *self = Self { by_window: by_window(index, now), basis, made_at: now };
        None
    }

    pub fn of(&self, window: &MaintenanceWindow) -> &[ExpectedStart] {
        self.by_window.get(&window.key()).map_or(&[], Vec::as_slice)
    }

    /// Whether the status of `window` lacks a run, or is wrong about one.
    pub fn is_news_to(&self, window: &MaintenanceWindow) -> bool {
        let stored = window.status.iter().flat_map(|status| &status.forecast);
        let stored: HashMap<&str, Option<Time>> = stored.map(|one| (one.run.as_str(), one.at)).collect();
        let is_known = |one: &ExpectedStart| match (stored.get(one.run.as_str()), one.at) {
            (Some(Some(known)), Some(at)) => (*known - at).abs() < TOLERANCE,
            (known, at) => known == Some(&at),
        };
        let own = self.of(window);
        !own.iter().all(is_known) || (own.is_empty() && !stored.is_empty())
    }
}

fn waiting(index: &Index) -> impl Iterator<Item = &Arc<Entry>> {
    index.runs.unfinished().filter(|entry| entry.run.state() == RunState::Queued)
}

/// The forecast for the first `most` runs of the queue.
pub(crate) fn expected_starts(index: &Index, most: usize, now: Time) -> Vec<(QueuedRun<'_>, Start)> {
    let runs: Vec<QueuedRun> = waiting(index).take(most).filter_map(|entry| queued(index, entry)).collect();
    let pacing = index.windows.iter().map(|(window, policy)| (policy.name.as_str(), window.pacing())).collect();
    let for_runs = index.overrides.values().filter(|found| found.spec.run.is_some() && now < found.spec.until);
    let overrides: Vec<MaintenanceOverride> = for_runs.map(|found| MaintenanceOverride::clone(found)).collect();
    let starts = forecast(&runs, index.windows.catalog(), &pacing, &overrides, now);
    runs.into_iter().zip(starts).collect()
}

fn by_window(index: &Index, now: Time) -> HashMap<String, Vec<ExpectedStart>> {
    let mut by_window: HashMap<String, Vec<ExpectedStart>> = HashMap::new();
    if waiting(index).take(MOST_RUNS).map(|entry| entry.run.spec.target.home()).collect::<BTreeSet<_>>().len() < 2 {
        return by_window;
    }
    let mut homes: HashMap<&str, BTreeSet<&str>> = HashMap::new();
    let starts = expected_starts(index, MOST_RUNS, now);
    for &(ref queued, start) in &starts {
        for policy in &queued.windows {
            let linked = queued.run.links().iter().map(|link| link.namespace.as_str());
            homes.entry(&policy.name).or_default().extend(linked.chain([queued.run.spec.target.home()]));
            let at = match start {
                Start::At(time) => Some(time),
                Start::Expires => None,
                _ => continue,
            };
            by_window.entry(policy.name.clone()).or_default().push(ExpectedStart { run: id(queued.run), at });
        }
    }
    by_window.retain(|name, _| homes[name.as_str()].len() > 1);
    by_window
}

fn queued<'a>(index: &Index, entry: &'a Arc<Entry>) -> Option<QueuedRun<'a>> {
    let windows = index.holders(entry).filter(|windows| !windows.is_empty())?.to_vec();
    Some(QueuedRun::new(index, &entry.run, windows))
}
