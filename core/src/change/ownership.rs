//! Who sent a request and how, and who should own its fields afterwards, going by `metadata.managedFields`.

use serde_json::{Value, json};

use super::{Shape, difference::sides, field_set::FieldSet, merge};
use crate::{
    api::{Method, Step},
    names::LAST_APPLIED,
    text::digest,
};

/// The field manager of `kubectl apply --server-side`.
const SERVER_SIDE_MANAGER: &str = "kubectl";
/// The manager under which kubectl keeps the last-applied annotation once an object is applied server-side.
const LAST_APPLIED_MANAGER: &str = "kubectl-last-applied";

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten().filter(|entry| entry["subresource"].is_null())
}

/// The fields that `manager` owns by `operation`, which is Apply or Update.
pub(super) fn owned(object: &Value, manager: &str, operation: &str) -> FieldSet {
    let own = entries(object).filter(|entry| entry["manager"] == manager && entry["operation"] == operation);
    own.fold(FieldSet::default(), |all, entry| all.union(&FieldSet::from_json(&entry["fieldsV1"])))
}

/// The manager that owns what has changed. For clients that do not name one, this is all there is to go by.
pub(super) fn changer<'a>(old: &Value, new: &'a Value, shape: &Shape) -> Option<&'a str> {
    let changed =
        |entry: &&Value| !FieldSet::from_json(&entry["fieldsV1"]).changed(Some(old), Some(new), shape).is_empty();
    entries(new).find(changed)?["manager"].as_str()
}

/// How `manager`, which the client named, sent the request.
pub(super) fn method(old: &Value, new: &Value, manager: &str, shape: &Shape) -> Method {
    let (before, after) = (owned(old, manager, "Apply"), owned(new, manager, "Apply"));
    let applied = before != after || !after.changed(Some(old), Some(new), shape).is_empty();
    if applied && !updated(old, new, manager, shape) {
        Method::ServerSideApply
    } else if rewrites_last_applied(old, new) || manager == "kubectl-client-side-apply" {
        Method::ClientSideApply
    } else {
        Method::Edit
    }
}

pub(super) fn updated(old: &Value, new: &Value, manager: &str, shape: &Shape) -> bool {
    !owned(new, manager, "Update").changed(Some(old), Some(new), shape).is_empty()
}

pub(super) fn rewrites_last_applied(old: &Value, new: &Value) -> bool {
    let [old, new] = [old, new].map(|object| &object["metadata"]["annotations"][LAST_APPLIED]);
    !new.is_null() && new != old
}

/// Whether a request that names `manager` is an apply that takes the place of the queued `step`.
/// A server-side apply of the old manifest changes nothing at all, so only the name gives it away.
pub fn is_apply_by(step: &Step, old: &Value, new: &Value, manager: &str, shape: &Shape) -> bool {
    manager == step.manager
        && match step.method {
            Method::Edit => false,
            Method::ClientSideApply => rewrites_last_applied(old, new),
            Method::ServerSideApply => !updated(old, new, manager, shape),
        }
}

/// The fields that a server-side apply takes, and those that it gives up.
pub(super) fn claims(old: &Value, new: &Value, manager: &str, shape: &Shape) -> (FieldSet, FieldSet) {
    let (before, after) = (owned(old, manager, "Apply"), owned(new, manager, "Apply"));
    (after.minus(&before).union(&after.changed(Some(old), Some(new), shape)), before.minus(&after))
}

/// What the manager of a server-side apply owns once `step` has gone through. What it has lost since stays lost.
pub(super) fn applied(step: &Step, live: &Value) -> FieldSet {
    let kept = owned(live, &step.manager, "Apply").minus(&FieldSet::from_text(&step.released));
    kept.union(&FieldSet::from_text(&step.claimed))
}

/// The managers that own the last-applied annotation by an update. That is how kubectl finds client-side appliers.
pub fn client_side_managers(object: &Value) -> impl Iterator<Item = &str> {
    let owns = |entry: &&Value| FieldSet::from_json(&entry["fieldsV1"]).includes(&FieldSet::last_applied());
    entries(object).filter(|entry| entry["operation"] == "Update").filter(owns).filter_map(|e| e["manager"].as_str())
}

/// After its first server-side apply, kubectl takes over the fields of client-side apply and applies again, which
/// removes those that the manifest has dropped. A denial stops it before that, so this does the same to `new`.
/// Gives the managers whose fields are taken over.
pub(super) fn finish_migration(old: &Value, new: &mut Value, manager: &str) -> Vec<String> {
    let migrated: Vec<String> = client_side_managers(new).map(str::to_owned).collect();
    let Some(manifest) = last_applied(old).filter(|_| manager == SERVER_SIDE_MANAGER) else { return Vec::new() };
    let (mut taken, mut kept) = (FieldSet::default(), FieldSet::last_applied());
    for entry in new["metadata"]["managedFields"].as_array().into_iter().flatten() {
        let fields = FieldSet::from_json(&entry["fieldsV1"]);
        if migrated.iter().any(|manager| is_entry(entry, manager, "Update")) {
            taken = taken.union(&fields);
        } else {
            kept = kept.union(&fields);
        }
    }
    taken.remove_from(new, &manifest, &kept);
    migrated
}

/// The manifest that was last applied to `object`.
pub(super) fn last_applied(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()
}

/// Changes when a server-side kubectl writes the object, and when somebody else takes a field that `step` changes. So it
/// shows a change that has been made and undone, which the object's content does not.
pub(crate) fn writers(step: &Step, object: &Value, shape: &Shape) -> String {
    let (old, new) = sides(step).unwrap_or_default();
    let describe = |entry: &Value| {
        let fields = FieldSet::from_json(&entry["fieldsV1"]);
        let owns = |from, to| !fields.changed(Some(from), Some(to), shape).is_empty();
        let time = (entry["manager"] == SERVER_SIDE_MANAGER).then_some(&entry["time"]);
        (time.is_some() || owns(&old, &new) || owns(&new, &old))
            .then(|| json!([entry["manager"], entry["operation"], time]).to_string())
    };
    let mut all: Vec<String> = entries(object).filter_map(describe).collect();
    all.sort();
    digest(all.iter().map(String::as_str))
}

pub(crate) fn is_applied_by(object: &Value, manager: &str) -> bool {
    !owned(object, manager, "Apply").is_empty()
}

fn is_entry(entry: &Value, manager: &str, operation: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == operation && entry["subresource"].is_null()
}

/// `metadata.managedFields`, taken apart.
#[derive(Clone, PartialEq)]
struct Owners(Vec<(Value, FieldSet)>);

impl Owners {
    fn remove(&mut self, fields: &FieldSet) {
        self.0.iter_mut().for_each(|(_, own)| *own = own.minus(fields));
    }

    /// The fields of one manager. A new entry is made after the pattern of `like`.
    fn of(&mut self, manager: &str, operation: &str, like: &Value) -> &mut FieldSet {
        let index = self.0.iter().position(|(entry, _)| is_entry(entry, manager, operation)).unwrap_or_else(|| {
            let entry = json!({
                "manager": manager,
                "operation": operation,
                "apiVersion": like["apiVersion"],
                "time": like["time"],
                "fieldsType": "FieldsV1",
            });
            self.0.push((entry, FieldSet::default()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    fn add(&mut self, manager: &str, operation: &str, like: &Value, fields: &FieldSet) {
        let own = self.of(manager, operation, like);
        *own = std::mem::take(own).union(fields);
    }

    fn all(&self) -> FieldSet {
        self.0.iter().fold(FieldSet::default(), |all, (_, own)| all.union(own))
    }
}

/// One write has one manager. Gives the `managedFields` that `written` would have if each step had been a write of
/// its own, or None if it has them already.
pub fn restore_ownership(steps: &[Step], written: &Value, shape: &Shape) -> Option<Value> {
    let writer = &steps.last()?.manager;
    if steps.iter().all(|step| step.manager == *writer && step.method != Method::ServerSideApply) {
        return None;
    }
    let listed = written["metadata"]["managedFields"].as_array()?.iter();
    let found = Owners(listed.map(|entry| (entry.clone(), FieldSet::from_json(&entry["fieldsV1"]))).collect());
    let like = entries(written).find(|entry| entry["manager"] == **writer).or(entries(written).next())?;
    let versions = versions(steps, written, shape)?;
    // Where the replay left somebody's later value, the field stays theirs.
    let everything = found.all();
    let theirs = everything.changed(versions.last(), Some(written), shape);
    let mut owners = found.clone();
    for (step, pair) in steps.iter().zip(versions.windows(2)) {
        let (before, after) = (&pair[0], &pair[1]);
        let taken = everything.changed(Some(before), Some(after), shape).minus(&theirs);
        let claimed_earlier = owners.all().minus(&everything);
        owners.remove(&claimed_earlier.within(before, shape).minus(&claimed_earlier.within(after, shape)));
        owners.remove(&taken);
        if step.method != Method::ServerSideApply {
            owners.add(&step.manager, "Update", like, &taken);
            continue;
        }
        let own = owners.of(&step.manager, "Apply", like);
        *own =
            own.minus(&FieldSet::from_text(&step.released)).union(&FieldSet::from_text(&step.claimed).minus(&theirs));
        for manager in &step.migrated {
            *owners.of(manager, "Update", like) = FieldSet::default();
        }
        if taken.includes(&FieldSet::last_applied()) {
            owners.add(LAST_APPLIED_MANAGER, "Apply", like, &FieldSet::last_applied());
        }
    }
    owners.0.retain(|(_, fields)| !fields.is_empty());
    let entry = |(mut entry, fields): (Value, FieldSet)| {
        entry.as_object_mut()?.insert("fieldsV1".into(), fields.to_json());
        Some(entry)
    };
    (owners != found).then(|| owners.0.into_iter().filter_map(entry).collect())
}

/// The object before the first step and after each, worked out backwards from `written`.
fn versions(steps: &[Step], written: &Value, shape: &Shape) -> Option<Vec<Value>> {
    let sides: Vec<(Value, Value)> = steps.iter().map(sides).collect::<Option<_>>()?;
    let first = sides.iter().rfold(written.clone(), |later, (old, new)| merge(new, old, &later, shape).0);
    let mut versions = vec![first];
    for (old, new) in &sides {
        versions.push(merge(old, new, versions.last()?, shape).0);
    }
    Some(versions)
}

/// What `manager` has applied server-side to `object`, without its name.
pub(crate) fn applied_manifest(object: &Value, manager: &str, shape: &Shape) -> Value {
    let fields = owned(object, manager, "Apply");
    if fields.is_empty() { json!({}) } else { fields.extract(object, shape) }
}
