//! A sync is one run, and its result is true.

use maint_tests::merged;
use serde_json::{Value, json};

use super::*;

fn own(kind: Kind, of_argo_cd: Value) -> Value {
    if kind == Kind::Application { of_argo_cd } else { json!({}) }
}

fn a_bad_image_in_a_second_namespace_fails_the_one_run(kind: Kind) {
    let scene = Scene::new("two", kind);
    let Scene { team, second, .. } = &scene;
    let nowhere = own(kind, json!({"spec": {"destination": {"namespace": null}}}));
    scene.create(team, &[service(team, 1), service(second, 1)].concat(), &nowhere);
    scene.until("the first version", || version(second) == Some(1) && scene.is_at_rest(team));
    scene.close_with(&json!({"queue": {"onFailure": "Halt"}}));

    let run = scene.push_held(team, &[service(team, 2), broken_service(second, 2)].concat());
    let commit = scene.commit(team);
    scene.until("the run to name its commit", || scene.run(&run)["status"]["tool"]["commit"] == *commit);
    assert_eq!([version(team), version(second)], [Some(1); 2]);
    team.open();

    let status = scene.ends(&run, "Failed");
    assert_says(&status, &format!("deployment/web in {}: the Deployment exceeded", second.name));
    assert_eq!((scene.runs().len(), &status["tool"]["commit"]), (1, &json!(commit)));
    assert_eq!([version(team), version(second)], [Some(2); 2]);
    assert_eq!([team, second].map(|team| team.records("halt").len()), [1; 2]);
}
for_each!(a_bad_image_in_a_second_namespace_fails_the_one_run: argo_cd Application, flux Kustomization);

fn a_new_deployment_with_a_bad_image_fails_a_held_and_a_supervised_sync(kind: Kind) {
    let no_wait =
        if kind == Kind::HelmRelease { json!({"spec": {"upgrade": {"disableWait": true}}}) } else { json!({}) };
    let scene = Scene::shipped("new", kind, &no_wait);
    let team = &scene.team;
    let with = |name| [service(team, 1), vec![workload(team, name, "broken")]].concat();
    scene.close();

    let run = scene.push_held(team, &with("held"));
    assert!(team.deployment("held").is_null());
    team.open();
    assert_says(&scene.ends(&run, "Failed"), "deployment/held in");

    scene.open_with(&json!({"queue": {"superviseDirectChanges": true}}));
    scene.push(team, &with("direct"));
    let direct = || scene.runs().into_iter().find(|run| run["spec"]["mode"] == "Direct");
    scene.until("its run", || direct().is_some());
    let status = scene.ends(direct().unwrap()["metadata"]["name"].as_str().unwrap(), "Failed");
    assert_says(&status, "deployment/direct in");
    assert_eq!((scene.runs().len(), &status["tool"]["commit"]), (2, &json!(scene.commit(team))));
}
for_each!(a_new_deployment_with_a_bad_image_fails_a_held_and_a_supervised_sync: argo_cd Application, flux Kustomization, helm_controller HelmRelease);

fn a_commit_that_the_api_server_refuses_fails_with_its_error(kind: Kind) {
    let scene = Scene::shipped("invalid", kind, &own(kind, no_retries()));
    let team = &scene.team;
    scene.close();
    let run = scene.push_held(team, &service(team, 2));
    let mut invalid = service(team, 3);
    invalid[1]["spec"]["ports"][0]["port"] = 70_000.into();
    scene.push(team, &invalid);
    scene.await_requests("the tool to see it");
    team.open();

    let status = scene.ends(&run, "Failed");
    assert_says(&status, "must be between 1 and 65535");
    assert_eq!(status["tool"]["commit"], scene.commit(team));
}
for_each!(a_commit_that_the_api_server_refuses_fails_with_its_error: argo_cd Application, flux Kustomization);

fn a_reverted_commit_ends_its_run_and_a_good_one_succeeds(kind: Kind) {
    let scene = Scene::shipped("good", kind, &json!({}));
    let team = &scene.team;
    scene.close();
    let run = scene.push_held(team, &service(team, 2));
    scene.push(team, &service(team, 1));
    assert_says(&scene.ends(&run, "Cancelled"), "nothing left to deploy");

    let run = scene.push_held(team, &service(team, 3));
    scene.cluster().kubelet.hold(&team.name);
    team.open();
    scene.until("the tool to end", || scene.run(&run)["status"]["tool"]["ended"] == true);
    assert_eq!(team.run(&run)["status"]["state"], "Running");
    scene.cluster().kubelet.release(&team.name);
    assert_says(&scene.ends(&run, "Succeeded"), "the sync is rolled out");
    let commit = scene.commit(team);
    assert!(team.alice("maint run list").ok().contains(&format!("sync of {}", &commit[..5])));
    assert_eq!(team.alice(&format!("maint run show {run} -o json")).json()["commit"], commit);
}
for_each!(a_reverted_commit_ends_its_run_and_a_good_one_succeeds: argo_cd Application, flux Kustomization);

/// With waves, Argo CD still waits for the broken Deployment when the run has failed.
fn the_way_back(case: &str, has_waves: bool) {
    let scene = Scene::shipped(case, Kind::Application, &json!({}));
    let team = &scene.team;
    scene.close_with(&json!({"queue": {"runTimeout": "10s"}}));
    let mut objects = broken_service(team, 2);
    objects[2]["spec"]["progressDeadlineSeconds"] = 600.into();
    if has_waves {
        objects[0]["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-wave": "1"});
    }
    let run = scene.push_held(team, &objects);
    team.open();
    scene.ends(&run, "Failed");

    let shown = team.alice(&format!("maint run show {run}")).ok();
    let command = shown.split_once("To undo it:").unwrap().1.trim();
    assert_eq!(command.contains("terminate-op"), has_waves, "{command}");
    scene.tool.argocd(command).map(maint_tests::Output::ok);
    scene.until("the old version", || version(team) == Some(1));
}

#[test]
fn argo_cd_goes_back_by_the_command_of_a_failed_run() {
    the_way_back("back", false);
}

#[test]
fn argo_cd_goes_back_by_that_command_while_its_operation_is_stuck() {
    the_way_back("stuck", true);
}

#[test]
fn argo_cd_goes_back_past_a_second_bad_commit_by_the_override_that_a_closed_window_asks_for() {
    let scene = Scene::shipped("twice", Kind::Application, &json!({}));
    let team = &scene.team;
    let [_, run] = [2, 3].map(|version| {
        scene.close();
        let run = scene.push_held(team, &broken_service(team, version));
        team.open();
        scene.ends(&run, "Failed");
        run
    });
    scene.close();
    let shown = team.alice(&format!("maint run show {run}")).ok();
    let command = shown.split_once("To undo it:").unwrap().1.trim();
    let commands: Vec<_> = scene.runs().iter().map(|run| run["spec"]["tool"]["undoCommand"].clone()).collect();
    assert_eq!(commands, [command; 2]);
    let overriding = format!("kubectl maint override application/{0} -n {0} --for 30m --reason WHY", team.name);
    scene.tool.argocd(command).map(|output| output.fails(&overriding));
    scene.await_requests("the denial");
    assert_eq!(version(team), Some(3));

    scene.cluster().shell.run(&overriding).ok();
    scene.tool.argocd(command).map(maint_tests::Output::ok);
    scene.until("the last good version", || version(team) == Some(1));
}

#[test]
fn argo_cd_goes_back_whole_in_a_closed_window_that_allows_rollbacks() {
    let scene = Scene::shipped("reverse", Kind::Application, &no_retries());
    let (team, allows) = (&scene.team, json!({"allowRollbacksFor": "1h"}));
    scene.close_with(&allows);
    // The commit drops the Service, and adds a ConfigMap.
    let mut objects = broken_service(team, 2);
    objects[1] = merged(objects[0].clone(), &json!({"metadata": {"name": "added"}}));
    let run = scene.push_held(team, &objects);
    scene.open_with(&allows);
    scene.ends(&run, "Failed");
    scene.until("the sync to end", || scene.is_at_rest(team));
    let exists = |path| !scene.cluster().api.get(&team.path("/api/v1", path)).is_null();
    assert_eq!(["services/web", "configmaps/added"].map(exists), [false, true]);

    scene.close_with(&allows);
    scene.tool.argocd(scene.run(&run)["spec"]["tool"]["undoCommand"].as_str().unwrap()).map(maint_tests::Output::ok);
    scene.until("the old version", || version(team) == Some(1));
    assert_eq!(["services/web", "configmaps/added"].map(exists), [true, false]);
}
