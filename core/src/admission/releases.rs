//! Whether a release may be queued. The plugin asks before it stores one, and the recorder when it is stored.

use serde_json::json;

use super::{NotQueued, Verdict};
use crate::{
    policy::{Catalog, Guard, WhenClosed},
    queue::{
        enqueue::is_full,
        index::{Index, ReplayBlocker},
        release::{Item, MANAGER, Payload},
    },
    resources::{Author, MaintenanceRun, Target},
    review::Review,
    text::printable,
    time::Time,
};

/// The verdict on a release as a whole, whose objects have these `guards`. Overrides for objects do not count: the
/// run will need all its windows open.
pub fn judge(catalog: &Catalog, guards: impl IntoIterator<Item = Guard>, now: Time) -> Verdict {
    let mut guards: Vec<Guard> = guards.into_iter().collect();
    // Of one window's guards, the strictest is kept.
    guards.sort_by(|a, b| (&a.policy.name, a.queueable).cmp(&(&b.policy.name, b.queueable)));
    guards.dedup_by(|a, b| a.policy.name == b.policy.name);
    Verdict::new(catalog, guards, &[], now)
}

/// Whether the windows would queue the release `target`. Unlike a single run, it can hold creations and Secrets.
pub fn may_queue(verdict: &Verdict, target: &Target, author: &Author, now: Time) -> Result<(), NotQueued> {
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
        let labels = payload.namespace_labels(home, index.namespaces.get(home).map(|known| &known.labels));
        item.guards(catalog, author, &labels)
    };
    let guards: Vec<Vec<Guard>> = payload.items.iter().map(guards_of).collect();
    if payload.items.iter().zip(&guards).any(|(item, guards)| item.target.resource == "nodes" && !guards.is_empty()) {
        return Err(NotQueued::Never("a change to a node"));
    }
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
