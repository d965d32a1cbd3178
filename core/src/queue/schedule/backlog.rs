//! Sorts the unfinished runs into lanes, so that the cost of looking at one does not grow with the number that wait.
//!
//! Runs that only wait for the same windows form a lane. If the first of them cannot start, none can, and if it
//! starts, the others wait for it. Those that still lack their dry run, of which only a few go on at once, form a
//! second lane. The lanes are a memo of the index, and can be made anew at any moment.

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;

use super::{
    observation::{RunObservation, first_ahead, needs_preparing},
    readiness::retry_at,
};
use crate::{
    api::MaintenanceOverride,
    index::{
        Entry, Index, ReplayBlocker, RunKey,
        holders::{concerned_namespaces, guarded_namespaces},
    },
    machine::{RUN, RunAction, RunState},
    policy::Policy,
    queue::schedule::{announcements::next_change, observation::later_runs},
    time::Time,
};

/// The lanes are made anew at least this often.
const RESYNC: TimeDelta = TimeDelta::minutes(1);

type Lane = BTreeMap<RunKey, Arc<Entry>>;

/// What the runs of one lane have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LaneKey {
    windows: Vec<String>,
    /// Only if one of them has a gate or a halt that goes by the run's namespace.
    namespaces: Vec<String>,
    /// The sync whose slot they may borrow.
    parent: String,
    is_unprepared: bool,
}

impl LaneKey {
    fn new(entry: &Entry, windows: &[Arc<Policy>], is_unprepared: bool) -> Self {
        let goes_by_namespace =
            windows.iter().flat_map(|policy| &policy.unattended.gates).any(|gate| gate.same_namespace);
        let goes_by_namespace = goes_by_namespace || windows.iter().any(|policy| policy.halts_by_namespace);
        let namespaces = goes_by_namespace.then(|| guarded_namespaces(&entry.run)).into_iter().flatten();
        let concerned = goes_by_namespace.then(|| concerned_namespaces(&entry.run)).into_iter().flatten();
        let windows = windows.iter().map(|policy| policy.name.clone()).collect();
        Self {
            windows,
            namespaces: namespaces.chain(concerned).map(str::to_owned).collect(),
            parent: entry.run.progress().tool.parent.clone(),
            is_unprepared,
        }
    }
}

#[derive(Default)]
pub struct Backlog {
    /// The runs that stand in no lane, such as those that are running.
    unsorted: Lane,
    lanes: BTreeMap<LaneKey, Lane>,
    basis: Basis,
    /// The revision of the runs that has been taken in.
    revision: u64,
    /// The time of the last update. If the clock goes back, the lanes are made anew.
    since: Time,
    /// No run in a lane expires before this, no hold ends and no opening is announced.
    pub until: Time,
}

/// What a run's lane depends on, besides the runs of its target.
#[derive(Default)]
struct Basis {
    holders: (u64, u64),
    overrides: Vec<Arc<MaintenanceOverride>>,
    replay_blocker: Option<ReplayBlocker>,
}

impl Basis {
    fn holds(&self, index: &Index) -> bool {
        self.holders == index.holders_version()
            && self.replay_blocker == index.replay_blocker
            && self.overrides.iter().map(Arc::as_ptr).eq(index.overrides.values().map(Arc::as_ptr))
    }
}

impl Backlog {
    pub fn update(&mut self, index: &Index, now: Time) {
        let is_current = (self.since..self.until).contains(&now) && self.basis.holds(index);
        match index.runs.changed_since(self.revision).filter(|_| is_current) {
            Some(changed) => {
                for entry in changed {
                    self.remove(index, entry);
                    for current in index.runs.of(&entry.run.spec.target).iter().chain(index.runs.sharing(entry)) {
                        self.remove(index, current);
                        self.add(index, current, now);
                    }
                }
            }
            None => {
                let overrides = index.overrides.values().cloned().collect();
                let basis = Basis { holders: index.holders_version(), overrides, replay_blocker: index.replay_blocker };
                *self = Self { basis, since: now, until: now + RESYNC, ..Self::default() };
                index.runs.unfinished().for_each(|entry| self.add(index, entry, now));
            }
        }
        self.since = now;
        self.revision = index.runs.revision();
        debug_assert!(self.agrees_with(index, now), "the lanes have drifted from the index");
    }

    /// The runs worth looking at, first queued first: each lane up to where it has `enough` that are not
    /// `passed_over`. For each lane, `behind` is given its windows and the number of runs left out.
    pub fn front(
        &self,
        index: &Index,
        enough: usize,
        passed_over: impl Fn(&Entry) -> bool,
        mut behind: impl FnMut(&[Arc<Policy>], usize),
    ) -> Vec<Arc<Entry>> {
        let mut front: BTreeMap<_, _> = self.unsorted.iter().collect();
        for lane in self.lanes.values() {
            let mut ready = lane.values().enumerate().filter(|(_, entry)| !passed_over(entry));
            let taken = ready.nth(enough).map_or(lane.len(), |(at, _)| at);
            front.extend(lane.iter().take(taken));
            let holders = lane.values().next().and_then(|first| index.holders(first));
            behind(&holders.unwrap_or_default(), lane.len() - taken);
        }
        front.into_values().cloned().collect()
    }

    /// The lane that a run belongs in, and when it expires there.
    fn lane_of(&self, index: &Index, entry: &Entry, now: Time) -> Option<(LaneKey, Time)> {
        let observed = RunObservation::of(index, entry, now);
        let row = RUN.decide(&observed.facts);
        let only_waits = (row.state, row.action) == (RunState::Queued, RunAction::Wait)
            && first_ahead(index, entry, now).is_none()
            && !entry.run.starts_at_once()
            && later_runs(index, entry).next().is_none()
            && entry.run.progress().successor.is_none()
            && !entry.run.lets_others_by(now)
            && retry_at(&entry.run, now).is_none()
            && index.overrides_for(&entry.run).is_empty();
        let expires = observed.expires_at.filter(|_| only_waits)?;
        let is_unprepared = needs_preparing(index, entry, now);
        Some((LaneKey::new(entry, &observed.windows, is_unprepared), expires))
    }

    fn add(&mut self, index: &Index, entry: &Arc<Entry>, now: Time) {
        if entry.is_unfinished() {
            // The runs that have passed a held one are behind it again once the hold ends.
            self.until = entry.run.hold(now).and_then(|hold| hold.until).map_or(self.until, |end| self.until.min(end));
            let announcement = next_change(&entry.run, &index.holders(entry).unwrap_or_default(), now);
            self.until = announcement.map_or(self.until, |at| self.until.min(at));
            let lane = match self.lane_of(index, entry, now) {
                Some((lane_key, expires)) => {
                    self.until = self.until.min(expires);
                    self.lanes.entry(lane_key).or_default()
                }
                None => &mut self.unsorted,
            };
            lane.insert(entry.key(), entry.clone());
        }
    }

    fn remove(&mut self, index: &Index, entry: &Entry) {
        if !entry.is_unfinished() {
            return;
        }
        let (key, windows) = (entry.key(), index.holders(entry).unwrap_or_default());
        self.unsorted.remove(&key);
        for lane_key in [false, true].map(|is_unprepared| LaneKey::new(entry, &windows, is_unprepared)) {
            if let Some(lane) = self.lanes.get_mut(&lane_key) {
                lane.remove(&key);
                if lane.is_empty() {
                    self.lanes.remove(&lane_key);
                }
            }
        }
    }

    /// Whether every unfinished run is here once, as the index has it now, and unsorted or in its own lane.
    fn agrees_with(&self, index: &Index, now: Time) -> bool {
        let is_in = |lane: &Lane, entry| lane.get(&Entry::key(entry)).is_some_and(|it| std::ptr::eq(&**it, entry));
        let is_here = |entry| {
            let lane = || self.lanes.get(&self.lane_of(index, entry, now)?.0);
            is_in(&self.unsorted, entry) || lane().is_some_and(|lane| is_in(lane, entry))
        };
        let count = self.unsorted.len() + self.lanes.values().map(Lane::len).sum::<usize>();
        count == index.runs.unfinished().count() && index.runs.unfinished().map(Arc::as_ref).all(is_here)
    }
}
