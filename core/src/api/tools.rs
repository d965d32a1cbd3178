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

/// A Helm upgrade, rollback or uninstall, or a sync of Argo CD or Flux, that a window has let in and that is not over.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HelmUpgrade {
    /// The namespace in which it counts.
    pub namespace: String,
    /// The Helm release's name, or for a sync KIND NAMESPACE/NAME of the Application or Kustomization.
    pub release: String,
    /// The revision that Helm is writing, or that has failed. For a sync 1, or 0 while Flux has only sent dry runs.
    pub revision: u32,
    /// A digest of the name of the user who may finish it. For Argo CD, of its controller's namespace.
    pub user: String,
    /// How far it has come.
    pub phase: HelmPhase,
    /// When it began.
    pub since: Time,
    /// When this record stops counting.
    pub until: Time,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HelmPhase {
    Upgrading,
    Failed,
    RollingBack,
    Uninstalling,
}
