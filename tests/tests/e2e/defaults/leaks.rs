//! Nobody gets at a Secret that they may not read.

use super::*;

#[test]
fn setting_or_redirecting_a_gate_takes_the_right_to_read_its_secret_also_with_no_webhook() {
    let cluster = Cluster::bare("gate-rights", &maint_tests::Setup { no_controllers: true, ..Default::default() });
    cluster.install("manifests");
    cluster.shell.run("kubectl create clusterrolebinding bob --clusterrole maint-window-manager --user bob").ok();
    let set = |user: &str, url: &str, buffer: &str| {
        let gate = json!({"alertmanager": {"url": url, "matchers": ["a=b"], "secretName": "alerts"}});
        let spec = json!({"closeBuffer": buffer, "queue": {"gates": [gate]}});
        let window = json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceWindow", "metadata": {"name": "w"}, "spec": spec});
        cluster.shell_of(user).feed("kubectl apply -f -", window)
    };
    let refusal = "takes the right to get its Secret in maint-system";

    eventually("the role", || set("bob", "http://localhost:1", "1m").stderr.contains(refusal).then_some(()));
    set("admin", "http://localhost:2", "1m").ok();
    set("bob", "http://localhost:1", "1m").fails(refusal);
    set("bob", "http://localhost:2", "2m").ok();

    cluster
        .shell
        .run("kubectl -n maint-system create role alerts --verb get --resource secrets --resource-name alerts")
        .ok();
    cluster.shell.run("kubectl -n maint-system create rolebinding alerts --role alerts --user bob").ok();
    eventually("the right", || (set("bob", "http://localhost:1", "2m").code == 0).then_some(()));
}

#[test]
fn the_secret_of_a_new_namespace_waits_in_that_namespace() {
    let team = shipped("new-secrets");
    team.close();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new-vault"}});
    let metadata = json!({"name": "key", "namespace": "new-vault"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "hunter2"}});

    let sent = team.feed("admin", "maint apply -f - -o json", &list(&[namespace, secret, web("app:2")]));

    let [payload] = team.cluster.api.list(&team.path("/api/v1", "secrets")).try_into().unwrap();
    let payload = maint_core::release::Payload::from_secret(&serde_json::from_value(payload).unwrap()).unwrap();
    let text = json!(payload).to_string();
    assert!(text.contains("new-vault") && !text.contains("hunter2") && !text.contains("aHVudGVyMg"), "{text}");
    let key = || team.cluster.api.get("/api/v1/namespaces/new-vault/secrets/key")["data"]["key"].take();
    assert_eq!(key(), Value::Null);
    team.open();
    team.await_run(sent.json()["run"].as_str().unwrap(), "Succeeded");
    assert_eq!(key(), "aHVudGVyMg==");
}
