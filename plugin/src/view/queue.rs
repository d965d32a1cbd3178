//! Runs in the order in which they will start, each with its expected start.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

pub use maint_core::queue::schedule::forecast::Start;
use maint_core::{
    api::{Awaited, HelmUpgrade, Labels, MaintenanceOverride, MaintenanceRun, Mode, PodProblem, Wake},
    index::{
        holders::{guards_of, holders},
        naming::position,
    },
    machine::RunState,
    policy::{Catalog, Guard, Policy},
    queue::schedule::{
        forecast::{QueuedRun, forecast, last_rollout, misses_next_opening},
        readiness::{WaitReason, gate_wait, hold_wait, planned_wait, window_wait},
        reason::reason,
        shared_forecast::shared_start,
    },
    time::{Time, rfc3339},
};
use serde::{Serialize, Serializer};

use super::{
    Window, catalog,
    release::ObjectRecord,
    window::{index, without_namespace_selectors},
};

/// By the namespace's name.
pub type NamespaceLabels = BTreeMap<String, Labels>;

#[derive(Debug)]
pub struct Run {
    pub stored: MaintenanceRun,
    pub state: RunState,
    /// Those that hold a queued run now; for any other, those that held its change.
    pub windows: Vec<String>,
    /// For a queued run that some window still holds.
    pub start: Option<Start>,
    /// One CamelCase word for why it is in its state.
    pub reason: &'static str,
    /// Why a queued run does not start now.
    pub wait: Option<WaitReason>,
    /// Whether it will not fit the next opening of its windows.
    pub is_late: bool,
}

/// Tells which windows hold a run now. They need not be the ones that queued it.
pub struct Holders<'a> {
    exact: Catalog,
    widened: Catalog,
    namespaces: &'a NamespaceLabels,
}

impl<'a> Holders<'a> {
    pub fn new(windows: &[Window], namespaces: &'a NamespaceLabels) -> Self {
        Self { exact: catalog(windows), widened: catalog(&without_namespace_selectors(windows)), namespaces }
    }

    pub fn of(&self, run: &MaintenanceRun) -> Vec<Arc<Policy>> {
        let guards = match self.namespaces.get(run.spec.target.home()) {
            Some(labels) => guards_of(&self.exact, run, labels),
            None => self.guards_without_labels(run),
        };
        holders(run, guards)
    }

    /// A window that selects namespaces is taken to guard the run if it did so when the run was queued.
    fn guards_without_labels(&self, run: &MaintenanceRun) -> Vec<Guard> {
        let mut guards = guards_of(&self.widened, run, &Labels::new());
        guards.retain(|guard| {
            let selects = self.exact.get(&guard.policy.name).is_some_and(|policy| policy.scope.selects_namespaces());
            !selects || run.spec.target.namespace.is_none() || run.spec.windows.contains(&guard.policy.name)
        });
        guards
    }
}

/// Running, queued and blocked runs, and then finished ones, the latest first.
pub fn queue(
    mut stored: Vec<MaintenanceRun>,
    windows: &[Window],
    namespaces: &NamespaceLabels,
    overrides: &[MaintenanceOverride],
    now: Time,
) -> Vec<Run> {
    stored.sort_by_cached_key(|run| (position(run), run.key()));
    let mut forecasts = forecasts(&stored, windows, namespaces, overrides, now);
    let view = |stored: MaintenanceRun| {
        let state = stored.state();
        match forecasts.remove(&stored.key()) {
            Some(Forecast { windows, start, wait, is_late }) => Run {
                reason: reason(&stored, wait.as_ref()),
                stored,
                state,
                windows,
                start: Some(start),
                wait,
                is_late,
            },
            None => {
                let reason = reason(&stored, Some(&WaitReason::NoWindow));
                Run {
                    windows: stored.spec.windows.clone(),
                    stored,
                    state,
                    start: None,
                    reason,
                    wait: None,
                    is_late: false,
                }
            }
        }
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

struct Forecast {
    windows: Vec<String>,
    start: Start,
    wait: Option<WaitReason>,
    is_late: bool,
}

/// For each queued run that is held, by the run's key.
fn forecasts(
    runs: &[MaintenanceRun],
    windows: &[Window],
    namespaces: &NamespaceLabels,
    overrides: &[MaintenanceOverride],
    now: Time,
) -> HashMap<String, Forecast> {
    let holders = Holders::new(windows, namespaces);
    let pacing: HashMap<&str, _> = windows.iter().map(|window| (window.name(), window.stored.pacing())).collect();
    let queued = runs.iter().filter(|run| run.state() == RunState::Queued);
    let mut succeeded: HashMap<String, Vec<&MaintenanceRun>> = HashMap::new();
    for run in runs.iter().filter(|run| run.state() == RunState::Succeeded) {
        succeeded.entry(run.spec.target.key()).or_default().push(run);
    }
    let rollout = |run: &MaintenanceRun| last_rollout(succeeded.get(&run.spec.target.key())?.iter().copied());
    let index = index(windows, &[], &[]);
    let queued = queued.map(|run| QueuedRun { rollout: rollout(run), ..QueuedRun::new(&index, run, holders.of(run)) });
    let shown: HashMap<&str, &Window> = windows.iter().map(|window| (window.name(), window)).collect();
    let held: Vec<QueuedRun> = queued.filter(|queued| !queued.windows.is_empty()).collect();
    let starts = forecast(&held, &holders.exact, &pacing, overrides, now);
    let mut visible: HashMap<&str, usize> = HashMap::new();
    held.iter().flat_map(|queued| &queued.windows).for_each(|policy| *visible.entry(&policy.name).or_default() += 1);
    let describe = |(QueuedRun { run, windows, halted_in, .. }, start): (&QueuedRun, Start)| {
        let naming_it: Vec<_> = overrides.iter().filter(|found| found.releases(run)).cloned().map(Arc::new).collect();
        let objects = |policy: &Arc<Policy>| {
            window_wait(policy, pacing.get(policy.name.as_str())?, halted_in.contains(&policy.name), &naming_it, now)
        };
        // Whoever cannot see every run goes by what the controller has worked out.
        let hides_runs = |window: &&&Window| {
            window.is_observed() && (window.queued() > visible[window.name()] || start == Start::AfterRelease)
        };
        let hiding = windows.iter().filter_map(|policy| shown.get(policy.name.as_str())).filter(hides_runs);
        let shared = hiding.filter_map(|window| shared_start(&window.stored, run)).max();
        let start = match start {
            Start::At(_) if naming_it.is_empty() => shared.map_or(start, |it| it.max(start)),
            Start::AfterRelease => shared.unwrap_or(start),
            _ => start,
        };
        let gate = |policy: &Policy| shown.get(policy.name.as_str())?.gate_objections(Some(run)).next();
        let wait = hold_wait(run, now)
            .or_else(|| planned_wait(run, &run.awaited(), now))
            .or_else(|| windows.iter().find_map(objects));
        let wait = wait.or_else(|| gate_wait(windows, &naming_it, now, gate));
        let has_own_time = run.waits().is_some_and(|waits| waits.not_before > Some(now) || !waits.soak().is_zero());
        let is_put_off = (run.hold(now).is_some() || has_own_time) && start != Start::Expires;
        let is_late = naming_it.is_empty() && !is_put_off && misses_next_opening(windows, &holders.exact, start, now);
        (
            run.key(),
            Forecast { windows: windows.iter().map(|policy| policy.name.clone()).collect(), start, wait, is_late },
        )
    };
    held.iter().zip(starts).map(describe).collect()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    namespace: &'a str,
    name: &'a str,
    state: RunState,
    reason: &'a str,
    rolled_back: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'a PodProblem>,
    target: TargetRecord<'a>,
    author: &'a str,
    started_at: Option<String>,
    finished_at: Option<String>,
    queued_at: String,
    earliest_start: Option<String>,
    mode: Mode,
    windows: &'a [String],
    summary: &'a str,
    /// For a sync.
    #[serde(skip_serializing_if = "str::is_empty")]
    commit: &'a str,
    message: Option<&'a str>,
    /// Where the target is, if it is a tool's object that is woken when the run has its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    wake: Option<&'a Wake>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_before: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<Awaited>,
    #[serde(skip_serializing_if = "Option::is_none")]
    helm: Option<&'a HelmUpgrade>,
    /// Those of a release.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    objects: Vec<ObjectRecord>,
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
            reason: self.reason,
            rolled_back: status.rolled_back,
            cause: status.cause.as_ref(),
            target: TargetRecord { kind: &spec.target.kind, name: &spec.target.name },
            author: &spec.author.username,
            started_at: status.started_at.map(rfc3339),
            finished_at: status.finished_at.map(rfc3339),
            queued_at: rfc3339(spec.queued_at),
            earliest_start: if let Some(Start::At(time)) = self.start { Some(rfc3339(time)) } else { None },
            mode: spec.kind.mode(),
            windows: &self.windows,
            summary: &spec.summary,
            commit: &status.tool.commit,
            message: Some(status.message.as_str()).filter(|message| !message.is_empty()).or(spec.kind.not_queued()),
            objects: ObjectRecord::of_run(&self.stored),
            wake: spec.kind.wake(),
            not_before: self.stored.waits().and_then(|waits| waits.not_before).map(rfc3339),
            after: self.stored.awaited(),
            helm: self.stored.helm_upgrade(),
        };
        record.serialize(serializer)
    }
}
