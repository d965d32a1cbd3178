//! Helm: the objects and the Secrets of its releases.

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    deployers::NEW_WORKLOADS,
    helm_revision,
    integration::{
        Event, Integration, Milestone, Part, Scopes, Stateful, ToolEntry, ToolProgress, at_the_opening, metadata_text,
    },
};
use crate::{
    api::{InProgress, Target, Tool, ToolChange, ToolPhase},
    cel::{NAMESPACE, SUBRESOURCE, TERMINATING, USER, all, any, list, not, quote},
    names,
    names::{COLLECTORS, CONTROLLERS},
    review::{Operation, Review},
    text::{digest, shell_word},
    time::Time,
};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// A Helm release.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HelmRelease {
    pub namespace: String,
    pub name: String,
}

impl HelmRelease {
    /// Outside its own namespace, a release is known as `NAMESPACE/NAME`.
    fn part(self, review: &Review) -> Part {
        let Self { namespace, name } = self;
        let subject = if namespace == review.target.home() { name } else { format!("{namespace}/{name}") };
        Part { subject, user: digest([review.author.username.as_str()]) }
    }
}

/// How long an upgrade may take, with its hooks and `--timeout`, and still be rolled back.
const UPGRADE_LASTS: TimeDelta = TimeDelta::hours(2);

/// In this last part of that time it may only clean up, and change nothing more.
const ONLY_CLEANS_UP_FOR: TimeDelta = TimeDelta::minutes(90);

/// Helm begins the rollback at once. Flux does so in its next step.
const ROLLBACK_BEGINS_WITHIN: TimeDelta = TimeDelta::minutes(5);

const ROLLBACK_LASTS: TimeDelta = TimeDelta::minutes(30);

/// With its pre-delete hooks.
const UNINSTALL_LASTS: TimeDelta = TimeDelta::minutes(30);

pub(crate) struct Helm;

impl Integration for Helm {
    fn entries(&self, Scopes { may_have, surely_has }: &Scopes) -> Vec<ToolEntry> {
        let release = format!("{}.orValue('')", annotation(RELEASE_NAMESPACE));
        let uninstall = ToolEntry {
            name: "helm-uninstall",
            is_judging: true,
            resources: vec![("*", "*")],
            operations: &[Operation::Delete],
            label: Some((MANAGED_BY, "Helm")),
            condition: all([
                uninstalls(),
                format!("[dyn({release}), dyn({NAMESPACE})].exists(n, n != '' && {})", may_have("n")),
            ]),
        };
        // A release may deploy into a window from anywhere. An outage of ours must not hold up those that do not.
        let is_elsewhere = format!("!({NAMESPACE} in {})", list(["kube-system", names::SYSTEM_NAMESPACE]));
        let revisions = ToolEntry {
            name: "observer-helm",
            is_judging: false,
            resources: vec![("", "secrets")],
            operations: &[Operation::Create, Operation::Update],
            label: Some(("owner", "helm")),
            condition: all([
                any([ends_upgrade(), all([begins_upgrade(), not(surely_has(NAMESPACE))])]),
                any([is_elsewhere, may_have(NAMESPACE)]),
            ]),
        };
        let workloads = ToolEntry {
            name: "observer-helm-workloads",
            is_judging: false,
            resources: NEW_WORKLOADS.into(),
            operations: &[Operation::Create],
            label: Some((MANAGED_BY, "Helm")),
            condition: all([
                format!("object.?metadata.?annotations[?{}].hasValue()", quote(RELEASE_NAME)),
                may_have(NAMESPACE),
            ]),
        };
        vec![uninstall, revisions, workloads]
    }

    fn relocations(&self, review: &Review) -> Vec<String> {
        let own = review.own_namespace();
        if let Some(HelmRelease { namespace, .. }) = review.uninstalled_release() {
            return [namespace.clone()].into_iter().chain(own.filter(|own| *own != namespace)).collect();
        }
        let all = if self.milestone(review).is_some() { helm_revision::namespaces(review) } else { &[] };
        all.iter().filter(|name| Some(*name) != own.as_ref()).cloned().collect()
    }

    fn advice(&self, review: &Review) -> Option<String> {
        let done = match (self.milestone(review), review.uninstalled_release()) {
            (Some(Milestone { event: Event::BeginDeletion, .. }), _) => "The uninstall is held.".to_owned(),
            // Helm prunes its history first, but keeps the deployed revision.
            (Some(Milestone { revision: ..=2, .. }), _) => "Helm has changed nothing.".to_owned(),
            (Some(_), _) => {
                "Helm has changed none of the release's objects, but may have pruned its history.".to_owned()
            }
            (None, Some(release)) => {
                format!("It belongs to Helm release {}, whose objects are all held.", release.name)
            }
            (None, None) => review.creates_uninstall_hook().then(|| "The uninstall is held.".to_owned())?,
        };
        Some(format!("{done} Re-run it {}", at_the_opening(review)))
    }

    fn undoes_edits_of(&self, object: &Value) -> Option<String> {
        let name = metadata_text(object, "annotations", RELEASE_NAME)?;
        Some(format!(
            "Helm release {name}, whose history will not have this, and whose next upgrade or rollback will undo it"
        ))
    }

    fn as_stateful(&self) -> Option<&dyn Stateful> {
        Some(self)
    }
}

impl Stateful for Helm {
    /// Helm writes the Secret of a revision before it changes anything, and again when it has done.
    fn milestone(&self, review: &Review) -> Option<Milestone> {
        let labels = &Some(&review.target).filter(|target| target.is_helm_revision())?.labels;
        let before = labels.get("status")?.as_str();
        let after = review.new_labels.as_ref().and_then(|labels| labels.get("status")).map(String::as_str);
        let event = match (review.operation, before, after) {
            (Operation::Create, "pending-upgrade", _) => Event::Begin,
            (Operation::Create, "pending-rollback", _) => Event::BeginRollback,
            (Operation::Update, _, Some(after)) if after == before => return None,
            (Operation::Update, "pending-upgrade", Some("failed")) => Event::Fail,
            (Operation::Update, _, Some("uninstalling")) => Event::BeginDeletion,
            (Operation::Update, "pending-upgrade" | "pending-rollback", _) => Event::End,
            _ => return None,
        };
        let release = HelmRelease {
            namespace: helm_revision::namespaces(review).first()?.clone(),
            name: labels.get("name")?.clone(),
        };
        let part = release.part(review);
        Some(Milestone { tool: Tool::Helm, part, revision: labels.get("version")?.parse().ok()?, event })
    }

    fn advance(&self, milestone: &Milestone, earlier: Option<InProgress>, now: Time) -> Option<InProgress> {
        let Milestone { event, revision, .. } = *milestone;
        let is_same = |upgrade: &InProgress| upgrade.revision == revision && upgrade.user == milestone.part.user;
        match (event, earlier) {
            (Event::BeginRollback | Event::BeginReversal, Some(upgrade))
                if upgrade.phase == ToolPhase::RollingBack && is_same(&upgrade) =>
            {
                Some(upgrade)
            }
            (_, Some(upgrade)) if upgrade.phase == ToolPhase::Failed && rolls_back(milestone, &upgrade) => {
                Some(InProgress { phase: ToolPhase::RollingBack, revision, until: now + ROLLBACK_LASTS, ..upgrade })
            }
            (Event::Begin | Event::BeginRollback, _) => Some(milestone.begin(ToolPhase::Upgrading, UPGRADE_LASTS, now)),
            (Event::BeginReversal, _) => Some(milestone.begin(ToolPhase::Upgrading, ONLY_CLEANS_UP_FOR, now)),
            (Event::BeginDeletion, _) => Some(milestone.begin(ToolPhase::Uninstalling, UNINSTALL_LASTS, now)),
            (Event::Fail, Some(upgrade)) if upgrade.phase == ToolPhase::Upgrading && is_same(&upgrade) => {
                Some(InProgress { phase: ToolPhase::Failed, until: now + ROLLBACK_BEGINS_WITHIN, ..upgrade })
            }
            (Event::End, earlier) => earlier.filter(|upgrade| upgrade.revision != revision),
            // Helm goes on to delete the objects, and the record of an upgrade that was killed would let some go.
            (Event::HoldDeletion, _) => None,
            (Event::Fail | Event::Check | Event::Part | Event::Write(_), earlier) => earlier,
        }
    }

    fn part(&self, review: &Review) -> Option<Part> {
        self.milestone(review).map(|milestone| milestone.part).or_else(|| Some(review.helm_release()?.part(review)))
    }

    fn lets_finish(&self, review: &Review, upgrade: &InProgress, is_replayed: bool, now: Time) -> bool {
        if let Some(milestone) = self.milestone(review) {
            return matches!(upgrade.phase, ToolPhase::Failed | ToolPhase::RollingBack)
                && rolls_back(&milestone, upgrade);
        }
        let created = || review.old.as_ref()?.metadata.get("creationTimestamp")?.parse::<Time>();
        match upgrade.phase {
            ToolPhase::Upgrading if now + ONLY_CLEANS_UP_FOR < upgrade.until => {
                review.operation == Operation::Delete || is_sent_by_helm(review, is_replayed)
            }
            // Helm would only log the refusal, and leave behind what the chart no longer has.
            ToolPhase::Upgrading => review.is_relocated(),
            // `--cleanup-on-fail` deletes what the upgrade made, and gives up the rollback if it cannot.
            ToolPhase::Failed => review.operation == Operation::Delete && created() >= Some(upgrade.since),
            ToolPhase::RollingBack => !is_replayed,
            // What is newer belongs to a later release of the same name.
            ToolPhase::Uninstalling => review.operation == Operation::Delete && created() < Some(upgrade.since),
            ToolPhase::Checked => false,
        }
    }

    fn may_be_ahead_of(&self, review: &Review, upgrade: Option<&InProgress>, is_replayed: bool, now: Time) -> bool {
        match (upgrade, self.milestone(review)) {
            (None, milestone) => milestone.is_none() && !review.dry_run && is_sent_by_helm(review, is_replayed),
            (Some(upgrade), Some(milestone)) => {
                upgrade.phase == ToolPhase::Upgrading && rolls_back(&milestone, upgrade)
            }
            (Some(upgrade), None) => {
                upgrade.phase == ToolPhase::Failed && !self.lets_finish(review, upgrade, is_replayed, now)
            }
        }
    }

    fn describe(&self, upgrade: &InProgress, namespace: &str) -> String {
        let doing = match upgrade.phase {
            ToolPhase::Checked | ToolPhase::Upgrading => "is upgrading",
            ToolPhase::Failed => "has failed and may roll back",
            ToolPhase::RollingBack => "is rolling back",
            ToolPhase::Uninstalling => "may finish its uninstall",
        };
        let (namespace, name) = upgrade.subject.split_once('/').unwrap_or((namespace, &upgrade.subject));
        format!("Helm release {namespace}/{name} {doing}")
    }
}

/// If the request begins an upgrade or a rollback: the target of its run, and what that follows.
pub(super) fn begun_change(review: &Review) -> Option<(Target, ToolChange)> {
    let release = review.target.helm_release_target().filter(|_| review.operation == Operation::Create)?;
    let secret = Target { namespace: review.own_namespace(), uid: String::new(), ..review.target.clone() };
    let undo = secret.helm_rollback_command();
    Some((release, ToolChange::following(Target { labels: Default::default(), ..secret }, None, undo)))
}

/// Whether `milestone` begins the rollback of that very upgrade, by the same user.
fn rolls_back(milestone: &Milestone, upgrade: &InProgress) -> bool {
    let failed = upgrade.revision.saturating_add(u32::from(upgrade.phase != ToolPhase::RollingBack));
    matches!(milestone.event, Event::BeginRollback | Event::BeginReversal)
        && milestone.part.user == upgrade.user
        && milestone.revision == failed
}

/// Helm names its field manager. What kubectl sends is a change of its own.
fn is_sent_by_helm(review: &Review, is_replayed: bool) -> bool {
    review.subresource.is_empty() && review.manager.is_some() && !is_replayed
}

impl Target {
    /// Whether the object has the label that Helm puts on all that it installs.
    pub fn is_managed_by_helm(&self) -> bool {
        self.labels.get(MANAGED_BY).is_some_and(|manager| manager == "Helm")
    }

    /// Whether this is one of the Secrets in which Helm keeps the revisions of a release.
    pub(crate) fn is_helm_revision(&self) -> bool {
        self.group.is_empty() && self.resource == "secrets" && self.labels.get("owner").is_some_and(|by| by == "helm")
    }

    /// For such a Secret: its release, as the target of a run.
    pub(crate) fn helm_release_target(&self) -> Option<Self> {
        Some(release_target(self.home(), self.labels.get("name").filter(|_| self.is_helm_revision())?))
    }

    /// For such a Secret: the command that goes back to the revision before it.
    fn helm_rollback_command(&self) -> Option<String> {
        let before = self.labels.get("version")?.parse::<u32>().ok()?.checked_sub(1)?;
        Some(format!("helm rollback {} {before} -n {}", shell_word(self.labels.get("name")?), shell_word(self.home())))
    }
}

impl Review<'_> {
    fn creates_uninstall_hook(&self) -> bool {
        let hook = || self.new.as_ref()?.text_at(&["metadata", "annotations", "helm.sh/hook"]);
        self.operation == Operation::Create && self.target.resource == "jobs" && hook().as_deref() == Some("pre-delete")
    }

    /// Whether it writes the Secret with which an upgrade, a rollback or an uninstall begins.
    pub(crate) fn begins_helm_change(&self) -> bool {
        Helm.milestone(self)
            .is_some_and(|it| matches!(it.event, Event::Begin | Event::BeginRollback | Event::BeginDeletion))
    }

    pub(crate) fn is_relocated_uninstall(&self) -> bool {
        self.relocated_by == Some(Tool::Helm) && self.operation == Operation::Delete
    }

    /// For one of Helm's Secrets: whether it counts here in its release's own namespace.
    pub(crate) fn is_at_helm_release(&self) -> bool {
        Helm.milestone(self).is_some_and(|it| !it.part.subject.contains('/'))
    }

    /// The release that owns the object.
    pub(crate) fn helm_release(&self) -> Option<HelmRelease> {
        let object = self.old.as_ref().or(self.new.as_ref()).filter(|_| self.target.is_managed_by_helm())?;
        let annotation = |key| Some(object.text_at(&["metadata", "annotations", key])?.into_owned());
        Some(HelmRelease { namespace: annotation(RELEASE_NAMESPACE)?, name: annotation(RELEASE_NAME)? })
    }

    /// The release that an uninstall would send this request for. A ReplicaSet has its Deployment's annotations, so
    /// what has an owner does not count.
    pub(crate) fn uninstalled_release(&self) -> Option<HelmRelease> {
        let user = self.author.username.as_str();
        let is_upkeep = || user.starts_with(CONTROLLERS) || COLLECTORS.contains(&user) || self.is_terminating();
        let has_owner = || self.old.as_ref().is_some_and(|old| old.metadata.get("ownerReferences").is_some());
        if self.operation != Operation::Delete || self.target.group == names::GROUP || is_upkeep() || has_owner() {
            return None;
        }
        self.helm_release()
    }
}

/// The target of the runs about a Helm release. No such object exists.
fn release_target(namespace: &str, name: &str) -> Target {
    Target {
        group: names::HELM_GROUP.into(),
        version: "v1".into(),
        kind: "HelmRelease".into(),
        resource: "releases".into(),
        namespace: Some(namespace.into()),
        name: name.into(),
        ..Target::default()
    }
}

/// What the Secret of a revision says.
pub(super) fn progress(secret: &Value) -> ToolProgress {
    match secret["metadata"]["labels"]["status"].as_str() {
        Some("pending-upgrade" | "pending-rollback") => ToolProgress::Underway,
        Some("failed") => ToolProgress::Failed("Helm reports that it has failed".into()),
        _ => ToolProgress::Complete,
    }
}

fn annotation(key: &str) -> String {
    format!("oldObject.?metadata.?annotations[?{}]", quote(key))
}

fn uninstalls() -> String {
    all([
        format!("{}.hasValue() && {}.hasValue()", annotation(RELEASE_NAME), annotation(RELEASE_NAMESPACE)),
        format!("{SUBRESOURCE} == '' && request.resource.group != {}", quote(names::GROUP)),
        format!("!oldObject.?metadata.?ownerReferences.hasValue() && !{TERMINATING}"),
        format!("!{USER}.startsWith({}) && !({USER} in {})", quote(CONTROLLERS), list(COLLECTORS)),
    ])
}

fn ends_upgrade() -> String {
    let [old, new] = ["oldObject", "object"].map(|root| format!("{root}.?metadata.?labels[?'status'].orValue('')"));
    format!("{old} in ['pending-upgrade', 'pending-rollback'] && !({new} in [{old}, 'uninstalling'])")
}

fn begins_upgrade() -> String {
    let [old, new] = ["oldObject", "object"].map(|root| format!("{root}.?metadata.?labels[?'status'].orValue('')"));
    format!(
        "(oldObject == null ? {new} in ['pending-upgrade', 'pending-rollback'] : {new} == 'uninstalling' && {old} != {new})"
    )
}
