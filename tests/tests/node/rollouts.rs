//! A run ends as the rollout of real pods does.

use std::time::Duration;

use maint_tests::{Cluster, Inbox, Server, eventually, eventually_within, holds_for};
use serde_json::json;

use crate::node::{LONG, Node, SYSTEM};

/// The images of the namespace's ready pods.
fn ready_images(node: &Node, namespace: &str) -> Vec<String> {
    let pods = node.pods(namespace).into_iter().filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true);
    pods.map(|pod| pod["spec"]["containers"][0]["image"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_queued_change_rolls_real_pods_and_one_with_a_bad_image_ends_failed() {
    let node = Node::installed();
    assert_eq!(node.api.get(SYSTEM)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "restricted");
    assert!(node.addresses().iter().all(|address| address["service"]["name"] == "kubernetes"));
    assert_eq!(node.api.get(Cluster::API_SERVICE)["spec"]["service"]["name"], "maint-webhook");
    node.namespace("shop");
    node.deploy("shop", "web", 2);
    node.kubectl("rollout status deploy/web -n shop --timeout 60s").ok();

    node.close("shop", "Queue");
    let run = node.set_image("shop", "sleeper:2").queued();
    assert_eq!(ready_images(&node, "shop"), ["sleeper:1"; 2]);
    node.open_with("shop", &json!({}));
    node.await_run("shop", &run, "Succeeded");
    assert_eq!(ready_images(&node, "shop").iter().filter(|image| *image == "sleeper:2").count(), 2);
    eventually("the old pods to end", || (node.pods("shop").len() == 2).then_some(()));

    node.close("shop", "Queue");
    node.kubectl(r#"patch deploy/web -n shop -p '{"spec": {"progressDeadlineSeconds": 5}}'"#).ok();
    let run = node.set_image("shop", "sleeper:absent").queued();
    node.open_with("shop", &json!({}));
    let status = node.await_run("shop", &run, "Failed");
    assert!(status.to_string().contains("exceeded its progress deadline"), "{status:#}");
    assert_eq!(ready_images(&node, "shop"), ["sleeper:2"; 2]);
}

#[test]
fn a_bad_image_fails_after_the_closing_and_is_undone_while_the_old_pods_serve_and_one_message_arrives() {
    let node = Node::installed();
    node.namespace("night");
    node.deploy("night", "web", 2);
    node.deploy("night", "next", 0);
    node.kubectl("rollout status deploy/web -n night --timeout 60s").ok();
    node.kubectl(r#"patch deploy/web -n night -p '{"spec": {"progressDeadlineSeconds": 8}}'"#).ok();
    let serving = || {
        let ready = node.pods("night").into_iter().filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true);
        ready
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .map(|pod| pod["metadata"]["uid"].clone())
            .collect::<Vec<_>>()
    };
    let (old_pods, inbox) = (serving(), Inbox::default());
    let server = Server::plain_at(inbox.routes(), node.pods("night")[0]["status"]["hostIP"].as_str().unwrap());
    node.kubectl(&format!("create secret generic chat -n maint-system --from-literal url={}", Inbox::url(&server)))
        .ok();
    let window = |schedule| {
        let queue = json!({"rollbackOnFailure": true, "onFailure": "Halt"});
        node.open_with("night", &json!({"schedule": schedule, "queue": queue, "notify": [{"secretName": "chat"}]}));
    };

    window(Some(maint_tests::Team::later()));
    let run = node.set_image("night", "sleeper:absent").queued();
    let next = node.kubectl("set image deploy/next app=sleeper:2 -n night --as alice").queued();
    window(None);
    eventually("the run to start", || node.run("night", &run)["status"]["startedAt"].as_str().map(drop));
    window(Some(maint_tests::Team::later()));
    assert!(node.run("night", &run)["status"]["rollback"].is_null(), "it has failed before the closing");
    let status = eventually_within(LONG, "the run to end", || {
        assert_eq!(serving(), old_pods);
        Some(node.run("night", &run)["status"].take()).filter(|status| status["outcome"].is_string())
    });
    assert!(status["outcome"] == "Failed" && status["rolledBack"] == true, "{status:#}");
    eventually("the bad pod to go", || (node.pods("night").len() == 2).then_some(()));

    inbox.await_message("It was rolled back, and the old version is back");
    window(None);
    holds_for(Duration::from_secs(5), "the next run waits, and no other message comes", || {
        node.run("night", &next)["status"]["state"] == "Queued" && inbox.messages().len() == 1 && serving() == old_pods
    });
}
