//! Lets a Helm upgrade or uninstall that a window has let in finish, and clean up after itself, also when the window
//! has closed since.
//!
//! The recorder follows the release's Secrets and keeps the upgrade in the window's status, which no user can write.
//! Nothing that a request says of itself lets it in.

use std::{fmt, sync::Arc};

use chrono::{SubsecRound, TimeDelta};
use serde_json::json;

use super::in_progress::{recorded, with_record};
use crate::{
    api::{Author, HelmPhase, HelmUpgrade, Labels, MaintenanceWindow, Target},
    index::Index,
    policy::{Catalog, Guard, Policy, WhenClosed},
    review::{Operation, Review},
    text::digest,
    time::Time,
    tools::Tool,
};

/// How long an upgrade may take, with its hooks and `--timeout`, and still be rolled back.
const UPGRADE_LASTS: TimeDelta = TimeDelta::hours(2);
/// In this last part of that time it may only clean up, and change nothing more.
const ONLY_CLEANS_UP_FOR: TimeDelta = TimeDelta::minutes(90);
/// Helm begins the rollback at once. Flux does so in its next step.
const ROLLBACK_BEGINS_WITHIN: TimeDelta = TimeDelta::minutes(5);
const ROLLBACK_LASTS: TimeDelta = TimeDelta::minutes(30);
/// With its pre-delete hooks.
const UNINSTALL_LASTS: TimeDelta = TimeDelta::minutes(30);

/// A write to the Secret of one revision.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionWrite {
    namespace: String,
    pub(super) release: String,
    pub(super) revision: u32,
    user: String,
    pub(super) step: HelmStep,
    /// Whether it was let in as a rollback, which vouches for none of its objects.
    pub(super) is_reversal: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HelmStep {
    BeginUpgrade,
    BeginRollback,
    BeginUninstall,
    HoldUninstall,
    FailUpgrade,
    End,
}

impl RevisionWrite {
    pub fn of(review: &Review) -> Option<Self> {
        let target = Some(&review.target).filter(|target| target.is_helm_revision())?;
        let before = target.labels.get("status")?.as_str();
        let after = review.new_labels.as_ref().and_then(|labels| labels.get("status")).map(String::as_str);
        let step = match (review.operation, before, after) {
            (Operation::Create, "pending-upgrade", _) => HelmStep::BeginUpgrade,
            (Operation::Create, "pending-rollback", _) => HelmStep::BeginRollback,
            (Operation::Update, _, Some(after)) if after == before => return None,
            (Operation::Update, "pending-upgrade", Some("failed")) => HelmStep::FailUpgrade,
            (Operation::Update, _, Some("uninstalling")) => HelmStep::BeginUninstall,
            (Operation::Update, "pending-upgrade" | "pending-rollback", _) => HelmStep::End,
            _ => return None,
        };
        Some(Self {
            namespace: target.namespace.clone()?,
            release: target.labels.get("name")?.clone(),
            revision: target.labels.get("version")?.parse().ok()?,
            user: user_digest(review),
            step,
            is_reversal: false,
        })
    }

    /// What must go on record when this write is denied. Helm goes on to delete the objects of a held uninstall, and
    /// the record of an upgrade that was killed would let some of those deletions in.
    pub fn denied(self) -> Option<Self> {
        (self.step == HelmStep::BeginUninstall).then_some(Self { step: HelmStep::HoldUninstall, ..self })
    }

    fn is_for(&self, upgrade: &HelmUpgrade) -> bool {
        upgrade.namespace == self.namespace && upgrade.release == self.release
    }

    /// Whether this begins the rollback of that very upgrade, by the same user.
    fn rolls_back(&self, upgrade: &HelmUpgrade) -> bool {
        let failed = upgrade.revision.saturating_add(u32::from(upgrade.phase != HelmPhase::RollingBack));
        self.step == HelmStep::BeginRollback
            && self.is_for(upgrade)
            && self.user == upgrade.user
            && self.revision == failed
    }

    /// The windows whose status may have to change once this write is admitted. `guards` are those that claim it.
    pub fn windows(&self, index: &Index, guards: &[Guard]) -> Vec<Arc<Policy>> {
        let has_record = |policy: &Policy| recorded(index, policy).iter().any(|upgrade| self.is_for(upgrade));
        let is_guarding = |policy: &Policy| {
            policy.when_closed != WhenClosed::Warn && guards.iter().any(|guard| guard.policy.name == policy.name)
        };
        index
            .windows
            .catalog()
            .with_tools()
            .filter(|policy| is_guarding(policy) || has_record(policy))
            .cloned()
            .collect()
    }

    /// `window` with this write on record. None if that changes nothing.
    pub fn record_in(&self, window: &MaintenanceWindow, now: Time) -> Option<MaintenanceWindow> {
        with_record(window, |upgrade| self.is_for(upgrade), |earlier| self.advance(earlier, now), now)
    }

    fn advance(&self, earlier: Option<HelmUpgrade>, now: Time) -> Option<HelmUpgrade> {
        let is_same = |upgrade: &HelmUpgrade| upgrade.revision == self.revision && upgrade.user == self.user;
        let begin = |phase, lasts| HelmUpgrade {
            namespace: self.namespace.clone(),
            release: self.release.clone(),
            revision: self.revision,
            user: self.user.clone(),
            phase,
            since: now.trunc_subsecs(0),
            until: now + lasts,
        };
        match (self.step, earlier) {
            (HelmStep::BeginRollback, Some(upgrade))
                if upgrade.phase == HelmPhase::RollingBack && is_same(&upgrade) =>
            {
                Some(upgrade)
            }
            (_, Some(upgrade)) if upgrade.phase == HelmPhase::Failed && self.rolls_back(&upgrade) => {
                Some(HelmUpgrade {
                    phase: HelmPhase::RollingBack,
                    revision: self.revision,
                    until: now + ROLLBACK_LASTS,
                    ..upgrade
                })
            }
            (HelmStep::BeginUpgrade | HelmStep::BeginRollback, _) => {
                Some(begin(HelmPhase::Upgrading, if self.is_reversal { ONLY_CLEANS_UP_FOR } else { UPGRADE_LASTS }))
            }
            (HelmStep::BeginUninstall, _) => Some(begin(HelmPhase::Uninstalling, UNINSTALL_LASTS)),
            (HelmStep::FailUpgrade, Some(upgrade)) if upgrade.phase == HelmPhase::Upgrading && is_same(&upgrade) => {
                Some(HelmUpgrade { phase: HelmPhase::Failed, until: now + ROLLBACK_BEGINS_WITHIN, ..upgrade })
            }
            (HelmStep::FailUpgrade, earlier) => earlier,
            (HelmStep::End, earlier) => earlier.filter(|upgrade| upgrade.revision != self.revision),
            (HelmStep::HoldUninstall, _) => None,
        }
    }
}

impl fmt::Display for RevisionWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = match self.step {
            HelmStep::BeginUpgrade => "an upgrade began",
            HelmStep::BeginRollback => "a rollback began",
            HelmStep::BeginUninstall => "an uninstall began",
            HelmStep::HoldUninstall => "an uninstall was held",
            HelmStep::FailUpgrade => "the upgrade failed, and may be rolled back",
            HelmStep::End => "the upgrade or rollback ended",
        };
        write!(f, "Helm release {}, revision {}: {step}", self.release, self.revision)
    }
}

fn user_digest(review: &Review) -> String {
    digest([review.author.username.as_str()])
}

/// The upgrade in `policy`'s status that this request is a part of.
fn upgrade_of<'a>(index: &'a Index, review: &Review, policy: &Policy, now: Time) -> Option<&'a HelmUpgrade> {
    let upgrades = Some(recorded(index, policy)).filter(|upgrades| !upgrades.is_empty())?;
    let release = match RevisionWrite::of(review) {
        Some(write) => write.release,
        None => review.helm_release().filter(|release| release.namespace == review.target.home())?.name,
    };
    let user = user_digest(review);
    upgrades.iter().find(|upgrade| {
        upgrade.namespace == review.target.home()
            && upgrade.release == release
            && upgrade.user == user
            && now < upgrade.until
    })
}

/// Whether `policy` lets the request in as a part of an upgrade that it has let begin.
pub(super) fn lets_finish(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    let Some(upgrade) = upgrade_of(index, review, policy, now) else { return false };
    if let Some(write) = RevisionWrite::of(review) {
        return matches!(upgrade.phase, HelmPhase::Failed | HelmPhase::RollingBack) && write.rolls_back(upgrade);
    }
    let created = || review.old.as_ref()?.metadata.get("creationTimestamp")?.parse::<Time>();
    match upgrade.phase {
        HelmPhase::Upgrading if now + ONLY_CLEANS_UP_FOR < upgrade.until => {
            review.operation == Operation::Delete || is_sent_by_tool(review, policy)
        }
        // Helm would only log the refusal, and leave behind what the chart no longer has.
        HelmPhase::Upgrading => review.is_relocated,
        // `--cleanup-on-fail` deletes what the upgrade made, and gives up the rollback if it cannot.
        HelmPhase::Failed => review.operation == Operation::Delete && created() >= Some(upgrade.since),
        // What kubectl sends is a change of its own, and is queued as usual.
        HelmPhase::RollingBack => !review.manager.as_deref().is_some_and(|manager| policy.replays(manager)),
        // What is newer belongs to a later release of the same name.
        HelmPhase::Uninstalling => review.operation == Operation::Delete && created() < Some(upgrade.since),
    }
}

/// Helm names its field manager. What kubectl sends is a change of its own.
fn is_sent_by_tool(review: &Review, policy: &Policy) -> bool {
    review.subresource.is_empty() && review.manager.as_deref().is_some_and(|manager| !policy.replays(manager))
}

/// Whether the request looks like a part of an upgrade of which `policy` has no record.
pub(super) fn lacks_record(index: &Index, review: &Review, policy: &Policy, now: Time) -> bool {
    policy.holds_whole(Tool::Helm, &review.author)
        && !review.dry_run
        && is_sent_by_tool(review, policy)
        && review.helm_release().is_some()
        && upgrade_of(index, review, policy, now).is_none()
}

/// Whether the request may follow a write that another replica has only just put on record.
pub fn may_be_ahead_of_record(index: &Index, review: &Review, guards: &[Guard], now: Time) -> bool {
    guards.iter().any(|Guard { policy, .. }| {
        upgrade_of(index, review, policy, now).is_some_and(|upgrade| match RevisionWrite::of(review) {
            Some(write) => upgrade.phase == HelmPhase::Upgrading && write.rolls_back(upgrade),
            None => upgrade.phase == HelmPhase::Failed && !lets_finish(index, review, policy, now),
        })
    })
}

/// For an object that Helm manages: the Secret with which `user`'s upgrade of it would begin, and the windows that
/// guard that. An override of the object does not cover this Secret.
pub fn upgrade_guards(
    catalog: &Catalog,
    object: &Target,
    user: &Author,
    namespace_labels: &Labels,
) -> (Target, Vec<Guard>) {
    let secret = Target {
        version: "v1".into(),
        kind: "Secret".into(),
        resource: "secrets".into(),
        namespace: object.namespace.clone(),
        ..Target::default()
    };
    let mut labels = json!({"owner": "helm", "status": "pending-upgrade"});
    if let Some(release) = object.labels.get("app.kubernetes.io/instance") {
        labels["name"] = json!(release);
    }
    let body = Review::body(&secret, user, None, Some(&json!({"metadata": {"labels": labels}})));
    let mut guards = Review::parse(&body).map(|review| catalog.guards(&review, namespace_labels)).unwrap_or_default();
    guards.retain(|guard| object.namespace.is_some() && guard.policy.tools().next().is_some());
    (secret, guards)
}
