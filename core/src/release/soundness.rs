//! Whether a payload is one that the plugin could have made. Anybody who may create a Secret can write one by hand.
//!
//! This bounds what it costs, and makes sure that what people are shown of it is what would be written. What the
//! writes do to the live objects is judged later, by dry runs as the author.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Item, Payload, is_addressable,
    item::{LONGEST_NAME, is_never_pruned},
    list_target, qualified_name,
};
use crate::{
    api::{HelmUpgrade, Labels, Link, ObjectChange, Phase, Target, Waits},
    change::{Shape, is_same_content},
    json::{HEAVIEST_OBJECT, weight},
    names::{RELEASE_MANAGER, is_dns_label},
    release::Sending,
    text::{printable, shorten},
};

/// Labels are copied for each window that selects by them.
const MOST_LABELS: usize = 500;
const MOST_MANAGERS: usize = 100;
/// Objects are parsed one by one, so this bounds time, not memory. The manifests of kube-prometheus weigh 16 MiB.
const HEAVIEST_RELEASE: usize = 192 << 20;

impl Payload {
    /// Says what is wrong with it, if anything is.
    pub fn check(&self) -> Result<(), String> {
        require(
            self.sending.undoes.as_ref().is_none_or(|run| run.len() <= LONGEST_NAME),
            "it undoes a run that cannot exist",
        )?;
        let Sending { at_once, waits, helm, .. } = &self.sending;
        require(waits.is_empty() || !at_once, "it is both to wait and to start at once")?;
        let is_named = |link: &Link| {
            is_dns_label(&link.namespace) && link.release.len() <= 63 && link.release.split('.').all(is_dns_label)
        };
        require(waits.after.len() <= Waits::MOST_LINKS, "it may wait for at most 10 releases")?;
        require(waits.after.iter().all(is_named), "it waits for a release that cannot exist")?;
        let is_short = |helm: &HelmUpgrade| {
            helm.objects.len() <= HelmUpgrade::MOST_OBJECTS + 1
                && helm.objects.iter().chain([&helm.from, &helm.to]).all(|text| text.len() <= 400)
        };
        require(helm.as_ref().is_none_or(is_short), "it says too much of its Helm upgrade")?;
        let (mut keys, mut latest, mut total) = (HashSet::new(), Phase::Before, 0);
        for item in &self.items {
            // A hook may run both before and after.
            let is_first = keys.insert((item.target.key(), item.is_hook().then_some(item.phase == Phase::After)));
            let checked = require(is_first, "is in it twice")
                .and_then(|()| check_item(item))
                .and_then(|()| self.check_place(item, &mut latest));
            checked.map_err(|why| format!("{} {why}", shorten(&printable(&qualified_name(&item.target)), 330)))?;
            total += item.texts().map(|text| weight(text.as_bytes())).sum::<usize>();
            require(total <= HEAVIEST_RELEASE, "its objects have too many values together; split the release")?;
        }
        let is_both = |item: &&Item| item.is_hook() && keys.contains(&(item.target.key(), None));
        self.items
            .iter()
            .find(is_both)
            .map_or(Ok(()), |item| Err(format!("{} is in it twice", item.target.reference())))
    }

    /// `latest` is the phase that the items before it have reached.
    fn check_place(&self, item: &Item, latest: &mut Phase) -> Result<(), &'static str> {
        let is_early = item.phase == Phase::Main && *latest == Phase::Before && item.change == ObjectChange::Created;
        require(item.phase >= *latest, "is out of order")?;
        *latest = if is_early { *latest } else { item.phase };
        let (target, is_bare) = (&item.target, item.manifest.is_empty() && item.step.is_none());
        let list =
            list_target(&Target { name: self.name.clone(), namespace: target.namespace.clone(), ..Target::default() });
        match item.phase {
            // An earlier version has queued deletions of PersistentVolumes, which are kept when their turn comes.
            Phase::Prune if is_never_pruned(target) && target.resource != "persistentvolumes" => {
                Err("is of a kind that is never pruned")
            }
            Phase::Prune => require(
                item.step.is_none() && !target.uid.is_empty() && item.change == ObjectChange::Configured,
                "is no deletion",
            ),
            Phase::List => require(is_bare && *target == list, "is not the list of this release"),
            _ if item.is_hook() && item.change != ObjectChange::Created => Err("is a hook, and is not made anew"),
            _ if item.untried.is_none() => Ok(()),
            _ => {
                let has_room = self.items.iter().any(|other| other.may_make_room_for(target, false));
                require(
                    has_room && item.step.is_none() && item.change != ObjectChange::Unchanged,
                    "has not been tried, for no reason",
                )
            }
        }
    }
}

fn check_item(item: &Item) -> Result<(), &'static str> {
    require(is_addressable(&item.target), "has a name, a namespace or a kind that no object can have")?;
    let is_light = item.texts().all(|text| weight(text.as_bytes()) <= HEAVIEST_OBJECT);
    require(is_light, "has too many values: one object may take 12 MiB of memory")?;
    let manifest = item.manifest();
    let labels = manifest["metadata"]["labels"].as_object().map_or(0, |labels| labels.len());
    require(labels <= MOST_LABELS && are_labels(&item.target.labels), "has too many labels, or too long ones")?;
    require(item.manifest.is_empty() || describes(&manifest, &item.target), "has the manifest of another object")?;
    drop(manifest);
    let Some(step) = &item.step else { return Ok(()) };
    require(
        item.seen.as_ref().is_none_or(|seen| seen.version.len() + seen.writers.len() <= 128),
        "has a version that no object can have",
    )?;
    require(item.change != ObjectChange::Created, "is both created and changed")?;
    require(!item.target.uid.is_empty(), "is changed, and has no UID")?;
    let is_ours = [RELEASE_MANAGER, ""].contains(&step.manager.as_str()) && step.migrated.len() <= MOST_MANAGERS;
    require(is_ours, "has other field managers than an apply has")?;
    if item.change == ObjectChange::Unchanged {
        let [old, new] = [&step.old, &step.new].map(|side| serde_json::from_str::<Value>(side).unwrap_or_default());
        require(is_same_content(&old, &new, &Shape::default()), "is said to be unchanged, and is changed")?;
    }
    Ok(())
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

fn are_labels(labels: &Labels) -> bool {
    labels.len() <= MOST_LABELS && labels.iter().all(|(key, value)| key.len() <= LONGEST_NAME + 64 && value.len() <= 63)
}

/// A field that is missing is the API server's to refuse.
fn describes(manifest: &Value, target: &Target) -> bool {
    let is = |value: &Value, wanted: &str| value.as_str().is_none_or(|text| text.trim().eq_ignore_ascii_case(wanted));
    let metadata = &manifest["metadata"];
    is(&manifest["kind"], &target.kind)
        && is(&metadata["name"], &target.name)
        && is(&metadata["namespace"], target.namespace.as_deref().unwrap_or_default())
}
