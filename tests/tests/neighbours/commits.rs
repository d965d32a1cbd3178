//! Promise 10 for a GitOps controller: whenever it is at rest, the namespace holds one whole commit.
//!
//! `MAINT_SEQUENCES=0..20` picks other sequences.

use std::{
    collections::BTreeSet,
    fs,
    ops::Range,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use maint_tests::{Cluster, Team, deployment, eventually, holds_for, merged};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

const STEPS: usize = 10;
const AT_ONCE: u64 = 4;

/// One Application, Kustomization or HelmRelease, which deploys to its team's namespace.
pub trait Deployer {
    /// Makes these objects the newest commit, and tells the controller, as a Git host would.
    fn push(&self, objects: &[Value]);

    /// The resourceVersion of the controller's own object, if it has seen the newest commit and is doing nothing.
    fn rest(&self) -> Option<String>;
}

pub fn presets() -> Value {
    json!({"match": {"presets": ["workloads", "kubectl-apply", "helm", "argo-cd", "flux"]}})
}

/// One version of a service. A ConfigMap has the version in its name, so every commit creates and prunes too.
pub fn objects(namespace: &str, version: u32) -> Vec<Value> {
    let settings = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"version": version.to_string()}});
    let workload = |name| deployment(name, &json!({"image": format!("app:{version}")}));
    let later = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-wave": "1"}}});
    let all = [
        settings("settings"),
        settings(&format!("settings-{version}")),
        workload("web"),
        merged(workload("worker"), &later),
    ];
    all.map(|object| merged(object, &json!({"metadata": {"namespace": namespace}}))).into()
}

pub fn write_files(folder: &Path, objects: &[Value]) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("all.yaml"), objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>())
        .unwrap();
}

/// The version of each live object.
pub fn versions(team: &Team) -> Vec<u32> {
    let maps = team.cluster.api.list(&team.path("/api/v1", "configmaps"));
    let maps = maps.iter().filter_map(|map| map["data"]["version"].as_str()?.parse().ok());
    maps.chain(["web", "worker"].iter().filter_map(|name| team.image(name).strip_prefix("app:")?.parse().ok()))
        .collect()
}

/// The version that is live, if the controller is at rest. Fails if it has left a mixture.
#[track_caller]
pub fn whole_version(team: &Team, deployer: &impl Deployer) -> Option<u32> {
    let (before, live) = (deployer.rest()?, versions(team));
    (deployer.rest()? == before).then_some(())?;
    assert!(live.len() == 4 && BTreeSet::from_iter(&live).len() == 1, "{} is at rest with {live:?}", team.name);
    Some(live[0])
}

#[track_caller]
pub fn await_version(team: &Team, deployer: &impl Deployer, version: u32) {
    eventually(&format!("version {version} in {}", team.name), || {
        whole_version(team, deployer).filter(|live| *live == version)
    });
}

/// Deploys version 1 where there is no window yet.
pub fn begin(team: &Team, deployer: &impl Deployer) {
    deployer.push(&objects(&team.name, 1));
    eventually("the first version", || deployer.rest().filter(|_| versions(team) == [1; 4]));
}

/// Waits until the window holds the tool, and gives the Blocked run's name.
#[track_caller]
pub fn await_blocked(team: &Team) -> String {
    eventually("a Blocked run", || {
        let run = team.runs().into_iter().find(|run| run["status"]["state"] == "Blocked")?;
        Some(run["metadata"]["name"].as_str()?.to_owned())
    })
}

fn seeds() -> Range<u64> {
    let text = std::env::var("MAINT_SEQUENCES").unwrap_or("0..4".into());
    let (first, end) = text.split_once("..").expect("MAINT_SEQUENCES is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Plays each sequence in a namespace of its own.
pub fn play_all<D: Deployer>(cluster: &Cluster, name: &str, make: impl Fn(&Team, u64) -> D + Sync) {
    let play_some = |lane| {
        for seed in seeds().filter(|seed| seed % AT_ONCE == lane) {
            let team = Team::on(cluster, &format!("{name}-{seed}"));
            play(&team, &make(&team, seed), seed);
        }
    };
    thread::scope(|scope| (0..AT_ONCE).for_each(|lane| drop(scope.spawn(move || play_some(lane)))));
}

fn play(team: &Team, deployer: &impl Deployer, seed: u64) {
    let mut dice = StdRng::seed_from_u64(seed);
    let pushed = |history: &[u32]| deployer.push(&objects(&team.name, history[history.len() - 1]));
    let (mut history, mut steps, mut slowest) = (vec![1], Vec::new(), Duration::ZERO);
    let (mut is_closed, mut is_frozen, mut is_overridden) = (false, false, false);
    let queue = json!({"queue": {"paceDirectChanges": seed % 4 == 3}});
    let set_window = |is_closed: bool, is_frozen: bool| {
        let freezes = is_frozen.then(|| json!([{"from": "2020-01-01", "reason": "incident"}]));
        let times = json!({"schedule": is_closed.then(Team::later), "freezes": freezes});
        team.open_with(&merged(merged(presets(), &queue), &times));
    };
    let mut await_newest = |history: &[u32]| {
        let opened = Instant::now();
        await_version(team, deployer, history[history.len() - 1]);
        slowest = slowest.max(opened.elapsed());
    };
    begin(team, deployer);
    set_window(false, false);
    for _ in 0..STEPS {
        let was_shut = (is_closed || is_frozen) && !is_overridden;
        let step = ["commit", "commit", "commit", "revert", "schedule", "schedule", "freeze", "override"]
            [dice.random_range(0..8)];
        steps.push(step);
        match step {
            "commit" => history.push(history.len() as u32 + 1),
            "revert" => history.push(history[history.len().saturating_sub(2)]),
            "schedule" => is_closed = !is_closed,
            "freeze" => is_frozen = !is_frozen,
            _ => is_overridden = !is_overridden,
        }
        match step {
            "commit" | "revert" => pushed(&history),
            "schedule" | "freeze" => set_window(is_closed, is_frozen),
            _ if is_overridden => drop(team.admin("maint override --for 1h --reason test").ok()),
            _ => drop(team.admin("delete maintenanceoverrides --all").ok()),
        }
        let is_shut = (is_closed || is_frozen) && !is_overridden;
        if was_shut && !is_shut && dice.random_bool(0.5) {
            await_newest(&history);
        }
        // What the controller has come to rest on in a shut window stays.
        let mut resting_on = None;
        holds_for(Duration::from_millis(dice.random_range(0..2500)), "a shut window lets no commit in", || {
            whole_version(team, deployer).is_none_or(|live| !is_shut || *resting_on.get_or_insert(live) == live)
        });
    }
    set_window(false, false);
    await_newest(&history);
    team.cluster.api.must("DELETE", &format!("{}/maintenancewindows/{}", Cluster::API, team.name), &Value::Null);
    println!("{}: {}; the newest was live {slowest:.1?} after an opening at the latest", team.name, steps.join(" "));
}
