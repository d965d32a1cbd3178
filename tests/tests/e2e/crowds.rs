//! Many teams under one window at once. What one of them does costs no other its records.

use maint_core::names::TRUSTED_PATH;
use maint_tests::{Alertmanager, Cluster, Setup, Team, deployment, eventually, merged};
use serde_json::{Value, json};
const ALL: &str = "all";

/// Calls `act` for each of `teams`, all at the same moment.
fn together<T: Send>(teams: &[Team], act: impl Fn(&Team) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = teams.iter().map(|team| scope.spawn(|| act(team))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn set_window(cluster: &Cluster, changes: &Value) {
    let spec =
        json!({"closeBuffer": "0s", "match": {"presets": ["workloads", "helm"]}, "queue": {"minInterval": "0s"}});
    cluster.set_window(ALL, &merged(spec, changes));
}

/// Creates the Secret of a revision, as Helm does.
fn store_revision(team: &Team, release: &str, version: u32, status: &str) {
    let labels = json!({"owner": "helm", "name": release, "version": version.to_string(), "status": status});
    let secret = json!({"metadata": {"name": format!("sh.helm.release.v1.{release}.v{version}"), "labels": labels}});
    team.cluster.api.must("POST", &team.path("/api/v1", "secrets?fieldManager=helm"), &secret);
}

fn set_image(team: &Team, name: &str, manager: &str, image: &str) -> Result<Value, (u16, String)> {
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}});
    let patch = merged(team.deployment(name), &patch);
    team.cluster.api.send(
        "PUT",
        &team.path("/apis/apps/v1", &format!("deployments/{name}?fieldManager={manager}")),
        &patch,
    )
}

#[test]
fn no_team_loses_a_record_to_the_others() {
    let cluster = Cluster::bare("crowds", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("");
    let team = |number| {
        let name = format!("team-{number}");
        cluster.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        let annotations = json!({"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": name});
        let metadata = json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations});
        let team = Team { cluster: &cluster, name };
        let web = merged(deployment("web", &json!({})), &json!({"metadata": metadata}));
        cluster.api.must("POST", &team.path("/apis/apps/v1", "deployments"), &web);
        team
    };
    let teams: Vec<Team> = (0..100).map(team).collect();

    every_upgrade_that_has_begun_may_finish(&cluster, &teams);
    a_flood_of_denials_keeps_out_no_other_namespaces_records(&teams);
    one_alert_halts_every_namespace_whose_soak_it_fails(&cluster, &teams[..90]);
}

fn every_upgrade_that_has_begun_may_finish(cluster: &Cluster, teams: &[Team]) {
    set_window(cluster, &json!({}));
    for number in 0..50 {
        store_revision(&teams[0], &format!("old-{number}"), 1, "deployed");
        let path = teams[0].path("/api/v1", &format!("secrets/sh.helm.release.v1.old-{number}.v1"));
        cluster.api.must("PATCH", &path, &json!({"metadata": {"labels": {"status": "uninstalling"}}}));
    }
    assert_eq!(teams[0].records("inProgress").len(), 50);
    let writes_of_window = || cluster.audit(&format!("/maintenancewindows/{ALL}/status")).len();
    let before = writes_of_window();

    together(teams, |team| store_revision(team, "app", 2, "pending-upgrade"));
    assert_eq!(writes_of_window(), before);
    set_window(cluster, &json!({"schedule": Team::later()}));

    let cut: Vec<_> =
        together(teams, |team| set_image(team, "web", "helm", "nginx:1.27").err()).into_iter().flatten().collect();
    assert_eq!(cut, []);
    assert!(!cluster.window(ALL).to_string().contains("team-"), "everybody can read the window");
}

fn a_flood_of_denials_keeps_out_no_other_namespaces_records(teams: &[Team]) {
    let (loud, quiet) = (&teams[98], &teams[99]);
    for number in 0..20 {
        quiet.cluster.api.must(
            "POST",
            &quiet.path("/apis/apps/v1", "deployments"),
            &deployment(&format!("d{number}"), &json!({})),
        );
    }
    let web = merged(loud.deployment("web"), &json!({"metadata": {"annotations": null}}));
    let changed = merged(web.clone(), &json!({"spec": {"template": {"metadata": {"labels": {"new": "yes"}}}}}));
    let flood = |client: usize| {
        let mut wire = loud.cluster.wire_as_front_proxy();
        for number in 0..1500 {
            let request = json!({
                "uid": "1", "operation": "UPDATE", "namespace": loud.name, "name": format!("d{client}-{number}"),
                "kind": {"kind": "Deployment"}, "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
                "userInfo": {"username": "robot"}, "options": {"fieldManager": "operator"}, "oldObject": web, "object": changed,
            });
            let answer =
                wire.post_for("system:apiserver", TRUSTED_PATH, json!({"request": request}).to_string().as_bytes());
            assert!(answer.unwrap().1.contains("NOT QUEUED: operator keeps its own state"));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| flood(0));
        flood(1);
        scope.spawn(|| flood(2));
        for number in 0..20 {
            let (_, message) = set_image(quiet, &format!("d{number}"), "operator", "nginx:1.27").unwrap_err();
            assert!(message.contains("NOT QUEUED: operator keeps its own state"), "{message}");
        }
    });
    assert!(
        loud.cluster.webhooks()[0].metric("maint_failures_total{what=\"drop_blocked_record\"}") > 0.0,
        "it was no flood"
    );
    eventually("the other namespace's records", || (quiet.runs().len() == 20).then_some(()));
}

fn one_alert_halts_every_namespace_whose_soak_it_fails(cluster: &Cluster, teams: &[Team]) {
    let alerts = Alertmanager::start(&cluster.folder);
    let gate = json!({"alertmanager": {"url": alerts.url, "matchers": ["severity=critical"]}});
    let queue = json!({
        "superviseDirectChanges": true, "soak": "1h", "gates": [gate], "onFailure": "Halt", "haltScope": "Namespace",
        "rollbackOnFailure": false,
    });
    cluster.define("widgets.test.kubemaint.dev", "Widget", "Namespaced", "v1", &Value::Null);
    let rules = json!([{"group": "test.kubemaint.dev", "resource": "widgets"}]);
    set_window(cluster, &json!({"match": {"presets": null, "resources": rules}, "queue": queue}));
    eventually("the gate", || cluster.window(ALL)["status"]["gates"].as_array().map(drop));
    for team in teams {
        let widget = json!({"apiVersion": "test.kubemaint.dev/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"v": 1}});
        let path = team.path("/apis/test.kubemaint.dev/v1", "widgets");
        cluster.api.must("POST", &path, &widget);
        cluster.api.must("PATCH", &format!("{path}/w"), &json!({"spec": {"v": 2}}));
    }
    let count = |is_it: fn(&Team) -> bool| teams.iter().filter(|team| is_it(team)).count();
    eventually("every soak", || {
        (count(|team| team.runs().iter().any(|run| run["status"]["soak"].is_object())) == teams.len()).then_some(())
    });

    alerts.fire(&json!({"alertname": "Down", "severity": "critical"}));

    eventually("every run to fail", || {
        (count(|team| team.runs().iter().any(|run| run["status"]["outcome"] == "Failed")) == teams.len()).then_some(())
    });
    assert_eq!(count(|team| team.records("halt").len() == 1), teams.len());
    assert_eq!(cluster.webhooks()[0].metric("maint_namespace_halted"), teams.len() as f64);
}
