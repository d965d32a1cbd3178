//! Runs in the order in which they will start, each with its earliest start.

use std::{cmp::Reverse, collections::HashMap};

pub use maint_core::queue::forecast::Start;
use maint_core::{
    machine::RunState,
    queue::{
        forecast::{QueuedRun, forecast},
        position,
    },
    resources::{MaintenanceOverride, MaintenanceRun, Mode},
    time::{Time, rfc3339},
};
use serde::{Serialize, Serializer};

use super::{Window, catalog};

#[derive(Debug)]
pub struct Run {
    pub stored: MaintenanceRun,
    pub state: RunState,
    /// For a queued run.
    pub start: Option<Start>,
}

/// Running, queued and blocked runs, and then finished ones, the latest first.
pub fn queue(
    mut stored: Vec<MaintenanceRun>,
    windows: &[Window],
    overrides: &[MaintenanceOverride],
    now: Time,
) -> Vec<Run> {
    stored.sort_by_cached_key(|run| (position(run), run.key()));
    let mut starts = starts(&stored, windows, overrides, now).into_iter();
    let view = |stored: MaintenanceRun| {
        let state = stored.state();
        let start = if state == RunState::Queued { starts.next() } else { None };
        Run { stored, state, start }
    };
    let mut runs: Vec<Run> = stored.into_iter().map(view).collect();
    runs.sort_by_cached_key(|run| match run.state {
        RunState::Running => (0, None, None),
        RunState::Queued => (1, run.start, None),
        RunState::Blocked => (2, None, None),
        _ => (3, None, Some(Reverse(run.stored.progress().finished_at.unwrap_or(now)))),
    });
    runs
}

/// The earliest start of each queued run.
fn starts(runs: &[MaintenanceRun], windows: &[Window], overrides: &[MaintenanceOverride], now: Time) -> Vec<Start> {
    let catalog = catalog(windows);
    let pacing: HashMap<&str, _> = windows.iter().map(|window| (window.name(), window.stored.pacing())).collect();
    let queued = runs.iter().filter(|run| run.state() == RunState::Queued).map(|run| {
        let windows = run.spec.windows.iter().filter_map(|name| catalog.get(name).cloned()).collect();
        QueuedRun { run, windows }
    });
    forecast(&queued.collect::<Vec<_>>(), &catalog, &pacing, overrides, now)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    namespace: &'a str,
    name: &'a str,
    state: RunState,
    target: TargetRecord<'a>,
    author: &'a str,
    started_at: Option<String>,
    finished_at: Option<String>,
    queued_at: String,
    earliest_start: Option<String>,
    mode: Mode,
    windows: &'a [String],
    summary: &'a str,
    message: Option<&'a str>,
}

#[derive(Serialize)]
struct TargetRecord<'a> {
    kind: &'a str,
    name: &'a str,
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (spec, status) = (&self.stored.spec, self.stored.progress());
        let record = Record {
            namespace: spec.target.home(),
            name: self.stored.name(),
            state: self.state,
            target: TargetRecord { kind: &spec.target.kind, name: &spec.target.name },
            author: &spec.author.username,
            started_at: status.started_at.map(rfc3339),
            finished_at: status.finished_at.map(rfc3339),
            queued_at: rfc3339(spec.queued_at),
            earliest_start: if let Some(Start::At(time)) = self.start { Some(rfc3339(time)) } else { None },
            mode: spec.mode,
            windows: &spec.windows,
            summary: &spec.summary,
            message: Some(status.message.as_str()).filter(|message| !message.is_empty()).or(spec.not_queued.as_deref()),
        };
        record.serialize(serializer)
    }
}
