//! What a tool has begun in the window may finish: for a bounded time, by the same user, and for its own objects.

use std::{fmt, sync::Arc};

use super::{
    helm::{
        RevisionWrite, {self},
    },
    rollbacks::admitted_by,
    syncs::{
        SyncStep, {self},
    },
};
use crate::{
    api::MaintenanceWindow,
    index::Index,
    policy::{Guard, Policy, WhenClosed},
    review::Review,
    time::Time,
};

/// What one request changes in one window's record of upgrades and syncs.
#[derive(Debug)]
pub struct RecordUpdate {
    pub policy: Arc<Policy>,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Helm(RevisionWrite),
    Sync(SyncStep),
}

/// Whether [`record_updates`] can give anything for the request.
pub fn may_update_records(review: &Review) -> bool {
    RevisionWrite::of(review).is_some() || SyncStep::of(review).is_some()
}

/// What must go on record of a request that `guards` claim.
///
/// A window that lets it in only as a rollback has judged nothing that follows, so it lets nothing finish.
pub fn record_updates(
    index: &Index,
    review: &Review,
    guards: &[Guard],
    is_admitted: bool,
    now: Time,
) -> Vec<RecordUpdate> {
    let reversing = admitted_by(index, review, guards, now);
    let is_reversal =
        |policy: &Arc<Policy>| reversing.iter().any(|other| other.name == policy.name) && !policy.outlook(now).admits();
    if let Some(write) = RevisionWrite::of(review) {
        let Some(write) = (if is_admitted { Some(write) } else { write.denied() }) else { return Vec::new() };
        let update = |policy| {
            let mut write = write.clone();
            write.is_reversal = is_reversal(&policy);
            RecordUpdate { policy, step: Step::Helm(write) }
        };
        return write.windows(index, guards).into_iter().map(update).collect();
    }
    let Some(step) = SyncStep::of(review).filter(|_| is_admitted) else { return Vec::new() };
    let is_guarding =
        |policy: &Arc<Policy>| guards.iter().any(|guard| guard.policy.name == policy.name) && !is_reversal(policy);
    let windows = index.windows.catalog().with_tools();
    let concerned = windows.filter(|policy| step.concerns(index, policy, is_guarding(policy), now));
    concerned.map(|policy| RecordUpdate { policy: policy.clone(), step: Step::Sync(step.clone()) }).collect()
}

impl RecordUpdate {
    /// `window` with this on record. None if that changes nothing.
    pub fn record_in(&self, window: &MaintenanceWindow, now: Time) -> Option<MaintenanceWindow> {
        match &self.step {
            Step::Helm(write) => write.record_in(window, now),
            Step::Sync(step) => step.record_in(window, now),
        }
    }
}

impl fmt::Display for RecordUpdate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Step::Helm(write) => write.fmt(f),
            Step::Sync(step) => step.fmt(f),
        }
    }
}

/// Whether `policy` lets the request in as a part of what it has let begin.
pub(super) fn lets_finish(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    helm::lets_finish(index, review, policy, now) || syncs::lets_finish(index, review, policy, now)
}

/// Whether the answer may depend on a record that another replica has only just written.
pub fn may_be_ahead_of_record(index: &Index, review: &Review, guards: &[Guard], now: Time) -> bool {
    let lacks_record = |Guard { policy, .. }: &Guard| {
        let matters = || !policy.outlook(now).admits() || policy.pace.direct_changes || policy.supervises();
        (helm::lacks_record(index, review, policy, now) || syncs::lacks_record(index, review, policy, now))
            && policy.when_closed != WhenClosed::Warn
            && matters()
    };
    index.windows.catalog().with_tools().next().is_some()
        && (guards.iter().any(lacks_record) || helm::may_be_ahead_of_record(index, review, guards, now))
}
