//! What other people and controllers do to a release's objects, while it waits and while it is written.

use chrono::{TimeDelta, Utc};
use maint_tests::Cluster;

use super::*;

#[test]
fn an_image_that_went_live_under_an_override_and_was_undone_never_ships() {
    let team = closed_on_first_version(Team::new("release-went-live"));
    let run = queue(&team, &objects(2));
    team.admin("maint override deploy/web --for 5m --reason incident").ok();
    team.bob("set image deploy/web app=app:2").ok();
    team.bob("set image deploy/web app=app:1").warns("is withdrawn");
    team.open();
    assert_has(message(&team.await_run(&run, "Cancelled")), &["bob undid its change to deployment/web"]);
    assert_eq!([team.image("web"), team.image("worker")], ["app:1"; 2]);
}

#[test]
fn a_release_on_hold_keeps_none_that_only_shares_an_unchanged_object() {
    let team = closed_on_first_version(Team::new("release-beside"));
    let with_settings = |at: usize| [objects(2).remove(at), objects(1).remove(3)];
    let first = rehearsed(&team, apply(&team, "alice", "--name web -o json", &with_settings(0)));
    let second = rehearsed(&team, apply(&team, "alice", "--name worker -o json", &with_settings(1)));
    team.alice(&format!("maint run hold {first}")).ok();
    team.open();
    team.await_run(&second, "Succeeded");
    assert_eq!([team.image("web"), team.image("worker")], ["app:1", "app:2"]);
}

#[test]
fn a_job_that_its_controller_removes_and_an_autoscalers_count_are_no_conflict() {
    let team = Team::new("release-routine");
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app"}]}});
    let job =
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"}, "spec": {"template": template}});
    let files =
        |version: u32| [merged(objects(version).remove(0), &json!({"spec": {"replicas": version}})), job.clone()];
    apply(&team, "admin", "", &files(1)).ok();
    team.close();
    let run = rehearsed(&team, apply(&team, "admin", "-o json", &files(2)));
    let path = team.path("/apis/batch/v1", "jobs/once");
    let as_its_controller = json!({"preconditions": {"uid": team.cluster.api.get(&path)["metadata"]["uid"]}, "propagationPolicy": "Background"});
    team.cluster.api.must("DELETE", &path, &as_its_controller);
    team.bob("scale deploy/web --replicas 3").ok();
    team.open();
    assert_has(
        message(&team.await_run(&run, "Succeeded")),
        &["deployment/web in release-routine: spec.replicas was left"],
    );
    assert_eq!((team.image("web").as_str(), &team.deployment("web")["spec"]["replicas"]), ("app:2", &json!(3)));
    assert_eq!(team.admin("get jobs -o name").ok(), "");
}

#[test]
fn edits_that_come_after_a_crash_stay_and_the_rest_is_finished() {
    let cluster = Cluster::start("release-edited");
    let team = closed_on_first_version(Team::on(&cluster, "shop"));
    let run = queue(&team, &objects(2));
    let is_stalled = Arc::new(AtomicBool::new(false));
    let stalled = is_stalled.clone();
    let _neighbour = Neighbour::start(&team, 3, move |request| {
        let is_last = request["name"] == "worker" && request["dryRun"] != true;
        if is_last && !stalled.swap(true, Ordering::Relaxed) { Reply::Stall } else { Reply::Allow }
    });
    team.open();
    eventually("the last write", || is_stalled.load(Ordering::Relaxed).then_some(()));
    cluster.webhooks().clear();
    assert_eq!(team.run(&run)["status"]["release"]["written"], 0);
    // One is put back as it was, one gets a third value, and one is deleted.
    team.bob(r#"patch configmap settings -p '{"data": {"version": "1"}}'"#).ok();
    team.bob(&format!(r#"patch secret token -p '{{"data": {{"token": "{}"}}}}'"#, token(9))).ok();
    team.cluster.api.must(
        "DELETE",
        &team.path("/api/v1", "services/web"),
        &json!({"preconditions": {"uid": live(&team, "services/web")["metadata"]["uid"]}}),
    );
    cluster.add_webhook("");
    let status = team.await_run(&run, "Succeeded");
    assert_has(message(&status), &["configmap/settings in shop", "secret/token in shop: data.token", "service/web"]);
    assert_eq!(live(&team, "configmaps/settings")["data"]["version"], "1");
    assert_eq!(
        (&live(&team, "secrets/token")["data"]["token"], live(&team, "services/web")),
        (&json!(token(9)), Value::Null)
    );
    assert_eq!([team.image("web"), team.image("worker")], ["app:2"; 2]);
}

#[test]
fn an_object_that_somebody_creates_between_its_check_and_its_write_stays_theirs() {
    let team = closed_on_first_version(Team::new("release-created"));
    let run = queue(&team, &[objects(2).remove(0), deployment("late", &json!({"image": "app:2"}))]);
    let (has_arrived, is_created) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (arrived, created) = (has_arrived.clone(), is_created.clone());
    let _neighbour = Neighbour::start(&team, 30, move |request| {
        let created = created.clone();
        arrived.fetch_or(request["dryRun"] != true, Ordering::Relaxed);
        if request["dryRun"] == true { Reply::Allow } else { Reply::AllowOnce(created) }
    });
    team.open();
    eventually("the first write", || has_arrived.load(Ordering::Relaxed).then_some(()));
    team.feed("bob", "apply --server-side -f -", &deployment("late", &json!({"image": "app:bob"}))).ok();
    is_created.store(true, Ordering::Relaxed);
    let status = team.await_run(&run, "Failed");
    assert_has(message(&status), &["deployment/late in release-created: somebody else has just created it"]);
    assert_eq!((team.image("late").as_str(), &status["reason"]), ("app:bob", &json!("PartlyWritten")));
}

#[test]
fn a_release_whose_only_deployment_is_deleted_mid_rollout_ends_as_a_single_run_does() {
    let team = closed_on_first_version(Team::new("release-deleted"));
    let run = queue(&team, &[deployment("web", &json!({"image": "broken"})), objects(2).remove(3)]);
    team.open();
    eventually("the rollout", || (team.run(&run)["status"]["stage"] == "RollingOut").then_some(()));
    team.bob("delete deploy/web").ok();
    assert_eq!(team.await_run(&run, "Cancelled")["reason"], "TargetDeleted");
}

#[test]
fn just_before_a_closing_a_release_that_cannot_be_queued_is_refused_whole() {
    let team = closed_on_first_version(Team::new("release-last-moment"));
    let settings = |number| merged(objects(2).remove(3), &json!({"metadata": {"name": format!("c{number}")}}));
    let files = [objects(2), (0..300).map(settings).collect()].concat();
    let span = json!({"from": Utc::now() - TimeDelta::hours(1), "until": Utc::now() + TimeDelta::seconds(30)});
    team.open_with(&json!({"whenClosed": "Deny", "schedule": [span]}));
    let before = writes(&team).len();
    apply(&team, "alice", "", &files)
        .fails("is about to close, and only a queued release is finished past that. NOT QUEUED");
    assert_eq!(writes(&team).len(), before);
}

#[test]
fn a_write_that_always_gets_a_500_ends_at_the_timeout_or_by_abandon() {
    let cluster = Cluster::start("release-conversion");
    let team = closed_on_first_version(Team::on(&cluster, "shop"));
    let stuck = |group: &str| {
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema});
        let url = format!("https://127.0.0.1:{}/", maint_tests::free_port());
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("cogs.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"plural": "cogs", "kind": "Cog"},
                "versions": [version("v1"), version("v2")],
                "conversion": {"strategy": "Webhook", "webhook": webhook},
            },
        });
        let cog = json!({"apiVersion": format!("{group}/v2"), "kind": "Cog", "metadata": {"name": "a"}});
        team.close();
        let run = rehearsed(&team, apply(&team, "admin", "-o json", &[objects(2).remove(0), definition, cog]));
        team.open();
        eventually("the 500", || message(&team.run(&run)["status"]).contains("conversion webhook").then_some(()));
        run
    };
    let run = stuck("one.kubemaint.example");
    team.alice(&format!("maint run cancel {run} --abandon")).ok();
    assert_eq!(team.await_run(&run, "Cancelled")["reason"], "Abandoned");
    let run = stuck("two.kubemaint.example");
    team.open_with(&json!({"queue": {"runTimeout": "1s", "onFailure": "Continue"}}));
    assert_eq!(team.await_run(&run, "Failed")["reason"], "TimedOut");
    cluster.await_state("shop", "Open");
    assert_eq!(team.image("web"), "app:1");
}
