//! The steps of a run: captured from a request, folded together, and replayed.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{
    Difference, Place, Shape, annotations::without_nudge, difference::sides, differences, merge, merge::merge_except,
    ownership, prune,
};
use crate::{
    api::{Conflict, Method, Step},
    names,
};

/// Annotations and labels that controllers and the API server keep, and that no author means to change.
const BOOKKEEPING: [&str; 5] = [
    names::FENCE_MARK,
    names::QUEUED_MARK,
    names::RECEIPT_MARK,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];

/// The parts of an object that its author decides.
pub(super) fn content(object: &Value) -> Value {
    let mut object = without_nudge(object);
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| ["labels", "annotations", "finalizers", "ownerReferences"].contains(&name.as_str()));
        for entries in metadata.values_mut().filter_map(Value::as_object_mut) {
            entries.retain(|name, _| !BOOKKEEPING.contains(&name.as_str()));
        }
        metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
    }
    object
}

/// The step that turns `old` into `new`. None if the client named no manager and none can be made out.
pub fn capture(old: &Value, new: &Value, named: Option<&str>, shape: &Shape) -> Option<Step> {
    let manager = named.or_else(|| ownership::changer(old, new, shape))?;
    let method = named.map_or(Method::Edit, |manager| ownership::method(old, new, manager, shape));
    let mut step = Step { manager: manager.to_owned(), method, ..Step::default() };
    let mut new = Cow::Borrowed(new);
    if method == Method::ServerSideApply {
        let (claimed, released) = ownership::claims(old, &new, manager, shape);
        step.claimed = claimed.to_text();
        step.released = released.to_text();
        step.migrated = ownership::finish_migration(old, new.to_mut(), manager);
    }
    Some(restate(step, old, &new, shape))
}

/// `step` as the change from `old` to `new`.
pub(crate) fn restate(step: Step, old: &Value, new: &Value, shape: &Shape) -> Step {
    let (old, new) = prune(&content(old), &content(new), shape);
    Step { old: old.to_string(), new: new.to_string(), ..step }
}

fn places(step: &Step, shape: &Shape) -> Vec<Place> {
    let found = sides(step).map(|(old, new)| differences(&old, &new, shape)).unwrap_or_default();
    found.into_iter().map(|difference| difference.place).collect()
}

/// What the steps change in all, the last-applied annotation aside. Of two changes to one place the later counts.
pub(super) fn net_differences(steps: &[Step], shape: &Shape) -> Vec<Difference> {
    let mut all: Vec<Difference> = Vec::new();
    for (old, new) in steps.iter().filter_map(sides) {
        for mut difference in differences(&old, &new, shape) {
            if let Some(earlier) = all.iter().find(|earlier| earlier.place == difference.place) {
                difference.old.clone_from(&earlier.old);
            }
            all.retain(|earlier| !difference.place.contains(&earlier.place));
            all.push(difference);
        }
    }
    all.retain(|difference| !difference.place.is_last_applied());
    all
}

/// Whether `next` sets anew all that `steps` change.
pub(crate) fn rewrites(next: &Step, steps: &[Step], shape: &Shape) -> bool {
    let later = net_differences(std::slice::from_ref(next), shape);
    // Two new maps or lists each bring their own items.
    let covers = |later: &Difference, earlier: &Difference| {
        later.place.contains(&earlier.place)
            && (later.new == earlier.new || later.new.as_ref().is_none_or(|new| !new.is_object() && !new.is_array()))
    };
    only_restarts(steps)
        || net_differences(steps, shape).iter().all(|earlier| later.iter().any(|it| covers(it, earlier)))
}

/// Whether the steps do nothing but what `kubectl rollout restart` does.
pub fn only_restarts(steps: &[Step]) -> bool {
    let restarts = |step: &Step| {
        sides(step).is_some_and(|(old, mut new)| {
            let annotations = new.pointer_mut("/spec/template/metadata/annotations").and_then(Value::as_object_mut);
            let restarted = annotations.and_then(|annotations| annotations.remove(names::RESTARTED_AT)).is_some();
            let is_harmless = |found: &Difference| found.place.is_restart() || found.new == Some(json!({}));
            restarted && differences(&old, &new, &Shape::default()).iter().all(is_harmless)
        })
    };
    !steps.is_empty() && steps.iter().all(restarts)
}

/// Puts an author's next request after their steps. A whole manifest replaces them; an edit follows those that it
/// does not undo entirely. [`super::add_request`] also settles what the two have in common.
pub fn fold(steps: &[Step], next: Step, shape: &Shape) -> Vec<Step> {
    let is_edit = !next.is_whole();
    let rewritten = places(&next, shape);
    let survives = |step: &&Step| {
        let covered = |place: &Place| rewritten.iter().any(|later| later.contains(place));
        is_edit && (step.method != Method::Edit || !places(step, shape).iter().all(covered))
    };
    let mut folded: Vec<Step> = steps.iter().filter(survives).cloned().collect();
    folded.push(next);
    folded
}

/// Restates `step`, which was sent against `old`, as if the `earlier` steps had landed first.
/// Without this, a change that overtakes a run would conflict with it.
pub fn rebase(step: Step, old: &Value, earlier: &[Step], shape: &Shape) -> Step {
    let Some((base, (from, to))) = replay(earlier, old, shape).ok().zip(sides(&step)) else { return step };
    let (wanted, _) = merge(&from, &to, &base, shape);
    if wanted == base {
        return step;
    }
    restate(step, &base, &wanted, shape)
}

/// `live` with every step carried over, or the fields that somebody else has changed since the author saw them.
pub fn replay(steps: &[Step], live: &Value, shape: &Shape) -> Result<Value, Vec<Conflict>> {
    let (merged, conflicts) = replay_except(steps, live, shape, &[]);
    if conflicts.is_empty() { Ok(merged) } else { Err(conflicts.into_iter().map(|(_, conflict)| conflict).collect()) }
}

/// `live` with every step carried over, except to the places in `kept`. In a conflict the author's value is taken.
pub fn replay_except(steps: &[Step], live: &Value, shape: &Shape, kept: &[Place]) -> (Value, Vec<(Place, Conflict)>) {
    let live = without_nudge(live);
    let mut merged = live.clone();
    let mut conflicts: Vec<(Place, Conflict)> = Vec::new();
    for step in steps {
        let Some((old, new)) = sides(step) else {
            let [old, queued, live] = ["null", "unreadable", "null"].map(str::to_owned);
            return (merged, vec![(Place::default(), Conflict { field: "spec.steps".into(), old, queued, live })]);
        };
        // A step starts from what the steps before it made, or from the live object that its author saw.
        let (next, with_earlier) = merge_except(&old, &new, &merged, shape, kept);
        let with_live = merge_except(&old, &new, &live, shape, kept).1;
        let is_among = |place: &Place, all: &[(Place, Conflict)]| all.iter().any(|(other, _)| other.overlaps(place));
        // An author who has seen the live value and written over it has settled an earlier conflict there.
        let rewritten = differences(&old, &new, shape);
        let is_rewritten = |place: &Place| rewritten.iter().any(|later| later.place.contains(place));
        conflicts.retain(|(place, _)| !is_rewritten(place) || is_among(place, &with_live));
        conflicts.extend(with_live.into_iter().filter(|(place, _)| is_among(place, &with_earlier)));
        merged = next;
    }
    (merged, conflicts)
}
