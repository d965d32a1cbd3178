//! What is stored about tools that keep their own state: Helm, Argo CD and Flux.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
}

/// A Helm upgrade, rollback or uninstall that a window has let in, and that is not over.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HelmUpgrade {
    /// The release's namespace.
    pub namespace: String,
    /// The release's name.
    pub release: String,
    /// The revision that Helm is writing, or that has failed.
    pub revision: u32,
    /// A digest of the name of the user who runs Helm.
    pub user: String,
    /// How far Helm has come.
    pub phase: HelmPhase,
    /// When the upgrade began.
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
