//! Two replicas that are killed at random while a queue drains, judged from the API server's audit log. Authors race,
//! another webhook fails and stalls, and one replica's clock is five seconds ahead.
//!
//! `MAINT_CHAOS_RUNS` and `MAINT_CHAOS_SEED` choose a longer or another run.

use std::{
    collections::{HashMap, HashSet},
    sync::Mutex,
    time::{Duration, Instant},
};

use chrono::{TimeDelta, Utc};
use maint_core::time::Time;
use maint_tests::{Cluster, Neighbour, Reply, Setup, Team, Webhook, eventually, eventually_within};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    guards::{WIDGETS, widget, widgets},
    replays::races::{authors, last_in_line, race},
    story::time,
};

const FLAGS: &str = "--lease-duration 3s";
const INTERVAL: TimeDelta = TimeDelta::milliseconds(200);
const CONCURRENT: usize = 2;
const OPEN: TimeDelta = TimeDelta::seconds(7);
const PERIOD: TimeDelta = TimeDelta::seconds(9);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// Makes the API server refuse to record the start of a run whose target is a label of the namespace. That holds a
/// leader between its write and the record for as long as it takes to kill it.
fn trap_starts(cluster: &Cluster) {
    let rule = json!({
        "apiGroups": ["kubemaint.dev"],
        "apiVersions": ["*"],
        "resources": ["maintenanceruns/status"],
        "operations": ["UPDATE"],
    });
    let free = "!has(object.status.startedAt) || !(object.spec.target.name in namespaceObject.metadata.labels)";
    let policy = json!({
        "metadata": {"name": "trap"},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": free}]},
    });
    cluster.api.must("POST", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", &policy);
    let binding = json!({"metadata": {"name": "trap"}, "spec": {"policyName": "trap", "validationActions": ["Deny"]}});
    cluster.api.must("POST", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings", &binding);
}

fn kill_one(cluster: &Cluster, leader: bool) {
    let mut webhooks = cluster.webhooks();
    let victim = webhooks.iter().position(|webhook| webhook.leads() == leader).unwrap_or(0);
    let is_ahead = webhooks.remove(victim).is_clock_shifted;
    webhooks.push(if is_ahead { Webhook::spawn_ahead(cluster, FLAGS, 5) } else { Webhook::spawn(cluster, FLAGS) });
}

#[test]
fn each_change_is_applied_once_in_a_window_and_within_the_limits_however_replicas_die() {
    let (count, seed) = (setting("MAINT_CHAOS_RUNS", 30) as usize, setting("MAINT_CHAOS_SEED", 1));
    let mut dice = StdRng::seed_from_u64(seed);
    let cluster = Cluster::bare("chaos", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    trap_starts(&cluster);
    cluster.webhooks().push(Webhook::spawn_ahead(&cluster, FLAGS, 5).await_ready());
    cluster.add_webhook(FLAGS);
    assert!((cluster.webhooks()[0].metric("maint_clock_offset_milliseconds") + 5000.0).abs() <= 1000.0);
    widgets(&cluster);
    let team = Team::on(&cluster, "shop");
    let rule = json!({
        "group": "test.kubemaint.dev",
        "resource": "widgets",
        "fields": ["spec.version"],
        "done": {"condition": "Ready"},
    });
    let spec = json!({"match": {"resources": [rule]}, "queue": {"minInterval": "200ms", "maxConcurrent": CONCURRENT}});
    team.close_with(&spec);
    let (authors, path) = (authors(&team, 3), team.path(WIDGETS, "widgets"));
    let race_for = |number| {
        cluster.api.must("POST", &path, &widget(&format!("w{number}"), &json!({"version": "1"})));
        authors[last_in_line(&race(&cluster, &format!("{path}/w{number}"), &authors))].clone()
    };
    let winners: Vec<String> = (0..count).map(race_for).collect();
    // It hits the first write of every seventh run.
    let spared = Mutex::new(HashSet::new());
    let _neighbour = Neighbour::start(&team, 1, move |request| {
        let number: usize = request["name"].as_str().unwrap()[1..].parse().unwrap();
        let is_write = request["dryRun"] != true && request["object"]["spec"] != request["oldObject"]["spec"];
        match is_write && number % 7 == 3 && spared.lock().unwrap().insert(number) {
            false => Reply::Allow,
            true if number.is_multiple_of(2) => Reply::Stall,
            true => Reply::Fail,
        }
    });
    let mut trapped: Vec<String> =
        (0..count / 10).map(|tenth| format!("w{}", tenth * 10 + dice.random_range(0..10))).collect();
    let label = |name: &str, value: Value| {
        cluster.api.must("PATCH", "/api/v1/namespaces/shop", &json!({"metadata": {"labels": {name: value}}}))
    };
    trapped.iter().for_each(|name| drop(label(name, json!("trapped"))));

    let first = Utc::now() + TimeDelta::seconds(1);
    let spans: Value =
        (0..190).map(|n| json!({"from": first + PERIOD * n, "until": first + PERIOD * n + OPEN})).collect();
    team.open_with(&maint_tests::merged(spec, &json!({"schedule": spans})));

    // This loop is the widgets' operator, and the killer.
    let (mut ready_at, mut next_kill, mut kills) = (HashMap::new(), Instant::now() + Duration::from_secs(2), 0);
    eventually_within(Duration::from_secs(120 + 6 * count as u64), "the queue to drain", || {
        let live = cluster.api.list(&path);
        let updating = live.iter().filter(|widget| widget["spec"]["version"] != "1" && widget["status"].is_null());
        for name in updating.map(|widget| widget["metadata"]["name"].as_str().unwrap().to_owned()) {
            if let Some(index) = trapped.iter().position(|victim| *victim == name) {
                kill_one(&cluster, true);
                label(&trapped.remove(index), Value::Null);
                (next_kill, kills) = (next_kill + Duration::from_secs(4), kills + 1);
            }
            let due = *ready_at
                .entry(name.clone())
                .or_insert_with(|| Instant::now() + Duration::from_millis(dice.random_range(0..700)));
            if Instant::now() >= due {
                let ready =
                    json!({"status": {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 2}]}});
                cluster.api.must("PATCH", &format!("{path}/{name}/status"), &ready);
            }
        }
        if Instant::now() >= next_kill {
            kill_one(&cluster, dice.random_bool(0.7));
            (next_kill, kills) = (Instant::now() + Duration::from_millis(dice.random_range(2000..10_000)), kills + 1);
        }
        live.iter().all(|widget| !widget["status"].is_null()).then_some(())
    });
    let runs = eventually("the runs to end", || {
        Some(team.runs()).filter(|runs| runs.iter().all(|run| run["status"]["outcome"].is_string()))
    });
    let ended = |outcome: &str| runs.iter().filter(|run| run["status"]["outcome"] == outcome).count();
    assert_eq!((ended("Succeeded"), ended("Superseded")), (count, runs.len() - count), "{runs:#?}");
    assert!(cluster.api.list(&path).iter().all(|widget| widget["metadata"]["generation"] == 2));
    assert!(
        !cluster.audit("ValidatingAdmissionPolicy 'trap'").is_empty(),
        "no leader was caught between write and record"
    );
    judge(&cluster, &winners, first);
    println!("{count} runs, seed {seed}, {kills} kills, drained in {}s", (Utc::now() - first).num_seconds());
}

fn judge(cluster: &Cluster, winners: &[String], first_opening: Time) {
    let log = cluster.audit("/namespaces/shop/widgets/");
    let of = |name: &str| log.iter().filter(|entry| entry["objectRef"]["name"] == name).collect::<Vec<_>>();
    let rollouts = winners.iter().enumerate().map(|(number, winner)| {
        let entries = of(&format!("w{number}"));
        let is_write = |entry: &&&Value| {
            entry["requestObject"]["spec"]["version"].is_string()
                && entry["impersonatedUser"].is_object()
                && !entry["requestURI"].as_str().unwrap().contains("dryRun")
        };
        let writes = |code: fn(u64) -> bool| {
            entries.iter().filter(is_write).filter(move |entry| code(entry["responseStatus"]["code"].as_u64().unwrap()))
        };
        assert!(writes(|code| code == 200).count() <= 1, "w{number} was written twice");
        // A write whose client was killed can land and still be logged as an error.
        let write = writes(|code| code == 200).chain(writes(|code| code >= 500).rev()).next().expect("a write");
        assert_eq!(write["impersonatedUser"]["username"], format!("system:serviceaccount:shop:{winner}"));
        assert_eq!(write["requestObject"]["spec"]["version"], *winner);
        let ready =
            entries.iter().find(|entry| entry["objectRef"]["subresource"] == "status").expect("the operator's write");
        // A run whose write has failed lets the others by, so the order is that of the first tries.
        let tried = writes(|_| true).map(|entry| time(&entry["requestReceivedTimestamp"])).min().unwrap();
        (tried, (time(&write["requestReceivedTimestamp"]), time(&ready["requestReceivedTimestamp"])))
    });
    let (tries, mut rollouts): (Vec<Time>, Vec<(Time, Time)>) = rollouts.unzip();
    assert!(tries.is_sorted(), "runs were tried out of order: {tries:#?}");
    rollouts.sort();
    for (index, (start, _)) in rollouts.iter().enumerate() {
        let into_period = (*start - first_opening).num_milliseconds() % PERIOD.num_milliseconds();
        assert!((0..OPEN.num_milliseconds()).contains(&into_period), "start {index} was written outside the window");
        assert!(index == 0 || *start - rollouts[index - 1].0 >= INTERVAL, "start {index} broke the interval");
        assert!(
            rollouts[..index].iter().filter(|(_, ready)| ready > start).count() < CONCURRENT,
            "start {index} had no slot"
        );
    }
}

#[test]
fn releases_that_share_objects_are_each_written_once_and_in_order_however_replicas_die() {
    let (count, seed) = (setting("MAINT_CHAOS_RUNS", 30) as usize / 5, setting("MAINT_CHAOS_SEED", 1));
    let mut dice = StdRng::seed_from_u64(seed);
    let cluster = Cluster::bare("chaos-releases", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    (0..2).for_each(|_| cluster.add_webhook(FLAGS));
    widgets(&cluster);
    let team = Team::on(&cluster, "shop");
    // Every release has one ConfigMap that none changes, and one of which each changes a key of its own.
    let files = |number: usize, version: &str| {
        let map = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        let keys = (0..count).map(|key| (format!("r{key}"), json!(if key == number { version } else { "1" })));
        let mut items = vec![map("unchanged", json!({"a": "1"})), map("shared", keys.collect())];
        items.extend((0..30).map(|own| map(&format!("r{number}-{own}"), json!({"version": version}))));
        items.push(widget(&format!("w{number}"), &json!({"version": version})));
        json!({"apiVersion": "v1", "kind": "List", "items": items})
    };
    let send =
        |number, version| team.feed("alice", &format!("maint apply --name r{number} -f -"), &files(number, version));
    (0..count).for_each(|number| drop(send(number, "1").ok()));
    let rule = json!({"group": "test.kubemaint.dev", "resource": "widgets", "fields": ["spec.version"]});
    team.close_with(&json!({"match": {"resources": [rule]}, "queue": {"maxConcurrent": CONCURRENT}}));
    (0..count).for_each(|number| drop(send(number, "2").ok()));
    let queued = team.runs().into_iter().filter(|run| run["spec"]["release"]["atOnce"] != true);
    queued.for_each(|run| team.await_rehearsed(run["metadata"]["name"].as_str().unwrap()));

    // The leader dies once in each release, when an object that the dice pick has been written.
    team.open();
    for number in 0..count {
        let path = team.path("/api/v1", &format!("configmaps/r{number}-{}", dice.random_range(0..20)));
        eventually("the next release", || (cluster.api.get(&path)["data"]["version"] == "2").then_some(()));
        kill_one(&cluster, true);
    }
    team.runs().iter().for_each(|run| drop(team.await_run(run["metadata"]["name"].as_str().unwrap(), "Succeeded")));
    let maps = cluster.api.list(&team.path("/api/v1", "configmaps"));
    let version = |object: &Value| object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    let mut last = 0;
    for number in 0..count {
        let own =
            maps.iter().filter(|map| map["metadata"]["name"].as_str().unwrap().starts_with(&format!("r{number}-")));
        let widget = cluster.api.get(&team.path(WIDGETS, &format!("widgets/w{number}")));
        assert!(
            own.clone().all(|map| map["data"]["version"] == "2" && (last..version(&widget)).contains(&version(map)))
        );
        assert_eq!(
            (own.count(), &widget["spec"]["version"], &widget["metadata"]["generation"]),
            (30, &json!("2"), &json!(2))
        );
        assert_eq!(cluster.api.get(&team.path("/api/v1", "configmaps/shared"))["data"][format!("r{number}")], "2");
        last = version(&widget);
    }
    let mut written = HashSet::new();
    for entry in cluster.audit("/namespaces/shop/configmaps/r").iter().filter(|it| it["impersonatedUser"].is_object()) {
        let is_real = entry["verb"] == "patch" && !entry["requestURI"].as_str().unwrap().contains("dryRun");
        let name = entry["objectRef"]["name"].as_str().unwrap().to_owned();
        assert!(!is_real || entry["responseStatus"]["code"] != 200 || written.insert(name), "written twice: {entry}");
    }
    assert!(written.len() >= count * 29, "only {} writes were logged", written.len());
}
