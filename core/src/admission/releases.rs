//! Whether a release may be queued. The plugin asks before it stores one, and the webhook when it is stored.

use std::{collections::HashMap, fmt, sync::Arc};

use serde_json::json;

use super::{NotQueued, Verdict};
use crate::{
    api::{Author, Labels, MaintenanceRun, Target},
    index::{Index, Namespace, ReplayBlocker, links::circle},
    names::RELEASE_MANAGER,
    policy::{Catalog, Ground, Guard, Policy, WhenClosed},
    queue::intake::{at_once::windows_over, enqueue::is_full, release::Guarded},
    release::{Item, Payload},
    review::Review,
    text::printable,
    time::Time,
};

/// Every replica keeps the names of these in memory.
const MOST_WAITING_OBJECTS: usize = 5000;

/// What the webhook answers to the creation of a payload, as a warning.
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

pub(super) fn has_no_nodes<'a>(mut guarded: impl Iterator<Item = &'a Target>) -> Result<(), NotQueued> {
    let is_node = |target: &Target| target.group.is_empty() && target.resource == "nodes";
    if guarded.any(is_node) { Err(NotQueued::Never("a change to a node")) } else { Ok(()) }
}

/// The verdict on a release as a whole, whose objects have these `guards`. Overrides for objects do not count: the
/// run will need all its windows open.
pub(super) fn whole_verdict(catalog: &Catalog, guards: impl IntoIterator<Item = Guard>, now: Time) -> Verdict {
    let mut guards: Vec<Guard> = guards.into_iter().collect();
    // Of one window's guards, the strictest is kept.
    guards.sort_by(|a, b| (&a.policy.name, a.queueable).cmp(&(&b.policy.name, b.queueable)));
    guards.dedup_by(|a, b| a.policy.name == b.policy.name);
    Verdict::new(catalog, guards, &[], now)
}

/// Whether the windows would queue the release `target`. Unlike a single run, it can hold creations and Secrets.
pub(super) fn may_queue(verdict: &Verdict, target: &Target, author: &Author, now: Time) -> Result<(), NotQueued> {
    let nothing = json!({"metadata": {}});
    let body = Review::body(target, author, Some(&nothing), Some(&nothing));
    let review = Review::parse(&body).map_err(|_| NotQueued::Identity)?;
    if verdict.guards.iter().all(|guard| guard.policy.when_closed == WhenClosed::Warn) {
        return Err(NotQueued::Never("a release that no window holds"));
    }
    verdict.may_queue(&review, now)?;
    verdict.may_replay(RELEASE_MANAGER)
}

/// Whether a release with a date or a link, and with these `guards`, may wait. If none of them would hold it, it waits
/// in the windows over its objects, which this gives.
pub(super) fn may_wait(
    catalog: &Catalog,
    (payload, mut guards): (&Payload, Vec<Guard>),
    labels: impl Fn(&str) -> Labels,
    (target, author): (&Target, &Author),
    now: Time,
) -> Result<Vec<Arc<Policy>>, NotQueued> {
    let holds = |policy: &Arc<Policy>| policy.when_closed != WhenClosed::Warn;
    let mut over = Vec::new();
    if !guards.iter().any(|guard| holds(&guard.policy)) {
        over = windows_over(catalog, payload.items.iter().map(|item| &item.target), labels);
        over.retain(holds);
        guards =
            over.iter().map(|policy| Guard { policy: policy.clone(), queueable: true, ground: Ground::Rule }).collect();
    }
    if guards.is_empty() {
        return Err(NotQueued::NowhereToWait);
    }
    let date = payload.sending.waits.not_before.filter(|at| now < *at);
    let from = date.unwrap_or(now);
    match (may_queue(&whole_verdict(catalog, guards, from), target, author, from), date) {
        (Err(NotQueued::Expires), Some(date)) => Err(NotQueued::NoOpeningAfter(date)),
        (result, _) => result.map(|()| over),
    }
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
        } else if let Some(blocker) = index.replay_blocker.filter(|_| payload.sending.at_once) {
            Err(NotQueued::Storage(blocker.to_string()))
        } else if let Some(link) = circle(index, target, &payload.sending.waits) {
            Err(NotQueued::Circle(link.key()))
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

    /// What the windows make of a payload that is being stored, if it may become a run.
    pub fn check(self, payload: &Payload, target: &Target, author: &Author, now: Time) -> Result<Guarded, NotQueued> {
        self.room?;
        let labels = |home: &str| payload.namespace_labels(home, self.namespaces.get(home).map(|known| known.labels()));
        let guards_of = |item: &Item| item.guards(&self.catalog, author, &labels(item.target.home()));
        let guards: Vec<Vec<Guard>> = payload.items.iter().map(guards_of).collect();
        let guarded = payload.items.iter().zip(&guards).filter(|(_, guards)| !guards.is_empty());
        has_no_nodes(guarded.map(|(item, _)| &item.target))?;
        // The controller judges such a one, by what its writes really do.
        if payload.sending.at_once {
            return Ok(Guarded {
                guards,
                over: windows_over(&self.catalog, payload.items.iter().map(|item| &item.target), labels),
            });
        }
        if !payload.sending.waits.is_empty() {
            let over = may_wait(&self.catalog, (payload, guards.concat()), labels, (target, author), now)?;
            return Ok(Guarded { guards, over });
        }
        may_queue(&whole_verdict(&self.catalog, guards.iter().flatten().cloned(), now), target, author, now)?;
        Ok(Guarded { guards, over: Vec::new() })
    }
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
