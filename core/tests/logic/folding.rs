//! An author's next request was worked out against an object that lacks what they have queued.

use maint_core::{
    api::{Method, Step},
    change::{Folded, add_request, capture, is_live, replay, undoes_a_part},
};
use serde_json::{Value, json};

use crate::merging::{edit, env, pod, shape};

fn sent(manager: &str, live: &Value, wanted: &Value) -> Step {
    capture(live, wanted, Some(manager), &shape()).unwrap()
}

fn after(live: &Value, requests: impl IntoIterator<Item = Step>) -> (Value, Folded) {
    let none = Folded { steps: Vec::new(), notes: Vec::new() };
    let folded = requests.into_iter().fold(none, |so_far, next| add_request(&so_far.steps, next, live, &shape()));
    (replay(&folded.steps, live, &shape()).unwrap(), folded)
}

#[test]
fn two_patches_that_append_to_a_list_are_both_kept_and_the_author_is_told() {
    let args = |args: &[&str]| pod(json!({ "args": args }));
    let live = args(&["a"]);
    let (result, folded) = after(&live, ["b", "c"].map(|new| sent("kubectl-patch", &live, &args(&["a", new]))));
    assert_eq!(result, args(&["a", "b", "c"]));
    assert!(folded.notes[0].contains("both changes are kept"), "{:?}", folded.notes);
}

#[test]
fn a_patch_that_may_have_replaced_a_list_says_what_is_kept_even_if_it_adds_nothing() {
    let patch = |live: &Value, wanted: &Value| sent("kubectl-patch", live, wanted);
    let live = pod(json!({}));
    let (tty, image) = (pod(json!({"tty": true})), pod(json!({"image": "2"})));
    let (result, folded) = after(&live, [patch(&live, &tty), patch(&live, &image)]);
    assert_eq!(result, pod(json!({"tty": true, "image": "2"})));
    assert!(folded.notes[0].starts_with("You changed containers earlier too"), "{:?}", folded.notes);
    assert!(after(&live, [patch(&live, &tty), edit(&live, &image)]).1.notes.is_empty());
    assert!(after(&live, [patch(&live, &image), patch(&live, &pod(json!({"image": "3"})))]).1.notes.is_empty());

    let live = env(&["A", "B", "C"]);
    let (result, folded) = after(&live, [patch(&live, &env(&["A"])), patch(&live, &env(&["A", "B"]))]);
    assert_eq!(result, env(&["A"]));
    assert!(folded.notes[0].contains("].env earlier too"), "{:?}", folded.notes);
}

#[test]
fn a_variable_that_is_set_again_keeps_its_place() {
    let set = |name: &str, value: &str| pod(json!({"env": [{"name": name, "value": value}]}));
    let live = pod(json!({}));
    let requests = [("HOST", "typo"), ("URL", "$(HOST)/x"), ("HOST", "db")];
    let (result, _) = after(&live, requests.map(|(name, value)| edit(&live, &set(name, value))));
    let wanted = json!([{"name": "HOST", "value": "db"}, {"name": "URL", "value": "$(HOST)/x"}]);
    assert_eq!(result["containers"][0]["env"], wanted);
}

#[test]
fn a_manifest_names_what_it_drops_and_leaves_an_equal_value_to_who_set_it() {
    let (live, image) = (pod(json!({})), pod(json!({"image": "nginx:1.27"})));
    let manifest = pod(json!({"image": "nginx:1.27", "tty": true}));
    let apply = sent("kubectl-client-side-apply", &live, &manifest);
    let (result, folded) = after(&live, [edit(&live, &image), edit(&live, &env(&["A"])), apply.clone()]);
    assert_eq!(result, manifest);
    assert!(folded.notes[0].contains("drops what you queued earlier") && folded.notes[0].contains('A'));
    assert_eq!(Vec::from_iter(folded.steps.iter().map(|step| step.method)), [Method::Edit, Method::ClientSideApply]);
    assert_eq!(replay(&folded.steps[..1], &live, &shape()).unwrap(), image);
    assert_eq!(add_request(&folded.steps, apply, &live, &shape()).steps, folded.steps, "a retry changes nothing");
}

#[test]
fn a_change_is_live_only_when_all_of_it_is_and_undoing_a_part_is_noticed() {
    let [live, part, whole] = [json!({}), json!({"image": "2"}), json!({"image": "2", "tty": true})].map(pod);
    let steps = [edit(&live, &whole)];
    assert_eq!([&live, &part, &whole].map(|object| is_live(&steps, object, &shape())), [false, false, true]);
    assert!(undoes_a_part(&steps, &part, &live, &shape()));
    assert!(!undoes_a_part(&steps, &live, &env(&["A"]), &shape()));
}
