//! Every preset at once, in a cluster of its own, with small CRDs of the operators' groups, kinds and fields.

use std::{process::Stdio, time::Duration};

use maint_tests::{Cluster, Team, deployment, eventually, holds_for, merged};
use serde_json::{Value, json};

mod nodes;

const BRUPOP: &str =
    "--as system:serviceaccount:brupop-bottlerocket-aws:brupop-apiserver-service-account --as-group system:masters";
const TOPOLOGY: &str = "--as system:serviceaccount:capi-system:capi-manager --as-group system:masters";

/// Resource, kind, version; a spec; a guarded change to it; and one that passes.
fn kinds() -> Vec<(&'static str, &'static str, &'static str, Value, Value, Value)> {
    let template = |version| json!({"template": {"spec": {"version": version}}});
    let route = |resource, kind| {
        (resource, kind, "v1", json!({"hostnames": ["a"]}), json!({"hostnames": ["b"]}), json!({"rules": [{}]}))
    };
    let scaled =
        |resource, kind, version| (resource, kind, version, template("1"), template("2"), json!({"replicas": 5}));
    let parented = |resource, kind| {
        let parent = |name| json!({"parentRefs": [{"name": name}]});
        (resource, kind, "v1", parent("a"), parent("b"), json!({"rules": [{}]}))
    };
    let listening = |resource, kind| {
        let listener = |host, mode| json!({"listeners": [{"hostname": host, "tls": {"mode": mode}}]});
        (resource, kind, "v1", listener("a", "Terminate"), listener("b", "Passthrough"), listener("a", "Passthrough"))
    };
    vec![
        route("httproutes.gateway.networking.k8s.io", "HTTPRoute"),
        route("grpcroutes.gateway.networking.k8s.io", "GRPCRoute"),
        route("tlsroutes.gateway.networking.k8s.io", "TLSRoute"),
        (
            "dnsendpoints.externaldns.k8s.io",
            "DNSEndpoint",
            "v1alpha1",
            json!({"endpoints": []}),
            json!({"endpoints": [{"dnsName": "a"}]}),
            json!({}),
        ),
        parented("tcproutes.gateway.networking.k8s.io", "TCPRoute"),
        parented("udproutes.gateway.networking.k8s.io", "UDPRoute"),
        listening("gateways.gateway.networking.k8s.io", "Gateway"),
        listening("listenersets.gateway.networking.k8s.io", "ListenerSet"),
        (
            "clusterclasses.cluster.x-k8s.io",
            "ClusterClass",
            "v1beta2",
            json!({"patches": []}),
            json!({"patches": [{"name": "a"}]}),
            json!({"availabilityGates": []}),
        ),
        (
            "clusters.postgresql.cnpg.io",
            "Cluster",
            "v1",
            json!({"imageName": "postgres:17"}),
            json!({"postgresql": {"parameters": {"shared_buffers": "1GB"}}}),
            json!({"instances": 5, "postgresql": {"parameters": {"work_mem": "8MB"}}}),
        ),
        scaled("rollouts.argoproj.io", "Rollout", "v1alpha1"),
        scaled("machinedeployments.cluster.x-k8s.io", "MachineDeployment", "v1beta2"),
        scaled("machinepools.cluster.x-k8s.io", "MachinePool", "v1beta2"),
        (
            "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io",
            "KubeadmControlPlane",
            "v1beta2",
            json!({"version": "1"}),
            json!({"version": "2"}),
            json!({"replicas": 5}),
        ),
        (
            "clusters.cluster.x-k8s.io",
            "Cluster",
            "v1beta2",
            json!({"topology": {"version": "1"}}),
            json!({"topology": {"version": "2"}}),
            json!({"topology": {"controlPlane": {"replicas": 5}}}),
        ),
        (
            "provisioningrequests.clcm.openshift.io",
            "ProvisioningRequest",
            "v1alpha1",
            json!({"templateVersion": "1"}),
            json!({"templateVersion": "2"}),
            json!({"description": "x"}),
        ),
        (
            "bottlerocketshadows.brupop.bottlerocket.aws",
            "BottlerocketShadow",
            "v2",
            json!({"state": "Idle"}),
            json!({"state": "StagedAndPerformedUpdate"}),
            json!({"version": "2"}),
        ),
    ]
}

fn patch(team: &Team, object: &str, change: Value) -> maint_tests::Output {
    team.admin(&format!("patch {object} --type merge -p '{change}'"))
}

fn window(team: &Team, closed: bool) {
    let presets: Vec<&str> = maint_core::policy::presets::names().collect();
    let schedule = if closed { Team::later() } else { Value::Null };
    team.open_with(&json!({
        "schedule": schedule,
        "match": {"presets": presets, "namespaces": null},
        "queue": {"maxConcurrent": 30},
    }));
}

#[test]
fn every_preset_guards_its_changes_and_leaves_the_rest() {
    let cluster = Cluster::start("presets");
    let team = Team::on(&cluster, "shop");
    for (resource, kind, version, spec, ..) in kinds() {
        cluster.define(
            resource,
            kind,
            if kind == "ProvisioningRequest" { "Cluster" } else { "Namespaced" },
            version,
            &Value::Null,
        );
        let api_version = format!("{}/{version}", resource.split_once('.').unwrap().1);
        let object = |name| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        team.feed(
            "admin",
            "create -f -",
            &json!({"apiVersion": "v1", "kind": "List", "items": [object("one"), object("two")]}),
        )
        .ok();
    }
    for node in ["n1", "n2", "n3"] {
        cluster.api.must("POST", "/api/v1/nodes", &json!({"metadata": {"name": node}}));
        let spec = json!({
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "app", "image": "nginx"}],
        });
        cluster.api.must(
            "POST",
            &team.path("/api/v1", "pods"),
            &json!({"metadata": {"name": format!("on-{node}")}, "spec": spec}),
        );
    }
    the_cluster_goes_on_while_closed(&team);
    a_started_node_update_finishes_and_the_next_waits(&team);
    a_drain_waits_for_the_window(&team);
    nodes::karpenter_is_held_at_its_first_write_and_only_there(&team);
    nodes::a_drain_that_began_with_a_taint_finishes(&team);
    nodes::the_preset_nodes_stops_a_drain_that_has_no_cordon(&team);
    a_platforms_operators_pass_in_its_namespaces_unless_those_are_named(&team);
    custom_kinds_are_guarded_and_their_runs_followed(&team);
}

fn the_cluster_goes_on_while_closed(team: &Team) {
    let (cluster, doomed) = (team.cluster, Team::on(team.cluster, "doomed"));
    team.admin("create ingress web --rule a.example.com/=web:80").ok();
    team.admin("create service clusterip web --tcp 80").ok();
    doomed.deploy("web");
    doomed.admin("create ingress web --rule a.example.com/=web:80").ok();
    team.admin("create configmap owner").ok();
    let uid = team.admin("get configmap owner -o jsonpath={.metadata.uid}").ok();
    let owned = json!({
        "metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]},
    });
    team.feed("admin", "create -f -", &merged(deployment("owned", &json!({})), &owned)).ok();
    team.deploy("web");
    cluster.kubelet.hold("shop");
    team.admin("set image deploy/web app=nginx:1.27").ok();
    window(team, true);

    doomed.admin("set image deploy/web app=nginx:1.27").queued();
    cluster.kubelet.release("shop");
    team.admin("autoscale deploy/web --min=2 --max=3").ok();
    team.admin("delete configmap owner").ok();
    team.admin("delete namespace doomed --wait=false").ok();
    team.admin("taint node n1 a=b:NoSchedule").ok();
    team.admin("taint node n1 a-").ok();
    patch(team, "node n1 --subresource status", json!({"status": {"phase": "Running"}})).ok();
    cluster.shell.run("kubectl -n kube-system create deployment dns --image coredns:1").ok();
    cluster.shell.run("kubectl -n kube-system set image deploy/dns coredns=coredns:2").ok();
    cluster.shell.run("kubectl -n maint-system rollout restart deploy/maint-webhook").ok();
    eventually("the autoscaler", || (team.deployment("web")["spec"]["replicas"] == 2).then_some(()));
    team.await_rollout("web");
    eventually("garbage collection", || team.deployment("owned").is_null().then_some(()));
    eventually("the namespace to go", || cluster.api.get("/api/v1/namespaces/doomed").is_null().then_some(()));
}

fn a_platforms_operators_pass_in_its_namespaces_unless_those_are_named(team: &Team) {
    let [console, metrics] = ["openshift-console", "gmp-system"].map(|name| Team::on(team.cluster, name));
    let update = |team: &Team, home: &str| {
        let account = format!("--as system:serviceaccount:{home}:operator --as-group system:masters");
        team.admin(&format!("set env deploy/web FROM={home} --field-manager operator {account}"))
    };
    console.deploy("web");
    metrics.deploy("web");
    window(team, true);
    update(&console, "openshift-cluster-version").ok();
    update(&metrics, "gke-gmp-system").ok();
    update(&console, "gmp-system").not_queued("operator keeps its own state");
    update(team, "openshift-console").not_queued("operator keeps its own state");
    console.alice("delete deploy/web").not_queued("a deletion");

    team.close_with(&json!({"match": {"namespaces": ["shop", "openshift-console"]}}));
    update(&console, "openshift-console").not_queued("operator keeps its own state");
}

fn a_started_node_update_finishes_and_the_next_waits(team: &Team) {
    let step = |shadow: &str, state: &str| {
        patch(
            team,
            &format!("bottlerocketshadow {shadow} --field-manager brupop {BRUPOP}"),
            json!({"spec": {"state": state}}),
        )
    };
    window(team, false);
    step("two", "StagedAndPerformedUpdate").ok();
    window(team, true);
    step("two", "RebootedIntoUpdate").ok();
    team.admin(&format!("drain n1 --force --timeout 20s {BRUPOP}")).ok();
    step("two", "MonitoringUpdate").ok();
    team.admin(&format!("uncordon n1 {BRUPOP}")).ok();
    step("two", "Idle").ok();
    step("one", "StagedAndPerformedUpdate").not_queued("the window does not queue this kind of change");
}

fn a_drain_waits_for_the_window(team: &Team) {
    let exists = |pod: &str| !team.cluster.api.get(&team.path("/api/v1", &format!("pods/{pod}"))).is_null();
    // kubectl prints the denial of a cordon, but exits 0 and lets a drain go on.
    assert!(team.admin("cordon n2").stderr.contains("NOT QUEUED: a change to a node"));
    team.admin("drain n2 --force --timeout 1s").not_queued("a change to a node");
    assert!(team.cluster.api.get("/api/v1/nodes/n2")["spec"]["unschedulable"].is_null() && exists("on-n2"));
    window(team, false);
    team.admin("cordon n2").ok();
    window(team, true);
    team.admin("drain n2 --force --timeout 20s").ok();
    team.admin("uncordon n2").ok();

    team.close_with(&json!({"match": {"presets": ["evictions"]}}));
    team.admin("drain n3 --force --dry-run=server").warns("would be denied");
    let spec = json!({"nodeName": "n1", "containers": [{"name": "app", "image": "nginx"}]});
    team.cluster.api.must("POST", &team.path("/api/v1", "pods"), &json!({"metadata": {"name": "late"}, "spec": spec}));
    team.admin("drain n1 --force --timeout 3s").fails("To override: kubectl maint override node/n1 --for");
    assert_eq!(team.admin("maint override node/n1 --for 5m --reason disk").stderr, "");
    team.admin("drain n1 --force --timeout 20s").warns("let in by override");
    let mut drain = team.cluster.shell.command("kubectl drain n3 --force --timeout 60s");
    let drain = drain.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("a refused eviction", || {
        team.cluster.audit("on-n3/eviction").iter().any(|entry| entry["responseStatus"]["code"] == 429).then_some(())
    });
    holds_for(Duration::from_secs(1), "the pod stays", || exists("on-n3"));
    window(team, false);
    let output = drain.wait_with_output().unwrap();
    assert!(
        output.status.success() && String::from_utf8_lossy(&output.stderr).contains("NOT APPLIED") && !exists("on-n3"),
        "{output:?}"
    );
}

fn custom_kinds_are_guarded_and_their_runs_followed(team: &Team) {
    window(team, true);
    let mut runs = std::collections::HashMap::new();
    for (resource, kind, _, _, guarded, passes) in kinds() {
        patch(team, &format!("{resource} one"), json!({"metadata": {"labels": {"a": "b"}}, "spec": passes})).ok();
        let denial = patch(team, &format!("{resource} one"), json!({"spec": guarded}));
        match kind {
            "BottlerocketShadow" => drop(denial.not_queued("the window does not queue")),
            _ => drop(runs.insert(resource, denial.queued())),
        }
    }
    patch(
        team,
        &format!("machinedeployment two {TOPOLOGY}"),
        json!({"spec": {"template": {"spec": {"version": "2"}}}}),
    )
    .ok();
    patch(team, "machinedeployment two", json!({"spec": {"template": {"spec": {"minReadySeconds": 5}}}})).ok();
    let controller = "--as system:serviceaccount:argo-rollouts:argo-rollouts --as-group system:masters";
    patch(team, &format!("rollout two {controller}"), json!({"spec": {"template": {"metadata": {}}}})).ok();
    patch(team, "rollout two --subresource status", json!({"status": {"abort": true}})).ok();
    let rule = |path: &str, value: &str| {
        format!(
            r#"patch ingress web --type json -p '[{{"op":"replace","path":"/spec/rules/0/{path}","value":"{value}"}}]'"#
        )
    };
    team.admin(&rule("http/paths/0/path", "/new")).ok();
    team.admin("annotate service web note=x").ok();
    team.admin("create service clusterip plain --tcp 80").ok();
    team.admin("delete service plain").ok();
    team.admin(&rule("host", "b.example.com")).queued();
    team.admin("annotate service web external-dns.alpha.kubernetes.io/hostname=a.example.com").queued();
    team.admin("create ingress new --rule c.example.com/=web:80").not_queued("a creation");
    team.admin("delete ingress web").not_queued("a deletion");
    let solver = "--as system:serviceaccount:cert-manager:cert-manager --as-group system:masters";
    team.admin(&format!("create ingress challenge --rule a.example.com/.well-known=solver:8089 {solver}")).ok();
    team.admin(&format!("delete ingress challenge {solver}")).ok();

    let database = |phase: &str, ready: &str, since: &str| {
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": since});
        let status = json!({"status": {"phase": phase, "conditions": [condition]}});
        patch(team, "clusters.postgresql.cnpg.io one --subresource status", status).ok();
    };
    database("Cluster in healthy state", "True", "2027-01-08T10:00:00Z");

    window(team, false);
    let restart = &runs["clusters.postgresql.cnpg.io"];
    team.await_run(restart, "Running");
    holds_for(Duration::from_secs(1), "a stale phase ends nothing", || {
        team.run(restart)["status"]["state"] == "Running"
    });
    database("Upgrading cluster", "False", "2027-01-08T11:00:00Z");
    database("Cluster in healthy state", "True", "2027-01-08T11:05:00Z");
    team.await_run(restart, "Succeeded");
    team.await_run(&runs["clusters.cluster.x-k8s.io"], "Succeeded");
    team.await_run(&runs["rollouts.argoproj.io"], "Running");
    patch(team, "rollout one --subresource status", json!({"status": {"observedGeneration": "3", "phase": "Paused"}}))
        .ok();
    team.await_run(&runs["rollouts.argoproj.io"], "Succeeded");
    let system = Team { cluster: team.cluster, name: "maint-system".into() };
    system.await_run(&runs["provisioningrequests.clcm.openshift.io"], "Running");
    let failed = json!({"observedGeneration": 3, "provisioningStatus": {"provisioningPhase": "failed"}});
    patch(team, "provisioningrequest one --subresource status", json!({"status": failed})).ok();
    system.await_run(&runs["provisioningrequests.clcm.openshift.io"], "Failed");
}

#[test]
fn an_edit_that_repoints_an_annotated_service_waits_and_then_ships() {
    let team = Team::new("repointed");
    ["plain", "named"].iter().for_each(|name| {
        drop(team.alice(&format!("create service externalname {name} --external-name a.example.net")).ok())
    });
    team.alice("annotate service named external-dns.alpha.kubernetes.io/hostname=shop.example.com").ok();
    team.close_with(&json!({"match": {"presets": ["dns"]}}));
    let repoint = |name: &str| {
        team.alice(&format!(r#"patch service {name} -p '{{"spec": {{"externalName": "b.example.net"}}}}'"#))
    };
    repoint("plain").ok();
    let run = repoint("named").queued();
    team.await_rehearsed(&run);
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(team.alice("get service named -o jsonpath={.spec.externalName}").ok(), "b.example.net");
}
