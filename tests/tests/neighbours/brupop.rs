//! brupop's controller, with nodes whose agent this test plays.

use std::time::Duration;

use maint_tests::{Cluster, Team, eventually, holds_for};
use serde_json::{Value, json};

use crate::{command_as, start};

const HOME: &str = "brupop-bottlerocket-aws";

#[test]
fn no_node_leaves_idle_while_closed_and_one_that_has_left_finishes() {
    let cluster = Cluster::start("brupop");
    cluster.define_neighbours("brupop");
    let team = Team::on(&cluster, HOME);
    let (api, shadows) = (&cluster.api, team.path("/apis/brupop.bottlerocket.aws/v2", "bottlerocketshadows"));
    let report = |name: &str, state: &Value, version: &str| {
        let status =
            json!({"current_state": state, "current_version": version, "target_version": "1.1.0", "crash_count": 0});
        api.must("PATCH", &format!("{shadows}/{name}/status"), &json!({"status": status}));
    };
    for name in ["a", "b"] {
        let labels = json!({"bottlerocket.aws/updater-interface-version": "2.0.0"});
        let node = api.must("POST", "/api/v1/nodes", &json!({"metadata": {"name": name, "labels": labels}}));
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]});
        let metadata = json!({"name": format!("brs-{name}"), "ownerReferences": [owner]});
        let shadow = json!({"apiVersion": "brupop.bottlerocket.aws/v2", "kind": "BottlerocketShadow", "metadata": metadata, "spec": {"state": "Idle"}});
        api.must("POST", &shadows, &shadow);
        report(&format!("brs-{name}"), &json!("Idle"), "1.0.0");
    }
    let spec = json!({"match": {"presets": ["bottlerocket"]}});
    team.close_with(&spec);
    let mut command = command_as(&cluster, HOME, "brupop-controller-service-account", "brupop-controller");
    command.envs([
        ("MAX_CONCURRENT_UPDATE", "1"),
        ("SCHEDULER_CRON_EXPRESSION", "* * * * * * *"),
        ("MY_NODE_NAME", "b"),
    ]);
    let mut process = start(&cluster, "brupop", command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1"), "");
    let busy = || api.list(&shadows).into_iter().find(|shadow| shadow["spec"]["state"] != "Idle");
    let denials = || cluster.audit("NOT APPLIED").len();
    eventually("a denial", || (denials() > 0).then_some(()));
    holds_for(Duration::from_secs(5), "all stay Idle", || busy().is_none());

    team.open();
    let name = eventually("a node to leave Idle", busy)["metadata"]["name"].as_str().unwrap().to_owned();
    team.close_with(&spec);
    let mut states: Vec<Value> = Vec::new();
    eventually("it to finish", || {
        let wanted = api.get(&format!("{shadows}/{name}"))["spec"]["state"].take();
        report(&name, &wanted, if wanted == "StagedAndPerformedUpdate" { "1.0.0" } else { "1.1.0" });
        states.push(wanted.clone());
        (wanted == "Idle").then_some(())
    });
    states.dedup();
    assert_eq!(states, ["StagedAndPerformedUpdate", "RebootedIntoUpdate", "MonitoringUpdate", "Idle"]);
    let earlier = denials();
    eventually("the next node to be denied", || (denials() > earlier).then_some(()));
    assert!(busy().is_none() && process.ended().is_none(), "{}", process.log());
}
