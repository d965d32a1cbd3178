//! A planned night with real pods: staging before production, and upgrades by Helm itself.

use std::fs;

use chrono::{DateTime, TimeDelta, Utc};
use maint_tests::{Inbox, Shell, Team, built, merged, repository, tools};
use serde_json::{Value, json};

use crate::{
    hooks::{listen, web},
    node::Node,
};

#[test]
fn production_is_untouched_while_staging_fails_and_follows_once_that_is_mended_and_has_soaked() {
    let node = Node::installed();
    let stages = ["stage", "production"];
    let send = |namespace: &str, image: &str, flags: &str| {
        let sent = node.shell.feed(
            &format!("kubectl maint apply -f - --name shop -o json -n {namespace} --as alice {flags}"),
            web(image),
        );
        sent.json()["run"].as_str().unwrap().to_owned()
    };
    let live = |namespace: &str| node.api.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/web"));
    for namespace in stages {
        node.namespace(namespace);
        send(namespace, "sleeper:1", "--wait");
        node.close(namespace, "Queue");
    }
    let untouched = live("production")["metadata"]["generation"].take();
    let both = |image| [send("stage", image, ""), send("production", image, "--after stage/shop --after-soak 10s")];

    let [first, second] = both("sleeper:absent");
    for namespace in stages {
        node.open_with(namespace, &json!({"queue": {"runTimeout": "20s"}}));
    }
    node.await_run("stage", &first, "Failed");
    node.await_run("production", &second, "Cancelled");
    assert_eq!(live("production")["metadata"]["generation"], untouched);

    let [first, second] = both("sleeper:2");
    node.await_run("production", &second, "Succeeded");
    let time = |namespace: &str, run: &str, field: &str| -> DateTime<Utc> {
        node.api.get(&format!("/apis/kubemaint.dev/v1alpha1/namespaces/{namespace}/maintenanceruns/{run}"))["status"]
            [field]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    assert!(time("production", &second, "startedAt") >= time("stage", &first, "finishedAt") + TimeDelta::seconds(10));
    assert_eq!(live("production")["spec"]["template"]["spec"]["containers"][0]["image"], "sleeper:2");
}

/// Imports the image `VERSION:1`, which has that Helm and a shell.
fn import_helm(node: &Node, version: &str) {
    let libraries = node.shell.run("ldd /bin/sh").ok();
    let files: Vec<&str> =
        libraries.split_whitespace().filter(|word| word.starts_with('/')).chain(["/bin/sh"]).collect();
    let (script, archive) = (repository().join("scripts/pack-image"), node.folder.join("helm.tar"));
    let shell = Shell::new(&[]).with("LIBRARIES", files.join("\n")).with("FOLDER", "/bin");
    shell
        .run(&format!(
            "{} {} {version}:1 {}",
            script.display(),
            tools(version).join("helm").display(),
            archive.display()
        ))
        .ok();
    shell.run(&format!("ctr --namespace k8s.io images import {}", archive.display())).ok();
}

#[test]
fn a_chart_with_lookup_and_hooks_ships_by_helm_upgrade_and_equals_its_twin() {
    let node = Node::installed();
    let inbox = Inbox::default();
    let _server = listen(&node, &inbox);
    node.kubectl("maint install --helm-image helm3:1").ok();
    for (version, image) in [("helm3", ""), ("helm4", "--image helm4:1")] {
        import_helm(&node, version);
        let shell = Shell::new(&[built(), tools(version)]).with("HELM_CACHE_HOME", node.folder.join("helm"));
        let (own, twin) = (format!("by-{version}"), format!("twin-{version}"));
        let (chart, file) = (repository().join("tests/data/lookup-chart"), node.folder.join("values.yaml"));
        fs::write(&file, "password: hunter2\n").unwrap();
        let arguments =
            |image: &str| format!("shop {} -f {} --set image={image},size=1000000", chart.display(), file.display());
        let contents = |namespace: &str| {
            let get = |what: &str| shell.run(&format!("kubectl get {what} -n {namespace} -o json")).json();
            let history = shell.run(&format!("helm history shop -n {namespace} -o json")).json();
            let states: Vec<&Value> = history.as_array().unwrap().iter().map(|revision| &revision["status"]).collect();
            let values = shell.run(&format!("helm get values shop -n {namespace} -o json")).json();
            json!([
                get("deployment web")["spec"],
                get("configmap settings")["data"],
                get("secret token")["data"],
                get("job migrate")["spec"]["template"]["spec"],
                states,
                values
            ])
        };
        for namespace in [&own, &twin] {
            node.namespace(namespace);
            shell.run(&format!("helm install {} --wait -n {namespace}", arguments("sleeper:1"))).ok();
        }
        shell.run(&format!("helm upgrade {} --wait -n {twin}", arguments("sleeper:2"))).ok();
        node.close(&own, "Queue");
        let send =
            |tag: &str| shell.run(&format!("kubectl maint helm upgrade {} {image} -n {own} -o json", arguments(tag)));
        let advice = send("sleeper:2").fails("Its admin runs once:");
        advice.lines().filter(|line| line.starts_with("  kubectl ")).for_each(|line| drop(shell.run(line).ok()));

        let run = send("sleeper:2").json()["run"].as_str().unwrap().to_owned();
        shell.run(&format!("kubectl maint run now {run} -n {own} --reason test")).ok();
        node.await_run(&own, &run, "Succeeded");
        assert_eq!(contents(&own), contents(&twin));
        assert_eq!(contents(&own)[1], json!({"size": "1000000", "firstRevision": "1"}));
        let log = shell.run(&format!("kubectl logs job/helm-shop -n {own}")).ok();
        assert!(!log.contains("hunter2"), "{log}");
        shell.run(&format!("kubectl get secret maint-helm-shop -n {own}")).fails("not found");

        let window = json!({"queue": {"runTimeout": "50s"}, "notify": [{"secretName": "chat"}]});
        node.open_with(&own, &merged(window.clone(), &json!({"schedule": Team::later()})));
        let run = send("sleeper:absent").json()["run"].as_str().unwrap().to_owned();
        node.open_with(&own, &window);
        node.await_run(&own, &run, "Failed");
        let shown = shell.run(&format!("kubectl maint run show {run} -n {own} -o json")).json();
        assert!(shown["cause"]["terminationMessage"].to_string().contains("has been rolled back"), "{shown:#}");
        assert!(!shown.to_string().contains("sleeper:absent"), "{shown:#}");
        assert_eq!(
            (&contents(&own)[0], &contents(&own)[4]),
            (&contents(&twin)[0], &json!(["superseded", "superseded", "failed", "deployed"]))
        );
        inbox.await_message(&format!("kubectl logs job/helm-shop -n {own}"));

        // An error that quotes a value, and that the dry run did not meet.
        node.close(&own, "Queue");
        let run = send("sleeper:1").json()["run"].as_str().unwrap().to_owned();
        shell.run(&format!("kubectl create configmap broken -n {own}")).ok();
        shell.run(&format!("kubectl maint run now {run} -n {own} --reason test")).ok();
        node.await_run(&own, &run, "Failed");
        for line in ["logs job/helm-shop", "get pods -l job-name=helm-shop -o json", &format!("maint run show {run}")] {
            let shown = shell.run(&format!("kubectl {line} -n {own}")).ok();
            let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");
            assert!(words.contains("cannot use (hidden) or (hidden)") && !words.contains("hunter2"), "{shown}");
        }
    }
}
