//! What earlier versions stored, in today's form. Nothing else knows an older one.
//!
//! Whoever reads an object from the API server passes it through here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    ChangedObject, Fact, InProgress, MaintenanceRecord, MaintenanceRun, MaintenanceWindow, Notice, ObjectChange,
    ReversibleChange, RunKind, RunSpec, Tool, ToolPhase,
};
use crate::{
    api::{FollowedObject, Target},
    machine::{Reason, RunState},
    names::SYSTEM_NAMESPACE,
    time::Time,
};

/// Fills in what earlier versions left out of a run.
pub fn run(mut run: MaintenanceRun) -> MaintenanceRun {
    if let RunKind::Sync(held, change) = &mut run.spec.kind
        && change.objects.is_empty()
    {
        let target =
            Target { namespace: Some(held.wake.namespace.clone()), uid: String::new(), ..run.spec.target.clone() };
        change.objects.push(FollowedObject { target, ..FollowedObject::default() });
    }
    let Some(mut status) = run.status.clone().filter(|status| status.signature.is_empty()) else { return run };
    if let Some(rollback) = &mut status.rollback {
        rollback.reason = rollback.reason.or_else(|| Some(failure(&run, &rollback.cause)));
    }
    status.reason = status.reason.or_else(|| ending(&run));
    // Before there were hooks, a release kept no record of what it had checked.
    if let Some(progress) = status.release.as_mut().filter(|it| it.windows.is_none() && it.changed.is_empty()) {
        let undo = status.rollback.as_ref().is_some_and(|rollback| rollback.attempt.is_some());
        let changed = (0..).zip(run.release_objects()).filter(|(_, object)| object.change == ObjectChange::Configured);
        progress.changed = changed.map(|(object, _)| ChangedObject { object, undo, ..Default::default() }).collect();
    }
    run.status = Some(status);
    run
}

/// The reasons that earlier versions kept only in their messages, whose words cannot change any more.
fn ending(run: &MaintenanceRun) -> Option<Reason> {
    let status = run.progress();
    match status.outcome? {
        RunState::Failed if status.started_at.is_none() => None,
        RunState::Failed if status.rollback.as_ref().is_some_and(|it| it.failed) => Some(Reason::RollbackFailed),
        RunState::Failed => Some(failure(run, &status.message)),
        RunState::Cancelled if run.cancellation().is_some() => None,
        RunState::Cancelled if status.message.contains("the target has been deleted") => Some(Reason::TargetDeleted),
        RunState::Cancelled if status.message.contains("is gone or no longer guards") => Some(Reason::WindowGone),
        _ => None,
    }
}

fn failure(run: &MaintenanceRun, cause: &str) -> Reason {
    if run.progress().soak.is_some() {
        Reason::SoakFailed
    } else if cause.contains("within runTimeout") {
        Reason::TimedOut
    } else if run.is_written_in_full() {
        Reason::RolloutFailed
    } else {
        Reason::PartlyWritten
    }
}

/// The text that an earlier version has signed of `run`, and the digest that it gave.
///
/// The first form covers less than the second, and versions that wrote the second wrote both. So the first counts only
/// for a run that has nothing which came with the second.
pub(super) fn earlier_signature(run: &MaintenanceRun) -> Option<(String, &str)> {
    let spec @ RunSpec { kind, target: t, author: a, steps, .. } = &run.spec;
    let requests: Vec<_> =
        steps.iter().map(|s| (&s.manager, s.method, &s.old, &s.new, &s.claimed, &s.released)).collect();
    let target = (&t.group, &t.version, &t.resource, &t.namespace, &t.name, &t.uid);
    let first = json!((run.key(), kind.stored_mode(), target, (&a.username, &a.uid, &a.groups, &a.extra), requests));
    let migrated: Vec<_> = steps.iter().map(|step| &step.migrated).collect();
    if spec.signature.is_empty() {
        let is_first_form = matches!(kind, RunKind::Change | RunKind::Direct(_))
            && spec.window_uids.is_empty()
            && spec.seen_version.is_empty()
            && migrated.iter().all(|managers| managers.is_empty());
        return is_first_form.then(|| (first.to_string(), spec.seal.as_str()));
    }
    let first = match kind {
        RunKind::Release(release) => {
            let objects = release.objects.iter().map(|o| (o.target.key(), &o.target.version, o.guarded));
            json!((first, &release.payload, &release.digest, objects.collect::<Vec<_>>()))
        }
        RunKind::Sync(held, _) => json!((first, "wake", &held.wake.namespace)),
        _ => first,
    };
    let windows = (&spec.windows, &spec.window_uids);
    let text = json!((2, first, migrated, windows, &spec.replaces, spec.queued_at, spec.requested_at));
    Some((text.to_string(), spec.signature.strip_prefix("2:")?))
}

/// What earlier versions kept in a window's status. The fields stay in the schema, or the API server would drop them
/// before they have been moved.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct EarlierRecords {
    /// Left by an earlier version. The controller moves them to MaintenanceRecords.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    helm_upgrades: Vec<EarlierUpgrade>,
    /// Left by an earlier version. The controller moves them to MaintenanceRecords.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reversible: Vec<EarlierChange>,
    /// Left by an earlier version. The controller moves them to MaintenanceRecords.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notices: Vec<Notice>,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
struct EarlierUpgrade {
    /// The namespace in which it counts.
    namespace: String,
    /// The Helm release's name, or for a sync KIND NAMESPACE/NAME.
    release: String,
    /// Helm's revision. For a sync 1, or 0 while Flux has only sent dry runs.
    revision: u32,
    /// A digest of who may finish it.
    user: String,
    /// How far it has come.
    phase: ToolPhase,
    /// When it began.
    since: Time,
    /// When it stops counting.
    until: Time,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
struct EarlierChange {
    /// The namespace in which it was made.
    namespace: String,
    #[serde(flatten)]
    change: ReversibleChange,
}

impl EarlierUpgrade {
    fn in_progress(&self) -> InProgress {
        let (tool, subject) = match self.release.split_once(' ') {
            Some(("Application", subject)) => (Tool::ArgoCd, subject),
            Some((_, subject)) => (Tool::Flux, subject),
            None => (Tool::Helm, self.release.as_str()),
        };
        InProgress {
            tool,
            subject: subject.to_owned(),
            phase: if tool == Tool::Flux && self.revision == 0 { ToolPhase::Checked } else { self.phase },
            revision: if tool == Tool::Helm { self.revision } else { 0 },
            user: self.user.clone(),
            since: self.since,
            until: self.until,
        }
    }
}

/// The records that an earlier version has left in the status of `window`.
pub fn records(window: &MaintenanceWindow) -> impl Iterator<Item = MaintenanceRecord> {
    let facts = window.status.iter().flat_map(|status| {
        let EarlierRecords { helm_upgrades, reversible, notices } = &status.earlier;
        let upgrades = helm_upgrades.iter().map(|one| (one.namespace.as_str(), Fact::InProgress(one.in_progress())));
        let changes = reversible.iter().map(|one| (one.namespace.as_str(), Fact::Reversible(one.change.clone())));
        let notices =
            notices.iter().map(|one| (one.namespace.as_deref().unwrap_or(SYSTEM_NAMESPACE), Fact::Notice(one.clone())));
        let halts = status.pacing.earlier_halts.iter();
        let halts = halts.map(|one| (one.run.split('/').next().unwrap_or_default(), Fact::Halt(one.clone())));
        upgrades.chain(changes).chain(notices).chain(halts)
    });
    let uid = window.metadata.uid.as_deref().unwrap_or_default();
    facts.map(move |(namespace, fact)| MaintenanceRecord::of(&window.key(), uid, namespace, fact))
}

/// `window` once its [`records`] have been stored.
pub fn without_records(window: &MaintenanceWindow) -> MaintenanceWindow {
    let mut window = window.clone();
    if let Some(status) = &mut window.status {
        status.earlier = EarlierRecords::default();
        status.pacing.earlier_halts.clear();
    }
    window
}
