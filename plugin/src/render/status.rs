//! The status screen.

use std::collections::BTreeMap;

use chrono::{SubsecRound, TimeDelta};
use maint_core::{
    api::MaintenanceOverride,
    machine::RunState,
    names::SYSTEM_NAMESPACE,
    policy::WhenClosed,
    text::{shorten, some_of},
};

use super::{Line, Page, Reader, Tone, runs, team, unattended, windows};
use crate::{
    phrases::count,
    view::{Controller, Run, Status, Window, overrides::lacking_approvals},
};

/// With more windows than this, each gets a row in a table.
const MOST_BLOCKS: usize = 3;
const MOST_WINDOWS: usize = 20;
const MOST_OVERRIDES: usize = 5;
const MOST_UNFINISHED: usize = 8;
const MOST_FINISHED: usize = 3;
/// Long enough to see in the morning what happened in the night.
const RECENT: TimeDelta = TimeDelta::hours(12);

pub fn page(status: &Status, reader: &Reader) -> Page {
    let mut page = reader.page();
    let clock = reader.show(reader.now.trunc_subsecs(0));
    page.paragraph(
        Line::new(Tone::Faint, "Context ").then(Tone::Strong, &status.context).then(Tone::Faint, format!(", {clock}")),
    );
    health(&mut page, status, reader);
    if let Some(together) = &status.together {
        page.gap();
        team::together(&mut page, together, reader);
    }
    overrides(&mut page, status, reader);
    match status.windows.as_slice() {
        [] if status.together.is_some() => {}
        [] => {
            page.gap();
            windows::none_yet(&mut page, reader);
        }
        few if few.len() <= MOST_BLOCKS => {
            for window in few {
                page.gap();
                windows::block(&mut page, window, effect(status, window, reader), reader);
            }
        }
        _ => many_windows(&mut page, status, reader),
    }
    queue(&mut page, status, reader);
    page
}

/// What a window says counts only while the webhook is there to say it.
fn effect(Status { health, .. }: &Status, window: &Window, reader: &Reader) -> &'static str {
    let is_ignored = health.fail_open.is_some() || window.policy.when_closed == WhenClosed::Warn;
    match (health.registered, health.controller.is_down()) {
        (Some(false), _) => "not enforced",
        (_, true) if is_ignored => "changes pass unchecked",
        (_, true) => "changes fail until the webhook is back",
        (_, false) => windows::effect(window, reader.now),
    }
}

fn health(page: &mut Page, status: &Status, reader: &Reader) {
    let health = &status.health;
    let alarm = |page: &mut Page, lead: &str, text: String| {
        page.gap();
        page.paragraph(Line::new(Tone::Bad, lead).then(Tone::Plain, format!(" {text}")));
    };
    if health.registered == Some(false) {
        alarm(page, "NOT ENFORCED:", "the webhook configuration is missing, so every change is let in.".into());
        return page.push(format!("  To repair it: {}", reader.kubectl.command("maint install")));
    }
    if let Some(reason) = &health.fail_open {
        let text =
            format!("({}): guarded changes pass unchecked until the webhook answers again.", shorten(reason, 200));
        alarm(page, "FAILING OPEN", text);
    }
    if let Controller::Down { since } = health.controller {
        let last =
            since.map_or("it has not reported yet".into(), |since| format!("last seen {} ago", reader.age(since)));
        let effect =
            if health.fail_open.is_some() { "No run starts" } else { "Guarded changes fail, and no run starts" };
        alarm(page, "The webhook is down:", format!("{last}. {effect}."));
        page.push(format!("  To find out why:    {}", reader.kubectl.command("maint doctor")));
        if health.fail_open.is_none() {
            page.push(format!("  To let changes in:  {}", reader.kubectl.command("maint fail-open --reason WHY")));
        }
    }
}

/// `deployment/web in shop`.
pub fn override_scope(granted: &MaintenanceOverride) -> String {
    let namespace = granted.metadata.namespace.as_deref().unwrap_or_default();
    match (&granted.spec.target, &granted.spec.run) {
        (Some(target), _) if namespace == SYSTEM_NAMESPACE => format!("{}/{}", target.kind.to_lowercase(), target.name),
        (Some(target), _) => format!("{}/{} in {namespace}", target.kind.to_lowercase(), target.name),
        (_, Some(run)) => format!("run {run} in {namespace}"),
        _ => format!("namespace {namespace}"),
    }
}

fn overrides(page: &mut Page, status: &Status, reader: &Reader) {
    for (index, (granted, end)) in status.overrides.iter().take(MOST_OVERRIDES).enumerate() {
        if index == 0 {
            page.gap();
        }
        let (scope, until) = (override_scope(granted), reader.zone().show_ahead(*end, reader.now));
        let text =
            format!("{scope}, until {until}, by {}: {}", granted.spec.created_by, shorten(&granted.spec.reason, 200));
        let lacking = match lacking_approvals(granted, &status.windows) {
            0 => String::new(),
            more => format!(" (it waits for {})", count(more, "approval")),
        };
        page.hang(Line::new(Tone::Caution, "OVERRIDE "), text + &lacking);
    }
    if status.overrides.len() > MOST_OVERRIDES {
        let command = reader.kubectl.command("maint override list -A");
        page.push(format!("… and {} more: {command}", status.overrides.len() - MOST_OVERRIDES));
    }
}

fn many_windows(page: &mut Page, status: &Status, reader: &Reader) {
    let mut urgent_first: Vec<_> = status.windows.iter().collect();
    urgent_first.sort_by_cached_key(|window| (window.state(reader.now), std::cmp::Reverse(window.queued())));
    page.gap();
    windows::table(page, urgent_first.into_iter().take(MOST_WINDOWS), reader.now);
    if status.windows.len() > MOST_WINDOWS {
        let command = reader.kubectl.command("maint window list");
        page.push(format!("… and {} more: {command}", status.windows.len() - MOST_WINDOWS));
    }
    page.gap();
    page.push(format!("For one window:     {}", reader.kubectl.command("maint status WINDOW")));
    page.push(format!("For one namespace:  {}", reader.kubectl.command("maint check -n NAMESPACE")));
}

fn queue(page: &mut Page, status: &Status, reader: &Reader) {
    page.gap();
    if let Some(why) = &status.runs_hidden {
        let queued = status.windows.iter().map(|window| window.queued()).max().unwrap_or_default();
        let known =
            if queued == 0 { String::new() } else { format!(" The longest queue has {}.", count(queued, "run")) };
        return page.paragraph(Line::new(Tone::Caution, format!("Runs are not shown: {why}.{known}")));
    }
    let is_recent = |run: &&Run| run.stored.progress().finished_at.is_some_and(|end| reader.now - end < RECENT);
    let unfinished: Vec<&Run> = status.unfinished().collect();
    let mut finished: Vec<&Run> = status.runs.iter().filter(|run| run.state.is_finished()).filter(is_recent).collect();
    let place = status.namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    if unfinished.is_empty() && finished.is_empty() {
        if !status.windows.is_empty() {
            page.paragraph(format!("No run is queued{place}."));
        }
        return;
    }
    let mut totals: BTreeMap<RunState, usize> = BTreeMap::new();
    unfinished.iter().chain(&finished).for_each(|run| *totals.entry(run.state).or_default() += 1);
    let totals: Vec<String> = totals.iter().map(|(state, total)| format!("{total} {state}").to_lowercase()).collect();
    page.paragraph(Line::new(Tone::Strong, format!("Runs{place}: ")).then(Tone::Plain, totals.join(", ")));
    unattended::overflow(page, &unfinished);
    finished.sort_by_key(|run| !matches!(run.state, RunState::Failed | RunState::Conflicted));
    let shown = unfinished.iter().take(MOST_UNFINISHED).chain(finished.iter().take(MOST_FINISHED));
    runs::table(page, shown.copied(), status.namespace.is_none(), reader);
    let hidden = unfinished.get(MOST_UNFINISHED..).unwrap_or_default();
    if !hidden.is_empty() {
        page.paragraph(format!("… and {} more, {}", hidden.len(), by_namespace(hidden)));
    }
    if !hidden.is_empty() || finished.len() > MOST_FINISHED {
        let scope = status.namespace.as_ref().map_or("-A".into(), |namespace| format!("-n {namespace}"));
        page.push(format!("To see all: {}", reader.kubectl.command(format!("maint run list {scope}"))));
    }
}

/// `in shop (12), billing (3) and 4 more`.
fn by_namespace(runs: &[&Run]) -> String {
    let mut totals: BTreeMap<&str, usize> = BTreeMap::new();
    runs.iter().for_each(|run| *totals.entry(run.stored.spec.target.home()).or_default() += 1);
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|(_, total)| std::cmp::Reverse(*total));
    format!("in {}", some_of(totals.iter().map(|(namespace, total)| format!("{namespace} ({total})")), 3))
}
