//! The notices `Upcoming` and `Summary`.

use chrono::{SubsecRound, TimeDelta, Utc};
use maint_tests::{Cluster, Team, deployment, eventually, merged};
use serde_json::{Value, json};

use super::receiver;

fn queue(team: &Team, name: &str) -> String {
    let sent = team.feed(
        "alice",
        &format!("maint apply -f - --name {name} -o json"),
        &deployment(name, &json!({"image": "app:2"})),
    );
    let run = sent.json()["run"].as_str().unwrap().to_owned();
    team.await_rehearsed(&run);
    run
}

fn install(team: &Team, name: &str) {
    team.feed("alice", "apply --server-side -f -", &deployment(name, &json!({"image": "app:1"}))).ok();
}

/// An opening for which an announcement an hour ahead is due in two seconds.
fn announced_soon() -> Value {
    let from = Utc::now().trunc_subsecs(0) + TimeDelta::seconds(3602);
    json!([{"from": from, "until": from + TimeDelta::minutes(90)}])
}

#[test]
fn upcoming_names_what_a_hotfix_has_put_in_conflict_what_would_fail_and_what_will_not_fit() {
    let team = Team::new("upcoming");
    let (inbox, _server) = receiver(&team, "upcoming");
    let names = ["fixed", "refused", "web", "late"];
    names.iter().for_each(|name| install(&team, name));
    team.close_with(&json!({"queue": {"minInterval": "50m"}}));
    team.admin("maint window set upcoming --notify upcoming --notify-announce-before 1h").ok();
    let [_, refused, ..] = names.map(|name| queue(&team, name));
    team.admin("maint override deploy/fixed --for 5m --reason hotfix").ok();
    eventually("the hotfix", || (team.bob("set image deploy/fixed app=hotfix").code == 0).then_some(()));
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"], "resourceNames": ["refused"]});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}}});
    let validation =
        json!({"expression": "object.spec.template == oldObject.spec.template", "message": "it is not signed"});
    for (plural, spec) in [
        ("policies", json!({"matchConstraints": constraints, "validations": [validation]})),
        ("policybindings", json!({"policyName": "upcoming", "validationActions": ["Deny"]})),
    ] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmission{plural}");
        team.cluster.api.must("POST", &path, &json!({"metadata": {"name": "upcoming"}, "spec": spec}));
    }
    eventually("the policy", || {
        team.bob("set image deploy/refused app=x --dry-run=server").stderr.contains("not signed").then_some(())
    });

    let spec = merged(team.cluster.window("upcoming")["spec"].take(), &json!({"schedule": announced_soon()}));
    team.cluster.store_window("upcoming", &spec);
    let message = inbox.await_message("Upcoming: window upcoming in upcoming").to_string();
    for part in [
        "Dropped: release/fixed (Conflicted:",
        "Would fail: release/refused (",
        "it is not signed",
        "Will ship: release/web (",
        "Will not fit: release/late (",
    ] {
        assert!(message.contains(part), "no {part:?} in {message}");
    }
    assert_eq!(team.run(&refused)["status"]["state"], "Queued");
}

#[test]
fn forty_teams_each_hear_of_their_own_runs_before_and_after_although_the_leader_dies() {
    let cluster = Cluster::start("forty-receivers");
    let teams: Vec<Team> = (10..50).map(|number| Team::on(&cluster, &format!("team-{number}"))).collect();
    let inboxes: Vec<_> = teams.iter().map(|team| receiver(team, &team.name)).collect();
    let app = |team: &Team| team.name.replace("team", "app");
    teams.iter().for_each(|team| install(team, &app(team)));
    let tells = |team: &Team| json!({"secretName": team.name, "namespaces": [team.name], "announceBefore": "1h"});
    let notify: Vec<Value> = teams.iter().map(tells).collect();
    let set = |schedule: Value| {
        let queue = json!({"minInterval": "0s", "maxConcurrent": 10});
        cluster.set_window("all", &json!({"match": {"namespaces": ["team-*"]}, "schedule": schedule, "closeBuffer": "0s", "queue": queue, "notify": notify}));
    };
    set(Team::later());
    let runs: Vec<String> = teams.iter().map(|team| queue(team, &app(team))).collect();
    let replace_leader = || {
        cluster.webhooks().clear();
        cluster.add_webhook("");
    };
    let each_hears = |lead: &str, heading: &str| {
        for (team, (inbox, _)) in teams.iter().zip(&inboxes).skip(1) {
            let message = inbox.await_message(&format!("{lead}: window all in {}", team.name)).to_string();
            assert!(message.contains(&format!("{heading}: release/{} (", app(team))), "{message}");
        }
    };
    // One receiver that takes nothing keeps no other waiting.
    inboxes[0].0.refuse(503, &[]);

    set(announced_soon());
    replace_leader();
    each_hears("Upcoming", "Will ship");
    set(json!([]));
    teams.iter().zip(&runs).for_each(|(team, run)| drop(team.await_run(run, "Succeeded")));
    set(Team::later());
    replace_leader();
    each_hears("Summary", "Shipped");

    inboxes[0].0.accept();
    for lead in ["Upcoming", "Summary"] {
        inboxes[0].0.await_message(&format!("{lead}: window all in team-10"));
    }
    for (team, (inbox, _)) in teams.iter().zip(&inboxes) {
        let all = json!(inbox.messages()).to_string();
        assert_eq!(all.matches("app-").count(), all.matches(&app(team)).count(), "{all}");
    }
}
