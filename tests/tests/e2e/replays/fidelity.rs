//! A replay against the same requests, sent straight to a twin that no window guards.

use maint_tests::{Team, deployment, merged};
use serde_json::{Value, json};

use super::{await_all, owners, says, web};

/// Sends `first` to both, and `later` to the twin and through the queue. Gives the container.
fn as_if_direct(name: &str, first: (&str, Value), later: &[(&str, Value)]) -> Value {
    let (team, twin) = (Team::new(name), Team::new(&format!("{name}-twin")));
    for team in [&team, &twin] {
        team.feed("alice", first.0, &first.1).ok();
        team.await_rollout("web");
    }
    team.close_bare();
    for (command, manifest) in later {
        twin.feed("alice", command, manifest).ok();
        team.feed("alice", command, manifest).queued();
    }
    team.open();
    let runs = await_all(&team);
    let (replayed, direct) = (team.deployment("web"), twin.deployment("web"));
    assert_eq!(replayed["spec"], direct["spec"], "{runs:#?}");
    assert_eq!(owners(&replayed), owners(&direct));
    team.container("web")
}

fn append(list: &str, item: Value) -> String {
    let patch = json!([{"op": "add", "path": format!("/spec/template/spec/containers/0/{list}/-"), "value": item}]);
    format!("patch deploy web --type json -p '{patch}'")
}

#[test]
fn two_appends_to_a_list_without_keys_both_ship() {
    let first = ("create -f -", deployment("web", &json!({"args": ["--a"]})));
    let [b, c] = ["--b", "--c"].map(|flag| append("args", json!(flag)));
    assert_eq!(
        as_if_direct("appends", first, &[(&b, Value::Null), (&c, Value::Null)])["args"],
        json!(["--a", "--b", "--c"])
    );
}

#[test]
fn two_appends_to_variables_with_a_duplicate_name_both_ship() {
    let [b, c] = ["B", "C"].map(|name| append("env", json!({"name": name, "value": "1"})));
    let app = as_if_direct(
        "duplicates",
        ("create -f -", web("nginx:1.26", &["A", "A"])),
        &[(&b, Value::Null), (&c, Value::Null)],
    );
    assert_eq!(app["env"], super::env(&["A", "A", "B", "C"]));
}

#[test]
fn a_corrected_variable_keeps_its_place_before_one_that_refers_to_it() {
    let later = ["set env deploy/web HOST=typo", "set env deploy/web URL=$(HOST)/x", "set env deploy/web HOST=db"];
    let app = as_if_direct("order", ("create -f -", web("nginx:1.26", &[])), &later.map(|line| (line, Value::Null)));
    assert_eq!(app["env"], json!([{"name": "HOST", "value": "db"}, {"name": "URL", "value": "$(HOST)/x"}]));
}

#[test]
fn the_first_server_side_apply_drops_what_client_side_apply_made() {
    let later = [("apply --server-side -f -", web("nginx:1.27", &["A"]))];
    assert_eq!(
        as_if_direct("migrating", ("apply -f -", web("nginx:1.26", &["A", "B"])), &later)["env"],
        super::env(&["A"])
    );
}

#[test]
fn a_server_side_apply_owns_its_zeros_and_no_defaults() {
    let apply = "apply --server-side -f -";
    let with_port = deployment("web", &json!({"ports": [{"containerPort": 80}]}));
    let app = as_if_direct("defaults", (apply, web("nginx:1.26", &[])), &[(apply, with_port)]);
    assert_eq!(app["ports"][0]["protocol"], "TCP");
    let with_zero = merged(web("nginx:1.27", &[]), &json!({"spec": {"minReadySeconds": 0}}));
    assert_eq!(as_if_direct("zeros", (apply, web("nginx:1.26", &[])), &[(apply, with_zero)])["image"], "nginx:1.27");
}

#[test]
fn the_image_ships_and_an_autoscalers_later_count_stays() {
    for (name, apply) in [("scaled-client", "apply -f -"), ("scaled-server", "apply --server-side -f -")] {
        let team = Team::new(name);
        let sized = |image, replicas: i32| merged(web(image, &[]), &json!({"spec": {"replicas": replicas}}));
        team.feed("alice", apply, &sized("nginx:1.26", 1)).ok();
        team.close_bare();
        let run = team.feed("alice", apply, &sized("nginx:1.27", 2)).queued();
        team.admin("scale deploy/web --replicas=3").ok();
        team.open();
        let status = team.await_run(&run, "Succeeded");
        assert!(says(&status, "spec.replicas was left as somebody else has set it"), "{status}");
        assert_eq!(
            (team.image("web").as_str(), &team.deployment("web")["spec"]["replicas"]),
            ("nginx:1.27", &json!(3))
        );
    }
}
