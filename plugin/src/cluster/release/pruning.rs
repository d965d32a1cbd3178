//! What `--prune` deletes: the objects on the release's list that its files no longer have.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use maint_core::{
    admission::Forecast,
    api::{MaintenanceRun, Target},
    change::{Call, Write},
    names::{FIELD_MANAGER, RELEASE_LABEL},
    release::{Claims, Listed, Plan, PlannedObject, list_target, qualified_name, read_list},
    text::shell_word,
};
use serde_json::{Value, json};

use super::probing::{AT_ONCE, refused};
use crate::{
    cluster::{Cluster, kinds::Kinds},
    failure::{ErrorKind, Failure, Result},
};

pub struct Leaving {
    /// In a version that is served.
    pub listed: Vec<Listed>,
    /// Those of every release in its namespace.
    pub lists: Vec<Value>,
}

impl Cluster {
    /// `named` has the key of every object in the files.
    pub(super) async fn leaving(
        &self,
        (release, list): (&Target, Option<&Value>),
        kinds: &Kinds,
        named: &BTreeSet<String>,
    ) -> Result<Leaving> {
        let own = list_target(release);
        let lists = self.lists_beside(release).await?;
        let edited = || {
            let command = self.kubectl.command(format!("delete configmap {} -n {}", own.name, shell_word(own.home())));
            let what = format!("{} is the list of the release's objects, and has been edited", qualified_name(&own));
            Failure::Rejected(format!(
                "nothing was applied: {what}.\nTo begin a new list, which prunes nothing: {command}"
            ))
        };
        let mut listed = list.map_or(Some(Vec::new()), read_list).ok_or_else(edited)?;
        listed.retain_mut(|one| {
            kinds.served(&one.target).map(|served| one.target = served).is_some() && !named.contains(&one.target.key())
        });
        Ok(Leaving { listed, lists })
    }

    pub(super) async fn lists_beside(&self, release: &Target) -> Result<Vec<Value>> {
        let (api, params) = (self.within::<ConfigMap>(release.home()), ListParams::default().labels(RELEASE_LABEL));
        Ok(self.call(api.list(&params)).await?.items.iter().map(|list| json!(list)).collect())
    }

    /// Adds the deletions to `plan`.
    pub(super) async fn add_pruning(
        &self,
        Leaving { listed, lists }: Leaving,
        (release, runs): (&Target, &[MaintenanceRun]),
        plan: &mut Plan,
    ) -> Result<()> {
        let own = list_target(release);
        let source = qualified_name(&own);
        let claims = Claims::against(release, &lists, runs);
        let found: Vec<Option<Value>> =
            stream::iter(&listed).map(|one| self.live(&one.target)).buffered(AT_ONCE).try_collect().await?;
        let mut refusals = Vec::new();
        let shapes = self.shapes(listed.iter().map(|one| &one.target).collect()).await?;
        for (listed, live) in listed.into_iter().zip(found) {
            let shape = shapes.of(&listed.target);
            let Some(deletion) = plan.prune(listed, (live, &shape), &claims, &source) else { continue };
            let target = deletion.item.target.clone();
            match self.try_deleting(&target, &target.uid).await {
                Ok(denial) => plan.objects.push(PlannedObject { denial, ..deletion }),
                Err(failure) if failure.is_rejection() => {
                    refusals.push(format!("{} cannot be pruned: {failure}", qualified_name(&target)))
                }
                Err(failure) => return Err(failure),
            }
        }
        refused(refusals)
    }

    /// Adds the new list to `plan`, in the place of the stored `list`.
    pub(super) async fn add_list(&self, release: &Target, list: Option<Value>, plan: &mut Plan) -> Result<()> {
        let (own, mut refusals) = (list_target(release), Vec::new());
        let source = qualified_name(&own);
        let manifest = plan.add_list(release, list);
        let call = Call::Write(Write::Apply { manager: FIELD_MANAGER.into(), manifest });
        match self.send_for_warnings(call.request(&own, true)).await.0 {
            // Its namespace is still to be created.
            Err(failure) if failure.is_absent() => {}
            Err(failure) if failure.is_rejection() => refusals.push(format!("{source} cannot be written: {failure}")),
            answer => drop(answer?),
        }
        refused(refusals)
    }

    /// Says why the webhook would deny the deletion, if it would.
    pub(super) async fn try_deleting(&self, target: &Target, uid: &str) -> Result<Option<String>> {
        match self.send_for_warnings(Call::Delete(uid.into()).request(target, true)).await {
            (Err(failure), _) if !failure.is_absent() && !failure.is(ErrorKind::Conflict) => Err(failure),
            (_, warnings) => {
                Ok(warnings.iter().find_map(|text| Forecast::from_warning(text)).map(|forecast| forecast.cause))
            }
        }
    }
}
