//! Helm: the objects and the Secrets of its releases.

use serde_json::Value;

use super::sync::ToolProgress;
use crate::{
    api::Target,
    names::{
        COLLECTORS, {self},
    },
    review::{Operation, Review},
    text::shell_word,
};

pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The cluster's own controllers delete finished Jobs and the like, whoever made them.
pub(crate) const CONTROLLERS: &str = "system:serviceaccount:kube-system:";

/// A Helm release.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HelmRelease {
    pub namespace: String,
    pub name: String,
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
    pub(super) fn helm_rollback_command(&self) -> Option<String> {
        let before = self.labels.get("version")?.parse::<u32>().ok()?.checked_sub(1)?;
        Some(format!("helm rollback {} {before} -n {}", shell_word(self.labels.get("name")?), shell_word(self.home())))
    }
}

impl Review<'_> {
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
pub(super) fn release_target(namespace: &str, name: &str) -> Target {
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
