//! What Argo CD and Flux have in common: an object of theirs stands for each sync, says how that has gone, and can be
//! asked to try again.

use serde_json::Value;

use super::integration::ToolProgress;
use crate::{api::Target, time::Time};

/// Each method takes a live Application, Kustomization or HelmRelease.
pub(crate) trait GitOps: Sync {
    /// The merge patch that asks the tool to look again. It says nothing of what to deploy.
    fn wake_patch(&self, live: &Value, now: Time) -> Value;

    /// What the tool has made of that, given that none of its writes has been let in.
    fn answer(&self, live: &Value) -> WakeAnswer;

    /// How far the sync of `commit` has come. `before` is the signal that was noted as it was let in.
    fn progress(&self, live: &Value, before: Option<&str>, commit: &str) -> ToolProgress;

    /// The commit that the tool is deploying or has last tried.
    fn commit(&self, live: &Value) -> Option<String>;

    /// What it has deployed.
    fn contents(&self, live: &Value) -> Vec<Deployed>;

    /// The namespaces in which its sync counts.
    fn destinations(&self, live: &Value) -> Vec<String>;

    /// The object of this tool's that deploys `object`, which may be of any kind.
    fn deployer_of(&self, object: &Value) -> Option<Target>;
}

#[derive(Debug, PartialEq)]
pub(crate) enum WakeAnswer {
    /// It has not come to it, or is still at it.
    Pending,
    /// It cannot go in just now, for this reason.
    Later(String),
    /// It will deploy nothing, for this reason.
    Idle(&'static str),
    Failed(String),
}

pub(super) const NOTHING_LEFT: &str = "it has nothing left to deploy";

/// One object of a sync.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Deployed {
    pub group: String,
    pub kind: String,
    pub namespace: String,
}

impl Deployed {
    /// Whether it is a window or an override. Holding their sync would keep a freeze out.
    pub fn is_ours(&self) -> bool {
        self.group == crate::names::GROUP
    }

    pub fn is_tools_own(&self) -> bool {
        is_tools_own(&self.group, &self.kind)
    }
}

/// Whether objects of this kind only tell Argo CD or Flux what to sync. That sync is judged, so they are not.
pub(super) fn is_tools_own(group: &str, kind: &str) -> bool {
    group.ends_with(FLUX_GROUPS)
        || (group == "argoproj.io" && ["Application", "ApplicationSet", "AppProject"].contains(&kind))
}

pub(super) const FLUX_GROUPS: &str = ".toolkit.fluxcd.io";

/// Whether a tool's error quotes a denial of ours, or the failure to reach us.
pub(super) fn is_from_us(message: &str) -> bool {
    message.contains(&format!(".{}\"", crate::names::GROUP)) || message.contains("NOT APPLIED: maintenance window")
}

/// The answer of a tool that has ended with this error.
pub(super) fn refusal(message: &str) -> WakeAnswer {
    if is_from_us(message) {
        WakeAnswer::Later("the tool was not let in".into())
    } else {
        WakeAnswer::Failed(message.to_owned())
    }
}

pub(super) fn failure(message: &str) -> ToolProgress {
    if is_from_us(message) { ToolProgress::Held } else { ToolProgress::Failed(message.to_owned()) }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
