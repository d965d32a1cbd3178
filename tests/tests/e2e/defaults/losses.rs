//! Changes that meet in the queue, none of which may get lost.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use maint_tests::{Neighbour, Reply};

use super::*;

fn is_restarted(team: &Team) -> bool {
    team.deployment("web")["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
        .is_string()
}

#[test]
fn the_edits_of_two_users_and_of_reloader_all_ship_in_order() {
    let team = shipped("two-editors");
    team.close();
    let image = team.alice("set image deploy/web app=app:2").queued();
    let denial = team.bob("set env deploy/web A=1");
    assert!(denial.stderr.contains(&format!("It ships after run {image} by alice")), "{denial:#?}");
    let runs =
        [image, denial.queued(), team.admin("set env deploy/web STAKATER_WEB=1 --field-manager Reloader").queued()];

    team.open();

    let started = runs.map(|run| team.await_run(&run, "Succeeded")["startedAt"].as_str().unwrap().to_owned());
    assert!(started.is_sorted(), "{started:?}");
    assert_eq!((team.image("web"), team.container("web")["env"].as_array().unwrap().len()), ("app:2".into(), 2));
}

#[test]
fn of_two_authors_at_once_under_pacing_the_second_ships_too() {
    let team = shipped("two-at-once");
    team.open_with(&json!({"queue": {"paceDirectChanges": true}}));
    // Another webhook keeps each request until both have read the same version.
    let (arrived, are_both_here) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let _barrier = Neighbour::start(&team, 20, move |request| {
        if ["alice", "bob"].iter().any(|user| request["userInfo"]["username"] == *user)
            && arrived.fetch_add(1, Ordering::Relaxed) == 1
        {
            are_both_here.store(true, Ordering::Relaxed);
        }
        Reply::AllowOnce(are_both_here.clone())
    });

    let sent = std::thread::scope(|scope| {
        let (alice, bob) =
            (scope.spawn(|| team.alice("set image deploy/web app=app:2")), team.bob("set image deploy/web app=app:3"));
        [(alice.join().unwrap(), "app:2"), (bob, "app:3")]
    });

    let (second, image) = sent.into_iter().find(|(output, _)| output.code != 0).expect("a denial");
    team.await_run(&second.queued(), "Succeeded");
    assert_eq!(team.image("web"), image);
}

#[test]
fn the_old_manifest_takes_an_edit_back_and_leaves_its_restart() {
    let team = shipped("edit-and-restart");
    team.close();
    let run = team.alice("set image deploy/web app=app:2").queued();
    assert_eq!(team.alice("rollout restart deploy/web").queued(), run);
    team.await_rehearsed(&run);

    team.feed("alice", "apply -f -", &files(1)).warns("is withdrawn, but for its restart");
    team.open();

    team.await_run(&run, "Succeeded");
    assert!(is_restarted(&team) && live(&team) == version(1));
}

#[test]
fn a_release_that_changes_nothing_takes_a_queued_edit_back_also_under_the_stricter_preset() {
    let team = shipped("takes-back");
    team.feed("alice", "maint apply -f -", &files(1)).ok();
    team.close_with(&json!({"match": {"presets": ["workloads", "kubectl-apply"]}}));
    let run = team.alice("set image deploy/web app=app:2").queued();
    team.await_rehearsed(&run);

    team.feed("alice", "maint apply -f -", &files(1)).ok();

    assert_eq!(team.await_run(&run, "Cancelled")["reason"], "TakenBack");
}

#[test]
fn a_release_on_hold_stays_so_when_it_is_sent_again_by_day_or_by_night() {
    let team = shipped("stays-held");
    team.close();
    let first = queue_release(&team, &files(2));
    team.alice(&format!("maint run hold {first} --reason demo")).ok();

    queue_release(&team, &files(3));
    team.open();
    let last = queue_release(&team, &files(4));

    holds_for(Duration::from_secs(2), "the hold", || live(&team) == version(1));
    team.alice(&format!("maint run unhold {last}")).ok();
    team.await_run(&last, "Succeeded");
    assert_eq!(live(&team), version(4));
}
