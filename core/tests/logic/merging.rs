//! The three-way merge, and the folding of steps.

use std::sync::Arc;

use maint_core::{
    api::Step,
    change::{Shape, capture, differences, fold, merge, prune, rebase, replay, summarize},
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::seeded;

pub fn shape() -> Arc<Shape> {
    let keyed = |fields: Value| {
        json!({
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["name"],
            "items": {"properties": fields},
        })
    };
    let container = json!({
        "env": keyed(json!({})),
        "args": {"type": "array"},
        "limits": {"type": "object", "additionalProperties": {}},
    });
    Shape::from_crd(&json!({"properties": {"containers": keyed(container)}})).unwrap()
}

pub fn pod(app: Value) -> Value {
    let mut container = json!({"name": "app", "image": "nginx:1.26"});
    container.as_object_mut().unwrap().extend(app.as_object().unwrap().clone());
    json!({"containers": [container]})
}

pub fn env(names: &[&str]) -> Value {
    pod(json!({"env": names.iter().map(|name| json!({"name": name, "value": "secret"})).collect::<Value>()}))
}

pub fn edit(old: &Value, new: &Value) -> Step {
    capture(old, new, Some("kubectl-set"), &shape()).unwrap()
}

fn conflicts(steps: &[Step], live: &Value) -> Vec<String> {
    let all = replay(steps, live, &shape()).err().unwrap_or_default();
    all.into_iter().map(|c| format!("{}: {} {} {}", c.field, c.old, c.queued, c.live)).collect()
}

#[test]
fn a_hotfix_to_the_same_field_is_a_conflict_with_all_three_values() {
    let step = edit(&pod(json!({})), &pod(json!({"image": "nginx:1.27"})));
    assert_eq!(
        conflicts(&[step], &pod(json!({"image": "fix"}))),
        [r#"containers[app].image: "nginx:1.26" "nginx:1.27" "fix""#]
    );
}

#[test]
fn a_list_with_no_key_is_one_value() {
    let step = edit(&pod(json!({"args": ["a"]})), &pod(json!({"args": ["a", "b"]})));
    assert_eq!(
        conflicts(&[step], &pod(json!({"args": ["c", "a"]}))),
        [r#"containers[app].args: ["a"] ["a","b"] ["c","a"]"#]
    );
}

#[test]
fn editing_what_was_removed_and_removing_what_was_edited_are_conflicts() {
    let (old, edited, removed) = (pod(json!({})), pod(json!({"tty": true})), json!({"containers": []}));
    assert_eq!(conflicts(&[edit(&old, &edited)], &removed).len(), 1);
    assert_eq!(conflicts(&[edit(&old, &removed)], &edited).len(), 1);
}

#[test]
fn items_keep_the_order_that_each_side_gave_them() {
    let merged =
        |new: &[&str], live: &[&str]| replay(&[edit(&env(&["a", "b"]), &env(new))], &env(live), &shape()).unwrap();
    assert_eq!(merged(&["a", "x", "b", "y"], &["z", "a", "b"]), env(&["z", "a", "x", "b", "y"]));
    assert_eq!(merged(&["b", "a"], &["a", "z", "b"]), env(&["b", "z", "a"]));
    assert_eq!(merged(&["b"], &["a", "b", "z"]), env(&["b", "z"]));
}

#[test]
fn edits_fold_in_order_and_one_that_is_undone_is_dropped() {
    let (old, shape) = (pod(json!({})), shape());
    let mut steps = Vec::new();
    for new in [pod(json!({"image": "nginx:1.27"})), env(&["B"]), env(&["C"]), pod(json!({"image": "nginx:1.28"}))] {
        steps = fold(&steps, edit(&old, &new), &shape);
    }
    let mut expected = env(&["B", "C"]);
    expected["containers"][0]["image"] = "nginx:1.28".into();
    assert_eq!((steps.len(), replay(&steps, &old, &shape).unwrap()), (3, expected));
    assert_eq!(summarize(&steps, &shape), "app: nginx:1.26 → 1.28, app: env B added, app: env C added");
}

#[test]
fn a_change_that_overtakes_its_authors_own_run_follows_it() {
    let [first, second, third] = ["1", "2", "3"].map(|image| pod(json!({"image": image})));
    let late = rebase(edit(&first, &third), &first, &[edit(&first, &second)], &shape());
    assert_eq!(replay(&[late], &second, &shape()), Ok(third));
}

type Edit = (u8, usize, usize, u8);

fn edits(most: usize) -> impl Strategy<Value = Vec<Edit>> {
    prop::collection::vec((0..9u8, 0..3usize, 0..3usize, 0..3u8), 0..most)
}

/// Adds, changes, removes and moves containers, variables and fields.
fn edited(object: &Value, edits: &[Edit]) -> Value {
    fn toggle(list: &mut Value, item: Value, place: usize) {
        let mut items = list.as_array().cloned().unwrap_or_default();
        match items.iter().position(|other| other["name"] == item["name"]) {
            Some(found) => drop(items.remove(found)),
            None => items.insert(place.min(items.len()), item),
        }
        *list = items.into();
    }
    let mut object = object.clone();
    for &(kind, which, other, value) in edits {
        let (containers, name) = (&mut object["containers"], ["a", "b", "c"][other]);
        match (kind, containers.get_mut(which)) {
            (0, _) | (_, None) => toggle(containers, json!({"name": name, "image": value}), which),
            (1, _) => containers.as_array_mut().unwrap().rotate_left(1),
            (2, Some(container)) => container["image"] = value.into(),
            (3, Some(container)) => container["args"] = json!([value, other]),
            (4, Some(container)) => container["limits"][name] = value.into(),
            (5, Some(container)) => container["probe"][name] = value.into(),
            (6, Some(container)) => drop(container.as_object_mut().unwrap().remove(["env", "limits", "probe"][other])),
            (_, Some(container)) => toggle(&mut container["env"], json!({"name": name, "value": value}), value.into()),
        }
    }
    object
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_merge_makes_the_authors_change_and_no_other_and_twice_is_once(
        base in edits(14),
        mine in edits(4),
        theirs in edits(4),
    ) {
        let (shape, old) = (shape(), edited(&json!({"containers": []}), &base));
        let (new, live) = (edited(&old, &mine), edited(&old, &theirs));
        let (from, to) = prune(&old, &new, &shape);
        prop_assert_eq!(merge(&from, &to, &old, &shape), (new.clone(), vec![]));

        let (merged, conflicts) = merge(&from, &to, &live, &shape);
        let (asked, others) = (differences(&old, &new, &shape), differences(&old, &live, &shape));
        let overlap =
            asked.iter().any(|a| others.iter().any(|b| a.place.contains(&b.place) || b.place.contains(&a.place)));
        prop_assert!(overlap || conflicts.is_empty(), "a false conflict: {conflicts:?}");
        if conflicts.is_empty() {
            let is_order = |place: &maint_core::change::Place| place.to_string().ends_with("(order)");
            for made in differences(&live, &merged, &shape) {
                prop_assert!(asked.iter().any(|asked| asked.place.contains(&made.place)), "not asked for: {made:?}");
                let overwrites = made.old.is_some() && others.iter().any(|other| other.place == made.place);
                prop_assert!(is_order(&made.place) || !overwrites, "somebody else's value: {made:?}");
            }
            for left in differences(&new, &merged, &shape) {
                let missed = left.old.is_some() && asked.iter().any(|asked| asked.place == left.place);
                prop_assert!(is_order(&left.place) || !missed, "asked for and not made: {left:?}");
            }
            let (again, _) = merge(&from, &to, &merged, &shape);
            prop_assert_eq!(again, merged);
        }
    }
}
