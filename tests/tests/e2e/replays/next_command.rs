//! kubectl works each command out from the live object, which lacks the queued change.

use maint_tests::{Neighbour, Reply, Team, eventually};
use serde_json::{Value, json};

use super::{await_all, env, says, web};

/// A team whose Deployment has been app:0 and is app:1, and whose window is closed.
fn with_history(name: &str) -> Team<'static> {
    let team = Team::new(name);
    team.feed("alice", "create -f -", &web("app:0", &[])).ok();
    team.await_rollout("web");
    team.alice("set image deploy/web app=app:1").ok();
    team.await_rollout("web");
    team.close();
    team
}

#[test]
fn a_pipelines_undo_after_a_denial_withdraws_the_run() {
    let team = with_history("undo-queued");
    let run = team.alice("set image deploy/web app=app:2").queued();
    team.alice("rollout undo deploy/web").not_queued(&format!("this undo withdraws queued run {run}"));
    assert!(says(&team.await_run(&run, "Cancelled"), "taken back: alice ran kubectl rollout undo"));
    team.open();
    assert_eq!((await_all(&team).len(), team.image("web").as_str()), (1, "app:1"));
}

#[test]
fn a_change_that_went_live_and_was_undone_does_not_ship_again() {
    let team = with_history("went-live");
    let run = team.alice("set image deploy/web app=app:2").queued();
    team.await_rehearsed(&run);
    team.admin("maint override deploy/web --for 5m --reason incident").ok();
    team.bob("set image deploy/web app=app:2").ok();
    team.await_rollout("web");
    team.bob("rollout undo deploy/web").ok();
    team.open();
    let status = team.await_run(&run, "Succeeded");
    assert!(says(&status, "already has this change") && status["startedAt"].is_null(), "{status}");
    assert_eq!(team.image("web"), "app:1");
}

#[test]
fn a_colleagues_restart_and_a_release_both_happen_in_either_order() {
    let (release, restart) = (("alice", "set image deploy/web app=app:2"), ("bob", "rollout restart deploy/web"));
    for (name, commands) in [("restart-after", [release, restart]), ("restart-before", [restart, release])] {
        let team = with_history(name);
        let runs = commands.map(|(user, command)| team.feed(user, command, &Value::Null).queued());
        team.open();
        runs.iter().for_each(|run| drop(team.await_run(run, "Succeeded")));
        assert_eq!(team.image("web"), "app:2");
        assert!(team.deployment("web")["spec"]["template"].to_string().contains("restartedAt"));
    }
}

#[test]
fn a_command_that_asks_for_the_same_object_as_an_earlier_one_is_told_what_it_drops() {
    let team = Team::new("same-again");
    team.feed("alice", "apply --server-side -f -", &web("app:1", &[])).ok();
    team.await_rollout("web");
    team.close_bare();
    let run = team.alice("set env deploy/web A=1").queued();
    team.await_rehearsed(&run);
    team.await_rollout("web");
    team.alice("set image deploy/web app=app:2").queued();
    let applied = team.feed("alice", "apply --server-side -f -", &web("app:2", &[]));
    assert!(applied.stderr.contains("drops what you queued earlier: app: env A added"), "{}", applied.stderr);
}

#[test]
fn a_second_edited_copy_keeps_the_first_or_names_what_it_drops() {
    for (name, verb) in [("copies-apply", "apply -f -"), ("copies-replace", "replace -f -")] {
        let team = Team::new(name);
        team.feed("alice", "apply -f -", &web("app:1", &["A"])).ok();
        team.await_rollout("web");
        team.close_bare();
        let [_, second] = ["B", "C"].map(|variable| {
            let mut copy = team.alice("get deploy/web -o json").json();
            copy["metadata"]["resourceVersion"].take();
            copy["spec"]["template"]["spec"]["containers"][0]["env"] = env(&["A", variable]);
            team.feed("alice", verb, &copy)
        });
        let is_told = second.stderr.contains("This request drops what you queued earlier: app: env B added");
        let run = second.queued();
        team.open();
        team.await_run(&run, "Succeeded");
        assert_eq!(
            team.container("web")["env"],
            if is_told { env(&["A", "C"]) } else { env(&["A", "B", "C"]) },
            "{verb}"
        );
    }
}

#[test]
fn an_apply_whose_target_cannot_be_marked_never_ships() {
    let team = Team::new("unmarkable");
    team.feed("alice", "apply -f -", &web("app:1", &[])).ok();
    team.await_rollout("web");
    team.close_bare();
    let stamp = json!([{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"seen": "yes"}}]);
    let neighbour = Neighbour::start(&team, 5, move |_| Reply::Mutate(stamp.clone()));
    let denial = team.feed("alice", "apply -f -", &web("app:2", &[]));
    assert!(denial.stderr.contains("is likely to fail"), "{denial:?}");
    let run = denial.queued();
    assert!(team.feed("alice", "apply -f -", &web("app:1", &[])).ok().contains("unchanged"));
    assert!(says(&team.await_run(&run, "Failed"), "a mutating webhook turns the mark into a guarded change"));
    drop(neighbour);
    team.open();
    assert_eq!((await_all(&team).len(), team.image("web").as_str()), (1, "app:1"));
}

#[test]
fn an_undo_after_a_replay_brings_no_mark_back() {
    let team = with_history("undo-marks");
    let run = team.alice("set image deploy/web app=app:2").queued();
    team.await_rehearsed(&run);
    team.await_rollout("web");
    team.open();
    team.await_run(&run, "Succeeded");
    for image in ["app:1", "app:2"] {
        team.alice("rollout undo deploy/web").ok();
        eventually("the undo", || (team.image("web") == image).then_some(()));
        team.await_rollout("web");
        let annotations = team.deployment("web")["metadata"]["annotations"].to_string();
        assert!(!annotations.contains("kubemaint.dev"), "{annotations}");
    }
}

#[test]
fn a_restart_still_happens_when_the_same_authors_apply_is_taken_back() {
    let team = Team::new("restart-stays");
    team.feed("alice", "apply -f -", &web("app:1", &[])).ok();
    team.await_rollout("web");
    team.close_bare();
    let restart = team.alice("rollout restart deploy/web").queued();
    let applied = team.feed("alice", "apply -f -", &web("app:2", &[])).queued();
    team.feed("alice", "apply -f -", &web("app:1", &[])).warns("is withdrawn");
    team.await_run(&applied, "Cancelled");
    team.open();
    team.await_run(&restart, "Succeeded");
    assert!(team.image("web") == "app:1" && team.deployment("web")["spec"].to_string().contains("restartedAt"));
}

#[test]
fn a_replayed_edit_and_its_rollback_leave_the_last_applied_annotation_its_owner() {
    let team = Team::new("last-applied-owner");
    let impatient = maint_tests::merged(web("app:1", &[]), &json!({"spec": {"progressDeadlineSeconds": 2}}));
    team.feed("alice", "apply -f -", &impatient).ok();
    team.await_rollout("web");
    let owners = || {
        let entries = team.deployment("web")["metadata"]["managedFields"].take();
        let owning = entries.as_array().unwrap().iter().filter(|entry| entry.to_string().contains("last-applied"));
        (
            owning.map(|entry| entry["manager"].clone()).collect::<Value>(),
            team.deployment("web")["metadata"]["annotations"][maint_core::names::LAST_APPLIED].take(),
        )
    };
    let before = owners();
    assert_eq!(before.0, json!(["kubectl-client-side-apply"]));
    team.close_with(&json!({"queue": {"rollbackOnFailure": true}}));
    let run = team.alice("set image deploy/web app=broken").queued();
    team.await_rehearsed(&run);
    team.open();
    assert_eq!((&team.await_run(&run, "Failed")["rolledBack"], owners()), (&json!(true), before));
}
