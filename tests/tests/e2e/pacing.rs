//! The interval, the slots, timeouts and halts.

use std::time::Duration;

use chrono::TimeDelta;
use maint_tests::{Api, Team, eventually, holds_for};
use serde_json::{Value, json};

use crate::story::time;

fn queue_all<const N: usize>(team: &Team, names: [&str; N], image: &str) -> [String; N] {
    names.map(|name| team.alice(&format!("set image deploy/{name} app={image}")).queued())
}

#[test]
fn runs_start_in_order_and_an_interval_apart_even_if_the_last_one_is_deleted() {
    let team = Team::new("interval");
    ["a", "b"].iter().for_each(|name| team.deploy(name));
    team.close_with(&json!({"queue": {"minInterval": "1h", "maxConcurrent": 2}}));
    let [first, second] = queue_all(&team, ["b", "a"], "nginx:1.27");
    team.open();
    let started = time(&team.await_run(&first, "Succeeded")["startedAt"]);
    team.cluster.await_state("interval", "CoolingDown");
    team.alice(&format!("delete mrun {first}")).ok();
    holds_for(Duration::from_secs(1), "the second run waits", || team.run(&second)["status"]["state"] == "Queued");
    team.open_with(&json!({"queue": {"minInterval": "8s"}}));
    assert!(time(&team.await_run(&second, "Succeeded")["startedAt"]) - started >= TimeDelta::seconds(8));
    team.cluster.await_state("interval", "Open");
}

#[test]
fn a_slot_is_held_until_the_rollout_ends_or_the_target_is_deleted() {
    let team = Team::new("slots");
    ["a", "b", "c", "d"].iter().for_each(|name| team.deploy(name));
    team.close_with(&json!({"queue": {"maxConcurrent": 2}}));
    let [a, b, c, d] = queue_all(&team, ["a", "b", "c", "d"], "nginx:1.27");
    team.cluster.kubelet.hold("slots");
    team.open();
    team.await_run(&b, "Running");
    team.alice(&format!("delete mrun {a}")).ok();
    holds_for(Duration::from_secs(3), "the third run waits", || team.run(&c)["status"]["state"] == "Queued");
    team.alice("delete deploy/b").ok();
    assert_eq!(team.await_run(&b, "Cancelled")["message"], "the target has been deleted");
    team.await_run(&c, "Running");
    assert_eq!(team.run(&d)["status"]["state"], "Queued");
    team.cluster.kubelet.release("slots");
    team.await_run(&d, "Succeeded");
    team.cluster.await_state("slots", "Open");
}

#[test]
fn a_failed_rollout_halts_the_queue_until_somebody_resumes_it() {
    let team = Team::new("halt");
    ["bad", "good"].iter().for_each(|name| team.deploy(name));
    team.close_with(
        &json!({"queue": {"runTimeout": "2s", "onFailure": "Halt", "haltScope": "Window", "rollbackOnFailure": false}}),
    );
    let ([bad], [good]) = (queue_all(&team, ["bad"], "nginx:broken"), queue_all(&team, ["good"], "nginx:1.27"));
    team.open();
    assert!(team.await_run(&bad, "Failed")["message"].as_str().unwrap().contains("runTimeout (2s)"));
    team.alice(&format!("delete mrun {bad}")).ok();
    team.cluster.await_state("halt", "Halted");
    team.open_with(&json!({"queue": {"onFailure": "Halt", "haltScope": "Window", "rollbackOnFailure": false}}));
    team.alice("rollout undo deploy/bad").ok();
    holds_for(Duration::from_secs(1), "nothing starts", || team.run(&good)["status"]["state"] == "Queued");
    team.cluster.shell.run("kubectl maint resume halt").ok();
    team.await_run(&good, "Succeeded");
}

#[test]
fn a_run_needs_all_its_windows_and_holds_up_no_other() {
    let team = Team::new("several");
    ["db", "web"].iter().for_each(|name| team.deploy(name));
    team.alice("label deploy/db tier=data").ok();
    let data = team.spec(&json!({"match": {"objectSelector": {"matchLabels": {"tier": "data"}}}}));
    team.cluster.set_window("several-data", &maint_tests::merged(data.clone(), &json!({"schedule": Team::later()})));
    team.close();
    let [db, web] = queue_all(&team, ["db", "web"], "nginx:1.27");
    team.open();
    team.await_run(&web, "Succeeded");
    assert_eq!(team.run(&db)["status"]["state"], "Queued");
    team.cluster.kubelet.hold("several");
    team.cluster.set_window("several-data", &data);
    team.await_run(&db, "Running");
    ["several", "several-data"].iter().for_each(|window| team.cluster.await_state(window, "Running"));
}

#[test]
fn a_run_far_back_is_counted_and_can_be_cancelled_or_started() {
    let (team, names) = (Team::new("far-back"), ["a", "b", "c", "d", "e", "f", "g"]);
    names.iter().for_each(|name| team.deploy(name));
    team.close();
    let await_count = |count: i32| {
        eventually("the count", || (team.cluster.window("far-back")["status"]["queued"] == count).then_some(()))
    };
    let runs = queue_all(&team, names, "nginx:1.27");
    runs.iter().for_each(|run| team.await_rehearsed(run));
    await_count(7);
    team.alice(&format!("maint run cancel {}", runs[5])).ok();
    team.await_run(&runs[5], "Cancelled");
    await_count(6);
    team.admin(&format!("maint run now {} --reason outage", runs[6])).ok();
    team.await_run(&runs[6], "Succeeded");
    await_count(5);
    assert!(runs[..5].iter().all(|run| team.run(run)["status"]["state"] == "Queued"));
}

#[test]
fn fifty_changes_during_a_run_lead_to_one_follow_up_run() {
    let team = Team::new("burst");
    team.deploy("web");
    team.open_with(&json!({"queue": {"paceDirectChanges": true, "maxConcurrent": 2}}));
    team.cluster.kubelet.hold("burst");
    team.alice("set image deploy/web app=nginx:0").ok();
    let (alice, path) = (
        Api::new(&team.cluster.kubeconfig("alice")),
        team.path("/apis/apps/v1", "deployments/web?fieldManager=kubectl-patch"),
    );
    let change = |number: usize| {
        let container = json!({"name": "app", "image": format!("nginx:{number}")});
        let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        let message = alice.denial("PATCH", &path, &patch);
        assert!(message.contains("has no free slot") && message.contains("queued as run"), "{message}");
    };
    std::thread::scope(|scope| {
        (0..7).for_each(|thread| drop(scope.spawn(move || (1..8).for_each(|n| change(thread * 7 + n)))))
    });
    change(50);

    let of_mode = |mode: &str| team.runs().into_iter().filter(|run| run["spec"]["mode"] == mode).collect::<Vec<_>>();
    assert_eq!((of_mode("Direct").len(), of_mode("Replay").len(), team.image("web").as_str()), (1, 1, "nginx:0"));
    team.cluster.kubelet.release("burst");
    team.await_run(of_mode("Replay")[0]["metadata"]["name"].as_str().unwrap(), "Succeeded");
    assert_eq!((team.runs().len(), team.image("web").as_str()), (2, "nginx:50"));
    assert_eq!(team.deployment("web")["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "3");
}

#[test]
fn the_example_throttle_spaces_out_a_burst_of_host_changes_and_the_last_value_wins() {
    let team = Team::new("throttle");
    team.alice("create ingress web --rule h0.example.com/=web:80").ok();
    let example =
        std::fs::read_to_string(maint_tests::repository().join("manifests/examples/dns-throttle.yaml")).unwrap();
    let spec = serde_saphyr::from_str::<Value>(&example).unwrap()["spec"].take();
    team.open_with(&maint_tests::merged(spec, &json!({"queue": {"minInterval": "3s"}})));
    for number in 1..=25 {
        let patch = json!([{"op": "replace", "path": "/spec/rules/0/host", "value": format!("h{number}.example.com")}]);
        let output = team.alice(&format!("patch ingress web --type json -p '{patch}'"));
        if output.code != 0 {
            output.queued();
        }
    }
    let runs = eventually("the queue to drain", || {
        Some(team.runs()).filter(|runs| runs.iter().all(|run| run["status"]["outcome"].is_string()))
    });
    assert!(runs.iter().all(|run| run["status"]["outcome"] == "Succeeded"), "{runs:#?}");
    assert_eq!(team.alice("get ingress web -o jsonpath={.spec.rules[0].host}").ok(), "h25.example.com");

    // The API server's own account of the guarded writes that it let through.
    let log = team.cluster.audit("/namespaces/throttle/ingresses/web");
    let writes = log.iter().filter(|entry| {
        entry["responseStatus"]["code"] == 200 && !entry["requestURI"].as_str().unwrap().contains("dryRun")
    });
    let guarded: Vec<_> =
        writes.filter(|entry| entry["annotations"].to_string().contains("kubemaint.dev/verdict")).collect();
    assert!((2..25).contains(&guarded.len()), "{} writes", guarded.len());
    for pair in guarded.windows(2) {
        assert!(
            time(&pair[1]["stageTimestamp"]) - time(&pair[0]["stageTimestamp"]) >= TimeDelta::milliseconds(2990),
            "{pair:#?}"
        );
    }
    let mut spans: Vec<_> =
        runs.iter().map(|run| ["startedAt", "finishedAt"].map(|name| time(&run["status"][name]))).collect();
    spans.sort();
    assert!(spans.windows(2).all(|pair| pair[0][1] <= pair[1][0]), "{spans:?}");
}

#[test]
fn a_full_warn_window_only_warns_and_does_not_loosen_another() {
    let team = Team::new("paced-warn");
    ["a", "b", "c"].iter().for_each(|name| team.deploy(name));
    let paced = json!({"queue": {"paceDirectChanges": true, "minInterval": "1h"}});
    team.open_with(&maint_tests::merged(paced.clone(), &json!({"whenClosed": "Warn"})));
    assert_eq!(team.alice("set image deploy/a app=nginx:1.27").stderr, "");
    team.cluster.set_window("paced-warn-strict", &team.spec(&paced));
    team.alice("set image deploy/b app=nginx:1.27").warns("window \"paced-warn\" has no free slot");
    let denial = team.alice("delete deploy/c").fails("window \"paced-warn-strict\" has no free slot");
    assert!(denial.contains("Re-run it when it has its turn"), "{denial}");
}

#[test]
fn a_reservation_lapses_when_its_write_never_lands() {
    let team = Team::new("lapse");
    team.deploy("web");
    team.open_with(&json!({"queue": {"paceDirectChanges": true, "minInterval": "1h"}}));
    // Another webhook, which nothing answers, fails the request after ours have admitted it.
    let failing = json!({"metadata": {"name": "lapse"}, "webhooks": [{
        "name": "lapse.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", maint_tests::free_port())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "lapse"}},
        "rules": [
            {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]},
        ],
    }]});
    team.cluster.api.must("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", &failing);
    eventually("the other webhook", || (team.alice("label deploy/web a=b --dry-run=server").code != 0).then_some(()));
    team.alice("set image deploy/web app=nginx:1.27").fails("lapse.example.com");
    let run = team.runs()[0]["metadata"]["name"].as_str().unwrap().to_owned();
    assert_eq!(team.await_run(&run, "Expired")["message"], "admitted, but the write never landed");
    eventually("an empty record", || team.cluster.window("lapse")["status"]["pacing"].is_null().then_some(()));
}
