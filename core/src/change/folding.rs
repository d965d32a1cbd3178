//! Adds an author's next request to their queued steps.
//!
//! The request was worked out against the live object, which lacks the queued change. So it is carried over to the
//! object as the queued steps leave it, and stored as the change from there. Admission does not show how a list was
//! patched, so where that matters the author is told what was done.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{
    Difference, Place, Shape,
    difference::{Items, Segment, by_key, fields, sides},
    differences, fold, merge,
    merge::{merge_except, merged_order},
    steps::{content, net_differences, replay_except, restate},
    summary::describe,
};
use crate::{
    api::{Method, Step},
    text::{printable, shorten},
};

/// How many dropped changes, and how many lists, a note names.
const MOST_NAMED: usize = 10;

pub struct Folded {
    pub steps: Vec<Step>,
    /// Sentences for the author.
    pub notes: Vec<String>,
}

/// Adds `next`, which was sent against `live`, to `steps`.
pub fn add_request(steps: &[Step], next: Step, live: &Value, shape: &Shape) -> Folded {
    let Some((from, to)) = sides(&next).filter(|_| !steps.is_empty()) else {
        return Folded { steps: vec![next], notes: Vec::new() };
    };
    let seen = content(live);
    let wanted = merge(&from, &to, &seen, shape).0;
    if next.is_whole() {
        let notes = notes(dropped_by(&next, steps, shape), &[]);
        return Folded { steps: replace_with_manifest(steps, next, &seen, &wanted, shape), notes };
    }
    let fewer = without_rewritten(steps, &next, shape);
    let (mut queued, conflicts) = replay_except(steps, &seen, shape, &[]);
    let (after_fewer, conflicts_of_fewer) = replay_except(&fewer, &seen, shape, &[]);
    let can_shorten = conflicts_of_fewer.is_empty();
    if !conflicts.is_empty() && can_shorten {
        // The request writes over a hotfix that its author has seen, so nothing is carried over from before that.
        queued.clone_from(&after_fewer);
    }
    let mut carrier = Carrier { is_patch: next.manager == "kubectl-patch", dropped: Vec::new(), lists: Vec::new() };
    let result = carrier.value([Some(&seen), Some(&wanted), Some(&queued)], shape, &Place::default());
    let result = result.unwrap_or_default();
    if result == queued && conflicts.is_empty() {
        return Folded { steps: steps.to_vec(), notes: notes(Vec::new(), &carrier.lists) };
    }
    let (mut steps, base) = if can_shorten { (fewer, after_fewer) } else { (steps.to_vec(), queued) };
    steps.push(restate(next, &base, &result, shape));
    Folded { steps, notes: notes(carrier.dropped, &carrier.lists) }
}

/// A whole manifest takes the place of `steps`. What another manager has set to the same value stays a step, since
/// the manifest would have found that value in place and left it that manager's.
fn replace_with_manifest(steps: &[Step], next: Step, seen: &Value, wanted: &Value, shape: &Shape) -> Vec<Step> {
    let queued = replay_except(steps, seen, shape, &[]).0;
    let mut left_out: Vec<Place> = differences(&queued, wanted, shape).into_iter().map(|found| found.place).collect();
    left_out.push(Place::last_applied());
    let mut kept: Vec<Step> = Vec::new();
    let mut base = seen.clone();
    for step in steps.iter().filter(|step| step.manager != next.manager) {
        let Some((old, new)) = sides(step) else { continue };
        let (after, conflicts) = merge_except(&old, &new, &base, shape, &left_out);
        let is_agreed = |found: &Difference| !left_out.iter().any(|place| place.overlaps(&found.place));
        if conflicts.is_empty() && differences(&base, &after, shape).iter().any(is_agreed) {
            let method = if step.method == Method::ClientSideApply { Method::Edit } else { step.method };
            kept.push(restate(Step { method, ..step.clone() }, &base, &after, shape));
            base = after;
        }
    }
    kept.push(if kept.is_empty() { next } else { restate(next, &base, wanted, shape) });
    kept
}

/// `steps` without the latest edits of the same manager that `next` rewrites entirely, so that a burst stays short.
fn without_rewritten(steps: &[Step], next: &Step, shape: &Shape) -> Vec<Step> {
    let first = steps.iter().rposition(|step| step.manager != next.manager).map_or(0, |other| other + 1);
    let mut latest = fold(&steps[first..], next.clone(), shape);
    latest.pop();
    [&steps[..first], &latest].concat()
}

/// What `steps` change and the whole manifest in `next` does not. A new image in place of another is no loss.
fn dropped_by(next: &Step, steps: &[Step], shape: &Shape) -> Vec<Difference> {
    let later = net_differences(std::slice::from_ref(next), shape);
    let is_replaced = |earlier: &Difference| {
        let is_plain = earlier.new.as_ref().is_none_or(|value| !value.is_array() && !value.is_object());
        later.iter().any(|later| later.place == earlier.place && (is_plain || later.new == earlier.new))
    };
    net_differences(steps, shape).into_iter().filter(|earlier| !is_replaced(earlier)).collect()
}

fn notes(dropped: Vec<Difference>, lists: &[Place]) -> Vec<String> {
    let mut notes = Vec::new();
    if !dropped.is_empty() {
        notes.push(format!("This request drops what you queued earlier: {}", describe(dropped, MOST_NAMED)));
    }
    if !lists.is_empty() {
        let names: Vec<String> = lists.iter().take(MOST_NAMED).map(ToString::to_string).collect();
        notes.push(format!(
            "You changed {} earlier too, and both changes are kept. To replace a list instead, cancel the run first.",
            shorten(&printable(&names.join(", ")), 600)
        ));
    }
    notes
}

/// A value as the request saw it, as the request wants it, and as the queued steps leave it.
type Sides<'a> = [Option<&'a Value>; 3];

struct Carrier {
    /// Whether `kubectl patch` sent the request, which may have added to a list or replaced it.
    is_patch: bool,
    dropped: Vec<Difference>,
    /// The innermost lists that both sides changed, where it was a guess that the request does not replace them.
    lists: Vec<Place>,
}

impl Carrier {
    fn value(&mut self, sides: Sides, shape: &Shape, place: &Place) -> Option<Value> {
        let [seen, wanted, queued] = sides;
        if seen == wanted || queued == wanted {
            return queued.cloned();
        }
        if seen == queued {
            return wanted.cloned();
        }
        let nothing = Map::new();
        // A new list item is sent whole. Two new maps each bring their own fields.
        let is_new_map = seen.is_none() && !matches!(place.0.last(), Some(Segment::Item(_)));
        let seen_fields = if is_new_map { Some(&nothing) } else { fields(seen, shape) };
        if let (Some(before), Some(after), Some(current)) = (seen_fields, fields(wanted, shape), fields(queued, shape))
        {
            let merged = self.object([before, after, current], shape, place);
            return (!merged.is_empty() || wanted.and(queued).is_some()).then_some(merged.into());
        }
        if let [Some(before), Some(after), Some(current)] = sides.map(|side| shape.keyed(side))
            && !self.appends_duplicate([&before, &after, &current], place)
        {
            let named = self.lists.len();
            let merged = self.keyed_list([&before, &after, &current], shape.item(), place);
            let is_as_sent = merged.iter().eq(after.iter().map(|(_, item)| *item));
            if self.is_patch && !is_as_sent && self.lists.len() == named {
                self.lists.push(place.clone());
            }
            return (!merged.is_empty() || wanted.and(queued).is_some()).then_some(merged.into());
        }
        if let [Some(before), Some(after), Some(current)] = sides.map(|side| side.and_then(Value::as_array))
            && let Some(merged) = by_position(before, after, current)
        {
            if merged != *after {
                self.lists.push(place.clone());
            }
            return Some(merged.into());
        }
        if loses_something(wanted, queued) {
            self.dropped.push(Difference { place: place.clone(), old: seen.cloned(), new: queued.cloned() });
        }
        wanted.cloned()
    }

    fn object(&mut self, sides: [&Map<String, Value>; 3], shape: &Shape, place: &Place) -> Map<String, Value> {
        let names: BTreeSet<&String> = sides.iter().flat_map(|side| side.keys()).collect();
        let field = |name: &String| {
            let place = place.then(Segment::Field(name.clone()));
            Some((name.clone(), self.value(sides.map(|side| side.get(name)), shape.field(name), &place)?))
        };
        names.into_iter().filter_map(field).collect()
    }

    fn keyed_list(&mut self, [seen, wanted, queued]: [&Items; 3], shape: &Shape, place: &Place) -> Vec<Value> {
        let sides = [seen, wanted, queued].map(by_key);
        let mut keys = merged_order([seen, wanted, queued]);
        // An item that was removed and is now set again comes back at the end.
        keys.sort_by_key(|key| sides[0].contains_key(key) && !sides[2].contains_key(key));
        let item = |key: &Value| {
            self.value(
                sides.each_ref().map(|side| side.get(key).copied()),
                shape,
                &place.then(Segment::Item(key.clone())),
            )
        };
        keys.into_iter().filter_map(item).collect()
    }

    /// Whether the request appends an item whose key is taken, which only a patch by position can do.
    fn appends_duplicate(&self, [seen, wanted, queued]: [&Items; 3], place: &Place) -> bool {
        let Some(added) = wanted.strip_prefix(seen).filter(|_| !seen.is_empty()) else { return false };
        // Variables are the one list in which the API server takes a second item with the key of a queued one.
        let may_repeat = |key: &Value| key.is_array() || (self.is_patch && place.is_field(&["env"]));
        added.iter().any(|(key, item)| may_repeat(key) && queued.iter().any(|(own, other)| own == key && other != item))
    }
}

/// Makes in `queued` the edit that turns `seen` into `wanted`, as a JSON patch would. None if the request keeps
/// nothing of the list, or the queued steps have moved the items that it edits.
fn by_position(seen: &[Value], wanted: &[Value], queued: &[Value]) -> Option<Vec<Value>> {
    let head = seen.iter().zip(wanted).take_while(|(a, b)| a == b).count();
    let tail = seen[head..].iter().rev().zip(wanted[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (removed, added) = (head..seen.len() - tail, &wanted[head..wanted.len() - tail]);
    let is_new = |item: &&Value| !seen.contains(item);
    if head + tail == 0 {
        None
    } else if queued.iter().any(|item| is_new(&item)) && queued.iter().filter(is_new).all(|item| added.contains(item)) {
        // The request spells out the earlier additions too.
        Some(wanted.to_vec())
    } else if removed.is_empty() && added.iter().all(|item| is_new(&item) && queued.contains(item)) {
        // The same request again.
        Some(queued.to_vec())
    } else if head == seen.len() {
        Some([queued, added].concat())
    } else if queued.starts_with(&seen[..removed.end]) {
        Some([&queued[..head], added, &queued[removed.end..]].concat())
    } else {
        None
    }
}

/// Whether taking `wanted` in place of `queued` loses more than a plain value that is set anew.
fn loses_something(wanted: Option<&Value>, queued: Option<&Value>) -> bool {
    match (wanted, queued) {
        (Some(Value::Object(wanted)), Some(Value::Object(queued))) => {
            queued.iter().any(|(name, value)| wanted.get(name).is_none_or(|new| new != value && value.is_object()))
        }
        (Some(_), Some(Value::Array(_))) => true,
        _ => false,
    }
}
