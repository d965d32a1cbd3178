//! A bad release is known early, with its cause, and one that only stumbles is not failed.

use std::time::{Duration, Instant};

use axum::Router;
use maint_tests::{Inbox, Server, eventually, eventually_within, merged};
use serde_json::{Value, json};

use crate::{
    hooks::{listen, web},
    node::Node,
};

const KNOWN_WITHIN: Duration = Duration::from_secs(180);

/// A container that runs `script`, and is ready while `/state/up` exists.
fn scripted(name: &str, script: &str) -> Value {
    json!({
        "name": name, "image": "sleeper:2", "imagePullPolicy": "Never", "command": ["/busybox", "sh", "-c", script],
        "volumeMounts": [{"name": "state", "mountPath": "/state"}],
        "readinessProbe": {"exec": {"command": ["/busybox", "test", "-e", "/state/up"]}, "periodSeconds": 2},
    })
}

fn with_pod(changes: Value) -> Value {
    merged(
        web("sleeper:2"),
        &json!({"spec": {"template": {"spec": merged(json!({"volumes": [{"name": "state", "emptyDir": {}}]}), &changes)}}}),
    )
}

fn with_container(changes: &Value) -> Value {
    with_pod(
        json!({"containers": [merged(web("sleeper:2")["spec"]["template"]["spec"]["containers"][0].take(), changes)]}),
    )
}

#[test]
fn stuck_pods_fail_within_three_minutes_and_are_undone_with_their_cause_and_stumbling_ones_do_not() {
    let node = Node::installed();
    let empty_registry = Server::plain(Router::new());
    let absent = format!("{}/app:9", empty_registry.url.trim_start_matches("http://").trim_end_matches('/'));
    let crashes =
        |times: u32| format!("echo >>/state/tries; [ $(/busybox wc -l </state/tries) -gt {times} ] || exit 1");
    let serves = "echo >/state/up; /busybox sleep 9999";
    let sidecar =
        merged(scripted("proxy", &format!("{}; /busybox sleep 9999", crashes(1))), &json!({"restartPolicy": "Always"}));
    let secret_volume = json!({"containers": [scripted("app", serves)], "volumes": [{"name": "state", "secret": {"secretName": "keys"}}]});
    // Each with the words that its cause must have.
    let cases = [
        ("no-image", with_container(&json!({"image": absent, "imagePullPolicy": "Always"})), Some("app:9: not found")),
        (
            "crash",
            with_pod(json!({"containers": [scripted("app", "echo hunter2 >/dev/termination-log; exit 3")]})),
            Some("CrashLoopBackOff, exit code 3"),
        ),
        (
            "no-secret",
            with_container(&json!({"envFrom": [{"secretRef": {"name": "keys"}}]})),
            Some("CreateContainerConfigError"),
        ),
        ("no-volume", with_pod(secret_volume), Some("FailedMount")),
        ("slow-quota", web("sleeper:2"), Some("exceeded quota")),
        ("slow-unplaced", with_pod(json!({"nodeSelector": {"disk": "tape"}})), Some("Unschedulable")),
        (
            "stumbles",
            with_pod(json!({"containers": [scripted("app", &format!("{}; /busybox sleep 70; {serves}", crashes(2)))]})),
            None,
        ),
        (
            "sidecar",
            with_pod(
                json!({"initContainers": [sidecar], "containers": [scripted("app", &format!("/busybox sleep 70; {serves}"))]}),
            ),
            None,
        ),
    ];
    let names = cases.each_ref().map(|(name, ..)| *name);
    let send = |name: &str, object: &Value| {
        let outcome = node.shell.feed(&format!("kubectl maint apply -f - -o json -n {name} --as alice"), object).json();
        outcome["run"].as_str().unwrap().to_owned()
    };
    for name in names {
        node.namespace(name);
        send(name, &web("sleeper:1"));
    }
    names
        .iter()
        .for_each(|name| drop(node.kubectl(&format!("rollout status deploy/web -n {name} --timeout 90s")).ok()));
    node.kubectl("create quota tight --hard pods=1 -n slow-quota").ok();
    let inbox = Inbox::default();
    let _server = listen(&node, &inbox);
    let (slow, others): (Vec<&str>, Vec<&str>) = names.iter().partition(|name| name.starts_with("slow-"));
    let window = |namespaces: &[&str]| json!({"match": {"namespaces": namespaces}, "notify": [{"secretName": "chat", "format": "cloudevents"}]});
    node.open_with("default", &window(&others));
    // Room may come free, so these have all of their time.
    node.open_with("slow", &merged(window(&slow), &json!({"queue": {"runTimeout": "40s"}})));

    let sent = cases.each_ref().map(|(name, object, _)| (Instant::now(), send(name, object)));
    for ((name, _, words), (began, run)) in cases.iter().zip(sent) {
        let ended = || Some(node.run(name, &run)["status"].take()).filter(|status| status["outcome"].is_string());
        let status = eventually_within(
            KNOWN_WITHIN.saturating_sub(began.elapsed()),
            &format!("the run in {name} to end"),
            ended,
        );
        let Some(words) = words else {
            assert_eq!(status["outcome"], "Succeeded", "{status:#}");
            continue;
        };
        let time = |field: &str| status[field].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap();
        println!("{name}, after {} s: {}", (time("finishedAt") - time("startedAt")).num_seconds(), status["message"]);
        assert!(status["outcome"] == "Failed" && status["rolledBack"] == true, "{status:#}");
        assert_eq!(node.kubectl(&format!("get deploy/web -n {name} -o jsonpath={{..image}}")).ok(), "sleeper:1");

        let shown = node.kubectl(&format!("maint run show {run} -n {name}")).ok();
        let data = node.kubectl(&format!("maint run show {run} -n {name} -o json")).json();
        let history = eventually("the entry", || {
            Some(node.kubectl(&format!("maint history -n {name} --action Failed")).ok()).filter(|text| !text.is_empty())
        });
        let notice =
            eventually("the notice", || inbox.messages().into_iter().find(|event| event["data"]["namespace"] == *name))
                .to_string();
        for text in [&shown, &data.to_string(), &history, &notice] {
            assert!(text.contains(words), "no {words:?} in {text}");
        }
        assert_eq!(data["cause"]["object"], "deployment/web");
        let has_secret = [&shown, &data["cause"].to_string(), &history, &notice].map(|text| text.contains("hunter2"));
        assert_eq!(has_secret, [*name == "crash", *name == "crash", false, false]);
    }
    node.kubectl(&format!("delete namespace {} --timeout 150s", names.join(" "))).ok();
}
