//! What a queued change costs the API server: in requests, by its own count, and in time beside a direct change.

use std::time::{Duration, Instant};

use maint_tests::{Cluster, Team, deployment, eventually, eventually_within};
use serde_json::{Value, json};

use super::{
    Samples, Target, in_parallel, report,
    writes::{create_paused, set_image},
};

const COUNTED: usize = 30;
const DRAINED: usize = 500;
const ROUNDS: usize = 3;
/// By then a run's Events, its history and its window's status are written.
const SETTLES_WITHIN: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(120);

/// The API server's counts of requests for targets, Events and our kinds, with their labels.
fn counts(cluster: &Cluster) -> Vec<(String, f64)> {
    let kinds = ["resource=\"deployments\"", "resource=\"events\"", "group=\"kubemaint.dev\""];
    let page = cluster.api.get("/metrics");
    let lines = page
        .as_str()
        .expect("metrics")
        .lines()
        .filter_map(|line| line.strip_prefix("apiserver_request_total{")?.rsplit_once(' '));
    let ours = lines.filter(|(labels, _)| kinds.iter().any(|kind| labels.contains(kind)));
    ours.map(|(labels, value)| (labels.to_owned(), value.parse().expect("a number"))).collect()
}

/// The requests so far. Lists and the watches of our own kinds are left out: only the benchmark and the index make them.
/// So are probes, which go by the clock and have a figure of their own.
pub fn requests(cluster: &Cluster) -> f64 {
    let is_probe =
        |labels: &str| ["dry_run=\"All\"", "resource=\"maintenanceruns\""].iter().all(|it| labels.contains(it));
    let is_counted = |labels: &str| {
        !is_probe(labels)
            && !labels.contains("verb=\"LIST\"")
            && (!labels.contains("verb=\"WATCH\"") || labels.contains("deployments"))
    };
    counts(cluster).iter().filter(|(labels, _)| is_counted(labels)).map(|(_, n)| n).sum()
}

/// How many runs have reached `state`.
pub fn reached(cluster: &Cluster, state: &str) -> usize {
    cluster.webhooks()[0].metric(&format!("maint_runs_total{{state=\"{state}\"}}")) as usize
}

fn await_succeeded(cluster: &Cluster, count: usize) {
    eventually_within(PATIENCE, "the queue to drain", || {
        std::thread::sleep(Duration::from_millis(50));
        (reached(cluster, "Succeeded") >= count).then_some(())
    });
}

fn await_dry_runs(team: &Team) {
    eventually_within(PATIENCE, "every dry run", || {
        let is_ready = |run: &Value| run["status"]["rehearsed"] == run["metadata"]["generation"];
        team.runs().iter().all(is_ready).then(|| std::thread::sleep(SETTLES_WITHIN))
    });
}

/// For each of `count` changes, which are sent one after the other.
fn requests_per_change(cluster: &Cluster, count: usize) -> f64 {
    let team = Team::on(cluster, &format!("counted-{count}"));
    (0..count).for_each(|number| create_paused(&team, &format!("d{number}")));
    team.close();
    std::thread::sleep(SETTLES_WITHIN);
    let (before, succeeded) = (requests(cluster), reached(cluster, "Succeeded"));
    (0..count).for_each(|number| drop(set_image(&team, &format!("d{number}"), 1).expect_err("a denial")));
    await_dry_runs(&team);
    cluster.store_window(&team.name, &team.spec(&json!({})));
    await_succeeded(cluster, succeeded + count);
    std::thread::sleep(SETTLES_WITHIN);
    // Less the authors' own requests, and the one that opened the window.
    (requests(cluster) - before - count as f64 - 1.0) / count as f64
}

/// With no controllers, the rollout stands still.
fn requests_while_following(cluster: &Cluster) -> f64 {
    let team = Team::on(cluster, "followed");
    cluster.api.must("POST", &team.path("/apis/apps/v1", "deployments"), &deployment("web", &json!({})));
    team.close();
    set_image(&team, "web", 1).expect_err("a denial");
    team.open();
    let run = team.runs()[0]["metadata"]["name"].as_str().expect("a run").to_owned();
    team.await_run(&run, "Running");
    std::thread::sleep(SETTLES_WITHIN);
    let before = requests(cluster);
    std::thread::sleep(Duration::from_secs(30));
    let made = requests(cluster) - before;
    let done = json!({"observedGeneration": 99, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    cluster.api.must("PATCH", &team.path("/apis/apps/v1", "deployments/web/status"), &json!({"status": done}));
    team.await_run(&run, "Succeeded");
    made
}

/// The seconds that it takes to drain a queue, and to send its patches through the open window instead.
fn drain_and_direct(team: &Team, at_once: usize, tag: usize) -> (f64, f64) {
    let (cluster, pacing) = (team.cluster, json!({"queue": {"maxConcurrent": at_once}}));
    let send = |clients, tag| in_parallel(DRAINED, clients, |number| set_image(team, &format!("d{number}"), tag));
    team.close_with(&pacing);
    assert!(send(10, tag).iter().all(|answer| answer.as_ref().is_err_and(|why| why.contains("queued as run"))));
    await_dry_runs(team);
    let (succeeded, began) = (reached(cluster, "Succeeded"), Instant::now());
    team.open_with(&pacing);
    await_succeeded(cluster, succeeded + DRAINED);
    let drained = began.elapsed().as_secs_f64();
    cluster.api.must("DELETE", &team.path(Cluster::API, "maintenanceruns"), &Value::Null);
    eventually("the runs to go", || team.runs().is_empty().then(|| std::thread::sleep(SETTLES_WITHIN)));
    let began = Instant::now();
    assert!(send(at_once, tag + 1).iter().all(Result::is_ok));
    (drained, began.elapsed().as_secs_f64())
}

pub fn run(cluster: &Cluster) {
    report(
        "requests for a queued change, in a queue of 30",
        requests_per_change(cluster, COUNTED),
        Target::AtMost(12.0),
    );
    report("requests for a queued change that is alone", requests_per_change(cluster, 1), Target::AtMost(20.0));
    report("requests in 30 s of a rollout that stands still", requests_while_following(cluster), Target::AtMost(0.0));

    let team = Team::on(cluster, "drained");
    in_parallel(DRAINED, 4, |number| create_paused(&team, &format!("d{number}")));
    for at_once in [1, 10] {
        let rounds = (0..ROUNDS).map(|round| drain_and_direct(&team, at_once, at_once * 100 + round * 2));
        let (drained, direct): (Vec<f64>, Vec<f64>) = rounds.unzip();
        let (drained, direct) = (Samples(drained), Samples(direct));
        report(&format!("draining 500 runs, {at_once} at a time, s"), drained.clone(), Target::None);
        report(&format!("sending the 500 patches, {at_once} at a time, s"), direct.clone(), Target::None);
        report(&format!("draining / sending, {at_once} at a time"), drained.over(&direct), Target::AtMost(5.0));
    }
}
