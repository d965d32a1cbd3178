//! What a run stores of a release: several objects that are held and written as a whole.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Revision, Target, is_default};
use crate::time::Time;

/// The objects of a release. Their manifests are in a Secret beside the run.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// The name of that Secret.
    pub payload: String,
    /// The SHA-256 of its data. A payload with any other is not applied.
    pub digest: String,
    /// In the order in which they are written.
    pub objects: Vec<ReleaseObject>,
    /// How many further Secrets hold what did not fit into that one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parts: u32,
    /// The `status.sequence` of the queued run whose place this one has taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<u64>,
    /// Whether it was sent to go in at once. It then takes no slot, and never joins the queue.
    #[serde(rename = "atOnce", default, skip_serializing_if = "is_default")]
    pub at_once: bool,
    /// The latest run of the release that had begun when its author looked at the objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<Predecessor>,
    /// The run that it takes back, if `kubectl maint run undo` has sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<String>,
    /// Its date, and the releases that go first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits: super::Waits,
    /// Set if `kubectl maint helm upgrade` has sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<super::HelmUpgrade>,
}

/// An earlier run of the same release, as it was seen.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Predecessor {
    /// The number at the end of its name; 0 if there was none.
    pub number: u64,
    /// Whether it had failed, and was to be undone.
    pub undone: bool,
    /// Whether it had ended.
    pub ended: bool,
}

/// One object of a release.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReleaseObject {
    /// The object.
    pub target: Target,
    /// What the release does to it.
    pub change: ObjectChange,
    /// When it does that, unless it is with the ordinary objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Phase,
    /// Whether a window guarded that change when the release was queued.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guarded: bool,
    /// The parts that change, as they were, in JSON. For display: a Secret has only its keys, and what is too large
    /// is left out.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub old: String,
    /// The same parts as the release wants them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub new: String,
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ObjectChange {
    Created,
    Configured,
    #[default]
    Unchanged,
}

/// When an object of a release has its turn. They are in the order of a release's writes.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Before,
    #[default]
    Main,
    // The ConfigMap that lists the release's objects.
    List,
    After,
    // The object is deleted.
    Prune,
}

impl Target {
    /// Whether it is a Job or a Pod.
    pub fn runs_to_an_end(&self) -> bool {
        matches!((self.group.as_str(), self.resource.as_str()), ("batch", "jobs") | ("", "pods"))
    }
}

impl Phase {
    /// Whether `target` is a hook in this phase: it is made anew, and the release waits until it has ended.
    pub fn runs(self, target: &Target) -> bool {
        matches!(self, Self::Before | Self::After) && target.runs_to_an_end()
    }
}

impl ReleaseObject {
    /// Whether the release says what the object is to be. That leaves out hooks, deletions and its list.
    pub fn is_applied(&self) -> bool {
        !matches!(self.phase, Phase::List | Phase::Prune) && !self.phase.runs(&self.target)
    }
}

impl Release {
    /// How many objects have had their turn once `phase` is over.
    pub fn end_of(&self, phase: Phase) -> usize {
        self.objects.iter().rposition(|object| object.phase <= phase).map_or(0, |last| last + 1)
    }
}

impl ObjectChange {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
        }
    }
}

/// How far a release has come since it began.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReleaseStatus {
    /// At least this many of the objects are written.
    pub written: u32,
    /// The rollouts that the run waits for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<ReleaseRollout>,
    /// The existing objects that the release changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<ChangedObject>,
    /// The windows that guarded its writes when it began. It is let past no other that existed then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub windows: Option<Vec<String>>,
    /// The latest hook that has had its turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<HookStatus>,
    /// When the latest hook began or ended, or the pruning began. `runTimeout` then counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// How long the hooks that have ended took, in seconds.
    #[serde(rename = "hookSeconds", skip_serializing_if = "is_default")]
    pub hook_seconds: u32,
    /// The hooks that are still to be deleted once their phase is over, by their index.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub temporary: Vec<u32>,
    /// The Jobs that it has created suspended and has yet to start, by their index.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspended: Vec<u32>,
    /// The UIDs of the objects that it has created, by their index, until its list has been written for the last time.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub uids: BTreeMap<String, String>,
}

/// A hook that is about to run, runs, or has run.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HookStatus {
    /// Its index in `spec.release.objects`.
    pub object: u32,
    /// Whether its Job or Pod has been seen. It is then never made again.
    #[serde(skip_serializing_if = "is_default")]
    pub created: bool,
    /// Whether it has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    /// The user name of its service account, whose changes need no slot of their own while it runs.
    pub user: String,
    /// The UID of its Job or Pod.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
}

/// What the controller has seen of an object that a release changes. The payload is untrusted, and this is not.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChangedObject {
    /// The object's index in `spec.release.objects`.
    pub object: u32,
    /// A digest of who had last written the fields, just before the release or its rollback began.
    pub writers: String,
    /// The parts that really change, as they were, in JSON. Empty if they are those in the payload.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub old: String,
    /// The same parts as the release wants them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub new: String,
    /// Whether they differ from those in the payload and cannot be kept here, so that the change cannot be undone.
    #[serde(skip_serializing_if = "is_default")]
    pub unproven: bool,
    /// Whether the rollback undoes the change, or deletes the new object.
    #[serde(skip_serializing_if = "is_default")]
    pub undo: bool,
    /// Why the rollback cannot.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub stays: String,
}

/// The rollout of one object of a release.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReleaseRollout {
    /// The object's index in `spec.release.objects`.
    pub object: u32,
    /// The object just before the release began.
    pub before: Revision,
    /// Whether the rollout has been seen complete.
    #[serde(skip_serializing_if = "is_default")]
    pub complete: bool,
    /// What it waits for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}
