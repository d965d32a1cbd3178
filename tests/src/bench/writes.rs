//! What the product costs a cluster: time added to writes, calls and writes that it should not make, and promptness.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use axum::routing::get;
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{TimeDelta, Utc};
use maint_core::{names::CONTROLLER_USER, probe, time::Time};
use maint_tests::{Cluster, Inbox, Server, Team, deployment, eventually};
use serde_json::{Value, json};

use super::{
    Samples, Target,
    peers::{Peer, RIVAL_PATH},
    report,
};

const ROUNDS: usize = 7;
const WRITES: usize = 100;
/// Longer than any of the controller's timers.
const IDLE: Duration = Duration::from_secs(70);
const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Changes the image of a Deployment, and gives the message if that is refused.
pub fn set_image(team: &Team, name: &str, tag: usize) -> Result<(), String> {
    let patch =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": format!("nginx:{tag}")}]}}}});
    let path = team.path("/apis/apps/v1", &format!("deployments/{name}?fieldManager=kubectl-patch"));
    team.cluster.api.send("PATCH", &path, &patch).map(drop).map_err(|(_, message)| message)
}

/// Paused, so that its run is done at the write.
pub fn create_paused(team: &Team, name: &str) {
    let paused = maint_tests::merged(deployment(name, &json!({})), &json!({"spec": {"paused": true}}));
    team.cluster.api.must("POST", &team.path("/apis/apps/v1", "deployments"), &paused);
}

/// A namespace with a Deployment `web`, and labels that say who guards it and whether it is open.
fn guarded_by<'a>(cluster: &'a Cluster, guard: &str, state: &str) -> Team<'a> {
    let team = Team::on(cluster, &format!("{guard}-{state}"));
    team.admin(&format!("label namespace {} guard={guard} window={state}", team.name)).ok();
    create_paused(&team, "web");
    team
}

/// Gives each webhook with the value of the label `guard` that it selects.
fn install_peers(cluster: &Cluster) -> Vec<(&'static str, Peer)> {
    let opa = Peer::opa(cluster, &json!({"opa-open": (0..24).collect::<Vec<_>>(), "opa-closed": []}), false);
    let rules =
        json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]}]);
    let selector = |guard: &str| json!({"matchLabels": {"guard": guard}});
    let mut peers = vec![("opa", opa)];
    peers.extend(Peer::rival(cluster, "rival-closed", false).map(|rival| ("rival", rival)));
    let entry = |(guard, peer): &(&str, Peer)| {
        json!({
            "name": format!("{guard}.example.com"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": rules,
            "namespaceSelector": selector(guard),
            "clientConfig": {
                "url": format!("https://127.0.0.1:{}{}", peer.port, if *guard == "rival" { RIVAL_PATH } else { "/" }),
                "caBundle": BASE64_STANDARD.encode(&peer.bundle),
            },
        })
    };
    let named = |fields: Value| maint_tests::merged(json!({"metadata": {"name": "peer"}}), &fields);
    cluster.api.must(
        "POST",
        &format!("{ADMISSION}/validatingwebhookconfigurations"),
        &named(json!({"webhooks": peers.iter().map(entry).collect::<Value>()})),
    );
    let test =
        "object.?spec.?template == oldObject.?spec.?template || namespaceObject.metadata.labels.window == 'open'";
    let policy = json!({
        "matchConstraints": {"resourceRules": rules, "namespaceSelector": selector("policy")},
        "validations": [{"expression": test, "message": "NOT APPLIED"}],
    });
    cluster.api.must("POST", &format!("{ADMISSION}/validatingadmissionpolicies"), &named(json!({"spec": policy})));
    let binding = json!({"policyName": "peer", "validationActions": ["Deny"]});
    cluster.api.must(
        "POST",
        &format!("{ADMISSION}/validatingadmissionpolicybindings"),
        &named(json!({"spec": binding})),
    );
    peers
}

pub fn run(cluster: &Cluster) {
    let peers = install_peers(cluster);
    let has_rival = peers.iter().any(|(guard, _)| *guard == "rival");
    let selecting = |state: &str| {
        json!({
            "namespaces": null,
            "namespaceSelector": {"matchLabels": {"guard": "ours", "window": state}},
        })
    };
    let closed = ["ours", "opa", "policy"].map(|guard| guarded_by(cluster, guard, "closed"));
    closed[0].close_with(&json!({"whenClosed": "Deny", "match": selecting("closed")}));
    let mut tags = 0..;
    for team in &closed {
        eventually("each guard to deny", || {
            set_image(team, "web", tags.next()?).err().filter(|message| message.contains("NOT APPLIED"))
        });
    }
    if has_rival {
        let frozen = guarded_by(cluster, "rival", "closed");
        eventually("the rival to deny", || {
            set_image(&frozen, "web", tags.next()?).err().filter(|why| why.contains("Denied by"))
        });
    }
    let open = ["ours", "opa", "policy", "nobody", "rival"].map(|guard| guarded_by(cluster, guard, "open"));
    open[0].open_with(&json!({"match": selecting("open")}));

    let mut round = || {
        let mut times: [Samples; 5] = Default::default();
        for tag in tags.by_ref().take(WRITES) {
            for (team, times) in open.iter().zip(&mut times) {
                let began = Instant::now();
                set_image(team, "web", tag).expect("an admitted write");
                times.0.push(began.elapsed().as_secs_f64() * 1e3);
            }
        }
        times.map(|times| times.median())
    };
    let rounds: Vec<[f64; 5]> = (0..=ROUNDS).map(|_| round()).collect();
    let [ours, opa, policy, nobody, rival] =
        [0, 1, 2, 3, 4].map(|index| rounds[1..].iter().map(|round| round[index]).collect::<Samples>());
    for (name, times) in
        [("with us", &ours), ("with OPA", &opa), ("with the built-in policy", &policy), ("unguarded", &nobody)]
    {
        report(&format!("an admitted write {name}, ms"), times.clone(), Target::None);
    }
    report("admitted write, ours / OPA", ours.over(&opa), Target::AtMost(0.95));
    report("admitted write, ours / built-in policy", ours.over(&policy), Target::None);
    if has_rival {
        report("an admitted write with kube-freeze-operator, ms", rival.clone(), Target::None);
        report("admitted write, ours / kube-freeze-operator", ours.over(&rival), Target::None);
    }

    report("webhook calls for 400 unguarded writes", unguarded_calls(&closed[0], &open[3]), Target::AtMost(0.0));
    let [writes, probes] = idle_writes(&closed[0]);
    report("writes by an idle controller in 70 s, its Lease aside", writes, Target::AtMost(0.0));
    report("its dry runs that try the route for reviews", probes, Target::AtMost(7.0));
    let delays: Samples = (0..ROUNDS).map(|round| opening_to_write(cluster, round)).collect();
    report("from an opening to the first write, ms", delays, Target::AtMost(1000.0));
}

fn unguarded_calls(guarded: &Team, elsewhere: &Team) -> f64 {
    let calls = || guarded.cluster.webhooks()[0].metric(r#"maint_admission_duration_seconds_count{entry="verdict"}"#);
    let (before, path) = (calls(), guarded.path("/apis/apps/v1", "deployments/web"));
    assert!(before > 0.0, "the calls are not being counted");
    for number in 1..=100 {
        guarded.cluster.api.must("PATCH", &path, &json!({"metadata": {"labels": {"n": number.to_string()}}}));
        guarded.cluster.api.must("PATCH", &format!("{path}/scale"), &json!({"spec": {"replicas": number}}));
        guarded.cluster.api.must("PATCH", &format!("{path}/status"), &json!({"status": {"replicas": number}}));
        set_image(elsewhere, "web", number).expect("an unguarded write");
    }
    calls() - before
}

/// Writes and probes, with a gate, a receiver, a team's window and a waiting run, none of which must keep the
/// controller busy.
fn idle_writes(team: &Team) -> [f64; 2] {
    let (cluster, asked) = (team.cluster, Arc::new(AtomicUsize::new(0)));
    let counter = asked.clone();
    let no_alerts = move || {
        counter.fetch_add(1, Ordering::Relaxed);
        async { "[]" }
    };
    let outside = Server::plain(Inbox::default().routes().route("/api/v2/alerts", get(no_alerts)));
    let secret = json!({"metadata": {"name": "chat"}, "stringData": {"url": Inbox::url(&outside)}});
    cluster.api.must("POST", "/api/v1/namespaces/maint-system/secrets", &secret);
    let gates = json!([{"alertmanager": {"url": outside.url, "matchers": ["severity=critical"]}}]);
    team.close_with(&json!({"queue": {"gates": gates}, "notify": [{"secretName": "chat"}]}));
    cluster.shell.run(&format!("kubectl maint window set {}/own --when-closed Queue", team.name)).ok();
    set_image(team, "web", 0).expect_err("a denial");
    team.await_rehearsed(team.runs()[0]["metadata"]["name"].as_str().expect("a run"));
    eventually("the count", || (team.cluster.window(&team.name)["status"]["queued"] == 1).then_some(()));
    team.await_event("MaintenanceQueued", "");
    // The run's entry in the history is written a second after it.
    std::thread::sleep(Duration::from_secs(3));
    let (began, asked_before) = (Utc::now(), asked.load(Ordering::Relaxed));
    std::thread::sleep(IDLE);
    assert!(asked.load(Ordering::Relaxed) > asked_before, "the gate is not being asked");
    // A request is logged after it is answered, so go by when it came.
    let came = |entry: &Value| entry["requestReceivedTimestamp"].as_str()?.parse::<Time>().ok();
    let mut writes = team.cluster.audit(CONTROLLER_USER);
    writes.retain(|entry| came(entry).expect("a time") > began);
    assert!(!writes.is_empty(), "not even the Lease's renewals are being counted");
    writes.retain(|entry| entry["objectRef"]["resource"] != "leases");
    let (probes, writes): (Vec<_>, Vec<_>) =
        writes.into_iter().partition(|entry| entry["objectRef"]["name"] == probe::ROUTE_NAME);
    writes.iter().for_each(|entry| eprintln!("an idle write: {} {}", entry["verb"], entry["requestURI"]));
    [writes.len() as f64, probes.len() as f64]
}

/// Until the API server has answered the write, going by its audit log.
fn opening_to_write(cluster: &Cluster, round: usize) -> f64 {
    let team = Team::on(cluster, &format!("opening-{round}"));
    create_paused(&team, "web");
    let opens = Utc::now() + TimeDelta::seconds(3);
    team.open_with(&json!({"schedule": [{"from": opens, "until": opens + TimeDelta::hours(1)}]}));
    set_image(&team, "web", 1).expect_err("a denial");
    team.await_run(team.runs()[0]["metadata"]["name"].as_str().expect("a run"), "Succeeded");
    let replay = cluster
        .audit(&format!("/run\":\"{}/", team.name))
        .into_iter()
        .find(|entry| entry["responseStatus"]["code"] == 200);
    let written: Time = replay.and_then(|entry| entry["stageTimestamp"].as_str()?.parse().ok()).expect("the replay");
    (written - opens).as_seconds_f64() * 1e3
}
