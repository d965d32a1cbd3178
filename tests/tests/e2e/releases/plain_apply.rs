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
    for command in ["apply", "apply --server-side --force-conflicts"] {
        let denied = team.feed("alice", &format!("{command} -f -"), &list(&[objects(2), vec![new.clone()]].concat()));
        assert_eq!(
            denied.stderr.matches("To queue the files as one release: kubectl maint apply -f PATH -n shop").count(),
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
    let trial = merged(objects(2).remove(3), &json!({"metadata": {"name": "trial"}}));
    team.feed("alice", "apply -f -", &trial).warns("whenClosed is Warn");
    eventually("the entry", || team.alice("maint history").ok().contains("configmap/trial").then_some(()));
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
