//! `run hold`, `run cancel --all` and `--abandon`, and the forecast that people steer by.

use chrono::{TimeDelta, Utc};
use maint_tests::{Team, eventually};
use serde_json::json;

use super::{says, shown};

#[test]
fn a_held_run_lets_the_others_by_and_an_abandoned_one_frees_its_slot_and_undoes_nothing() {
    let team = Team::new("steering");
    let names = ["held", "timed", "stuck", "next"];
    names.iter().for_each(|name| team.deploy(name));
    team.close_with(&json!({"queue": {"rollbackOnFailure": true, "onFailure": "Halt"}}));
    let image = |name: &str| if name == "stuck" { "broken" } else { "nginx:1.27" };
    let [held, timed, stuck, next] =
        names.map(|name| team.alice(&format!("set image deploy/{name} app={}", image(name))).queued());
    team.bob(&format!("maint run hold {held} --reason 'after the demo'")).warns("a held run still expires");
    team.bob(&format!("maint run hold {timed} --until 2020-01-01")).fails("has passed");
    team.bob(&format!("maint run hold {timed} --until 2100-01-01")).ok();
    assert!(team.alice(&format!("maint run show {held}")).ok().contains("held by bob: after the demo"));
    team.admin(&format!("maint run now {held} --reason x")).fails("First let it go");

    team.open();
    team.await_run(&stuck, "Running");
    assert_eq!([&held, &timed, &next].map(|run| shown(&team, run)["reason"].take()), ["Held", "Held", "NoSlot"]);
    team.bob(&format!("maint run hold {stuck}")).fails("only a queued run can be held");
    let advice = team.bob(&format!("maint run cancel {stuck}")).fails("--abandon");
    assert!(advice.contains(&format!("To go back after that: kubectl maint run undo {stuck}")), "{advice}");
    team.bob(&format!("maint run cancel {stuck} --abandon --reason 'by hand now'")).ok();
    assert!(says(&team.await_run(&stuck, "Cancelled"), "cancelled by bob: by hand now; what was written stays"));
    team.await_run(&next, "Succeeded");
    assert_eq!((team.image("stuck").as_str(), &shown(&team, &stuck)["reason"]), ("broken", &json!("Abandoned")));

    let soon = maint_core::time::rfc3339(Utc::now() + TimeDelta::seconds(2));
    let annotation = json!({"metadata": {"annotations": {"kubemaint.dev/hold-until": soon}}});
    team.cluster.api.must(
        "PATCH",
        &team.path(maint_tests::Cluster::API, &format!("maintenanceruns/{timed}")),
        &annotation,
    );
    team.await_run(&timed, "Succeeded");
    team.bob(&format!("maint run unhold {held}")).ok();
    team.await_run(&held, "Succeeded");
    team.bob(&format!("maint run undo {stuck} --wait")).ok();
    assert_ne!(team.image("stuck"), "broken");
}

#[test]
fn status_and_the_denial_say_what_will_not_fit_the_night_and_cancel_all_empties_the_queue() {
    let team = Team::new("overflow");
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| team.deploy(name));
    // Two fit into each opening of two hours, and the third opening is too late.
    team.close_with(&json!({"queue": {"soak": "70m", "expireAfter": "2d"}}));
    let denials =
        names.map(|name| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).fails("is queued as run"));
    assert!(!denials[1].contains("will not fit"), "{}", denials[1]);
    assert!(
        denials[2].contains("1 queued run, this one included, will not fit the next opening. It is expected to start")
    );
    assert!(
        denials[4].contains("3 queued runs, this one") && denials[4].contains("EXPIRE before it can start"),
        "{}",
        denials[4]
    );
    let status = team.alice("maint status overflow").ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(status.contains("3 runs will not fit the next opening. 1 run will expire first: overflow/e-"), "{status}");

    assert_eq!(team.bob("maint run cancel --all --reason 'next week'").ok().matches(" cancelled").count(), 5);
    eventually("the runs to end", || team.runs().iter().all(|run| run["status"]["state"] == "Cancelled").then_some(()));
    assert!(team.bob("maint run cancel --all").ok().contains("No run is queued in namespace overflow"));
}
