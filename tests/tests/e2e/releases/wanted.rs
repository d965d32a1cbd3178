//! Neither pruning nor a rollback deletes what is wanted, and a rollback leaves nothing of the failed version running.

use super::{pruning::named, *};

fn prune(team: &Team, flags: &str, items: &[Value]) -> Output {
    apply(team, "alice", &format!("--name shop --prune {flags}"), items)
}

#[test]
fn a_guessed_name_neither_prunes_nor_supersedes_another_release() {
    let team = closed_on_first_version(Team::new("wanted-names"));
    let [web, worker] = [0, 1].map(|at| {
        let files = [("all.json", objects(2)[at].to_string())];
        format!("maint apply -f {}", folder(&team, &format!("app-{at}/prod"), &files).display())
    });
    team.alice(&format!("{web} --prune")).fails("--name");
    team.alice(&web).ok();
    team.alice(&worker).fails("is also of a release called prod, and has other objects");
    team.alice(&format!("{worker} --name worker")).ok();
    team.open();
    eventually("both", || ["web", "worker"].iter().all(|name| team.image(name) == "app:2").then_some(()));
}

#[test]
fn a_failed_replacement_that_is_sent_again_fails_again_and_the_working_one_stays() {
    let team = Team::new("wanted-working");
    prune(&team, "", &objects(1)).ok();
    for _ in 0..2 {
        team.close_with(&json!({"queue": {"runTimeout": "1s", "onFailure": "Continue", "rollbackOnFailure": false}}));
        let run = rehearsed(&team, prune(&team, "-o json", &[deployment("next", &json!({"image": "broken"}))]));
        team.open();
        team.await_run(&run, "Failed");
        assert!(NAMES.iter().all(|name| live(&team, name).is_object()));
    }
}

#[test]
fn configuration_stays_while_a_paused_workload_has_old_pods_and_goes_with_a_later_release() {
    let team = Team::new("wanted-paused");
    prune(&team, "--wait", &[objects(1).remove(0), objects(1).remove(3)]).ok();
    let web = |paused: bool| [merged(objects(2).remove(0), &json!({"spec": {"paused": paused}}))];
    prune(&team, "", &web(true)).warns("may still have pods of the old version");
    assert!(live(&team, "configmaps/settings").is_object());
    prune(&team, "", &web(false)).ok();
    assert_eq!(live(&team, "configmaps/settings"), Value::Null);
}

#[test]
fn every_tools_mark_to_keep_is_obeyed_and_files_that_are_cut_short_prune_no_workload() {
    let team = Team::new("wanted-marks");
    let marks = [
        ("helm", json!({"helm.sh/resource-policy": "keep"})),
        ("argo", json!({"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"})),
        ("flux", json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"})),
        ("adopted", json!({})),
    ];
    let marked = marks.clone().map(|(name, annotations)| named(objects(1).remove(3), name, annotations));
    prune(&team, "", &[&objects(1)[..], &marked].concat()).ok();
    team.admin("label configmap adopted app.kubernetes.io/managed-by=Helm --field-manager helm").ok();
    prune(&team, "", &objects(1)[2..4]).fails("so they may be cut short. They would prune deployment/");
    assert!(NAMES.iter().all(|name| live(&team, name).is_object()));
    prune(&team, "--prune-all-workloads", &objects(1)[2..4]).ok();
    assert_eq!(NAMES.map(|name| live(&team, name).is_object()), [true, false, true, false, false]);
    assert!(marks.iter().all(|(name, _)| live(&team, &format!("configmaps/{name}")).is_object()));
}

#[test]
fn a_rollback_deletes_what_runs_or_serves_the_failed_version_and_names_what_stays() {
    let team = closed_on_first_version(Team::new("wanted-rollback"));
    team.close_with(&json!({"queue": {"runTimeout": "3s"}}));
    let new = |at: usize| named(objects(2).remove(at), "next", json!({}));
    let run =
        queue(&team, &[objects(2), vec![deployment("next", &json!({"image": "broken"})), new(2), new(3)]].concat());
    team.open();
    let status = team.await_run(&run, "Failed");
    assert_has(message(&status), &["the old version is back", "what it has created stays: configmap/next"]);
    let names = ["deployments/next", "services/next", "configmaps/next"];
    assert_eq!(
        (names.map(|name| live(&team, name).is_object()), team.image("web").as_str()),
        ([false, false, true], "app:1")
    );
}
