//! `notify`. `MAINT_OUTAGE_SECONDS=60` makes the receiver's outage as long as that.

use std::time::{Duration, Instant};

use maint_tests::{Cluster, Setup, Team, deployment, eventually, holds_for, merged};
use serde_json::{Value, json};

use super::{await_condition, receiver, set};

#[test]
fn each_format_says_what_where_who_why_and_what_to_run_and_pings_nobody() {
    // A test message goes to every receiver of a cluster, and other tests have some that fail.
    let cluster = Cluster::start("told");
    let team = Team::on(&cluster, "told");
    team.deploy("web");
    team.close_with(&json!({"queue": {"runTimeout": "1s"}}));
    set(&team, "--notify told-slack").ok();
    await_condition(&team, "CanNotify", "False", "the Secret told-slack is missing from maint-system");
    assert!(team.alice("maint status told").ok().contains("CanNotify is False"));
    let [slack, teams, events] = ["told-slack", "told-teams", "told-events"].map(|secret| receiver(&team, secret));
    set(&team, "--notify told-teams --notify-format Teams --notify-events failed").ok();
    set(
        &team,
        "--notify told-events --notify-format cloudevents --notify-events Failed,Overrode --notify-namespaces 'to*'",
    )
    .ok();
    let run = team.alice("set image deploy/web app=broken").queued();

    team.cluster.shell.run("kubectl maint freeze told --reason '<!channel> @here & [x](http://x)'").ok();
    let text = slack.0.await_message("Frozen")["text"].as_str().unwrap().to_owned();
    assert!(
        text.contains("Frozen: window told, by admin\n&lt;!channel&gt; @\u{2060}here &amp; [x]\u{2060}("),
        "{text}"
    );
    team.cluster.shell.run("kubectl maint unfreeze told").ok();
    team.admin(&format!("maint run now {run} --reason 'cannot wait'")).ok();
    let command = format!("kubectl maint run show {run} -n told");
    let text = slack.0.await_message("Failed")["text"].as_str().unwrap().to_owned();
    let wanted =
        ["Failed: deployment/web (app: nginx:1.26 → broken) in told, by alice", "within runTimeout (1s)", &command];
    assert!(wanted.iter().all(|part| text.contains(part)), "{text}");
    ["Freeze lifted: window told, by admin", "cannot wait"].iter().for_each(|text| drop(slack.0.await_message(text)));

    let card = teams.0.await_message(&command)["attachments"][0].take();
    assert!(
        card["contentType"] == "application/vnd.microsoft.card.adaptive" && card["content"]["type"] == "AdaptiveCard"
    );
    assert_eq!((card["content"]["body"][0]["text"].as_str(), teams.0.messages().len()), (Some(wanted[0]), 1));
    let event = events.0.await_message(&command);
    assert!(
        event["specversion"] == "1.0" && event["type"] == "dev.kubemaint.failed" && event["data"]["actor"] == "alice"
    );
    assert_eq!(events.0.deliveries()[0].headers["content-type"], "application/cloudevents+json");
    assert_eq!(events.0.messages()[0]["type"], "dev.kubemaint.overrode");

    let report: Value =
        serde_json::from_str(&team.cluster.shell.run("kubectl maint doctor --send-test -o json").stdout).unwrap();
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == "Receivers").unwrap();
    assert_eq!(check["message"], "each has taken a test message");
    [&slack, &teams, &events].iter().for_each(|(inbox, _)| drop(inbox.await_message("asked for a test message")));
    set(&team, "--notify ''").ok();
}

#[test]
fn nothing_is_lost_and_no_run_waits_while_the_receiver_fails_and_the_leader_is_killed() {
    let outage = Duration::from_secs(std::env::var("MAINT_OUTAGE_SECONDS").map_or(8, |text| text.parse().unwrap()));
    let cluster = Cluster::bare("outbox", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("--lease-duration 3s --log-level debug");
    let team = Team::on(&cluster, "shop");
    let (inbox, server) = receiver(&team, "chat");
    inbox.refuse(429, &[("retry-after", "3")]);
    team.close_with(&json!({"notify": [{"secretName": "chat", "events": ["Succeeded", "Froze"]}]}));
    let queue = |number: usize| {
        let paused = merged(deployment(&format!("web-{number}"), &json!({})), &json!({"spec": {"paused": true}}));
        team.feed("alice", "create -f -", &paused).ok();
        team.alice(&format!("set image deploy/web-{number} app=nginx:1.27")).queued()
    };
    let runs: Vec<String> = (0..6).map(queue).collect();
    runs[4..].iter().for_each(|run| drop(team.alice(&format!("maint run hold {run}")).ok()));
    let began = Instant::now();
    team.open();
    runs[..4].iter().for_each(|run| drop(team.await_run(run, "Succeeded")));
    await_condition(&team, "CanNotify", "False", "receiver chat (slack): it answered 429 Too Many Requests");
    let tries = eventually("a second try", || Some(inbox.deliveries()).filter(|all| all.len() > 1));
    assert!(tries[1].at - tries[0].at >= Duration::from_secs(3), "Retry-After was not kept");

    // What has happened stays in the outbox, also when its run is gone.
    team.alice(&format!("delete maintenancerun {}", runs[0])).ok();
    let first_log = cluster.webhooks().remove(0).process.log();
    inbox.refuse(307, &[("location", &format!("{}/elsewhere", server.url))]);
    cluster.add_webhook("--lease-duration 3s --log-level debug");
    runs[4..].iter().for_each(|run| drop(team.alice(&format!("maint run unhold {run}")).ok()));
    runs[4..].iter().for_each(|run| drop(team.await_run(run, "Succeeded")));
    cluster.shell.run("kubectl maint freeze shop --reason incident").ok();
    await_condition(&team, "CanNotify", "False", "redirects are not followed");
    holds_for(outage.saturating_sub(began.elapsed()), "nothing arrives", || inbox.messages().is_empty());

    inbox.accept();
    let text = inbox.await_message("incident")["text"].to_string();
    assert!(runs.iter().all(|run| text.matches(run.as_str()).count() == 1), "the burst is not in one message: {text}");
    await_condition(&team, "CanNotify", "True", "");
    holds_for(Duration::from_secs(2), "nothing comes twice", || inbox.messages().len() == 1);
    let shown = [first_log, cluster.webhooks()[0].process.log(), cluster.window("shop").to_string()];
    let address = server.url.trim_start_matches("http://");
    assert!(shown.iter().all(|text| !text.contains("s3cr3t") && !text.contains(address)), "{shown:#?}");
}

#[test]
fn overrides_that_are_deleted_at_once_are_all_told_of_after_an_outage() {
    let team = Team::new("told-all");
    let (inbox, _server) = receiver(&team, "told-all");
    inbox.refuse(503, &[]);
    team.close_with(&json!({"overrideApprovals": 1, "notify": [{"secretName": "told-all", "events": ["Overrode"]}]}));
    await_condition(&team, "CanNotify", "True", "");
    let (path, until) =
        (team.path(Cluster::API, "maintenanceoverrides"), chrono::Utc::now() + chrono::TimeDelta::hours(1));
    let names: Vec<String> = (100..240).map(|number| format!("brief-{number}")).collect();
    for name in &names {
        let spec = json!({"until": until, "reason": "brief", "createdBy": "admin"});
        let object = json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceOverride", "metadata": {"name": name}, "spec": spec});
        team.cluster.api.must("POST", &path, &object);
        team.cluster.api.must("DELETE", &format!("{path}/{name}"), &Value::Null);
    }
    await_condition(&team, "CanNotify", "False", "503");
    inbox.accept();
    names.iter().for_each(|name| drop(inbox.await_message(&format!("(override {name})"))));
    inbox.await_message("(it awaits approval)");
    set(&team, "--notify ''").ok();
}

#[test]
fn a_notice_that_is_refused_for_good_is_dropped_and_lets_the_next_one_by() {
    let team = Team::new("told-gone");
    let (inbox, _server) = receiver(&team, "told-gone");
    inbox.refuse(410, &[]);
    team.open_with(&json!({"notify": [{"secretName": "told-gone"}]}));
    await_condition(&team, "CanNotify", "True", "");
    team.cluster.shell.run("kubectl maint freeze told-gone --reason first").ok();
    await_condition(&team, "CanNotify", "False", "410 Gone, so notices were dropped");
    inbox.accept();
    team.cluster.shell.run("kubectl maint freeze told-gone --reason second").ok();
    assert!(!inbox.await_message("second").to_string().contains("first"));
    set(&team, "--notify ''").ok();
}
