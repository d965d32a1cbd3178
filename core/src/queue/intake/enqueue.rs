//! Which run a denied change joins, starts, supersedes or withdraws.
//!
//! The runs of a target have names that end in 1, 2, 3. Replicas that queue at once pick the same name, so only one
//! succeeds, and the other decides again. No clock takes part in that order.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::withdrawal::{
    RunUpdate, status_update, undone_at, {self},
};
use crate::{
    api::{Author, MaintenanceRun, Method, Mode, Replaced, RunKind, RunSpec, Step, Successor, Target, precedes},
    change::{
        Folded, Shape, add_request, changes_template, is_marked, is_nudged, only_restarts, rebase, receipt, replay,
        rewrites, summarize,
    },
    index::{
        Index,
        holders::queued_by,
        naming::{REQUEST_LASTS, run_name, run_number, supersedes},
    },
    machine::{Reason, RunState},
    names::{HOLD_ANNOTATION, HOLD_UNTIL_ANNOTATION, MAX_RUN_BYTES, MAX_UNFINISHED_RUNS},
    policy::Policy,
    queue::run_status::{superseded_message, waiting_message},
    time::Time,
};

/// How many requests a run remembers, for the denials that are still looking for it.
const REMEMBERED_REQUESTS: usize = 64;
/// A successor that was announced longer ago than this is announced again before it is made.
const ANNOUNCEMENT_LASTS: TimeDelta = TimeDelta::seconds(10);

/// A denied update that may be queued.
#[derive(Clone)]
pub struct Request {
    /// The same for every entry that the request reaches.
    pub id: String,
    pub target: Target,
    pub author: Author,
    pub step: Step,
    /// The whole object that the request was sent against.
    pub old: Value,
    pub shape: Arc<Shape>,
    /// The windows that hold it.
    pub windows: Vec<Arc<Policy>>,
    /// If it is a `kubectl rollout undo`: what tells it from others.
    pub undo: Option<String>,
    /// What its author's queued releases do to the target before this request ships.
    pub follows: Vec<Step>,
}

/// The runs of the request's target, read from the API server.
pub struct StoredRuns {
    /// The signed ones among [`names_to_read`] and those from [`first_number`] on. A run can change until another is
    /// built on it, so all the others must be read after the newest.
    pub runs: Vec<MaintenanceRun>,
    /// The first number that no run has.
    pub free_number: u64,
}

#[derive(Debug)]
pub enum Next {
    /// Write this to the run with that index, and ask again.
    Update(usize, RunUpdate),
    /// Sign and create this run, or replace the one with its UID. Then the change is queued.
    Store(Box<MaintenanceRun>),
    /// The run with this index holds the change already.
    Queued(usize),
    /// The request has withdrawn the run with this index, and is not queued itself.
    Withdrew(usize),
    TooLarge,
    TooMany,
}

/// A run of `author`'s that holds nothing yet.
pub fn new_run(name: &str, kind: RunKind, target: &Target, author: &Author, now: Time) -> MaintenanceRun {
    let (target, author) = (target.clone(), author.clone());
    let spec = RunSpec { kind, target, author, queued_at: now, requested_at: now, ..RunSpec::default() };
    let mut run = MaintenanceRun::new(name, spec);
    run.metadata.namespace = Some(run.spec.target.home().to_owned());
    run
}

/// Notes that these windows have held the run.
pub fn add_windows<'a>(spec: &mut RunSpec, windows: impl IntoIterator<Item = &'a Arc<Policy>>) {
    for policy in windows {
        spec.windows.push(policy.name.clone());
        spec.window_uids.push(policy.uid.clone());
    }
    for list in [&mut spec.windows, &mut spec.window_uids] {
        list.sort();
        list.dedup();
    }
}

/// The index may be behind, so runs are read from this number on until a name is free. The name of a deleted run is
/// skipped, since its marks are still being removed.
pub fn first_number(index: &Index, target: &Target) -> u64 {
    let known = index.runs.of(target).iter();
    let numbers = known.filter_map(|entry| run_number(&entry.run)?.checked_add(entry.deleted_at.is_some().into()));
    numbers.max().unwrap_or(1)
}

/// The other runs that matter to the request.
pub fn names_to_read(index: &Index, request: &Request, first: u64) -> Vec<String> {
    let earlier = index.runs.stored_for(&request.target).filter(|run| run_number(run) < Some(first));
    earlier.filter(|run| matters(run, request)).map(|run| run.name().to_owned()).collect()
}

fn matters(run: &MaintenanceRun, request: &Request) -> bool {
    let is_unfinished = run.spec.kind.mode() != Mode::Blocked && run.progress().outcome.is_none();
    let is_undone = request.undo.as_ref().is_some_and(|undo| undone_at(run, undo).is_some());
    is_unfinished || is_undone || overtakes(run, request)
}

/// What reading would find, if the index knows of no run that matters and the request would make a new one. If the index
/// is behind, that run's name is taken, and the next try reads.
pub fn presumed_runs(index: &Index, request: &Request, now: Time) -> Option<StoredRuns> {
    let known = index.runs.of(&request.target).iter().filter_map(|entry| run_number(&entry.run));
    let stored = StoredRuns { runs: Vec::new(), free_number: known.max().unwrap_or(0).checked_add(1)? };
    let is_alone = !index.runs.stored_for(&request.target).any(|run| matters(run, request));
    (is_alone && matches!(next(request, &stored, index, now), Next::Store(_))).then_some(stored)
}

/// The next thing to do for `request`.
pub fn next(request: &Request, stored: &StoredRuns, index: &Index, now: Time) -> Next {
    let mut own_runs: Vec<(usize, &MaintenanceRun)> = stored.runs.iter().enumerate().collect();
    own_runs.retain(|(_, run)| run.spec.target.uid == request.target.uid);
    own_runs.sort_by_key(|(_, run)| run_number(run));
    let queued: Vec<_> = own_runs.iter().copied().filter(|(_, run)| run.state() == RunState::Queued).collect();
    for (at, run) in &queued {
        if let Some((_, newer)) = own_runs.iter().find(|(_, newer)| supersedes(newer, run)) {
            return Next::Update(*at, superseded(run, newer, now));
        }
        if let Some(withdrawal) = withdrawal::by_stored_version(run, &request.old, &request.shape) {
            return Next::Update(*at, withdrawal.update(run));
        }
    }
    if let Some(next) = request.undo.as_ref().and_then(|undo| for_undo(request, undo, &own_runs, &queued, now)) {
        return next;
    }

    // A restart and another author's release both happen, so neither takes the other's place.
    let is_restart = only_restarts(std::slice::from_ref(&request.step));
    let rival = queued.iter().copied().rfind(|(_, run)| only_restarts(&run.spec.steps) == is_restart);
    let can_join = |(_, run): &(usize, &MaintenanceRun)| is_open_to(run, request, index, now);
    // A manifest can be taken back without a restart being, so they share no run either.
    let has_manifest = |run: &MaintenanceRun| request.step.is_whole() || run.spec.steps.iter().any(Step::is_whole);
    let last = queued.last().copied().filter(|(_, run)| (is_restart || rival.is_none()) && !has_manifest(run));
    let joined = rival.filter(can_join).or(last.filter(can_join));
    // An edit says nothing of the fields that it leaves, so it comes on top of what it cannot join.
    let is_replaced = |(_, run): &(usize, &MaintenanceRun)| {
        request.step.is_whole() || rewrites(&request.step, &run.spec.steps, &request.shape)
    };
    let rival = rival.filter(is_replaced);

    // A run whose attempt came to nothing waits again, with the runs that were built on it behind it.
    let own_number = joined.or(rival).map_or(Some(stored.free_number), |(_, run)| run_number(run));
    let waits_ahead = |run: &MaintenanceRun| {
        run.state() == RunState::Queued && run_number(run) < own_number && !only_restarts(&run.spec.steps)
    };
    let earlier = own_runs.iter().filter(|(_, run)| overtakes(run, request) || waits_ahead(run));
    let earlier: Vec<Step> =
        earlier.flat_map(|(_, run)| run.spec.steps.clone()).chain(request.follows.clone()).collect();
    let step = rebase(request.step.clone(), &request.old, &earlier, &request.shape);
    let Some((at, run)) = joined else {
        let ahead = queued.iter().rfind(|(_, run)| waits_ahead(run) && !is_restart);
        if rival.is_none() && ahead.is_some() && index.runs.unfinished_in(request.target.home()) >= MAX_UNFINISHED_RUNS
        {
            return Next::TooMany;
        }
        let note = |(_, run): &(usize, &MaintenanceRun)| {
            format!("It ships after run {} by {}.", run.name(), run.spec.author.username)
        };
        let new = Folded { steps: vec![step], notes: Vec::from_iter(ahead.map(note)) };
        return start(request, new, rival, stored.free_number, index, now);
    };
    let base = replay(&earlier, &request.old, &request.shape).ok().filter(|_| step != request.step);
    let mut folded = add_request(&run.spec.steps, step, base.as_ref().unwrap_or(&request.old), &request.shape);
    if run.progress().attempts == 0 || folded.steps == run.spec.steps {
        return join(request, folded, at, run, now);
    }
    // Another replica may be about to store a run that builds on this one, so this one must not change any more.
    folded.notes.push(format!("What run {} held is carried over.", run.name()));
    start(request, folded, Some((at, run)), stored.free_number, index, now)
}

/// kubectl works an undo out from the live object, so it asks for the revision before the live one. What its author
/// takes back, though, is the queued change.
fn for_undo(
    request: &Request,
    undo: &str,
    all: &[(usize, &MaintenanceRun)],
    queued: &[(usize, &MaintenanceRun)],
    now: Time,
) -> Option<Next> {
    // The API server may try a request twice, and an undo must not undo itself.
    let is_recent = |at: Time| now - at < REQUEST_LASTS;
    if let Some((at, _)) = all.iter().find(|(_, run)| undone_at(run, undo).is_some_and(is_recent)) {
        return Some(Next::Withdrew(*at));
    }
    let undoable = queued.iter().filter(|(_, run)| changes_template(&run.spec.steps));
    let (at, run) = undoable.max_by_key(|(_, run)| !only_restarts(&run.spec.steps))?;
    let is_retry = run.spec.requests.iter().any(|id| id == undo) && is_recent(run.spec.requested_at);
    (!is_retry).then(|| Next::Update(*at, withdrawal::undo_update(run, &request.author.username, undo, now)))
}

/// Whether `run` has been or is being written later than the request was read. Nothing builds on a direct change that
/// has not been seen to land, since nobody sends that again if it is refused.
fn overtakes(run: &MaintenanceRun, request: &Request) -> bool {
    match &run.progress().applied_version {
        Some(applied) => precedes(seen_version(request), applied),
        None if run.spec.kind.mode() == Mode::Direct => false,
        None => run.state() == RunState::Running && receipt(&request.old) != Some(run.uid()),
    }
}

fn seen_version(request: &Request) -> &str {
    request.old["metadata"]["resourceVersion"].as_str().unwrap_or_default()
}

/// Steps fold only if they are one user's and speak one version of the API, and only into a run that can still start.
fn is_open_to(run: &MaintenanceRun, request: &Request, index: &Index, now: Time) -> bool {
    let (author, user) = (&run.spec.author, &request.author);
    let windows = run.spec.windows.iter().filter_map(|name| index.windows.catalog().get(name));
    let mut own_windows = windows.filter(|policy| queued_by(run, policy));
    author.username == user.username
        && author.uid == user.uid
        && run.spec.target.version == request.target.version
        && own_windows.any(|policy| now < run.spec.requested_at + policy.pace.expire_after)
}

fn join(request: &Request, folded: Folded, at: usize, run: &MaintenanceRun, now: Time) -> Next {
    let mut joined = run.clone();
    if folded.steps != run.spec.steps {
        joined.spec.steps = folded.steps;
        joined.spec.notes = folded.notes;
    } else if !folded.notes.iter().all(|note| run.spec.notes.contains(note)) {
        // The first note names what was dropped, if anything was, and this may be a retry of the request that dropped it.
        joined.spec.notes.truncate(1);
        joined.spec.notes.extend(folded.notes);
        joined.spec.notes.dedup();
    } else if run.spec.requests.contains(&request.id) {
        return Next::Queued(at);
    }
    record_request(&mut joined.spec, request, now);
    // A change that the run holds already is queued, whatever the limit says.
    if joined.spec.steps == run.spec.steps || fits(&joined.spec) {
        Next::Store(Box::new(joined))
    } else {
        Next::TooLarge
    }
}

fn start(
    request: &Request,
    folded: Folded,
    rival: Option<(usize, &MaintenanceRun)>,
    number: u64,
    index: &Index,
    now: Time,
) -> Next {
    let name = run_name(&request.target, number);
    let mut run = new_run(&name, RunKind::Change, &request.target, &request.author, now);
    (run.spec.steps, run.spec.notes) = (folded.steps, folded.notes);
    record_request(&mut run.spec, request, now);
    if !fits(&run.spec) {
        return Next::TooLarge;
    }
    let Some((at, rival)) = rival else {
        return if is_full(index, &request.target) { Next::TooMany } else { Next::Store(Box::new(run)) };
    };
    // The rival is told first. That write and the start of its attempt exclude each other, so a run that a denial
    // calls superseded never ships. If no successor comes after all, the controller lets the rival go on.
    let is_announced = |successor: &Successor| successor.run == name && now - successor.at < ANNOUNCEMENT_LASTS;
    if !rival.progress().successor.as_ref().is_some_and(is_announced) {
        return Next::Update(
            at,
            status_update(rival, |status| status.successor = Some(Successor { run: name, at: now })),
        );
    }
    inherit_hold(&mut run, rival, now);
    run.spec.replaces = Some(Replaced { run: rival.name().to_owned(), author: rival.spec.author.username.clone() });
    Next::Store(Box::new(run))
}

/// Sending a change again must not get it past a hold.
pub(super) fn inherit_hold(run: &mut MaintenanceRun, replaced: &MaintenanceRun, now: Time) {
    let annotations = replaced.metadata.annotations.iter().flatten();
    let hold = annotations.filter(|(name, _)| [HOLD_ANNOTATION, HOLD_UNTIL_ANNOTATION].contains(&name.as_str()));
    run.metadata.annotations =
        replaced.hold(now).map(|_| hold.map(|(name, value)| (name.clone(), value.clone())).collect());
}

fn record_request(spec: &mut RunSpec, request: &Request, now: Time) {
    spec.summary = summarize(&spec.steps, &request.shape);
    spec.author = request.author.clone();
    spec.target = request.target.clone();
    spec.requested_at = now;
    spec.seen_version = seen_version(request).to_owned();
    add_windows(spec, &request.windows);
    spec.requests.splice(..0, [request.id.clone()].into_iter().chain(request.undo.clone()));
    spec.requests.truncate(REMEMBERED_REQUESTS);
}

/// Whether a run, or a part of one, is small enough to be stored.
pub fn fits(part: &impl serde::Serialize) -> bool {
    serde_json::to_vec(part).is_ok_and(|json| json.len() <= MAX_RUN_BYTES)
}

/// Whether the target's namespace has no room for another run. The target's own runs do not count against it.
pub fn is_full(index: &Index, target: &Target) -> bool {
    let own = index.runs.stored_for(target).filter(|run| run.progress().outcome.is_none());
    index.runs.unfinished_in(target.home()) - own.count() >= MAX_UNFINISHED_RUNS
}

/// Whether the target must be marked before the denial returns. A pipeline can apply the old manifest again within
/// milliseconds, and kubectl sends that only if the marks are there.
pub fn marks_at_once(run: &MaintenanceRun) -> bool {
    run.spec.steps.iter().any(|step| step.method != Method::Edit)
}

/// The first status of a run that has just been made. `marked` is its target, if that has been marked.
pub fn first_status(run: &MaintenanceRun, marked: Option<&Value>) -> RunUpdate {
    status_update(run, |status| {
        status.message = waiting_message(run);
        if let Some(marked) = marked.filter(|marked| is_marked(marked)) {
            status.marked = run.metadata.generation;
            status.marked_version = marked["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
            status.nudged = is_nudged(marked);
        }
    })
}

/// Ends `run`, whose place `newer` has taken.
pub fn superseded(run: &MaintenanceRun, newer: &MaintenanceRun, now: Time) -> RunUpdate {
    status_update(run, |status| {
        status.reason = Some(Reason::LaterChange);
        status.finish(RunState::Superseded, superseded_message(newer), now);
    })
}
