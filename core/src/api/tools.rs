//! What is stored about tools that keep their own state: Helm, Argo CD and Flux.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Revision, Target};
use crate::time::Time;

/// On a Blocked run: its target is an Application, Kustomization or HelmRelease, which is woken at the opening. The
/// run, and the namespace that its target names, are where the change was held.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wake {
    /// The namespace in which the object itself is.
    pub namespace: String,
    /// For a HelmRelease: the name of the Helm release that was held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm_release: Option<String>,
    /// The object whose change was held. An override of that wakes the tool too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Box<Target>>,
}

/// On a Direct run: the Helm upgrade, Argo CD sync or Flux reconciliation that it follows.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ToolChange {
    /// First the Secret, Application or Kustomization that shows the tool's progress, and then what it has changed.
    pub objects: Vec<FollowedObject>,
    /// The command that takes the change back.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub undo_command: String,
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
