//! An upgrade from an earlier release. `make test-upgrade` builds that one's image and plugin, and runs this.

use std::path::PathBuf;

use maint_tests::{Shell, built, eventually, merged};
use serde_json::json;

use crate::{hooks::web, node::Node, traffic::enforced_through};

const RELEASES: [&str; 2] = ["front", "back"];

#[test]
#[ignore = "needs an earlier release; run `make test-upgrade`"]
fn an_upgrade_under_writes_lets_nothing_in_and_applies_each_run_once_and_keeps_a_halt() {
    let released = PathBuf::from(std::env::var_os("MAINT_RELEASED").expect("MAINT_RELEASED"));
    let node = Node::bare();
    let manifests = node.kubectl(&format!("kustomize {}/manifests", released.display())).ok();
    assert!(manifests.contains("image: maint-webhook:"), "{manifests}");
    node.shell.feed("kubectl apply -f -", manifests.replace("image: maint-webhook:", "image: maint-released:")).ok();
    node.await_serving();

    node.namespace("carried");
    let names = ["web", "second", "third"];
    names.iter().for_each(|name| node.deploy("carried", name, 1));
    node.kubectl("rollout status deploy -n carried --timeout 60s").ok();
    // The first rollout stays in progress until this is taken back.
    let hold_rollout = |seconds: u32| {
        node.kubectl(&format!(r#"patch deploy/web -n carried -p '{{"spec": {{"minReadySeconds": {seconds}}}}}'"#)).ok()
    };
    hold_rollout(500);
    node.close("carried", "Queue");
    let runs = names
        .map(|name| node.kubectl(&format!("set image deploy/{name} app=sleeper:2 -n carried --as alice")).queued());
    node.open_with("carried", &json!({}));
    let started = eventually("the first run", || {
        node.run("carried", &runs[0])["status"]["startedAt"].as_str().map(str::to_owned)
    });

    let old_plugin = Shell::new(&[released.join("target/debug"), built()]);
    let releases = begin_releases(&node, &old_plugin);
    let halted = halt_a_namespace(&node);

    enforced_through(&node, "released", || {
        node.kubectl("apply -k manifests").ok();
        node.await_serving();
    });
    let image = concat!("maint-webhook:", env!("CARGO_PKG_VERSION"));
    assert!(node.pods("maint-system").iter().all(|pod| pod["spec"]["containers"][0]["image"] == image));
    assert!(node.replicas().iter().all(|replica| replica.restarts == 0));
    assert_eq!(
        runs.each_ref().map(|run| node.run("carried", run)["status"]["state"].take()),
        ["Running", "Queued", "Queued"]
    );

    assert!(node.kubectl("maint status -n halted").ok().contains("kubectl maint resume -n halted"));

    hold_rollout(0);
    assert_eq!(node.await_run("carried", &runs[0], "Succeeded")["startedAt"], started);
    for (name, run) in names.iter().zip(&runs) {
        node.await_run("carried", run, "Succeeded");
        let live = node.api.get(&format!("/apis/apps/v1/namespaces/carried/deployments/{name}"));
        assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["image"], "sleeper:2");
        assert_eq!(live["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
        assert!(node.run("carried", run)["status"]["attempts"].as_u64() <= Some(1));
    }
    finish_releases(&node, &releases);
    assert_eq!(node.kubectl(&format!("maint run show {halted} -n halted -o json")).json()["reason"], "Halted");
    node.kubectl("maint resume -n halted").ok();
    node.await_run("halted", &halted, "Succeeded");
}

/// Gives the run that waits behind the failed one.
fn halt_a_namespace(node: &Node) -> String {
    node.namespace("halted");
    node.deploy("halted", "web", 1);
    node.deploy("halted", "next", 0);
    node.close("halted", "Queue");
    let failing = node.set_image("halted", "missing:1").queued();
    let waiting = node.kubectl("set image deploy/next app=sleeper:2 -n halted --as alice").queued();
    let queue = json!({"onFailure": "Halt", "haltScope": "Namespace", "runTimeout": "5s", "minInterval": "0s"});
    node.open_with("halted", &json!({"queue": queue}));
    node.await_run("halted", &failing, "Failed");
    eventually("the halt", || {
        node.kubectl("get mw halted -o json").json()["status"]["pacing"]["halts"].as_array().map(drop)
    });
    waiting
}

/// Gives the runs of two releases by the old plugin: one that is written and rolling out, and one that waits for it.
fn begin_releases(node: &Node, old_plugin: &Shell) -> [String; 2] {
    let send = |name: &str, version: u32| {
        let metadata = json!({"name": name});
        let spec = json!({"minReadySeconds": 0});
        let workload = merged(web(&format!("sleeper:{version}")), &json!({"metadata": metadata, "spec": spec}));
        let data = json!({"version": version.to_string()});
        let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
        let list = json!({"apiVersion": "v1", "kind": "List", "items": [settings, workload]});
        old_plugin.feed(&format!("kubectl maint apply -f - --name {name} -o json -n shipped --as alice"), list).json()
    };
    node.namespace("shipped");
    RELEASES.iter().for_each(|name| drop(send(name, 1)));
    node.kubectl("rollout status deploy -n shipped --timeout 60s").ok();
    node.close("shipped", "Queue");
    let runs = RELEASES.map(|name| send(name, 2)["run"].as_str().expect("a queued release").to_owned());
    // No pod can be made until this is taken back.
    node.kubectl("create quota none --hard pods=0 -n shipped").ok();
    node.open_with("shipped", &json!({}));
    eventually("the first release's write", || {
        let image = node.kubectl("get deploy/front -n shipped -o jsonpath={..image}").ok();
        (image == "sleeper:2").then_some(())
    });
    runs
}

fn finish_releases(node: &Node, runs: &[String; 2]) {
    assert_eq!(runs.each_ref().map(|run| node.run("shipped", run)["status"]["state"].take()), ["Running", "Queued"]);
    node.kubectl("delete quota none -n shipped").ok();
    // The ReplicaSet's controller has been backing off.
    node.kubectl("annotate replicasets --all -n shipped quota=gone").ok();
    for (name, run) in RELEASES.iter().zip(runs) {
        assert!(node.await_run("shipped", run, "Succeeded")["attempts"].as_u64() <= Some(1));
        let live = node.kubectl(&format!("get deploy/{name} configmap/{name} -n shipped -o json")).json();
        let (workload, settings) = (&live["items"][0], &live["items"][1]);
        assert_eq!(workload["spec"]["template"]["spec"]["containers"][0]["image"], "sleeper:2");
        assert_eq!(workload["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
        assert_eq!(settings["data"]["version"], "2");
    }
}
