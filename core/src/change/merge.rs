//! The three-way merge: what an author changed from old to new, carried over to the live object.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{
    Place, Shape,
    difference::{Items, Segment, by_key, fields, listed, order},
};
use crate::{api::Conflict, text::shorten};

type Side<'a> = Option<&'a Value>;

/// Merges, and lists the places where the author and somebody else disagree. There the author's value is taken,
/// unless what the author edited has been removed.
pub fn merge(old: &Value, new: &Value, live: &Value, shape: &Shape) -> (Value, Vec<(Place, Conflict)>) {
    merge_except(old, new, live, shape, &[])
}

/// [`merge`], except that the places in `kept` stay as they are in `live`.
pub(super) fn merge_except(
    old: &Value,
    new: &Value,
    live: &Value,
    shape: &Shape,
    kept: &[Place],
) -> (Value, Vec<(Place, Conflict)>) {
    let mut merger = Merger { kept, conflicts: Vec::new() };
    let merged = merger.value([Some(old), Some(new), Some(live)], shape, &Place::default());
    (merged.unwrap_or_default(), merger.conflicts)
}

/// The keys of a merged list, in order. Those of removed items are still among them.
pub(super) fn merged_order<'a>([old, new, live]: [&'a Items; 3]) -> Vec<&'a Value> {
    let [before, wanted, current] = [old, new, live].map(by_key);
    let mut keys = order(live, |_| true);
    let everywhere = |key: &Value| [&before, &wanted, &current].iter().all(|side| side.contains_key(key));
    let asked = order(new, everywhere);
    if asked != order(old, everywhere) {
        keys.iter_mut().filter(|key| everywhere(key)).zip(asked).for_each(|(key, next)| *key = next);
    }
    // What the author put before all that they saw goes first. Any other added item goes before whatever follows it
    // in the author's list, or else at the end.
    let leading = new.iter().position(|(key, _)| before.contains_key(key)).unwrap_or(0);
    let mut next = keys.len();
    for (index, (key, _)) in new.iter().enumerate().rev() {
        if index + 1 == leading {
            next = 0;
        }
        match keys.iter().position(|known| *known == key) {
            Some(found) => next = found,
            None => keys.insert(next, key),
        }
    }
    keys
}

struct Merger<'a> {
    kept: &'a [Place],
    conflicts: Vec<(Place, Conflict)>,
}

impl Merger<'_> {
    fn value(&mut self, sides: [Side; 3], shape: &Shape, place: &Place) -> Option<Value> {
        let [old, new, live] = sides;
        if old == new || live == new || self.kept.contains(place) {
            return live.cloned();
        }
        if live == old {
            return new.cloned();
        }
        let nothing = Map::new();
        // If both added an object, each added its fields.
        let old_fields = if old.is_none() { Some(&nothing) } else { fields(old, shape) };
        if let (Some(old), Some(wanted), Some(current)) = (old_fields, fields(new, shape), fields(live, shape)) {
            let mut merged = current.clone();
            for name in old.keys().chain(wanted.keys()).collect::<BTreeSet<_>>() {
                let sides = [old.get(name), wanted.get(name), current.get(name)];
                match self.value(sides, shape.field(name), &place.then(Segment::Field(name.clone()))) {
                    Some(value) => merged.insert(name.clone(), value),
                    None => merged.remove(name),
                };
            }
            return (!merged.is_empty() || new.and(live).is_some()).then_some(merged.into());
        }
        if let [Some(old), Some(wanted), Some(current)] = sides.map(|side| shape.keyed(side)) {
            let merged = self.list([&old, &wanted, &current], shape.item(), place);
            return (!merged.is_empty() || new.and(live).is_some()).then_some(merged.into());
        }
        // An empty map or list where there was none is nobody's change.
        if old.zip(live).is_some_and(|(old, live)| super::differences(old, live, shape).is_empty()) {
            return new.cloned();
        }
        self.conflict(place.clone(), sides);
        // An edit holds only the fields that it changed, which cannot stand alone.
        let edits_removed = live.is_none() && old.is_some_and(Value::is_object) && new.is_some_and(Value::is_object);
        new.filter(|_| !edits_removed).cloned()
    }

    fn list(&mut self, [old, new, live]: [&Items; 3], shape: &Shape, place: &Place) -> Vec<Value> {
        let [before, wanted, current] = [old, new, live].map(by_key);
        let everywhere = |key: &Value| [&before, &wanted, &current].iter().all(|side| side.contains_key(key));
        let [was, asked, is] = [old, new, live].map(|items| order(items, everywhere));
        if asked != was && asked != is && is != was {
            let [was, asked, is] = [&was, &asked, &is].map(|keys| listed(keys));
            self.conflict(place.then(Segment::Order), [Some(&was), Some(&asked), Some(&is)]);
        }
        let item = |key: &Value| {
            let sides = [&before, &wanted, &current].map(|side| side.get(key).copied());
            self.value(sides, shape, &place.then(Segment::Item(key.clone())))
        };
        merged_order([old, new, live]).into_iter().filter_map(item).collect()
    }

    fn conflict(&mut self, place: Place, sides: [Side; 3]) {
        let [old, queued, live] = sides.map(|side| shorten(&side.unwrap_or(&Value::Null).to_string(), 200));
        let field = shorten(&place.to_string(), 400);
        self.conflicts.push((place, Conflict { field, old, queued, live }));
    }
}
