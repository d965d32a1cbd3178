//! Argo CD, when a window closes and opens under it.

use std::time::Duration;

use maint_tests::{eventually, holds_for};
use serde_json::json;

use crate::{
    commits::{await_queued, await_version, deployed, objects, play_all, versions, whole_version},
    recording,
    syncs::Kind,
};

const ACCOUNT: &str = "argocd-application-controller";

#[test]
fn at_rest_the_namespace_holds_one_whole_commit() {
    let variants = [
        json!({}),
        json!({"spec": {"destination": {"namespace": null}}}),
        json!({"spec": {"syncPolicy": {"automated": {"selfHeal": true}, "syncOptions": ["ServerSideApply=true"]}}}),
        json!({"metadata": {"annotations": {"argocd.argoproj.io/manifest-generate-paths": "."}}}),
        json!({}),
    ];
    play_all(Kind::Application, &variants);
}

#[test]
fn a_sync_that_has_begun_finishes_under_a_freeze_which_names_it() {
    let (team, application) = deployed("argo-finishing", Kind::Application, &json!({}));
    let first = recording::writes(&team, ACCOUNT);
    team.open_with(&json!({}));
    team.cluster.kubelet.hold(&team.name);
    application.push(&objects(&team.name, 2));
    eventually("the first wave", || (team.image("web") == "app:2").then_some(()));
    let frozen = team.cluster.shell.run("kubectl maint freeze argo-finishing --reason incident");
    assert!(format!("{frozen:?}").contains("Application argocd/argo-finishing"), "{frozen:#?}");
    assert_eq!(team.image("worker"), "app:1");
    team.cluster.kubelet.release(&team.name);
    await_version(&team, &application, 2);
    recording::keep(&team, "argo-cd", &first, &recording::writes(&team, ACCOUNT)[first.len()..]);

    // The next commit is held, and leaves no record once it is reverted.
    application.push(&objects(&team.name, 3));
    let run = await_queued(&team);
    assert_eq!(whole_version(&team, &application), Some(2));
    application.push(&objects(&team.name, 2));
    eventually("the record to end", || (team.run(&run)["status"]["state"] == "Cancelled").then_some(()));
}

#[test]
fn a_sync_that_was_cut_and_has_given_up_is_started_again() {
    let (team, application) =
        deployed("argo-cut", Kind::Application, &json!({"spec": {"syncPolicy": {"retry": {"limit": 0}}}}));
    team.cluster.kubelet.hold(&team.name);
    application.push(&objects(&team.name, 2));
    eventually("the first wave", || (team.image("web") == "app:2").then_some(()));
    // This window did not see it begin.
    team.close();
    team.cluster.kubelet.release(&team.name);
    eventually("it to give up", || (application.live()["status"]["operationState"]["phase"] == "Failed").then_some(()));
    team.open();
    eventually("the rest", || (versions(&team) == [2; 4]).then_some(()));
}

#[test]
fn an_application_is_deleted_with_all_its_objects_or_not_at_all() {
    let finalizers = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}});
    let (team, application) = deployed("argo-deleted", Kind::Application, &finalizers);
    team.close();
    let delete = || team.cluster.shell.run("kubectl delete application argo-deleted -n argocd --wait=false");
    delete().fails("The Application and its objects are all still there");
    holds_for(Duration::from_secs(2), "everything stays", || versions(&team) == [1; 4]);
    team.open();
    delete().ok();
    team.close();
    eventually("everything to go", || (application.live().is_null() && versions(&team).is_empty()).then_some(()));
}

#[test]
fn a_supervised_sync_that_fails_is_one_run_and_the_way_back_is_let_in() {
    let (team, application) =
        deployed("argo-failing", Kind::Application, &json!({"spec": {"syncPolicy": {"retry": {"limit": 0}}}}));
    let spec = json!({"allowRollbacksFor": "1h", "queue": {"superviseDirectChanges": true}});
    team.open_with(&spec);
    let mut files = objects(&team.name, 2);
    files[2]["spec"]["progressDeadlineSeconds"] = 2.into();
    files[2]["spec"]["template"]["spec"]["containers"][0]["image"] = "broken".into();

    application.push(&files);
    let run = eventually("the run", || team.runs().pop());
    team.await_run(run["metadata"]["name"].as_str().unwrap(), "Failed");
    assert_eq!(team.runs().len(), 1);
    eventually("the sync to end", || application.rest());

    team.close_with(&spec);
    application.0.argocd(run["spec"]["tool"]["undoCommand"].as_str().unwrap()).unwrap().ok();
    eventually("the old version", || (versions(&team) == [1; 4]).then_some(()));
}
