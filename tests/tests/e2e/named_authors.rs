//! `install --replay-as`.

use maint_core::names::CONTROLLER_USER;
use maint_tests::{Cluster, Team, deployment};
use serde_json::{Value, json};
#[test]
fn only_the_named_account_is_replayed_and_the_controller_can_act_as_nobody_else() {
    let cluster = Cluster::start("replay-as");
    let team = Team::on(&cluster, "shop");
    let kubectl = |line: &str| cluster.shell.run(&format!("kubectl {line}"));
    let install = "maint install --wait=false --replay-as system:serviceaccount:ci:deployer";
    kubectl(install).fails("namespace ci, which does not exist");
    for line in ["create namespace ci", "create serviceaccount deployer -n ci", install, "maint install --wait=false"] {
        kubectl(line).ok();
    }
    cluster.sign_in("ci", "deployer");
    team.grant("system:serviceaccount:ci:deployer", "ClusterRole", "edit");
    cluster.webhooks().clear();
    cluster.add_webhook("");
    let send = |user: &str, version: u32| {
        team.feed(
            user,
            "maint apply -f - --name shop -o json",
            &deployment("web", &json!({"image": format!("app:{version}")})),
        )
    };

    // In an open window, whoever is not named writes by themselves.
    team.open_with(&json!({}));
    assert_eq!(send("alice", 1).json()["applied"], true);
    team.close();
    let reason = "this installation may not act as alice, whom `install --replay-as` does not name";
    send("alice", 2).fails(&format!("NOT QUEUED: {reason}"));
    team.alice("set image deploy/web app=app:2").not_queued(reason);
    assert_eq!(team.runs(), [] as [Value; 0]);
    let run = send("deployer", 3).json()["run"].as_str().unwrap().to_owned();
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(team.image("web"), "app:3");

    let may = |whom: &str| {
        kubectl(&format!("auth can-i impersonate {whom} --as {CONTROLLER_USER} --as-group system:serviceaccounts --as-group system:authenticated")).stdout.trim() == "yes"
    };
    assert!(may("serviceaccounts/deployer -n ci"));
    for other in [
        "serviceaccounts/deployer -n kube-system",
        "serviceaccounts/default -n ci",
        "users/alice",
        "users",
        "groups",
        "groups/system:masters",
        "groups/system:serviceaccounts:ci",
        "uids.authentication.k8s.io",
    ] {
        assert!(!may(other), "{other}");
    }
    let doctor = kubectl("maint doctor").stdout;
    assert!(doctor.contains("may act only as system:serviceaccount:ci:deployer"), "{doctor}");

    kubectl("maint install --wait=false --replay-as bob").ok();
    assert!(may("users/bob") && !may("serviceaccounts/deployer -n ci"));
}
