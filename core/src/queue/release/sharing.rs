//! Runs of different targets that have an object in common, which takes at least one release.
//!
//! The rules are those for two changes to one target: a later held change supersedes the earlier, a manifest withdraws
//! a queued manifest, an author's own edit comes on top, and a restart ships beside anything. What is not superseded
//! starts in order, and is merged with what went before it.

use std::collections::{BTreeSet, HashSet};

use crate::{
    change::only_restarts,
    machine::RunState,
    queue::{
        index::{Entry, Index},
        naming::sequence,
    },
    resources::{Author, MaintenanceRun, Mode, Step, Target},
};

/// The run that takes the place of this one, by being the later word on an object whose change this one holds.
pub(in crate::queue) fn successor<'a>(index: &'a Index, entry: &Entry) -> Option<&'a MaintenanceRun> {
    let is_later = |newer: &&MaintenanceRun| {
        // Anybody can name any object in a payload. The dry run shows that its author may write them all.
        let is_proven = newer.spec.release.is_none() || newer.progress().rehearsed.is_some();
        is_proven && !newer.state().is_finished() && sequence(newer) > sequence(&entry.run)
    };
    let others = index.runs.sharing(entry).into_iter().filter(|other| other.is_signed && other.deleted_at.is_none());
    others.map(|other| &other.run).filter(is_later).find(|newer| takes_the_place_of(newer, &entry.run))
}

/// Whether the later run `newer` supersedes `run`, which has another target.
pub fn takes_the_place_of(newer: &MaintenanceRun, run: &MaintenanceRun) -> bool {
    let counts = |run: &MaintenanceRun| run.spec.mode == Mode::Replay && !only_restarts(&run.spec.steps);
    if !counts(newer) || !counts(run) {
        return false;
    }
    if newer.spec.release.is_none() && comes_on_top(&newer.spec.steps, &newer.spec.author, run) {
        return false;
    }
    let held: HashSet<String> = held_targets(run).map(Target::key).collect();
    let is_held = |target: &Target| held.contains(&target.key());
    let is_manifest = run.spec.release.is_some() || run.spec.steps.iter().any(Step::is_whole);
    held_targets(newer).any(is_held) || (is_manifest && newer.object_targets().any(is_held))
}

/// Whether `steps` are edits by the author of `release`, which ship after it.
fn comes_on_top(steps: &[Step], author: &Author, release: &MaintenanceRun) -> bool {
    let own = &release.spec.author;
    own.username == author.username && own.uid == author.uid && !steps.iter().any(Step::is_whole)
}

fn held_targets(run: &MaintenanceRun) -> impl Iterator<Item = &Target> {
    let objects = run.spec.release.iter().flat_map(|release| &release.objects);
    let own = run.spec.release.is_none().then_some(&run.spec.target);
    objects.filter(|object| object.guarded).map(|object| &object.target).chain(own)
}

/// The unfinished runs with an object in common that go before this one.
pub(in crate::queue) fn runs_ahead<'a>(index: &'a Index, entry: &Entry) -> Vec<&'a MaintenanceRun> {
    let others = index.runs.sharing(entry).into_iter().map(|other| &other.run);
    let is_ahead = |other: &&MaintenanceRun| match other.state() {
        RunState::Running => true,
        RunState::Queued => sequence(other) < sequence(&entry.run),
        _ => false,
    };
    others.filter(is_ahead).collect()
}

/// The queued releases that hold a change to the object of a denied request, by what the request does to them.
#[derive(Default)]
pub struct AffectedReleases {
    pub superseded: Vec<MaintenanceRun>,
    pub followed: Vec<MaintenanceRun>,
}

/// What `author`'s `step` for `target` does to queued releases, once it is queued itself.
pub fn affected_releases(index: &Index, target: &Target, author: &Author, step: &Step) -> AffectedReleases {
    let steps = std::slice::from_ref(step);
    if only_restarts(steps) {
        return AffectedReleases::default();
    }
    let key = target.key();
    let runs = index.runs.releases_with(&key).iter().filter(|entry| entry.is_signed).map(|entry| &entry.run);
    let holding = runs.filter(|run| run.state() == RunState::Queued && held_targets(run).any(|held| held.key() == key));
    let (followed, superseded) = holding.cloned().partition(|run| comes_on_top(steps, author, run));
    AffectedReleases { superseded, followed }
}

/// What the release `run` does to `target`, if the run has room to say so. The index does not keep it.
pub fn step_for(run: &MaintenanceRun, target: &Target) -> Option<Step> {
    let mut objects = run.spec.release.as_ref()?.objects.iter().filter(|object| !object.new.is_empty());
    let object = objects.find(|object| object.target.uid == target.uid && object.target.version == target.version)?;
    Some(Step { old: object.old.clone(), new: object.new.clone(), ..Step::default() })
}

/// The namespaces in which it takes an override to start `run` early.
pub fn guarded_namespaces(run: &MaintenanceRun) -> BTreeSet<&str> {
    held_targets(run).chain([&run.spec.target]).map(Target::home).collect()
}
