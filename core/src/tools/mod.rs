//! All that is known of each tool that people ship with: its requests, their CEL, its progress and its advice.
//!
//! A rule is about one kind, in the object's own namespace. Some requests do not fit that. The start of an Argo CD
//! sync and the deletion of an Application count where that deploys to. The deletion of an object of any kind counts
//! where its Helm release is, or where Flux prunes it. Such a request is judged again, as its [`Review::relocations`].

mod application;
pub(crate) mod argo_cd;
pub(crate) mod deployers;
pub(crate) mod flux;
mod flux_objects;
mod gitops;
pub(crate) mod helm;
mod helm_revision;
pub(crate) mod integration;
pub mod syncs;

pub(crate) use application::commits;
pub(crate) use flux_objects::KUSTOMIZE_CONTROLLER;
pub use flux_objects::{find_helm_release, helm_releases_in};
pub use gitops::Deployed;
pub(crate) use gitops::WakeAnswer;
pub(crate) use helm_revision::rollback_target;
use integration::{Integration, Stateful};
use serde_json::Value;

use crate::{
    api::{InProgress, Tool},
    cel::{USER, quote},
    names::SERVICE_ACCOUNT,
    review::Review,
};

impl Tool {
    /// Flux comes before Helm, since it also drives Helm.
    pub(crate) const ALL: [Self; 4] = [Self::Flux, Self::ArgoCd, Self::Deployer, Self::Helm];

    pub(crate) fn integration(self) -> &'static dyn Integration {
        match self {
            Self::Flux => &flux::Flux,
            Self::ArgoCd => &argo_cd::ArgoCd,
            Self::Deployer => &deployers::Deployers,
            Self::Helm => &helm::Helm,
        }
    }

    pub(crate) fn stateful() -> impl Iterator<Item = (Self, &'static dyn Stateful)> {
        Self::ALL.into_iter().filter_map(|tool| Some((tool, tool.integration().as_stateful()?)))
    }

    pub(crate) fn of_preset(name: &str) -> Option<Self> {
        match name {
            "helm" => Some(Self::Helm),
            "flux" => Some(Self::Flux),
            "argo-cd" => Some(Self::ArgoCd),
            "kubectl-apply" => Some(Self::Deployer),
            _ => None,
        }
    }

    /// Whether the rules of the tool's preset apply to `user`. Those of Flux are Helm's, for service accounts alone:
    /// helm-controller is one, or impersonates one. That of Argo CD only names its kind.
    pub(crate) fn has_rules_for(self, user: &str) -> bool {
        matches!(self, Self::Helm | Self::Deployer) || (self == Self::Flux && user.starts_with(SERVICE_ACCOUNT))
    }

    /// The twin of [`Self::has_rules_for`].
    pub(crate) fn has_rules_for_cel(self) -> String {
        match self {
            Self::Flux => format!("{USER}.startsWith({})", quote(SERVICE_ACCOUNT)),
            other => other.has_rules_for("").to_string(),
        }
    }
}

impl Review<'_> {
    /// The same request in each namespace where it counts as a part of what a tool does.
    pub fn relocations(&self) -> Vec<Self> {
        let mut all = Vec::new();
        for tool in Tool::ALL {
            for namespace in tool.integration().relocations(self) {
                let mut moved = self.clone();
                moved.target.namespace = Some(namespace);
                moved.relocated_by = Some(tool);
                all.push(moved);
            }
        }
        all
    }
}

impl InProgress {
    /// In words. It counts in `namespace`.
    pub fn describe(&self, namespace: &str) -> String {
        self.tool.integration().as_stateful().map(|tool| tool.describe(self, namespace)).unwrap_or_default()
    }
}

/// Says which tool manages the live `object`, and what of it will undo a change that it did not make.
pub fn undoing_tool(object: &Value) -> Option<String> {
    Tool::ALL.into_iter().find_map(|tool| tool.integration().undoes_edits_of(object))
}
