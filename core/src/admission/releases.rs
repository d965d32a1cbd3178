//! Whether a release may be queued. The plugin asks before it stores one, and the recorder when it is stored.

use std::{fmt, sync::Arc};

use chrono::TimeDelta;
use serde_json::json;

use super::{NotQueued, Verdict};
use crate::{
    policy::{Catalog, Guard, WhenClosed},
    queue::{
        enqueue::is_full,
        index::{Index, ReplayBlocker},
        release::{Item, MANAGER, Payload},
    },
    resources::{Author, MaintenanceOverride, MaintenanceRun, Target},
    review::Review,
    text::printable,
    time::Time,
};

/// What writing a release is taken to need: for all of it, and for each object.
const WRITING_TAKES: (TimeDelta, TimeDelta) = (TimeDelta::seconds(2), TimeDelta::milliseconds(100));

/// What becomes of a release that is sent now.
#[derive(Debug, PartialEq)]
pub enum Course {
    Apply,
    Queue,
    Refuse(NotQueued),
}

/// What the plugin knows of one object of a release.
pub struct Surveyed<'a> {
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
pub fn course(
    catalog: &Catalog,
    objects: &[Surveyed],
    overrides: &[Arc<MaintenanceOverride>],
    (target, author): (&Target, &Author),
    can_replay: bool,
    now: Time,
) -> (Course, Verdict) {
    let verdict_on = |object: &Surveyed, at| {
        let covering: Vec<_> = overrides.iter().filter(|found| found.covers(object.target)).cloned().collect();
        Verdict::new(catalog, object.guards.clone(), &covering, at)
    };
    let is_held = objects.iter().any(|object| object.is_denied || verdict_on(object, now).denies());
    let needs_slots = objects.iter().filter(|object| verdict_on(object, now).needs_slot()).count() > 1;
    let written_by = now + WRITING_TAKES.0 + WRITING_TAKES.1 * objects.len() as i32;
    let closes_soon = objects.iter().any(|object| verdict_on(object, written_by).denies());
    let whole = judge(catalog, objects.iter().flat_map(|object| object.guards.clone()), now);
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
        Ok(()) if is_held || needs_slots || closes_soon => Course::Queue,
        Err(why) if is_held || needs_slots || (closes_soon && objects.len() > 1) => Course::Refuse(why),
        _ => Course::Apply,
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

/// The guards of each object of a payload that is being stored, if it may become a run.
pub fn check_payload(
    index: &Index,
    payload: &Payload,
    target: &Target,
    author: &Author,
    now: Time,
) -> Result<Vec<Vec<Guard>>, NotQueued> {
    if index.replay_blocker == Some(ReplayBlocker::DenyOnly) {
        return Err(NotQueued::DenyOnly);
    }
    if is_full(index, target) {
        return Err(NotQueued::TooMany);
    }
    let catalog = index.windows.catalog();
    let guards_of = |item: &Item| {
        let home = item.target.home();
        let labels = payload.namespace_labels(home, index.labels_of(home));
        item.guards(catalog, author, &labels)
    };
    let guards: Vec<Vec<Guard>> = payload.items.iter().map(guards_of).collect();
    let guarded = payload.items.iter().zip(&guards).filter(|(_, guards)| !guards.is_empty());
    has_no_nodes(guarded.map(|(item, _)| &item.target))?;
    may_queue(&judge(catalog, guards.iter().flatten().cloned(), now), target, author, now)?;
    Ok(guards)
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

/// For whoever queues an edit of an object of their own queued release `run`.
pub fn followed_warning(run: &MaintenanceRun) -> String {
    printable(&format!("this change ships after your release {} (run {})", run.spec.target.name, run.key()))
}
