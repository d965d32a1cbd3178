//! Pruning leaves what anything live needs, and hooks come after what they need.

use std::time::Duration;

use maint_tests::{Cluster, Team, deployment, eventually, holds_for, merged};
use serde_json::{Value, json};

use super::*;

fn has_settings(team: &Team) -> bool {
    live(team, "configmaps/settings").is_object()
}

#[test]
fn what_any_workload_names_stays_and_what_a_pruned_one_needs_goes_only_after_it() {
    let team = Team::new("needed-named");
    let reader = |name: &str| deployment(name, &json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    let settings = objects(1).remove(3);
    ship(&team, "--prune", &[objects(1).remove(0), settings.clone()]);
    team.feed("bob", "create -f -", &merged(reader("bobs"), &json!({"spec": {"replicas": 0}}))).ok();
    let run = ship(&team, "--prune", &objects(2)[..1]);
    assert_has(
        message(&team.run(&run)["status"]),
        &["configmap/settings in needed-named was not pruned: deployment/bobs names it"],
    );
    team.bob("delete deployment bobs").ok();

    ship(&team, "--prune", &[objects(2).remove(0), reader("old"), settings]);
    let pod = team.admin("get pods -l app=old -o name").ok();
    let keep = |finalizers: Value| {
        team.admin(&format!(
            "patch {} --type merge -p '{}'",
            pod.trim(),
            json!({"metadata": {"finalizers": finalizers}})
        ))
        .ok()
    };
    keep(json!(["example.com/slow"]));
    std::thread::scope(|scope| {
        let pruning = scope.spawn(|| ship(&team, "--prune", &objects(2)[..1]));
        eventually("the deletion", || team.deployment("old")["metadata"]["deletionTimestamp"].as_str().map(drop));
        holds_for(Duration::from_secs(2), "its pod has its ConfigMap", || has_settings(&team));
        keep(Value::Null);
        pruning.join().unwrap();
    });
    assert!(!has_settings(&team) && team.deployment("old").is_null());
}

#[test]
fn nothing_is_pruned_under_an_on_delete_statefulset_a_paused_canary_or_a_stale_ready() {
    let cluster = Cluster::start("needed-old-pods");
    cluster.define("rollouts.argoproj.io", "Rollout", "Namespaced", "v1alpha1", &Value::Null);
    cluster.define("brokers.example.com", "Broker", "Namespaced", "v1", &Value::Null);
    let custom =
        |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}});
    let on_delete =
        merged(objects(1).remove(0), &json!({"kind": "StatefulSet", "spec": {"updateStrategy": {"type": "OnDelete"}}}));
    let cases = [
        ("statefulset", on_delete, Value::Null),
        ("rollout", custom("argoproj.io/v1alpha1", "Rollout"), json!({"phase": "Paused", "observedGeneration": "2"})),
        (
            "broker",
            custom("example.com/v1", "Broker"),
            json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
        ),
    ];
    for (kind, object, status) in cases {
        let team = Team::on(&cluster, kind);
        let version = |number: u32| {
            merged(object.clone(), &json!({"spec": {"template": objects(number)[0]["spec"]["template"]}}))
        };
        team.feed("admin", "apply --server-side -f -", &version(1)).ok();
        if status.is_null() {
            team.admin("wait statefulset/web --for jsonpath={.status.readyReplicas}=1").ok();
        } else {
            team.admin(&format!(
                "patch {kind} web --subresource status --type merge -p '{}'",
                json!({"status": status})
            ))
            .ok();
        }
        apply(&team, "admin", "--name shop --prune", &[version(1), objects(1).remove(3)]).ok();
        let second = apply(&team, "admin", "--name shop --prune --timeout 5s --wait", &[version(2)]);
        match kind {
            "broker" => second.fails("broker/web"),
            _ => second.warns("may still have pods of the old version"),
        };
        assert!(has_settings(&team), "{kind}");
    }
}

#[test]
fn a_volume_is_never_pruned_and_what_was_created_before_a_failed_hook_is() {
    let team = Team::new("needed-listed");
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}});
    let volume =
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "needed-listed"}, "spec": spec});
    let prune = |items: &[Value]| apply(&team, "admin", "--name shop --prune", items);
    prune(&[objects(1).remove(0), volume.clone()]).ok();
    prune(&[objects(2).remove(0), objects(2).remove(3), volume, hook("migrate", "fails", "before")])
        .fails("has failed");
    assert!(has_settings(&team));
    assert_has(&prune(&objects(3)[..1]).ok(), &["kept: its kind is never pruned"]);
    assert!(!has_settings(&team) && team.cluster.api.get("/api/v1/persistentvolumes/needed-listed").is_object());
}

#[test]
fn a_namespace_and_a_crd_that_are_hooks_come_before_what_needs_them() {
    let team = Team::new("needed-first");
    let early = |object: Value| {
        merged(
            object,
            &json!({"metadata": {"annotations": {"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "9"}}}),
        )
    };
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "needed-first-new"}});
    let [cog, _, definition] =
        <[Value; 3]>::try_from(super::room::operator("first.kubemaint.example", 1, "v1")).unwrap();
    let inside = |object: Value| merged(object, &json!({"metadata": {"namespace": "needed-first-new"}}));
    let files = [
        inside(objects(1).remove(3)),
        inside(cog),
        inside(hook("migrate", "succeeds", "before")),
        early(namespace),
        early(definition),
    ];
    apply(&team, "admin", "--name shop", &files).ok();
    team.cluster
        .shell
        .run("kubectl get configmap/settings job/migrate cogs.first.kubemaint.example/main -n needed-first-new")
        .ok();
}

#[test]
fn rules_that_the_cluster_aggregates_are_nobodys_conflict() {
    let team = closed_on_first_version(Team::new("needed-aggregated"));
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "needed-aggregated"},
        "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"needed": "aggregated"}}]}, "rules": [],
    });
    let add_rules = |name: &str, verb: &str| {
        team.admin(&format!("create clusterrole {name} --resource pods --verb {verb}")).ok();
        team.admin(&format!("label clusterrole {name} needed=aggregated")).ok();
        eventually("the rules", || {
            team.admin("get clusterrole needed-aggregated -o json").ok().contains(verb).then_some(())
        });
    };
    apply(&team, "admin", "--name shop", std::slice::from_ref(&role)).ok();
    add_rules("needed-one", "watch");
    let run = rehearsed(&team, apply(&team, "admin", "--name shop -o json", &[role, objects(2).remove(0)]));
    add_rules("needed-two", "deletecollection");
    team.open();
    team.await_run(&run, "Succeeded");
}

#[test]
fn a_class_that_has_left_the_release_stays() {
    let team = Team::new("needed-class");
    let class = json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": team.name}, "spec": {"controller": "example.com/edge"}});
    apply(&team, "admin", "--name shop --prune", &[objects(1).remove(0), class]).ok();
    assert_has(
        &apply(&team, "admin", "--name shop --prune", &objects(2)[..1]).ok(),
        &["kept: objects of any namespace may name it"],
    );
    team.admin("delete ingressclass needed-class").ok();
}
