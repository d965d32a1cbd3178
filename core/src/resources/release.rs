//! What a run stores of a release: several objects that are held and written as a whole.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Revision, Target, is_default};

/// The objects of a release. Their manifests are in a Secret beside the run.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// The name of that Secret.
    pub payload: String,
    /// The SHA-256 of its data. A payload with any other is not applied.
    pub digest: String,
    /// In the order in which they are written.
    pub objects: Vec<ReleaseObject>,
}

/// One object of a release.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReleaseObject {
    /// The object.
    pub target: Target,
    /// What the release does to it.
    pub change: ObjectChange,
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
}

/// What the controller has seen of an object that a release changes. The payload is untrusted, and this is not.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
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
    /// Whether the rollback undoes the change.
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
