//! What `--prune` deletes: the objects on the release's list that its files no longer have.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use maint_core::{
    admission::releases::predicts_denial,
    api::{MaintenanceRun, ObjectChange, Target},
    change::Write,
    lifecycle::Call,
    names::{FIELD_MANAGER, RELEASE_LABEL},
    release::{Item, Listed, list_manifest, list_target, qualified_name, read_list, why_kept},
    text::shell_word,
};
use serde_json::{Value, json};

use super::probing::{AT_ONCE, refused};
use crate::{
    cluster::{Cluster, kinds::Kinds},
    failure::{ErrorKind, Failure, Result},
    view::release::{LeftOut, Object},
};

pub struct Leaving {
    /// The release's list as it is stored.
    list: Option<Value>,
    /// In a version that is served.
    pub listed: Vec<Listed>,
    /// The other release that lists each UID.
    claimed: HashMap<String, String>,
}

impl Cluster {
    /// `named` has the key of every object in the files.
    pub(super) async fn leaving(&self, release: &Target, kinds: &Kinds, named: &BTreeSet<String>) -> Result<Leaving> {
        let own = list_target(release);
        let params = ListParams::default().labels(RELEASE_LABEL);
        let api = self.within::<ConfigMap>(release.home());
        let (list, lists) = tokio::try_join!(self.live(&own), self.call(api.list(&params)))?;
        let edited = || {
            let command = self.kubectl.command(format!("delete configmap {} -n {}", own.name, shell_word(own.home())));
            let what = format!("{} is the list of the release's objects, and has been edited", qualified_name(&own));
            Failure::Rejected(format!(
                "nothing was applied: {what}.\nTo begin a new list, which prunes nothing: {command}"
            ))
        };
        let mut listed = list.as_ref().map_or(Some(Vec::new()), read_list).ok_or_else(edited)?;
        listed.retain_mut(|one| {
            kinds.served(&one.target).map(|served| one.target = served).is_some() && !named.contains(&one.target.key())
        });
        let mut claimed = HashMap::new();
        for other in lists.items.iter().map(|other| json!(other)).filter(|other| other["metadata"]["name"] != own.name)
        {
            let name = other["metadata"]["labels"][RELEASE_LABEL].as_str().unwrap_or_default();
            let own = read_list(&other).into_iter().flatten().filter(|one| !one.leaving);
            claimed.extend(own.map(|one| (one.target.uid, name.to_owned())));
        }
        Ok(Leaving { list, listed, claimed })
    }

    /// Adds the deletions and the new list to `objects`, and what stays to `left_out`.
    pub(super) async fn add_pruning(
        &self,
        Leaving { list, listed, claimed }: Leaving,
        (release, runs): (&Target, &[MaintenanceRun]),
        objects: &mut Vec<Object>,
        left_out: &mut Vec<LeftOut>,
    ) -> Result<()> {
        let own = list_target(release);
        let source = qualified_name(&own);
        let others = runs.iter().filter(|run| !run.state().is_finished() && run.spec.target.key() != release.key());
        let queued: HashMap<String, &String> = others
            .flat_map(|run| {
                run.release_objects().iter().map(|object| (object.target.key(), object, &run.spec.target.name))
            })
            .filter_map(|(key, object, name)| object.is_applied().then_some((key, name)))
            .collect();
        let found: Vec<Option<Value>> =
            stream::iter(&listed).map(|one| self.live(&one.target)).buffered(AT_ONCE).try_collect().await?;
        let mut refusals = Vec::new();
        for (Listed { target, leaving, .. }, live) in listed.into_iter().zip(found) {
            // One that was leaving has been pruned, if another has its name.
            let Some(live) = live.filter(|live| !leaving || live["metadata"]["uid"] == target.uid) else { continue };
            let other = claimed.get(&target.uid).or(queued.get(&target.key()).copied());
            if let Some(why) =
                why_kept(&target, &live).map(str::to_owned).or(other.map(|name| format!("release {name} has it")))
            {
                left_out.push(LeftOut::kept(target, why));
                continue;
            }
            match self.try_deleting(&target, &target.uid).await {
                Ok(denial) => {
                    objects.push(Object { denial, ..Object::bare(&source, Item::pruned(target, &live), Some(live)) })
                }
                Err(failure) if failure.is_rejection() => {
                    refusals.push(format!("{} cannot be pruned: {failure}", qualified_name(&target)))
                }
                Err(failure) => return Err(failure),
            }
        }
        let items: Vec<Item> = objects.iter().map(|object| object.item.clone()).collect();
        let manifest = list_manifest(&release.name, &items, |_| None);
        let change = match &list {
            None => ObjectChange::Created,
            Some(list) if list["data"] == manifest["data"] => ObjectChange::Unchanged,
            Some(_) => ObjectChange::Configured,
        };
        let call = Call::Write(Write::Apply { manager: FIELD_MANAGER.into(), manifest });
        match self.send_for_warnings(self.call_request(&own, &call, true)).await.0 {
            // Its namespace is still to be created.
            Err(failure) if failure.is_absent() => {}
            Err(failure) if failure.is_rejection() => refusals.push(format!("{source} cannot be written: {failure}")),
            answer => drop(answer?),
        }
        objects.push(Object::bare(&source, Item::list(own, change), list));
        refused(refusals)
    }

    /// Gives the webhook's warning, if it would deny the deletion.
    pub(super) async fn try_deleting(&self, target: &Target, uid: &str) -> Result<Option<String>> {
        match self.send_for_warnings(self.call_request(target, &Call::Delete(uid.into()), true)).await {
            (Err(failure), _) if !failure.is_absent() && !failure.is(ErrorKind::Conflict) => Err(failure),
            (_, warnings) => Ok(warnings.into_iter().find(|text| predicts_denial(text))),
        }
    }
}
