//! Tools that take nodes away with a taint and no cordon.

use maint_tests::{Cluster, Output, Team, eventually, merged, repository};
use serde_json::{Value, json};

use super::window;

const DISRUPTED: &str = "karpenter.sh/disrupted:NoSchedule";

/// A node that lingers when it is deleted, as Karpenter's do, with a pod of the same name.
fn add_node(team: &Team, name: &str) {
    let api = &team.cluster.api;
    api.must("POST", "/api/v1/nodes", &json!({"metadata": {"name": name, "finalizers": ["karpenter.sh/termination"]}}));
    let containers = json!([{"name": "app", "image": "nginx"}]);
    let spec = json!({"nodeName": name, "tolerations": [{"operator": "Exists"}], "containers": containers});
    api.must("POST", &team.path("/api/v1", "pods"), &json!({"metadata": {"name": name}, "spec": spec}));
}

fn taint(team: &Team, node: &str, taint: &str) -> Output {
    team.admin(&format!("taint node {node} {taint}"))
}

fn evict(team: &Team, pod: &str) -> Result<Value, (u16, String)> {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    team.cluster.api.send("POST", &team.path("/api/v1", &format!("pods/{pod}/eviction")), &eviction)
}

pub fn karpenter_is_held_at_its_first_write_and_only_there(team: &Team) {
    for name in ["begun", "next", "expired"] {
        add_node(team, name);
    }
    let only_karpenter = json!({"match": {"presets": ["karpenter"]}});
    team.open_with(&only_karpenter);
    taint(team, "begun", DISRUPTED).ok();
    team.close_with(&only_karpenter);

    let denial = taint(team, "next", DISRUPTED).not_queued("a change to a node");
    assert!(!denial.contains("kubectl drain"), "{denial}");
    taint(team, "next", "other=x:NoSchedule").ok();
    taint(team, "begun", "other=x:NoSchedule").ok();
    taint(team, "begun", &format!("{DISRUPTED}-")).ok();
    team.admin("delete node expired --wait=false").ok();
    taint(team, "expired", DISRUPTED).ok();
    assert_eq!(team.cluster.shell.run("kubectl maint window set shop --min-interval 1s").stderr, "");
    team.cluster.shell.run("kubectl delete maintenancewindow shop").ok();
}

pub fn a_drain_that_began_with_a_taint_finishes(team: &Team) {
    const UPGRADING: &str = "eks.amazonaws.com/nodegroup=unschedulable:NoSchedule";
    for name in ["karpenter", "eks", "too-late", "interrupted"] {
        add_node(team, name);
    }
    window(team, false);
    taint(team, "karpenter", DISRUPTED).ok();
    taint(team, "eks", UPGRADING).ok();
    let is_recorded = |node: &str| {
        team.cluster.window("shop")["status"]["draining"].as_array().is_some_and(|all| all.contains(&json!(node)))
    };
    eventually("the drains to be recorded", || (is_recorded("karpenter") && is_recorded("eks")).then_some(()));
    window(team, true);
    taint(team, "too-late", UPGRADING).ok();
    team.admin("delete node interrupted --wait=false").ok();

    for pod in ["karpenter", "eks", "interrupted"] {
        eventually("the eviction to pass", || evict(team, pod).ok());
    }
    let (code, message) = evict(team, "too-late").unwrap_err();
    assert!(code == 429 && message.contains("NOT APPLIED: maintenance window"), "{code} {message}");
}

pub fn the_preset_nodes_stops_a_drain_that_has_no_cordon(team: &Team) {
    add_node(team, "uncordoned");
    let only_nodes = json!({"match": {"presets": ["nodes"]}});
    team.close_with(&only_nodes);

    team.admin("drain uncordoned --force").fails("The node is not cordoned, so the drain stops");

    team.admin("get pod uncordoned").ok();
    team.open_with(&merged(only_nodes, &json!({"queue": {"paceDirectChanges": true, "minInterval": "0s"}})));
    team.admin("drain uncordoned --force").ok();
}

#[test]
fn ten_scripts_patch_ten_nodes_in_turn_by_the_recipe_of_the_manual() {
    let cluster = Cluster::start("ten-nodes");
    let team = Team::on(&cluster, "shop");
    let names: Vec<String> = (0..10).map(|number| format!("node-{number}")).collect();
    for name in &names {
        add_node(&team, name);
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
        cluster.api.must("PATCH", &format!("/api/v1/nodes/{name}/status"), &ready);
    }
    let page = std::fs::read_to_string(repository().join("docs/planning.md")).unwrap();
    let blocks: Vec<&str> = page
        .split_once("## Nodes in turn")
        .unwrap()
        .1
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
        .collect();
    cluster.shell.run(&blocks[0].replace("--start 22:00 --stop 04:00", "--min-interval 0s")).ok();
    cluster.await_enforced("nodes");

    // In place of the patch, each script says which nodes are cordoned. These pods have no controller.
    let look = "sleep 1; kubectl get nodes --field-selector spec.unschedulable=true -o name";
    let script = blocks[1].replace("./patch-and-reboot \"$node\"", look).replace("--ignore-daemonsets", "--force");
    std::thread::scope(|scope| {
        let (shell, script) = (&cluster.shell, &script);
        for name in &names {
            scope.spawn(move || {
                let said = shell.feed("sh -e", format!("node={name}\n{script}")).ok();
                let cordoned: Vec<&str> =
                    said.lines().filter(|line| line.starts_with("node/") && !line.contains(' ')).collect();
                assert_eq!(cordoned, [format!("node/{name}")]);
            });
        }
    });
    assert_eq!(cluster.api.list(&team.path("/api/v1", "pods")), [] as [Value; 0]);
}
