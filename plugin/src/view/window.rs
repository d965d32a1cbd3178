//! A stored window together with its reading.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use kube::ResourceExt;
use maint_core::{
    api::{
        AlertmanagerGate, CAN_NOTIFY, CAN_REPLAY, ENFORCED, GATES_REACHABLE, GateStatus, MaintenanceOverride,
        MaintenanceRecord, MaintenanceRun, MaintenanceWindow, RESOURCES_FOUND, Span, Tool, WindowSpec, pacing::Failure,
        split_window_key,
    },
    index::{Entry, Index, gates::shown_objection},
    machine::{WINDOW, WindowFacts, WindowState},
    policy::{Catalog, Policy},
    schedule::{Interval, next_admission},
    text::shell_word,
    time::{Moment, Time, rfc3339},
};
use serde::Serialize;

const GITOPS_MANAGERS: [&str; 4] = ["argocd-controller", "kustomize-controller", "helm-controller", "helm"];

#[derive(Clone, Debug)]
pub struct Window {
    pub stored: MaintenanceWindow,
    pub policy: Arc<Policy>,
    /// False once it is known that the user may not edit it.
    pub may_resume: bool,
    /// The same for the first namespace that it has halted.
    pub may_resume_namespace: bool,
    /// Those that have been asked for, and that the user may read.
    pub records: Vec<MaintenanceRecord>,
}

/// One stretch of one freeze.
#[derive(Debug, PartialEq)]
pub struct Freeze {
    /// Its place in `spec.freezes`.
    pub index: usize,
    /// No earlier than the time of asking.
    pub start: Time,
    /// None if it lasts until somebody lifts it.
    pub stop: Option<Time>,
    pub reason: Option<String>,
    /// False if it repeats.
    pub dated: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowRecord<'a> {
    name: &'a str,
    state: WindowState,
    open: bool,
    next_open: Option<String>,
    next_close: Option<String>,
    time_zone: &'a str,
    when_closed: String,
    queued: usize,
    freeze_reasons: Vec<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    frozen_by: BTreeSet<String>,
    problems: Vec<String>,
}

impl From<MaintenanceWindow> for Window {
    fn from(mut stored: MaintenanceWindow) -> Self {
        stored.spec = stored.spec.with_kept_freezes();
        Self {
            policy: Arc::new(Policy::read(&stored)),
            stored,
            may_resume: true,
            may_resume_namespace: true,
            records: Vec::new(),
        }
    }
}

pub fn catalog(windows: &[Window]) -> Catalog {
    Catalog::new(windows.iter().map(|window| window.policy.clone()))
}

/// What the webhook knows, as far as the user can read it.
pub fn index(windows: &[Window], overrides: &[MaintenanceOverride], runs: &[MaintenanceRun]) -> Index {
    let mut index = Index::default();
    for window in windows {
        index.windows.put(window.stored.clone(), window.policy.clone(), true);
        window.records.iter().for_each(|record| index.records.put(record.clone(), true));
        let condition = window.stored.condition(CAN_REPLAY);
        index.replay_blocker = index.replay_blocker.or(condition.and_then(|condition| condition.reason.parse().ok()));
    }
    index.windows.publish();
    for found in overrides {
        index.put_override(format!("{}/{}", found.namespace().unwrap_or_default(), found.name_any()), found.clone());
    }
    for run in runs {
        let entry = Entry::new(run.clone(), true, index.windows.catalog());
        index.runs.put(entry, true, Time::default());
    }
    index
}

/// The windows as they apply to a namespace whose labels are unknown: any selector may pick it.
pub fn without_namespace_selectors(windows: &[Window]) -> Vec<Window> {
    let widened = |window: &Window| {
        let mut window = window.clone();
        if window.policy.scope.selects_namespaces() && window.policy.problems.is_empty() {
            window.stored.spec.matches.namespace_selector = Default::default();
            window.policy = Arc::new(Policy::read(&window.stored));
        }
        window
    };
    windows.iter().map(widened).collect()
}

fn is_dated(span: &Span) -> bool {
    span.days.is_empty() && span.start.is_none() && span.cron.is_none()
}

impl Window {
    pub fn name(&self) -> &str {
        &self.policy.name
    }

    /// `maintenancewindow.kubemaint.dev/nightly`, as kubectl reports a write.
    pub fn reference(&self) -> String {
        let kind = if self.policy.namespace().is_some() { "namespacedmaintenancewindow" } else { "maintenancewindow" };
        format!("{kind}.kubemaint.dev/{}", self.name())
    }

    /// The arguments with which kubectl opens the window in an editor.
    pub fn edit_arguments(&self) -> String {
        match split_window_key(self.name()) {
            (Some(namespace), name) => format!("edit nmw {} -n {}", shell_word(name), shell_word(namespace)),
            (None, name) => format!("edit maintenancewindow {}", shell_word(name)),
        }
    }

    /// How many runs wait for this window, in all namespaces.
    pub fn queued(&self) -> usize {
        let queued = self.stored.status.as_ref().and_then(|status| status.queued);
        queued.and_then(|queued| queued.try_into().ok()).unwrap_or_default()
    }

    pub fn state(&self, now: Time) -> WindowState {
        WINDOW.decide(&self.facts(now)).state
    }

    pub fn facts(&self, now: Time) -> WindowFacts {
        self.policy.facts(&self.stored.pacing(), self.queued() > 0, now)
    }

    /// Whether the status describes this generation of the spec.
    pub fn is_observed(&self) -> bool {
        self.stored.status.as_ref().and_then(|status| status.observed_generation) >= self.stored.metadata.generation
    }

    /// The GitOps tool that applies this window's `spec.freezes`, and so would put them back as they are in Git.
    pub fn gitops_owner_of_freezes(&self) -> Option<&str> {
        let entries = self.stored.metadata.managed_fields.iter().flatten();
        let owners = entries
            .filter(|entry| entry.fields_v1.as_ref().is_some_and(|set| set.0["f:spec"]["f:freezes"].is_object()));
        owners.filter_map(|entry| entry.manager.as_deref()).find(|manager| GITOPS_MANAGERS.contains(manager))
    }

    /// What the controller has found wrong, apart from an invalid spec.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        let conditions = [ENFORCED, RESOURCES_FOUND, CAN_REPLAY, GATES_REACHABLE, CAN_NOTIFY]
            .into_iter()
            .filter_map(|name| self.stored.condition(name));
        let failing = conditions.filter(|condition| condition.status == "False");
        let behind = (!self.is_observed()).then(|| "the controller has not seen the latest edit yet".to_owned());
        failing.map(|condition| format!("{} is False: {}", condition.type_, condition.message)).chain(behind)
    }

    /// The Helm releases and the syncs that may finish what they began, also after a closing.
    pub fn may_finish(&self, now: Time) -> Vec<String> {
        let describe = |record: &MaintenanceRecord| {
            Some(
                record
                    .in_progress()
                    .filter(|change| now < change.until && change.tool != Tool::Deployer)?
                    .describe(&record.spec.namespace),
            )
        };
        self.records.iter().filter_map(describe).collect()
    }

    /// The halts of single namespaces, each with its record.
    pub fn halts(&self) -> impl Iterator<Item = (&MaintenanceRecord, &Failure)> {
        let all = self.records.iter().filter_map(|record| Some((record, record.halt()?)));
        all.filter(|(_, failure)| self.policy.halts_by_namespace && !self.stored.resumes(failure))
    }

    /// Each gate, with what it last said if the controller has asked it.
    pub fn gates(&self) -> impl Iterator<Item = (&AlertmanagerGate, Option<&GateStatus>)> {
        let said = self.stored.status.as_ref().map_or(&[][..], |status| &status.gates);
        self.policy.unattended.gates.iter().enumerate().map(|(at, gate)| (gate, said.get(at)))
    }

    /// What the gates have against `run`, or else against any run.
    pub fn gate_objections<'a>(&'a self, run: Option<&'a MaintenanceRun>) -> impl Iterator<Item = String> + 'a {
        self.gates().filter_map(move |(gate, said)| shown_objection(gate, said?, run))
    }

    /// The freezes that hold at `now` or start within `notice` of it, the earliest first.
    pub fn freezes(&self, now: Time, notice: TimeDelta) -> Vec<Freeze> {
        let Some(schedule) = self.policy.schedule() else { return Vec::new() };
        let end_of_dated = |span: &Span| Some(span.until.as_ref()?.parse::<Moment>().ok()?.end(schedule.zone()));
        let search = Interval::new(now, now + notice);
        let end_of_repeating = |index, part: Interval| {
            let year = Interval::new(part.start, part.start + TimeDelta::days(367));
            let whole =
                || schedule.each_freeze(year).find(|(other, ..)| *other == index).map(|(_, whole, _)| whole.stop);
            if part.stop < search.stop { Some(part.stop) } else { whole() }
        };
        let freeze = |(index, part, reason): (usize, Interval, Option<&str>)| {
            let span = self.stored.spec.freezes.get(index)?;
            let stop = if is_dated(span) { end_of_dated(span) } else { end_of_repeating(index, part) };
            Some(Freeze { index, start: part.start, stop, reason: reason.map(Into::into), dated: is_dated(span) })
        };
        let mut found: Vec<Freeze> = schedule.each_freeze(search).filter_map(freeze).collect();
        found.sort_by_key(|freeze| freeze.start);
        found
    }

    /// The places in `spec.freezes` of the dated freezes, each with its start and its end, if it has them.
    pub fn dated_freezes(&self) -> impl Iterator<Item = (usize, Option<Time>, Option<Time>)> {
        let moment = |text: &Option<String>| text.as_ref()?.parse::<Moment>().ok();
        let zone = self.policy.zone();
        let dated = self.stored.spec.freezes.iter().enumerate().filter(|(_, span)| is_dated(span));
        dated.map(move |(index, span)| {
            (index, moment(&span.from).map(|from| from.start(zone)), moment(&span.until).map(|until| until.end(zone)))
        })
    }

    /// The spec without the dated freezes that `drop` picks, given each with its start and its end.
    pub fn without_freezes(&self, drop: impl Fn(&Span, Option<Time>, Option<Time>) -> bool) -> WindowSpec {
        let mut spec = self.stored.spec.clone();
        let dated: Vec<_> = self.dated_freezes().collect();
        for (index, from, until) in dated.into_iter().rev() {
            if drop(&spec.freezes[index], from, until) {
                spec.freezes.remove(index);
            }
        }
        spec
    }

    /// The starts and ends of the next openings in which something can start, the present one included.
    pub fn next_openings(&self, now: Time, most: usize) -> Vec<(Time, Option<Time>)> {
        let Some(schedule) = self.policy.schedule() else { return Vec::new() };
        let after = |time| next_admission(&[schedule], time).map(|start| (start, schedule.next_closing(start)));
        std::iter::successors(after(now), |(_, stop)| after((*stop)?)).take(most).collect()
    }

    pub fn record(&self, now: Time) -> WindowRecord<'_> {
        let (state, outlook) = (self.state(now), self.policy.outlook(now));
        WindowRecord {
            name: self.name(),
            state,
            open: state.is_open(),
            next_open: outlook.next_open.map(rfc3339),
            next_close: outlook.next_close.map(rfc3339),
            time_zone: self.policy.schedule().map_or(&self.stored.spec.time_zone, |schedule| schedule.zone().name()),
            when_closed: format!("{:?}", self.policy.when_closed),
            queued: self.queued(),
            freeze_reasons: outlook.freeze_reasons.clone(),
            frozen_by: self.policy.frozen_by(now),
            problems: self.policy.problems.iter().map(ToString::to_string).collect(),
        }
    }
}
