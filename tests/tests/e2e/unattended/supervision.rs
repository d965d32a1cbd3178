//! `superviseDirectChanges`: a change in the open window has the safety and the record of a queued one.

use std::time::Duration;

use maint_tests::{Alertmanager, Team, deployment, eventually, eventually_within, holds_for, merged};
use serde_json::{Value, json};

use super::{await_entry, await_reason, history, receiver, says, set};

fn supervised(name: &str, more: &Value) -> Team<'static> {
    let team = Team::new(name);
    team.feed("alice", "apply --server-side -f -", &web("nginx:1.26")).ok();
    team.await_rollout("web");
    team.open_with(&merged(json!({"queue": {"superviseDirectChanges": true, "rollbackOnFailure": true}}), more));
    team
}

fn web(image: &str) -> Value {
    merged(deployment("web", &json!({"image": image})), &json!({"spec": {"progressDeadlineSeconds": 2}}))
}

fn only_run(team: &Team) -> String {
    let runs = eventually("a run", || Some(team.runs()).filter(|runs| !runs.is_empty()));
    assert_eq!(runs.len(), 1, "{runs:#?}");
    runs[0]["metadata"]["name"].as_str().unwrap().to_owned()
}

#[test]
fn a_bad_image_is_undone_told_of_and_halts_only_its_namespace_until_its_admin_resumes() {
    let queue = json!({"onFailure": "Halt", "haltScope": "Namespace"});
    let team = supervised("watched", &json!({"queue": queue}));
    let (inbox, _server) = receiver(&team, "watched");
    set(&team, "--notify watched").ok();
    team.alice("set image deploy/web app=broken").ok();
    let run = only_run(&team);
    assert!(says(&team.await_run(&run, "Failed"), "It was rolled back") && team.image("web") == "nginx:1.26");
    inbox.await_message(&run);
    assert_eq!(await_entry(&team, "RolledBack", "deployment/web")["actor"], "alice");

    let outcome =
        team.feed("alice", "maint apply -f - --name web --force-conflicts -o json", &web("nginx:1.27")).json();
    let next = outcome["run"].as_str().unwrap();
    await_reason(&team, next, "Halted");
    assert_eq!(team.cluster.window("watched")["status"]["state"], "Open");
    team.bob("maint resume").fails("resuming a namespace takes its role admin");
    team.grant("bob", "ClusterRole", "admin");
    eventually("the role", || (team.bob("auth can-i create nmw").code == 0).then_some(()));
    assert!(team.bob("maint status").ok().contains("kubectl maint resume -n watched"));
    team.bob("maint resume").ok();
    team.await_run(next, "Succeeded");
    assert_eq!(await_entry(&team, "WindowChanged", "resume")["actor"], "bob");
    set(&team, "--notify ''").ok();
}

#[test]
fn a_gate_holds_direct_changes_and_check_agrees_but_an_override_passes() {
    let team = supervised("watched-gate", &json!({}));
    let alerts = Alertmanager::start(&team.cluster.folder);
    let alert = json!({"alertname": "Down", "severity": "critical"});
    alerts.fire(&alert);
    set(&team, &format!("--gate {} --gate-matcher severity=critical", alerts.url)).ok();
    eventually("the gate", || {
        team.alice("maint check deploy/web").stdout.contains("alert Down is firing").then_some(())
    });
    assert_eq!(team.alice("maint wait --timeout 1s").code, 1);
    let denial = team.alice("set image deploy/web app=nginx:1.27");
    assert!(denial.stderr.contains("waits for a gate (alert Down is firing)"), "{denial:#?}");
    let run = denial.queued();

    team.admin("maint override deploy/web --for 10m --reason mends").ok();
    team.bob("set env deploy/web MENDED=1").warns("let in by override");
    assert_eq!(await_entry(&team, "Overrode", "let in by override")["actor"], "bob");
    team.admin("delete maintenanceoverrides --all").ok();
    alerts.resolve(&alert);
    team.await_run(&run, "Succeeded");
    team.alice("maint wait --timeout 30s").ok();

    // A release is a run now, and the command returns when it is written.
    let outcome =
        team.feed("alice", "maint apply -f - --name web --force-conflicts -o json", &web("nginx:1.28")).json();
    assert!(outcome["applied"] == true && team.image("web") == "nginx:1.28", "{outcome:#}");
    team.await_run(outcome["run"].as_str().unwrap(), "Succeeded");
}

#[test]
fn a_change_that_another_webhook_then_refuses_is_no_failure() {
    let team = supervised("watched-refused", &json!({"queue": {"onFailure": "Halt"}}));
    // Validating webhooks are called side by side, and nothing listens for this one.
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let entry = json!({
        "name": "other.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": [rule],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", maint_tests::free_port())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
    });
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    team.cluster.api.must("POST", path, &json!({"metadata": {"name": team.name}, "webhooks": [entry]}));
    eventually("the other webhook", || {
        (team.alice("set image deploy/web app=broken --dry-run=server").code != 0).then_some(())
    });
    team.alice("set image deploy/web app=broken").fails("other.example.com");
    let run = only_run(&team);
    let status = eventually_within(Duration::from_secs(90), "the run to end", || {
        Some(team.run(&run)["status"].take()).filter(|status| status["outcome"].is_string())
    });
    team.cluster.api.must("DELETE", &format!("{path}/{}", team.name), &Value::Null);
    assert!(status["state"] == "Expired" && says(&status, "the write never landed"), "{status:#}");
    team.cluster.await_state(&team.name, "Open");
    assert!(history(&team).is_empty(), "{:#?}", history(&team));
}

#[test]
fn without_supervision_an_admitted_change_costs_no_run_and_no_request() {
    let team = Team::new("unsupervised");
    team.deploy("web");
    team.open_with(&json!({}));
    let ours = || {
        let entries = team.cluster.audit("/namespaces/unsupervised/").into_iter();
        entries.filter(|entry| entry["user"]["username"] == maint_core::names::CONTROLLER_USER).count()
    };
    team.alice("set image deploy/web app=nginx:1.27").ok();
    team.feed("alice", "apply --server-side --force-conflicts -f -", &web("nginx:1.28")).ok();
    holds_for(Duration::from_secs(2), "nothing is written", || team.runs().is_empty() && ours() == 0);
}
