//! What the controller asks of the API server while it follows a rollout.

use std::time::Duration;

use maint_tests::{Team, deployment, eventually, holds_for};
use serde_json::json;

#[test]
fn a_rollout_that_stands_still_costs_no_request_and_its_end_is_noticed() {
    let team = Team::new("audited");
    team.deploy("web");
    team.feed("alice", "apply --server-side -f -", &deployment("api", &json!({}))).ok();
    team.await_rollout("api");
    team.close_with(&json!({"queue": {"maxConcurrent": 2}}));
    team.cluster.kubelet.hold("audited");
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    let release = team.feed("alice", "maint apply -o json -f -", &deployment("api", &json!({"image": "nginx:1.27"})));
    let runs = [run, release.json()["run"].as_str().unwrap().to_owned()];
    team.open();
    for run in &runs {
        eventually("the rollout to stand still", || {
            team.run(run)["status"]["message"].as_str()?.contains("1 of 2 pods are of the new version").then_some(())
        });
    }

    let requests = || {
        let mut all = team.cluster.audit(maint_core::names::CONTROLLER_USER);
        all.retain(|entry| entry["objectRef"]["namespace"] == "audited");
        all.retain(|entry| ["deployments", "maintenanceruns"].iter().any(|it| entry["objectRef"]["resource"] == *it));
        all
    };
    eventually("both watches", || {
        (requests().iter().filter(|entry| entry["verb"] == "watch").count() == 2).then_some(())
    });
    assert!(
        requests().iter().all(|entry| entry["verb"] != "watch" || entry["impersonatedUser"]["username"] == "alice")
    );
    // A poll would come every second.
    let began = chrono::Utc::now() + chrono::TimeDelta::seconds(2);
    let is_earlier = |entry: &serde_json::Value| {
        entry["requestReceivedTimestamp"].as_str().unwrap().parse::<maint_core::time::Time>().unwrap() < began
    };
    holds_for(Duration::from_secs(5), "no request is made", || requests().iter().all(is_earlier));

    team.cluster.kubelet.release("audited");
    runs.iter().for_each(|run| drop(team.await_run(run, "Succeeded")));
}

#[test]
fn the_rollout_of_an_author_who_may_not_watch_is_followed_by_reading() {
    let team = Team::new("unwatched");
    team.deploy("web");
    let rules = json!([{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"]}]);
    team.cluster.api.must(
        "PATCH",
        &team.path("/apis/rbac.authorization.k8s.io/v1", "roles/work"),
        &json!({"rules": rules}),
    );
    eventually("the right to go", || (team.alice("auth can-i watch deployments").code == 1).then_some(()));
    team.close();
    team.cluster.kubelet.hold("unwatched");
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.open();
    team.await_run(&run, "Running");
    assert!(team.alice(&format!("maint fsm run {run}")).ok().contains("▶ Running     the change is written"));
    assert_eq!(team.alice("maint fsm window unwatched -o json").json()["state"], "Running");
    team.cluster.kubelet.release("unwatched");
    team.await_run(&run, "Succeeded");
}
