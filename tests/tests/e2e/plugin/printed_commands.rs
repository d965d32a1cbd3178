//! A printed command goes to the cluster that its message was about, and a change names its context.

use maint_tests::{Output, Team};
use serde_json::json;

use super::exits;

const CONTEXT: &str = "prod eu; $x";

#[test]
fn a_pasted_command_reaches_the_same_cluster_and_every_change_names_it() {
    let team = Team::new("pasted");
    team.deploy("web");
    team.close();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("my config");
    std::fs::copy(team.cluster.kubeconfig("admin"), &file).unwrap();
    let own = team.cluster.shell.with("KUBECONFIG", &file);
    own.run(&format!("kubectl config rename-context local '{CONTEXT}'")).ok();
    own.run("kubectl config unset current-context").ok();

    // Without both flags, nothing in this shell finds a cluster.
    let shell = team.cluster.shell.with("KUBECONFIG", "no-such-file").with("COLUMNS", "60");
    let flags = format!("--kubeconfig '{}' --context '{CONTEXT}'", file.display());
    let maint = |arguments: &str| shell.run(&format!("kubectl maint {arguments} {flags}"));
    let changes = |output: Output| exits(output, 0, CONTEXT);
    let paste = |printed: &str, lead: &str| {
        let line = printed.lines().find_map(|line| line.split_once(lead)).unwrap_or_else(|| panic!("{printed}"));
        shell.run(line.1)
    };
    let in_context = format!("in context {CONTEXT}");

    let frozen = exits(maint("freeze pasted --reason incident"), 0, &in_context);
    exits(paste(&frozen, "To lift"), 0, &format!("unfrozen {in_context}"));
    let overridden = exits(maint("override deploy/web -n pasted --for 5m --reason x"), 0, &in_context);
    paste(&overridden, "To end it sooner:").ok();
    let run = maint_tests::eventually("the override to end", || {
        let restart = team.alice("rollout restart deploy/web");
        (restart.code != 0).then(|| restart.queued())
    });
    let shown = maint(&format!("run show {run} -n pasted")).ok();
    paste(&shown, "To see it:").ok();
    exits(paste(&shown, "To cancel:"), 0, &format!("cancelled {in_context}"));
    changes(maint("window set pasted --min-interval 2m -o json"));
    changes(maint("window delete pasted"));
}

#[test]
fn doctor_names_a_path_that_a_crd_lacks_and_its_remedies_keep_the_context() {
    let team = Team::new("pasted-doctor");
    let spec = json!({"type": "object", "properties": {"version": {"type": "string"}}});
    team.cluster.define("engines.test.kubemaint.dev", "Engine", "Namespaced", "v1", &spec);
    let rule =
        json!({"group": "test.kubemaint.dev", "resource": "engines", "fields": ["spec.version", "spec.verison"]});
    let absent = json!({"group": "absent.kubemaint.dev", "resource": "things"});
    team.open_with(&json!({"match": {"resources": [rule, absent]}}));

    let output = team.cluster.shell.run("kubectl maint doctor --context local -o json");
    let report: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    let check = |name: &str| report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
    assert!(check("Windows")["remedy"].as_str().unwrap().ends_with(" --context local"), "{report:#}");
    let lacking = check("Fields")["message"].as_str().unwrap();
    assert!(lacking.contains("engines.test.kubemaint.dev has no spec.verison") && !lacking.contains("no spec.version"));
}
