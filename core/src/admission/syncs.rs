//! Lets a sync of Argo CD or Flux that a window has let begin finish, also when the window has closed since.
//!
//! The recorder keeps the sync in the window's status from its first request to the report of its end.

use std::fmt;

use chrono::{SubsecRound, TimeDelta};

use super::in_progress::{recorded, with_record};
use crate::{
    api::{HelmPhase, HelmUpgrade, MaintenanceWindow},
    index::Index,
    policy::{Policy, WhenClosed},
    review::{Operation, Review},
    time::Time,
    tools::{Tool, sync::GitOpsSync},
};

/// With its hooks and waves.
const SYNC_LASTS: TimeDelta = TimeDelta::minutes(30);
/// Flux waits for nothing between its writes but CRDs.
const RECONCILIATION_LASTS: TimeDelta = TimeDelta::minutes(5);
/// The `revision` of a record.
const CHECKED: u32 = 0;
const BEGUN: u32 = 1;

#[derive(Clone, Debug)]
pub(super) enum SyncStep {
    Begin { sync: GitOpsSync, namespace: String, phase: HelmPhase, revision: u32 },
    End(GitOpsSync),
}

impl SyncStep {
    /// For an admitted request.
    pub fn of(review: &Review) -> Option<Self> {
        if let Some(sync) = review.ended_sync() {
            return Some(Self::End(sync));
        }
        Some(Self::Begin {
            sync: review.begun_sync()?,
            namespace: review.target.home().to_owned(),
            phase: if review.deletes_application() { HelmPhase::Uninstalling } else { HelmPhase::Upgrading },
            revision: if review.dry_run { CHECKED } else { BEGUN },
        })
    }

    /// Whether the status of `policy` may have to change. `is_guarding` says that it has let this request in.
    pub fn concerns(&self, index: &Index, policy: &Policy, is_guarding: bool, now: Time) -> bool {
        let record = recorded(index, policy).iter().find(|record| self.is_for(record) && now < record.until);
        match self {
            Self::End(_) => record.is_some(),
            Self::Begin { sync, .. } => {
                is_guarding
                    && policy.has_tool(sync.tool)
                    && policy.when_closed != WhenClosed::Warn
                    && self.advance(record.cloned(), now).as_ref() != record
            }
        }
    }

    pub fn record_in(&self, window: &MaintenanceWindow, now: Time) -> Option<MaintenanceWindow> {
        with_record(window, |record| self.is_for(record), |earlier| self.advance(earlier, now), now)
    }

    fn is_for(&self, record: &HelmUpgrade) -> bool {
        match self {
            Self::Begin { sync, namespace, .. } => record.release == sync.name() && record.namespace == *namespace,
            // An operation that ends does not end the deletion that has been waiting for it.
            Self::End(sync) => record.release == sync.name() && record.phase == HelmPhase::Upgrading,
        }
    }

    fn advance(&self, earlier: Option<HelmUpgrade>, now: Time) -> Option<HelmUpgrade> {
        let Self::Begin { sync, namespace, phase, revision } = self else { return None };
        let is_flux = sync.tool == Tool::Flux;
        // A reconciliation's later requests do not give it more time.
        let kept = earlier.filter(|earlier| is_flux && earlier.user == sync.user && earlier.revision >= *revision);
        kept.or_else(|| {
            Some(HelmUpgrade {
                namespace: namespace.clone(),
                release: sync.name(),
                revision: *revision,
                user: sync.user.clone(),
                phase: *phase,
                since: now.trunc_subsecs(0),
                until: now + if is_flux { RECONCILIATION_LASTS } else { SYNC_LASTS },
            })
        })
    }
}

impl fmt::Display for SyncStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Begin { sync, revision: CHECKED, .. } => write!(f, "{}: a dry run has passed", sync.name()),
            Self::Begin { sync, phase: HelmPhase::Uninstalling, .. } => {
                write!(f, "{}: its deletion began", sync.name())
            }
            Self::Begin { sync, .. } => write!(f, "{}: a sync began", sync.name()),
            Self::End(sync) => write!(f, "{}: the sync ended", sync.name()),
        }
    }
}

fn record_of<'a>(index: &'a Index, review: &Review, policy: &Policy, now: Time) -> Option<&'a HelmUpgrade> {
    let records = Some(recorded(index, policy)).filter(|records| !records.is_empty())?;
    let sync = review.enclosing_sync().filter(|sync| policy.has_tool(sync.tool))?;
    let name = sync.name();
    let is_it = |record: &&HelmUpgrade| record.release == name && record.namespace == review.target.home();
    records.iter().find(is_it).filter(|record| record.user == sync.user && now < record.until)
}

/// Whether `policy` lets the request in as a part of a sync that it has let begin. Until Flux has written something,
/// each of its dry runs is judged, since any of them can still hold the whole.
pub(super) fn lets_finish(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    record_of(index, review, policy, now).is_some_and(|record| match record.phase {
        HelmPhase::Uninstalling => review.operation != Operation::Update,
        _ => record.revision == BEGUN || !review.dry_run,
    })
}

/// Whether the request looks like a later part of a sync of which `policy` has no record.
pub(super) fn lacks_record(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    let follows_another = |sync: GitOpsSync| {
        policy.has_tool(sync.tool) && (sync.tool == Tool::ArgoCd || review.operation != Operation::Delete)
    };
    !review.dry_run
        && review.enclosing_sync().is_some_and(follows_another)
        && record_of(index, review, policy, now).is_none()
}
