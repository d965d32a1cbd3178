//! Each way to install enforces, and no way to uninstall leaves a webhook configuration or an APIService with nothing behind it.

use std::fs;

use maint_tests::{Cluster, Output, Shell, built, eventually, eventually_within, tools};
use serde_json::json;

use crate::{
    node::{LONG, Node, SYSTEM, WEBHOOK},
    replica::SERVICE_NAME,
    traffic::unharmed_by,
};

const RUNS_DEFINITION: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/maintenanceruns.kubemaint.dev";
const IMPERSONATION: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/maint-webhook-impersonate";

fn helm(node: &Node, version: &str, arguments: &str) -> Output {
    let shell = Shell::new(&[built(), tools(version)]).with("HELM_CACHE_HOME", node.folder.join("helm"));
    shell.run(&format!("helm {arguments} --namespace maint-system"))
}

/// Closes a new namespace, and gives the run that a change there is queued as.
fn queue_a_change(node: &Node, namespace: &str) -> String {
    node.namespace(namespace);
    node.deploy(namespace, "web", 0);
    node.close(namespace, "Queue");
    node.set_image(namespace, "sleeper:2").queued()
}

/// Once the pods have ended, nothing can put the configuration back, and a change that was guarded gets in, and a
/// namespace can be deleted.
fn assert_nothing_is_held(node: &Node, namespace: &str) {
    eventually_within(LONG, "the pods to end", || node.pods("maint-system").is_empty().then_some(()));
    eventually_within(LONG, "the configuration to go", || (!node.exists(Cluster::CONFIGURATION)).then_some(()));
    let restart = || node.kubectl(&format!("rollout restart deploy/web -n {namespace}"));
    eventually("the API server to notice", || (restart().code == 0).then_some(()));
    eventually_within(LONG, "the APIService to go", || (!node.exists(Cluster::API_SERVICE)).then_some(()));
    node.kubectl("create namespace afterwards").ok();
    node.kubectl("delete namespace afterwards --timeout 100s").ok();
}

#[test]
fn deleting_the_manifests_leaves_no_configuration() {
    let node = Node::installed();
    let run = queue_a_change(&node, "deleted");
    assert!(
        node.addresses().iter().all(|address| address["service"]["name"] == "kubernetes"),
        "{:#?}",
        node.addresses()
    );
    node.open_with("deleted", &json!({}));
    node.await_run("deleted", &run, "Succeeded");
    node.close("deleted", "Queue");
    node.kubectl("delete -k manifests --ignore-not-found --timeout 150s").ok();
    assert_nothing_is_held(&node, "deleted");
    assert!(!node.exists(RUNS_DEFINITION));
}

#[test]
fn deleting_the_namespace_leaves_no_configuration_and_its_runs_are_never_applied() {
    let node = Node::installed();
    let run = queue_a_change(&node, "orphaned");
    node.kubectl("delete namespace maint-system --timeout 150s").ok();
    assert_nothing_is_held(&node, "orphaned");

    // The key that signed the run went with the namespace.
    node.kubectl("apply -k manifests").ok();
    node.await_serving();
    node.open_with("orphaned", &json!({}));
    let status = node.await_run("orphaned", &run, "Failed");
    assert!(status["startedAt"].is_null(), "{status:#}");
    assert!(status["message"].to_string().contains("not made by this installation"), "{status:#}");
    let live = node.api.get("/apis/apps/v1/namespaces/orphaned/deployments/web");
    assert_eq!(live["spec"]["template"]["spec"]["containers"][0]["image"], "sleeper:1");
}

#[test]
fn the_plugin_installs_a_given_image_and_its_uninstall_leaves_no_configuration() {
    let node = Node::bare();
    let image = node.tag("pushed");
    node.kubectl(&format!("maint install --image {image}")).ok();
    assert_eq!(node.api.get(WEBHOOK)["spec"]["template"]["spec"]["containers"][0]["image"], image);
    let run = queue_a_change(&node, "plugin");
    node.kubectl("maint doctor").ok();

    node.kubectl("maint uninstall").ok();
    assert_nothing_is_held(&node, "plugin");
    assert_eq!(node.run("plugin", &run)["status"]["state"], "Queued");

    node.kubectl(&format!("maint install --image {image}")).ok();
    node.open_with("plugin", &json!({}));
    node.await_run("plugin", &run, "Succeeded");

    node.close("plugin", "Queue");
    node.kubectl("maint uninstall --purge").ok();
    assert_nothing_is_held(&node, "plugin");
    eventually("the definitions to go", || (!node.exists(RUNS_DEFINITION)).then_some(()));
}

/// A copy of the chart in which a definition is not yet as it is now.
fn older_chart(node: &Node, version: &str) -> String {
    let folder = node.folder.join(format!("older-chart-{version}"));
    node.shell.run(&format!("cp --recursive --dereference manifests/chart {}", folder.display())).ok();
    let file = folder.join("files/base/crds.yaml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("- mrun\n", "- older\n")).unwrap();
    folder.display().to_string()
}

fn install_upgrade_and_uninstall(version: &str) {
    let node = Node::bare();
    node.kubectl("apply -f manifests/base/namespace.yaml").ok();
    helm(&node, version, &format!("install maint {} --wait", older_chart(&node, version))).ok();
    node.await_serving();
    let run = queue_a_change(&node, version);

    assert_eq!(node.api.get(RUNS_DEFINITION)["spec"]["names"]["shortNames"], json!(["older"]));
    let image = node.tag(version);
    let values = format!("--set image.repository=registry.example.com/maint-webhook,image.tag={version}");
    unharmed_by(&node, version, || {
        helm(&node, version, &format!("upgrade maint manifests/chart {values} --wait")).ok();
        node.await_serving();
    });
    assert!(node.pods("maint-system").iter().all(|pod| pod["spec"]["containers"][0]["image"] == image));
    assert_eq!(node.api.get(RUNS_DEFINITION)["spec"]["names"]["shortNames"], json!(["mrun"]));

    helm(&node, version, "uninstall maint").ok();
    assert_nothing_is_held(&node, version);
    assert!(!node.exists(IMPERSONATION));
    assert!(node.exists(&format!("{SYSTEM}/secrets/maint-webhook-seal")));
    assert_eq!(node.run(version, &run)["status"]["state"], "Queued");

    helm(&node, version, "install maint manifests/chart --wait").ok();
    node.await_serving();
    node.open_with(version, &json!({}));
    node.await_run(version, &run, "Succeeded");
}

#[test]
fn helm_3_installs_upgrades_and_uninstalls_and_a_queued_run_outlasts_all_that() {
    install_upgrade_and_uninstall("helm3");
}

#[test]
fn helm_4_installs_upgrades_and_uninstalls_and_a_queued_run_outlasts_all_that() {
    install_upgrade_and_uninstall("helm4");
}

#[test]
fn a_deny_only_chart_with_a_mounted_certificate_answers_the_api_server_alone() {
    let node = Node::bare();
    let serving = rcgen::generate_simple_self_signed([SERVICE_NAME.to_owned()]).unwrap();
    let secret = json!({"tls.crt": serving.cert.pem(), "tls.key": serving.signing_key.serialize_pem()});
    let callers = json!({"ca.crt": fs::read_to_string(node.folder.join("api-server.crt")).unwrap()});
    let values = "denyOnly=true,tls.secretName=ours,clientCertificate.caConfigMap=callers,clientCertificate.names={kube-apiserver}";
    helm(&node, "helm4", &format!("install maint manifests/chart --create-namespace --set {values} --set replicas=1"))
        .ok();
    node.api.must("POST", &format!("{SYSTEM}/secrets"), &json!({"metadata": {"name": "ours"}, "stringData": secret}));
    node.api.must("POST", &format!("{SYSTEM}/configmaps"), &json!({"metadata": {"name": "callers"}, "data": callers}));
    node.await_serving();

    assert_eq!(node.bundle().trim(), serving.cert.pem().trim());
    assert!(!node.exists(IMPERSONATION));
    node.namespace("strict");
    node.deploy("strict", "web", 0);
    node.close("strict", "Queue");
    assert!(node.set_image("strict", "sleeper:2").not_queued("").contains("deny-only"));
    // In TLS 1.3 a caller learns that it is not welcome only after its side of the handshake.
    let stranger = node.replicas()[0].call(&node.bundle()).expect("the mounted certificate");
    assert_eq!(stranger.post(b"{}"), None);
}
