//! A release that no window holds.

use super::*;

#[test]
fn in_an_open_window_it_leaves_what_kubectl_would_and_can_be_followed() {
    let [team, twin] = ["release-now", "release-now-twin"].map(Team::new);
    team.open_with(&json!({}));
    for team in [&team, &twin] {
        team.feed("alice", "apply -f -", &list(&objects(1)[1..])).ok();
    }
    let outcome = apply(&team, "alice", "--wait -o json", &objects(2)).json();
    twin.feed("alice", "apply --server-side -f -", &list(&objects(2))).ok();
    assert_eq!((&outcome["applied"], &outcome["reason"]), (&json!(true), &json!("RolledOut")));
    let web =
        json!({"kind": "Deployment", "namespace": "release-now", "name": "web", "change": "created", "guarded": false});
    assert_eq!((&outcome["objects"][3], &outcome["objects"][4]["change"]), (&web, &json!("configured")));
    assert_eq!(team.deployment("worker")["status"]["availableReplicas"], 1);
    assert_twins(&team, &twin);
    assert_eq!(team.run(outcome["run"].as_str().unwrap())["spec"]["release"]["atOnce"], true);

    let broken = [deployment("web", &json!({"image": "broken"}))];
    let late = apply(&team, "alice", "--wait --timeout 0s", &broken);
    assert_eq!(late.code, 1);
    late.fails("Timed out waiting for deployment/web in release-now");
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let team = Team::new("release-yaml");
    let yaml = |name: &str| {
        format!(
            "apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  paused: yes
  selector: {{matchLabels: &labels {{app: web}}}}
  template:
    metadata:
      labels: {{<<: *labels, day: 2027-01-09, version: 1.2.3, 8080: port}}
      annotations: {{at: 12:30, text: \"0644\"}}
    spec:
      terminationGracePeriodSeconds: 1_000
      automountServiceAccountToken: off
      containers: [{{name: app, image: app, resources: {{limits: {{cpu: 0.5, memory: 1e9}}}}}}]
      volumes: [{{name: a, secret: {{secretName: a, defaultMode: 0644}}}}, {{name: b, secret: {{secretName: b, defaultMode: 0x1ff}}}}]
"
        )
    };
    team.kubectl(&team.cluster.shell, "maint apply -f -", yaml("ours")).ok();
    team.kubectl(&team.cluster.shell, "apply --server-side -f -", yaml("theirs")).ok();
    assert_eq!(team.deployment("ours")["spec"], team.deployment("theirs")["spec"]);
}

#[test]
fn where_direct_changes_are_paced_it_takes_one_slot_as_a_run() {
    let team = closed_on_first_version(Team::new("release-paced"));
    team.open_with(&json!({"queue": {"paceDirectChanges": true, "minInterval": "1h"}}));
    let outcome = apply(&team, "alice", "--wait -o json", &objects(2)).json();
    assert_eq!((&outcome["applied"], &outcome["state"]), (&json!(true), &json!("Succeeded")));
    assert_eq!((team.image("worker").as_str(), team.runs().len()), ("app:2", 1));
    let next = queue(&team, &objects(3));
    assert_eq!(team.alice(&format!("maint run show {next} -o json")).json()["reason"], "MinInterval");
}
