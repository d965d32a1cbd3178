//! external-dns with its provider `inmemory`, whose log has every record that it changes.

use std::time::Duration;

use maint_tests::{Cluster, Team, eventually, free_port, holds_for, merged};
use serde_json::{Value, json};

use crate::{command_as, start};

const ANNOTATION: &str = "external-dns.alpha.kubernetes.io";
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

/// The objects that give `HOST` a record, and a merge patch for the first that changes it.
fn cases() -> Vec<(Vec<Value>, Value)> {
    let object = |version: &str, kind: &str, rest: Value| {
        merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": "NAME"}}), &rest)
    };
    let noting = |key: &str, value: &str| json!({"metadata": {"annotations": {format!("{ANNOTATION}/{key}"): value}}});
    let spec = |spec: Value| json!({"spec": spec});
    let service = |own: Value| vec![object("v1", "Service", merged(noting("hostname", "HOST"), &spec(own)))];
    let alias = || service(json!({"type": "ExternalName", "externalName": "a.example.net"}));
    let balanced = || service(json!({"type": "LoadBalancer", "externalIPs": ["192.0.2.1"], "ports": [{"port": 80}]}));
    let on_nodes = || service(json!({"type": "NodePort", "ports": [{"port": 80}]}));
    let ingress = |own: Value| {
        let base = merged(
            noting("target", "192.0.2.1"),
            &spec(json!({"ingressClassName": "public", "rules": [{"host": "HOST"}]})),
        );
        vec![object("networking.k8s.io/v1", "Ingress", merged(base, &own))]
    };
    let class = |name: &str| json!({"metadata": {"annotations": {"kubernetes.io/ingress.class": name}}});
    let listening = |own: Value| {
        spec(
            json!({"listeners": [merged(json!({"name": "web", "port": 80, "protocol": "HTTP", "hostname": "*.HOST"}), &own)]}),
        )
    };
    let gateway =
        merged(merged(noting("target", "192.0.2.1"), &spec(json!({"gatewayClassName": "any"}))), &listening(json!({})));
    let gateway = object(GATEWAY_API, "Gateway", gateway);
    let parent = json!({"name": "NAME", "sectionName": "web", "port": 80});
    let accepted = json!({"type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status =
        json!({"parents": [{"parentRef": parent, "controllerName": "example.com/any", "conditions": [accepted]}]});
    let route = object(
        GATEWAY_API,
        "HTTPRoute",
        json!({"spec": {"parentRefs": [parent], "hostnames": ["www.HOST"]}, "status": status}),
    );
    let (listener, routed) = (|| vec![gateway.clone(), route.clone()], || vec![route.clone(), gateway.clone()]);
    let endpoint =
        |target: &str| spec(json!({"endpoints": [{"dnsName": "HOST", "recordType": "A", "targets": [target]}]}));
    vec![
        (alias(), noting("hostname", "new.HOST")),
        (alias(), noting("ttl", "60")),
        (alias(), noting("target", "192.0.2.2")),
        (alias(), noting("controller", "other")),
        (alias(), spec(json!({"externalName": "b.example.net"}))),
        (balanced(), spec(json!({"externalIPs": ["192.0.2.2"]}))),
        (balanced(), spec(json!({"type": "ClusterIP"}))),
        (on_nodes(), spec(json!({"ports": [{"port": 80, "protocol": "UDP"}]}))),
        (on_nodes(), spec(json!({"ports": [{"port": 80, "nodePort": "PORT"}]}))),
        (on_nodes(), spec(json!({"externalTrafficPolicy": "Local"}))),
        (ingress(json!({})), spec(json!({"rules": [{"host": "new.HOST"}]}))),
        (ingress(json!({})), spec(json!({"tls": [{"hosts": ["new.HOST"]}]}))),
        (ingress(json!({})), spec(json!({"ingressClassName": "private"}))),
        (ingress(json!({})), noting("target", "192.0.2.2")),
        (
            ingress(json!({"metadata": class("public")["metadata"], "spec": {"ingressClassName": null}})),
            class("private"),
        ),
        (listener(), noting("target", "192.0.2.2")),
        (listener(), listening(json!({"hostname": "other.HOST"}))),
        (listener(), listening(json!({"name": "other"}))),
        (listener(), listening(json!({"port": 81}))),
        (listener(), listening(json!({"protocol": "UDP", "hostname": null}))),
        (listener(), listening(json!({"allowedRoutes": {"kinds": [{"kind": "GRPCRoute"}]}}))),
        (routed(), spec(json!({"hostnames": ["new.HOST"]}))),
        (routed(), spec(json!({"parentRefs": [{"name": "other"}]}))),
        (vec![object("externaldns.k8s.io/v1alpha1", "DNSEndpoint", endpoint("192.0.2.1"))], endpoint("192.0.2.2")),
    ]
}

#[test]
fn every_edit_that_changes_a_record_waits_for_the_opening() {
    let cluster = Cluster::start("external-dns");
    ["external-dns", "gateway-api"].iter().for_each(|name| cluster.define_neighbours(name));
    cluster.api.must("POST", "/api/v1/nodes", &json!({"metadata": {"name": "node"}, "status": {"addresses": [{"type": "ExternalIP", "address": "192.0.2.9"}]}}));
    let team = Team::on(&cluster, "shop");
    let host = |number: usize| format!("case-{number}.example.com");
    let filled = |number: usize, value: &Value| {
        let text = value.to_string().replace("HOST", &host(number)).replace("NAME", &format!("case-{number}"));
        text.replace("\"PORT\"", "30001")
    };
    let admin = |arguments: &str, input: String| team.kubectl(&cluster.shell, arguments, input);
    for (number, (objects, _)) in cases().iter().enumerate() {
        for object in objects {
            admin("create -f -", filled(number, object)).ok();
            if object["status"].is_object() {
                admin("apply --server-side --subresource status -f -", filled(number, object)).ok();
            }
        }
    }
    let flags = format!(
        "--provider inmemory --inmemory-zone example.com --registry noop --policy sync --interval 1s --ingress-class public
         --source service --source ingress --source gateway-httproute --source crd --metrics-address 127.0.0.1:{}
         --managed-record-types A --managed-record-types CNAME --managed-record-types SRV --kubeconfig external-dns.kubeconfig",
        free_port()
    );
    let process = start(
        &cluster,
        "external-dns",
        &mut command_as(&cluster, "external-dns", "external-dns", "external-dns"),
        &flags,
    );
    let changes = || {
        let log = process.log();
        let is_change = |line: &&str| ["CREATE: ", "UPDATE (new): ", "DELETE: "].iter().any(|word| line.contains(word));
        let count = |number| log.lines().filter(is_change).filter(|line| line.contains(&host(number))).count();
        (0..cases().len()).map(count).collect::<Vec<usize>>()
    };
    eventually("a record for each case", || process.log().contains("All records are already up to date").then_some(()));
    let before = changes();
    assert!(before.iter().all(|count| *count > 0), "{before:?}");

    team.close_with(&json!({"match": {"presets": ["dns"]}}));
    for (number, (objects, patch)) in cases().iter().enumerate() {
        admin(&format!("patch -f - --type merge -p '{}'", filled(number, patch)), filled(number, &objects[0])).queued();
    }
    holds_for(Duration::from_secs(4), "no record changes", || changes() == before);
    team.open();
    for (number, (_, patch)) in cases().iter().enumerate() {
        eventually(&format!("{patch} to change a record"), || (changes()[number] > before[number]).then_some(()));
    }
}
