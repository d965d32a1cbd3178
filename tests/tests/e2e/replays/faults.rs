//! One bad run does not stop the others.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use maint_tests::{Api, Neighbour, Reply, Team, deployment, eventually, holds_for, merged};
use serde_json::{Value, json};

use super::{queued_run, says};

fn queue_all(team: &Team, names: &[String]) -> Vec<String> {
    names.iter().map(|name| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued()).collect()
}

/// A team with `bad` Deployments whose names say so, and then a good one.
fn with_targets(name: &str, bad: usize) -> (Team<'static>, Vec<String>) {
    let team = Team::new(name);
    let names: Vec<String> = (0..bad).map(|number| format!("bad{number}")).chain(["good".to_owned()]).collect();
    names.iter().for_each(|name| team.deploy(name));
    team.close();
    (team, names)
}

fn is_bad_change(request: &Value) -> bool {
    request["name"].as_str().unwrap().starts_with("bad") && request["object"]["spec"] != request["oldObject"]["spec"]
}

#[test]
fn a_run_that_another_webhook_fails_backs_off_says_why_and_can_be_cancelled() {
    let (team, names) = with_targets("neighbour-fails", 1);
    let runs = queue_all(&team, &names);
    runs.iter().for_each(|run| team.await_rehearsed(run));
    let tries = Arc::new(AtomicUsize::new(0));
    let counted = tries.clone();
    let _neighbour = Neighbour::start(&team, 5, move |request| {
        counted.fetch_add(is_bad_change(request).into(), Ordering::Relaxed);
        if is_bad_change(request) { Reply::Fail } else { Reply::Allow }
    });
    team.open();
    team.await_run(&runs[1], "Succeeded");
    eventually("the third failure", || (team.run(&runs[0])["status"]["failures"].as_u64() >= Some(3)).then_some(()));
    holds_for(Duration::from_secs(1), "few tries", || {
        team.run(&runs[0])["status"]["failures"].as_u64() >= Some(tries.load(Ordering::Relaxed) as u64 - 1)
    });
    let shown = team.alice(&format!("maint run show {}", runs[0])).ok();
    assert!(shown.contains("neighbour.example.com"), "{shown}");
    team.alice(&format!("maint run cancel {}", runs[0])).ok();
    team.await_run(&runs[0], "Cancelled");
    assert_eq!(team.image("bad0"), "nginx:1.26");
    assert!(team.cluster.webhooks()[0].metric("maint_failures_total{what=\"write_target\"}") >= 3.0);
}

#[test]
fn a_run_that_etcd_finds_too_large_fails_with_that_cause() {
    let (team, names) = with_targets("etcd-refuses", 1);
    let with = |name: &str, bytes| json!({"name": name, "value": "x".repeat(bytes)});
    let mut large = deployment("bad0", &json!({"env": [with("A", 1_300_000)]}));
    large["spec"]["paused"] = true.into();
    team.close_with(&merged(Team::bare_rules(), &super::admin_exempt()));
    team.cluster.api.must("PUT", &team.path("/apis/apps/v1", "deployments/bad0"), &large);
    large["spec"]["template"]["spec"]["containers"][0]["env"] = json!([with("A", 1_300_000), with("B", 400_000)]);
    let path = team.path("/apis/apps/v1", "deployments/bad0?fieldManager=kubectl-replace");
    let first = queued_run(&Api::new(&team.cluster.kubeconfig("alice")).denial("PUT", &path, &large));
    let second = queue_all(&team, &names[1..]).remove(0);
    team.open();
    assert!(says(&team.await_run(&first, "Failed"), "request is too large"));
    team.await_run(&second, "Succeeded");
}

#[test]
fn three_runs_whose_writes_time_out_let_a_fourth_start() {
    let (team, names) = with_targets("neighbour-stalls", 3);
    let runs = queue_all(&team, &names);
    runs.iter().for_each(|run| team.await_rehearsed(run));
    let neighbour =
        Neighbour::start(&team, 2, |request| if is_bad_change(request) { Reply::Stall } else { Reply::Allow });
    team.open();
    team.await_run(&runs[3], "Succeeded");
    assert!(runs[..3].iter().all(|run| says(&team.run(run)["status"], "neighbour.example.com")));
    drop(neighbour);
    runs.iter().for_each(|run| drop(team.await_run(run, "Succeeded")));
}

#[test]
fn ten_dry_runs_that_time_out_let_a_later_run_be_marked() {
    let (team, names) = with_targets("dry-runs-stall", 10);
    let is_stalled = |request: &Value| is_bad_change(request) && request["dryRun"] == true;
    let _neighbour =
        Neighbour::start(&team, 30, move |request| if is_stalled(request) { Reply::Stall } else { Reply::Allow });
    let runs = queue_all(&team, &names);
    team.await_rehearsed(&runs[10]);
    assert_eq!(team.deployment("good")["metadata"]["annotations"]["kubemaint.dev/queued"], runs[10]);
    assert!(team.run(&runs[0])["status"]["failures"].is_null(), "the first dry run was waited for");
}
