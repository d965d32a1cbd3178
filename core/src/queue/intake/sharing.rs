//! Runs of different targets that have an object in common, which takes at least one release.
//!
//! The rules are those for two changes to one target: a later held change supersedes the earlier, a manifest withdraws
//! a queued manifest, an edit comes on top, and a restart ships beside anything. What is not superseded
//! starts in order, and is merged with what went before it.

use std::collections::HashSet;

use crate::{
    api::{Author, MaintenanceRun, ObjectChange, RunKind, Step, Target},
    change::only_restarts,
    index::{Entry, Index, naming::sequence},
    machine::RunState,
    time::Time,
};

/// The newer run that supersedes this one, because it changes the same guarded object.
pub(crate) fn successor<'a>(index: &'a Index, entry: &Entry) -> Option<&'a MaintenanceRun> {
    let is_later = |newer: &&MaintenanceRun| {
        is_proven(newer) && !newer.state().is_finished() && sequence(newer) > sequence(&entry.run)
    };
    let others = index.runs.sharing(entry).into_iter().filter(|other| other.is_signed && other.deleted_at.is_none());
    others.map(|other| &other.run).filter(is_later).find(|newer| takes_the_place_of(newer, &entry.run))
}

/// Anybody can name any object in a payload. The dry run shows that its author may write them all.
pub(crate) fn is_proven(run: &MaintenanceRun) -> bool {
    !run.spec.kind.is_release() || run.progress().rehearsed.is_some()
}

/// Whether the later run `newer` supersedes `run`, which has another target.
pub fn takes_the_place_of(newer: &MaintenanceRun, run: &MaintenanceRun) -> bool {
    let counts = |run: &MaintenanceRun| {
        matches!(run.spec.kind, RunKind::Change | RunKind::Release(_)) && !only_restarts(&run.spec.steps)
    };
    if !counts(newer) || !counts(run) || is_edit(newer) || newer.starts_at_once() || run.starts_at_once() {
        return false;
    }
    let held: HashSet<String> = applied(run).filter(|(_, is_held)| *is_held).map(|(target, _)| target.key()).collect();
    applied(newer).any(|(target, is_held)| (is_held || !is_edit(run)) && held.contains(&target.key()))
}

/// The objects of which the run says what they are to be, and whether a window guards that.
fn applied(run: &MaintenanceRun) -> impl Iterator<Item = (&Target, bool)> {
    let objects = run.release_objects().iter().filter(|object| object.is_applied());
    objects
        .map(|object| (&object.target, object.guarded))
        .chain((!run.spec.kind.is_release()).then_some((&run.spec.target, true)))
}

/// Whether the run is no manifest. An edit ships after the releases that were queued before it, whoever makes it.
fn is_edit(run: &MaintenanceRun) -> bool {
    !run.spec.kind.is_release() && !run.spec.steps.iter().any(Step::is_whole)
}

/// The unfinished runs that change one of the objects that this one changes, and go before it.
pub(crate) fn runs_ahead<'a>(index: &'a Index, entry: &Entry, now: Time) -> Vec<&'a MaintenanceRun> {
    let run = &entry.run;
    // An edit is made on top of a release. Anything else is made from the live objects.
    let is_basis = |other: &MaintenanceRun| {
        !run.spec.kind.is_release()
            && (other.spec.author.username == run.spec.author.username || (is_edit(run) && is_proven(other)))
    };
    let is_ahead = |other: &&MaintenanceRun| match other.state() {
        _ if run.starts_at_once() => other.is_writing(),
        RunState::Running => true,
        RunState::Queued if sequence(other) >= sequence(run) => false,
        RunState::Queued => is_basis(other) || (is_proven(other) && !other.lets_others_by(now)),
        _ => false,
    };
    let mut ahead: Vec<_> = index.runs.sharing(entry).into_iter().map(|other| &other.run).filter(is_ahead).collect();
    if !ahead.is_empty() {
        let own: HashSet<String> = changed_targets(run).map(Target::key).collect();
        ahead.retain(|other| changed_targets(other).any(|target| own.contains(&target.key())));
    }
    ahead
}

fn changed_targets(run: &MaintenanceRun) -> impl Iterator<Item = &Target> {
    let changed = run.release_objects().iter().filter(|object| object.change != ObjectChange::Unchanged);
    changed.map(|object| &object.target).chain((!run.spec.kind.is_release()).then_some(&run.spec.target))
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
    let holds_it = |run: &MaintenanceRun| applied(run).any(|(own, is_held)| is_held && own.key() == key);
    let counts = |run: &MaintenanceRun| is_proven(run) || run.spec.author.username == author.username;
    let holding = runs.filter(|run| run.state() == RunState::Queued && holds_it(run) && counts(run));
    let (superseded, followed) = holding.cloned().partition(|_| step.is_whole());
    AffectedReleases { superseded, followed }
}

/// What the release `run` does to `target`, if the run has room to say so. The index does not keep it.
pub fn step_for(run: &MaintenanceRun, target: &Target) -> Option<Step> {
    let mut objects = run.spec.kind.release()?.objects.iter().filter(|object| !object.new.is_empty());
    let object = objects.find(|object| object.target.uid == target.uid && object.target.version == target.version)?;
    Some(Step { old: object.old.clone(), new: object.new.clone(), ..Step::default() })
}
