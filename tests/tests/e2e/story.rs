//! The main job: a change is held outside the window and applied inside it.

use chrono::{TimeDelta, Utc};
use maint_core::time::{Time, rfc3339};
use maint_tests::{Cluster, Team, deployment, eventually};
use serde_json::{Value, json};

pub fn time(value: &Value) -> Time {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("not a time: {value}"))
}

#[test]
fn a_denied_change_is_queued_and_applied_as_its_author_when_the_window_opens() {
    let team = Team::new("story");
    team.grant("alice", "ClusterRole", "maint-overrider");
    team.deploy("web");
    let berlin = "Europe/Berlin".parse::<maint_core::time::Zone>().unwrap();
    let at = |hours| berlin.local(Utc::now() + TimeDelta::hours(hours)).format("%H:%M");
    let set = |start, stop| {
        let line = format!(
            "kubectl maint window set story --start {start} --stop {stop} --timezone Europe/Berlin --namespaces story"
        );
        team.cluster.shell.run(&line).ok()
    };
    set(at(3), at(6));

    let denial = team.alice("set image deploy/web app=nginx:1.27");
    let message = denial.stderr.clone();
    let run = denial.queued();
    assert!(
        message.contains(&format!("Warning: deployment/web was not changed: the change is queued as run {run}")),
        "{message}"
    );
    assert!(message.contains(&format!("kubectl maint run cancel {run} -n story")), "{message}");
    assert!(message.contains("To run now:  kubectl maint run now web-"), "{message}");
    assert_eq!(team.image("web"), "nginx:1.26");

    let status = || team.alice("maint status story -o json").json();
    let shown = status();
    assert_eq!((&shown["windows"][0]["state"], &shown["windows"][0]["open"]), (&json!("Closed"), &json!(false)));
    assert_eq!((&shown["runs"][0]["name"], &shown["runs"][0]["state"]), (&json!(run), &json!("Queued")));
    assert_eq!(shown["runs"][0]["author"], "alice");

    team.cluster.kubelet.hold("story");
    set(at(-2), at(3));
    team.await_run(&run, "Running");
    let shown = status();
    assert_eq!((&shown["windows"][0]["state"], &shown["runs"][0]["state"]), (&json!("Running"), &json!("Running")));
    assert_eq!(team.image("web"), "nginx:1.27");

    team.cluster.kubelet.release("story");
    team.await_run(&run, "Succeeded");
    team.alice("rollout status deploy/web --timeout=20s").ok();
    assert_eq!(team.alice("maint run list -o json").json()["runs"][0]["state"], "Succeeded");
    assert!(!team.deployment("web")["metadata"]["annotations"].to_string().contains("kubemaint.dev"));
    for reason in ["MaintenanceQueued", "MaintenanceRunning", "MaintenanceSucceeded"] {
        assert_eq!(team.await_event(reason, &run)["involvedObject"]["name"], "web");
    }
    let replays = team.cluster.audit(&format!("/run\":\"story/{run}\""));
    let replay =
        replays.iter().find(|entry| entry["responseStatus"]["code"] == 200).expect("the replay in the audit log");
    assert_eq!(replay["impersonatedUser"]["username"], "alice");
    assert_eq!(replay["impersonatedUser"]["groups"], json!(["team", "system:authenticated"]));
}

#[test]
fn the_clock_alone_opens_and_closes_a_window_and_a_run_under_way_finishes() {
    let team = Team::new("clock");
    team.deploy("web");
    team.deploy("api");
    team.close();
    team.cluster.kubelet.hold("clock");
    let [first, second] =
        ["web", "api"].map(|name| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued());

    // This is the last edit of the window.
    let opens: Time = rfc3339(Utc::now() + TimeDelta::seconds(6)).parse().unwrap();
    let closes = opens + TimeDelta::seconds(30);
    let tomorrow = json!({"from": rfc3339(opens + TimeDelta::days(1)), "until": rfc3339(opens + TimeDelta::days(2))});
    team.open_with(
        &json!({"closeBuffer": "20s", "schedule": [{"from": rfc3339(opens), "until": rfc3339(closes)}, tomorrow]}),
    );

    assert!(time(&team.await_run(&first, "Running")["startedAt"]) >= opens);
    team.cluster.await_state("clock", "Finishing");
    assert!(Utc::now() >= closes - TimeDelta::seconds(20));
    team.bob("delete deploy/api").fails("is closing (nothing new starts in its last 20s)");

    team.cluster.kubelet.release("clock");
    team.await_run(&first, "Succeeded");
    team.cluster.await_state("clock", "Closing");
    team.cluster.await_state("clock", "Closed");
    assert!(Utc::now() >= closes);
    assert_eq!(
        (team.run(&second)["status"]["state"].as_str(), team.image("api").as_str()),
        (Some("Queued"), "nginx:1.26")
    );
    assert_eq!(team.cluster.window("clock")["metadata"]["generation"], 2);
}

#[test]
fn what_starts_no_update_passes_a_closed_window() {
    let team = Team::new("passes");
    team.deploy("web");
    team.close();
    team.alice("scale deploy/web --replicas=3").ok();
    team.alice("label deploy/web tier=front").ok();
    team.alice("annotate deploy/web note=x").ok();
    team.alice("rollout pause deploy/web").ok();
    team.alice("create deployment new --image=nginx:1.27").ok();
    team.await_rollout("new");
    assert_eq!(team.runs(), [] as [Value; 0]);
}

#[test]
fn every_way_to_start_a_workload_update_is_held() {
    let team = Team::new("ways");
    let workload = |kind: &str, name: &str, spec: Value| {
        let manifest = maint_tests::merged(deployment(name, &json!({})), &json!({"kind": kind, "spec": spec}));
        team.feed("alice", "create -f -", &manifest).ok();
    };
    workload("Deployment", "paused", json!({"paused": true}));
    workload("Deployment", "web", json!({}));
    workload("StatefulSet", "db", json!({"updateStrategy": {"rollingUpdate": {"partition": 2}}}));
    workload("StatefulSet", "manual", json!({"updateStrategy": {"type": "OnDelete"}}));
    workload("DaemonSet", "agent", json!({"updateStrategy": {"type": "OnDelete"}}));
    team.close_with(&json!({"whenClosed": "deny"}));

    let partition =
        |n| format!(r#"patch sts db -p '{{"spec":{{"updateStrategy":{{"rollingUpdate":{{"partition":{n}}}}}}}}}'"#);
    let rolling = r#"-p '{"spec":{"updateStrategy":{"type":"RollingUpdate"}}}'"#;
    for line in [
        "rollout resume deploy/paused",
        "rollout restart deploy/web",
        "set image deploy/paused app=nginx:1.27",
        "set image sts/db app=nginx:1.27",
        "set image ds/agent app=nginx:1.27",
        r#"patch deploy web -p '{"spec":{"template":{"spec":{"containers":[{"name":"app","securityContext":{}}]}}}}'"#,
        &partition(1),
        &format!("patch sts manual {rolling}"),
        &format!("patch ds agent {rolling}"),
        "delete deploy/web",
        "delete sts/db --cascade=orphan",
        "delete --raw /apis/apps/v1/namespaces/ways/daemonsets",
    ] {
        team.alice(line).not_queued("the window's whenClosed is Deny");
    }
    let (uid, changed) =
        (team.deployment("web")["metadata"]["uid"].clone(), deployment("web", &json!({"image": "nginx:1.27"})));
    for line in ["replace --force -f -", "apply --force -f -"] {
        team.feed("alice", line, &changed).not_queued("the window's whenClosed is Deny");
    }
    assert_eq!(team.deployment("web")["metadata"]["uid"], uid);
    team.alice(&partition(3)).ok();
}

#[test]
fn warn_lets_a_change_in_and_a_dry_run_only_tells() {
    let team = Team::new("mild");
    team.deploy("web");
    team.close();
    let dry_run = "set image deploy/web app=nginx:1.27 --dry-run=server";
    team.alice(dry_run).warns("this change would be denied and queued: maintenance window \"mild\" is closed");
    team.alice(&format!("{dry_run} --warnings-as-errors")).fails("would be denied");
    assert_eq!(team.feed("alice", "diff -f -", &deployment("web", &json!({"image": "nginx:1.27"}))).code, 1);

    team.close_with(&json!({"whenClosed": "Warn"}));
    team.alice("set image deploy/web app=nginx:1.28")
        .warns("is closed; the change is let in because whenClosed is Warn");
    assert_eq!((team.image("web").as_str(), team.runs().len()), ("nginx:1.28", 0));
}

#[test]
fn an_erased_or_falsified_state_comes_back_the_same() {
    let team = Team::new("erased");
    team.deploy("web");
    team.close();
    let path = format!("{}/maintenancewindows/erased/status", Cluster::API);
    for status in [json!({"state": null}), json!({"state": "Open", "open": true}), Value::Null] {
        team.cluster.api.must("PATCH", &path, &json!({"status": status}));
        team.alice("delete deploy/web").not_queued("a deletion");
        eventually("the same status", || {
            let status = team.cluster.window("erased")["status"].clone();
            (status["state"] == "Closed" && status["open"] == false).then_some(())
        });
    }
}

#[test]
fn the_webhook_refuses_an_invalid_window_and_names_the_field_and_the_value() {
    let apply = |spec: Value| {
        let window = json!({
            "apiVersion": "kubemaint.dev/v1alpha1",
            "kind": "MaintenanceWindow",
            "metadata": {"name": "refused"},
            "spec": spec,
        });
        Cluster::shared().shell.feed("kubectl apply --dry-run=server -f -", window)
    };
    apply(json!({"schedule": [{"start": "25:00", "stop": "02:00"}]}))
        .fails(r#"spec.schedule[0].start: "25:00" is not a time of day"#);
    apply(json!({"timeZone": "Europe/Berln"}))
        .fails(r#"spec.timeZone: "Europe/Berln" is not a time zone; did you mean Europe/Berlin?"#);
    apply(json!({"schedule": [{"cron": "0 0 30 2 *", "duration": "1h"}]})).fails("never matches");
    apply(json!({"whenClosed": "Later"})).fails(r#""Later" is not Queue, Deny or Warn"#);
    apply(json!({"match": {"presets": ["workload"]}})).fails("did you mean workloads?");
    apply(json!({"schedule": [{"cron": "0 0 1-7 * MON", "duration": "1h"}]})).warns("MON#1");
    let nodes = apply(json!({"match": {"presets": ["nodes"]}}));
    assert_eq!((nodes.code, nodes.stderr.as_str()), (0, ""), "it holds a drain by itself");
    let sloppy = json!({
        "timeZone": " europe/berlin",
        "whenClosed": "DENY ",
        "schedule": [{"days": ["Weekdays"], "start": "9PM", "stop": "0:10:0"}],
    });
    apply(sloppy).ok();
    assert!(Cluster::shared().shell.run("kubectl explain mw.spec.closeBuffer").ok().contains("Nothing new starts"));
}

#[test]
fn the_demo_ships_one_change_and_undoes_another() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_maint-dev")).arg("demo").output().unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && shown.contains("It was rolled back"),
        "{shown}{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
