//! `apply --after` and `--not-before`.

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta, Utc};
use maint_tests::holds_for;

use super::*;
use crate::unattended::receiver;

/// Two teams on their first versions, each under a closed window of its own.
fn stages(name: &str) -> [Team<'static>; 2] {
    ["staging", "prod"].map(|stage| closed_on_first_version(Team::new(&format!("{name}-{stage}"))))
}

fn send(team: &Team, flags: &str, items: &[Value]) -> Output {
    apply(team, "alice", &format!("--name shop {flags}"), items)
}

fn queue_with(team: &Team, flags: &str, items: &[Value]) -> String {
    rehearsed(team, send(team, &format!("-o json {flags}"), items))
}

fn after(first: &Team) -> String {
    format!("--after {}/shop", first.name)
}

fn listed(team: &Team, run: &str) -> Value {
    team.alice(&format!("maint run show {run} -o json")).json()
}

fn time(value: &Value) -> chrono::DateTime<Utc> {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn production_waits_for_the_run_that_replaces_staging_s_and_for_its_soak() {
    let [staging, prod] = stages("after");
    queue(&staging, &objects(2));
    let second = queue_with(&prod, &format!("{} --after-soak 3s", after(&staging)), &objects(3));
    let first = queue(&staging, &objects(3));
    prod.open();

    holds_for(Duration::from_secs(1), "production to wait", || versions(&prod) == ["1"; 3]);
    let status = prod.alice(&format!("maint status {}", prod.name)).ok();
    assert!(status.contains("After") && status.contains("(after after-staging/shop)"), "{status}");
    prod.admin(&format!("maint run now {second} --reason test"))
        .fails("it waits for release after-staging/shop to succeed");
    staging.open();
    let (first, second) = (staging.await_run(&first, "Succeeded"), prod.await_run(&second, "Succeeded"));
    assert!(time(&second["startedAt"]) >= time(&first["finishedAt"]) + TimeDelta::seconds(3));
    assert_eq!(versions(&prod), ["3"; 3]);
}

#[test]
fn the_forecast_puts_a_link_behind_its_release_and_a_chain_goes_on_in_the_next_opening() {
    let [staging, prod] = stages("chain");
    let first = queue(&staging, &objects(2));
    let second = queue_with(&prod, &format!("{} --after-soak 10m", after(&staging)), &objects(2));
    let start = time(&listed(&staging, &first)["earliestStart"]);
    let expected =
        eventually("the forecast", || Some(listed(&prod, &second)).filter(|run| run["earliestStart"].is_string()));
    assert!(time(&expected["earliestStart"]) >= start + TimeDelta::minutes(10), "{expected:#}");
    assert_eq!(
        (&expected["reason"], &expected["after"]),
        (&json!("After"), &json!([{"release": "chain-staging/shop"}]))
    );

    let second = queue_with(&prod, &after(&staging), &objects(2));
    prod.open();
    prod.close();
    staging.open();
    staging.await_run(&first, "Succeeded");
    eventually("only the window to keep it", || (listed(&prod, &second)["reason"] == "WindowClosed").then_some(()));
    prod.open();
    prod.await_run(&second, "Succeeded");
}

#[test]
fn a_failure_or_an_undo_cancels_what_follows_and_its_author_is_told_only_the_outcome() {
    let [staging, prod] = stages("broken");
    let (inbox, _server) = receiver(&prod, "broken-link");
    prod.open_with(&json!({"notify": [{"secretName": "broken-link"}]}));
    staging.close_with(&json!({"queue": {"runTimeout": "2s", "rollbackOnFailure": false}}));
    staging.cluster.kubelet.hold(&staging.name);
    let first = queue(&staging, &objects(2));
    let second = queue_with(&prod, &after(&staging), &objects(2));
    staging.open();
    staging.await_run(&first, "Failed");

    let ended = prod.await_run(&second, "Cancelled");
    let message =
        "nothing was applied: it was to follow release broken-staging/shop, and its run ended Failed; send both again";
    assert_eq!((&ended["reason"], &ended["message"]), (&json!("LinkBroken"), &json!(message)));
    inbox.await_message(message);
    send(&prod, &after(&staging), &objects(2)).fails("its latest run ended Failed, so send it again first");

    staging.cluster.kubelet.release(&staging.name);
    staging.open_with(&json!({}));
    let first = ship(&staging, "", &objects(3));
    let second = queue_with(&prod, &format!("{} --after-soak 1h", after(&staging)), &objects(3));
    staging.alice(&format!("maint run undo {first}")).ok();
    assert!(prod.await_run(&second, "Cancelled")["message"].to_string().contains("it has been undone"));
    send(&prod, &after(&staging), &objects(3)).fails(&format!("its latest run undoes run {first}"));
    assert_eq!(versions(&prod), ["1"; 3]);
}

#[test]
fn a_release_that_is_sent_again_during_its_soak_carries_the_link() {
    let [staging, prod] = stages("resoak");
    staging.open();
    ship(&staging, "", &objects(2));
    let second = queue_with(&prod, &format!("{} --after-soak 1h", after(&staging)), &objects(2));
    let ready_at = || prod.run(&second)["status"]["after"][0]["readyAt"].clone();
    eventually("the soak to begin", || ready_at().is_string().then_some(()));

    staging.close();
    let again = queue(&staging, &objects(3));
    eventually("the link to move", || ready_at().is_null().then_some(()));
    staging.open();
    let finished = time(&staging.await_run(&again, "Succeeded")["finishedAt"]);
    let ready = eventually("the new soak", || Some(ready_at()).filter(Value::is_string));
    assert_eq!(time(&ready), finished + TimeDelta::hours(1));
}

#[test]
fn a_release_waits_for_its_date_lets_others_by_and_expires_from_there() {
    let team = closed_on_first_version(Team::new("dated"));
    team.open_with(&json!({"queue": {"expireAfter": "5s"}}));
    let date = (Utc::now() + TimeDelta::seconds(9)).trunc_subsecs(0);
    // Nothing in it is guarded.
    let run = queue_with(&team, &format!("--not-before {}", date.to_rfc3339()), &objects(2)[3..4]);
    let waiting = listed(&team, &run);
    assert_eq!((&waiting["reason"], time(&waiting["earliestStart"])), (&json!("NotBefore"), date));
    apply(&team, "bob", "--name other --wait", &objects(2)[..1]).ok();
    assert!(time(&team.await_run(&run, "Succeeded")["startedAt"]) >= date);
    assert_eq!(versions(&team), ["2", "2", "1"]);
}

#[test]
fn a_link_or_a_date_that_cannot_be_kept_is_refused_with_the_cause() {
    let [staging, prod] = stages("unkept");
    send(&prod, &after(&staging), &objects(2)).fails("that release has no run, so send it first");
    queue(&staging, &objects(2));
    send(&prod, "--after kube-system/shop", &objects(2)).fails("you may not list the runs in namespace kube-system");
    prod.open_with(&json!({"schedule": [{"from": "2020-01-01", "until": "2098-01-01"}]}));
    send(&prod, "--not-before 2099-01-01", &objects(2))
        .fails("its windows have no opening within expireAfter of 2099-01-01");
    send(&prod, "--not-before 2020-03-04", &objects(2)).fails("is more than a day ago");
    assert_eq!(prod.runs(), [] as [Value; 0]);

    queue_with(&prod, &after(&staging), &objects(2));
    send(&staging, &after(&prod), &objects(3))
        .fails("release unkept-prod/shop waits for this one, so --after would make a circle");
    assert_eq!(staging.runs().len(), 1);
    let bare = Team::new("unkept-bare");
    send(&bare, &after(&staging), &objects(1)).fails("no window is over its objects");
    assert!(bare.deployment("web").is_null());
}
