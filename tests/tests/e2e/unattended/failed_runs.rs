//! `rollbackOnFailure` and `soak`, without gates.

use maint_tests::{Team, deployment, eventually, merged};
use serde_json::{Value, json};

use super::{await_reason, says, set, shown};

/// Runs fail by their Deployment's deadline, so that a rollback has time enough on a slow machine.
fn impatient(name: &str, container: &Value) -> Value {
    merged(deployment(name, container), &json!({"spec": {"progressDeadlineSeconds": 2}}))
}

fn undoing(name: &str, more: &Value) -> Team<'static> {
    let team = Team::new(name);
    team.feed("alice", "apply --server-side -f -", &impatient("web", &json!({}))).ok();
    team.await_rollout("web");
    team.close_with(&json!({"queue": merged(json!({"rollbackOnFailure": true}), more)}));
    team
}

fn writes_as_alice(team: &Team, name: &str) -> usize {
    let writes = team.cluster.audit(&format!("/namespaces/{}/deployments/{name}", team.name));
    let is_rollback = |entry: &&Value| entry["annotations"].to_string().contains(r#"verdict":"rollback""#);
    let landed = writes.iter().filter(is_rollback).filter(|entry| entry["responseStatus"]["code"] == 200);
    landed.inspect(|entry| assert_eq!(entry["impersonatedUser"]["username"], "alice")).count()
}

#[test]
fn a_failed_run_is_undone_as_its_author_after_the_closing_and_halt_still_halts() {
    let team = undoing("undone", &json!({"onFailure": "Halt"}));
    team.deploy("next");
    team.close_with(&merged(Team::bare_rules(), &json!({"queue": {"onFailure": "Halt"}})));
    let broken = impatient("web", &json!({"image": "broken", "env": [{"name": "NEW", "value": "1"}]}));
    let broken = merged(broken, &json!({"spec": {"progressDeadlineSeconds": 600}}));
    let run = team.feed("alice", "apply --server-side -f -", &broken).queued();
    let next = team.alice("set image deploy/next app=nginx:1.27").queued();
    team.open();
    team.await_run(&run, "Running");
    team.cluster.shell.run("kubectl maint freeze undone --reason morning").ok();
    team.bob("scale deploy/web --replicas 2").ok();
    team.bob(r#"patch deploy/web -p '{"spec": {"progressDeadlineSeconds": 2}}'"#).ok();

    let status = team.await_run(&run, "Failed");
    assert!(says(&status, "progress deadline. It was rolled back, and the old version is back"), "{status:#}");
    let web = team.deployment("web");
    assert!(team.image("web") == "nginx:1.26" && team.container("web")["env"].is_null(), "{web:#}");
    assert!(web["spec"]["replicas"] == 2 && web["status"]["updatedReplicas"] == 2, "{web:#}");
    assert!(!web["metadata"]["annotations"].to_string().contains("kubemaint.dev"), "{web:#}");
    assert_eq!((writes_as_alice(&team, "web"), &shown(&team, &run)["rolledBack"]), (1, &json!(true)));
    team.await_event("MaintenanceRollback", "was rolled back");
    let series = r#"maint_recent_runs_not_applied{run_namespace="undone",state="Failed"}"#;
    assert_eq!(team.cluster.webhooks()[0].metric(series), 1.0);

    team.cluster.shell.run("kubectl maint unfreeze undone").ok();
    await_reason(&team, &next, "Halted");
    // The mended manifest finds no conflict with the rollback.
    team.feed("alice", "apply --server-side -f -", &impatient("web", &json!({"image": "nginx:1.28"}))).ok();
}

#[test]
fn a_later_change_is_never_undone_and_a_rollback_that_fails_halts_the_window() {
    let team = undoing("not-undone", &json!({"runTimeout": "1h", "superviseDirectChanges": false}));
    team.deploy("fixed");
    let run = team.alice("set image deploy/fixed app=broken").queued();
    team.open();
    team.await_run(&run, "Running");
    team.bob("set image deploy/fixed app=broken-too").ok();
    let echo = set(&team, "--run-timeout 1s").ok();
    assert!(echo.contains("time out after 1s"), "{echo}");
    let status = team.await_run(&run, "Failed");
    assert!(
        says(&status, "It was not rolled back: somebody has changed spec.template.spec.containers[app].image"),
        "{status:#}"
    );
    assert!(team.image("fixed") == "broken-too" && shown(&team, &run)["rolledBack"] == false);
    team.cluster.await_state(&team.name, "Open");

    team.close_with(&json!({"queue": {"rollbackOnFailure": true, "runTimeout": "1s", "haltScope": "Window"}}));
    let run = team.alice("set image deploy/fixed app=broken-again").queued();
    team.open();
    assert!(says(&team.await_run(&run, "Failed"), "THE ROLLBACK FAILED TOO"));
    assert_eq!((team.image("fixed").as_str(), &shown(&team, &run)["reason"]), ("broken-too", &json!("RollbackFailed")));
    team.cluster.await_state(&team.name, "Halted");
    assert!(team.alice(&format!("maint status {}", team.name)).ok().contains("a rollback failed too"));
    team.cluster.shell.run("kubectl maint resume not-undone").ok();
    team.cluster.await_state(&team.name, "Open");
}

#[test]
fn a_release_is_undone_whole_and_what_it_created_stays() {
    let team = undoing("whole", &json!({}));
    let object = |kind: &str, name: &str, value: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": {"key": value}});
    let list = |items: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": items});
    let first =
        [object("ConfigMap", "settings", "1"), object("Secret", "token", "b25l"), deployment("worker", &json!({}))];
    team.feed("alice", "apply --server-side -f -", &list(&first)).ok();
    let second = [
        object("ConfigMap", "settings", "2"),
        object("ConfigMap", "new", "2"),
        object("Secret", "token", "dHdv"),
        deployment("worker", &json!({"image": "nginx:1.27"})),
        merged(deployment("web", &json!({"image": "broken"})), &json!({"spec": {"progressDeadlineSeconds": 600}})),
    ];
    let queued = team.feed("alice", "maint apply -f - --name shop -o json", &list(&second)).json();
    let run = queued["run"].as_str().unwrap();
    team.open();
    team.await_run(run, "Running");
    team.close_with(&json!({"queue": {"rollbackOnFailure": true}}));
    team.bob(r#"patch deploy/web -p '{"spec": {"progressDeadlineSeconds": 2}}'"#).ok();

    let status = team.await_run(run, "Failed");
    assert!(
        says(&status, "deployment/web") && says(&status, "It was rolled back") && status["rolledBack"] == true,
        "{status:#}"
    );
    let value = |object: &str| team.alice(&format!("get {object} -o jsonpath={{.data.key}}")).ok();
    assert_eq!(["cm/settings", "secret/token", "cm/new"].map(value), ["1", "b25l", "2"]);
    assert_eq!(["web", "worker"].map(|name| team.image(name)), ["nginx:1.26"; 2]);
    assert_eq!(team.alice("get secrets -l !kubemaint.dev/release -o name").ok().trim(), "secret/token");
    team.open();
    team.feed("alice", "apply --server-side -f -", &list(&second[..4])).ok();
}

#[test]
fn a_run_keeps_its_slot_through_the_soak_and_fails_if_its_pods_stop_being_available() {
    let team = undoing("soak", &json!({"soak": "1h"}));
    team.deploy("next");
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    let manifest = deployment("next", &json!({"image": "nginx:1.27"}));
    let next = team.feed("alice", "maint apply -f - --name next --force-conflicts -o json", &manifest).json();
    let next = next["run"].as_str().unwrap();
    team.open();
    await_reason(&team, &run, "Soaking");
    assert_eq!(shown(&team, next)["reason"], "NoSlot");

    let pods = team.cluster.api.list(&team.path("/api/v1", "pods?labelSelector=app%3Dweb"));
    let new = pods.iter().find(|pod| pod["spec"]["containers"][0]["image"] == "nginx:1.27").unwrap();
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let path = team.path("/api/v1", &format!("pods/{}/status", new["metadata"]["name"].as_str().unwrap()));
    team.cluster.api.must("PATCH", &path, &unready);
    let status = team.await_run(&run, "Failed");
    assert!(says(&status, "only 0 of 1 pods were available during the soak. It was rolled back"), "{status:#}");
    assert_eq!(team.image("web"), "nginx:1.26");

    await_reason(&team, next, "Soaking");
    set(&team, "--soak 1s").ok();
    assert!(says(&team.await_run(next, "Succeeded"), "the release is rolled out, and has soaked for 1s"));
    eventually("the slot to be free", || {
        team.cluster.window(&team.name)["status"]["pacing"]["slots"].is_null().then_some(())
    });
}
