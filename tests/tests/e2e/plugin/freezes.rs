//! What `freeze` and `unfreeze` touch, and what they say of it.

use maint_tests::{Cluster, Output, Team};
use serde_json::{Value, json};

use super::{Background, exits};

fn maint(arguments: &str) -> Output {
    Cluster::shared().shell.run(&format!("kubectl maint {arguments}"))
}

fn reasons(window: &str) -> Vec<Value> {
    let freezes = Cluster::shared().window(window)["spec"]["freezes"].clone();
    freezes.as_array().into_iter().flatten().map(|freeze| freeze["reason"].clone()).collect()
}

#[test]
fn a_namespace_is_refused_and_nothing_changes() {
    let team = Team::new("freeze-namespace");
    team.open_with(&json!({"freezes": [{"reason": "before"}]}));
    exits(team.admin("maint freeze freeze-namespace --reason x"), 2, "-n freeze-namespace cannot limit a freeze");
    exits(team.admin("maint unfreeze freeze-namespace"), 2, "-n freeze-namespace cannot limit unfreeze");
    team.admin("maint window set freeze-namespace --min-interval 2m").warns("-n does not limit a window");
    assert_eq!(reasons("freeze-namespace"), ["before"]);
}

#[test]
fn unfreeze_names_what_it_lifts_and_a_reason_picks_among_freezes() {
    let team = Team::new("freeze-reasons");
    team.open_with(&json!({"freezes": [{"until": "2099-01-03", "reason": "year end"}]}));
    let frozen = maint("freeze freeze-reasons --reason 'Incident 4711'").ok();
    assert!(frozen.contains("kubectl maint unfreeze freeze-reasons --reason='Incident 4711'"), "{frozen}");

    exits(maint("unfreeze freeze-reasons --reason 4712"), 0, r#"no freeze to lift whose reason contains "4712""#);
    let printed = exits(maint("unfreeze freeze-reasons --reason incident"), 0, "still frozen");
    assert!(printed.contains("Lifted from freeze-reasons: Incident 4711 (from "), "{printed}");
    assert!(!printed.contains("Z on)"), "a time as it is stored: {printed}");
    assert_eq!(reasons("freeze-reasons"), ["year end"]);
    exits(maint("unfreeze freeze-reasons"), 0, "Lifted from freeze-reasons: year end (");
    assert!(reasons("freeze-reasons").is_empty());
}

#[test]
fn a_freeze_belongs_to_no_manager_that_flux_takes_over_and_one_in_git_draws_a_warning() {
    let team = Team::new("freeze-managers");
    team.open_with(&json!({}));
    let write = |manager: &str, spec: Value| {
        let path = format!("{}/maintenancewindows/freeze-managers?fieldManager={manager}", Cluster::API);
        team.cluster.api.must("PATCH", &path, &json!({"spec": spec}));
    };
    let owner = |field: &str| {
        let entries = team.cluster.window("freeze-managers")["metadata"]["managedFields"].clone();
        let entry = entries.as_array().unwrap().iter().find(|entry| entry["fieldsV1"]["f:spec"][field].is_object());
        entry.unwrap()["manager"].clone()
    };
    write("kubectl-maint", json!({"maxOverride": "1h"}));
    assert_eq!(maint("freeze freeze-managers --reason first").stderr, "");
    assert_eq!([owner("f:freezes"), owner("f:maxOverride")], ["maint", "maint"]);

    write("kustomize-controller", json!({"freezes": [{"from": "2099-01-01"}]}));
    maint("unfreeze freeze-managers --planned").warns("kustomize-controller applies the freezes of freeze-managers");
}

#[test]
fn a_freeze_waits_for_every_replica_and_names_the_runs_under_way() {
    let cluster = Cluster::start("freeze-replicas");
    cluster.add_webhook("");
    let team = Team::on(&cluster, "shop");
    team.deploy("web");
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    cluster.kubelet.hold("shop");
    team.open();
    team.await_run(&run, "Running");

    let follower = cluster.webhooks().iter().position(|webhook| !webhook.leads()).unwrap();
    cluster.webhooks()[follower].process.signal("STOP");
    let mut freezing = Background::start(&cluster.shell, "freeze --reason incident");
    freezing.await_text("waiting for replica");
    assert!(freezing.child.try_wait().unwrap().is_none());
    cluster.webhooks()[follower].process.signal("CONT");
    freezing.await_exit(0, &format!("the freeze does not stop run shop/{run}, which is already under way"));
}
