//! Everything that `status` shows.

use maint_core::{
    api::{MaintenanceOverride, MaintenanceRun, OverrideTarget},
    time::{Time, rfc3339},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Health, NamespaceLabels, Run, Window, queue,
    team::{Together, TogetherRecord},
    window::WindowRecord,
};

/// What was fetched. A look-up that fails spoils only its own part.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub context: String,
    pub health: Health,
    pub windows: Vec<Window>,
    /// The one namespace whose runs and overrides were read; None for all.
    pub namespace: Option<String>,
    pub runs: Vec<MaintenanceRun>,
    pub namespace_labels: NamespaceLabels,
    /// Why no runs could be read.
    pub runs_hidden: Option<String>,
    pub overrides: Vec<MaintenanceOverride>,
    /// With `-n`: the windows over that namespace, which are the only ones shown.
    pub binding: Option<Vec<Window>>,
}

#[derive(Debug)]
pub struct Status {
    pub context: String,
    pub health: Health,
    pub windows: Vec<Window>,
    pub namespace: Option<String>,
    pub runs: Vec<Run>,
    pub runs_hidden: Option<String>,
    /// Those in force, each with the time at which the last window stops honouring it.
    pub overrides: Vec<(MaintenanceOverride, Time)>,
    pub together: Option<Together>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    context: &'a str,
    health: &'a Health,
    windows: Vec<WindowRecord<'a>>,
    runs: Vec<&'a Run>,
    /// How many of them will not fit the next opening.
    runs_late: usize,
    runs_namespace: Option<&'a str>,
    runs_error: Option<&'a str>,
    overrides: Vec<OverrideRecord<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    together: Option<TogetherRecord<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OverrideRecord<'a> {
    namespace: Option<&'a str>,
    name: Option<&'a str>,
    until: String,
    reason: &'a str,
    created_by: &'a str,
    target: Option<&'a OverrideTarget>,
    run: Option<&'a str>,
}

impl Status {
    /// With `only`, that window and the runs that it holds.
    pub fn new(snapshot: Snapshot, only: Option<&str>, now: Time) -> Self {
        let Snapshot {
            context,
            health,
            mut windows,
            namespace,
            runs,
            namespace_labels,
            runs_hidden,
            overrides,
            binding,
        } = snapshot;
        let mut runs = queue(runs, &windows, &namespace_labels, &overrides, now);
        let together = namespace.as_ref().zip(binding.as_ref()).map(|(name, over)| Together::new(name, over, now));
        windows = binding.unwrap_or(windows);
        if let Some(name) = only {
            windows.retain(|window| window.name() == name);
            runs.retain(|run| run.windows.iter().any(|window| window == name));
        }
        let longest = windows.iter().map(|window| window.policy.max_override).max().unwrap_or_default();
        let is_spent = |granted: &MaintenanceOverride| {
            granted.spec.run.is_some() && !runs.iter().any(|run| run.start.is_some() && granted.releases(&run.stored))
        };
        let in_force = overrides.into_iter().filter(|granted| granted.in_force(longest, now) && !is_spent(granted));
        let overrides =
            in_force.map(|granted| (granted.end(longest), granted)).map(|(end, granted)| (granted, end)).collect();
        Self { context, health, windows, namespace, runs, runs_hidden, overrides, together }
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(|run| !run.state.is_finished())
    }

    /// Differs between two moments only if something has happened, other than time passing.
    pub fn fingerprint(&self, now: Time) -> Value {
        let windows: Vec<_> =
            self.windows.iter().map(|window| (window.record(now), window.stored.metadata.generation)).collect();
        let runs: Vec<_> =
            self.runs.iter().map(|run| (run.stored.uid(), run.state, run.reason, &run.stored.spec.summary)).collect();
        let overrides: Vec<_> =
            self.overrides.iter().map(|(granted, _)| (&granted.metadata.uid, granted.approvers())).collect();
        json!([self.health, windows, runs, overrides])
    }

    pub fn record(&self, now: Time) -> impl Serialize {
        let overrides = self.overrides.iter().map(|(granted, end)| OverrideRecord {
            namespace: granted.metadata.namespace.as_deref(),
            name: granted.metadata.name.as_deref(),
            until: rfc3339(*end),
            reason: &granted.spec.reason,
            created_by: &granted.spec.created_by,
            target: granted.spec.target.as_ref(),
            run: granted.spec.run.as_deref(),
        });
        Record {
            context: &self.context,
            health: &self.health,
            windows: self.windows.iter().map(|window| window.record(now)).collect(),
            runs: self.unfinished().collect(),
            runs_late: self.runs.iter().filter(|run| run.is_late).count(),
            runs_namespace: self.namespace.as_deref(),
            runs_error: self.runs_hidden.as_deref(),
            overrides: overrides.collect(),
            together: self.together.as_ref().map(|together| together.record(now)),
        }
    }
}
