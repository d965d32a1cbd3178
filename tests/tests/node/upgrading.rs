//! An upgrade from an earlier release. `make test-upgrade` builds that one's image and plugin, and runs this.

use std::{fs, path::PathBuf};

use maint_tests::{Cluster, Shell, built, eventually, merged, repository};
use serde_json::{Value, json};

use crate::{hooks::web, node::Node, traffic::unharmed_by};

const RELEASES: [&str; 2] = ["front", "back"];

#[test]
#[ignore = "needs an earlier release; run `make test-upgrade`"]
fn an_upgrade_under_writes_fails_no_call_and_applies_each_run_once() {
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
    // The first release had no `apply`, and no history.
    let releases = (!released.ends_with("released-fa33879")).then(|| begin_releases(&node, &old_plugin));

    unharmed_by(&node, "released", || {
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

    assert!(old_plugin.run("kubectl maint --help").ok() != node.kubectl("maint --help").ok());
    assert!(old_plugin.run("kubectl maint window list").ok().contains("carried"));
    for line in ["kubectl maint run list -A", "kubectl maint status -A"] {
        assert!(old_plugin.run(line).ok().contains(&runs[1]));
    }

    hold_rollout(0);
    assert_eq!(node.await_run("carried", &runs[0], "Succeeded")["startedAt"], started);
    for (name, run) in names.iter().zip(&runs) {
        node.await_run("carried", run, "Succeeded");
        let live = node.api.get(&format!("/apis/apps/v1/namespaces/carried/deployments/{name}"));
        assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["image"], "sleeper:2");
        assert_eq!(live["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "2");
        assert!(node.run("carried", run)["status"]["attempts"].as_u64() <= Some(1));
    }
    if let Some(runs) = releases {
        finish_releases(&node, &runs);
        read_newest_fields(&node, &old_plugin);
    }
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

/// Has the old plugin read the stored objects that use every field which it does not know.
fn read_newest_fields(node: &Node, old_plugin: &Shell) {
    // Nothing may refuse these objects, or act on them.
    node.kubectl("delete deployments,replicasets,pods --all -n maint-system --force --grace-period 0").ok();
    node.kubectl("delete validatingwebhookconfigurations,validatingadmissionpolicybindings --all").ok();
    node.namespace("stored");
    for file in fs::read_dir(repository().join("tests/data/stored/2026-12-29")).unwrap() {
        let file = file.unwrap().path();
        let mut object: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let name = file.file_stem().unwrap().to_str().unwrap();
        let (plural, place, listing) = match object["kind"].as_str().unwrap() {
            "MaintenanceWindow" => ("maintenancewindows", "", "window list"),
            "MaintenanceRun" => ("maintenanceruns", "/namespaces/stored", "run list -n stored"),
            "MaintenanceOverride" => ("maintenanceoverrides", "/namespaces/stored", "override list -n stored"),
            "MaintenanceHistory" => ("maintenancehistories", "/namespaces/stored", "history -n stored --since 3650d"),
            _ => continue,
        };
        object["metadata"] = json!({"name": name, "labels": object["metadata"]["labels"]});
        let all = format!("{}{place}/{plural}", Cluster::API);
        eventually(&format!("{name} to be stored"), || node.api.send("POST", &all, &object).ok());
        if object["status"].is_object() {
            node.api.must("PATCH", &format!("{all}/{name}/status"), &json!({"status": object["status"]}));
        }
        let expected = object["spec"]["entries"][0]["actor"].as_str().unwrap_or(name);
        let listed = old_plugin.run(&format!("kubectl maint {listing} -o json")).ok();
        assert!(listed.contains(expected), "{name} is not in {listed}");
    }
    assert!(old_plugin.run("kubectl maint status -A").ok().contains("window-"));
}
