//! A thousand namespaces with a window each, and a flood of warnings.

use std::time::{Duration, Instant};

use maint_core::{names::TRUSTED_PATH, report::history::MOST_ENTRIES};
use maint_tests::{Cluster, Team, eventually, eventually_within};
use serde_json::{Value, json};

use super::{
    Samples, Target, in_parallel,
    load::{
        NAMESPACE, Server, {self},
    },
    peers::Peer,
    report,
    writes::{create_paused, set_image},
};

const TEAMS: usize = 1000;
const WARNINGS: usize = 100_000;

fn windows(namespace: &str) -> String {
    format!("{}/namespaces/{namespace}/namespacedmaintenancewindows", Cluster::API)
}

fn create_window(cluster: &Cluster, namespace: &str, when_closed: &str) {
    let window = json!({
        "apiVersion": "kubemaint.dev/v1alpha1",
        "kind": "NamespacedMaintenanceWindow",
        "metadata": {"name": "own"},
        "spec": {"schedule": Team::later(), "whenClosed": when_closed},
    });
    cluster.api.must("POST", &windows(namespace), &window);
}

fn await_enforced(cluster: &Cluster, namespace: &str) {
    eventually_within(Duration::from_secs(600), "a team's window", || {
        let conditions = cluster.api.get(&format!("{}/own", windows(namespace)))["status"]["conditions"].take();
        conditions.as_array()?.iter().any(|one| one["type"] == "Enforced" && one["status"] == "True").then_some(())
    });
}

pub fn run(cluster: &Cluster) {
    load::pin(std::process::id(), "0");
    cluster.add_webhook("");
    let bare = Peer::bare(cluster);
    load::pin(std::process::id(), "1");
    Team::on(cluster, NAMESPACE);
    create_window(cluster, NAMESPACE, "Deny");
    await_enforced(cluster, NAMESPACE);
    let body = load::recorded("apply-client-image").to_string();
    let port = cluster.webhooks()[0].port;
    let ours = Server { port, bundle: cluster.bundle(), path: "/validate", answer: "\"allowed\":false".into() };
    let limit = Server { port: bare.port, bundle: bare.bundle.clone(), path: "/", answer: body.len().to_string() };
    // Set against the bare server of the same minute, since the machine's speed drifts.
    let rate = || {
        let [(rate, _), (bare_rate, _)] = load::contest([(&ours, &body), (&limit, &body)]);
        rate.over(&bare_rate)
    };
    let with_one = rate();
    in_parallel(TEAMS - 1, 4, |number| {
        cluster.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": format!("team-{number}")}}));
        create_window(cluster, &format!("team-{number}"), "Deny");
    });
    (0..TEAMS - 1).for_each(|number| await_enforced(cluster, &format!("team-{number}")));
    report("denial rate with 1,000 teams' windows / with one", rate().over(&with_one), Target::AtLeast(0.9));
    load::pin(std::process::id(), "0-1023");
    load::pin(cluster.webhooks()[0].process.id(), "0-1023");

    let elsewhere = Team::on(cluster, "elsewhere");
    create_paused(&elsewhere, "web");
    let calls = || cluster.webhooks()[0].metric("maint_admission_duration_seconds_count");
    let before = calls();
    assert!(before > 0.0, "calls are not being counted");
    (0..100).for_each(|tag| set_image(&elsewhere, "web", tag).expect("an unguarded write"));
    report("webhook calls for 100 image changes in a namespace with no window", calls() - before, Target::AtMost(0.0));

    let time_to_enforce = |number: usize| {
        let team = Team::on(cluster, &format!("late-{number}"));
        create_paused(&team, "web");
        let (began, mut tags) = (Instant::now(), 0..);
        create_window(cluster, &team.name, "Deny");
        eventually("a denial", || {
            set_image(&team, "web", tags.next()?).err().filter(|why| why.contains("NOT APPLIED"))
        });
        began.elapsed().as_secs_f64()
    };
    let times: Samples = (0..7).map(time_to_enforce).collect();
    report("from a further team's window to its first denial, s", times, Target::AtMost(2.0));
    flood(cluster, &elsewhere);
}

/// Sends the webhook what the API server would for that many warned changes, each to another object.
fn flood(cluster: &Cluster, team: &Team) {
    create_window(cluster, &team.name, "Warn");
    await_enforced(cluster, &team.name);
    let mut review = load::recorded("set-image");
    review["request"]["namespace"] = json!(team.name);
    review["request"]["name"] = json!("NAME");
    review["request"]["oldObject"]["metadata"]["uid"] = json!("NAME");
    let review = review.to_string();
    in_parallel(8, 8, |client| {
        let mut wire = cluster.wire_as_front_proxy();
        for number in (client..WARNINGS).step_by(8) {
            let body = review.replace("\"NAME\"", &format!("\"d{number}\""));
            assert_eq!(wire.post_for("system:apiserver", TRUSTED_PATH, body.as_bytes()).expect("an answer").0, 200);
        }
    });
    let page = eventually("the page to fill", || {
        let page: Value = cluster.api.get(&team.path(Cluster::API, "maintenancehistories/warnings"));
        (page["spec"]["entries"].as_array()?.len() >= MOST_ENTRIES).then_some(page)
    });
    let stored = page["spec"]["entries"].as_array().map_or(0, Vec::len) as f64;
    report("entries stored after 100,000 warned requests", stored, Target::AtMost(MOST_ENTRIES as f64));
    report("their size, kB", page.to_string().len() as f64 / 1e3, Target::None);
    report("peak memory by then, MiB", cluster.webhooks()[0].process.peak_memory(), Target::None);
}
