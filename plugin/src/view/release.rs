//! A release as `apply` has found it, and what is to become of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use maint_core::{
    admission::{
        Verdict,
        releases::{ApplyDecision, CheckedObject, decide_apply},
        wording,
    },
    api::{Author, CAN_REPLAY, MaintenanceOverride, MaintenanceRun, ObjectChange, Phase, ReleaseObject, Target},
    change::Shape,
    machine::RunState,
    names::SYSTEM_NAMESPACE,
    policy::Guard,
    release::{HOOK_ANNOTATION, Item, Payload, qualified_name},
    review::Review,
    time::Time,
    tools::undoing_tool,
};
use serde::Serialize;
use serde_json::Value;

use super::{NamespaceLabels, Window, catalog};
use crate::phrases::some_of;

/// One object, with what the cluster has said of it.
#[derive(Debug)]
pub struct Object {
    /// The file that it came from.
    pub source: String,
    pub item: Item,
    /// Its place among the hooks.
    pub weight: i64,
    pub live: Option<Value>,
    /// What a dry run made of it. None if it needs something that the release has yet to create.
    pub applied: Option<Value>,
    pub shape: Arc<Shape>,
    /// The webhook's warning about that dry run, if it would deny the change.
    pub denial: Option<String>,
    /// Why it could not be checked, if the release has to make room for it first.
    pub unchecked: Option<String>,
}

/// An object that is named and not touched.
#[derive(Debug)]
pub struct LeftOut {
    target: Target,
    word: &'static str,
    why: String,
}

impl Object {
    /// One that is in no file.
    pub fn bare(source: &str, item: Item, live: Option<Value>) -> Self {
        Self {
            source: source.into(),
            item,
            weight: 0,
            live,
            applied: None,
            shape: Arc::default(),
            denial: None,
            unchecked: None,
        }
    }
}

impl LeftOut {
    pub fn skipped(target: Target, why: &str) -> Self {
        Self { target, word: "skipped", why: why.into() }
    }

    /// It has left the release, and is not pruned.
    pub fn kept(target: Target, why: String) -> Self {
        Self { target, word: "kept", why }
    }
}

/// What the decision on a release depends on.
pub struct Survey {
    pub target: Target,
    pub author: Author,
    /// In the order in which they are written.
    pub objects: Vec<Object>,
    pub left_out: Vec<LeftOut>,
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
    pub fn payload(&self, salt: String) -> Payload {
        Payload::new(self.target.name.clone(), salt, self.objects.iter().map(|object| object.item.clone()).collect())
    }

    /// Whether something follows its rollouts, so that they have to be waited for.
    pub fn goes_on_after_rollouts(&self) -> bool {
        self.objects.iter().any(|object| object.item.phase >= Phase::After)
    }

    fn waits(&self) -> usize {
        self.objects.iter().filter(|object| object.item.is_hook()).count() + usize::from(self.goes_on_after_rollouts())
    }

    /// What its author should know, whatever becomes of it.
    pub fn warnings(&self) -> Vec<String> {
        let changed = || self.objects.iter().filter(|object| object.item.change != ObjectChange::Unchanged);
        let mut by_tool: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for Object { item, live, .. } in changed() {
            if let Some(tool) = live.as_ref().and_then(undoing_tool) {
                by_tool.entry(tool).or_default().push(item.target.reference());
            }
        }
        let managed = by_tool.into_iter().map(|(tool, names)| {
            format!("{} belong{} to {tool}", some_of(&names, 3), if names.len() == 1 { "s" } else { "" })
        });
        let unchecked = changed().filter_map(|Object { item, unchecked, .. }| {
            Some(format!("{} could not be checked beforehand: {}", qualified_name(&item.target), unchecked.as_ref()?))
        });
        let jobs =
            changed().map(|object| &object.item).filter(|it| it.phase == Phase::Main && it.target.resource == "jobs");
        let jobs = jobs.map(|item| {
            let advice = format!("to make it a hook, give it the annotation {HOOK_ANNOTATION}: before (or after)");
            format!("{} starts with the workloads, and is not waited for; {advice}", item.target.reference())
        });
        managed.chain(unchecked).chain(jobs).collect()
    }

    /// The windows that say how long its hooks may take and when its rollouts are complete.
    pub fn own_windows(&self) -> impl Iterator<Item = &Window> {
        let homes: BTreeSet<&str> = self.objects.iter().map(|object| object.item.target.home()).collect();
        let is_over = move |window: &&Window, home: &str| match self.namespace_labels.get(home) {
            Some(labels) => window.policy.scope.has_namespace(home, labels),
            None => window.policy.scope.names(home) || home == SYSTEM_NAMESPACE,
        };
        self.windows.iter().filter(move |window| homes.iter().any(|home| is_over(window, home)))
    }

    /// The earlier runs of this release that have not ended.
    pub fn own_runs(&self) -> impl Iterator<Item = &MaintenanceRun> {
        let key = self.target.key();
        self.runs.iter().filter(move |run| run.spec.target.key() == key && !run.state().is_finished())
    }

    /// What is to be done with the release, and what to say of it before that is done.
    pub fn decide(&self, payload: &Payload, now: Time) -> (ApplyDecision, Outcome) {
        let catalog = catalog(&self.windows);
        let surveyed = self.objects.iter().map(|object| {
            let Object { item, live, applied, .. } = object;
            let known = self.namespace_labels.get(item.target.home());
            let labels = payload.namespace_labels(item.target.home(), known.cloned());
            let mut guards = item.guards(&catalog, &self.author, &labels);
            if let Some(live) = live.as_ref().filter(|_| item.phase == Phase::Prune) {
                guards.extend(item.guards_of_deletion(&catalog, &self.author, live, &labels));
            }
            if let Some(applied) = applied {
                guards.extend(item.guards_between(&catalog, &self.author, live.as_ref(), applied, &labels));
                guards.retain(|guard| !self.is_rollback(guard, &item.target, live.as_ref(), applied, now));
            }
            // Whether such a window selects the namespace is left to the webhook.
            let is_doubtful = |guard: &Guard| guard.policy.scope.selects_namespaces() && known.is_none();
            guards.retain(|guard| !is_doubtful(guard) || item.target.namespace.is_none());
            CheckedObject { target: &item.target, guards, is_denied: object.denial.is_some() }
        });
        let surveyed: Vec<CheckedObject> = surveyed.collect();
        let overrides: Vec<_> = self.overrides.iter().cloned().map(Arc::new).collect();
        let sender = (&self.target, &self.author);
        let (course, verdict) =
            decide_apply(&catalog, &surveyed, &overrides, sender, (self.can_replay(), self.waits()), now);
        let record = |(object, found): (&Object, &CheckedObject)| {
            let (Item { target, change, phase, .. }, guarded) =
                (&object.item, found.is_denied || !found.guards.is_empty());
            let stored =
                ReleaseObject { target: target.clone(), change: *change, phase: *phase, guarded, ..Default::default() };
            Some(ObjectRecord { note: object.unchecked.clone(), ..ObjectRecord::new(0, &stored)? })
        };
        let left_out = self.left_out.iter().filter_map(|LeftOut { target, word, why }| {
            let named = ObjectRecord::new(0, &ReleaseObject { target: target.clone(), ..Default::default() })?;
            Some(ObjectRecord { change: word, note: Some(why.clone()), ..named })
        });
        let (word, why) = match &course {
            ApplyDecision::Apply => ("Admitted", String::new()),
            ApplyDecision::Queue => ("Queued", self.why_held(&verdict, now)),
            ApplyDecision::Refuse(why) => {
                (Outcome::DENIED, format!("{} NOT QUEUED: {why}.", self.why_held(&verdict, now)))
            }
        };
        let outcome = Outcome {
            applied: false,
            run: None,
            name: self.target.name.clone(),
            namespace: self.target.home().to_owned(),
            verdict: word,
            why,
            state: None,
            objects: self.objects.iter().zip(&surveyed).filter_map(record).chain(left_out).collect(),
            is_supervised: !verdict.denies() && verdict.guards.iter().any(|guard| guard.policy.supervises()),
            may_run_now: verdict.may_override(),
        };
        (course, outcome)
    }

    fn is_rollback(&self, guard: &Guard, target: &Target, live: Option<&Value>, applied: &Value, now: Time) -> bool {
        let allowing = self.windows.iter().filter(|window| !window.policy.unattended.rollbacks_for.is_zero());
        allowing.filter(|window| window.name() == guard.policy.name).any(|window| {
            let body = Review::body(target, &self.author, live, Some(applied));
            Review::parse(&body).is_ok_and(|review| window.takes_as_rollback(&review, now))
        })
    }

    fn can_replay(&self) -> bool {
        let conditions = self.windows.iter().filter_map(|window| window.stored.condition(CAN_REPLAY));
        conditions.into_iter().all(|condition| condition.reason != "DenyOnly")
    }

    /// Why the release cannot simply be applied, in whole sentences.
    fn why_held(&self, verdict: &Verdict, now: Time) -> String {
        if verdict.denies() {
            return format!("{}. {}", wording::cause(verdict, now), wording::opening(verdict, now));
        }
        let denial = self.objects.iter().find_map(|object| object.denial.as_deref());
        match denial.and_then(|denial| denial.find("maintenance window").map(|at| &denial[at..])) {
            Some(cause) => cause.to_owned(),
            None if verdict.guards.iter().any(|guard| guard.policy.supervises()) => {
                "a maintenance window supervises its changes, so it is a run.".into()
            }
            None if verdict.needs_slot() => "a maintenance window paces its changes, and it takes one slot.".into(),
            None => "a maintenance window is about to close, and only a queued release is finished past that.".into(),
        }
    }
}
