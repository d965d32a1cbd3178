//! What the docs tell people to type and apply, and what earlier releases have stored in their clusters.

use std::{collections::BTreeSet, fs, path::PathBuf};

use maint_core::{
    api::{
        MaintenanceHistory, MaintenanceOverride, MaintenanceRun, MaintenanceWindow, NamespacedMaintenanceWindow,
        definitions, migrate,
    },
    release::{Payload, PayloadSecrets},
};
use maint_tests::{Cluster, Setup, Team, eventually, merged, repository};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let wanted = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    wanted.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    [".", "docs", "docs/generated"].iter().flat_map(|folder| files(folder, "md")).collect()
}

#[test]
fn every_command_line_in_the_docs_parses() {
    let mut count = 0;
    for (path, text) in pages() {
        for (index, part) in text.replace("\\\n", " ").split("```").enumerate() {
            // In a block a command runs to the end of its line; in prose it is in backticks.
            let snippets: Vec<&str> =
                if index % 2 == 1 { part.lines().collect() } else { part.split('`').skip(1).step_by(2).collect() };
            let mentions = snippets.iter().filter_map(|snippet| snippet.split_once("kubectl maint "));
            // After another word, it is the product's name in a sentence.
            for (_, rest) in mentions.filter(|(before, _)| !before.trim_end().ends_with(char::is_alphabetic)) {
                let is_usage = rest.contains(['[', '<']) && path.ends_with("commands.md");
                let words = shlex::split(rest).unwrap_or_else(|| panic!("{}: {rest}", path.display()));
                let mut words: Vec<_> = words
                    .into_iter()
                    .take_while(|word| !["|", "||", "&&", ">", ">>"].contains(&word.as_str()))
                    .collect();
                // Prose may name a command without its arguments.
                let names_only = index % 2 == 0
                    && words.iter().all(|word| {
                        word.bytes().all(|b| b.is_ascii_lowercase() || b == b'-') && !word.starts_with('-')
                    });
                words.extend(names_only.then(|| "--help".to_owned()));
                if !is_usage {
                    kubectl_maint::parse(words).unwrap_or_else(|error| panic!("{}: {rest}\n{error}", path.display()));
                    count += 1;
                }
            }
        }
    }
    assert!(count > 50, "only {count} command lines were found");
}

#[test]
fn every_link_in_the_docs_leads_to_a_file() {
    for (path, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| !link.contains("://")) {
            assert!(path.with_file_name(link).exists(), "{}: {link}", path.display());
        }
    }
}

#[test]
fn the_api_server_takes_every_example_window() {
    let blocks = |(_, text): (PathBuf, String)| {
        let blocks = text.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
        blocks.filter(|block| block.contains("kind: MaintenanceWindow")).map(str::to_owned).collect::<Vec<_>>()
    };
    let examples = files("manifests/examples", "yaml").into_iter().map(|(_, text)| text);
    let manifests: Vec<String> = pages().into_iter().flat_map(blocks).chain(examples).collect();
    assert!(manifests.len() >= 6);
    Cluster::shared().shell.feed("kubectl apply -f -", "{apiVersion: v1, kind: Namespace, metadata: {name: ci}}").ok();
    for manifest in manifests {
        Cluster::shared().shell.feed("kubectl apply --dry-run=server --validate=strict -f -", manifest).ok();
    }
}

/// An object as release 0.1 stored it.
fn stored(name: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(repository().join(format!("tests/data/stored/0.1/{name}.json"))).unwrap())
        .unwrap()
}

#[test]
fn stored_objects_load_whole() {
    fn loaded<K: DeserializeOwned + Serialize>(object: &Value) -> Value {
        json!(serde_json::from_value::<K>(object.clone()).unwrap())
    }
    let mut kinds = BTreeSet::new();
    for (path, text) in ["0.1", "2026-12", "2026-12-29", "2027-01"]
        .iter()
        .flat_map(|set| files(&format!("tests/data/stored/{set}"), "json"))
    {
        let object: Value = serde_json::from_str(&text).unwrap();
        let loaded = match object["kind"].as_str().unwrap() {
            "MaintenanceWindow" => loaded::<MaintenanceWindow>(&object),
            "NamespacedMaintenanceWindow" => loaded::<NamespacedMaintenanceWindow>(&object),
            "MaintenanceOverride" => loaded::<MaintenanceOverride>(&object),
            "MaintenanceRun" => loaded::<MaintenanceRun>(&object),
            "MaintenanceHistory" => loaded::<MaintenanceHistory>(&object),
            _ => continue,
        };
        assert_eq!(merged(loaded.clone(), &object), loaded, "{} has lost something", path.display());
        kinds.insert(object["kind"].to_string());
    }
    // No released version has stored a record as an object.
    assert_eq!(kinds.len(), definitions().len() - 1, "some kind has no stored object");
}

#[test]
fn a_stored_record_of_a_held_sync_is_a_queued_run_of_its_object() {
    for set in ["2026-12", "2026-12-29", "2027-01"] {
        let text = fs::read(repository().join(format!("tests/data/stored/{set}/run-to-wake.json"))).unwrap();
        let run = migrate::run(serde_json::from_slice(&text).unwrap());
        let object = run.sync_object().unwrap();
        assert_eq!(
            (run.state().to_string(), object.home()),
            ("Queued".into(), &*run.spec.kind.wake().unwrap().namespace),
            "{set}"
        );
    }
}

#[test]
fn a_stored_payload_is_the_one_that_its_run_names() {
    let read = |name: &str| fs::read(repository().join(format!("tests/data/stored/2026-12/{name}.json"))).unwrap();
    let run: MaintenanceRun = serde_json::from_slice(&read("run-release-queued")).unwrap();
    let secrets =
        PayloadSecrets { main: serde_json::from_slice(&read("secret-payload")).unwrap(), annexes: Vec::new() };
    let release = run.spec.kind.release().unwrap();
    assert_eq!(Payload::digest(&secrets.main), release.digest);
    assert_eq!(Payload::from_secrets(&secrets).unwrap().items.len(), release.objects.len());
}

#[test]
fn a_stored_queued_run_still_replays_with_the_stored_secrets() {
    // A run is bound to its target's UID, which only etcd can give back.
    let cluster = Cluster::bare("stored", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    let team = Team::on(&cluster, "shop");
    cluster.define("widgets.test.kubemaint.dev", "Widget", "Namespaced", "v1", &Value::Null);
    cluster.restore("test.kubemaint.dev/widgets/shop/w", &stored("target"));
    for name in ["secret-seal", "secret-tls"] {
        cluster.api.must("POST", "/api/v1/namespaces/maint-system/secrets", &stored(name));
    }
    // The run's wait must not count against it, however long ago it was stored.
    let open = json!({"spec": {"schedule": null, "freezes": null, "queue": {"expireAfter": "3660d"}}});
    cluster.restore("kubemaint.dev/maintenancewindows/default", &merged(stored("window"), &open));
    let run = stored("run-queued");
    let name = run["metadata"]["name"].as_str().unwrap();
    cluster.restore(&format!("kubemaint.dev/maintenanceruns/shop/{name}"), &run);
    eventually("the run to be served", || team.run(name).as_object().map(drop));

    cluster.add_webhook("");
    team.await_run(name, "Succeeded");
    let target = cluster.api.get("/apis/test.kubemaint.dev/v1/namespaces/shop/widgets/w");
    assert_eq!(target["spec"], json!({"version": "2", "note": "folded"}));
    assert!(!cluster.webhooks()[0].process.log().contains("cannot be used"), "a stored Secret was not taken");
}

#[test]
fn what_the_latest_format_kept_in_a_window_moves_to_records() {
    let read = |name: &str| -> Value {
        serde_json::from_slice(&fs::read(repository().join(format!("tests/data/stored/2027-01/{name}.json"))).unwrap())
            .unwrap()
    };
    let cluster = Cluster::bare("stored-latest", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    let team = Team::on(&cluster, "bank");
    let seal = maint_tests::merged(read("secret-seal"), &json!({"metadata": {"resourceVersion": null}}));
    cluster.api.must("POST", "/api/v1/namespaces/maint-system/secrets", &seal);
    let window = read("window");
    let (name, halts) = (window["metadata"]["name"].as_str().unwrap(), window["status"]["pacing"]["halts"].clone());
    let stored: MaintenanceWindow = serde_json::from_value(window.clone()).unwrap();
    let facts: Vec<Value> = migrate::records(&stored).map(|record| json!(record.spec)).collect();
    for (sort, earlier) in [("inProgress", "helmUpgrades"), ("reversible", "reversible"), ("notice", "notices")] {
        let count = facts.iter().filter(|fact| fact[sort].is_object()).count();
        assert_eq!(count, window["status"][earlier].as_array().unwrap().len(), "{sort}");
    }
    cluster.restore(&format!("kubemaint.dev/maintenancewindows/{name}"), &window);
    eventually("the window to be served", || cluster.window(name).as_object().map(drop));

    cluster.add_webhook("");

    eventually("the status to be rid of them", || {
        let status = cluster.window(name)["status"].take();
        (status["pacing"]["halts"].is_null() && status["helmUpgrades"].is_null() && status["notices"].is_null())
            .then_some(())
    });
    assert_eq!(json!(team.records("halt")), halts);
    assert!(team.admin("maint status").ok().contains("kubectl maint resume -n bank"));
}
