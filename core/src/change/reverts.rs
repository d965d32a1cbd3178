//! Whether a queued change has been live, and whether a request or a manifest takes it back.

use serde_json::Value;

use super::{
    Difference, Shape,
    difference::sides,
    differences,
    ownership::{last_applied, owned, rewrites_last_applied, updated},
    steps::{content, net_differences, replay, replay_except},
};
use crate::api::Step;

/// Whether `object` has all that the steps change, the last-applied annotation aside.
pub fn is_live(steps: &[Step], object: &Value, shape: &Shape) -> bool {
    replay(steps, object, shape).is_ok_and(|merged| is_same_content(object, &merged, shape))
}

/// Whether `object` has another value, neither the old nor the new, in every place that the steps change.
pub(crate) fn is_overwritten(steps: &[Step], object: &Value, shape: &Shape) -> bool {
    let (_, conflicts) = replay_except(steps, object, shape, &[]);
    let is_lost = |own: &Difference| conflicts.iter().any(|(place, _)| place.overlaps(&own.place));
    !conflicts.is_empty() && net_differences(steps, shape).iter().all(is_lost)
}

/// Whether two versions of an object differ in nothing but annotations that tools keep.
pub fn is_same_content(one: &Value, other: &Value, shape: &Shape) -> bool {
    differences(&content(one), &content(other), shape).iter().all(|found| found.place.is_last_applied())
}

/// Whether the request from `old` to `new` takes away a value that the steps set and that `old` already has.
pub fn undoes_a_part(steps: &[Step], old: &Value, new: &Value, shape: &Shape) -> bool {
    let queued = net_differences(steps, shape);
    let undone = differences(old, new, shape);
    // A count of replicas that comes and goes is an autoscaler's.
    undone
        .iter()
        .filter(|undone| !undone.place.is_replicas())
        .any(|undone| queued.iter().any(|own| own.place == undone.place && own.new == undone.old))
}

/// Whether the manifest that was last applied to `object` sets a field that the steps change.
pub fn last_applied_overrules(steps: &[Step], object: &Value, shape: &Shape) -> bool {
    let overrules = |manifest: Value| net_differences(steps, shape).iter().any(|own| own.place.is_in(&manifest));
    last_applied(object).is_some_and(overrules)
}

/// Whether a request that names `manager` is an apply, of either kind, that sets a field that the steps change.
/// Had they been live, it would have put its own value back.
pub fn apply_overrules(steps: &[Step], old: &Value, new: &Value, manager: &str, shape: &Shape) -> bool {
    if rewrites_last_applied(old, new) {
        return last_applied_overrules(steps, new, shape);
    }
    let applied = owned(new, manager, "Apply");
    let touches = |(before, after): (Value, Value)| {
        !applied.changed(Some(&before), Some(&after), shape).is_empty()
            || !applied.changed(Some(&after), Some(&before), shape).is_empty()
    };
    !updated(old, new, manager, shape) && steps.iter().filter_map(sides).any(touches)
}

/// Whether the steps change the pod template, which is what `kubectl rollout undo` takes back.
pub fn changes_template(steps: &[Step]) -> bool {
    steps.iter().filter_map(sides).any(|(old, new)| old["spec"]["template"] != new["spec"]["template"])
}
