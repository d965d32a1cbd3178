//! What users can store and send, at the size that was once enough to exhaust a replica and at ten times that.
//!
//! The tenfold of large runs takes the API server ten minutes, so only `MAINT_ALL_SIZES=1` stores them.

use std::{
    fs,
    time::{Duration, Instant},
};

use maint_core::{names::MAX_BODY_BYTES, release::MAX_OBJECTS};
use maint_tests::{Cluster, Team, eventually_within, forgery, repository};
use serde_json::{Map, Value, json};

use crate::node::{LONG, Node};

const SIZES: [usize; 2] = [1, 10];
const QUICK: Duration = Duration::from_secs(3);
/// The three seconds that a large payload waits for its turn, and the time for its check and for kubectl.
const REFUSED_WITHIN: Duration = Duration::from_secs(6);

/// Queues 48 runs for each `size`, and puts 430 KiB of labels on each, as anybody who may cancel a run can.
/// Gives their paths.
fn label_runs(node: &Node, size: usize) -> Vec<String> {
    let count = 430 * 1024 / 130;
    let labels: Map<String, Value> =
        (0..count).map(|number| (format!("k{number:060}"), "v".repeat(63).into())).collect();
    // With an owner recorded for each label of hundreds of runs, it is the API server that runs out of memory.
    let metadata = if size == 1 { json!({"labels": labels}) } else { json!({"labels": labels, "managedFields": [{}]}) };
    let label = |number: usize| {
        let name = format!("web-{size}-{number}");
        node.deploy("crowded", &name, 0);
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}});
        let path = format!("/apis/apps/v1/namespaces/crowded/deployments/{name}?fieldManager=kubectl-patch");
        let denial = node.api.send("PATCH", &path, &patch).expect_err("a denial").1;
        let run = denial.split_once("queued as run ").and_then(|(_, rest)| rest.split_once(". ")).expect(&denial).0;
        let path = format!("{}/namespaces/crowded/maintenanceruns/{run}", Cluster::API);
        node.api.must("PATCH", &path, &json!({"metadata": metadata}));
        path
    };
    (0..48 * size).map(label).collect()
}

fn dense_windows(node: &Node, size: usize) {
    // Together they are always open, or the window would be refused for having no opening longer than its buffer.
    let span = |number: usize| json!({"cron": format!("{}-59/2 * * * *", number % 2), "duration": "1m"});
    let spans: Vec<Value> = (0..200).map(span).collect();
    for number in 0..size {
        node.open_with(&format!("dense-{size}-{number}"), &json!({"schedule": spans, "closeBuffer": "31d"}));
    }
}

#[test]
fn no_user_can_exhaust_a_replica_under_its_memory_limit() {
    let node = Node::installed();
    let recorded = fs::read_to_string(repository().join("core/tests/data/reviews/set-image.json")).unwrap();
    let mut review: Value = serde_json::from_str(&recorded).unwrap();
    review["request"]["namespace"] = "denied".into();
    review["request"]["object"]["metadata"]["annotations"]["padding"] = "x".repeat(30_000).into();
    for (namespace, when_closed) in [("crowded", "Queue"), ("denied", "Deny")] {
        node.namespace(namespace);
        node.close(namespace, when_closed);
    }
    let (replicas, bundle) = (node.replicas(), node.bundle());
    let assert_serving = |beside: &str| {
        for replica in &replicas {
            let began = Instant::now();
            assert!(replica.is_healthy(), "beside {beside}");
            let answer = replica.call(&bundle).expect("a connection").post(review.to_string().as_bytes());
            assert!(answer.as_ref().is_some_and(|got| got.1.contains("NOT APPLIED: maintenance window")), "{answer:?}");
            assert!(began.elapsed() < QUICK, "beside {beside}, a change of 30 kB took {:?}", began.elapsed());
        }
        let peak = replicas.iter().map(|replica| replica.memory(&node.shell).peak >> 20).max().unwrap();
        println!("beside {beside}: {peak} MiB at the peak");
    };

    let mut labelled = Vec::new();
    for size in SIZES {
        let idle: Vec<_> =
            [8080, 8443].iter().flat_map(|port| (0..256 * size).map(|_| replicas[0].connect(*port))).collect();
        assert_serving(&format!("{} idle connections to each port", 256 * size));
        drop(idle);

        let stall = |_| {
            let mut call = replicas[0].call(&bundle).expect("a connection").begin(Some(MAX_BODY_BYTES));
            call.send(b"{");
            call
        };
        let stalled: Vec<_> = (0..3 * size).map(stall).collect();
        assert_serving(&format!("{} stalled bodies", stalled.len()));
        drop(stalled);

        dense_windows(&node, size);
        assert_serving(&format!("{size} more dense windows"));
        if size == 1 || std::env::var_os("MAINT_ALL_SIZES").is_some() {
            labelled.extend(label_runs(&node, size));
            assert_serving(&format!("{} more runs with 430 KiB of labels", 48 * size));
        }
    }
    assert!(node.replicas().iter().all(|replica| replica.restarts == 0));

    // A new replica lists all of that at once.
    node.kubectl(&format!("delete pod {} -n maint-system", replicas[0].name)).ok();
    node.await_serving();
    for replica in node.replicas() {
        let memory = replica.memory(&node.shell);
        println!("after a new start: {} MiB of {} MiB", memory.peak >> 20, memory.limit >> 20);
        assert!(replica.restarts == 0 && memory.limit == 256 << 20);
    }
    // Deleting them as a collection takes longer than the API server allows a request.
    labelled.iter().for_each(|path| drop(node.api.must("DELETE", path, &Value::Null)));
    node.kubectl("delete namespace crowded denied --timeout 150s").ok();
}

const QUEUED: &str = "is queued as run";
/// This refusal waits for no turn.
const TOO_LONG: &str = "more than the limit of";

/// The costliest payloads that the limits allow, and three that are far past them, with the refusals of those.
fn costly_payloads(namespace: &str) -> Vec<(Value, Option<&'static str>)> {
    let settings = |number: usize, data: String| {
        let metadata = json!({"name": format!("c{number}"), "namespace": namespace});
        forgery::created(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": data}}))
    };
    // One object that a window guards makes each of them a run.
    let held = forgery::created(&json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": "front", "namespace": namespace},
        "spec": {"rules": [{"host": "a.example.com"}]},
    }));
    let dense =
        |count: usize, maps| (0..count).map(|number| forgery::dense(namespace, &format!("d{number}"), maps)).collect();
    let many =
        (1..MAX_OBJECTS).map(|number| settings(number, "x".repeat(if number == 1 { 1_000_000 } else { 10_000 })));
    let all: [(&str, Vec<Value>, _); 6] = [
        ("dense", dense(16, 17_000), None),
        ("too-many-dense", dense(100, 17_000), Some("too many values together")),
        ("long", (0..16).map(|number| settings(number, "x".repeat(1_000_000))).collect(), None),
        ("many", many.collect(), None),
        ("too-dense", dense(1, 170_000), Some("has too many values")),
        ("too-long", (0..160).map(|number| settings(number, "x".repeat(1_000_000))).collect(), Some(TOO_LONG)),
    ];
    all.into_iter()
        .map(|(name, items, refusal)| (forgery::payload(name, &[items, vec![held.clone()]].concat()), refusal))
        .collect()
}

#[test]
fn ten_users_with_the_costliest_payloads_exhaust_no_replica_and_delay_no_other_team() {
    let node = Node::installed();
    for namespace in ["costly", "bystander"] {
        node.namespace(namespace);
    }
    node.open_with("costly", &json!({"schedule": Team::later(), "match": {"presets": ["dns"]}}));
    node.deploy("bystander", "web", 0);
    node.close("bystander", "Deny");
    let payloads = costly_payloads("costly");
    let (node, payloads) = (&node, &payloads);
    let shell = &node.shell;
    let send_all = |user: usize| {
        let mut slowest_refusal = Duration::ZERO;
        for (payload, refusal) in payloads.iter().cycle().skip(user).take(payloads.len()) {
            let mut payload = payload.clone();
            payload["metadata"]["name"] = format!("{}-{user}", payload["metadata"]["name"].as_str().unwrap()).into();
            let began = Instant::now();
            // On machines of their own, ten of these would take no processor time from the API server.
            let said = shell.feed(&format!("nice kubectl create -f - -n costly --as user-{user}"), payload).stderr;
            let is_busy = said.contains("is busy with other large releases") && *refusal != Some(TOO_LONG);
            let is_clear = is_busy || said.contains(refusal.unwrap_or(QUEUED));
            assert!(is_clear && began.elapsed() < Duration::from_secs(10), "after {:?}: {said}", began.elapsed());
            if !said.contains(QUEUED) {
                slowest_refusal = slowest_refusal.max(began.elapsed());
            }
        }
        slowest_refusal
    };
    node.kubectl("create rolebinding all --clusterrole edit --group system:authenticated -n costly").ok();
    let patch = json!({"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}});
    let mut slowest = Duration::ZERO;
    let mut write = || {
        let began = Instant::now();
        let denial =
            node.api.send("PATCH", "/apis/apps/v1/namespaces/bystander/deployments/web", &patch).expect_err("a denial");
        assert!(denial.1.contains("NOT APPLIED: maintenance window"), "{denial:?}");
        slowest = slowest.max(began.elapsed());
    };
    let refusal = std::thread::scope(|scope| {
        let users: Vec<_> = (0..10).map(|user| scope.spawn(move || send_all(user))).collect();
        eventually_within(LONG, "the payloads to be sent", || {
            write();
            users.iter().all(|user| user.is_finished()).then_some(())
        });
        users.into_iter().map(|user| user.join().unwrap()).max().unwrap()
    });
    eventually_within(LONG, "the controller to have tried them", || {
        write();
        let runs = node.api.list(&format!("{}/namespaces/costly/maintenanceruns", Cluster::API));
        let is_tried = |run: &Value| run["status"]["outcome"].is_string() || run["status"]["rehearsed"].is_number();
        (!runs.is_empty() && runs.iter().all(is_tried)).then_some(())
    });
    for replica in node.replicas() {
        let memory = replica.memory(&node.shell);
        println!("beside ten costly users: {} MiB at the peak, and {slowest:?} for another team", memory.peak >> 20);
        assert!(replica.restarts == 0 && memory.limit == 256 << 20);
    }
    println!("the slowest refusal took {refusal:?}");
    assert!(slowest < Duration::from_secs(1) && refusal < REFUSED_WITHIN, "{slowest:?}, {refusal:?}");
    node.kubectl("delete namespace costly bystander --timeout 150s").ok();
}
