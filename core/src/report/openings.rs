//! A word to each namespace before an opening, and another after it.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashMap},
};

use chrono::TimeDelta;

use crate::{
    api::{Action, MaintenanceRun, MaintenanceWindow, Mode, Notice, SeenOpening},
    index::{Entry, Index, naming::run_number},
    machine::{Reason, RunState},
    names::COMPONENT,
    policy::Policy,
    queue::schedule::{
        announcements::coming_opening,
        forecast::Start,
        observation::needs_preparing,
        readiness::{hold_wait, planned_wait},
        shared_forecast::expected_starts,
    },
    report::notices::LONGEST_REASON,
    text::{digest, shell_word, shorten, some_of},
    time::{Time, rfc3339},
};
/// A summary that nobody has taken in by then is no longer made.
const SUMMARY_LASTS: TimeDelta = TimeDelta::days(1);
const MOST_NAMED: usize = 10;

type ByNamespace<'a> = BTreeMap<&'a str, Vec<&'a Entry>>;

/// The notices Upcoming and Summary of `window`, each with its receiver. Words are put only to those that are `is_new`,
/// which is asked with the receiver.
pub(super) fn of_window(
    index: &Index,
    (window, policy): (&MaintenanceWindow, &Policy),
    is_new: &impl Fn(&str, &Notice) -> bool,
    now: Time,
) -> Vec<(String, Notice)> {
    let seen = window.status.as_ref().and_then(|status| status.opening);
    let runs = LazyCell::new(|| runs_by_namespace(index, policy));
    let starts = LazyCell::new(|| {
        expected_starts(index, usize::MAX, now).into_iter().map(|(queued, start)| (queued.run.uid(), start)).collect()
    });
    let mut all = Vec::new();
    for subscription in &policy.unattended.subscriptions {
        let mut add = |action: Action, (occasion, time): (Time, Time), namespace: &str, words: &dyn Fn() -> String| {
            let mut notice = Notice {
                id: digest([policy.uid.as_str(), namespace, &format!("{action:?}"), &rfc3339(occasion)]),
                time,
                action,
                actor: COMPONENT.into(),
                namespace: Some(namespace.to_owned()),
                subject: format!("window {}", policy.name),
                reason: String::new(),
                command: format!("kubectl maint run list -n {}", shell_word(namespace)),
            };
            if is_new(&subscription.receiver(), &notice) {
                notice.reason = shorten(&words(), LONGEST_REASON);
            }
            all.push((subscription.receiver(), notice));
        };
        let wanted = |action| {
            let told = subscription.wants(action, None).then(|| runs.iter()).into_iter().flatten();
            told.filter(move |(namespace, _)| subscription.wants(action, Some(namespace)))
        };
        if let Some((opening, before)) = coming_opening(policy, now).zip(subscription.announce_before)
            && opening - before <= now
        {
            let (due, since) = (opening - before, seen.and_then(|seen| seen.until).unwrap_or_default());
            for (namespace, entries) in wanted(Action::Upcoming) {
                let coming: Vec<_> = entries.iter().copied().filter(|entry| is_coming(index, entry, since)).collect();
                if let Some(time) = announced_at(index, &coming, due, now) {
                    add(Action::Upcoming, (due, time), namespace, &|| upcoming(&coming, policy, &starts, now));
                }
            }
        }
        if let Some(SeenOpening { from, until: Some(until) }) = seen
            && now < until + SUMMARY_LASTS
        {
            let took_part = |run: &&MaintenanceRun| {
                run.spec.queued_at < until
                    && !run.was_turned_back()
                    && run.progress().finished_at.is_none_or(|at| from <= at)
            };
            for (namespace, entries) in wanted(Action::Summary) {
                let runs: Vec<_> = entries
                    .iter()
                    .map(|entry| &entry.run)
                    .filter(took_part)
                    .filter_map(|run| Some((fate(run)?, run)))
                    .collect();
                if !runs.is_empty() {
                    add(Action::Summary, (from, until), namespace, &|| {
                        sections(runs.iter().map(|(fate, run)| (*fate, described(run))))
                    });
                }
            }
        }
    }
    all
}

fn runs_by_namespace<'a>(index: &'a Index, policy: &Policy) -> ByNamespace<'a> {
    let mut all = ByNamespace::new();
    let is_own =
        |run: &&MaintenanceRun| run.spec.windows.contains(&policy.name) && run.spec.kind.mode() != Mode::Blocked;
    for entry in index.runs.signed().filter(is_own).filter_map(|run| index.runs.get(run.uid())) {
        all.entry(entry.run.spec.target.home()).or_default().push(entry);
    }
    all.values_mut().for_each(|entries| entries.sort_by_key(|entry| (entry.run.spec.queued_at, entry.run.name())));
    all
}

/// Whether the run waits, or has dropped out of the queue `since` the last closing and has not been sent again.
fn is_coming(index: &Index, entry: &Entry, since: Time) -> bool {
    let (run, status) = (&entry.run, entry.run.progress());
    let is_sent_again = || index.runs.siblings(entry).any(|other| run_number(&other.run) > run_number(run));
    match status.outcome {
        _ if run.facts().written || run.starts_at_once() || entry.deleted_at.is_some() => false,
        None => {
            run.state() == RunState::Queued
                || status.reason.is_some_and(|reason| reason.outcome() == RunState::Conflicted)
        }
        Some(_) => fate(run) == Some(FAILED) && status.finished_at > Some(since) && !is_sent_again(),
    }
}

/// When the dry runs for the announcement that is `due` were over. None until then, and if no run had been queued.
fn announced_at(index: &Index, coming: &[&Entry], due: Time, now: Time) -> Option<Time> {
    let is_awaited = |entry: &&Entry| {
        entry.is_unfinished()
            && entry.run.progress().failures == 0
            && entry.run.spec.requested_at < due
            && needs_preparing(index, entry, now)
    };
    let tried = coming.iter().filter_map(|entry| Some(entry.run.progress().preview.as_ref()?.at));
    let is_ready = coming.iter().any(|entry| entry.run.spec.queued_at < due) && !coming.iter().any(is_awaited);
    is_ready.then(|| tried.fold(due, Time::max))
}

fn upcoming(coming: &[&Entry], policy: &Policy, starts: &HashMap<&str, Start>, now: Time) -> String {
    let outlook = policy.outlook(now);
    let judge = |entry: &&Entry| {
        let (run, status) = (&entry.run, entry.run.progress());
        let problem = status.preview.as_ref().map(|preview| preview.problem.as_str()).filter(|why| !why.is_empty());
        let with = |why: &str| format!("{} ({})", run.spec.target.title(), shorten(why, 200));
        let wait = hold_wait(run, now).or_else(|| planned_wait(run, &run.awaited(), now));
        match (starts.get(run.uid()), problem, wait) {
            _ if run.state().is_finished() => ("Dropped", with(&format!("{}: {}", run.state(), status.message))),
            (_, Some(why), _) => ("Would fail", with(why)),
            (Some(Start::At(at)), ..) if outlook.next_close.is_none_or(|end| *at < end) => {
                ("Will ship", described(run))
            }
            (.., Some(wait)) => ("Will wait", with(&wait.to_string())),
            (Some(Start::AfterResume), ..) => ("Will wait", with("it is halted")),
            _ => ("Will not fit", described(run)),
        }
    };
    let opens = outlook.next_open.map(|at| policy.zone().show_ahead(at, now)).unwrap_or_default();
    format!("It opens {opens}. {}", sections(coming.iter().map(judge)))
}

const FAILED: &str = "Failed";

/// None for a run that somebody has replaced or taken back.
fn fate(run: &MaintenanceRun) -> Option<&'static str> {
    Some(match run.state() {
        RunState::Succeeded => "Shipped",
        RunState::Running => "Still running",
        RunState::Queued => "Still waiting",
        RunState::Expired if run.spec.kind.mode() == Mode::Direct => return None,
        RunState::Failed | RunState::Conflicted | RunState::Expired => FAILED,
        _ if run.progress().reason == Some(Reason::LinkBroken) => FAILED,
        _ => return None,
    })
}

fn described(run: &MaintenanceRun) -> String {
    let detail = if fate(run) == Some(FAILED) { run.progress().message.clone() } else { run.summary() };
    format!("{} ({})", run.spec.target.title(), shorten(&detail, 100))
}

/// `Failed: a, b. Shipped: c.` Each heading has an equal share of the room.
fn sections<'a>(items: impl Iterator<Item = (&'a str, String)>) -> String {
    let mut all: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    items.for_each(|(heading, item)| all.entry(heading).or_default().push(item));
    let room = LONGEST_REASON / all.len().max(1) - 30;
    let section =
        |(heading, items): (&str, Vec<String>)| format!("{heading}: {}.", shorten(&some_of(&items, MOST_NAMED), room));
    all.into_iter().map(section).collect::<Vec<_>>().join(" ")
}
