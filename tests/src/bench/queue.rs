//! Long queues: a burst, the time to fill and to drain them, memory, and `status`.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use maint_core::policy::registration::TIMEOUT_SECONDS;
use maint_tests::{Cluster, Team, eventually_within};
use serde_json::{Value, json};

use super::{
    Samples, Target, in_parallel, report, report_memory,
    requests::{reached, requests},
    writes::{create_paused, set_image},
};

const CLIENTS: usize = 50;
const PER_NAMESPACE: usize = 500;
const PATIENCE: Duration = Duration::from_secs(1800);

fn window(cluster: &Cluster, schedule: Value) {
    let (matches, queue) = (
        json!({"namespaceSelector": {"matchLabels": {"queue": "yes"}}}),
        json!({"minInterval": "0s", "maxConcurrent": 10}),
    );
    cluster.set_window(
        "queue",
        &maint_tests::merged(json!({"match": matches, "queue": queue}), &json!({"schedule": schedule})),
    );
}

/// What `work` gives, and what it costs: the controller's processor time, the API server's, and requests.
fn with_cost<T>(cluster: &Cluster, work: impl FnOnce() -> T) -> (T, [f64; 3]) {
    let so_far = || [cluster.webhooks()[0].process.ticks(), cluster.api_server_ticks(), requests(cluster)];
    let (before, result, after) = (so_far(), work(), so_far());
    (result, std::array::from_fn(|at| after[at] - before[at]))
}

/// Queues a change for every Deployment of `teams`. Gives the seconds that took, and the slowest answer.
fn enqueue(teams: &[Team], tag: usize) -> (f64, f64) {
    let (cluster, began) = (teams[0].cluster, Instant::now());
    let answers = in_parallel(teams.len() * PER_NAMESPACE, CLIENTS, |number| {
        let (team, sent) = (&teams[number / PER_NAMESPACE], Instant::now());
        let message = set_image(team, &format!("d{}", number % PER_NAMESPACE), tag).expect_err("a denial");
        let run = message.split_once("queued as run ").and_then(|(_, rest)| rest.split_once('.')).expect(&message).0;
        (format!("{}/{run}", team.name), sent.elapsed().as_secs_f64())
    });
    let took = began.elapsed().as_secs_f64();
    let key =
        |run: &Value| ["namespace", "name"].map(|field| run["metadata"][field].as_str().unwrap_or_default()).join("/");
    let queued = || cluster.api.list(&format!("{}/maintenanceruns?fieldSelector=status.state%3DQueued", Cluster::API));
    let runs = eventually_within(PATIENCE, "every dry run", || {
        // Listing them all is costly, so it is not done often.
        std::thread::sleep(Duration::from_secs(teams.len() as u64));
        Some(queued()).filter(|runs| runs.iter().all(|run| run["status"]["rehearsed"] == run["metadata"]["generation"]))
    });
    assert_eq!(runs.iter().map(key).collect::<HashSet<_>>(), answers.iter().map(|(run, _)| run.clone()).collect());
    (took, answers.iter().map(|(_, seconds)| *seconds).fold(0.0, f64::max))
}

fn drain(cluster: &Cluster, count: usize) -> f64 {
    let (before, began) = (reached(cluster, "Succeeded"), Instant::now());
    window(cluster, Value::Null);
    eventually_within(PATIENCE, "the queue to drain", || {
        std::thread::sleep(Duration::from_millis(count as u64 / 5));
        (reached(cluster, "Succeeded") >= before + count).then_some(())
    });
    let took = began.elapsed().as_secs_f64();
    window(cluster, Team::later());
    took
}

pub fn run(cluster: &Cluster) {
    let teams: Vec<Team> = (0..10).map(|number| Team::on(cluster, &format!("queue-{number}"))).collect();
    for team in &teams {
        team.admin(&format!("label namespace {} queue=yes", team.name)).ok();
        in_parallel(PER_NAMESPACE, 4, |number| create_paused(team, &format!("d{number}")));
    }
    report_memory(cluster, "with no window");
    in_parallel(5000, 4, |number| {
        drop(cluster.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": format!("other-{number}")}})))
    });
    report_memory(cluster, "with 5,000 namespaces");
    for name in (1..1000).map(|number| format!("other-{number}")) {
        cluster.store_window(&name, &json!({"schedule": Team::later(), "match": {"namespaces": [name]}}));
    }
    window(cluster, Team::later());
    (1..1000).for_each(|number| cluster.await_enforced(&format!("other-{number}")));

    report_memory(cluster, "with 1,000 windows too");
    let ((small_fill, slowest), small_fill_cost) = with_cost(cluster, || enqueue(&teams[..1], 1));
    report(
        "slowest answer in a burst of 500 from 50 clients, all queued, s",
        slowest,
        Target::AtMost(TIMEOUT_SECONDS.into()),
    );
    let (small_drain, small_drain_cost) = with_cost(cluster, || drain(cluster, PER_NAMESPACE));
    teams[0].cluster.api.must("DELETE", &teams[0].path(Cluster::API, "maintenanceruns"), &Value::Null);
    let ((large_fill, _), large_fill_cost) = with_cost(cluster, || enqueue(&teams, 2));

    let seconds = |line: &str| {
        let began = Instant::now();
        cluster.shell.run(line).ok();
        began.elapsed().as_secs_f64()
    };
    let (status, get): (Vec<f64>, Vec<f64>) =
        (0..7).map(|_| (seconds("kubectl maint status"), seconds("kubectl get mrun -A"))).unzip();
    report("`status` with 5,000 queued runs and 1,000 windows, s", Samples(status.clone()), Target::None);
    report("`kubectl get mrun -A`, s", Samples(get.clone()), Target::None);
    report("`status` / `kubectl get`", Samples(status).over(&Samples(get)), Target::AtMost(1.5));
    report_memory(cluster, "with 5,000 queued runs too");
    let memory = cluster.webhooks()[0].process.peak_memory();
    report("peak memory with 1,000 windows, 5,000 namespaces and 5,000 queued runs, MiB", memory, Target::AtMost(54.0));

    let (large_drain, large_drain_cost) = with_cost(cluster, || drain(cluster, PER_NAMESPACE * teams.len()));
    for (doing, small, large) in [("enqueue", small_fill, large_fill), ("drain", small_drain, large_drain)] {
        report(&format!("time to {doing} 500 runs, s"), small, Target::None);
        report(&format!("time to {doing} 5,000 runs, s"), large, Target::None);
        report(&format!("time to {doing} 5,000 / 500"), large / small, Target::None);
    }
    let costs = [
        ("our processor time", Target::AtMost(11.0)),
        ("the API server's processor time", Target::None),
        ("requests", Target::AtMost(11.0)),
    ];
    for (at, (cost, target)) in costs.into_iter().enumerate() {
        let growth = (large_fill_cost[at] + large_drain_cost[at]) / (small_fill_cost[at] + small_drain_cost[at]);
        report(&format!("{cost} to enqueue and drain 5,000 runs / 500"), growth, target);
    }
}
