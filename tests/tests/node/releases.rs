//! Real pods meet only the configuration that their image was released with.

use std::collections::BTreeSet;

use maint_tests::{Output, deployment, eventually_within};
use serde_json::{Value, json};

use crate::node::{LONG, Node};

/// A ConfigMap, and a Deployment whose pods print what they find in it.
fn send(node: &Node, command: &str, version: u32) -> Output {
    let container = json!({
        "image": format!("sleeper:{version}"),
        "imagePullPolicy": "Never",
        "command": ["/busybox", "sh", "-c", "echo $CONFIG; exec /busybox sleep 86400"],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
    });
    let mut web = deployment("web", &container);
    web["spec"]["replicas"] = 2.into();
    web["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0.into();
    let data = json!({"CONFIG": format!("config:{version}")});
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [web, settings]});
    node.shell.feed(&format!("kubectl {command} -f - -n release --as alice"), list)
}

/// The pairs of image and configuration among the pods, once there are two and both have spoken.
fn pairs(node: &Node) -> Vec<String> {
    let pair = |pod: &Value| {
        let log = node.kubectl(&format!("logs {} -n release", pod["metadata"]["name"].as_str()?)).stdout;
        let has_spoken = !log.is_empty() && pod["metadata"]["deletionTimestamp"].is_null();
        has_spoken.then(|| format!("{} {}", pod["spec"]["containers"][0]["image"].as_str().unwrap(), log.trim()))
    };
    let all = eventually_within(LONG, "two pods to speak", || {
        let pods = Some(node.pods("release")).filter(|pods| pods.len() == 2)?;
        pods.iter().map(pair).collect::<Option<BTreeSet<String>>>()
    });
    all.into_iter().collect()
}

#[test]
fn pods_that_start_while_a_release_waits_get_the_old_configuration() {
    let node = Node::installed();
    node.namespace("release");
    let restart = || node.kubectl("delete pods --all -n release").ok();
    send(&node, "maint apply --wait", 1).ok();
    node.close("release", "Queue");
    let run = send(&node, "maint apply -o json", 2).json()["run"].as_str().unwrap().to_owned();
    restart();
    assert_eq!(pairs(&node), ["sleeper:1 config:1"]);
    node.open_with("release", &json!({}));
    node.await_run("release", &run, "Succeeded");
    assert_eq!(pairs(&node), ["sleeper:2 config:2"]);

    // A plain apply does not mix them either.
    node.close("release", "Queue");
    send(&node, "apply --server-side", 1).not_queued("a plain kubectl apply");
    restart();
    assert_eq!(pairs(&node), ["sleeper:2 config:2"]);
}
