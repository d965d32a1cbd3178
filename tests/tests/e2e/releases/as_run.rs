//! Every apply is a run, which outlives its terminal, a freeze and its own deletion. A release has one at a time.

use std::time::Duration;

use maint_tests::{Cluster, Process, Team, deployment, eventually, holds_for, merged};
use serde_json::{Value, json};

use super::{hooks::with_jobs, *};

/// Starts to apply version 2, and gives the command and its run once its hook is waiting for the kubelet.
fn in_its_hook(team: &Team) -> (Process, String) {
    team.open();
    ["web", "worker"].iter().for_each(|name| team.await_rollout(name));
    team.cluster.kubelet.hold(&team.name);
    let all = [objects(2), vec![hook("migrate", "succeeds", "before")]].concat();
    let files = folder(team, "shop", &[("all.json", list(&all).to_string())]);
    let line = format!("kubectl maint apply -f {} -n {}", files.display(), team.name);
    let command = Process::start(&mut team.cluster.shell_of("alice").command(&line), &files.join("log"));
    let run =
        eventually("the hook", || team.runs().pop().filter(|run| run["status"]["release"]["hook"]["created"] == true));
    (command, run["metadata"]["name"].as_str().unwrap().to_owned())
}

#[test]
fn ctrl_c_and_a_freeze_during_a_hook_stop_nothing() {
    let team = with_jobs(Team::new("run-outlives"));
    let (mut command, run) = in_its_hook(&team);
    command.signal("INT");
    assert_eq!(eventually("its end", || command.ended()).code(), Some(130));
    assert_has(&command.log(), &[&format!("The release goes on as run {run}")]);
    team.open_with(&json!({"freezes": [{"reason": "incident"}]}));
    team.cluster.kubelet.release(&team.name);
    team.await_run(&run, "Succeeded");
    assert_eq!(versions(&team), ["2"; 3]);
    assert_eq!(team.cluster.window(&team.name)["status"]["pacing"]["lastStart"], Value::Null);
}

/// The hook cannot end until the test lets the team's pods go on.
fn with_run_deleted_during_its_hook(name: &str) -> Team<'static> {
    let team = with_jobs(Team::new(name));
    ["web", "worker"].iter().for_each(|name| team.await_rollout(name));
    team.cluster.kubelet.hold(&team.name);
    let run = queue(&team, &[objects(2), vec![hook("migrate", "succeeds", "before")]].concat());
    team.open();
    eventually("the hook", || (team.run(&run)["status"]["release"]["hook"]["created"] == true).then_some(()));
    team.admin(&format!("delete maintenancerun {run}")).ok();
    team
}

#[test]
fn a_release_whose_run_is_deleted_is_finished_and_leaves_no_payload() {
    let team = with_run_deleted_during_its_hook("run-deleted");
    team.close();
    holds_for(Duration::from_secs(2), "the payload stays", || payloads(&team).len() == 1);
    team.cluster.kubelet.release(&team.name);
    eventually("the rest", || (versions(&team) == ["2"; 3]).then_some(()));
    await_no_payload(&team);
}

#[test]
fn of_two_applies_at_once_the_later_is_live_whole_with_a_run_or_without() {
    let team = closed_on_first_version(Team::new("run-rivals"));
    team.open();
    // Carol may keep no Secret, so she can have no run.
    team.admin("create role narrow --resource configmaps,deployments --verb get,create,patch,delete").ok();
    team.grant("carol", "Role", "narrow");
    eventually("her role", || (team.admin("auth can-i get configmaps --as carol").code == 0).then_some(()));
    for (round, sender) in (1..).zip(["alice", "alice", "alice", "carol", "carol"]) {
        let send = |version: u32| {
            let files = [0, 1, 3].map(|at| objects(version).remove(at));
            apply(&team, "admin", &format!("--as {sender} --name shop -o json"), &files).json()
        };
        let outcomes = std::thread::scope(|scope| {
            [0, 1].map(|add| scope.spawn(move || send(round * 10 + add))).map(|it| it.join().unwrap())
        });
        assert!(
            outcomes.iter().all(|it| it["applied"] == true && it["run"].is_string() == (sender == "alice")),
            "{outcomes:#?}"
        );
        let [settings, web, worker] = versions(&team);
        assert!(settings == web && web == worker && web.starts_with(&round.to_string()), "{settings} {web} {worker}");
    }
    assert_eq!(live(&team, "configmaps/maint-lock-shop"), Value::Null);
}

#[test]
fn a_fix_takes_over_from_a_rollout_that_is_stuck_and_other_releases_need_no_slot() {
    let team = closed_on_first_version(Team::new("run-fix"));
    team.open_with(&json!({"queue": {"minInterval": "1h"}}));
    let stuck = apply(&team, "alice", "--name shop -o json", &[deployment("web", &json!({"image": "broken"}))]).json();
    apply(&team, "bob", "--name worker --wait", &objects(2)[1..2]).ok();
    let fix = ship(&team, "", &objects(3)[..1]);
    let status = team.await_run(stuck["run"].as_str().unwrap(), "Superseded");
    assert_has(message(&status), &[&format!("run {fix} by alice took over")]);
    assert_eq!(versions(&team), ["1", "3", "2"]);
}

#[test]
fn one_that_fails_is_undone_unless_no_window_is_over_it_or_only_one_that_warns() {
    let team = Team::new("run-undone");
    let fail = |version: u32| {
        let web = merged(
            deployment("web", &json!({"image": format!("broken:{version}")})),
            &json!({"spec": {"progressDeadlineSeconds": 2}}),
        );
        let output = apply(&team, "alice", "--name shop --wait -o json", &[web, objects(version).remove(3)]);
        assert_eq!(output.code, 1, "{output:#?}");
        (serde_json::from_str::<Value>(&output.stdout).unwrap(), output.stderr)
    };
    ship(&team, "", &objects(1));
    assert_eq!((&fail(2).0["rolledBack"], versions(&team)[0].as_str()), (&json!(false), "2"));
    team.close_with(&json!({"whenClosed": "Warn"}));
    assert_eq!((&fail(3).0["rolledBack"], versions(&team)[0].as_str()), (&json!(false), "3"));
    crate::unattended::await_entry(&team, "Warned", "deployment/web");

    team.open_with(&json!({}));
    ship(&team, "", &objects(4));
    let (outcome, progress) = fail(5);
    assert_eq!(
        json!([outcome["applied"], outcome["reason"], outcome["rolledBack"]]),
        json!([false, "RolloutFailed", true])
    );
    assert!(
        !progress.contains("web in run-undone is rolled out")
            && progress.trim_end().ends_with("the old version is back"),
        "{progress}"
    );
    assert_eq!(versions(&team), ["4"; 3]);
}

#[test]
fn a_payload_that_claims_to_go_in_at_once_neither_passes_a_closed_window_nor_waits_in_its_queue() {
    let team = closed_on_first_version(Team::new("run-claims"));
    let honest = queue(&team, &objects(2));
    let mut payload =
        maint_core::release::Payload::from_secret(&serde_json::from_value(payloads(&team).remove(0)).unwrap()).unwrap();
    team.alice(&format!("maint run cancel {honest}")).ok();
    await_no_payload(&team);
    team.close_with(&json!({"whenClosed": "Deny"}));
    payload.sending.at_once = true;
    team.feed("alice", "create -f -", &json!(payload.to_secrets(&team.name).unwrap().main)).ok();
    assert_eq!(
        team.await_run(&format!("{}2", honest.strip_suffix('1').unwrap()), "Cancelled")["reason"],
        "NotAdmitted"
    );
    assert_eq!(versions(&team), ["1"; 3]);
}

#[test]
fn a_job_that_is_deleted_while_no_leader_runs_has_run_once_in_the_end() {
    let cluster = Cluster::start("run-job");
    let team = with_jobs(Team::on(&cluster, "shop"));
    let run = queue(&team, &[vec![job("seed", "succeeds", json!({}))], objects(2)].concat());
    let (has_come, goes_on) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let flags = (has_come.clone(), goes_on.clone());
    let _slow = Neighbour::start(&team, 30, move |request| {
        flags.0.fetch_or(request["dryRun"] != true, Ordering::Relaxed);
        if request["dryRun"] == true { Reply::Allow } else { Reply::AllowOnce(flags.1.clone()) }
    });
    team.open();
    eventually("the write after the Job's", || has_come.load(Ordering::Relaxed).then_some(()));
    cluster.webhooks().clear();
    let job = cluster.api.get(&team.path("/apis/batch/v1", "jobs/seed"));
    cluster.api.must(
        "DELETE",
        &team.path("/apis/batch/v1", "jobs/seed"),
        &json!({"preconditions": {"uid": job["metadata"]["uid"]}, "propagationPolicy": "Background"}),
    );
    goes_on.store(true, Ordering::Relaxed);
    cluster.add_webhook("");
    assert_has(message(&team.await_run(&run, "Succeeded")), &["not followed: job/seed (it is no hook)"]);
    team.admin("wait job/seed --for condition=Complete").ok();
    let is_its_pod = |entry: &&Value| entry["verb"] == "create" && entry["objectRef"]["resource"] == "pods";
    assert_eq!(cluster.audit("kube-system:job-controller").iter().filter(is_its_pod).count(), 1);
}

#[test]
fn a_sender_who_comes_after_a_deleted_run_waits_for_it_and_leaves_no_flood_of_runs() {
    let team = with_run_deleted_during_its_hook("run-ghost");

    let before = team.runs().len();
    apply(&team, "alice", "--name shop --timeout 3s --wait", &objects(3))
        .fails("an earlier run of the release is still being written");
    assert!(team.runs().len() - before <= 5);
    team.cluster.kubelet.release(&team.name);
    ship(&team, "--timeout 1m", &objects(3));
    assert_eq!(versions(&team), ["3"; 3]);
    assert!(!team.alice("maint history").ok().contains("has come between"));
}
