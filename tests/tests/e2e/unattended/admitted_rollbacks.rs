//! `allowRollbacksFor`.

use maint_tests::{Team, deployment, eventually, tools};
use serde_json::{Value, json};

const LET_IN: &str = "let in as a rollback";

fn allowing(length: &str) -> Value {
    json!({"allowRollbacksFor": length})
}

fn await_records(team: &Team, count: usize) {
    let records = || team.records("reversible").len();
    eventually("the changes to be on record", || (records() >= count).then_some(()));
}

/// Each Deployment goes from nginx:1.26 to 1.27 in the open window.
fn released(name: &str, length: &str, deployments: &[&str]) -> Team<'static> {
    let team = Team::new(name);
    team.open_with(&allowing(length));
    for name in deployments {
        team.feed("alice", "apply -f -", &deployment(name, &json!({}))).ok();
        team.await_rollout(name);
        team.feed("alice", "apply -f -", &deployment(name, &json!({"image": "nginx:1.27"}))).ok();
    }
    await_records(&team, deployments.len());
    deployments.iter().for_each(|name| team.await_rollout(name));
    team.close_with(&allowing(length));
    team
}

#[test]
fn the_exact_reverse_of_a_recent_change_is_admitted_from_any_client_and_nothing_else_is() {
    let team = released("reverse", "2h", &["undone", "applied", "released", "extended", "edited", "waiting"]);
    team.cluster.shell.run("kubectl maint freeze reverse --reason incident").ok();
    let old = |name| deployment(name, &json!({}));

    team.bob("rollout undo deploy/undone").warns(LET_IN);
    team.await_event("MaintenanceRollback", "a change by bob was let in as a rollback");
    let audited = team.cluster.audit("/namespaces/reverse/deployments/undone");
    assert!(audited.iter().any(|entry| entry["annotations"].to_string().contains("kubemaint.dev/rollback")));
    assert!(team.feed("alice", "maint check -f -", &old("applied")).ok().contains(LET_IN));
    team.feed("alice", "apply -f -", &old("applied")).warns(LET_IN);
    assert_eq!(team.feed("alice", "maint apply -f - --name old -o json", &old("released")).json()["applied"], true);
    assert!(["undone", "applied", "released"].iter().all(|name| team.image(name) == "nginx:1.26"));

    team.await_rollout("undone");
    let again = team.bob("rollout undo deploy/undone").fails("NOT APPLIED: maintenance window");
    assert!(again.contains("This is no rollback of a change that the window let in within the last 2h"), "{again}");
    let with_more = deployment("extended", &json!({"env": [{"name": "DEBUG", "value": "1"}]}));
    team.feed("alice", "apply -f -", &with_more).not_queued("a plain kubectl apply");
    let sets = team.cluster.api.list(&team.path("/apis/apps/v1", "replicasets?labelSelector=app%3Dedited"));
    let earlier =
        sets.iter().find(|set| set.to_string().contains("nginx:1.26") && set["spec"]["replicas"] == 0).unwrap();
    team.alice(&format!("set image rs/{} app=nginx:evil", earlier["metadata"]["name"].as_str().unwrap())).ok();
    team.alice("rollout undo deploy/edited").queued();

    // A pipeline's failure step takes back what is queued, not what is live.
    let run = team.alice("set image deploy/waiting app=nginx:1.28").queued();
    team.alice("rollout undo deploy/waiting").not_queued("this undo withdraws queued run");
    team.await_run(&run, "Cancelled");
    assert!(["extended", "edited", "waiting"].iter().all(|name| team.image(name) == "nginx:1.27"));

    team.admin("delete maintenancerecords --all").fails("only maint-webhook may");
}

#[test]
fn a_rollback_is_held_once_its_time_has_run_out_and_where_it_is_off_the_denial_says_how_to_get_it_in() {
    let team = released("run-out", "1h", &["late", "off"]);
    team.close_with(&allowing("1s"));
    eventually("the time to run out", || {
        let old = deployment("late", &json!({}));
        team.feed("alice", "apply --dry-run=server -f -", &old).stderr.contains("would be denied").then_some(())
    });
    team.alice("rollout undo deploy/late").queued();
    team.close();
    let message = team.alice("rollout undo deploy/off").fails("This looks like a rollback. To get it in now, override");
    assert!(message.contains("kubectl maint window set run-out --allow-rollbacks-for 2h"), "{message}");
}

#[test]
fn a_replayed_run_can_be_rolled_back_the_next_morning() {
    let team = Team::new("morning");
    team.deploy("web");
    team.close_with(&allowing("12h"));
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.open();
    team.await_run(&run, "Succeeded");
    await_records(&team, 1);
    team.close_with(&allowing("12h"));
    team.bob("rollout undo deploy/web").warns(LET_IN);
    assert_eq!(team.image("web"), "nginx:1.26");
}

#[test]
fn helm_rolls_back_its_last_upgrade_and_no_further() {
    for version in ["helm3", "helm4"] {
        let team = Team::new(&format!("{version}-reverse"));
        let spec = json!({"allowRollbacksFor": "2h", "match": {"presets": ["workloads", "helm"]}});
        let helm = |arguments: &str| {
            let line = format!("'{}' -n {} {arguments}", tools(version).join("helm").display(), team.name);
            team.cluster.shell_of("alice").run(&line)
        };
        team.open_with(&spec);
        for tag in ["1.25", "1.26", "1.27"] {
            helm(&format!("upgrade --install app tests/data/chart --set-string tag={tag}")).ok();
        }
        await_records(&team, 4);
        team.close_with(&spec);
        helm("rollback app 1").not_queued("Helm keeps its own state");
        helm("rollback app").ok();
        assert_eq!(team.image("web"), "nginx:1.26");
        assert_eq!(team.alice("get configmap web -o jsonpath={.data.tag}").ok(), "1.26");
        helm("rollback app").not_queued("Helm keeps its own state");
    }
}
