//! Releases in which one object makes room for the next, and those that take more than one Secret.

use super::*;

/// A CRD whose objects have the field `a`, and from the second version on also `b`; and one of its objects.
pub(super) fn operator(group: &str, version: u32, api: &str) -> Vec<Value> {
    let fields = json!({"a": {"type": "string"}, "b": (version > 1).then(|| json!({"type": "string"}))});
    let spec = json!({"type": "object", "properties": merged(json!({}), &fields)});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let served = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema});
    let versions = if api == "v1" { vec![served("v1")] } else { vec![served("v1"), served(api)] };
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("cogs.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"plural": "cogs", "kind": "Cog"}, "versions": versions},
    });
    let spec = merged(json!({}), &json!({"a": version.to_string(), "b": (version > 1).then_some("new")}));
    let cog =
        json!({"apiVersion": format!("{group}/{api}"), "kind": "Cog", "metadata": {"name": "main"}, "spec": spec});
    vec![cog, objects(version).remove(0), definition]
}

#[test]
fn an_object_may_use_a_field_or_a_version_that_its_crd_gains_in_the_same_release() {
    let team = Team::new("room-crd");
    let group = "room.kubemaint.example";
    let cog = || team.admin(&format!("get cogs.{group} main -o json")).json()["spec"].take();
    apply(&team, "admin", "--name operator", &operator(group, 1, "v1")).ok();
    team.close();
    let output = apply(&team, "admin", "--name operator -o json", &operator(group, 2, "v1"));
    assert_has(
        &output.stderr,
        &["cog/main in room-crd could not be checked beforehand: until customresourcedefinition/"],
    );
    let run = rehearsed(&team, output);
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(cog(), json!({"a": "2", "b": "new"}));
    apply(&team, "admin", "--name operator", &operator(group, 3, "v2")).warns("could not be checked beforehand");
    assert_eq!(cog()["a"], "3");

    // What is wrong even then stops the release before its workloads.
    let mut wrong = operator(group, 4, "v3");
    wrong[0]["spec"]["c"] = "1".into();
    apply(&team, "admin", "--name operator", &wrong).fails("stopped after 1 of 3 objects: cog/main");
    assert_eq!(team.image("web"), "app:3");
}

#[test]
fn one_service_may_take_the_port_that_another_gives_up() {
    let team = Team::new("room-port");
    let service = |name: &str, port: u32| {
        let spec = json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": port}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
    };
    apply(&team, "alice", "--name ports", &[service("old", 30_071)]).ok();
    apply(&team, "alice", "--name ports", &[service("new", 30_071), service("old", 30_072)]).ok();
    assert_eq!(live(&team, "services/new")["spec"]["ports"][0]["nodePort"], 30_071);
}

#[test]
fn a_release_that_takes_several_secrets_ships_and_they_go_with_its_run() {
    let team = closed_on_first_version(Team::new("room-parts"));
    let noise = || (0..20_000).map(|_| format!("{:032x}", rand::random::<u128>())).collect::<String>();
    let large = |number: usize| {
        merged(objects(2).remove(3), &json!({"metadata": {"name": format!("c{number}")}, "data": {"noise": noise()}}))
    };
    let files = [objects(2), (0..8).map(large).collect()].concat();
    let run = queue(&team, &files);
    assert!(payloads(&team).len() >= 3);
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(live(&team, "configmaps/c7")["data"], files[12]["data"]);
    team.alice(&format!("delete maintenancerun {run}")).ok();
    await_no_payload(&team);
}
