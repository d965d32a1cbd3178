//! A name is not the thing: windows that are invalid or made again, and what is deleted but still there.

use std::time::Duration;

use maint_tests::{Cluster, Team, eventually, eventually_within, holds_for};
use serde_json::{Value, json};

use super::{await_all, says};

#[test]
fn a_window_made_invalid_behind_the_webhooks_back_stays_shut_and_keeps_its_queue() {
    let cluster = Cluster::start("invalid");
    let team = Team::on(&cluster, "shop");
    ["web", "api"].iter().for_each(|name| team.deploy(name));
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    for mistake in [json!({"presets": ["workload"]}), json!({"namespaces": ["default,shop"]})] {
        cluster.webhooks().clear();
        cluster.store_window("shop", &team.spec(&json!({"match": mistake})));
        cluster.add_webhook("");
        cluster.await_enforced("shop");
        cluster.await_state("shop", "Invalid");
        team.alice("set image deploy/api app=nginx:1.27 --dry-run=server").warns("window \"shop\" is invalid");
        holds_for(Duration::from_secs(3), "the run to wait", || team.run(&run)["status"]["state"] == "Queued");
    }
    team.open_with(&json!({}));
    team.await_run(&run, "Succeeded");
}

#[test]
fn replacing_a_window_cancels_its_whole_queue_and_a_run_in_progress_still_counts() {
    let team = Team::new("replaced");
    let names = ["a", "b", "c", "d", "e", "f"];
    names.iter().for_each(|name| team.deploy(name));
    team.close();
    let set_image = |name: &str| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued();
    let runs: Vec<String> = names[..5].iter().map(|name| set_image(name)).collect();
    team.cluster.kubelet.hold("replaced");
    team.open();
    team.await_run(&runs[0], "Running");

    let spec = team.spec(&json!({"queue": {"paceDirectChanges": true}}));
    let window = json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceWindow", "metadata": {"name": "replaced"}, "spec": spec});
    team.cluster.shell.feed("kubectl replace --force -f -", window).ok();
    team.cluster.await_enforced("replaced");
    runs[1..].iter().for_each(|run| assert!(says(&team.await_run(run, "Cancelled"), "is gone")));
    let later = set_image("f");
    holds_for(Duration::from_secs(2), "one run at a time", || team.run(&later)["status"]["state"] == "Queued");
    team.cluster.kubelet.release("replaced");
    team.await_run(&later, "Succeeded");
    assert_eq!(names.map(|name| team.image(name) == "nginx:1.27"), [true, false, false, false, false, true]);
}

#[test]
fn a_deleted_run_that_a_finalizer_keeps_is_not_applied_and_a_deleted_target_ends_its_run() {
    let team = Team::new("finalized");
    ["kept", "gone"].iter().for_each(|name| team.deploy(name));
    team.close_with(&super::admin_exempt());
    let [kept, gone] =
        ["kept", "gone"].map(|name| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued());
    let path = team.path(Cluster::API, &format!("maintenanceruns/{kept}"));
    team.cluster.api.must("PATCH", &path, &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    team.cluster.api.must("DELETE", &path, &Value::Null);
    team.admin("delete deploy/gone").ok();
    let ended = || Some(team.run(&gone)["status"].take()).filter(|status| status["outcome"].is_string());
    assert!(says(&eventually_within(Duration::from_secs(60), "the run to end", ended), "the target has been deleted"));
    team.open();
    await_all(&team);
    assert!(says(&team.await_run(&kept, "Cancelled"), "the run was deleted"));
    assert_eq!(team.image("kept"), "nginx:1.26");
}

#[test]
fn a_retired_api_version_is_not_taken_for_a_deleted_target() {
    let team = Team::new("retired");
    let (cluster, definition) =
        (team.cluster, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/relics.test.kubemaint.dev");
    cluster.define("relics.test.kubemaint.dev", "Relic", "Namespaced", "v1", &Value::Null);
    let relic =
        json!({"apiVersion": "test.kubemaint.dev/v1", "kind": "Relic", "metadata": {"name": "r"}, "spec": {"size": 1}});
    team.feed("alice", "create -f -", &relic).ok();
    team.close_with(
        &json!({"match": {"resources": [{"group": "test.kubemaint.dev", "resource": "relics", "fields": ["spec"]}]}}),
    );
    let run = team.alice(r#"patch relic r --type merge -p '{"spec":{"size":2}}'"#).queued();
    team.await_rehearsed(&run);
    let version = cluster.api.get(definition)["spec"]["versions"][0].take();
    let versions = [json!({"served": false, "storage": false}), json!({"name": "v2"})]
        .map(|change| maint_tests::merged(version.clone(), &change));
    cluster.api.must("PATCH", definition, &json!({"spec": {"versions": versions}}));
    let path = team.path("/apis/test.kubemaint.dev/v1", "relics/r");
    eventually("the version to go", || cluster.api.get(&path).is_null().then_some(()));
    team.open();
    assert!(says(&team.await_run(&run, "Failed"), "no longer served"));
}
