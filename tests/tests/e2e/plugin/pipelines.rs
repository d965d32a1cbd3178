//! `check` and `wait`.

use chrono::{TimeDelta, Utc};
use maint_core::time::rfc3339;
use maint_tests::{Team, deployment, merged};
use serde_json::json;

use super::{Background, exits};

#[test]
fn check_of_a_file_agrees_with_the_webhook_and_changes_nothing() {
    let team = Team::new("plugin-check");
    let container = json!({
        "env": [{"name": "A", "value": "1"}],
        "ports": [{"containerPort": 80}],
        "resources": {"limits": {"cpu": 0.5}},
    });
    let web = deployment("web", &container);
    team.feed("alice", "apply -f -", &web).ok();
    team.await_rollout("web");
    team.close_bare();
    let cases = [
        (web.clone(), "Admitted"),
        (merged(web.clone(), &json!({"spec": {"replicas": 2}})), "Admitted"),
        (deployment("new", &container), "Admitted"),
        (json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}), "Admitted"),
        (deployment("web", &merged(container.clone(), &json!({"image": "nginx:1.27"}))), "Queued"),
        (deployment("web", &merged(container.clone(), &json!({"env": null}))), "Queued"),
    ];
    let before = team.deployment("web");
    for (manifest, verdict) in &cases {
        let output = team.feed("alice", "maint check -f - -o json", manifest);
        assert_eq!(output.stderr, "");
        exits(output, i32::from(*verdict != "Admitted"), &format!(r#""verdict": "{verdict}""#));
    }
    exits(team.feed("alice", "maint check -f - --field-manager helm", &cases[4].0), 1, "helm keeps its own state");
    assert_eq!((team.deployment("web"), team.runs()), (before, Vec::new()));
    for (manifest, verdict) in &cases {
        let applied = team.feed("alice", "apply -f -", manifest);
        drop(if *verdict == "Admitted" { applied.ok() } else { applied.queued() });
    }
    exits(
        team.feed("alice", "maint check -f -", &merged(web, &json!({"apiVersion": "apps/v2"}))),
        2,
        "did you mean apps/v1?",
    );
}

#[test]
fn check_goes_by_the_time_the_user_and_the_labels() {
    let team = Team::new("plugin-at");
    team.deploy("web");
    let schedule = json!([{"from": "2099-01-05 22:00", "until": "2099-01-05 23:00"}]);
    team.open_with(&json!({"timeZone": "Asia/Tokyo", "schedule": schedule, "exempt": {"users": ["bob"]}}));
    exits(team.alice("maint check deploy/web"), 1, r#"maintenance window "plugin-at" is closed"#);
    exits(team.alice("maint check deploy/web --at '2099-01-05 10:30pm'"), 0, "is open");
    exits(team.alice("maint check --at 2099-01-05T22:30:00Z"), 1, "is closed");
    exits(team.bob("maint check"), 0, "no window guards it");

    team.close_with(&json!({"match": {"namespaceSelector": {"matchLabels": {"stage": "live"}}}}));
    exits(team.alice("maint check"), 0, "no window guards it");
    exits(team.admin("maint check --as stranger"), 1, "every namespaceSelector is taken to match");
    team.close_with(&json!({"whenClosed": "Warn"}));
    exits(team.alice("maint check"), 0, "admitted with a warning");
}

#[test]
fn wait_returns_when_the_clock_or_an_edit_opens_the_window() {
    let team = Team::new("plugin-wait");
    team.deploy("web");
    team.close();
    exits(team.alice("maint wait --timeout 300ms"), 1, "Timed out");
    let waiting = Background::start(&team.cluster.shell_of("alice"), "wait deploy/web -n plugin-wait");
    waiting.await_text("is closed");
    let opens = Utc::now() + TimeDelta::seconds(3);
    team.open_with(&json!({"schedule": [{"from": rfc3339(opens), "until": "2099-01-01"}]}));
    waiting.await_exit(0, "admitted");
    assert!(Utc::now().timestamp() >= opens.timestamp());
    team.alice("set image deploy/web app=nginx:1.27").ok();
}

#[test]
fn a_mistyped_namespace_draws_a_warning_and_keeps_the_exit_code() {
    let team = Team::new("plugin-mistyped");
    for verb in ["check", "wait"] {
        let line = format!("kubectl maint {verb} -n plugin-mistpyed");
        team.cluster.shell.run(&line).warns("namespace plugin-mistpyed does not exist; did you mean plugin-mistyped?");
        team.cluster.shell_of("alice").run(&line).warns("it may be that it does not exist");
        assert_eq!(team.alice(&format!("maint {verb}")).stderr, "");
    }
    let elsewhere = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "default"}});
    team.feed("admin", "maint check -f -", &elsewhere).warns("ignored for objects that name their namespace: default");
}
