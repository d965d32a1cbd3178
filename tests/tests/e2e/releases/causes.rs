//! What a run follows, what it does not, and what it says of a failure.

use maint_tests::{Team, deployment, eventually, merged};
use serde_json::{Value, json};

use super::{hooks::with_jobs, *};

#[test]
fn a_custom_resource_is_followed_by_its_ready_condition_and_what_is_not_followed_is_named() {
    let team = Team::new("cause-ready");
    team.cluster.define("charts.test.kubemaint.dev", "Chart", "Namespaced", "v1", &Value::Null);
    let chart = |name: &str, version: u32| json!({"apiVersion": "test.kubemaint.dev/v1", "kind": "Chart", "metadata": {"name": name}, "spec": {"version": version}});
    let report = |generation: u32, status: &str, reason: &str| {
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "observedGeneration": generation});
        team.cluster.api.must(
            "PATCH",
            &team.path("/apis/test.kubemaint.dev/v1", "charts/db/status"),
            &json!({"status": {"conditions": [ready]}}),
        );
    };
    let unwatched = merged(
        deployment("web", &json!({"image": "broken"})),
        &json!({"metadata": {"annotations": {"kubemaint.dev/wait": "false"}}}),
    );
    team.feed("alice", "apply --server-side -f -", &list(&[chart("db", 1), chart("mute", 1)])).ok();
    report(1, "True", "Installed");
    let start = |items: &[Value]| {
        apply(&team, "alice", "--name shop -o json", items).json()["run"].as_str().unwrap().to_owned()
    };

    let run = start(&[chart("db", 2), chart("mute", 2), unwatched]);
    eventually("the wait", || message(&team.run(&run)["status"]).contains("waiting for condition Ready").then_some(()));
    report(2, "False", "BadVersion");
    eventually("its reason", || message(&team.run(&run)["status"]).contains("which says BadVersion").then_some(()));
    report(2, "True", "Upgraded");
    let named =
        ["not followed: ", "chart/mute (it has no condition Ready)", "deployment/web (it has kubemaint.dev/wait"];
    assert_has(message(&team.await_run(&run, "Succeeded")), &named);

    let run = start(&[chart("db", 3)]);
    report(3, "False", "UpgradeFailed");
    assert_has(
        message(&team.await_run(&run, "Failed")),
        &["chart/db in cause-ready: condition Ready says UpgradeFailed"],
    );
}

#[test]
fn pods_that_wait_for_a_hook_after_them_are_told_of_the_annotation_and_a_quota_is_named() {
    let team = with_jobs(Team::new("cause-waits"));
    team.await_rollout("web");
    team.open_with(&json!({"queue": {"runTimeout": "8s"}}));
    let files = |annotations: Value| {
        [
            merged(deployment("web", &json!({"image": "broken"})), &json!({"metadata": {"annotations": annotations}})),
            hook("migrate", "succeeds", "after"),
        ]
    };
    apply(&team, "alice", "--name shop", &files(json!({}))).fails(
        "hook job/migrate runs only after the rollouts; a workload whose pods wait for it needs kubemaint.dev/wait",
    );
    apply(&team, "alice", "--name shop", &files(json!({"kubemaint.dev/wait": "false"}))).ok();

    team.admin("create quota none --hard pods=0").ok();
    eventually("the quota", || live(&team, "resourcequotas/none")["status"]["used"].as_object().map(drop));
    let output = apply(&team, "alice", "--name worker --wait -o json", &objects(2)[1..2]);
    let cause = serde_json::from_str::<Value>(&output.stdout).unwrap()["cause"].take();
    assert_eq!(json!([cause["object"], cause["reason"]]), json!(["deployment/worker", "FailedCreate"]));
    output.fails("exceeded quota");
}
