//! Later changes to the objects of a queued release.

use super::*;

#[test]
fn a_later_apply_of_the_same_name_takes_its_place_or_withdraws_it() {
    let team = closed_on_first_version(Team::new("release-again"));
    let second = queue(&team, &objects(2));
    let output = apply(&team, "bob", "--name shop -o json", &objects(3));
    assert_has(&output.stderr, &[&format!("supersedes run release-again/{second} by alice")]);
    let third = rehearsed(&team, output);
    team.await_run(&second, "Superseded");
    apply(&team, "alice", "--name shop", &objects(1)).warns(&format!("queued run {third} is withdrawn"));
    team.await_run(&third, "Cancelled");
    let fourth = queue(&team, &objects(4));
    team.alice(&format!("maint run cancel {fourth}")).ok();
    team.await_run(&fourth, "Cancelled");
    assert!(payloads(&team).is_empty());

    let fifth = queue(&team, &objects(5));
    team.admin("maint override --for 1m --reason test").ok();
    assert_eq!(apply(&team, "alice", "--name shop -o json", &objects(6)).json()["applied"], true);
    team.await_run(&fifth, "Cancelled");
    assert_eq!(team.image("web"), "app:6");
}

#[test]
fn a_release_and_a_single_run_of_one_object_follow_the_rules_for_two_changes() {
    let team = closed_on_first_version(Team::new("release-shared"));
    team.close_bare();
    let denied = team.feed("bob", "apply --server-side -f -", &objects(7)[0]);
    assert_has(&denied.stderr, &["Other objects in the same command were not held", "kubectl maint apply"]);
    let single = denied.queued();
    let release = queue(&team, &objects(2));
    team.await_run(&single, "Superseded");

    let denied = team.feed("bob", "apply --server-side -f -", &objects(8)[1]);
    assert_has(&denied.stderr, &["this supersedes the whole of release shop"]);
    let single = denied.queued();
    team.await_run(&release, "Superseded");
    team.bob(&format!("maint run cancel {single}")).ok();
    team.await_run(&single, "Cancelled");
    let single = team.bob("set image deploy/worker app=app:8").queued();

    // The release leaves the worker as it is, so bob's edit of it stays. His other edit and a restart come on top.
    let mut mixed = objects(3);
    mixed[1] = objects(1).remove(1);
    let release = queue(&team, &mixed);
    let denied = team.bob("set image deploy/web app=app:4");
    assert_has(&denied.stderr, &["this change ships after release shop"]);
    let own = denied.queued();
    let restart = team.bob("rollout restart deploy/web").queued();
    team.open();
    for run in [single, release, own, restart] {
        team.await_run(&run, "Succeeded");
    }
    assert_eq!([team.image("web"), team.image("worker")], ["app:4", "app:8"]);
    assert_eq!(live(&team, "configmaps/settings")["data"]["version"], "3");
}

#[test]
fn a_release_that_is_sent_again_keeps_its_place() {
    let team = closed_on_first_version(Team::new("release-place"));
    team.deploy("other");
    queue(&team, &objects(2));
    let single = team.bob("set image deploy/other app=app:2").queued();
    let again = queue(&team, &objects(3));
    team.open();
    let [first, second] = [again, single].map(|run| team.await_run(&run, "Succeeded"));
    assert!(first["finishedAt"].as_str() < second["finishedAt"].as_str());
}
