//! A failed release of which not everything can be undone, and one that must not be.

use super::*;

const UNDOING: &str = r#"{"queue": {"rollbackOnFailure": true, "onFailure": "Continue"}}"#;

fn undoing(name: &str) -> Team<'static> {
    let team = closed_on_first_version(Team::new(name));
    team.await_rollout("web");
    team.close_with(&UNDOING.parse().unwrap());
    team
}

/// The second version, with a Deployment `web` that never becomes ready.
fn broken() -> Vec<Value> {
    let mut files = objects(2);
    files[0] = deployment("web", &json!({"image": "broken"}));
    files
}

/// Once the release is written, has its rollout fail.
fn fail(team: &Team, run: &str) {
    eventually("the rollout", || (team.run(run)["status"]["stage"] == "RollingOut").then_some(()));
    team.bob(r#"patch deploy/web -p '{"spec": {"progressDeadlineSeconds": 2}}'"#).ok();
}

fn version(team: &Team) -> Value {
    live(team, "configmaps/settings")["data"]["version"].take()
}

#[test]
fn what_cannot_be_reversed_stays_and_is_named_and_the_bad_image_goes() {
    let team = undoing("release-immutable");
    let sealed = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sealed"}, "data": {"a": value}});
    team.feed("alice", "apply --server-side -f -", &sealed("1")).ok();
    let run = queue(&team, &[broken(), vec![merged(sealed("2"), &json!({"immutable": true}))]].concat());
    team.open();
    fail(&team, &run);
    let status = team.await_run(&run, "Failed");
    assert_has(
        message(&status),
        &["the old version is back; configmap/sealed in release-immutable stays: ", "immutable"],
    );
    assert_eq!(
        (team.image("web").as_str(), version(&team), &status["reason"]),
        ("app:1", json!("1"), &json!("RolloutFailed"))
    );
    assert_has(&team.alice(&format!("maint run show {run}")).ok(), &["could not be undone"]);
    team.cluster.await_state(&team.name, "Open");
}

#[test]
fn if_the_bad_image_cannot_be_undone_its_configuration_stays_and_the_halt_names_that_run() {
    let team = undoing("release-stays");
    team.deploy("other");
    let run = queue(&team, &broken());
    let other = team.alice("set image deploy/other app=broken").queued();
    // The old image is refused only when it is really written, after the configuration has been undone.
    let _neighbour = Neighbour::start(&team, 5, |request| {
        let is_old = request["object"]["spec"]["template"]["spec"]["containers"][0]["image"] == "app:1";
        let is_undo = request["object"]["spec"] != request["oldObject"]["spec"] && request["dryRun"] != true;
        if request["name"] == "web" && is_old && is_undo { Reply::Deny } else { Reply::Allow }
    });
    team.open_with(&merged(UNDOING.parse().unwrap(), &json!({"queue": {"maxConcurrent": 2, "haltScope": "Window"}})));
    team.await_run(&other, "Running");
    fail(&team, &run);
    let status = team.await_run(&run, "Failed");
    assert_has(message(&status), &["THE ROLLBACK FAILED TOO", "deployment/web in release-stays stays: "]);
    assert_eq!((team.image("web").as_str(), version(&team)), ("broken", json!("2")));

    assert_eq!(status["rolledBack"], Value::Null);
    team.cluster.await_state(&team.name, "Halted");
    team.bob(r#"patch deploy/other -p '{"spec": {"progressDeadlineSeconds": 2}}'"#).ok();
    team.await_run(&other, "Failed");
    let pacing = eventually("the slots to be free", || {
        Some(team.cluster.window(&team.name)["status"]["pacing"].take()).filter(|pacing| pacing["slots"].is_null())
    });
    assert_eq!(pacing["failure"]["run"], format!("release-stays/{run}"));
}

#[test]
fn a_release_that_stops_halfway_is_undone_whole() {
    let team = undoing("release-halfway");
    let run = queue(&team, &objects(2));
    let snag = Snag::at(&team, "worker");
    team.open();
    snag.await_run(&team, &run);
    team.bob("delete service web").ok();
    team.open_with(&merged(UNDOING.parse().unwrap(), &json!({"queue": {"runTimeout": "8s"}})));
    eventually("the rollback", || team.run(&run)["status"]["rollback"].as_object().map(drop));
    team.open_with(&UNDOING.parse().unwrap());
    let status = team.await_run(&run, "Failed");
    assert_has(message(&status), &["stopped after 4 of 5 objects", "the old version is back"]);
    assert_eq!((team.image("web").as_str(), version(&team)), ("app:1", json!("1")));
}

#[test]
fn scaling_down_and_up_again_during_the_soak_does_not_count() {
    let team = undoing("release-scaled");
    team.bob("scale deploy/web --replicas 2").ok();
    let soaking = |soak: &str| team.open_with(&merged(UNDOING.parse().unwrap(), &json!({"queue": {"soak": soak}})));
    let run = queue(&team, &objects(2));
    soaking("1h");
    eventually("the soak", || (team.run(&run)["status"]["stage"] == "Soaking").then_some(()));
    team.cluster.kubelet.hold(&team.name);
    let scale = |replicas: u32| {
        let path = team.path("/apis/apps/v1", "deployments/web/scale");
        team.cluster.api.must("PATCH", &path, &json!({"spec": {"replicas": replicas}}));
    };
    scale(1);
    eventually("a pod to go", || (team.deployment("web")["status"]["availableReplicas"] == 1).then_some(()));
    scale(2);
    let is_soaking = || team.run(&run)["status"]["stage"] == "Soaking";
    maint_tests::holds_for(std::time::Duration::from_secs(3), "the soak goes on", is_soaking);
    team.cluster.kubelet.release(&team.name);
    soaking("1s");
    team.await_run(&run, "Succeeded");
}
