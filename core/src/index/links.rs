//! Releases that wait for others: how far the other has come, going by its runs alone.

use std::collections::HashSet;

use chrono::TimeDelta;

use crate::{
    api::{Awaited, Link, MaintenanceRun, Target, Waits},
    index::{
        Index,
        naming::{release_target, run_number},
    },
    machine::{Reason, RunState},
    time::Time,
};
/// A run that is withdrawn or turned back hands its links on to one that is sent within this time.
const SENT_AGAIN_WITHIN: TimeDelta = TimeDelta::seconds(30);
/// A longer chain is not searched for a circle.
const MOST_FOLLOWED: usize = 200;

/// Where a link stands. It says nothing of the other run but how that has ended.
#[derive(Debug, PartialEq)]
enum LinkState {
    Pending,
    Succeeded(Time),
    Broken(String),
}

/// The runs that have carried `link`, in order, and then those that came later.
fn carriers<'a>(
    link: &Link,
    soak: TimeDelta,
    runs: impl Iterator<Item = &'a MaintenanceRun>,
) -> [Vec<&'a MaintenanceRun>; 2] {
    let mut runs: Vec<_> = runs.filter(|run| run_number(run) >= Some(link.number)).collect();
    runs.sort_by_key(|run| run_number(run));
    let (mut chain, mut later): (Vec<&MaintenanceRun>, _) = Default::default();
    for run in runs {
        let status = run.progress();
        // One that its first dry run has refused took nobody's place.
        let is_void = status.reason == Some(Reason::Refused) && status.rehearsed.is_none();
        let takes_over = match chain.last() {
            None => run_number(run) == Some(link.number),
            Some(last) => {
                !is_void
                    && run.undoes().is_none()
                    && hands_on_until(last, soak).is_some_and(|end| run.spec.requested_at <= end)
            }
        };
        if takes_over { &mut chain } else { &mut later }.push(run);
    }
    [chain, later]
}

/// Until when a run that is sent takes the link over from `run`. What is replaced during its soak has not soaked.
fn hands_on_until(run: &MaintenanceRun, soak: TimeDelta) -> Option<Time> {
    if run.progress().outcome == Some(RunState::Succeeded) {
        return Some(run.progress().finished_at? + soak).filter(|_| !soak.is_zero());
    }
    let has_made_way =
        matches!(run.progress().reason?, Reason::LaterChange | Reason::TakenBack) || run.was_turned_back();
    Some(run.progress().finished_at? + SENT_AGAIN_WITHIN).filter(|_| has_made_way)
}

/// `sent` is when the link was made.
fn link_state(index: &Index, link: &Link, soak: TimeDelta, sent: Time, now: Time) -> LinkState {
    let [chain, later] = carriers(link, soak, runs_of(index, link));
    let Some(run) = chain.last() else {
        return if now < sent + SENT_AGAIN_WITHIN {
            LinkState::Pending
        } else {
            LinkState::Broken("its run has been deleted".into())
        };
    };
    let undos = || later.iter().filter(|other| chain.iter().any(|run| other.undoes() == Some(run.name())));
    match run.progress().outcome.zip(run.progress().finished_at) {
        _ if run.undoes().is_some() => LinkState::Broken("it has been undone".into()),
        None => LinkState::Pending,
        Some(_) if undos().any(|undo| undo.facts().written) => LinkState::Broken("it has been undone".into()),
        Some(_) if undos().any(|undo| undo.progress().outcome.is_none()) => LinkState::Pending,
        Some((RunState::Succeeded, at)) => LinkState::Succeeded(at),
        Some(_) if hands_on_until(run, soak).is_some_and(|end| now < end) => LinkState::Pending,
        Some((outcome, _)) => LinkState::Broken(format!("its run ended {outcome}")),
    }
}

/// The link to the latest of `runs`, which are those of one release.
pub fn link_to_latest<'a>(runs: impl Iterator<Item = &'a MaintenanceRun>) -> Option<Link> {
    let run = runs.filter(|run| !run.was_turned_back()).max_by_key(|run| run_number(run))?;
    Some(Link {
        namespace: run.spec.target.home().to_owned(),
        release: run.spec.target.name.clone(),
        number: run_number(run)?,
    })
}

fn runs_of<'a>(index: &'a Index, link: &Link) -> impl Iterator<Item = &'a MaintenanceRun> + use<'a> {
    let all = index.runs.of(&release_target(&link.namespace, &link.release));
    all.iter().filter(|entry| entry.is_signed).map(|entry| &entry.run)
}

/// Each link of `run`, with its soak.
fn links_of(run: &MaintenanceRun) -> impl Iterator<Item = (&Link, TimeDelta)> {
    run.waits().into_iter().flat_map(|waits| waits.after.iter().map(|link| (link, waits.soak())))
}

/// The first link of `waits` by which the release `own` would come to wait for itself.
pub fn circle<'a>(index: &Index, own: &Target, waits: &'a Waits) -> Option<&'a Link> {
    waits.after.iter().find(|first| {
        let mut ahead = vec![(*first, waits.soak())];
        let mut seen = HashSet::new();
        while let Some((link, soak)) = ahead.pop().filter(|_| seen.len() < MOST_FOLLOWED) {
            let [chain, _] = carriers(link, soak, runs_of(index, link));
            let Some(run) = chain.last().copied().filter(|run| run.state() == RunState::Queued) else { continue };
            if run.spec.target.key() == own.key() {
                return true;
            }
            if seen.insert(run.uid()) {
                ahead.extend(links_of(run));
            }
        }
        false
    })
}

/// How far each link of the queued `run` has come, or why it must never start.
pub fn awaited(index: &Index, run: &MaintenanceRun, now: Time) -> Result<Vec<Awaited>, String> {
    let Some(waits) = run.waits() else { return Ok(Vec::new()) };
    let broken = |link: &Link, why: &str| format!("it was to follow release {}, and {why}", link.key());
    if let Some(link) = circle(index, &run.spec.target, waits) {
        return Err(broken(link, "that waits for this one"));
    }
    let judge = |link: &Link| match link_state(index, link, waits.soak(), run.spec.requested_at, now) {
        LinkState::Pending => Ok(Awaited::pending(link)),
        LinkState::Succeeded(at) => Ok(Awaited { release: link.key(), ready_at: Some(at + waits.soak()) }),
        LinkState::Broken(why) => Err(broken(link, &why)),
    };
    waits.after.iter().map(judge).collect()
}

/// The UIDs of the runs that must be kept, because unfinished ones go by them.
pub fn linked_runs(index: &Index) -> HashSet<&str> {
    let links = index.runs.unfinished().filter(|entry| entry.is_signed).flat_map(|entry| links_of(&entry.run));
    let needed = |(link, soak)| {
        let [chain, _] = carriers(link, soak, runs_of(index, link));
        chain
    };
    links.flat_map(needed).map(MaintenanceRun::uid).collect()
}
