//! One night of forty teams under one window, set up as the manual says for a shared cluster.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use maint_tests::{Alertmanager, Cluster, Setup, Team, deployment, eventually, eventually_within, merged};
use serde_json::{Value, json};

use crate::unattended::{await_entry, receiver};

const TEAMS: usize = 40;
const BAD: [usize; 3] = [3, 17, 29];
const ALERTING: usize = 11;
const FLAGS: &str = "--lease-duration 3s --cluster-name prod-eu";

fn files(image: &str) -> Value {
    merged(deployment("web", &json!({"image": image})), &json!({"spec": {"progressDeadlineSeconds": 5}}))
}

#[test]
fn bad_releases_an_alert_and_a_dead_leader_spoil_no_other_teams_night_and_every_run_is_accounted_for() {
    let cluster = Cluster::bare("night", &Setup::default());
    cluster.install("manifests");
    (0..2).for_each(|_| cluster.add_webhook(FLAGS));
    let teams: Vec<Team> = (0..TEAMS).map(|number| Team::on(&cluster, &format!("team-{number}"))).collect();
    for team in &teams {
        let path = team.path("/apis/apps/v1", "deployments/web?fieldManager=kubectl&force=true");
        cluster.api.must("PATCH", &path, &files("app:1"));
    }
    let (alerts, (inbox, _server)) = (Alertmanager::start(&cluster.folder), receiver(&teams[0], "chat"));
    alerts.fire(&json!({"alertname": "Down", "severity": "critical", "namespace": teams[ALERTING].name}));
    let gate = json!({"alertmanager": {"url": alerts.url, "matchers": ["severity=critical"], "sameNamespace": true}});
    let queue = json!({"gates": [gate], "soak": "1s", "rollbackOnFailure": true, "onFailure": "Halt", "haltScope": "Namespace"});
    let notify = json!([{"secretName": "chat", "events": ["Succeeded", "Failed", "Expired"]}]);
    let spec = json!({"closeBuffer": "0s", "match": {"namespaces": ["team-*"]}, "queue": queue, "notify": notify});
    let set_window = |changes: Value| cluster.set_window("default", &merged(spec.clone(), &changes));

    // Two hours have room for 24 starts.
    let from = Utc::now() + TimeDelta::hours(2);
    let nights = [0, 24]
        .map(|hours| from + TimeDelta::hours(hours))
        .map(|from| json!({"from": from, "until": from + TimeDelta::hours(2)}));
    set_window(json!({"schedule": nights, "queue": {"minInterval": "5m"}}));
    let send = |(number, team): (usize, &Team)| {
        let image = if BAD.contains(&number) { "broken" } else { "app:2" };
        let output = team.feed("alice", "maint apply -f - --name shop -o json", &files(image));
        if number == 0 || number == TEAMS - 1 {
            assert_eq!(output.stderr.contains("will not fit the next opening"), number > 0, "{output:#?}");
        }
        output.json()["run"].as_str().unwrap().to_owned()
    };
    let runs: Vec<String> = teams.iter().enumerate().map(send).collect();
    let forecast = |runs: Value, team: &Team| {
        let own = runs["runs"].as_array().unwrap().iter().find(|run| run["namespace"] == team.name).unwrap();
        own["earliestStart"].as_str().unwrap().to_owned()
    };
    eventually("the last forecast", || {
        (cluster.window("default")["status"]["forecast"].as_array()?.len() == TEAMS).then_some(())
    });
    let all = cluster.shell.run("kubectl maint run list -A -o json").json();
    for team in &teams {
        assert_eq!(
            forecast(team.alice("maint run list -o json").json(), team),
            forecast(all.clone(), team),
            "{}",
            team.name
        );
    }

    set_window(json!({"queue": {"minInterval": "0s", "maxConcurrent": 4}}));
    teams[8].await_run(&runs[8], "Succeeded");
    cluster.webhooks().retain(|webhook| !webhook.leads());
    cluster.add_webhook(FLAGS);
    let outcome = |number: usize| if BAD.contains(&number) { "Failed" } else { "Succeeded" };
    let others = || teams.iter().zip(&runs).enumerate().filter(|(number, _)| *number != ALERTING);
    for (number, (team, run)) in others() {
        let ended = || team.run(run)["status"]["outcome"].as_str().map(str::to_owned);
        assert_eq!(
            eventually_within(Duration::from_secs(120), "the run to end", ended),
            outcome(number),
            "{:#}",
            team.run(run)
        );
        assert_eq!(team.image("web"), if BAD.contains(&number) { "app:1" } else { "app:2" });
    }
    set_window(json!({"schedule": nights}));

    for (number, (team, run)) in others() {
        await_entry(team, outcome(number), "release/shop");
        let line = format!("{}: release/shop", outcome(number));
        let text = inbox.await_message(&format!("{run} -n {}`", team.name))["text"].to_string();
        assert!(text.contains(&line) && text.contains("prod-eu"), "{text}");
    }
    assert!(await_entry(&teams[ALERTING], "Queued", "missed an opening")["reason"].to_string().contains("alert Down"));
    inbox.await_message("missed an opening of window default");
    let halts: Vec<Value> = teams.iter().flat_map(|team| team.records("halt")).collect();
    assert_eq!(halts.len(), BAD.len(), "{halts:#?}");
}
