//! Rules of one's own, selectors, and the ways past them.

use std::sync::Mutex;

use maint_tests::{Cluster, Team, deployment, eventually, merged};
use serde_json::{Value, json};

pub const WIDGETS: &str = "/apis/test.kubemaint.dev/v1";

/// Installs the kind Widget.
pub fn widgets(cluster: &Cluster) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let part = json!({
        "type": "object",
        "required": ["id"],
        "properties": {"id": {"type": "string"}, "size": {"type": "integer"}},
    });
    let parts =
        json!({"type": "array", "items": part, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["id"]});
    let spec = json!({
        "type": "object",
        "properties": {"version": {"type": "string"}, "note": {"type": "string"}, "parts": parts},
    });
    cluster.define("widgets.test.kubemaint.dev", "Widget", "Namespaced", "v1", &spec);
}

pub fn widget(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "test.kubemaint.dev/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

fn patch(kind: &str, name: &str, change: Value) -> String {
    format!("patch {kind} {name} --type merge -p '{change}'")
}

#[test]
fn a_rule_guards_its_fields_and_values_and_its_run_follows_the_condition() {
    let team = Team::new("own-rule");
    widgets(team.cluster);
    team.feed("alice", "create -f -", &widget("w", &json!({"version": "1"}))).ok();
    let status = |status, reason, generation| {
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "observedGeneration": generation});
        team.admin(&format!(
            "{} --subresource status",
            patch("widget", "w", json!({"status": {"conditions": [ready]}}))
        ))
        .ok();
    };
    let rule = |more| merged(json!({"group": "test.kubemaint.dev", "resource": "Widgets"}), &more);
    let done = json!({"condition": "Ready", "failedReasons": ["Broken"]});
    let rules = [
        rule(json!({"fields": ["spec.version"], "done": done})),
        rule(json!({"fields": ["spec.note"], "from": [""], "to": ["go"], "queue": false})),
        rule(json!({"operations": ["delete"]})),
    ];
    team.close_with(&json!({"match": {"resources": rules}}));
    team.alice(&patch("widget", "w", json!({"spec": {"note": "go"}})))
        .not_queued("the window does not queue this kind of change");
    team.alice(&patch("widget", "w", json!({"spec": {"note": "wait"}}))).ok();
    team.alice(&patch("widget", "w", json!({"spec": {"note": "go"}}))).ok();
    team.alice("delete widget w").not_queued("a deletion");
    team.deploy("web");
    team.alice("set image deploy/web app=nginx:1.27").ok();

    status("True", "Fine", 3);
    let run = team.alice(&patch("widget", "w", json!({"spec": {"version": "2"}}))).queued();
    team.open();
    eventually("the wait", || {
        (team.await_run(&run, "Running")["message"] == "waiting for condition Ready").then_some(())
    });
    status("False", "Broken", 4);
    assert_eq!(team.await_run(&run, "Failed")["message"], "condition Ready says Broken");
}

#[test]
fn a_path_or_kind_that_does_not_exist_draws_a_warning_and_a_late_crd_is_guarded() {
    let team = Team::new("late-kind");
    widgets(team.cluster);
    let rules = json!([
        {"group": "test.kubemaint.dev", "resource": "widgets", "fields": ["spec.verison"]},
        {"group": "apps", "resource": "deployments", "fields": ["spec.template.spec.containers.image"]},
        {"group": "test.kubemaint.dev", "resource": "latecomers"},
    ]);
    let spec = team.spec(&json!({"schedule": Team::later(), "match": {"resources": rules}}));
    let window = json!({
        "apiVersion": "kubemaint.dev/v1alpha1",
        "kind": "MaintenanceWindow",
        "metadata": {"name": "late-kind"},
        "spec": spec,
    });
    let warnings =
        team.feed("admin", "create -f -", &window).warns("there is no field \"verison\"; did you mean version?");
    assert!(
        warnings.contains("a list needs [] after it")
            && warnings.contains("latecomers.test.kubemaint.dev is not installed"),
        "{warnings}"
    );
    team.cluster.await_enforced("late-kind");
    let missing = || {
        team.cluster.window("late-kind")["status"]["conditions"]
            .to_string()
            .contains("latecomers.test.kubemaint.dev: not installed")
    };
    assert!(missing());

    team.cluster.define("latecomers.test.kubemaint.dev", "Latecomer", "Namespaced", "v1", &Value::Null);
    team.feed("alice", "create -f -", &merged(widget("l", &json!({"a": 1})), &json!({"kind": "Latecomer"}))).ok();
    team.alice("label latecomer l a=b").ok();
    team.alice(&patch("latecomer", "l", json!({"spec": {"a": 2}}))).queued();
    eventually("the condition to clear", || (!missing()).then_some(()));
}

#[test]
fn a_selected_label_cannot_be_shed_from_an_object_or_a_namespace_while_closed() {
    let team = Team::new("shedding");
    let labelled = |kind: &str, name: &str| {
        merged(deployment(name, &json!({})), &json!({"kind": kind, "metadata": {"labels": {"tier": "prod"}}}))
    };
    for (kind, name) in [("Deployment", "web"), ("StatefulSet", "db"), ("DaemonSet", "agent")] {
        team.feed("alice", "create -f -", &labelled(kind, name)).ok();
    }
    team.deploy("other");
    team.admin("label namespace shedding stage=shedding").ok();
    let skipped = json!({"key": "skip", "operator": "DoesNotExist"});
    let matches = json!({
        "namespaces": null,
        "namespaceSelector": {"matchLabels": {"stage": "shedding"}},
        "objectSelector": {"matchLabels": {"tier": "prod"}, "matchExpressions": [skipped]},
    });
    team.close_with(&merged(Team::bare_rules(), &json!({"match": matches})));

    let without = |label: &str| json!({"metadata": {"labels": {label: null}}});
    for line in [
        "label deploy/web tier-".to_owned(),
        "label deploy/web tier=dev --overwrite".to_owned(),
        "label deploy/web skip=yes".to_owned(),
        format!("{} --subresource status", patch("sts", "db", without("tier"))),
        format!("{} --subresource status", patch("ds", "agent", without("tier"))),
        "label namespace shedding stage-".to_owned(),
        format!("{} --subresource status", patch("namespace", "shedding", without("stage"))),
    ] {
        team.admin(&line).fails("would take away a label that the window selects on");
    }
    let namespace = merged(team.cluster.api.get("/api/v1/namespaces/shedding"), &without("stage"));
    assert!(
        team.cluster
            .api
            .send("PUT", "/api/v1/namespaces/shedding/finalize", &namespace)
            .unwrap_err()
            .1
            .contains("NOT APPLIED")
    );
    let image = json!({"image": "nginx:1.27"});

    team.feed("alice", "replace -f -", &deployment("web", &image)).queued();
    team.feed(
        "alice",
        "replace -f -",
        &merged(deployment("other", &image), &json!({"metadata": {"labels": {"tier": "prod"}}})),
    )
    .queued();
    team.alice("set env deploy/other A=1").ok();
    team.admin("label namespace shedding more=labels").ok();
    team.open();
    team.alice("label sts/db tier-").ok();
    team.admin("label namespace shedding stage-").ok();
}

#[test]
fn a_guarded_field_cannot_be_reached_through_scale_or_status() {
    let team = Team::new("side-doors");
    team.deploy("web");
    team.alice("create service clusterip web --tcp 80").ok();
    team.close_with(&json!({
        "match": {
            "presets": ["dns"],
            "resources": [{"group": "apps", "resource": "deployments", "fields": ["spec.replicas"]}],
        },
    }));
    team.alice("scale deploy/web --replicas=2").not_queued("a change through a subresource");
    let hostname = json!({"metadata": {"annotations": {"external-dns.kubernetes.io/hostname": "example.com"}}});
    team.alice(&format!("{} --subresource status", patch("service", "web", hostname)))
        .not_queued("a change through a subresource");
}

#[test]
fn an_exempt_user_or_group_never_reaches_the_webhook() {
    let team = Team::new("exempt");
    team.deploy("web");
    team.close_with(&json!({"exempt": {"users": ["ali*"], "groups": ["system:master*"]}}));
    team.alice("set image deploy/web app=nginx:1.27").ok();
    team.admin("set image deploy/web app=nginx:1.28").ok();
    team.bob("delete deploy/web").not_queued("a deletion");
    let seen = || {
        team.cluster
            .audit("/namespaces/exempt/deployments/web")
            .into_iter()
            .filter(|entry| entry["annotations"].to_string().contains("kubemaint.dev/verdict"))
    };
    eventually("the audit log", || seen().next());
    assert_eq!(seen().map(|entry| entry["user"]["username"].clone()).collect::<Vec<_>>(), ["bob"]);
}

#[test]
fn an_eviction_is_judged_by_the_labels_of_its_pod() {
    let team = Team::new("evicted");
    team.alice("run db --image nginx --labels tier=data").ok();
    team.alice("run web --image nginx").ok();
    team.close_with(&json!({"match": {"presets": ["evictions"], "objectSelector": {"matchLabels": {"tier": "data"}}}}));
    let evict = |name: &str| {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        team.cluster.api.send("POST", &team.path("/api/v1", &format!("pods/{name}/eviction")), &eviction)
    };
    assert!(evict("db").is_err_and(|(code, message)| code == 429 && message.contains("NOT APPLIED")));
    team.alice("label pod db tier-").fails("would take away a label that the window selects on");
    evict("web").unwrap();
}
