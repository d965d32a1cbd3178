//! No part of a sync passes a closed window.

use maint_tests::Team;
use serde_json::{Value, json};

use super::*;

fn freeze() -> Value {
    json!({"freezes": [{"from": "2020-01-01", "reason": "incident"}]})
}

fn exists(team: &Team, what: &str) -> bool {
    team.cluster.api.get(&team.path("/api/v1", what)).is_object()
}

#[test]
fn argo_cd_is_held_when_its_retry_takes_a_newer_commit() {
    let retry = json!({"limit": 3, "refresh": true, "backoff": {"duration": "15s", "factor": 1}});
    let scene = Scene::shipped("refresh", Kind::Application, &json!({"spec": {"syncPolicy": {"retry": retry}}}));
    let team = &scene.team;
    scene.open_with(&json!({}));
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "hook", "image": "fails"}]});
    let hook = json!({
    "apiVersion": "batch/v1", "kind": "Job",
    "metadata": {"name": "migrate", "annotations": {"argocd.argoproj.io/hook": "PreSync"}},
    "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    });
    scene.push(team, &[service(team, 2), vec![hook]].concat());
    scene.until("the hook to fail", || scene.live(team)["status"]["operationState"]["retryCount"] == 1);

    scene.open_with(&freeze());
    let run = scene.push_held(team, &service(team, 3));
    assert_eq!(version(team), Some(1));
    scene.open_with(&json!({}));
    assert_eq!(scene.ends(&run, "Succeeded")["tool"]["commit"], scene.commit(team));
    assert_eq!(version(team), Some(3));
}

fn a_freeze_goes_in_and_out_by_commit_and_doctor_warns_of_one_among_other_objects(kind: Kind) {
    let scene = Scene::new("frozen", kind);
    let team = &scene.team;
    let window = |changes: &Value| {
        let metadata = json!({"name": "own", "namespace": team.name});
        let spec = merged(json!({"closeBuffer": "0s"}), changes);
        json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "NamespacedMaintenanceWindow", "metadata": metadata, "spec": spec})
    };
    let state = || {
        scene.cluster().api.get(&team.path(Cluster::API, "namespacedmaintenancewindows/own"))["status"]["state"].take()
    };
    scene.create(team, &[window(&json!({}))], &json!({}));
    scene.until("the window", || state() == "Open" && scene.is_at_rest(team));
    scene.close();

    scene.push(team, &[window(&freeze())]);
    scene.until("the freeze", || state() == "Frozen" && scene.is_at_rest(team));
    scene.push(team, &[window(&json!({}))]);
    scene.until("its end", || state() == "Open" && scene.is_at_rest(team));
    assert_eq!(scene.runs(), [] as [Value; 0]);
    let warning = format!("{kind:?} {}/{}", kind.home(), team.name);
    let doctor = || scene.cluster().shell.run("kubectl maint doctor -o json").stdout;
    assert!(!doctor().contains(&warning));

    // Argo CD begins before it knows of the new objects.
    scene.push(team, &[service(team, 1), vec![window(&json!({}))]].concat());
    let run = scene.await_queued(team);
    assert!(!exists(team, "configmaps/web") && !exists(team, "services/web"));
    team.open();
    scene.ends(&run, "Succeeded");
    scene.until("the warning", || doctor().contains(&warning));
}
for_each!(a_freeze_goes_in_and_out_by_commit_and_doctor_warns_of_one_among_other_objects: argo_cd Application, flux Kustomization);

#[test]
fn argo_cd_removes_nothing_when_an_application_set_is_deleted() {
    let scene = Scene::new("set", Kind::Application);
    let (team, api) = (&scene.team, &scene.cluster().api);
    scene.tool.commit(&team.name, &service(team, 1));
    let application = scene.kind.manifest(&team.name, &team.name, &scene.tool.repository(&team.name));
    let template = json!({"metadata": {"name": team.name}, "spec": application["spec"]});
    let spec = json!({"generators": [{"list": {"elements": [{"a": "b"}]}}], "template": template});
    let all = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applicationsets";
    api.must("POST", all, &json!({"apiVersion": application["apiVersion"], "kind": "ApplicationSet", "metadata": application["metadata"], "spec": spec}));
    scene.until("the first version", || version(team) == Some(1) && scene.is_at_rest(team));
    scene.close();

    scene.cluster().shell.run(&format!("kubectl delete applicationset {} -n argocd --wait=false", team.name)).ok();
    maint_tests::eventually("the garbage collector", || {
        scene.live(team)["metadata"]["deletionTimestamp"].as_str().map(drop)
    });
    let run = scene.await_queued(team);
    assert!(version(team) == Some(1) && exists(team, "services/web"));
    team.open();
    scene.ends(&run, "Succeeded");
    assert!(scene.live(team).is_null() && !exists(team, "services/web") && !exists(team, "configmaps/web"));
}

#[test]
fn flux_changes_nothing_for_a_commit_that_renames_or_prunes_a_deployment() {
    let scene = Scene::shipped("rename", Kind::Kustomization, &json!({}));
    let team = &scene.team;
    let selector = || scene.cluster().api.get(&team.path("/api/v1", "services/web"))["spec"]["selector"]["app"].take();
    scene.close();
    let mut renamed = service(team, 1);
    renamed[1]["spec"]["selector"]["app"] = "front".into();
    renamed[2] = workload(team, "front", "app:2");

    let run = scene.push_held(team, &renamed);
    assert!(selector() == "web" && team.deployment("front").is_null());
    team.open();
    scene.ends(&run, "Succeeded");
    assert!(selector() == "front" && team.deployment("web").is_null());

    scene.close();
    let run = scene.push_held(team, &service(team, 2)[..1]);
    assert!(settings(team) == Some(1) && team.image("front") == "app:2");
    team.open();
    scene.ends(&run, "Succeeded");
    assert!(settings(team) == Some(2) && team.deployment("front").is_null());
}

#[test]
fn argo_cd_creates_nothing_in_a_first_sync_that_names_no_namespace() {
    let scene = Scene::new("first", Kind::Application);
    let team = &scene.team;
    scene.close();
    scene.create(
        team,
        &service(team, 1),
        &merged(no_retries(), &json!({"spec": {"destination": {"namespace": null}}})),
    );

    let run = scene.await_queued(team);
    assert!(!exists(team, "configmaps/web") && !exists(team, "services/web") && team.deployment("web").is_null());
    team.open();
    scene.ends(&run, "Succeeded");
    assert_eq!(version(team), Some(1));
}

/// Its Secrets are in flux-system, which no window is over.
#[test]
fn helm_controller_is_held_whole_and_finishes_where_its_release_deploys_to() {
    let scene = Scene::shipped("storage", Kind::HelmRelease, &json!({}));
    let team = &scene.team;
    let paced = json!({"queue": {"paceDirectChanges": true}});
    scene.close_with(&paced);
    let run = scene.push_held(team, &service(team, 2));
    assert_eq!(version(team), Some(1));
    team.open();
    assert_eq!(scene.ends(&run, "Succeeded")["tool"]["commit"], scene.commit(team));

    // It takes one slot for all its requests.
    scene.push(team, &[service(team, 3), vec![workload(team, "worker", "app:3")]].concat());
    let has_succeeded = |run: &Value| run["status"]["state"] == "Succeeded";
    scene.until("the direct upgrade", || scene.runs().iter().filter(|run| has_succeeded(run)).count() == 2);
    assert_eq!((version(team), scene.runs().len()), (Some(3), 2));
}

#[test]
fn flux_tries_again_soon_what_it_sent_during_an_outage() {
    let scene = Scene::of(Controllers::alone(Kind::Kustomization, "outage-kustomization"), Kind::Kustomization);
    let team = &scene.team;
    scene.ship(team, &json!({}));
    scene.close();
    scene.cluster().webhooks().clear();

    scene.push(team, &service(team, 2));
    let is_unreported =
        |entry: &Value| entry["objectRef"]["subresource"] == "status" && entry["responseStatus"]["code"] == 500;
    scene.until("its report to fail", || scene.cluster().audit(&scene.kind.path(&team.name)).iter().any(is_unreported));
    scene.cluster().add_webhook("");

    let run = scene.await_queued(team);
    team.open();
    scene.ends(&run, "Succeeded");
}
