//! Bad images that go straight into an open window, with real pods.

use std::time::Duration;

use maint_tests::{Inbox, Team, eventually, holds_for, merged};
use serde_json::{Value, json};

use crate::{
    hooks::{chart, listen, web},
    node::Node,
};

const BAD: &str = "sleeper:absent";

#[test]
fn a_bad_image_by_any_tool_is_one_failed_run_with_one_notice_and_a_way_back() {
    let node = Node::installed();
    let namespaces = ["by-release", "by-edit", "by-helm"];
    namespaces.iter().for_each(|name| node.namespace(name));
    let (helm, folder) = chart(&node);
    let upgrade =
        |image: &str| helm.run(&format!("helm upgrade --install shop {folder} --set image={image} -n by-helm")).ok();
    let send =
        |image: &str| node.shell.feed("kubectl maint apply -f - --name shop -n by-release --as alice", web(image)).ok();
    send("sleeper:1");
    node.deploy("by-edit", "web", 1);
    upgrade("sleeper:1");
    let await_rollout = |name: &str| node.kubectl(&format!("rollout status deploy/web -n {name} --timeout 60s")).ok();
    namespaces.iter().for_each(|name| drop(await_rollout(name)));
    let inbox = Inbox::default();
    let _server = listen(&node, &inbox);
    let window = json!({
        "match": {"namespaces": namespaces, "presets": ["workloads", "helm"]},
        "queue": {"superviseDirectChanges": true, "rollbackOnFailure": true, "runTimeout": "15s", "maxConcurrent": 3},
        "allowRollbacksFor": "1h",
        "notify": [{"secretName": "chat", "format": "cloudevents"}],
    });
    node.open_with("watched", &window);

    send(BAD);
    node.set_image("by-edit", BAD).ok();
    upgrade(BAD);
    let image = |name: &str| node.kubectl(&format!("get deploy/web -n {name} -o jsonpath={{..image}}")).ok();
    for name in namespaces {
        let runs = node
            .kubectl(&format!(
                "get mrun -n {name} --field-selector status.state!=Succeeded -o jsonpath={{.items[*].metadata.name}}"
            ))
            .ok();
        assert!(!runs.contains(' '), "{runs}");
        let status = node.await_run(name, &runs, "Failed");
        assert_eq!(image(name), if name == "by-helm" { BAD } else { "sleeper:1" }, "{status:#}");
    }
    let notice = |name: &str| inbox.messages().into_iter().find(|event| event["data"]["namespace"] == name);
    let notices: [Value; 3] = namespaces.map(|name| eventually("a notice", || notice(name)));
    holds_for(Duration::from_secs(5), "no other notice comes", || inbox.messages().len() == 3);
    assert!(notices.iter().all(|event| event["type"] == "dev.kubemaint.failed"), "{notices:#?}");

    node.open_with("watched", &merged(window, &json!({"schedule": Team::later()})));
    helm.run(notices[2]["data"]["command"].as_str().unwrap()).ok();
    await_rollout("by-helm");
    assert_eq!(image("by-helm"), "sleeper:1");
}
