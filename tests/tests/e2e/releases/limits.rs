//! Releases at the limits of time, of quotas and of size.

use std::time::Duration;

use maint_tests::{Cluster, Team, deployment, eventually, holds_for, merged};
use serde_json::{Value, json};

use super::{hooks::with_jobs, pruning::named, *};

fn set_quota(team: &Team, hard: &str) {
    team.admin(&format!("create quota tight --hard {hard}")).ok();
    eventually("the quota", || live(team, "resourcequotas/tight")["status"]["used"].as_object().map(drop));
}

#[test]
fn with_a_full_quota_on_secrets_the_first_release_stays_and_ships() {
    let team = closed_on_first_version(Team::new("limit-secrets"));
    let first = queue(&team, &objects(2));
    set_quota(&team, "secrets=2");
    apply(&team, "alice", "--name shop", &objects(3)).fails("exceeded quota");
    // A payload that is refused only after admission has made its run.
    let mut again = payloads(&team).remove(0);
    again["metadata"] = json!({"name": "maint-release-again", "labels": again["metadata"]["labels"]});
    team.feed("alice", "create -f -", &merged(again, &json!({"apiVersion": "v1", "kind": "Secret"})))
        .fails("exceeded quota");
    assert_eq!(team.runs().len(), 2);
    team.open();
    team.await_run(&first, "Succeeded");
    assert_eq!(versions(&team), ["2"; 3]);
    // In an open window, no room for a run is no reason not to apply.
    assert_eq!(apply(&team, "alice", "--name shop -o json", &objects(3)).json()["run"], Value::Null);
    assert_eq!(versions(&team), ["3"; 3]);
}

#[test]
fn a_full_quota_on_jobs_lets_a_hook_replace_itself() {
    let team = with_jobs(Team::new("limit-jobs"));
    let files = |version: u32| [objects(version), vec![hook("migrate", "succeeds", "before")]].concat();
    team.open();
    ship(&team, "", &files(2));
    set_quota(&team, "count/jobs.batch=1");
    ship(&team, "", &files(3));
    assert_eq!(versions(&team), ["3"; 3]);
}

#[test]
fn hooks_have_four_timeouts_together_and_one_that_has_not_started_then_is_deleted() {
    let team = with_jobs(Team::new("limit-hooks"));
    team.close_with(&json!({"queue": {"runTimeout": "10s"}}));
    let hooks = (0..10).map(|number| hook(&format!("step-{number}"), "succeeds", "before"));
    let run = queue(&team, &hooks.chain(objects(2)).collect::<Vec<_>>());
    let kubelet = &team.cluster.kubelet;
    kubelet.hold(&team.name);
    team.open();
    let status = || team.run(&run)["status"].take();
    // Each takes more than four seconds, so the time is over before the tenth has ended.
    for _ in 0..10 {
        let is_pending =
            |pod: &Value| pod["status"]["phase"] == "Pending" && pod["metadata"]["labels"]["job-name"].is_string();
        let has_pod = || team.cluster.api.list(&team.path("/api/v1", "pods")).iter().any(is_pending);
        eventually("the next hook", || (has_pod() || status()["outcome"].is_string()).then_some(()));
        if status()["outcome"].is_null() {
            holds_for(Duration::from_secs(5), "nothing is written", || team.image("web") == "app:1");
            kubelet.release(&team.name);
            kubelet.hold(&team.name);
        }
    }
    let status = team.await_run(&run, "Failed");
    assert_has(message(&status), &["did not start in time, and was deleted"]);
    let progress = &status["release"];
    assert!(progress["hookSeconds"].as_u64().is_some_and(|took| (30..=40).contains(&took)), "{status:#}");
    let last = team.path("/apis/batch/v1", &format!("jobs/step-{}", progress["hook"]["object"]));
    assert_eq!(team.cluster.api.get(&last), Value::Null);
}

#[test]
fn a_waiting_hook_reads_no_payload_and_a_hundred_rollouts_are_watched_and_their_pods_left_alone() {
    let cluster = Cluster::start("limit-reads");
    let team = with_jobs(Team::on(&cluster, "audited"));
    let reads = |verb: &str, resource: &str| -> Vec<Value> {
        let all = cluster.audit("impersonatedUser").into_iter();
        all.filter(|entry| entry["verb"] == verb && entry["objectRef"]["resource"] == resource).collect()
    };
    let workloads = (0..100).map(|number| deployment(&format!("w{number}"), &json!({})));
    cluster.kubelet.hold("audited");
    let run = queue(&team, &workloads.chain([hook("migrate", "succeeds", "before")]).collect::<Vec<_>>());
    let status = || team.run(&run)["status"].take();
    team.open();
    team.admin("wait job/migrate --for create").ok();
    eventually("its pod", || {
        (cluster.api.get(&team.path("/apis/batch/v1", "jobs/migrate"))["status"]["active"] == 1).then_some(())
    });
    let before = reads("get", "secrets").len();
    holds_for(Duration::from_secs(4), "the payload is not read", || reads("get", "secrets").len() == before);
    cluster.kubelet.release("audited");
    cluster.kubelet.hold("audited");

    eventually("the watches", || (reads("watch", "deployments").len() >= 100).then_some(()));
    let before = reads("get", "deployments").len();
    let first_look = eventually("a look at the pods", || reads("list", "pods").into_iter().next());
    // Those whose watch was just being opened are read once more.
    assert!(reads("get", "deployments").len() <= before + 100 && reads("list", "deployments").len() == 100);
    let time = |text: &Value| text.as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    assert!(
        time(&first_look["requestReceivedTimestamp"]) - time(&status()["release"]["since"])
            >= chrono::TimeDelta::seconds(15)
    );
}

#[test]
fn five_hundred_and_ten_objects_can_all_be_renamed() {
    let team = Team::new("limit-renamed");
    let files = |stem: &str| {
        (0..510).map(|number| named(objects(1).remove(3), &format!("{stem}{number}"), json!({}))).collect::<Vec<_>>()
    };
    ship(&team, "--prune", &files("a"));
    ship(&team, "--prune", &files("b"));
    let names = team.admin("get configmaps -o name").ok();
    assert_eq!((names.matches("configmap/a").count(), names.matches("configmap/b").count()), (0, 510));
}
