//! What a tool has begun in the window may finish: for a bounded time, by the same user, and for its own objects.
//!
//! It is kept in a record, which no user can write. Nothing that a request says of itself lets it in.

use std::{fmt, sync::Arc};

use super::verdict::Verdict;
use crate::{
    api::{Fact, InProgress, MaintenanceRecord, RecordSpec, Tool, Topic},
    index::Index,
    policy::{Guard, Policy, WhenClosed},
    review::Review,
    time::Time,
    tools::{
        deployers::command_of,
        flux,
        integration::{Event, Milestone, Stateful},
    },
};
/// What one request changes in one window's record of one upgrade or sync.
#[derive(Debug)]
pub struct RecordUpdate {
    pub policy: Arc<Policy>,
    /// Where it counts.
    pub namespace: String,
    milestone: Milestone,
}

pub enum RecordWrite {
    /// It has a UID if it replaces the stored record.
    Put(Box<MaintenanceRecord>),
    Delete,
}

impl RecordUpdate {
    pub fn record_name(&self) -> String {
        Topic::InProgress(self.milestone.tool, &self.milestone.part.subject)
            .record_name(&self.policy.uid, &self.namespace)
    }

    /// What to do with the `stored` record. None if it is right as it is.
    pub fn write(&self, stored: Option<&MaintenanceRecord>, now: Time) -> Option<RecordWrite> {
        let earlier = stored.and_then(MaintenanceRecord::in_progress).filter(|change| now < change.until);
        let next = self.milestone.tool.integration().as_stateful()?.advance(&self.milestone, earlier.cloned(), now);
        if next.as_ref() == earlier {
            return None;
        }
        let Some(next) = next else { return Some(RecordWrite::Delete) };
        let mut record =
            MaintenanceRecord::of(&self.policy.name, &self.policy.uid, &self.namespace, Fact::InProgress(next));
        if let Some(stored) = stored {
            record.metadata = stored.metadata.clone();
        }
        Some(RecordWrite::Put(Box::new(record)))
    }
}

impl fmt::Display for RecordUpdate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.milestone.fmt(f)
    }
}

/// What must go on record of a request that `guards` claim, and that `verdict` is about.
pub(super) fn record_updates(
    index: &Index,
    review: &Review,
    (guards, verdict): (&[Guard], &Verdict),
    is_admitted: bool,
    now: Time,
) -> Vec<RecordUpdate> {
    let Some(mut milestone) = Tool::stateful().find_map(|(_, tool)| tool.milestone(review)) else { return Vec::new() };
    match milestone.event {
        _ if is_admitted => {}
        Event::BeginDeletion => milestone.event = Event::HoldDeletion,
        _ => return Vec::new(),
    }
    let home = review.target.home();
    let mut updates: Vec<RecordUpdate> = Vec::new();
    for Guard { policy, .. } in guards.iter().filter(|_| is_admitted) {
        if policy.when_closed == WhenClosed::Warn || !policy.holds_whole(milestone.tool, &review.author) {
            continue;
        }
        if let Event::Write(pause) = milestone.event {
            let closes = !policy.schedule().is_some_and(|times| times.admits(now + pause));
            if !verdict.is_open(policy) || !(closes || policy.pace.direct_changes) {
                continue;
            }
        }
        // A window that lets it in only as a rollback has judged nothing that follows.
        let is_reversal =
            !policy.outlook(now).admits() && verdict.reversals(now).any(|other| other.name == policy.name);
        let event = if is_reversal { Event::BeginReversal } else { milestone.event };
        let milestone = Milestone { event, ..milestone.clone() };
        updates.push(RecordUpdate { policy: policy.clone(), namespace: home.to_owned(), milestone });
    }
    // Only a Helm release is known by its namespace. A sync ends in all of its namespaces at once.
    let ends_everywhere = milestone.event == Event::End && milestone.tool != Tool::Helm;
    let is_its = |change: &InProgress| change.tool == milestone.tool && change.subject == milestone.part.subject;
    let may_have_records = !matches!(milestone.event, Event::Check | Event::Begin | Event::Part | Event::Write(_))
        || milestone.tool == Tool::Helm;
    for record in
        index.records.iter().take_while(|_| may_have_records).filter(|it| it.in_progress().is_some_and(is_its))
    {
        let RecordSpec { window, namespace, .. } = &record.spec;
        let is_new = !updates.iter().any(|update| update.policy.name == *window && update.namespace == *namespace);
        if let Some(policy) =
            index.windows.catalog().get(window).filter(|_| is_new && (ends_everywhere || namespace == home))
        {
            updates.push(RecordUpdate {
                policy: policy.clone(),
                namespace: namespace.clone(),
                milestone: milestone.clone(),
            });
        }
    }
    // Each request of a sync or a deployer is a milestone, and most change nothing.
    updates.retain(|update| {
        let known = index.records.get(&update.namespace, &update.record_name());
        !(matches!(milestone.tool, Tool::Flux | Tool::Deployer) || milestone.event == Event::Part)
            || update.write(known.map(AsRef::as_ref), now).is_some()
    });
    updates
}

/// For each tool whose change the request claims to belong to: the record of that change, if `policy` has one.
fn claims<'a>(
    index: &'a Index,
    review: &'a Review,
    policy: &'a Policy,
    now: Time,
) -> impl Iterator<Item = (&'static dyn Stateful, Option<InProgress>)> + 'a {
    Tool::stateful().filter(|(tool, _)| policy.holds_whole(*tool, &review.author)).filter_map(
        move |(tool, stateful)| {
            let part = stateful.part(review)?;
            let record = match index.recorded(policy, review.target.home(), Topic::InProgress(tool, &part.subject)) {
                Some(Fact::InProgress(change)) if change.user == part.user && now < change.until => Some(change),
                _ => None,
            };
            Some((stateful, record))
        },
    )
}

fn is_replayed(review: &Review, policy: &Policy) -> bool {
    review.manager.as_deref().is_some_and(|manager| policy.replays(manager))
}

/// Whether `policy` lets the request in as a part of what it has let begin.
pub(super) fn lets_finish(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    claims(index, review, policy, now)
        .any(|(tool, record)| record.is_some_and(|it| tool.lets_finish(review, &it, is_replayed(review, policy), now)))
}

/// Whether a deployer sends the request, and `policy` has just let in an earlier one of the same user's. Somebody who
/// closes the window by an edit ends that.
pub(super) fn has_begun(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    let was_open = |at| policy.schedule().is_some_and(|times| times.admits(at));
    let recorded =
        || index.recorded(policy, review.target.home(), Topic::InProgress(Tool::Deployer, &command_of(review).subject));
    review.deployer().is_some()
        && matches!(recorded(), Some(Fact::InProgress(change)) if now < change.until && was_open(change.since))
}

/// Whether the answer may depend on a record that another replica has only just written.
pub(super) fn may_be_ahead_of_record(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    // The request before it may have taken the last slot: a deployer's, or the cordon of a drain.
    if policy.pace.direct_changes && index.windows.pacing(&policy.name).wait_direct(&policy.pace, now).is_some() {
        let may_deploy = policy.has_tool(Tool::Deployer) && review.deployer().is_some() && !review.dry_run;
        let is_uncordoned = review.node.as_ref().is_some_and(|node| !index.drains.contains_key(node));
        if (may_deploy && !has_begun(index, review, policy, now)) || (is_uncordoned && policy.guards_cordon()) {
            return policy.outlook(now).admits();
        }
    }
    let has_run = || review.sender().is_some_and(|object| index.runs.syncs_of(&object.key()).next().is_some());
    let matters = !policy.outlook(now).admits() || policy.pace.direct_changes || policy.supervises() || has_run();
    matters
        && policy.when_closed != WhenClosed::Warn
        && claims(index, review, policy, now)
            .any(|(tool, record)| tool.may_be_ahead_of(review, record.as_ref(), is_replayed(review, policy), now))
}

/// Whether the request ends a reconciliation whose record may not have reached this replica. If that stayed, the next
/// reconciliation would pass for the rest of this one.
pub(super) fn may_end_unseen_record(index: &Index, review: &Review) -> bool {
    flux::ends_eventful(review).is_some_and(|subject| {
        let mut known = index.records.iter().filter_map(|record| record.in_progress());
        !known.any(|change| change.tool == Tool::Flux && change.subject == subject)
    })
}

/// The name of the record that would let the request finish, if it could be that of a change which has just ended.
pub(super) fn doubtful_record(index: &Index, review: &Review, policy: &Policy, now: Time) -> Option<String> {
    let record = claims(index, review, policy, now).find_map(|(tool, record)| {
        record
            .filter(|it| tool.may_begin_anew(review) && tool.lets_finish(review, it, is_replayed(review, policy), now))
    })?;
    Some(Topic::InProgress(record.tool, &record.subject).record_name(&policy.uid, review.target.home()))
}
