//! The webhook configuration beside other writers, and at the end of an installation.

use std::time::Duration;

use maint_tests::{Cluster, Team, eventually, holds_for};
use serde_json::{Value, json};

/// Stores what `edit` makes of the entries, if that differs. Somebody else's write in between makes it give up.
fn rewrite(cluster: &Cluster, edit: impl Fn(&mut Value)) -> bool {
    let stored = cluster.api.get(Cluster::CONFIGURATION);
    let mut edited = stored.clone();
    edited["webhooks"].as_array_mut().into_iter().flatten().for_each(edit);
    let path = format!("{}?fieldManager=enforcer", Cluster::CONFIGURATION);
    edited != stored && cluster.api.send("PUT", &path, &edited).is_ok()
}

fn add_term(entry: &mut Value, key: &str) {
    let term = json!({"key": key, "operator": "DoesNotExist"});
    let mut terms = entry["namespaceSelector"]["matchExpressions"].as_array().cloned().unwrap_or_default();
    if !terms.contains(&term) {
        terms.push(term);
        entry["namespaceSelector"]["matchExpressions"] = terms.into();
    }
}

fn generation(cluster: &Cluster) -> i64 {
    cluster.api.get(Cluster::CONFIGURATION)["metadata"]["generation"].as_i64().unwrap()
}

fn await_end_of_fail_open(cluster: &Cluster, enforce: impl Fn() -> bool) {
    cluster.shell.run("kubectl maint fail-open --reason drill").ok();
    eventually("fail-open to end", || {
        enforce();
        let annotations = cluster.api.get(Cluster::CONFIGURATION)["metadata"]["annotations"].clone();
        annotations["kubemaint.dev/fail-open"].is_null().then_some(())
    });
}

#[test]
fn the_configuration_settles_beside_other_writers_and_goes_with_its_service() {
    let cluster = Cluster::start("registration");
    let team = Team::on(&cluster, "shop");
    team.deploy("web");
    team.close();
    a_term_that_comes_back_is_kept(&team, "kubernetes.azure.com/managedby", 1);
    a_term_that_comes_back_is_kept(&team, "example.com/managed", 3);
    another_edit_that_comes_back_is_reported(&team);
    removing_what_has_no_owner_leaves_no_configuration(&team);
}

/// `most_writes` counts both sides.
fn a_term_that_comes_back_is_kept(team: &Team, key: &str, most_writes: i64) {
    let cluster = team.cluster;
    let enforce = || rewrite(cluster, |entry| add_term(entry, key));
    let before = generation(cluster);
    eventually("the enforcer to have its way", || {
        enforce();
        (generation(cluster) >= before + most_writes).then_some(())
    });
    holds_for(Duration::from_secs(2), "nobody writes", || !enforce() && generation(cluster) == before + most_writes);

    team.close_with(&json!({"match": {"presets": ["workloads", "helm"]}}));
    await_end_of_fail_open(cluster, enforce);
    cluster.await_enforced("shop");
    team.alice("delete deploy/web").not_queued("a deletion");
    assert!(cluster.shell.run("kubectl maint doctor").stdout.contains(&format!("!{key}")));
    team.close();
}

fn another_edit_that_comes_back_is_reported(team: &Team) {
    let cluster = team.cluster;
    let enforce = || rewrite(cluster, |entry| entry["timeoutSeconds"] = json!(9));
    let conditions = eventually("the report", || {
        enforce();
        Some(cluster.window("shop")["status"]["conditions"].to_string()).filter(|all| all.contains("Contested"))
    });
    assert!(conditions.contains("enforcer keeps rewriting"), "{conditions}");
    await_end_of_fail_open(cluster, enforce);
    cluster.await_enforced("shop");
}

/// As Argo CD removes an application that did not make its namespace, and with no replica left to help.
fn removing_what_has_no_owner_leaves_no_configuration(team: &Team) {
    let cluster = team.cluster;
    cluster.webhooks().clear();
    let shipped = cluster.shell.run("kubectl get -k manifests -o json").json();
    let is_removed = |object: &&Value| object["metadata"]["ownerReferences"].is_null() && object["kind"] != "Namespace";
    let items: Vec<&Value> = shipped["items"].as_array().unwrap().iter().filter(is_removed).collect();
    cluster
        .shell
        .feed("kubectl delete --wait=false -f -", json!({"apiVersion": "v1", "kind": "List", "items": items}))
        .ok();
    eventually("the configuration to go", || cluster.api.get(Cluster::CONFIGURATION).is_null().then_some(()));
    eventually("changes to pass", || (team.alice("set image deploy/web app=nginx:1.27").code == 0).then_some(()));
}
