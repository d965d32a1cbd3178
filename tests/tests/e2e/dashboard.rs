//! The Grafana dashboard's queries, in a real Prometheus.

use std::{fs, process::Command};

use maint_tests::{Process, Team, Wire, eventually, free_port, repository, tools};
use serde_json::{Value, json};

#[test]
fn every_query_of_the_dashboard_has_an_answer() {
    let team = Team::new("dashboard");
    team.deploy("web");
    team.close();
    let run = team.alice("set image deploy/web app=app:2").queued();
    team.open();
    team.await_run(&run, "Succeeded");
    team.close();

    let (port, folder) = (free_port(), team.cluster.folder.join("prometheus"));
    let targets: Vec<String> =
        team.cluster.webhooks().iter().map(|webhook| format!("127.0.0.1:{}", webhook.admin_port)).collect();
    let job = json!({"job_name": "maint-webhook", "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("prometheus.yml"), json!({"scrape_configs": [job]}).to_string()).unwrap();
    let mut command = Command::new(tools("prometheus").join("prometheus"));
    let _prometheus = Process::start(
        command.current_dir(&folder).arg(format!("--web.listen-address=127.0.0.1:{port}")),
        &folder.join("log"),
    );

    let dashboard: Value =
        serde_json::from_str(&fs::read_to_string(repository().join("manifests/dashboard.json")).unwrap()).unwrap();
    let expected = [
        json!({"window": "dashboard", "state": "Closed"}),
        json!({"window": "dashboard"}),
        json!({"window": "dashboard"}),
        json!({}),
        json!({"run_namespace": "dashboard", "state": "Succeeded"}),
        json!({"verdict": "queued"}),
    ];
    let panels = dashboard["panels"].as_array().unwrap();
    assert_eq!(panels.len(), expected.len());
    for (panel, labels) in panels.iter().zip(expected) {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        eventually(query, || {
            let (_, answer) =
                Wire::plain(port).and_then(|mut wire| wire.get(&format!("/api/v1/query?query={encoded}"))).ok()?;
            let answer: Value = serde_json::from_str(&answer).ok()?;
            answer["data"]["result"].as_array()?.iter().any(|series| series["metric"] == labels).then_some(())
        });
    }
}
