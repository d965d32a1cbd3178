//! A release as `apply` has found it, and what is to become of it.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use maint_core::{
    admission::apply::{ApplyDecision, ApplyJudgement, judge_apply},
    api::{Author, MaintenanceOverride, MaintenanceRun, ObjectChange, Phase, RecordSpec, ReleaseObject, Target},
    machine::RunState,
    names::SYSTEM_NAMESPACE,
    release::{Item, LeftOut, Payload, Plan, PlannedObject, Tier, is_secret, qualified_name},
    time::Time,
};
use serde::Serialize;

use super::{NamespaceLabels, Window, window::index};

/// What the decision on a release depends on.
pub struct Survey {
    pub target: Target,
    pub author: Author,
    pub plan: Plan,
    pub windows: Vec<Window>,
    pub overrides: Vec<MaintenanceOverride>,
    /// Those that the user may read, in the namespaces of the release and its objects.
    pub runs: Vec<MaintenanceRun>,
    /// Without those that the user may not read.
    pub namespace_labels: NamespaceLabels,
}

/// The output of `apply`.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub applied: bool,
    pub run: Option<String>,
    pub name: String,
    pub namespace: String,
    /// Whether it is, or would be, Admitted, Queued or Denied.
    pub verdict: &'static str,
    /// Why it is not applied now.
    #[serde(rename = "message")]
    pub why: String,
    /// That of the run, after `--wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<RunState>,
    pub objects: Vec<ObjectRecord>,
    /// Whether it is queued only to get a run, which may well start at once.
    #[serde(skip)]
    pub is_supervised: bool,
    /// Whether `run now` would work for this user.
    #[serde(skip)]
    pub may_run_now: bool,
}

#[derive(Debug, Serialize)]
pub struct ObjectRecord {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    /// created, configured, unchanged or pruned; and for one that is not touched, skipped or kept.
    pub change: &'static str,
    pub guarded: bool,
    /// before or after, for an object with a hook's annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<&'static str>,
    /// Why it is skipped or kept, or could not be checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Its index in the release.
    #[serde(skip)]
    pub at: usize,
    /// `deployment/web in shop`.
    #[serde(skip)]
    pub qualified: String,
}

impl Outcome {
    pub const DENIED: &str = "Denied";
}

impl ObjectRecord {
    /// None for the release's list, which is ours.
    pub fn new(at: usize, ReleaseObject { target, change, phase, guarded, .. }: &ReleaseObject) -> Option<Self> {
        let Target { kind, namespace, name, .. } = target.clone();
        let (change, hook) = match phase {
            Phase::List => return None,
            Phase::Prune => ("pruned", None),
            Phase::Before => (change.as_str(), Some("before")),
            Phase::After => (change.as_str(), Some("after")),
            _ => (change.as_str(), None),
        };
        Some(Self {
            kind,
            namespace,
            name,
            change,
            guarded: *guarded,
            hook,
            note: None,
            at,
            qualified: qualified_name(target),
        })
    }

    pub fn is_unchanged(&self) -> bool {
        self.change == ObjectChange::Unchanged.as_str()
    }

    /// Empty unless `run` is that of a release.
    pub fn of_run(run: &MaintenanceRun) -> Vec<Self> {
        run.release_objects().iter().enumerate().filter_map(|(at, object)| Self::new(at, object)).collect()
    }
}

impl Survey {
    /// The windows that say how long its hooks may take and when its rollouts are complete.
    pub fn own_windows(&self) -> impl Iterator<Item = &Window> {
        let homes: BTreeSet<&str> = self.plan.objects.iter().map(|object| object.item.target.home()).collect();
        let is_over = move |window: &&Window, home: &str| match self.namespace_labels.get(home) {
            Some(labels) => window.policy.scope.has_namespace(home, labels),
            None => window.policy.scope.names(home) || home == SYSTEM_NAMESPACE,
        };
        self.windows.iter().filter(move |window| homes.iter().any(|home| is_over(window, home)))
    }

    /// The halts in the namespaces of the release and its objects, in words, each with its namespace.
    pub fn halts(&self) -> impl Iterator<Item = (&str, String)> {
        self.windows.iter().flat_map(Window::halts).map(|(record, failure)| {
            let RecordSpec { namespace, window, .. } = &record.spec;
            (
                namespace.as_str(),
                format!("namespace {namespace} is halted in window {window} after {failure}, so no run starts there"),
            )
        })
    }

    /// The namespaces that the release creates and has Secrets in.
    pub fn new_namespaces_with_secrets(&self) -> impl Iterator<Item = &Item> {
        let items = || self.plan.objects.iter().map(|object| &object.item);
        let has_secrets = move |name: &str| items().any(|item| is_secret(&item.target) && item.target.home() == name);
        items().filter(move |item| {
            item.target.resource == "namespaces"
                && item.change == ObjectChange::Created
                && has_secrets(&item.target.name)
        })
    }

    /// An unfinished run of the same name that has none of the release's workloads, or else none of its objects.
    pub fn namesake_of_other_objects(&self) -> Option<&MaintenanceRun> {
        let own: BTreeSet<String> = self.plan.objects.iter().map(|object| object.item.target.key()).collect();
        self.own_runs().find(|run| {
            let applied = || run.release_objects().iter().filter(|it| it.phase == Phase::Main).map(|it| &it.target);
            let has_workloads = applied().any(|target| Tier::of(target) == Tier::Workload);
            let mut telling =
                applied().filter(|target| !has_workloads || Tier::of(target) == Tier::Workload).peekable();
            telling.peek().is_some() && telling.all(|target| !own.contains(&target.key()))
        })
    }

    /// The earlier runs of this release that have not ended.
    pub fn own_runs(&self) -> impl Iterator<Item = &MaintenanceRun> {
        let key = self.target.key();
        self.runs.iter().filter(move |run| run.spec.target.key() == key && !run.state().is_finished())
    }

    /// What is to be done with the release, and what to say of it before that is done.
    pub fn decide(&self, payload: &Payload, now: Time) -> (ApplyDecision, Outcome) {
        let mut index = index(&self.windows, &self.overrides, &self.own_runs().cloned().collect::<Vec<_>>());
        for (name, labels) in &self.namespace_labels {
            index.put_namespace(name.clone(), ObjectMeta { labels: Some(labels.clone()), ..ObjectMeta::default() });
        }
        let ApplyJudgement { decision, verdict, guarded, why_held } =
            judge_apply(&index, (&self.plan, payload), (&self.target, &self.author), now);
        let record = |(object, guarded): (&PlannedObject, bool)| {
            let Item { target, change, phase, .. } = &object.item;
            let stored =
                ReleaseObject { target: target.clone(), change: *change, phase: *phase, guarded, ..Default::default() };
            Some(ObjectRecord { note: object.unchecked.clone(), ..ObjectRecord::new(0, &stored)? })
        };
        let left_out = self.plan.left_out.iter().filter_map(|LeftOut { target, word, why }| {
            let named = ObjectRecord::new(0, &ReleaseObject { target: target.clone(), ..Default::default() })?;
            Some(ObjectRecord { change: word, note: Some(why.clone()), ..named })
        });
        let (word, why) = match &decision {
            ApplyDecision::Apply => ("Admitted", String::new()),
            ApplyDecision::Queue => ("Queued", why_held),
            ApplyDecision::Refuse(why) => (Outcome::DENIED, format!("{why_held} NOT QUEUED: {why}.")),
        };
        let outcome = Outcome {
            applied: false,
            run: None,
            name: self.target.name.clone(),
            namespace: self.target.home().to_owned(),
            verdict: word,
            why,
            state: None,
            objects: self.plan.objects.iter().zip(guarded).filter_map(record).chain(left_out).collect(),
            is_supervised: !verdict.denies() && verdict.guards.iter().any(|guard| guard.policy.supervises()),
            may_run_now: verdict.may_override(),
        };
        (decision, outcome)
    }
}
