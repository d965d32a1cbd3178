//! `--contexts`, on three control planes.

use std::{
    fs,
    time::{Duration, Instant},
};

use maint_tests::{Cluster, Setup};
use serde_json::{Value, json};

use super::exits;

const NAMES: [&str; 3] = ["prod-eu", "prod-us", "staging"];

fn start(name: &str) -> Cluster {
    let cluster = Cluster::bare(&format!("fleet-{name}"), &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("");
    cluster
}

/// A kubeconfig with a context for each cluster, and no current one.
fn kubeconfig(clusters: &[Cluster]) -> Value {
    let mut all = json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []});
    for (name, cluster) in NAMES.iter().zip(clusters) {
        let own = fs::read_to_string(cluster.kubeconfig("admin")).unwrap();
        let mut own: Value = serde_json::from_str(&own).unwrap();
        own["contexts"][0]["context"] = json!({"cluster": name, "user": name});
        for list in ["clusters", "users", "contexts"] {
            own[list][0]["name"] = json!(name);
            all[list].as_array_mut().unwrap().push(own[list][0].take());
        }
    }
    all
}

#[test]
fn a_cluster_that_does_not_answer_is_named_and_spoils_no_other() {
    let clusters =
        std::thread::scope(|scope| NAMES.map(|name| scope.spawn(|| start(name))).map(|one| one.join().unwrap()));
    let path = clusters[0].folder.join("fleet.kubeconfig");
    fs::write(&path, kubeconfig(&clusters).to_string()).unwrap();
    let shell = clusters[0].shell.with("KUBECONFIG", path);
    let maint = |arguments: &str| shell.run(&format!("kubectl maint {arguments}"));
    let states =
        || clusters[1..].iter().map(|cluster| cluster.window("default")["status"]["state"].take()).collect::<Vec<_>>();

    exits(maint("freeze --contexts 'staging,prd-*' --reason x"), 2, r#""prd-*" matches no context"#);
    exits(maint("freeze --contexts staging --context prod-eu --reason x"), 2, "cannot go with --contexts");
    assert_eq!(states(), [Value::Null, Value::Null]);
    assert_eq!(maint("__complete status --contexts staging,prod-u").ok(), "staging,prod-us\n:4\n");
    exits(maint("freeze --contexts staging --reason drill"), 0, "Reached: staging");
    let check = maint("check --contexts '*' -o json");
    assert_eq!(check.code, 1, "{check:#?}");
    let answers = serde_json::from_str::<Value>(&check.stdout).unwrap()["contexts"].take();
    let each = |key: &str| answers.as_array().unwrap().iter().map(|one| one[key].clone()).collect::<Vec<_>>();
    assert_eq!((json!(each("context")), json!(each("admitted"))), (json!(NAMES), json!([true, true, false])));

    // It is the first, so asking one after another would freeze no other in time.
    clusters[0].signal_api_server("STOP");
    let began = Instant::now();
    let printed = exits(maint("freeze --contexts 'prod-*,staging' --reason incident"), 3, "Reached: prod-us, staging");
    println!("{printed}took {:?}", began.elapsed());
    assert!(began.elapsed() < Duration::from_secs(30), "{:?}", began.elapsed());
    let row = |name: &str| printed.lines().find(|line| line.starts_with(name)).unwrap().to_owned();
    assert!(row("prod-eu").contains("unreachable") && row("prod-eu").contains("no answer within"), "{printed}");
    assert!(
        row("prod-us").contains("default is frozen (incident)") && printed.contains("Failed: prod-eu"),
        "{printed}"
    );
    assert_eq!(states(), ["Frozen", "Frozen"]);

    let status = maint("status --contexts '*' -o json");
    let answers = serde_json::from_str::<Value>(&status.stdout).unwrap()["contexts"].take();
    assert!(status.code == 3 && answers[0]["error"].is_string() && answers[1]["error"].is_null(), "{status:#?}");
    assert_eq!(answers[2]["windows"][0]["freezeReasons"], json!(["drill", "incident"]));
    clusters[0].signal_api_server("CONT");
    let printed = exits(maint("unfreeze --contexts '*' --reason incident"), 0, "Reached: prod-eu, prod-us, staging");
    assert!(
        printed.contains("lifted: incident") && printed.contains("staging: default stays frozen: drill"),
        "{printed}"
    );
    assert_eq!(states(), ["Open", "Frozen"]);

    // Whoever is not sure that it has arrived sends it again.
    for flags in ["--reason drill", "--reason short --for 2h", "--reason short --for 2h"] {
        maint(&format!("freeze --contexts staging {flags}")).ok();
    }
    assert_eq!(clusters[2].window("default")["spec"]["freezes"].as_array().unwrap().len(), 2);

    maint("window set --context staging --when-closed Warn").ok();
    let printed = maint("status --contexts staging").ok();
    assert!(printed.contains("only warns") && !printed.contains("Frozen"), "{printed}");
}
