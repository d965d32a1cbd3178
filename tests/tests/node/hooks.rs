//! Hooks with real pods: a migration.

use std::fs;

use maint_tests::{Inbox, Output, Server, Shell, Team, built, deployment, eventually_within, merged, tools};
use serde_json::{Value, json};

use crate::node::{LONG, Node, SYSTEM};

pub fn web(image: &str) -> Value {
    let spec = json!({"template": {"spec": {"terminationGracePeriodSeconds": 0}}});
    merged(deployment("web", &json!({"image": image, "imagePullPolicy": "Never"})), &json!({"spec": spec}))
}

/// Writes the chart `shop` of that Deployment. Gives a shell with Helm, and the chart's folder.
pub fn chart(node: &Node) -> (Shell, String) {
    let chart = node.folder.join("shop");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
    fs::write(chart.join("templates/web.yaml"), web("{{ .Values.image }}").to_string()).unwrap();
    let shell = Shell::new(&[built(), tools("helm3")]).with("HELM_CACHE_HOME", node.folder.join("helm"));
    (shell, chart.display().to_string())
}

/// Serves `inbox` where pods reach it, under the Secret `chat`.
pub fn listen(node: &Node, inbox: &Inbox) -> Server {
    let server = Server::plain_at(inbox.routes(), node.pods("maint-system")[0]["status"]["hostIP"].as_str().unwrap());
    let url = Inbox::url(&server);
    node.kubectl(&format!("create secret generic chat -n maint-system --from-literal url={url}")).ok();
    server
}

fn migration(when: &str, script: &str) -> Value {
    let command = ["/busybox", "sh", "-c", script];
    let container = json!({"name": "app", "image": "sleeper:1", "imagePullPolicy": "Never", "command": command});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "migrate", "annotations": {"kubemaint.dev/hook": when}},
        "spec": {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    })
}

/// Sends a Deployment, its ConfigMap, and a hook that runs `script`.
fn send(node: &Node, version: u32, when: &str, script: &str) -> Output {
    let hook = migration(when, script);
    let data = json!({"version": version.to_string()});
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data});
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [web(&format!("sleeper:{version}")), settings, hook]});
    node.shell.feed("kubectl maint apply -f - -o json -n hooks --as alice", list)
}

#[test]
fn a_migration_ends_before_a_new_pod_starts_runs_once_across_a_crash_and_can_fail_the_release() {
    let node = Node::installed();
    node.namespace("hooks");
    let queue = json!({"rollbackOnFailure": true, "onFailure": "Continue"});
    let start = |version, when, script| {
        node.open_with("hooks", &json!({"schedule": Team::later(), "queue": queue}));
        let run = send(&node, version, when, script).json()["run"].as_str().unwrap().to_owned();
        node.open_with("hooks", &json!({"queue": queue}));
        run
    };
    let existing = || node.kubectl("get deploy/web configmap/settings -n hooks -o json").json()["items"].take();
    let content =
        || existing().as_array().unwrap().iter().map(|it| json!([it["spec"], it["data"]])).collect::<Vec<_>>();
    send(&node, 1, "before", "true").ok();
    node.kubectl("rollout status deploy/web -n hooks --timeout 60s").ok();
    let (first, versions) = (content(), existing());

    let status = node.await_run("hooks", &start(2, "before", "echo no such column; exit 1"), "Failed");
    assert!(status["reason"] == "HookFailed" && existing() == versions, "{status:#}");
    let log = status["message"].as_str().unwrap().split_once("To see why: ").unwrap().1.split(". ").next().unwrap();
    assert_eq!(node.shell.run(log).ok().trim(), "no such column");

    let status = node.await_run("hooks", &start(2, "after", "exit 1"), "Failed");
    assert!(status["rolledBack"] == true && content() == first, "{status:#}");

    let run = start(2, "before", "/busybox sleep 8");
    let job = || node.api.get("/apis/batch/v1/namespaces/hooks/jobs/migrate");
    eventually_within(LONG, "the hook", || {
        (node.run("hooks", &run)["status"]["release"]["hook"]["created"] == true).then_some(())
    });
    let uid = job()["metadata"]["uid"].take();
    let holder = node.api.get("/apis/coordination.k8s.io/v1/namespaces/maint-system/leases/maint-webhook")["spec"]["holderIdentity"].take();
    let leader =
        node.replicas().into_iter().find(|replica| holder.as_str().unwrap().starts_with(&replica.name)).unwrap();
    node.api.must("DELETE", &format!("{SYSTEM}/pods/{}?gracePeriodSeconds=0", leader.name), &Value::Null);
    node.await_run("hooks", &run, "Succeeded");
    assert_eq!((&job()["metadata"]["uid"], &job()["status"]["succeeded"]), (&uid, &json!(1)));
    let is_new = |pod: &Value| {
        pod["spec"]["containers"][0]["image"] == "sleeper:2" && pod["metadata"]["deletionTimestamp"].is_null()
    };
    let pod = node.pods("hooks").into_iter().find(is_new).unwrap();
    assert!(pod["metadata"]["creationTimestamp"].as_str() >= job()["status"]["completionTime"].as_str());
}

#[test]
fn a_release_of_nearly_four_mebibytes_with_a_hook_ships_under_the_memory_limit() {
    let node = Node::installed();
    node.namespace("large");
    node.close("large", "Queue");
    let settings = |number: usize| {
        let noise: String = (0..7150).map(|_| format!("{:032x}", rand::random::<u128>())).collect();
        let data = json!({"noise": noise, "rest": "x".repeat(720_000)});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("c{number}")}, "data": data})
    };
    let items: Vec<Value> =
        (0..30).map(settings).chain([web("sleeper:1"), migration("before", "/busybox sleep 3")]).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    assert_eq!(list.len() >> 20, 27);
    let run = node.shell.feed("kubectl maint apply -f - -o json -n large --as alice", list).json()["run"].take();
    let secrets = node.api.list("/api/v1/namespaces/large/secrets");
    let stored: usize = secrets
        .iter()
        .flat_map(|it| it["data"].as_object().unwrap().values())
        .map(|text| text.as_str().unwrap().len() / 4 * 3)
        .sum();
    assert!(stored * 10 >= 38 << 20, "only {stored} bytes");

    node.open_with("large", &json!({}));
    node.await_run("large", run.as_str().unwrap(), "Succeeded");
    assert_eq!(node.api.get("/api/v1/namespaces/large/configmaps/c29")["data"], items[29]["data"]);
    for replica in node.replicas() {
        let memory = replica.memory(&node.shell);
        println!("{stored} bytes were stored; {} MiB at the peak", memory.peak >> 20);
        assert!(replica.restarts == 0 && memory.limit == 256 << 20);
    }
    node.kubectl("delete namespace large --timeout 150s").ok();
}
