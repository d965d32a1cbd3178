//! A release that fails at night.

use super::*;
use crate::unattended::receiver;

fn impatient(more: &Value) -> Value {
    merged(json!({"queue": {"runTimeout": "10s"}}), more)
}

#[test]
fn a_failed_release_is_undone_whole() {
    let team = shipped("undone-whole");
    team.close_with(&impatient(&json!({})));
    let run = queue_release(&team, &list(&[settings(2), web("broken")]));

    team.open();

    assert_eq!(team.await_run(&run, "Failed")["rolledBack"], true);
    assert_eq!(live(&team), version(1));
}

#[test]
fn a_statefulset_with_a_mistyped_image_goes_back_and_halts_nobody() {
    let team = Team::new("mistyped");
    team.feed("alice", "create -f -", &merged(web("app:1"), &json!({"kind": "StatefulSet"}))).ok();
    team.alice("rollout status statefulset/web").ok();
    team.close_with(&impatient(&json!({})));
    let run = team.alice("set image statefulset/web app=broken").queued();

    team.open();

    assert_says(&team.await_run(&run, "Failed")["message"], "the old version is back");
    assert_eq!(team.alice("get pod web-0 -o jsonpath={.spec.containers[0].image}").ok(), "app:1");
    assert_eq!(team.records("halt"), [Value::Null; 0]);
}

#[test]
fn a_failed_change_to_a_database_is_not_undone_and_one_that_restarts_nothing_succeeds() {
    let cluster = Cluster::start("database");
    let team = Team::on(&cluster, "shop");
    cluster.define("clusters.postgresql.cnpg.io", "Cluster", "Namespaced", "v1", &Value::Null);
    let database =
        json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"name": "db"}, "spec": {}});
    team.feed("admin", "create -f -", &database).ok();
    let patch = |flags: &str, patch: Value| {
        team.admin(&format!("patch clusters.postgresql.cnpg.io db --type merge {flags} -p '{patch}'"))
    };
    let report = |phase: &str| patch("--subresource status", json!({"status": {"phase": phase}})).ok();
    report("Cluster in healthy state");
    let window = impatient(&json!({"match": {"presets": ["cloudnative-pg"]}}));

    team.close_with(&window);
    let harmless = patch("", json!({"spec": {"stopDelay": 1800}})).queued();
    team.open();
    team.await_run(&harmless, "Succeeded");

    team.close_with(&window);
    report("Upgrading cluster");
    let upgrade = patch("", json!({"spec": {"imageName": "postgres:18"}})).queued();
    team.open();
    assert_eq!(team.await_run(&upgrade, "Failed")["rollback"], Value::Null);
    assert_eq!(team.admin("get clusters.postgresql.cnpg.io db -o jsonpath={.spec.imageName}").ok(), "postgres:18");
}

#[test]
fn a_supervised_plain_apply_that_fails_is_not_half_undone() {
    let team = shipped("half-undone");
    team.open_with(&impatient(&json!({"queue": {"rollbackOnFailure": true}})));

    team.feed("alice", "apply -f -", &list(&[settings(2), web("broken")])).ok();

    let run = eventually("the run", || team.runs().pop());
    assert_says(
        &team.await_run(run["metadata"]["name"].as_str().unwrap(), "Failed")["message"],
        "It was not rolled back",
    );
    assert_eq!(live(&team), (json!("2"), "broken".into()));
}

#[test]
fn a_halt_is_of_the_objects_namespace_is_told_everywhere_and_goes_with_the_namespace() {
    let (shop, ci) = (shipped("halted-shop"), Team::new("halted-ci"));
    let (inbox, _server) = receiver(&shop, "halted-chat");
    let window = json!({"queue": {"onFailure": "Halt"}, "notify": [{"secretName": "halted-chat"}]});
    shop.close_with(&impatient(&window));
    let send = |image: &str| {
        let object = merged(web(image), &json!({"metadata": {"namespace": shop.name}}));
        ci.feed("admin", "maint apply -f - --name shop -o json", &object)
    };
    let name = |output: Output| output.json()["run"].as_str().unwrap().to_owned();
    let failed = name(send("broken"));
    shop.open();

    let told = "Namespace halted-shop is halted until: kubectl maint resume -n halted-shop";
    assert_says(&ci.await_run(&failed, "Failed")["message"], told);
    inbox.await_message("is halted until");
    assert!(ci.admin(&format!("maint run show {failed}")).ok().contains("halted"));
    let next = send("app:2");
    assert!(next.stderr.contains("namespace halted-shop is halted"), "{next:#?}");
    let next = name(next);
    holds_for(Duration::from_secs(2), "the halt", || ci.run(&next)["status"]["state"] == "Queued");
    assert_eq!(shop.cluster.window(&shop.name)["status"]["state"], "Open");

    shop.admin("delete namespace halted-shop").ok();
    assert_eq!(shop.records("halt"), [Value::Null; 0]);
}

#[test]
fn a_gate_holds_while_one_of_two_alertmanagers_behind_a_balancer_has_forgotten_its_alerts() {
    use std::sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    };

    let team = shipped("balanced");
    let (turn, has_restarted) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (next, restarted) = (turn.clone(), has_restarted.clone());
    // Neither tells its uptime, so only the alerts of the other can hold the gate.
    let peers = move |uri: http::Uri| {
        let has_forgotten = next.fetch_add(1, Relaxed) % 2 == 0 && restarted.load(Relaxed);
        async move {
            if uri.path().ends_with("status") {
                "{}"
            } else if has_forgotten {
                "[]"
            } else {
                FIRING
            }
        }
    };
    let balancer = Server::plain(Router::new().fallback(peers));
    team.open_with(&gate(&balancer.url));
    await_firing(&team);
    let run = team.alice("set image deploy/web app=app:2").queued();

    turn.store(0, Relaxed);
    has_restarted.store(true, Relaxed);

    holds_for(Duration::from_secs(12), "the gate", || team.run(&run)["status"]["state"] == "Queued");
    assert!(turn.load(Relaxed) > 2);
}
