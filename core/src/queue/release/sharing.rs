//! Runs of different targets that have an object in common, which takes at least one release.
//!
//! As with two changes to one target, the later supersedes the earlier, and a restart ships beside either. What
//! neither supersedes starts in order, and is merged with what went before it.

use std::collections::{BTreeSet, HashSet};

use crate::{
    change::only_restarts,
    machine::RunState,
    queue::{
        index::{Entry, Index},
        naming::sequence,
    },
    resources::{MaintenanceRun, Mode, Target},
};

/// The run that takes the place of this one, by being the later word on an object whose change this one holds.
pub(in crate::queue) fn successor<'a>(index: &'a Index, entry: &Entry) -> Option<&'a MaintenanceRun> {
    let others = index.runs.sharing(entry).into_iter().filter(|other| other.is_signed && other.deleted_at.is_none());
    others.map(|other| &other.run).find(|other| supersedes(other, &entry.run))
}

fn supersedes(newer: &MaintenanceRun, run: &MaintenanceRun) -> bool {
    // Anybody can name any object in a payload. The dry run shows that its author may write them all.
    let is_proven = newer.spec.release.is_none() || newer.progress().rehearsed.is_some();
    let counts = |run: &MaintenanceRun| run.spec.mode == Mode::Replay && !only_restarts(&run.spec.steps);
    if !is_proven || !counts(newer) || !counts(run) || newer.state().is_finished() || sequence(newer) <= sequence(run) {
        return false;
    }
    let held: HashSet<String> = held_targets(run).map(Target::key).collect();
    newer.object_targets().any(|target| held.contains(&target.key()))
}

fn held_targets(run: &MaintenanceRun) -> impl Iterator<Item = &Target> {
    let objects = run.spec.release.iter().flat_map(|release| &release.objects);
    let own = run.spec.release.is_none().then_some(&run.spec.target);
    objects.filter(|object| object.guarded).map(|object| &object.target).chain(own)
}

/// The unfinished run with an object in common that goes before this one.
pub(in crate::queue) fn run_ahead<'a>(index: &'a Index, entry: &Entry) -> Option<&'a MaintenanceRun> {
    index.runs.sharing(entry).into_iter().map(|other| &other.run).find(|other| match other.state() {
        RunState::Running => true,
        RunState::Queued => sequence(other) < sequence(&entry.run),
        _ => false,
    })
}

/// The queued releases that a change to `target`, which is not a restart, supersedes once it is queued.
pub fn superseded_releases<'a>(index: &'a Index, target: &Target) -> Vec<&'a MaintenanceRun> {
    let key = target.key();
    let runs = index.runs.releases_with(&key).iter().map(|entry| &entry.run);
    runs.filter(|run| run.state() == RunState::Queued && held_targets(run).any(|held| held.key() == key)).collect()
}

/// The namespaces in which it takes an override to start `run` early.
pub fn guarded_namespaces(run: &MaintenanceRun) -> BTreeSet<&str> {
    held_targets(run).chain([&run.spec.target]).map(Target::home).collect()
}
