//! A large release: the time to queue it and to apply it, against kubectl's, and what it costs while it waits.

use std::time::{Duration, Instant};

use maint_tests::{Cluster, Team, deployment};
use serde_json::{Value, json};

use super::{Samples, Target, report};

const ROUNDS: u32 = 7;
const WAITS: Duration = Duration::from_secs(90);
const SERVICES: u32 = 50;

/// Four objects for each service, all of which differ between versions.
fn files(services: u32, version: u32) -> String {
    let service = |number: u32| {
        let name = format!("app-{number}");
        let object = |kind: &str, field: &str, content: Value| {
            let metadata = json!({"name": name});
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: content})
        };
        [
            deployment(&name, &json!({"image": format!("app:{version}")})),
            object("Service", "spec", json!({"ports": [{"port": 80, "targetPort": 8000 + version}]})),
            object("ConfigMap", "data", json!({"version": version.to_string()})),
            object("Secret", "stringData", json!({"token": version.to_string()})),
        ]
    };
    (0..services).flat_map(service).map(|object| format!("---\n{object}\n")).collect()
}

pub fn run(cluster: &Cluster) {
    let team = Team::on(cluster, "audited");
    let shell = cluster.shell_of("alice");
    let timed = |arguments: &str, version: u32| {
        let (input, began) = (files(SERVICES, version), Instant::now());
        let output = team.kubectl(&shell, arguments, input).ok();
        (began.elapsed().as_secs_f64(), output)
    };
    timed("apply --server-side -f -", 0);
    team.open_with(&json!({}));
    let at_once = |round: u32| {
        let (theirs, _) = timed("apply --server-side -f -", 100 + round);
        let (ours, outcome) = timed("maint apply -f - -o json", 200 + round);
        let run = serde_json::from_str::<Value>(&outcome).expect("JSON")["run"].take();
        let run = run.as_str().expect("a run");
        // No controller rolls anything out here, and following must not slow kubectl's next round.
        team.alice(&format!("maint run cancel {run} --abandon")).ok();
        (ours, theirs)
    };
    let (ours, theirs): (Vec<f64>, Vec<f64>) = (1..=ROUNDS).map(at_once).unzip();
    let (ours, theirs) = (Samples(ours), Samples(theirs));
    report("`maint apply` of 200 objects in an open window, s", ours.clone(), Target::None);
    report("`maint apply` at once / `kubectl apply --server-side`", ours.over(&theirs), Target::AtMost(1.5));
    team.close();
    let round = |version: u32| {
        let (theirs, _) = timed("apply --server-side --dry-run=server -f -", version);
        let (ours, outcome) = timed("maint apply -f - -o json", version);
        let outcome: Value = serde_json::from_str(&outcome).expect("JSON");
        // The controller's own dry run must not slow kubectl's next one.
        team.await_rehearsed(outcome["run"].as_str().expect("a run"));
        (ours, theirs)
    };
    let (ours, theirs): (Vec<f64>, Vec<f64>) = (1..=ROUNDS).map(round).unzip();
    let (ours, theirs) = (Samples(ours), Samples(theirs));
    report("`maint apply` queueing 200 objects, s", ours.clone(), Target::None);
    report("`kubectl apply --server-side --dry-run=server`, s", theirs.clone(), Target::None);
    report("`maint apply` / kubectl's dry run", ours.over(&theirs), Target::AtMost(2.0));

    let queued = team.kubectl(&shell, "maint apply -f - -o json", files(125, 300)).json();
    team.await_rehearsed(queued["run"].as_str().expect("a run"));
    let is_read = |entry: &&Value| entry["verb"] == "get" && entry["objectRef"]["namespace"] == "audited";
    let reads = || cluster.audit(maint_core::names::CONTROLLER_USER).iter().filter(is_read).count();
    let before = reads();
    std::thread::sleep(WAITS);
    let rate = (reads() - before) as f64 / WAITS.as_secs_f64();
    report("reads a second for a waiting release of 500 objects", rate, Target::AtMost(5.0));
}
