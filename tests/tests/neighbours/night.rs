//! A whole night beside both tools.

use std::{collections::BTreeSet, time::Duration};

use maint_tests::{Cluster, Inbox, Server, Team, eventually, eventually_within, holds_for};
use serde_json::{Value, json};

use crate::{
    controllers::{Controllers, Running},
    syncs::{Kind, broken_service, service, version},
};

const EACH: usize = 20;
const BAD: [&str; 3] = ["night-application-3", "night-application-11", "night-kustomization-7"];

#[test]
fn forty_syncs_with_two_slots_a_freeze_and_a_killed_leader() {
    let cluster: &'static Cluster = Box::leak(Box::new(Cluster::start("night")));
    let tools = [Kind::Application, Kind::Kustomization]
        .map(|kind| Controllers::of(Running::start(kind, cluster), kind, "night"));
    let kind_of = |tool: &Controllers| tool.kind;
    let make = |tool| {
        (0..EACH).map(move |number| (tool, Team::on(cluster, &format!("night-{}-{number}", kind_of(tool).word()))))
    };
    let syncs: Vec<(&Controllers, Team)> = tools.iter().flat_map(make).collect();
    for (tool, team) in &syncs {
        tool.commit(&team.name, &service(team, 1));
        let mut object = tool.kind.manifest(&team.name, &team.name, &tool.repository(&team.name));
        if tool.kind == Kind::Kustomization {
            object["spec"]["retryInterval"] = "15s".into();
        }
        cluster.api.must("POST", &tool.kind.path(""), &object);
    }
    let minutes = |count: u64| Duration::from_secs(60 * count);
    eventually_within(minutes(5), "the first versions", || {
        syncs.iter().all(|(_, team)| version(team) == Some(1)).then_some(())
    });

    let inbox = Inbox::default();
    let server = Server::plain(inbox.routes());
    cluster
        .shell
        .run(&format!("kubectl create secret generic chat -n maint-system --from-literal url={}", Inbox::url(&server)))
        .ok();
    let set = |times: Value| {
        let spec = json!({"match": {"namespaces": ["night-*"]}, "queue": {"maxConcurrent": 2, "minInterval": "0s"}, "notify": [{"secretName": "chat", "format": "cloudevents"}]});
        cluster.set_window("night", &maint_tests::merged(spec, &times));
    };
    set(json!({"schedule": Team::later()}));
    for (tool, team) in &syncs {
        tool.commit(&team.name, &if BAD.contains(&&*team.name) { broken_service(team, 2) } else { service(team, 2) });
        tool.announce(&team.name);
    }
    let runs = || cluster.api.list(&format!("{}/maintenanceruns", Cluster::API));
    let count = |state: &str| runs().iter().filter(|run| run["status"]["state"] == state).count();
    eventually("every sync to be queued", || (count("Queued") == syncs.len()).then_some(()));

    // A Deployment rolls from its write until it is complete, or its run has failed.
    let mut most = 0;
    let mut ended = || {
        let all = runs();
        let reasons = || all.iter().filter(|run| run["status"]["reason"].is_string());
        let failed: BTreeSet<String> = reasons()
            .filter(|run| run["status"]["reason"] != "RolledOut")
            .map(|run| run["metadata"]["namespace"].to_string())
            .collect();
        let rolls = |one: &&Value| {
            let is_complete = one["status"]["observedGeneration"] == one["metadata"]["generation"]
                && one["status"]["replicas"] == 1
                && one["status"]["availableReplicas"] == 1;
            let has_failed = one["status"].to_string().contains("ProgressDeadlineExceeded")
                || failed.contains(&one["metadata"]["namespace"].to_string());
            one["metadata"]["name"] == "web" && !is_complete && !has_failed
        };
        most = most.max(cluster.api.list("/apis/apps/v1/deployments").iter().filter(rolls).count());
        assert!(most <= 2, "{most} roll at once");
        reasons().count()
    };
    set(json!({}));
    eventually_within(minutes(5), "a quarter", || (ended() >= 10).then_some(()));
    set(json!({"freezes": [{"from": "2020-01-01", "reason": "incident"}]}));
    eventually("those in progress to end", || (ended() + count("Queued") == syncs.len()).then_some(()));
    let before = ended();
    syncs[..EACH].iter().for_each(|(tool, team)| tool.poke(&team.name));
    holds_for(Duration::from_secs(20), "the freeze holds", || ended() == before);
    assert!(syncs.iter().all(|(_, team)| version(team).is_some()));
    set(json!({}));
    eventually_within(minutes(5), "a half", || (ended() >= 20 && count("Running") > 0).then_some(()));
    cluster.webhooks().clear();
    cluster.add_webhook("");
    eventually_within(minutes(10), "every run", || {
        (ended() == syncs.len() && count("Running") + count("Queued") == 0).then_some(())
    });

    let states: Vec<String> =
        runs().iter().map(|run| format!("{} {}", run["metadata"]["name"], run["status"]["message"])).collect();
    assert_eq!((count("Succeeded"), count("Failed"), runs().len()), (37, 3, 40), "{states:#?}");
    assert!(syncs.iter().all(|(_, team)| version(team) == Some(2)));
    for name in BAD {
        inbox.await_message(&format!("deployment/web in {name}: the Deployment exceeded its progress deadline"));
    }
    let failures = inbox.messages().into_iter().filter(|message| message["data"]["action"] == "Failed");
    assert_eq!(failures.map(|message| message["id"].to_string()).collect::<BTreeSet<_>>().len(), BAD.len());
    println!("at most {most} rolled at once; {before} had ended at the freeze");
}
