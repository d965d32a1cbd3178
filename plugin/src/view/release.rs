//! A release as `apply` has found it, and what is to become of it.

use std::sync::Arc;

use maint_core::{
    Guard, Review, Verdict,
    admission::releases::{Course, Surveyed, course},
    change::Shape,
    machine::RunState,
    queue::release::{Item, Payload, qualified_name},
    resources::{Author, CAN_REPLAY, MaintenanceOverride, MaintenanceRun, ObjectChange, Target},
    time::Time,
    wording,
};
use serde::Serialize;
use serde_json::Value;

use super::{NamespaceLabels, Window, catalog};

/// One object, with what the cluster has said of it.
#[derive(Debug)]
pub struct Object {
    /// The file that it came from.
    pub source: String,
    pub item: Item,
    pub live: Option<Value>,
    /// What a dry run made of it. None if it needs something that the release has yet to create.
    pub applied: Option<Value>,
    pub shape: Arc<Shape>,
    /// The webhook's warning about that dry run, if it would deny the change.
    pub denial: Option<String>,
}

/// What the decision on a release depends on.
pub struct Survey {
    pub target: Target,
    pub author: Author,
    /// In the order in which they are written.
    pub objects: Vec<Object>,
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
    /// Whether `run now` would work for this user.
    #[serde(skip)]
    pub may_run_now: bool,
}

#[derive(Debug, Serialize)]
pub struct ObjectRecord {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub change: ObjectChange,
    pub guarded: bool,
    /// `deployment/web in shop`.
    #[serde(skip)]
    pub qualified: String,
}

impl Outcome {
    pub const DENIED: &str = "Denied";
}

impl ObjectRecord {
    pub fn new(target: &Target, change: ObjectChange, guarded: bool) -> Self {
        let Target { kind, namespace, name, .. } = target.clone();
        Self { kind, namespace, name, change, guarded, qualified: qualified_name(target) }
    }

    /// Empty unless `run` is that of a release.
    pub fn of_run(run: &MaintenanceRun) -> Vec<Self> {
        let objects = run.spec.release.iter().flat_map(|release| &release.objects);
        objects.map(|object| Self::new(&object.target, object.change, object.guarded)).collect()
    }
}

impl Survey {
    pub fn payload(&self, salt: String) -> Payload {
        Payload::new(self.target.name.clone(), salt, self.objects.iter().map(|object| object.item.clone()).collect())
    }

    /// The earlier runs of this release that have not ended.
    pub fn own_runs(&self) -> impl Iterator<Item = &MaintenanceRun> {
        let key = self.target.key();
        self.runs.iter().filter(move |run| run.spec.target.key() == key && !run.state().is_finished())
    }

    /// What is to be done with the release, and what to say of it before that is done.
    pub fn decide(&self, payload: &Payload, now: Time) -> (Course, Outcome) {
        let catalog = catalog(&self.windows);
        let surveyed = self.objects.iter().map(|object| {
            let Object { item, live, applied, .. } = object;
            let known = self.namespace_labels.get(item.target.home());
            let labels = payload.namespace_labels(item.target.home(), known.cloned());
            let mut guards = item.guards(&catalog, &self.author, &labels);
            if let Some(applied) = applied {
                guards.extend(item.guards_between(&catalog, &self.author, live.as_ref(), applied, &labels));
                guards.retain(|guard| !self.is_rollback(guard, &item.target, live.as_ref(), applied, now));
            }
            // Whether such a window selects the namespace is left to the webhook.
            let is_doubtful = |guard: &Guard| guard.policy.scope.selects_namespaces() && known.is_none();
            guards.retain(|guard| !is_doubtful(guard) || item.target.namespace.is_none());
            Surveyed { target: &item.target, guards, is_denied: object.denial.is_some() }
        });
        let surveyed: Vec<Surveyed> = surveyed.collect();
        let overrides: Vec<_> = self.overrides.iter().cloned().map(Arc::new).collect();
        let sender = (&self.target, &self.author);
        let (course, verdict) = course(&catalog, &surveyed, &overrides, sender, self.can_replay(), now);
        let record = |(object, found): (&Object, &Surveyed)| {
            ObjectRecord::new(found.target, object.item.change, found.is_denied || !found.guards.is_empty())
        };
        let (word, why) = match &course {
            Course::Apply => ("Admitted", String::new()),
            Course::Queue => ("Queued", self.why_held(&verdict, now)),
            Course::Refuse(why) => (Outcome::DENIED, format!("{} NOT QUEUED: {why}.", self.why_held(&verdict, now))),
        };
        let outcome = Outcome {
            applied: false,
            run: None,
            name: self.target.name.clone(),
            namespace: self.target.home().to_owned(),
            verdict: word,
            why,
            state: None,
            objects: self.objects.iter().zip(&surveyed).map(record).collect(),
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
            None if verdict.needs_slot() => "a maintenance window paces its changes, and it takes one slot.".into(),
            None => "a maintenance window is about to close, and only a queued release is finished past that.".into(),
        }
    }
}
