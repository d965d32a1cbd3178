//! An upgrade from an earlier release. `make test-upgrade` builds that one's image and plugin, and runs this.

use std::path::PathBuf;

use maint_tests::{Shell, built, eventually};
use serde_json::json;

use crate::{node::Node, traffic::unharmed_by};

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

    let old_plugin = Shell::new(&[released.join("target/debug"), built()]);
    assert!(old_plugin.run("kubectl maint --help").ok() != node.kubectl("maint --help").ok());
    assert!(old_plugin.run("kubectl maint window list").ok().contains("carried"));
    for line in ["kubectl maint runs -A", "kubectl maint status -A"] {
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
}
