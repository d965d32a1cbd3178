//! A replica does not believe its own view when the cluster or the clock has moved under it.

use maint_tests::{Setup, Webhook, eventually_within};

use super::*;

#[test]
fn a_replica_notices_within_its_fifteen_seconds_that_etcd_has_been_restored() {
    let cluster = Cluster::bare("restored", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("");
    let team = Team::on(&cluster, "shop");
    let settings = json!({"metadata": {"name": "settings"}, "data": {"a": "1"}});
    cluster.api.must("POST", &team.path("/api/v1", "configmaps"), &settings);
    let guarded = json!({"match": {"resources": [{"group": "", "resource": "configmaps", "fields": ["data"]}]}});
    team.open_with(&merged(guarded.clone(), &json!({"freezes": [{"reason": "sale"}]})));
    let run = team.alice(r#"patch configmap settings -p '{"data": {"a": "2"}}'"#).queued();
    team.await_rehearsed(&run);
    cluster.save_snapshot();
    team.open_with(&guarded);
    team.await_run(&run, "Succeeded");
    // The restored etcd must take long to reach the versions that the replica has seen.
    for number in 0..300 {
        let path = format!("/api/v1/namespaces/{}?fieldManager=harness", team.name);
        cluster.api.must("PATCH", &path, &json!({"metadata": {"labels": {"n": number.to_string()}}}));
    }
    team.open_with(&merged(guarded.clone(), &json!({"queue": {"maxConcurrent": 2}})));

    cluster.restore_snapshot();
    let is_frozen =
        || team.bob(r#"patch configmap settings --dry-run=server -p '{"data": {"a": "3"}}'"#).stderr.contains("frozen");
    eventually_within(Duration::from_secs(15), "the freeze to count", || is_frozen().then_some(()));
    // The run is back in the queue, as its object is back to what it was.
    assert_eq!(team.run(&run)["status"]["state"], "Queued");
    team.open_with(&guarded);
    cluster.await_state("shop", "Halted");
    assert!(team.admin("maint status").ok().contains("etcd was restored"));
    assert_eq!(team.run(&run)["status"]["state"], "Queued");
    assert!(cluster.shell.run("kubectl maint resume").ok().contains("after the restore of etcd"));
    team.await_run(&run, "Succeeded");
    assert_eq!(cluster.api.get(&team.path("/api/v1", "configmaps/settings"))["data"]["a"], "2");
}

#[test]
fn a_clock_that_jumps_into_an_opening_lets_nothing_in() {
    let cluster = Cluster::bare("jumping", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.webhooks().push(Webhook::spawn_ahead(&cluster, "", 0).await_ready());
    cluster.await_reachable();
    let team = Team::on(&cluster, "shop");
    let path = team.path("/apis/apps/v1", "deployments");
    cluster.api.must("POST", &path, &maint_tests::deployment("web", &json!({})));
    team.close_with(&json!({"whenClosed": "Deny"}));
    let patch = json!({"spec": {"template": {"metadata": {"annotations": {"a": "1"}}}}});
    let is_denied = || {
        let answer = cluster.api.send("PATCH", &format!("{path}/web"), &patch);
        answer.is_err_and(|(_, text)| text.contains(r#"maintenance window "shop" is closed"#))
    };
    eventually("the window", || is_denied().then_some(()));
    let webhooks = cluster.webhooks();
    webhooks[0].move_clock(&cluster, 3 * 3600);
    eventually("the jump to be seen", || {
        assert!(is_denied());
        (webhooks[0].metric("maint_clock_offset_milliseconds") < -10_000_000.0).then_some(())
    });
    holds_for(Duration::from_secs(2), "the denials", is_denied);
}
