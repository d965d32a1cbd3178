//! Looks at all that the decision on a release depends on.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use maint_core::{
    api::{MaintenanceRun, Target},
    release::{Attempt, Plan, Sending, list_target},
};

use super::{
    Options,
    input::{resolve, take_hooks},
};
use crate::{
    cluster::Cluster,
    failure::{ErrorKind, Result, readable},
    manifest::Manifest,
    view::{NamespaceLabels, Window, release::Survey},
};

impl Cluster {
    /// Looks at everything that the release `target` depends on, and writes nothing. Fails if the API server refuses
    /// any of its objects.
    pub async fn survey(&self, target: Target, manifests: &[Manifest], options: Options) -> Result<Survey> {
        let (kinds, windows) = tokio::try_join!(self.kinds(), self.windows())?;
        let kinds = kinds.with_definitions(manifests);
        let mut wanted = resolve(&kinds, manifests, &target)?;
        let named: BTreeSet<String> = wanted.iter().map(|one| one.target.key()).collect();
        let hooks = take_hooks(&mut wanted)?;
        let list = if options.prune || !hooks.is_empty() { self.live(&list_target(&target)).await? } else { None };
        let attempt =
            |exists| Attempt::new(manifests.iter().map(|it| &it.object), list.as_ref(), exists, options.prune);
        let leaving =
            if options.prune { Some(self.leaving((&target, list.as_ref()), &kinds, &named).await?) } else { None };
        let targets = wanted.iter().chain(&hooks).map(|one| &one.target).chain([&target]);
        let listed = leaving.iter().flat_map(|leaving| &leaving.listed).map(|listed| &listed.target);
        let homes: BTreeSet<String> = targets.chain(listed).map(|target| target.home().to_owned()).collect();
        let plan = async |runs: &[MaintenanceRun]| {
            let mut plan = self.probe_release(wanted, hooks, &kinds, options.force, attempt).await?;
            if let Some(leaving) = leaving {
                self.add_pruning(leaving, (&target, runs), &mut plan).await?;
            }
            plan.skip_finished_hooks(list.as_ref());
            if options.prune || plan.has_hooks() {
                self.add_list(&target, list.clone(), &mut plan).await?;
            }
            Ok(plan)
        };
        self.survey_with(&target, &homes, windows, plan).await
    }

    /// `homes` are the namespaces of the release and its objects. `plan` is given their runs.
    pub(super) async fn survey_with(
        &self,
        target: &Target,
        homes: &BTreeSet<String>,
        mut windows: Vec<Window>,
        plan: impl AsyncFnOnce(&[MaintenanceRun]) -> Result<Plan>,
    ) -> Result<Survey> {
        // Runs are read first: if one has not begun by a later look, it has written nothing that was seen here.
        let runs = try_join_all(homes.iter().map(async |home| readable(self.runs(Some(home)).await))).await?.concat();
        let (mut plan, author, may_have_run, overrides, namespace_labels) = tokio::try_join!(
            plan(&runs),
            self.whoami(),
            self.may_have_run(target.home()),
            try_join_all(homes.iter().map(async |home| readable(self.overrides(Some(home)).await))),
            self.readable_labels(homes, &windows),
        )?;
        self.add_records(&mut windows, homes.iter().map(|home| Some(home.as_str()))).await?;
        plan.settle();
        Ok(Survey {
            target: target.clone(),
            author,
            may_have_run,
            sending: Sending::default(),
            plan,
            windows,
            overrides: overrides.concat(),
            runs,
            namespace_labels,
        })
    }

    /// A namespace that does not exist has none.
    async fn readable_labels(&self, names: &BTreeSet<String>, windows: &[Window]) -> Result<NamespaceLabels> {
        let is_needed = windows.iter().any(|window| window.policy.scope.selects_namespaces());
        let mut all = NamespaceLabels::new();
        for name in names.iter().filter(|_| is_needed) {
            let found = match self.find(self.all::<Namespace>().get_metadata(name)).await {
                Err(failure) if failure.is(ErrorKind::Forbidden) => continue,
                found => found?,
            };
            all.insert(name.clone(), found.and_then(|found| found.metadata.labels).unwrap_or_default());
        }
        Ok(all)
    }
}
