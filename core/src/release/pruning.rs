//! Which of the objects on a release's list `--prune` deletes.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    Item, Listed, list_manifest, list_target,
    plan::{LeftOut, Plan, PlannedObject},
    qualified_name, read_list, why_kept,
};
use crate::{
    api::{MaintenanceRun, ObjectChange, Target},
    change::Shape,
    names::RELEASE_LABEL,
};
/// The objects that other releases have.
#[derive(Default)]
pub struct Claims {
    /// The release's name, by the UID of each object on a list, and by the key of each in an unfinished run.
    releases: HashMap<String, String>,
}

impl Claims {
    /// `lists` are the ConfigMaps with a release's label in the namespace of `release`.
    pub fn against(release: &Target, lists: &[Value], runs: &[MaintenanceRun]) -> Self {
        let mut releases = HashMap::new();
        for other in lists.iter().filter(|other| other["metadata"]["name"] != list_target(release).name) {
            let name = other["metadata"]["labels"][RELEASE_LABEL].as_str().unwrap_or_default();
            let staying = read_list(other).into_iter().flatten().filter(|one| !one.leaving);
            releases.extend(staying.map(|one| (one.target.uid, name.to_owned())));
        }
        for run in runs.iter().filter(|run| !run.state().is_finished() && run.spec.target.key() != release.key()) {
            let applied = run.release_objects().iter().filter(|object| object.is_applied());
            releases.extend(applied.map(|object| (object.target.key(), run.spec.target.name.clone())));
        }
        Self { releases }
    }
}

impl Plan {
    /// Decides on an object that the release's list has and its files lack. Gives the deletion, if there is to be one.
    pub fn prune(
        &mut self,
        listed: Listed,
        (live, shape): (Option<Value>, &Shape),
        claims: &Claims,
        source: &str,
    ) -> Option<PlannedObject> {
        let Listed { target, leaving } = listed;
        // One that was leaving has been pruned, if another has its name.
        // One with no UID was never written.
        let live = live.filter(|live| (!leaving && !target.uid.is_empty()) || live["metadata"]["uid"] == target.uid)?;
        let other = claims.releases.get(&target.uid).or(claims.releases.get(&target.key()));
        if let Some(why) = why_kept(&target, &live).or(other.map(|name| format!("release {name} has it"))) {
            self.left_out.push(LeftOut::kept(target, why));
            return None;
        }
        Some(PlannedObject::bare(source, Item::pruned(target, &live, shape), Some(live)))
    }

    /// Adds the new list of `release`, in the place of the `stored` one, and gives its manifest.
    pub fn add_list(&mut self, release: &Target, stored: Option<Value>) -> Value {
        let items: Vec<Item> = self.objects.iter().map(|object| object.item.clone()).collect();
        let manifest = list_manifest(&release.name, &items, (&self.attempt, !self.has_hooks()), |_| None);
        let change = match &stored {
            None => ObjectChange::Created,
            Some(list) if list["data"] == manifest["data"] && !self.has_hooks() => ObjectChange::Unchanged,
            Some(_) => ObjectChange::Configured,
        };
        let own = list_target(release);
        self.objects.push(PlannedObject::bare(&qualified_name(&own), Item::list(own, change), stored));
        manifest
    }
}
