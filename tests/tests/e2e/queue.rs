//! Folding, merging, field ownership and taking changes back.

use maint_tests::{Cluster, Team, deployment, eventually, merged};
use serde_json::{Value, json};

use crate::guards::{WIDGETS, widget, widgets};

fn admin_exempt() -> Value {
    json!({"exempt": {"users": ["admin"]}})
}

fn env(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name, "value": "1"})).collect()
}

fn web(image: &str, names: &[&str]) -> Value {
    deployment("web", &json!({"image": image, "env": env(names)}))
}

/// The managers that own the field whose name in managedFields contains `field`.
fn owners(team: &Team, field: &str) -> Vec<String> {
    let entries = team.deployment("web")["metadata"]["managedFields"].as_array().cloned().unwrap();
    let own = entries.iter().filter(|entry| entry["fieldsV1"].to_string().contains(field));
    own.map(|entry| format!("{} {}", entry["manager"].as_str().unwrap(), entry["operation"].as_str().unwrap()))
        .collect()
}

#[test]
fn two_edits_are_one_rollout_and_an_autoscaler_and_a_sidecar_survive() {
    let team = Team::new("fold");
    team.deploy("web");
    team.close_with(&admin_exempt());
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    assert_eq!(team.alice("set image deploy/web app=nginx:1.27").queued(), run);
    let second = team.alice("set env deploy/web B=1");
    assert!(second.stderr.contains("the run now holds: app: nginx:1.26 → 1.27, app: env B added"), "{second:?}");
    assert_eq!(second.queued(), run);
    assert_eq!((team.runs().len(), team.run(&run)["spec"]["steps"].as_array().unwrap().len()), (1, 2));

    team.await_rehearsed(&run);
    team.admin("autoscale deploy/web --min=3 --max=4").ok();
    let sidecar = r#"{"spec":{"template":{"spec":{"containers":[{"name":"proxy","image":"envoy"}]}}}}"#;
    team.admin(&format!("patch deploy web -p '{sidecar}'")).warns(&format!("has queued run {run} by alice"));
    eventually("the autoscaler", || (team.deployment("web")["spec"]["replicas"] == 3).then_some(()));
    team.await_rollout("web");
    team.open();
    team.await_run(&run, "Succeeded");

    let (live, app) = (team.deployment("web"), team.container("web"));
    assert_eq!(
        (&app["image"], &app["env"], &live["spec"]["replicas"]),
        (&json!("nginx:1.27"), &env(&["B"]), &json!(3))
    );
    assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["image"], "envoy");
    // The first template, the sidecar, and the run.
    assert_eq!(live["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "3");
    assert_eq!(owners(&team, r#"\"B\""#), ["kubectl-set Update"]);
}

#[test]
fn a_hotfix_to_the_same_field_is_never_overwritten() {
    let team = Team::new("hotfix");
    team.deploy("web");
    team.close_with(&admin_exempt());
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.await_rehearsed(&run);
    team.admin("set image deploy/web app=nginx:fix").ok();
    team.open();
    let conflict = team.await_run(&run, "Conflicted")["conflicts"][0].take();
    let field = "spec.template.spec.containers[app].image";
    assert_eq!(
        conflict,
        json!({"field": field, "old": "\"nginx:1.26\"", "queued": "\"nginx:1.27\"", "live": "\"nginx:fix\""})
    );
    assert_eq!(team.image("web"), "nginx:fix");
    team.await_event("MaintenanceConflicted", field);
}

#[test]
fn after_a_replay_the_next_apply_has_no_conflict_and_removes_what_it_drops() {
    for (name, apply, owner) in [
        ("client-side", "apply -f -", "kubectl-client-side-apply Update"),
        ("server-side", "apply --server-side -f -", "kubectl Apply"),
    ] {
        let team = Team::new(name);
        team.feed("alice", apply, &web("nginx:1.26", &["A", "B"])).ok();
        team.close_bare();
        let run = team.feed("alice", apply, &web("nginx:1.27", &["A", "B", "X"])).queued();
        assert_eq!(team.feed("alice", apply, &web("nginx:1.28", &["B", "C"])).queued(), run);
        team.admin("scale deploy/web --replicas=2").ok();
        team.open();
        team.await_run(&run, "Succeeded");
        assert_eq!(
            (team.image("web").as_str(), &team.container("web")["env"]),
            ("nginx:1.28", &env(&["B", "C"])),
            "{name}"
        );
        assert_eq!(
            (owners(&team, "f:image\""), &team.deployment("web")["spec"]["replicas"]),
            (vec![owner.to_owned()], &json!(2))
        );
        assert_eq!(team.feed("alice", &apply.replace("apply", "diff"), &web("nginx:1.28", &["B", "C"])).ok(), "");

        team.feed("alice", apply, &web("nginx:1.29", &["B"])).ok();
        assert_eq!((team.image("web").as_str(), &team.container("web")["env"]), ("nginx:1.29", &env(&["B"])), "{name}");
    }
}

#[test]
fn an_apply_and_an_edit_in_one_run_each_own_their_fields() {
    let team = Team::new("mixed");
    let apply = |image, names: &[&str]| team.feed("alice", "apply --server-side -f -", &web(image, names));
    apply("nginx:1.26", &["A"]).ok();
    team.close_bare();
    let run = apply("nginx:1.27", &["A", "B"]).queued();
    assert_eq!(team.alice("set env deploy/web C=1").queued(), run);
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(team.container("web")["env"], env(&["A", "B", "C"]));
    assert_eq!([owners(&team, "f:image\""), owners(&team, r#"\"C\""#)], [["kubectl Apply"], ["kubectl-set Update"]]);
    apply("nginx:1.28", &["A"]).ok();
    assert_eq!(team.container("web")["env"], env(&["A", "C"]));
}

#[test]
fn undo_restart_replace_and_a_daemonset_edit_are_replayed_too() {
    let team = Team::new("verbs");
    for name in ["undone", "restarted", "replaced"] {
        team.deploy(name);
    }
    team.feed(
        "alice",
        "create -f -",
        &merged(deployment("agent", &json!({"env": env(&["A"])})), &json!({"kind": "DaemonSet"})),
    )
    .ok();
    team.alice("set image deploy/undone app=nginx:1.27").ok();
    team.await_rollout("undone");
    team.close_with(&merged(Team::bare_rules(), &admin_exempt()));
    let runs = [
        team.alice("rollout undo deploy/undone").queued(),
        team.alice("rollout restart deploy/restarted").queued(),
        team.feed("alice", "replace -f -", &deployment("replaced", &json!({"image": "nginx:1.28"}))).queued(),
        team.alice("set env ds/agent A-").queued(),
    ];
    team.admin("set image ds/agent app=nginx:fix").ok();
    team.open();
    let starts = runs.map(|run| crate::story::time(&team.await_run(&run, "Succeeded")["startedAt"]));
    assert!(starts.is_sorted());
    assert_eq!([team.image("undone"), team.image("replaced")], ["nginx:1.26", "nginx:1.28"]);
    assert!(team.deployment("restarted")["spec"]["template"].to_string().contains("restartedAt"));
    let agent = team.alice("get ds/agent -o json").json()["spec"]["template"]["spec"]["containers"][0].take();
    assert_eq!((&agent["image"], &agent["env"]), (&json!("nginx:fix"), &Value::Null));
}

#[test]
fn another_authors_change_of_the_same_field_supersedes_and_both_are_told() {
    let team = Team::new("supersede");
    team.deploy("web");
    team.close();
    let first = team.alice("set image deploy/web app=nginx:1.25").queued();
    let denial = team.bob("set image deploy/web app=nginx:1.27");
    assert!(denial.stderr.contains(&format!("It supersedes run {first} by alice")), "{denial:?}");
    let second = denial.queued();
    team.await_run(&first, "Superseded");
    team.await_event("MaintenanceSuperseded", &format!("superseded by run {second} by bob"));
    team.open();
    team.await_run(&second, "Succeeded");
    assert_eq!(team.image("web"), "nginx:1.27");
}

#[test]
fn re_applying_the_old_manifest_takes_a_change_back_and_leaves_no_mark() {
    for (name, apply) in [("back-client", "apply -f -"), ("back-server", "apply --server-side -f -")] {
        let team = Team::new(name);
        team.feed("alice", apply, &web("nginx:1.26", &["A"])).ok();
        team.await_rollout("web");
        let annotations = || team.deployment("web")["metadata"]["annotations"].take();
        let before = annotations();
        team.close_bare();
        let run = team.feed("alice", apply, &web("nginx:1.27", &["A"])).queued();
        team.await_rehearsed(&run);
        team.bob("label deploy/web a=b").warns(&format!("has queued run {run}"));
        team.feed("bob", apply, &web("nginx:1.26", &["A"])).warns(&format!("queued run {run} is withdrawn"));
        assert!(team.await_run(&run, "Cancelled")["message"].as_str().unwrap().starts_with("taken back: bob"));
        assert_eq!((annotations(), team.image("web").as_str()), (before, "nginx:1.26"));
    }
}

#[test]
fn an_edit_that_reaches_two_entries_counts_once() {
    let team = Team::new("twice");
    team.deploy("web");
    team.close();
    // It guards nothing here, but has entries of its own, which see every marked object in the namespace.
    let selection = json!({
        "namespaces": null,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "twice"}},
        "objectSelector": {"matchLabels": {"tier": "database"}},
    });
    team.cluster.set_window("twice-too", &team.spec(&json!({"match": selection})));
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.await_rehearsed(&run);
    // The API server sends a patch again if the object has changed meanwhile. The first edit may have crossed its own
    // mark. The second must not cross the status that the Deployment's controller writes after that.
    team.await_rollout("web");
    let counts = || ["steps", "requests"].map(|list| team.run(&run)["spec"][list].as_array().unwrap().len());
    let [_, requests] = counts();
    assert_eq!(team.alice("set env deploy/web B=1").queued(), run);
    assert_eq!(counts(), [2, requests + 1]);
    let labelled = team.bob("label deploy/web a=b");
    assert_eq!(labelled.stderr.matches(&format!("has queued run {run}")).count(), 1, "{labelled:?}");

    let newer = team.bob("set image deploy/web app=nginx:1.28").queued();
    assert_eq!(
        (team.runs().len(), &team.run(&newer)["spec"]["notes"]),
        (2, &json!([format!("It ships after run {run} by alice.")]))
    );
}

#[test]
fn a_cancelled_deleted_or_expired_run_is_not_applied_and_its_marks_go() {
    let team = Team::new("dropped");
    let names = ["cancelled", "deleted", "expired", "gone"];
    names.iter().for_each(|name| team.deploy(name));
    team.close_with(&admin_exempt());
    let runs = names.map(|name| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued());
    team.bob(&format!("maint run cancel {}", runs[0])).ok();
    team.await_run(&runs[0], "Cancelled");
    team.bob(&format!("delete mrun {}", runs[1])).ok();
    team.admin("delete deploy/gone").ok();
    team.close_with(&json!({"queue": {"expireAfter": "1ms"}}));
    team.await_run(&runs[2], "Expired");
    team.alice("set image deploy/expired app=nginx:1.27").not_queued("it would expire before it could run");
    team.open();
    for name in &names[..3] {
        eventually("the marks to go", || {
            (!team.deployment(name)["metadata"].to_string().contains("kubemaint.dev")).then_some(())
        });
        assert_eq!(team.image(name), "nginx:1.26");
    }
}

#[test]
fn a_crds_own_list_keys_are_used() {
    let team = Team::new("list-keys");
    widgets(team.cluster);
    let parts = |a: i32, b: i32| json!({"parts": [{"id": "a", "size": a}, {"id": "b", "size": b}]});
    team.feed("alice", "create -f -", &widget("w", &parts(1, 1))).ok();
    let rule = json!({"group": "test.kubemaint.dev", "resource": "widgets", "fields": ["spec.parts[].size"]});
    team.close_with(&merged(admin_exempt(), &json!({"match": {"resources": [rule]}})));
    let patch = |spec: Value| format!("patch widget w --type merge -p '{}'", json!({"spec": spec}));
    let run = team.alice(&patch(parts(2, 1))).queued();
    team.admin(&patch(parts(1, 3))).ok();
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(team.cluster.api.get(&team.path(WIDGETS, "widgets/w"))["spec"], parts(2, 3));
}

#[test]
fn what_cannot_be_queued_is_denied_with_the_reason() {
    let team = Team::new("unqueued");
    for name in ["web", "owned"] {
        team.deploy(name);
    }
    let uid = &team.deployment("web")["metadata"]["uid"];
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid, "controller": true});
    team.alice(&format!("patch deploy owned -p '{}'", json!({"metadata": {"ownerReferences": [owner]}}))).ok();
    team.close_bare();
    team.alice("set image deploy/owned app=nginx:1.27").not_queued("Deployment/web controls the object");
    let large = deployment("web", &json!({"env": [{"name": "A", "value": "x".repeat(600 << 10)}]}));
    team.feed("alice", "replace -f -", &large).not_queued("it is larger than the limit of 512 KiB");

    let quota = json!({"metadata": {"name": "runs"}, "spec": {"hard": {"count/maintenanceruns.kubemaint.dev": 0}}});
    team.cluster.api.must("POST", &team.path("/api/v1", "resourcequotas"), &quota);
    let message = eventually("the quota", || {
        let output = team.alice("set image deploy/web app=nginx:1.27");
        output.stderr.contains("NOT QUEUED").then_some(output)
    });
    assert!(message.not_queued("the run could not be stored").contains("quota"));
}

#[test]
fn a_namespace_holds_at_most_a_thousand_unfinished_runs() {
    let cluster = Cluster::bare("full", &maint_tests::Setup { no_controllers: true, ..Default::default() });
    cluster.install("manifests");
    let team = Team::on(&cluster, "shop");
    for name in ["web", "api"] {
        team.feed("alice", "create -f -", &deployment(name, &json!({}))).ok();
    }
    cluster.add_webhook("--log-level debug");
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    let (controller, mut spec) =
        (maint_tests::Api::new(&cluster.kubeconfig("maint-webhook")), team.run(&run)["spec"].take());
    for number in 1..1000 {
        spec = merged(spec, &json!({"mode": "Blocked", "steps": null, "target": {"name": format!("other-{number}")}}));
        let record = json!({
            "apiVersion": "kubemaint.dev/v1alpha1",
            "kind": "MaintenanceRun",
            "metadata": {"name": number.to_string()},
            "spec": spec,
        });
        controller.must("POST", &team.path(Cluster::API, "maintenanceruns"), &record);
    }
    let limit = "the namespace has reached the limit of 1,000";
    eventually("the limit", || {
        team.alice("set image deploy/api app=nginx:1.27 --dry-run=server").stderr.contains(limit).then_some(())
    });
    team.alice("set image deploy/api app=nginx:1.27").not_queued(limit);
    assert_eq!(team.alice("set env deploy/web A=1").queued(), run);
    assert!(team.runs().iter().all(|run| run["spec"]["target"]["name"] != "api"), "what is NOT QUEUED has no run");
    let log = cluster.webhooks()[0].process.log();
    let mut waits = log.lines().filter(|line| line.contains(r#""message":"waits""#) && line.contains(&run));
    assert!(waits.any(|line| line.contains("window shop is Closed")), "the debug log says why a run waits");
}

#[test]
fn a_terminating_namespace_stores_no_run_and_says_so() {
    let team = Team::new("terminating");
    let held = merged(deployment("web", &json!({})), &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    team.feed("alice", "create -f -", &held).ok();
    team.close();
    team.cluster.api.must("DELETE", "/api/v1/namespaces/terminating", &Value::Null);
    eventually("the deletion to begin", || team.deployment("web")["metadata"]["deletionTimestamp"].as_str().map(drop));
    team.admin("set image deploy/web app=nginx:1.27").not_queued("the namespace is terminating");
    team.admin(r#"patch deploy web --type merge -p '{"metadata":{"finalizers":null}}'"#).ok();
    eventually("the namespace to go", || {
        Cluster::shared().api.get("/api/v1/namespaces/terminating").is_null().then_some(())
    });
}

#[test]
fn only_the_latest_finished_runs_of_a_target_are_kept() {
    let team = Team::new("history");
    team.deploy("web");
    team.close();
    let supersede = |user| team.feed(user, "set image deploy/web app=nginx:1.27", &Value::Null).queued();
    let runs: Vec<String> = ["alice", "bob"].into_iter().cycle().take(12).map(supersede).collect();
    eventually("the oldest to go", || team.run(&runs[0]).is_null().then_some(()));
    assert_eq!(team.runs().len(), 11);
}
