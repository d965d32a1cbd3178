//! The labels of namespaces, which windows select on.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::ListParams};
use maint_core::{
    api::{Labels, MaintenanceRun},
    machine::RunState,
    problem::nearest,
};

use super::Cluster;
use crate::{
    failure::{ErrorKind, Result},
    view::{NamespaceLabels, Window, team::windows_over},
};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

fn selects_namespaces(windows: &[Window]) -> bool {
    windows.iter().any(|window| window.policy.scope.selects_namespaces())
}

impl Cluster {
    /// None if the user may not read them. `planned` are those that a file gives the namespace.
    ///
    /// A missing namespace is only a warning, since a pipeline may be about to create it.
    pub(super) async fn namespace_labels(
        &self,
        name: &str,
        planned: Option<Labels>,
        windows: &[Window],
    ) -> Result<Option<Labels>> {
        let live = match self.find(self.all::<Namespace>().get_metadata(name)).await {
            Ok(found) => found.map(|namespace| namespace.metadata.labels.unwrap_or_default()),
            Err(failure) if failure.is(ErrorKind::Forbidden) => {
                let also =
                    if selects_namespaces(windows) { "; every namespaceSelector is taken to match it" } else { "" };
                self.warn(format!("you may not read namespace {name}, so it may be that it does not exist{also}"));
                return Ok(None);
            }
            Err(failure) => return Err(failure),
        };
        if live.is_none() && planned.is_none() {
            let all = self.all_namespace_labels().await;
            let hint = nearest(name, all.keys().map(String::as_str)).map(|name| format!("; did you mean {name}?"));
            self.warn(format!("namespace {name} does not exist{}", hint.unwrap_or_default()));
        }
        Ok(Some(live.into_iter().chain(planned).flatten().chain([(NAME_LABEL.into(), name.into())]).collect()))
    }

    /// The windows that guard deployments to `namespace`. If its labels cannot be read, any selector may pick it.
    pub async fn windows_over(&self, namespace: &str, windows: &[Window]) -> Result<Vec<Window>> {
        let labels = if selects_namespaces(windows) {
            self.namespace_labels(namespace, None, windows).await?
        } else {
            Some(Labels::new())
        };
        Ok(windows_over(windows, namespace, labels.as_ref()))
    }

    /// The labels that decide which windows hold the queued ones of `runs`. What cannot be read is left out.
    pub async fn labels_for_runs(&self, runs: &[MaintenanceRun], windows: &[Window]) -> NamespaceLabels {
        let queued = runs.iter().filter(|run| run.state() == RunState::Queued);
        let names: BTreeSet<&str> = queued.filter_map(|run| run.spec.target.namespace.as_deref()).collect();
        match names.first().filter(|_| selects_namespaces(windows)) {
            None => NamespaceLabels::new(),
            Some(only) if names.len() == 1 => {
                let found = self.call(self.all::<Namespace>().get_metadata(only)).await;
                found.iter().map(|namespace| (namespace.name_any(), namespace.labels().clone())).collect()
            }
            Some(_) => self.all_namespace_labels().await,
        }
    }

    pub async fn all_namespace_labels(&self) -> NamespaceLabels {
        let all = self.call(self.all::<Namespace>().list_metadata(&ListParams::default().match_any())).await;
        all.into_iter().flatten().map(|namespace| (namespace.name_any(), namespace.labels().clone())).collect()
    }
}
