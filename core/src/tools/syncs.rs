//! The changes of Argo CD, Flux and Helm as a whole: which of them a request belongs to, and how that is going.

use serde_json::Value;

use super::{
    application::Applications,
    argo_cd, deployers, flux,
    flux_objects::{FluxObjects, KUSTOMIZE_CONTROLLER},
    gitops::{Deployed, FLUX_GROUPS, GitOps, is_tools_own},
    helm,
    integration::ToolProgress,
};
use crate::{
    api::{FollowedObject, MaintenanceRun, Target, Tool, ToolChange},
    cel::{MANAGER, NAMESPACE, SUBRESOURCE, TERMINATING, USER, all, is_for_a_run, not, quote},
    review::{Operation, Review},
};

impl Target {
    pub(crate) fn gitops(&self) -> Option<&'static dyn GitOps> {
        Some(if self.gitops_tool()? == Tool::ArgoCd { &Applications } else { &FluxObjects })
    }

    /// For the `live` Application, Kustomization or HelmRelease: the namespaces in which its sync counts.
    pub fn destinations(&self, live: &Value) -> Vec<String> {
        self.gitops().map(|tool| tool.destinations(live)).unwrap_or_default()
    }

    /// For the `live` Application, Kustomization or HelmRelease: what it has deployed.
    pub fn contents(&self, live: &Value) -> Vec<Deployed> {
        self.gitops().map(|tool| tool.contents(live)).unwrap_or_default()
    }
}

/// The Application, Kustomization or HelmRelease that deploys `object`.
pub fn deployer_of(object: &Value) -> Option<Target> {
    FluxObjects.deployer_of(object).or_else(|| Applications.deployer_of(object))
}

impl Review<'_> {
    /// The Application, Kustomization or HelmRelease for which its controller sends the request, and would send it again.
    pub(crate) fn sender(&self) -> Option<Target> {
        flux::sender(self).or_else(|| argo_cd::sender(self))
    }

    /// [`Self::sender`], or else the Application whose sync somebody starts by hand.
    pub(crate) fn sync_object(&self) -> Option<Target> {
        self.sender().or_else(|| argo_cd::started(self))
    }

    /// Whether the request can be nothing but the first of a sync or an upgrade.
    pub(crate) fn is_first_request(&self) -> bool {
        self.starts_sync() || self.begins_helm_change()
    }

    /// If a run can follow the request as a part of a change: the tool, the run's target, and what it follows.
    pub(crate) fn tool_change(&self) -> Option<(Tool, Target, ToolChange)> {
        let Some(object) = self.sync_object() else {
            return helm::begun_change(self).map(|(release, change)| (Tool::Helm, release, change));
        };
        let target = Target { namespace: Some(self.target.home().to_owned()), ..object.clone() };
        Some((object.gitops_tool()?, target, argo_cd::change(self, object)))
    }

    /// The tool whose controller changes an object with this request. Nobody knows what else its sync will change or
    /// prune, so a window that holds releases whole guards each such change.
    pub(crate) fn syncing_tool(&self) -> Option<Tool> {
        let Target { group, kind, namespace, .. } = &self.target;
        let may_be = namespace.is_some() && self.subresource.is_empty() && !self.is_relocated() && self.run().is_none();
        if !may_be || is_tools_own(group, kind) || self.is_terminating() {
            return None;
        }
        let tool = match self.operation {
            Operation::Create | Operation::Update if self.reconciliation().is_some() => Tool::Flux,
            _ => argo_cd::sender(self).and(Some(Tool::ArgoCd))?,
        };
        self.old.as_ref().zip(self.new.as_ref()).is_none_or(|(old, new)| deployers::changes(old, new)).then_some(tool)
    }
}

/// The twin of [`Review::syncing_tool`] in CEL, for any operation on any kind. It also has the deletion of a namespace.
pub(crate) fn writes_for_sync() -> String {
    all([
        format!("({MANAGER} == {} || {USER}.endsWith({}))", quote(KUSTOMIZE_CONTROLLER), quote(argo_cd::CONTROLLER)),
        format!("{NAMESPACE} != '' && {SUBRESOURCE} == '' && !{TERMINATING} && object != oldObject"),
        format!(
            "request.resource.resource != 'applications' && !request.resource.group.endsWith({})",
            quote(FLUX_GROUPS)
        ),
        not(is_for_a_run()),
    ])
}

impl FollowedObject {
    /// For the first object of a tool's change, which deploys `commit`.
    pub(crate) fn tool_progress(&self, live: &Value, commit: &str) -> ToolProgress {
        match self.target.gitops() {
            Some(tool) => tool.progress(live, self.before.signal.as_deref(), commit),
            None => helm::progress(live),
        }
    }
}

impl MaintenanceRun {
    /// For a tool's change that has failed: the command that takes it back, if there is one.
    pub fn tool_undo_command(&self) -> Option<String> {
        let command = Some(&self.spec.kind.tool()?.undo_command).filter(|command| !command.is_empty())?;
        let status = self.progress();
        match self.sync_object().filter(|object| object.is_argo_application() && !status.tool.ended) {
            _ if status.started_at.is_none() => None,
            Some(application) => Some(format!("{}; {command}", argo_cd::stop_command(application))),
            None => Some(command.clone()),
        }
    }
}
