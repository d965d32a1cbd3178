//! The preset `kubectl-apply`, and objects that another tool manages.

use maint_tests::Cluster;

use super::*;

#[test]
fn a_plain_apply_writes_nothing_while_closed_and_a_release_is_held_whatever_it_changes() {
    let cluster = Cluster::start("plain-apply");
    let team = Team::on(&cluster, "shop");
    team.feed("alice", "apply -f -", &list(&objects(1))).ok();
    team.await_rollout("web");
    team.close_with(
        &json!({"match": {"presets": ["workloads", "kubectl-apply"]}, "queue": {"paceDirectChanges": true}}),
    );
    let new = merged(objects(2).remove(3), &json!({"metadata": {"name": "new"}}));
    let before = alices_writes(&team);
    let workload = deployment("new", &json!({}));
    for command in ["apply", "apply --server-side --force-conflicts"] {
        let denied =
            team.feed("alice", &format!("{command} -f -"), &list(&[objects(2), vec![workload.clone()]].concat()));
        assert_eq!(
            denied.stderr.matches("To send the files as one release: kubectl maint apply -f PATH -n shop").count(),
            6,
            "{denied:?}"
        );
        denied.not_queued("a plain kubectl apply is never queued");
    }
    assert_eq!(alices_writes(&team), before);
    assert_eq!(team.runs(), [Value::Null; 0]);
    let hooked = apply(&team, "admin", "--dry-run", &[new.clone(), hook("migrate", "succeeds", "before")]);
    assert!(hooked.code == 0 && !hooked.stderr.contains("would be denied"), "{hooked:#?}");
    team.feed("alice", "apply -f -", &list(&objects(1))).ok();

    // The controllers answer a scaling with a ReplicaSet's update and new pods.
    let requests = || cluster.webhooks()[0].metric(r#"maint_verdicts_total{verdict="allowed"}"#);
    let seen = requests();
    team.alice("scale deploy/web --replicas 3").ok();
    team.await_rollout("web");
    team.alice("create configmap by-hand").ok();
    assert_eq!(requests(), seen);

    let edit = team.bob("set image deploy/worker app=app:2").queued();
    let release = queue(&team, &[new]);
    team.open();
    [edit, release].iter().for_each(|run| drop(team.await_run(run, "Succeeded")));
    team.feed("alice", "apply -f -", &list(&objects(3)[2..])).ok();

    // A window that only warns keeps a record of what it would have held.
    team.close_with(&json!({"whenClosed": "Warn", "match": {"presets": ["workloads", "kubectl-apply"]}}));
    team.feed("alice", "apply -f -", &objects(4)[3]).warns("whenClosed is Warn");
    eventually("the entry", || team.alice("maint history").ok().contains("configmap/settings").then_some(()));
}

#[test]
fn a_change_to_what_helm_or_gitops_manages_says_what_will_undo_it_and_drift_is_shown() {
    let team = closed_on_first_version(Team::new("managed"));
    team.bob("annotate deploy/web meta.helm.sh/release-name=podinfo").ok();
    team.bob("label service/web kustomize.toolkit.fluxcd.io/name=apps").ok();
    team.bob("annotate configmap/settings argocd.argoproj.io/tracking-id=shop:/ConfigMap:managed/settings").ok();
    team.bob(r#"patch configmap settings -p '{"data": {"colour": "red"}}'"#).ok();
    assert_has(
        &team.bob("set env deploy/web A=1").stderr,
        &["deployment/web belongs to Helm release podinfo", "will undo it"],
    );
    let output = apply(&team, "alice", "--force-conflicts -o json", &objects(2));
    assert_has(
        &output.stderr,
        &["Helm release podinfo", "service/web belongs to Flux's Kustomization apps", "Argo CD's Application shop"],
    );
    let run = rehearsed(&team, output);
    assert_has(&team.alice(&format!("maint run diff {run}")).ok(), &["data.colour\n- red\n+ blue"]);
}

#[test]
fn check_says_of_a_config_map_what_the_webhook_says() {
    let team = closed_on_first_version(Team::new("check-agrees"));
    team.close_with(&json!({"match": {"presets": ["kubectl-apply"]}}));
    let settings = objects(2).remove(3);

    let checked = team.feed("alice", "maint check -f - -o json", &settings);

    assert!(checked.code == 1 && checked.stdout.contains(r#""verdict": "Denied""#), "{checked:#?}");
    team.feed("alice", "apply --server-side -f -", &settings).not_queued("a plain kubectl apply");
}

#[test]
fn a_name_that_a_url_must_escape_is_applied_at_once_and_from_the_queue() {
    let team = closed_on_first_version(Team::new("escaped-name"));
    let binding = |user: &str| {
        let (role, subjects) = (json!({"kind": "Role", "name": "work"}), json!([{"kind": "User", "name": user}]));
        let kind = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding"});
        merged(kind, &json!({"metadata": {"name": "a@example.com"}, "roleRef": role, "subjects": subjects}))
    };
    let subject = || team.admin("get rolebinding a@example.com -o jsonpath={.subjects[0].name}").ok();

    apply(&team, "admin", "--name rights", &[binding("first")]).ok();
    assert_eq!(subject(), "first");
    let run =
        rehearsed(&team, apply(&team, "admin", "--name rights -o json", &[binding("second"), objects(2).remove(0)]));
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(subject(), "second");
}

#[test]
fn a_port_that_a_client_side_apply_has_set_can_be_changed_by_the_way_that_the_error_names() {
    let team = Team::new("plain-port");
    let service = |port: u16| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": port}]}});
    team.feed("alice", "apply -f -", &service(81)).ok();
    team.close();
    apply(&team, "alice", "", &[service(82)])
        .fails("Run `kubectl apply --server-side` once on the files that are live");
    team.feed("alice", "apply --server-side -f -", &service(81)).ok();
    apply(&team, "alice", "", &[service(82)]).ok();
    assert_eq!(live(&team, "services/web")["spec"]["ports"][0]["port"], 82);
}
