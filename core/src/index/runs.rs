//! The runs, without the bulk of their payloads.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use chrono::TimeDelta;
use parking_lot::Mutex;
use serde_json::Value;

use super::{essentials, is_older, trim_labels};
use crate::{
    api::{MaintenanceRun, ReleaseObject, RunKind, Step, Target},
    index::naming::{Position, position, run_number},
    machine::RunState,
    names::LAST_APPLIED,
    policy::{Catalog, Policy},
    time::Time,
};

/// Longer steps are kept as outlines, or empty, so that no namespace can fill our memory with its runs.
const MOST_STEP_BYTES: usize = 4096;
/// A run with more steps than this keeps none of them.
const MOST_STEPS: usize = 16;
/// The most deleted runs that are remembered.
const MOST_DELETED: usize = 2000;
/// How long a replica remembers a deleted run that nobody has finished with.
const DELETED_KEPT_FOR: TimeDelta = TimeDelta::hours(6);
/// How many of the latest changes can be asked for.
const JOURNAL: usize = 256;

type Holders = Arc<[Arc<Policy>]>;
/// Orders runs as they start.
pub type RunKey = (Position, String);

/// A run as the index keeps it. It says which windows hold the run, but a large one is not enough to replay it.
pub struct Entry {
    pub run: MaintenanceRun,
    /// Whether the whole run had our signature.
    pub is_signed: bool,
    /// When it was deleted. The controller still removes its marks and follows its rollout.
    pub deleted_at: Option<Time>,
    /// Whether `run` has all that a replay needs, so that the controller does not have to read it.
    pub is_whole: bool,
    target: String,
    holders: Mutex<Option<((u64, u64), Holders)>>,
}

#[derive(Default)]
pub struct Runs {
    by_uid: HashMap<String, Arc<Entry>>,
    by_target: HashMap<String, Vec<Arc<Entry>>>,
    /// The unfinished releases by the key of each of their objects, and the unfinished syncs by that of their own.
    by_object: HashMap<String, Vec<Arc<Entry>>>,
    /// Those with no outcome, in the order in which they start.
    unfinished: BTreeMap<RunKey, Arc<Entry>>,
    unfinished_by_namespace: HashMap<String, usize>,
    /// The UIDs of those that are Running.
    running: BTreeSet<String>,
    /// The UID of the Direct run that each reservation was made for.
    by_reservation: HashMap<String, String>,
    deletions: BTreeSet<(Time, String)>,

    /// The entries that last came or went, and how many have in all.
    journal: VecDeque<Arc<Entry>>,
    revision: u64,
}

impl Entry {
    pub fn new(mut run: MaintenanceRun, is_signed: bool, catalog: &Catalog) -> Self {
        run.metadata = essentials(run.metadata);
        let lacks_labels = trim_labels(&mut run.spec.target.labels, catalog);
        let is_finished = run.progress().outcome.is_some();
        let keeps_steps = !is_finished && are_small(&run.spec.steps);
        if !keeps_steps {
            run.spec.steps = outlines(&run.spec.steps, if is_finished { 0 } else { MOST_STEP_BYTES });
        }
        let is_whole = keeps_steps && !lacks_labels && !run.spec.kind.is_release();
        if let RunKind::Release(release) = &mut run.spec.kind {
            let outlined = |object| ReleaseObject { old: String::new(), new: String::new(), ..object };
            let objects = std::mem::take(&mut release.objects);
            release.objects = if is_finished { Vec::new() } else { objects.into_iter().map(outlined).collect() };
        }
        if is_finished && let Some(tool) = run.spec.kind.tool_mut() {
            tool.objects.truncate(1);
        }
        run.spec.seal = String::new();
        run.spec.signature = String::new();
        if let Some(status) = &mut run.status {
            status.signature = String::new();
            status.conflicts.retain(|_| !is_finished);
            status.release.take_if(|_| is_finished);
            status.release.iter_mut().for_each(|progress| progress.changed = Vec::new());
        }
        // A copy has none of the spare room that parsing leaves in each list.
        let run = run.clone();
        Self { target: run.spec.target.key(), run, is_signed, deleted_at: None, is_whole, holders: Mutex::default() }
    }

    /// What `work_out` gave for this `version` of the windows and namespaces.
    pub(crate) fn holders(
        &self,
        version: (u64, u64),
        work_out: impl FnOnce(&MaintenanceRun) -> Option<Holders>,
    ) -> Option<Holders> {
        let mut known = self.holders.lock();
        if known.as_ref().is_none_or(|(of, _)| *of != version) {
            *known = work_out(&self.run).map(|holders| (version, holders));
        }
        known.as_ref().map(|(_, holders)| holders.clone())
    }

    pub fn is_unfinished(&self) -> bool {
        self.run.progress().outcome.is_none()
    }

    /// The keys of the objects of an unfinished release, or of the object of an unfinished sync.
    fn object_keys(&self) -> impl Iterator<Item = String> {
        let of_release = self.run.release_objects().iter().map(|object| object.target.key());
        of_release.chain(self.run.sync_object().filter(|_| self.is_unfinished()).map(sync_key))
    }

    pub fn key(&self) -> RunKey {
        (position(&self.run), self.run.uid().to_owned())
    }
}

/// Keeps the key of a sync apart from that of its object in a release.
const SYNC: &str = "sync ";

fn sync_key(object: &Target) -> String {
    format!("{SYNC}{}", object.key())
}

fn are_small(steps: &[Step]) -> bool {
    let bytes = |step: &Step| {
        let texts = [&step.old, &step.new, &step.claimed, &step.released].into_iter().chain(&step.migrated);
        texts.map(String::len).sum::<usize>()
    };
    steps.len() <= MOST_STEPS && steps.iter().map(bytes).sum::<usize>() <= MOST_STEP_BYTES
}

/// Enough of the steps to tell which windows guard them, as far as `room` bytes go.
fn outlines(steps: &[Step], room: usize) -> Vec<Step> {
    let mut room = if steps.len() > MOST_STEPS { 0 } else { room };
    let outlined = |step: &Step| {
        let sides = [&step.old, &step.new].map(|side| if room == 0 { String::new() } else { outline(side) });
        let length = sides.iter().map(String::len).sum();
        let [old, new] = if length <= room { sides } else { Default::default() };
        room = room.saturating_sub(length);
        Step { manager: step.manager.clone(), method: step.method, old, new, ..Step::default() }
    };
    steps[steps.len().saturating_sub(MOST_STEPS)..].iter().map(outlined).collect()
}

/// One side of a step, without the annotation that repeats the whole manifest.
fn outline(side: &str) -> String {
    let mut object: Value = serde_json::from_str(side).unwrap_or_default();
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.remove(LAST_APPLIED);
    }
    object.to_string().as_str().to_owned()
}

impl Runs {
    pub fn get(&self, uid: &str) -> Option<&Arc<Entry>> {
        self.by_uid.get(uid)
    }

    pub fn in_slot(&self, id: &str) -> Option<&Arc<Entry>> {
        self.get(self.by_reservation.get(id).map_or(id, String::as_str))
    }

    /// Every run that still exists.
    pub fn stored(&self) -> impl Iterator<Item = &MaintenanceRun> {
        self.by_uid.values().filter(|entry| entry.deleted_at.is_none()).map(|entry| &entry.run)
    }

    /// Every run that has our signature, deleted ones included while they are remembered.
    pub fn signed(&self) -> impl Iterator<Item = &MaintenanceRun> {
        self.by_uid.values().filter(|entry| entry.is_signed).map(|entry| &entry.run)
    }

    /// The runs with no outcome, in the order in which they start.
    pub fn unfinished(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.unfinished.values()
    }

    /// The runs that are being written or rolled out, deleted ones included.
    pub fn running(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.running.iter().filter_map(|uid| self.get(uid))
    }

    pub(crate) fn running_in(&self, namespace: &str) -> impl Iterator<Item = &MaintenanceRun> {
        self.running().map(|entry| &entry.run).filter(move |run| run.spec.target.home() == namespace)
    }

    /// The first unfinished run after `key`, or else the first of all.
    pub fn unfinished_after(&self, key: &RunKey) -> Option<&Arc<Entry>> {
        let later = self.unfinished.range(key.clone()..).find(|(other, _)| *other != key);
        later.map(|(_, entry)| entry).or(self.unfinished().next())
    }

    pub fn unfinished_count(&self) -> usize {
        self.unfinished.len()
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The entries that have come or gone since `revision`. None if that is too long ago.
    pub fn changed_since(&self, revision: u64) -> Option<impl Iterator<Item = &Arc<Entry>>> {
        let first = self.journal.len().checked_sub(usize::try_from(self.revision - revision).ok()?)?;
        Some(self.journal.range(first..))
    }

    pub fn unfinished_in(&self, namespace: &str) -> usize {
        self.unfinished_by_namespace.get(namespace).copied().unwrap_or(0)
    }

    /// The runs of any object that has had this target's name.
    pub fn of(&self, target: &Target) -> &[Arc<Entry>] {
        self.by_target.get(&target.key()).map_or(&[], Vec::as_slice)
    }

    /// The other runs of the same object.
    pub fn siblings<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Arc<Entry>> {
        let is_sibling = |other: &&Arc<Entry>| {
            other.run.uid() != entry.run.uid() && other.run.spec.target.uid == entry.run.spec.target.uid
        };
        self.by_target.get(&entry.target).into_iter().flatten().filter(is_sibling)
    }

    /// The unfinished releases that have the object with this key.
    pub fn releases_with(&self, key: &str) -> &[Arc<Entry>] {
        self.by_object.get(key).map_or(&[], Vec::as_slice)
    }

    /// The unfinished runs of the Application, Kustomization or HelmRelease with this key, in whichever namespace.
    pub fn syncs_of(&self, key: &str) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        self.releases_with(&format!("{SYNC}{key}")).iter().filter(|entry| entry.is_signed)
    }

    /// The other unfinished runs of the same sync.
    pub fn same_sync<'a>(&'a self, run: &'a MaintenanceRun) -> impl Iterator<Item = &'a MaintenanceRun> {
        let all = run.sync_object().into_iter().flat_map(|object| self.syncs_of(&object.key()));
        all.map(|entry| &entry.run).filter(|other| other.uid() != run.uid())
    }

    /// The unfinished runs of other targets that have an object in common with `entry`.
    pub fn sharing(&self, entry: &Entry) -> Vec<&Arc<Entry>> {
        let mut found: Vec<&Arc<Entry>> = self.releases_with(&entry.target).iter().collect();
        for key in entry.object_keys() {
            found.extend(self.releases_with(&key).iter().chain(self.by_target.get(&key).into_iter().flatten()));
        }
        found.retain(|other| other.target != entry.target && other.is_unfinished());
        found.sort_by(|a, b| a.run.uid().cmp(b.run.uid()));
        found.dedup_by(|a, b| Arc::ptr_eq(a, b));
        found
    }

    /// The runs of this very object that still exist.
    pub fn stored_for<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a MaintenanceRun> {
        let stored = self.of(target).iter().filter(|entry| entry.deleted_at.is_none()).map(|entry| &entry.run);
        stored.filter(|run| run.spec.target.uid == target.uid)
    }

    /// The runs that wait to be applied to `target`, in order.
    pub fn queued<'a>(&'a self, target: &'a Target) -> Vec<&'a MaintenanceRun> {
        let mut queued: Vec<_> = self.stored_for(target).filter(|run| run.state() == RunState::Queued).collect();
        queued.sort_by_key(|run| run_number(run));
        queued
    }

    /// Takes in a run from a watch. One from a list is right even if it is older than the one that is known.
    pub fn put(&mut self, entry: Entry, is_listed: bool, now: Time) {
        if is_listed {
            // A list does not tell of a run that was deleted and made again under the same name.
            let others = self.of(&entry.run.spec.target).iter().map(|other| &other.run);
            let earlier = others.filter(|run| run.name() == entry.run.name() && run.uid() != entry.run.uid());
            for uid in earlier.map(|run| run.uid().to_owned()).collect::<Vec<_>>() {
                self.delete(&uid, now);
            }
        }
        let known = self.get(entry.run.uid());
        if is_listed || !known.is_some_and(|known| is_older(&entry.run.metadata, &known.run.metadata)) {
            self.insert(entry);
        }
    }

    /// Takes in the answer to one of our own requests, or a change to a run that exists only here any more.
    pub fn refresh(&mut self, run: MaintenanceRun, catalog: &Catalog) {
        if let Some(known) = self.get(run.uid()).filter(|known| !is_older(&run.metadata, &known.run.metadata)) {
            // Only the watch checks signatures, so a spec that it has not brought yet is not acted on.
            let is_checked = known.is_whole && known.run.metadata.generation == run.metadata.generation;
            let entry = Entry::new(run, known.is_signed, catalog);
            self.insert(Entry { deleted_at: known.deleted_at, is_whole: entry.is_whole && is_checked, ..entry });
        }
    }

    /// Notes that a run was deleted, and forgets those that were deleted long ago.
    pub fn delete(&mut self, uid: &str, now: Time) {
        if let Some(known) = self.get(uid).filter(|known| known.deleted_at.is_none()).cloned() {
            // The slot of a run that has only just finished may still have to be freed, and its failure noted.
            if known.run.progress().finished_at.is_some_and(|at| now - at > TimeDelta::minutes(1)) {
                self.remove(uid);
            } else {
                let (run, target) = (known.run.clone(), known.target.clone());
                self.insert(Entry { run, target, deleted_at: Some(now), holders: Mutex::default(), ..*known });
            }
        }
        while let Some((at, uid)) = self.deletions.first() {
            if now - *at < DELETED_KEPT_FOR && self.deletions.len() <= MOST_DELETED {
                break;
            }
            self.remove(&uid.clone());
        }
    }

    /// Forgets the deleted runs that `is_stale` picks.
    pub fn forget(&mut self, is_stale: impl Fn(&MaintenanceRun, Time) -> bool) {
        for (at, uid) in self.deletions.clone() {
            if self.get(&uid).is_some_and(|entry| is_stale(&entry.run, at)) {
                self.remove(&uid);
            }
        }
    }

    fn journal_change(&mut self, entry: &Arc<Entry>) {
        if self.journal.len() == JOURNAL {
            self.journal.pop_front();
        }
        self.journal.push_back(entry.clone());
        self.revision += 1;
    }

    fn insert(&mut self, entry: Entry) {
        let entry = Arc::new(entry);
        let uid = |entry: &Entry| entry.run.uid().to_owned();
        self.remove(entry.run.uid());
        self.journal_change(&entry);
        if entry.is_unfinished() {
            self.unfinished.insert(entry.key(), entry.clone());
            let count = self.unfinished_by_namespace.entry(entry.run.spec.target.home().to_owned()).or_default();
            *count += usize::from(entry.deleted_at.is_none());
        }
        if entry.run.state() == RunState::Running {
            self.running.insert(uid(&entry));
        }
        self.by_reservation.extend(entry.run.spec.kind.reservation().map(|held| (held.slot.clone(), uid(&entry))));

        self.deletions.extend(entry.deleted_at.map(|at| (at, uid(&entry))));
        self.by_target.entry(entry.target.clone()).or_default().push(entry.clone());
        entry.object_keys().for_each(|key| self.by_object.entry(key).or_default().push(entry.clone()));
        self.by_uid.insert(uid(&entry), entry);
    }

    fn remove(&mut self, uid: &str) {
        let Some(entry) = self.by_uid.remove(uid) else { return };
        self.journal_change(&entry);
        let home = entry.run.spec.target.home();
        if let Some(count) = self.unfinished.remove(&entry.key()).and(self.unfinished_by_namespace.get_mut(home)) {
            *count -= usize::from(entry.deleted_at.is_none());
            if *count == 0 {
                self.unfinished_by_namespace.remove(home);
            }
        }
        self.running.remove(uid);

        self.by_reservation.remove(entry.run.slot());
        self.deletions.remove(&(entry.deleted_at.unwrap_or_default(), uid.to_owned()));
        unlist(&mut self.by_target, &entry.target, &entry);
        entry.object_keys().for_each(|key| unlist(&mut self.by_object, &key, &entry));
    }
}

fn unlist(lists: &mut HashMap<String, Vec<Arc<Entry>>>, key: &str, entry: &Arc<Entry>) {
    if let Some(list) = lists.get_mut(key) {
        list.retain(|other| !Arc::ptr_eq(other, entry));
        if list.is_empty() {
            lists.remove(key);
        }
    }
}
