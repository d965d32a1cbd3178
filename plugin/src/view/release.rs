//! A release as `apply` has found it, and what is to become of it.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use maint_core::{
    admission::apply::{ApplyDecision, ApplyJudgement, judge_apply},
    api::{
        Author, MaintenanceOverride, MaintenanceRun, ObjectChange, Phase, PodProblem, RecordSpec, ReleaseObject,
        Target, Waits,
    },
    machine::RunState,
    names::SYSTEM_NAMESPACE,
    queue::{intake::at_once::predecessor, schedule::reason::reason},
    release::{Item, LeftOut, Payload, Plan, PlannedObject, Sending, Tier, is_secret, qualified_name},
    time::Time,
};
use serde::Serialize;

use super::{NamespaceLabels, Window, window::index};

/// What the decision on a release depends on.
pub struct Survey {
    pub target: Target,
    pub author: Author,
    /// Whether the author may store the release, and read its run.
    pub may_have_run: bool,
    /// What the command has said of it. The rest is filled in for the payload.
    pub sending: Sending,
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
    /// This and the next three are the run's, after `--wait` or a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<RunState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    #[serde(rename = "rolledBack", skip_serializing_if = "Option::is_none")]
    pub rolled_back: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<PodProblem>,
    pub objects: Vec<ObjectRecord>,
    /// Whether its windows are open, so that it may well start soon although it is queued.
    #[serde(skip)]
    pub is_open: bool,
    /// Whether a window supervises it. Its soak may be long, so the command does not wait for what follows that.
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
    pub const ADMITTED: &str = "Admitted";
    pub const DENIED: &str = "Denied";

    pub fn admit(&mut self) {
        self.verdict = Self::ADMITTED;
        self.why.clear();
    }

    /// Notes how far its run has come. What is undone, or about to be, is not applied.
    pub fn take_in(&mut self, run: &MaintenanceRun) {
        let status = run.progress();
        let is_undone = status.rolled_back || (status.rollback.is_some() && status.outcome.is_none());
        self.applied = run.state() == RunState::Succeeded || (run.is_written_in_full() && !is_undone);
        self.state = Some(run.state());
        self.reason = Some(reason(run, None)).filter(|_| run.state() != RunState::Queued);
        self.rolled_back = Some(status.rolled_back);
        self.cause.clone_from(&status.cause);
        self.why.clone_from(&status.message);
    }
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
                format!(
                    "namespace {namespace} is halted in window {window} after {failure}, so no queued run starts there"
                ),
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

    /// Whether the objects of a release cannot be looked at, because its `run` is writing them or is about to.
    pub fn is_in_the_way(run: &MaintenanceRun) -> bool {
        run.is_writing() || (run.starts_at_once() && run.state() == RunState::Queued)
    }

    pub fn run_in_the_way(&self) -> Option<&MaintenanceRun> {
        self.own_runs().find(|run| Self::is_in_the_way(run))
    }

    pub fn payload(&self, salt: String) -> Payload {
        let mut payload = self.plan.payload(&self.target.name, salt);
        let own = self.runs.iter().filter(|run| run.spec.target.key() == self.target.key());
        payload.sending = Sending { follows: self.may_have_run.then(|| predecessor(own)), ..self.sending.clone() };
        if self.plan.changes_nothing() {
            payload.sending.waits = Waits::default();
        }
        payload
    }

    /// The earlier runs of this release that have not ended.
    pub fn own_runs(&self) -> impl Iterator<Item = &MaintenanceRun> {
        let key = self.target.key();
        self.runs.iter().filter(move |run| run.spec.target.key() == key && !run.state().is_finished())
    }

    /// What is to be done with the release, and what to say of it before that is done.
    pub fn decide(&self, payload: &Payload, now: Time) -> (ApplyJudgement, Outcome) {
        let mut index = index(&self.windows, &self.overrides, &self.own_runs().cloned().collect::<Vec<_>>());
        for (name, labels) in &self.namespace_labels {
            index.put_namespace(name.clone(), ObjectMeta { labels: Some(labels.clone()), ..ObjectMeta::default() });
        }
        let judgement = judge_apply(&index, (&self.plan, payload), (&self.target, &self.author), now);
        let ApplyJudgement { decision, verdict, guarded, why_held, .. } = &judgement;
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
            ApplyDecision::Apply => (Outcome::ADMITTED, String::new()),
            ApplyDecision::Queue => ("Queued", why_held.clone()),
            ApplyDecision::Refuse(why) => (Outcome::DENIED, format!("{why_held} NOT QUEUED: {why}.")),
        };
        let waits = !payload.sending.waits.is_empty();
        let outcome = Outcome {
            applied: false,
            run: None,
            name: self.target.name.clone(),
            namespace: self.target.home().to_owned(),
            verdict: word,
            why,
            state: None,
            reason: None,
            rolled_back: None,
            cause: None,
            objects: self.plan.objects.iter().zip(guarded.iter().copied()).filter_map(record).chain(left_out).collect(),
            is_open: !waits && !verdict.denies() && !verdict.guards.is_empty(),
            is_supervised: !verdict.denies() && verdict.guards.iter().any(|guard| guard.policy.supervises()),
            may_run_now: !waits && verdict.may_override(),
        };
        (judgement, outcome)
    }
}
