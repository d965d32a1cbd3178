//! Promise 10 for a GitOps controller: whenever it is at rest, the namespace holds one whole commit.
//!
//! `MAINT_SEQUENCES=0..20` picks other sequences.

use std::{
    collections::BTreeSet,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use maint_tests::{Cluster, Team, deployment, eventually, holds_for, merged};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    controllers::{Controllers, Running},
    syncs::Kind,
};

const STEPS: usize = 10;
const AT_ONCE: u64 = 4;

/// One Application, Kustomization or HelmRelease, which has the name of the namespace that it deploys to.
pub struct Deployer(pub Controllers);

impl Deployer {
    pub fn new(team: &Team, kind: Kind, changes: &Value) -> Self {
        let tool = Controllers::shared(kind, &team.name);
        tool.commit(&team.name, &objects(&team.name, 1));
        let object = kind.manifest(&team.name, &team.name, &tool.repository(&team.name));
        team.cluster.api.must("POST", &kind.path(""), &merged(object, changes));
        let deployer = Self(tool);
        eventually("the first version", || deployer.rest().filter(|_| versions(team) == [1; 4]));
        deployer
    }

    pub fn path(&self) -> String {
        self.0.kind.path(&self.0.case)
    }

    pub fn live(&self) -> Value {
        self.0.live(&self.0.case)
    }

    /// Makes these objects the newest commit, and tells the controller, as a Git host would.
    pub fn push(&self, objects: &[Value]) {
        let Self(tool) = self;
        // A reconciliation that follows another at once can read an old inventory from its cache, and then never asks to
        // prune what the first has made. That has nothing to do with a window.
        if tool.kind == Kind::Kustomization {
            eventually("Flux to rest", || {
                let before = self.rest()?;
                thread::sleep(Duration::from_millis(300));
                (self.rest()? == before).then_some(())
            });
        }
        tool.commit(&tool.case, objects);
        tool.announce(&tool.case);
    }

    /// The resourceVersion of the controller's own object, if it has seen the newest commit and is doing nothing.
    pub fn rest(&self) -> Option<String> {
        let live = self.live();
        // A failure leaves Reconciling in place, with a reason of its own.
        let is_busy = |one: &Value| {
            one["status"] == "Unknown" || (one["type"] == "Reconciling" && one["reason"] != "ProgressingWithRetry")
        };
        let has_ended = match self.0.kind {
            Kind::Application => live["operation"].is_null() && live["status"]["operationState"]["phase"] != "Running",
            _ => {
                live["status"]["lastAttemptedRevision"] == self.0.revision(&self.0.case)
                    && !live["status"]["conditions"].as_array()?.iter().any(is_busy)
            }
        };
        live["metadata"]["resourceVersion"].as_str().filter(|_| has_ended).map(str::to_owned)
    }
}

/// A team in the tool's cluster, with version 1 and no window.
pub fn deployed(name: &str, kind: Kind, changes: &Value) -> (Team<'static>, Deployer) {
    let team = Team::on(Running::shared(kind).cluster, name);
    let deployer = Deployer::new(&team, kind, changes);
    (team, deployer)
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

/// The version of each live object.
pub fn versions(team: &Team) -> Vec<u32> {
    let maps = team.cluster.api.list(&team.path("/api/v1", "configmaps"));
    let maps = maps.iter().filter_map(|map| map["data"]["version"].as_str()?.parse().ok());
    maps.chain(["web", "worker"].iter().filter_map(|name| team.image(name).strip_prefix("app:")?.parse().ok()))
        .collect()
}

/// The version that is live, if the controller is at rest. Fails if it has left a mixture.
#[track_caller]
pub fn whole_version(team: &Team, deployer: &Deployer) -> Option<u32> {
    let (before, live) = (deployer.rest()?, versions(team));
    (deployer.rest()? == before).then_some(())?;
    assert!(live.len() == 4 && BTreeSet::from_iter(&live).len() == 1, "{} is at rest with {live:?}", team.name);
    Some(live[0])
}

#[track_caller]
pub fn await_version(team: &Team, deployer: &Deployer, version: u32) {
    eventually(&format!("version {version} in {}", team.name), || {
        whole_version(team, deployer).filter(|live| *live == version)
    });
}

/// Waits until the window holds the tool, and gives its run's name.
#[track_caller]
pub fn await_queued(team: &Team) -> String {
    eventually("a queued run", || {
        let run = team.runs().into_iter().find(|run| run["status"]["state"] == "Queued")?;
        Some(run["metadata"]["name"].as_str()?.to_owned())
    })
}

fn seeds() -> Range<u64> {
    let text = std::env::var("MAINT_SEQUENCES").unwrap_or("0..4".into());
    let (first, end) = text.split_once("..").expect("MAINT_SEQUENCES is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Plays each sequence in a namespace of its own. The `variants` of the tool's object take turns.
pub fn play_all(kind: Kind, variants: &[Value]) {
    let play_some = |lane| {
        for seed in seeds().filter(|seed| seed % AT_ONCE == lane) {
            let (team, deployer) =
                deployed(&format!("{}-{seed}", kind.word()), kind, &variants[seed as usize % variants.len()]);
            play(&team, &deployer, seed);
        }
    };
    thread::scope(|scope| (0..AT_ONCE).for_each(|lane| drop(scope.spawn(move || play_some(lane)))));
}

fn play(team: &Team, deployer: &Deployer, seed: u64) {
    let mut dice = StdRng::seed_from_u64(seed);
    let pushed = |history: &[u32]| deployer.push(&objects(&team.name, history[history.len() - 1]));
    let (mut history, mut steps, mut slowest) = (vec![1], Vec::new(), Duration::ZERO);
    let (mut is_closed, mut is_frozen, mut is_overridden) = (false, false, false);
    let queue = json!({"queue": {"paceDirectChanges": seed % 4 == 3}});
    let own = format!("{}/{} -n {}", deployer.0.kind.word(), team.name, deployer.0.kind.home());
    let set_window = |is_closed: bool, is_frozen: bool| {
        let freezes = is_frozen.then(|| json!([{"from": "2020-01-01", "reason": "incident"}]));
        let times = json!({"schedule": is_closed.then(Team::later), "freezes": freezes});
        team.open_with(&merged(queue.clone(), &times));
    };
    let mut await_newest = |history: &[u32]| {
        let opened = Instant::now();
        await_version(team, deployer, history[history.len() - 1]);
        slowest = slowest.max(opened.elapsed());
    };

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
            _ if is_overridden => {
                drop(team.cluster.shell.run(&format!("kubectl maint override {own} --for 1h --reason test")).ok())
            }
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
