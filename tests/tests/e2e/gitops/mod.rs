//! Argo CD and Flux without their controllers, which run in `make test-neighbours`.

mod argo_cd;
mod flux;
pub mod recorded;

use std::sync::Once;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use maint_tests::{Cluster, Team, eventually, merged};
use serde_json::{Value, json};

const KINDS: [(&str, &str, &str, &str); 4] = [
    ("applicationsets", "argoproj.io", "v1alpha1", "ApplicationSet"),
    ("applications", "argoproj.io", "v1alpha1", "Application"),
    ("kustomizations", "kustomize.toolkit.fluxcd.io", "v1", "Kustomization"),
    ("helmreleases", "helm.toolkit.fluxcd.io", "v2", "HelmRelease"),
];

pub fn define_kinds(cluster: &Cluster) {
    for (plural, group, version, kind) in KINDS {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let subresources = if kind == "Application" { json!({}) } else { json!({"status": {}}) };
        let version =
            json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources});
        let names = json!({"plural": plural, "kind": kind});
        let definition = json!({
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        });
        let made = cluster.api.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
        assert!(matches!(made, Ok(_) | Err((409, _))), "{made:?}");
        eventually(plural, || {
            cluster
                .api
                .get(&format!("/apis/{group}/{}/{plural}", definition["spec"]["versions"][0]["name"].as_str().unwrap()))
                .as_object()
                .map(drop)
        });
    }
}

/// A team, and the namespace of the tool that deploys to it.
fn teams(name: &str) -> (Team<'static>, Team<'static>) {
    static DEFINED: Once = Once::new();
    let cluster = Cluster::shared();
    DEFINED.call_once(|| define_kinds(cluster));
    for (plural, group, ..) in KINDS {
        eventually(plural, || (cluster.shell.run(&format!("kubectl get {plural}.{group}")).code == 0).then_some(()));
    }
    (Team::new(name), Team::new(&format!("{name}-system")))
}

/// Makes a service account in `home` that may do anything there and in `team`. Gives the name of its kubeconfig.
fn account(home: &Team, team: &Team, name: &str) -> String {
    let cluster = home.cluster;
    cluster.api.must("POST", &home.path("/api/v1", "serviceaccounts"), &json!({"metadata": {"name": name}}));
    let own = format!("{}-{name}", home.name);
    std::fs::rename(cluster.sign_in(&home.name, name), cluster.kubeconfig(&own)).unwrap();
    for place in [home, team] {
        place.grant(&format!("system:serviceaccount:{}:{name}", home.name), "ClusterRole", "cluster-admin");
    }
    eventually("the roles", || (team.feed(&own, "get secrets", &Value::Null).code == 0).then_some(()));
    own
}

/// Lets the team's window open by its schedule, in a moment. Gives that time.
fn schedule_opening(team: &Team) -> DateTime<Utc> {
    let opening = (Utc::now() + TimeDelta::seconds(3)).trunc_subsecs(0);
    let spec = team.cluster.window(&team.name)["spec"].clone();
    team.cluster.store_window(
        &team.name,
        &merged(spec, &json!({"schedule": [{"from": opening, "until": opening + TimeDelta::hours(1)}]})),
    );
    opening
}

/// When the object at `path` was woken, and as whom, by the audit log.
fn await_wake_up(team: &Team, path: &str) -> (DateTime<Utc>, String) {
    let is_ours = |entry: &Value| entry["impersonatedUser"].is_object() && entry["responseStatus"]["code"] == 200;
    let entry = eventually("the wake-up", || team.cluster.audit(path).into_iter().find(is_ours));
    let time = entry["stageTimestamp"].as_str().unwrap().parse().unwrap();
    (time, entry["impersonatedUser"]["username"].as_str().unwrap().to_owned())
}

#[track_caller]
fn assert_prompt(woken: DateTime<Utc>, opening: DateTime<Utc>) {
    let delay = woken - opening;
    println!("woken {} ms after the opening", delay.num_milliseconds());
    assert!(TimeDelta::zero() <= delay && delay < TimeDelta::seconds(5), "woken {delay} after the opening");
}

/// The run of the held object, as `status` shows it.
fn await_held(team: &Team, kind: &str, name: &str) -> Value {
    eventually(&format!("{kind} {name} in status"), || {
        let status = team.alice(&format!("maint status {} -o json", team.name)).json();
        let is_it = |run: &&Value| run["target"] == json!({"kind": kind, "name": name}) && run["state"] == "Queued";
        status["runs"].as_array()?.iter().find(is_it).cloned()
    })
}
