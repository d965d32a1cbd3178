//! What Helm, Argo CD and Flux have in common: several requests make one change, and one object shows its progress.

use serde_json::Value;

use super::{Tool, argo_cd, flux, helm};
use crate::{
    api::{FollowedObject, Revision, Target, ToolChange},
    review::{Operation, Review},
};

/// A sync of an Application, or a reconciliation of a Kustomization.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GitOpsSync {
    pub tool: Tool,
    /// The Application or Kustomization, in its own namespace.
    pub object: Target,
    /// A digest that stands for whoever writes its objects.
    pub user: String,
}

/// What a tool's own object says of a change.
#[derive(Debug, PartialEq)]
pub(crate) enum ToolProgress {
    NotBegun,
    Underway,
    Complete,
    Failed(String),
}

impl GitOpsSync {
    /// `Application argocd/shop`. No Helm release has a space in its name.
    pub fn name(&self) -> String {
        format!("{} {}/{}", self.object.kind, self.object.home(), self.object.name)
    }

    /// The target of its runs, which are in the namespace where it counts.
    pub fn target_in(&self, namespace: &str) -> Target {
        Target { namespace: Some(namespace.into()), ..self.object.clone() }
    }
}

impl Review<'_> {
    /// The sync that this request would begin. Any request of Flux's may be the first.
    pub(crate) fn begun_sync(&self) -> Option<GitOpsSync> {
        if self.starts_sync() || self.deletes_application() {
            return self.application_sync();
        }
        self.reconciliation()
    }

    /// The sync that writes this request's object.
    pub(crate) fn enclosing_sync(&self) -> Option<GitOpsSync> {
        let is_object = self.subresource.is_empty() && !self.starts_sync();
        is_object.then(|| self.tracking_sync().or_else(|| self.reconciliation()))?
    }

    /// The sync whose end this request reports.
    pub(crate) fn ended_sync(&self) -> Option<GitOpsSync> {
        let of_flux = || Some(self.finished_reconciliation()?.0);
        self.application_sync().filter(|_| self.ends_operation()).or_else(of_flux)
    }

    /// The Application or Kustomization that this request reports to have nothing left to deploy.
    pub(crate) fn settled_sync(&self) -> Option<GitOpsSync> {
        let of_flux = || self.finished_reconciliation().filter(|(_, is_ready)| *is_ready).map(|(sync, _)| sync);
        self.application_sync().filter(|_| self.turns_synced()).or_else(of_flux)
    }

    /// If this request begins a change by a tool: the tool, the target of its run, and what that follows.
    pub(crate) fn begun_tool_change(&self) -> Option<(Tool, Target, ToolChange)> {
        let change = |target, signal, undo_command: Option<String>| ToolChange {
            objects: vec![FollowedObject { target, before: Revision { signal, ..Revision::default() } }],
            undo_command: undo_command.unwrap_or_default(),
        };
        if let Some(release) = self.target.helm_release_target().filter(|_| self.operation == Operation::Create) {
            let secret = Target { labels: Default::default(), uid: String::new(), ..self.target.clone() };
            return Some((Tool::Helm, release, change(secret, None, self.target.helm_rollback_command())));
        }
        let sync = self.begun_sync().filter(|_| !self.deletes_application())?;
        let target = sync.target_in(self.target.home());
        Some(match sync.tool {
            Tool::ArgoCd => (sync.tool, target, change(sync.object, self.last_operation(), self.sync_back_command())),
            _ => (sync.tool, target, change(sync.object, None, None)),
        })
    }

    /// The target of the run of the tool's change that this request would be a part of.
    pub(crate) fn enclosing_tool_target(&self) -> Option<Target> {
        let home = self.target.home();
        let of_helm = || Some(helm::release_target(home, &self.helm_release()?.name));
        self.enclosing_sync().map(|sync| sync.target_in(home)).or_else(of_helm)
    }
}

impl FollowedObject {
    /// For the first object of a [`ToolChange`].
    pub(crate) fn tool_progress(&self, live: &Value) -> ToolProgress {
        match self.target.resource.as_str() {
            "secrets" => helm::progress(live),
            "applications" => argo_cd::progress(live, self.before.signal.as_deref()),
            _ => flux::progress(live),
        }
    }
}
