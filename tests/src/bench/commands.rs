//! The plugin's commands, each in turn with `kubectl get deploy`, on a small cluster and then on a large one.

use std::time::{Duration, Instant};

use maint_tests::{Cluster, Process, Team, deployment, eventually_within};
use rand::{
    SeedableRng,
    distr::{Alphanumeric, SampleString},
    rngs::StdRng,
};
use serde_json::{Value, json};

use super::{
    Samples, Target, in_parallel, report,
    writes::{create_paused, set_image},
};

const ROUNDS: usize = 7;
const NAMESPACES: usize = 1000;
const RUNS_IN_EACH: usize = 5;

/// RUN stands for a queued run.
const READING: [&str; 17] = [
    "status",
    "status -A",
    "run list",
    "run list -A",
    "run show RUN",
    "run diff RUN",
    "history",
    "history -A",
    "check",
    "check deploy/d0",
    "override list",
    "window list",
    "window get default",
    "calendar",
    "fsm",
    "version",
    "doctor",
];

/// ROUND makes a value differ from that of the round before.
const WRITING: [&str; 7] = [
    "freeze default --reason bench",
    "unfreeze default",
    "run hold RUN",
    "run unhold RUN",
    "override deploy/d1 --for 5s --reason bench",
    "window set default --min-interval ROUNDs",
    "apply --name web -f -",
];

fn time_commands(team: &Team, size: &str, target: impl Fn() -> Target) {
    let runs = team.runs();
    let run = runs.iter().find(|run| run["spec"]["target"]["name"] == "d0").expect("a run");
    let run = run["metadata"]["name"].as_str().expect("a name");
    let seconds = |arguments: &str, round: usize| {
        let arguments = arguments.replace("RUN", run).replace("ROUND", &round.to_string());
        let is_for_all = arguments.ends_with("-A") || arguments.contains("default");
        let scope = if is_for_all { String::new() } else { format!("-n {}", team.name) };
        let input = deployment("web", &json!({"image": format!("app:{size}-{round}")}));
        let began = Instant::now();
        let output = team.cluster.shell.feed(&format!("kubectl {arguments} {scope}"), input);
        // A closed window is an answer, and so is what `doctor` finds in a cluster without nodes.
        let may_say_no = arguments.contains("check") || arguments.contains("doctor");
        assert!(output.code <= may_say_no.into(), "{output:#?}");
        began.elapsed().as_secs_f64()
    };
    let commands: Vec<&str> = READING.into_iter().chain(WRITING).collect();
    let mut times = vec![(Samples::default(), Samples::default()); commands.len()];
    for round in 1..=ROUNDS {
        for (command, (ours, theirs)) in commands.iter().zip(&mut times) {
            theirs.0.push(seconds("get deploy", round));
            ours.0.push(seconds(&format!("maint {command}"), round));
        }
    }
    report(&format!("`kubectl get deploy`, {size} cluster, s"), times[0].1.clone(), Target::None);
    for (command, (ours, theirs)) in commands.iter().zip(&times) {
        let target = if READING.contains(command) { target() } else { Target::None };
        report(&format!("`{command}` / `kubectl get deploy`, {size} cluster"), ours.over(theirs), target);
    }
}

fn fill(team: &Team) {
    for name in (0..RUNS_IN_EACH).map(|number| format!("d{number}")) {
        create_paused(team, &name);
        assert!(set_image(team, &name, 1).is_err_and(|why| why.contains("queued as run")));
    }
}

/// A release of 100 ConfigMaps with 500 kB each, and a Deployment that the window holds.
fn memory_of_refusal(team: &Team) -> f64 {
    let mut random = StdRng::seed_from_u64(1);
    let settings = |number: usize| {
        let text = Alphanumeric.sample_string(&mut random, 500_000);
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("c{number}")}, "data": {"text": text}})
    };
    let objects: Vec<Value> = (0..100).map(settings).chain([deployment("web", &json!({"image": "large"}))]).collect();
    let file = team.cluster.folder.join("large.yaml");
    std::fs::write(&file, objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>()).expect("a file");
    let line = format!("kubectl-maint apply -n {} -f '{}'", team.name, file.display());
    let mut plugin = Process::start(&mut team.cluster.shell.command(&line), &file.with_extension("log"));
    let mut peak = 0.0;
    while let Some(memory) = plugin.peak_memory_so_far() {
        peak = memory;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(plugin.log().contains("the limit"), "{}", plugin.log());
    plugin.kill();
    peak
}

pub fn run(cluster: &Cluster) {
    let team = Team::on(cluster, "shop");
    team.feed("admin", "apply --server-side -f -", &deployment("web", &json!({}))).ok();
    cluster.set_window("default", &json!({"schedule": Team::later()}));
    fill(&team);
    time_commands(&team, "small", || Target::AtMost(1.0));
    report(
        "the plugin's memory as it refuses a release of 50 MB, MiB",
        memory_of_refusal(&team),
        Target::AtMost(150.0),
    );

    in_parallel(NAMESPACES - 1, 8, |number| {
        let name = format!("team-{number}");
        cluster.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        fill(&Team { cluster, name });
    });
    eventually_within(Duration::from_secs(900), "every dry run", || {
        std::thread::sleep(Duration::from_secs(10));
        let runs = cluster.api.list(&format!("{}/maintenanceruns?fieldSelector=status.state%3DQueued", Cluster::API));
        let is_ready = |run: &Value| run["status"]["rehearsed"] == run["metadata"]["generation"];
        (runs.len() >= NAMESPACES * RUNS_IN_EACH && runs.iter().all(is_ready)).then_some(())
    });
    time_commands(&team, "large", || Target::None);
}
