//! What is stored about tools that keep their own state: Helm, Argo CD and Flux.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Revision, Target};
use crate::time::Time;

/// The run's target is an Application, Kustomization or HelmRelease, which is woken when the run has its turn. The run,
/// and the namespace that its target names, are where the sync was first held.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wake {
    /// The namespace in which the object itself is.
    pub namespace: String,
    /// For a HelmRelease: the name of the Helm release that was held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_release: Option<String>,
    /// The object whose change was held first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<Target>>,
}

/// The Helm upgrade, Argo CD sync or Flux reconciliation that a run follows.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolChange {
    /// First the Secret or the object of Argo CD or Flux that shows the tool's progress, and then what it has changed.
    pub objects: Vec<FollowedObject>,
    /// The command that takes the change back.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub undo_command: String,
    /// The namespaces in which a window guards the change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// For a sync that was held: when the tool was last let begin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admitted: Option<Admitted>,
    /// Whether a write of the tool's has been let in.
    #[serde(skip_serializing_if = "super::is_default")]
    pub has_written: bool,
}

impl ToolChange {
    /// The most objects that a run follows.
    pub const MOST_FOLLOWED: usize = 400;
}

/// The first request of a sync whose run has its turn.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Admitted {
    /// The number of the run's attempt.
    pub attempt: u32,
    /// When it was let in.
    pub at: Time,
}

/// What has been seen of a tool's change.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolStatus {
    /// The commit or the chart's version that the sync deploys.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub commit: String,
    /// The Application or Kustomization that has made this sync's own, as NAMESPACE/GROUP/RESOURCE/NAME.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub parent: String,
    /// Since when the run has its slots, and the tool may begin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_since: Option<Time>,
    /// Whether the tool has been woken since; once the sync has begun, whether it has been woken again.
    #[serde(skip_serializing_if = "super::is_default")]
    pub woken: bool,
    /// Whether nothing but the tool is waited for. A sync that this one has made may then use its slots.
    #[serde(skip_serializing_if = "super::is_default")]
    pub lends_slots: bool,
    /// Whether the tool has said that it has ended.
    #[serde(skip_serializing_if = "super::is_default")]
    pub ended: bool,
    /// Its error, if it has failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failure: String,
    /// Why it has ended before it was whole, if it has not failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cut_short: String,
}

/// An object that a tool has written.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FollowedObject {
    /// Which it is.
    pub target: Target,
    /// The object before the write.
    pub before: Revision,
}

/// A tool that sends one change as several requests.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tool {
    Flux,
    ArgoCd,
    Deployer,
    Helm,
}

/// A Helm upgrade, rollback or uninstall, or a sync of Argo CD or Flux, that a window has let begin. It may finish.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InProgress {
    /// Whose it is.
    pub tool: Tool,
    /// The Helm release's name, NAMESPACE/NAME of the Application or Kustomization, or a digest of a deployer's user.
    pub subject: String,
    /// How far it has come.
    pub phase: ToolPhase,
    /// The revision that Helm is writing, or that has failed.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub revision: u32,
    /// A digest of the name of the user who may finish it. For Argo CD, of its controller's namespace.
    pub user: String,
    /// When it began.
    pub since: Time,
    /// When this record stops counting.
    pub until: Time,
}

/// Checked means that Flux has sent nothing but dry runs so far.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToolPhase {
    Checked,
    Upgrading,
    Failed,
    RollingBack,
    Uninstalling,
}
