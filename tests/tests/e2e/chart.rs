//! The Helm chart and the kustomize components say the same as the manifests, in a form that the API server takes.

use std::{collections::BTreeMap, fs, sync::Once};

use maint_tests::{Cluster, Output, Shell, repository, tools};
use serde_json::{Value, json};

const HELMS: [&str; 2] = ["helm3", "helm4"];
/// With no cluster, Helm assumes the Kubernetes that it was built for.
const OLDEST: &str = "--kube-version 1.33.0";
const DEPLOYMENT: &str = "Deployment/maint-webhook";

/// By `Kind/name`.
type Objects = BTreeMap<String, Value>;

fn shell(set: &str) -> Shell {
    Shell::new(&[tools(set)])
}

fn objects(yaml: &str) -> Objects {
    let all: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("YAML");
    let key = |object: &Value| format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', "");
    let by_key: Objects = all.iter().map(|object| (key(object), object.clone())).collect();
    assert_eq!(by_key.len(), all.len(), "an object is there twice");
    by_key
}

fn template(helm: &str, chart: &str, values: &Value) -> Output {
    shell(helm).feed(&format!("helm template maint {chart} {OLDEST} --namespace maint-system --values -"), values)
}

fn chart(helm: &str, values: &Value) -> Objects {
    objects(&template(helm, "manifests/chart", values).ok())
}

/// A user's own kustomization: a folder of `manifests`, with components from `manifests/options` and patches.
fn kustomized(base: &str, options: &[&str], patches: &Value) -> Objects {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository().join("manifests"), folder.path().join("manifests")).unwrap();
    let components: Vec<String> = options.iter().map(|option| format!("manifests/options/{option}")).collect();
    let kustomization = json!({"resources": [base], "components": components, "patches": patches});
    fs::write(folder.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    objects(&shell("control-plane").run(&format!("kubectl kustomize {}", folder.path().display())).ok())
}

/// Helm needs the namespace before it can store a release, and keeps only what is marked. All else must be equal.
#[track_caller]
fn assert_same(rendered: &Objects, mut expected: Objects) {
    expected.remove("Namespace/maint-system").expect("the Namespace");
    for definition in expected.values_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
        definition["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
    }
    assert_eq!(Vec::from_iter(rendered.keys()), Vec::from_iter(expected.keys()));
    for (key, object) in rendered {
        assert!(*object == expected[key], "{key} differs.\nThe chart: {object:#}\nThe manifests: {:#}", expected[key]);
    }
}

/// A server dry run, in which an unknown field or a breach of the namespace's Pod Security level is an error.
fn dry_run(objects: &Objects) -> Output {
    static DEFINED: Once = Once::new();
    let cluster = Cluster::shared();
    // These take any spec, so only cert-manager itself could tell whether ours are right.
    DEFINED.call_once(|| {
        cluster.define("issuers.cert-manager.io", "Issuer", "Namespaced", "v1", &Value::Null);
        cluster.define("certificates.cert-manager.io", "Certificate", "Namespaced", "v1", &Value::Null);
    });
    // A Deployment is not held to the level that its namespace enforces, but its pods are.
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "maint-webhook", "namespace": "maint-system"},
        "spec": objects[DEPLOYMENT]["spec"]["template"]["spec"],
    });
    let stream: String = objects.values().chain([&pod]).map(|object| format!("{object}\n")).collect();
    cluster.shell.feed("kubectl apply --server-side --force-conflicts --dry-run=server --validate=strict -f -", stream)
}

#[test]
fn the_chart_equals_the_manifests() {
    for helm in HELMS {
        assert_same(&chart(helm, &json!({})), kustomized("manifests", &[], &json!([])));
        assert_same(&chart(helm, &json!({"denyOnly": true})), kustomized("manifests/deny-only", &[], &json!([])));
    }
}

#[test]
fn the_chart_and_the_image_have_the_version_of_the_crates() {
    let version = env!("CARGO_PKG_VERSION");
    let about: Value = serde_saphyr::from_str(&shell("helm4").run("helm show chart manifests/chart").ok()).unwrap();
    assert_eq!((&about["version"], &about["appVersion"]), (&json!(version), &json!(version)));
    let image = &chart("helm4", &json!({}))[DEPLOYMENT]["spec"]["template"]["spec"]["containers"][0]["image"];
    assert_eq!(*image, format!("maint-webhook:{version}"));
}

#[test]
fn a_packaged_chart_holds_the_files_that_it_links_to() {
    let values = json!({"tls": {"certManager": true}});
    for helm in HELMS {
        let folder = tempfile::tempdir().unwrap();
        shell(helm).run("helm lint --strict --namespace maint-system manifests/chart").ok();
        shell(helm).run(&format!("helm package manifests/chart --destination {}", folder.path().display())).ok();
        let archive = format!("{}/maint-{}.tgz", folder.path().display(), env!("CARGO_PKG_VERSION"));
        assert_eq!(objects(&template(helm, &archive, &values).ok()), chart(helm, &values));
    }
}

#[test]
fn each_component_equals_its_values_and_the_api_server_takes_it() {
    let range = json!([{"op": "replace", "path": "/spec/ingress/0/from/0/ipBlock/cidr", "value": "192.0.2.0/28"}]);
    let patch = json!([{"target": {"kind": "NetworkPolicy"}, "patch": range.to_string()}]);
    let policy = json!({"enabled": true, "apiServer": [{"ipBlock": {"cidr": "192.0.2.0/28"}}]});
    for (option, patches, values) in [
        ("cert-manager", json!([]), json!({"tls": {"certManager": true}})),
        ("mounted-certificate", json!([]), json!({"tls": {"secretName": "maint-webhook-serving"}})),
        ("client-certificate", json!([]), json!({"clientCertificate": {"caConfigMap": "maint-webhook-client-ca"}})),
        ("network-policy", patch, json!({"networkPolicy": policy})),
    ] {
        let expected = kustomized("manifests", &[option], &patches);
        for helm in HELMS {
            assert_same(&chart(helm, &values), expected.clone());
        }
        dry_run(&expected).ok();
    }
}

#[test]
fn the_host_network_and_the_ports_are_the_same_by_every_way_to_install() {
    let plugin = |flags: &str| {
        let shell = Shell::new(&[maint_tests::built(), tools("control-plane")]);
        objects(&shell.run(&format!("kubectl maint install --dry-run -o yaml --host-network {flags}")).ok())
    };
    let expected = kustomized("manifests", &["host-network"], &json!([]));
    for key in [DEPLOYMENT, "Namespace/maint-system"] {
        assert_eq!(plugin("")[key], expected[key]);
    }
    let moved = plugin("--port 10260 --admin-port 10261").remove(DEPLOYMENT).unwrap();
    let container = &moved["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["args"], json!(["--listen=[::]:10260", "--admin-listen=[::]:10261"]));
    assert_eq!(container["ports"][0], json!({"name": "admission", "containerPort": 10260}));
    for helm in HELMS {
        assert_same(&chart(helm, &json!({"hostNetwork": true})), expected.clone());
        assert_eq!(chart(helm, &json!({"hostNetwork": true, "port": 10260, "adminPort": 10261}))[DEPLOYMENT], moved);
    }
}

#[test]
fn a_quota_is_scoped_to_the_pods_priority_class_as_gke_demands() {
    let all = chart("helm4", &json!({}));
    let scope = &all["ResourceQuota/maint-webhook"]["spec"]["scopeSelector"]["matchExpressions"][0];
    assert_eq!([&scope["scopeName"], &scope["operator"]], ["PriorityClass", "In"]);
    assert!(
        scope["values"].as_array().unwrap().contains(&all[DEPLOYMENT]["spec"]["template"]["spec"]["priorityClassName"])
    );
}

#[test]
fn a_release_names_its_own_image_in_the_manifests_and_the_chart() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().display();
    let shell = shell("helm4").with("PACKAGES", "registry.example.com/Team/kubectl-maint");
    shell.run(&format!("cp -R Cargo.toml manifests scripts {copy}")).ok();
    shell.run(&format!("{copy}/scripts/publish name")).ok();
    let image = format!("registry.example.com/team/kubectl-maint/maint-webhook:{}", env!("CARGO_PKG_VERSION"));
    let manifests = fs::read_to_string(folder.path().join("manifests/base/deployment.yaml")).unwrap();
    for yaml in [manifests, template("helm4", &format!("{copy}/manifests/chart"), &json!({})).ok()] {
        assert_eq!(objects(&yaml)[DEPLOYMENT]["spec"]["template"]["spec"]["containers"][0]["image"], image);
    }
}

#[test]
fn components_add_up() {
    let all = kustomized("manifests/deny-only", &["cert-manager", "client-certificate"], &json!([]));
    let pod = &all[DEPLOYMENT]["spec"]["template"]["spec"];
    let args = json!(["--deny-only", "--tls-dir=/etc/maint/tls", "--client-ca=/etc/maint/client-ca/ca.crt"]);
    assert_eq!(pod["containers"][0]["args"], args);
    assert_eq!(pod["containers"][0]["volumeMounts"].as_array().map(Vec::len), Some(2));
    dry_run(&all).ok();
}

#[test]
fn a_network_policy_without_the_api_servers_range_is_refused() {
    dry_run(&kustomized("manifests", &["network-policy"], &json!([]))).fails("PATCH-IN-THE-API-SERVERS-RANGE");
}

#[test]
fn every_value_reaches_its_field_and_the_api_server_takes_them_together() {
    let peer = |name| json!([{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}]);
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "Exists"}]});
    let values = json!({
        "image": {"repository": "registry.example.com/maint", "tag": "7.1", "pullPolicy": "Always"},
        "imagePullSecrets": [{"name": "login"}],
        "replicas": 3,
        "resources": {"requests": {"cpu": "1", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
        "priorityClassName": "",
        "nodeSelector": {"kubernetes.io/os": "linux", "pool": "system"},
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "podAnnotations": {"prometheus.io/port": "8080"},
        "denyOnly": true,
        "tls": {"secretName": "ours"},
        "clientCertificate": {"caConfigMap": "callers", "names": ["one", "two"]},
        "networkPolicy": {"enabled": true, "apiServer": peer("kube-system"), "metrics": peer("monitoring")},
        "clusterName": "prod-eu",
        "historyDays": 90,
        "extraArgs": ["--rotate-every=24h"],
    });
    for helm in HELMS {
        let all = chart(helm, &values);
        let (spec, ingress) = (&all[DEPLOYMENT]["spec"], &all["NetworkPolicy/maint-webhook"]["spec"]["ingress"]);
        let (pod, container) = (&spec["template"]["spec"], &spec["template"]["spec"]["containers"][0]);
        for field in ["imagePullSecrets", "nodeSelector", "tolerations", "affinity"] {
            assert_eq!(pod[field], values[field]);
        }
        assert_eq!((&spec["replicas"], &pod["priorityClassName"]), (&json!(3), &Value::Null));
        assert_eq!(spec["template"]["metadata"]["annotations"], values["podAnnotations"]);
        assert_eq!(container["image"], "registry.example.com/maint:7.1");
        assert_eq!((&container["imagePullPolicy"], &container["resources"]), (&json!("Always"), &values["resources"]));
        let args = "--deny-only --cluster-name=prod-eu --history-days=90 --tls-dir=/etc/maint/tls \
            --client-ca=/etc/maint/client-ca/ca.crt --client-name=one --client-name=two --rotate-every=24h";
        assert_eq!(container["args"], json!(Vec::from_iter(args.split(' '))));
        assert_eq!(pod["volumes"][0]["secret"]["secretName"], "ours");
        assert_eq!(pod["volumes"][1]["configMap"]["name"], "callers");
        assert_eq!((&ingress[0]["from"], &ingress[1]["from"]), (&peer("kube-system"), &peer("monitoring")));
        dry_run(&all).ok();
    }
}

#[test]
fn an_image_is_named_by_its_digest_or_by_a_tag_of_digits() {
    let digest = format!("sha256:{}", "ab".repeat(32));
    for (image, expected) in [
        (json!({"tag": "1", "digest": digest}), format!("maint-webhook@{digest}")),
        (json!({"tag": 20_270_109}), "maint-webhook:20270109".to_owned()),
    ] {
        for helm in HELMS {
            let all = chart(helm, &json!({"image": image}));
            assert_eq!(all[DEPLOYMENT]["spec"]["template"]["spec"]["containers"][0]["image"], expected);
        }
    }
}

#[test]
fn the_chart_refuses_what_could_not_work() {
    for helm in HELMS {
        let elsewhere = shell(helm).run(&format!("helm template maint manifests/chart {OLDEST} --namespace tools"));
        elsewhere.fails("works only in the namespace maint-system, not in tools");
        let older =
            shell(helm).run("helm template maint manifests/chart --kube-version 1.32.9 --namespace maint-system");
        older.fails("requires kubeVersion: >=1.33");
        for (values, message) in [
            (json!({"tls": {"certManager": true, "secretName": "ours"}}), "not both"),
            (json!({"tls": {"secretName": "maint-webhook-tls"}}), "writes the Secret maint-webhook-tls itself"),
            (json!({"clientCertificate": {"names": ["one"]}}), "needs clientCertificate.caConfigMap"),
            (json!({"networkPolicy": {"enabled": true}}), "needs networkPolicy.apiServer"),
            (json!({"hostNetwork": true, "networkPolicy": {"enabled": true, "apiServer": [{}]}}), "one or the other"),
            (json!({"port": 8080}), "must differ"),
            (json!({"denyonly": true}), "denyonly"),
            (json!({"replicas": 0}), "replicas"),
        ] {
            template(helm, "manifests/chart", &values).fails(message);
        }
    }
}

#[test]
fn the_named_authors_the_network_policy_and_the_client_certificate_are_the_same_by_every_way_to_install() {
    let flags = "--replay-as alice --replay-as system:serviceaccount:ci:deployer --network-policy 192.0.2.0/28 --client-ca callers --client-name kube-apiserver";
    let mut expected = objects(
        &Shell::new(&[maint_tests::built(), tools("control-plane")])
            .run(&format!("kubectl maint install --dry-run -o yaml {flags}"))
            .ok(),
    );
    expected.get_mut(DEPLOYMENT).unwrap()["metadata"]
        .as_object_mut()
        .unwrap()
        .remove("annotations")
        .expect("its note of the ranges");
    let values = json!({
        "replayAs": ["alice", "system:serviceaccount:ci:deployer"],
        "networkPolicy": {"enabled": true, "apiServer": [{"ipBlock": {"cidr": "192.0.2.0/28"}}]},
        "clientCertificate": {"caConfigMap": "callers", "names": ["kube-apiserver"]},
    });
    // The plugin spells the numbers of a schema in another way, and no option changes a CRD.
    let is_definition = |key: &String| key.starts_with("CustomResourceDefinition/");
    expected.retain(|key, _| !is_definition(key));
    for helm in HELMS {
        let mut rendered = chart(helm, &values);
        rendered.retain(|key, _| !is_definition(key));
        assert_same(&rendered, expected.clone());
    }

    let role = "ClusterRole/maint-webhook-impersonate";
    assert_eq!(kustomized("manifests", &["replay-as"], &json!([]))[role]["rules"], json!([expected[role]["rules"][0]]));
    let example = objects(&fs::read_to_string(repository().join("manifests/examples/replay-as.yaml")).unwrap());
    assert!(example.len() == 2 && example.iter().all(|(key, object)| expected[key] == *object), "{example:#?}");
}
