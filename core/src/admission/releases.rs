//! Whether a release may be queued. The plugin asks before it stores one, and the recorder when it is stored.

use std::{collections::HashMap, fmt, sync::Arc};

use chrono::{SubsecRound, TimeDelta};
use serde_json::json;

use super::{NotQueued, Verdict};
use crate::{
    api::{Author, MaintenanceOverride, MaintenanceRun, Target},
    index::{Index, Namespace, ReplayBlocker},
    lifecycle::rollout,
    policy::{Catalog, Guard, Policy, WhenClosed},
    queue::intake::enqueue::is_full,
    release::{Item, MANAGER, Payload},
    review::Review,
    text::printable,
    time::Time,
};

/// What writing a release is taken to need: for all of it, and for each object.
const WRITING_TAKES: (TimeDelta, TimeDelta) = (TimeDelta::seconds(2), TimeDelta::milliseconds(100));

/// Every replica keeps the names of these in memory.
const MOST_WAITING_OBJECTS: usize = 5000;

/// What becomes of a release that is sent now.
#[derive(Debug, PartialEq)]
pub enum ApplyDecision {
    Apply,
    Queue,
    Refuse(NotQueued),
}

/// What the plugin knows of one object of a release.
pub struct CheckedObject<'a> {
    pub target: &'a Target,
    pub guards: Vec<Guard>,
    /// Whether the webhook has said of its dry run that it would be denied.
    pub is_denied: bool,
}

/// What the recorder answers to the creation of a payload, as a warning.
#[derive(Debug, PartialEq)]
pub enum PayloadReply {
    /// With the run's name.
    Queued(String),
    NotQueued(String),
    /// There may or may not be a run.
    Failed(String),
}

const QUEUED: &str = "the release is queued as run ";
const NOT_QUEUED: &str = "the release was not queued: ";
const FAILED: &str = "the release's run could not be stored: ";

impl fmt::Display for PayloadReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (lead, text) = match self {
            Self::Queued(run) => (QUEUED, run),
            Self::NotQueued(why) => (NOT_QUEUED, why),
            Self::Failed(why) => (FAILED, why),
        };
        write!(f, "{lead}{}", printable(text))
    }
}

impl PayloadReply {
    /// None for any other warning.
    pub fn from_warning(warning: &str) -> Option<Self> {
        let after = |lead: &str| warning.strip_prefix(lead).map(str::to_owned);
        let not_queued = || after(NOT_QUEUED).map(Self::NotQueued);
        after(QUEUED).map(Self::Queued).or_else(not_queued).or_else(|| after(FAILED).map(Self::Failed))
    }
}

/// Whether `warning` is one that [`super::wording::dry_run_warning`] made.
pub fn predicts_denial(warning: &str) -> bool {
    warning.contains(": this change would be denied and ")
}

/// Decides what to do with the release `target`, and gives the verdict on it as a whole.
///
/// A release that could be let in only in part goes through the queue, which finishes what it has begun: one that
/// needs several slots in a window, and one whose window is about to close. If it cannot be queued, it is refused.
/// So that it gets a run, a release under a window that supervises goes through the queue too.
///
/// `waits` counts its hooks, and its rollouts if something follows them. Each may take one `runTimeout`.
pub fn decide_apply(
    catalog: &Catalog,
    objects: &[CheckedObject],
    overrides: &[Arc<MaintenanceOverride>],
    (target, author): (&Target, &Author),
    (can_replay, waits): (bool, usize),
    now: Time,
) -> (ApplyDecision, Verdict) {
    let verdict_on = |object: &CheckedObject, at| {
        let covering: Vec<_> = overrides.iter().filter(|found| found.covers(object.target)).cloned().collect();
        Verdict::new(catalog, object.guards.clone(), &covering, at)
    };
    let is_held = objects.iter().any(|object| object.is_denied || verdict_on(object, now).denies());
    let needs_slots = objects.iter().filter(|object| verdict_on(object, now).needs_slot()).count() > 1;
    let whole = judge(catalog, objects.iter().flat_map(|object| object.guards.clone()), now);
    let windows: Vec<_> = whole.guards.iter().map(|guard| guard.policy.clone()).collect();
    let written_by =
        now + WRITING_TAKES.0 + WRITING_TAKES.1 * objects.len() as i32 + rollout::timeout(&windows) * waits as i32;
    let closes_soon = objects.iter().any(|object| verdict_on(object, written_by).denies());
    let is_supervised = objects.iter().any(|object| {
        let is_overridden =
            |policy: &Policy| overrides.iter().any(|found| found.covers(object.target) && policy.honours(found, now));
        object.guards.iter().any(|guard| guard.policy.supervises() && !is_overridden(&guard.policy))
    });
    let queueable = if !can_replay {
        Err(NotQueued::DenyOnly)
    } else if objects.iter().any(|object| verdict_on(object, written_by).effect() == Some(WhenClosed::Deny)) {
        Err(NotQueued::Denies)
    } else if whole.guards.is_empty() {
        // Only the webhook knows of the window, so its recorder decides.
        Ok(())
    } else {
        let guarded = objects.iter().filter(|object| !object.guards.is_empty()).map(|object| object.target);
        has_no_nodes(guarded).and_then(|()| may_queue(&whole, target, author, now))
    };
    let course = match queueable {
        Ok(()) if is_held || needs_slots || closes_soon || is_supervised => ApplyDecision::Queue,
        Err(why) if is_held || needs_slots || (closes_soon && objects.len() > 1) => ApplyDecision::Refuse(why),
        _ => ApplyDecision::Apply,
    };
    (course, whole)
}

fn has_no_nodes<'a>(mut guarded: impl Iterator<Item = &'a Target>) -> Result<(), NotQueued> {
    let is_node = |target: &Target| target.group.is_empty() && target.resource == "nodes";
    if guarded.any(is_node) { Err(NotQueued::Never("a change to a node")) } else { Ok(()) }
}

/// The verdict on a release as a whole, whose objects have these `guards`. Overrides for objects do not count: the
/// run will need all its windows open.
fn judge(catalog: &Catalog, guards: impl IntoIterator<Item = Guard>, now: Time) -> Verdict {
    let mut guards: Vec<Guard> = guards.into_iter().collect();
    // Of one window's guards, the strictest is kept.
    guards.sort_by(|a, b| (&a.policy.name, a.queueable).cmp(&(&b.policy.name, b.queueable)));
    guards.dedup_by(|a, b| a.policy.name == b.policy.name);
    Verdict::new(catalog, guards, &[], now)
}

/// Whether the windows would queue the release `target`. Unlike a single run, it can hold creations and Secrets.
fn may_queue(verdict: &Verdict, target: &Target, author: &Author, now: Time) -> Result<(), NotQueued> {
    let nothing = json!({"metadata": {}});
    let body = Review::body(target, author, Some(&nothing), Some(&nothing));
    let review = Review::parse(&body).map_err(|_| NotQueued::Identity)?;
    if verdict.guards.iter().all(|guard| guard.policy.when_closed == WhenClosed::Warn) {
        return Err(NotQueued::Never("a release that no window holds"));
    }
    verdict.may_queue(&review, now)?;
    verdict.may_replay(MANAGER)
}

/// What the check of a payload needs of the index, copied so that it holds no lock.
pub struct PayloadContext {
    catalog: Arc<Catalog>,
    namespaces: HashMap<String, Arc<Namespace>>,
    room: Result<(), NotQueued>,
}

impl PayloadContext {
    pub fn of(index: &Index, payload: &Payload, target: &Target) -> Self {
        let known = |item: &Item| index.namespaces.get_key_value(item.target.home());
        let namespaces = payload.items.iter().filter_map(known).map(|(name, it)| (name.clone(), it.clone())).collect();
        let others = index
            .runs
            .unfinished()
            .map(|entry| &entry.run)
            .filter(|run| run.spec.target.home() == target.home() && run.spec.target.name != target.name);
        let objects = others.map(|run| run.release_objects().len()).sum::<usize>() + payload.items.len();
        let room = if index.replay_blocker == Some(ReplayBlocker::DenyOnly) {
            Err(NotQueued::DenyOnly)
        } else if is_full(index, target) {
            Err(NotQueued::TooMany)
        } else if objects > MOST_WAITING_OBJECTS {
            let why = format!("the unfinished releases of a namespace may have {MOST_WAITING_OBJECTS} objects in all");
            Err(NotQueued::Storage(why))
        } else {
            Ok(())
        };
        Self { catalog: index.windows.catalog().clone(), namespaces, room }
    }

    /// The guards of each object of a payload that is being stored, if it may become a run.
    pub fn check(
        self,
        payload: &Payload,
        target: &Target,
        author: &Author,
        now: Time,
    ) -> Result<Vec<Vec<Guard>>, NotQueued> {
        self.room?;
        let guards_of = |item: &Item| {
            let home = item.target.home();
            let labels = payload.namespace_labels(home, self.namespaces.get(home).map(|known| known.labels()));
            item.guards(&self.catalog, author, &labels)
        };
        let guards: Vec<Vec<Guard>> = payload.items.iter().map(guards_of).collect();
        let guarded = payload.items.iter().zip(&guards).filter(|(_, guards)| !guards.is_empty());
        has_no_nodes(guarded.map(|(item, _)| &item.target))?;
        may_queue(&judge(&self.catalog, guards.iter().flatten().cloned(), now), target, author, now)?;
        Ok(guards)
    }
}

/// The window that keeps out a write of the begun release `run`, which has these `guards`. Only the windows that
/// judged the release let it finish, and those that were made since.
pub fn unjudged_window<'a>(run: &MaintenanceRun, guards: &'a [Guard], now: Time) -> Option<&'a Policy> {
    let status = run.progress();
    // A rollback puts back what the controller has seen, and an earlier version recorded no windows.
    let judged = status.release.as_ref()?.windows.as_ref().filter(|_| status.rollback.is_none())?;
    let is_new = |policy: &Policy| policy.created >= status.attempted_at.map(|at| at.trunc_subsecs(0));
    let shut = guards.iter().map(|guard| &*guard.policy).filter(|policy| !policy.outlook(now).admits());
    shut.filter(|it| it.when_closed != WhenClosed::Warn).find(|it| !judged.contains(&it.name) && !is_new(it))
}

/// For whoever queues a change to an object of the queued release `run`.
pub fn superseded_warning(run: &MaintenanceRun) -> String {
    let (name, author) = (&run.spec.target.name, &run.spec.author.username);
    printable(&format!(
        "this supersedes the whole of release {name} (run {} by {author}); to ship both, put the change in its files \
         and run kubectl maint apply again",
        run.key()
    ))
}

/// For whoever queues an edit of an object of the queued release `run`.
pub fn followed_warning(run: &MaintenanceRun) -> String {
    let (name, author) = (&run.spec.target.name, &run.spec.author.username);
    printable(&format!("this change ships after release {name} (run {} by {author})", run.key()))
}
