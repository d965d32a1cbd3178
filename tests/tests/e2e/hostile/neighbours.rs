//! What one team does with its own window and its overrides costs the others nothing.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use axum::{Router, routing::get};
use chrono::{TimeDelta, Utc};
use maint_tests::{Inbox, Server, deployment};

use super::*;

#[test]
fn a_teams_timeout_fails_no_run_in_the_clusters_window() {
    let team = Team::new("hasty");
    team.deploy("web");
    team.close();
    own_window(&team, &json!({"queue": {"runTimeout": "1s"}}));
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.cluster.kubelet.hold(&team.name);
    team.open();
    team.await_run(&run, "Running");
    holds_for(Duration::from_secs(3), "the run goes on", || team.run(&run)["status"]["state"] == "Running");
    team.cluster.kubelet.release(&team.name);
    team.await_run(&run, "Succeeded");
}

#[test]
fn a_team_that_keeps_editing_its_window_keeps_no_gate_from_answering() {
    let cluster = Cluster::start("restless");
    let [team, restless] = ["shop", "restless"].map(|name| Team::on(&cluster, name));
    team.deploy("web");
    let slowly = async || {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        "[]"
    };
    let gate = Server::plain(Router::new().route("/api/v2/alerts", get(slowly)));
    let url = gate.url.clone();
    team.close_with(&json!({"queue": {"gates": [{"alertmanager": {"url": url, "matchers": ["severity=critical"]}}]}}));
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    let (has_ended, mut edits) = (AtomicBool::new(false), 0..300);
    thread::scope(|scope| {
        scope.spawn(|| {
            while let Some(edit) = edits.next().filter(|_| !has_ended.load(Ordering::Relaxed)) {
                own_window(&restless, &json!({"queue": {"minInterval": format!("{edit}s")}}));
                thread::sleep(Duration::from_millis(300));
            }
        });
        team.open();
        team.await_run(&run, "Succeeded");
        has_ended.store(true, Ordering::Relaxed);
    });
    assert!(!edits.is_empty(), "the run has waited for the edits to end");
}

#[test]
fn a_flood_of_overrides_costs_no_notice_and_no_newer_entry() {
    let cluster = Cluster::start("flood");
    let [loud, quiet] = ["loud", "quiet"].map(|name| Team::on(&cluster, name));
    let inbox = Inbox::default();
    let server = Server::plain(inbox.routes());
    inbox.refuse(503, &[("retry-after", "1")]);
    let secrets = ["one", "two", "three", "four"];
    for name in secrets {
        let secret = json!({"metadata": {"name": name}, "stringData": {"url": Inbox::url(&server)}});
        cluster.api.must("POST", "/api/v1/namespaces/maint-system/secrets", &secret);
    }
    let notify = secrets.map(|name| json!({"secretName": name, "events": ["Overrode"]}));
    cluster.set_window("all", &json!({"match": {"namespaces": ["loud", "quiet"]}, "notify": notify}));
    let make = |team: &Team, reason: &str| {
        let spec = json!({"until": Utc::now() + TimeDelta::minutes(30), "reason": reason, "createdBy": "admin"});
        let metadata = json!({"generateName": "o-"});
        let made = json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceOverride", "metadata": metadata, "spec": spec});
        cluster.api.must("POST", &team.path(Cluster::API, "maintenanceoverrides"), &made);
    };
    (0..600).for_each(|number| make(&loud, &[&"<", &"\u{1}"][number % 2].repeat(1000)));
    make(&loud, "the newest");
    make(&quiet, "a true emergency");
    let history = || cluster.api.get(&loud.path(Cluster::API, "maintenancehistories/decisions")).to_string();
    eventually("the newest entry", || history().contains("the newest").then_some(()));
    inbox.accept();
    inbox.await_message("a true emergency");
    let webhooks = cluster.webhooks();
    assert!(!webhooks[0].process.log().contains("Too long"), "the outbox has outgrown its Secret");
}

#[test]
fn overrides_give_a_namespace_only_its_share_of_the_slots() {
    let [loud, quiet] = ["slot-hungry", "slot-modest"].map(Team::new);
    let path = |team: &Team, rest: &str| team.path("/apis/apps/v1", &format!("deployments{rest}"));
    let targets =
        Vec::from_iter((0..22).map(|number| (&loud, format!("web-{number}"))).chain([(&quiet, "web".into())]));
    loud.cluster.kubelet.hold(&loud.name);
    for (team, name) in &targets {
        team.cluster.api.must("POST", &path(team, ""), &deployment(name, &json!({})));
    }
    loud.close_with(&json!({"match": {"namespaces": [loud.name, quiet.name]}}));
    for (team, name) in &targets {
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {"new": "yes"}}}}});
        let denied =
            team.cluster.api.send("PATCH", &path(team, &format!("/{name}?fieldManager=kubectl-patch")), &patch);
        assert!(denied.unwrap_err().1.contains("The change is queued as run"));
    }
    let start = |team: &Team, run: &Value| {
        team.admin(&format!("maint run now {} --reason urgent", run["metadata"]["name"].as_str().unwrap()))
    };
    let runs = loud.runs();
    runs[..21].iter().for_each(|run| drop(start(&loud, run).ok()));
    drop(start(&loud, &runs[21]).fails("its namespace has all the slots that it may have in window slot-hungry"));
    start(&quiet, &quiet.runs()[0]).ok();
    let started = || loud.runs().iter().filter(|run| run["status"]["startedAt"].is_string()).count();
    assert_eq!(started(), 21);
    loud.cluster.kubelet.release(&loud.name);
    eventually("the last run", || (started() == 22).then_some(()));
}
