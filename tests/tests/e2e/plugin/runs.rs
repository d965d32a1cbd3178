//! `run`, `wait --run`, `override` and `resume`.

use maint_tests::Team;
use serde_json::json;

use super::{Background, exits};

#[test]
fn a_queued_run_can_be_read_and_cancelled() {
    let team = Team::new("plugin-cancel");
    team.deploy("web");
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    exits(team.bob(&format!("maint run show {run}")), 0, "at the earliest");
    exits(team.bob(&format!("maint run diff {run}")), 0, "containers[app].image\n- nginx:1.26\n+ nginx:1.27\n");
    exits(team.bob("maint run show web"), 2, &format!("did you mean {run} -n plugin-cancel?"));
    exits(team.bob(&format!("maint wait --run {run} --timeout 0")), 1, "Timed out");

    let waiting = Background::start(&team.cluster.shell_of("alice"), &format!("wait --run {run} -n plugin-cancel"));
    waiting.await_text("is Queued");
    team.bob(&format!("maint run cancel {run} --reason 'wrong tag'")).ok();
    waiting.await_exit(1, "is Cancelled");
    assert!(team.await_run(&run, "Cancelled")["message"].as_str().unwrap().contains("cancelled by bob: wrong tag"));
    exits(team.admin(&format!("maint run now {run} --reason late")), 1, "only a queued run can be started");

    let later = team.alice("set image deploy/web app=nginx:1.28").queued();
    for guess in ["web", run.strip_suffix("-1").unwrap()] {
        exits(team.bob(&format!("maint run show {guess}")), 2, &format!("did you mean {later} -n plugin-cancel?"));
    }
    for list in ["run list", "override list", "history", "run cancel --all"] {
        let output = team.cluster.shell_of("bob").run(&format!("kubectl maint {list}"));
        exits(output, 3, "Name a namespace that you work in with -n.");
    }
}

#[test]
fn run_now_takes_the_right_to_override_and_a_started_run_cannot_be_cancelled() {
    let team = Team::new("plugin-now");
    team.deploy("web");
    team.close();
    team.cluster.kubelet.hold("plugin-now");
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    exits(team.alice(&format!("maint run now {run} --reason outage")), 3, "maint-overrider");
    exits(team.admin(&format!("maint run now {run} --reason outage")), 0, "is Running");
    assert_eq!(team.image("web"), "nginx:1.27");
    exits(team.alice(&format!("maint run cancel {run}")), 1, "already written");

    let waiting = Background::start(&team.cluster.shell_of("alice"), &format!("wait --run {run} -n plugin-now"));
    waiting.await_text("is Running");
    team.cluster.kubelet.release("plugin-now");
    waiting.await_exit(0, "is Succeeded");
}

#[test]
fn an_override_is_in_force_on_return_and_no_longer_than_the_window_allows() {
    let team = Team::new("plugin-override");
    team.deploy("web");
    team.close_with(&json!({"maxOverride": "0s"}));
    exits(team.admin("maint override deploy/web --for 1h --reason hotfix"), 1, "allows no overrides");
    team.close_with(&json!({"maxOverride": "10m"}));
    exits(team.admin("maint override deplyment/web --for 1h --reason hotfix"), 2, "did you mean deployment?");
    team.admin("maint override Deployments.apps/web --for 1h --reason hotfix").warns("ends an override after 10m");
    team.alice("set image deploy/web app=nginx:1.27").warns("let in by override");
    exits(team.alice("maint status plugin-override"), 0, "OVERRIDE deployment/web in plugin-override");
    exits(team.alice("maint check deploy/web"), 0, "let in by override");
    exits(team.alice("maint check"), 1, "is closed");
}

#[test]
fn resume_ends_a_halt() {
    let team = Team::new("plugin-resume");
    team.deploy("web");
    team.close_with(&json!({"queue": {"onFailure": "Halt", "haltScope": "Window", "runTimeout": "1s"}}));
    exits(team.admin("maint resume plugin-resume"), 0, "is not halted");
    let run = team.alice("set image deploy/web app=broken").queued();
    team.open();
    exits(team.alice(&format!("maint wait --run {run} --timeout 1m")), 1, "is Failed");
    team.cluster.await_state("plugin-resume", "Halted");
    exits(team.alice("maint status plugin-resume"), 0, "ask somebody who may edit this window");
    exits(team.admin("maint status plugin-resume"), 0, "kubectl maint resume plugin-resume");
    exits(team.admin("maint resume plugin-resume"), 0, &format!("after the failure of plugin-resume/{run}"));
    team.cluster.await_state("plugin-resume", "Open");
}

#[test]
fn no_override_is_made_while_a_closed_window_forbids_them() {
    let team = Team::new("plugin-strict");
    team.deploy("web");
    team.close();
    let strict = |schedule| team.spec(&json!({"maxOverride": "0s", "schedule": schedule}));
    team.cluster.set_window("plugin-strict-too", &strict(Team::later()));
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    for command in ["override deploy/web --for 5m".to_owned(), "override --for 5m".into(), format!("run now {run}")] {
        let printed =
            exits(team.admin(&format!("maint {command} --reason x")), 1, "plugin-strict-too allows no overrides");
        assert!(!printed.contains("are let in"), "{printed}");
    }
    assert_eq!(team.admin("get maintenanceoverrides -o name").ok(), "");

    team.cluster.set_window("plugin-strict-too", &strict(json!(null)));
    team.admin("maint override deploy/web --for 5m --reason x").warns("holds changes once it closes");
    team.bob("set env deploy/web A=b").warns("let in by override");
}

#[test]
fn a_run_shows_a_window_that_was_added_after_it_was_queued() {
    let team = Team::new("plugin-later");
    team.deploy("web");
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.admin("label namespace plugin-later test=plugin-later").ok();
    let selected = json!({"namespaces": null, "namespaceSelector": {"matchLabels": {"test": "plugin-later"}}});
    team.cluster.set_window("plugin-later-freeze", &team.spec(&json!({"freezes": [{}], "match": selected})));
    let replicas = json!([{"group": "apps", "resource": "deployments", "fields": ["spec.replicas"]}]);
    team.cluster
        .set_window("plugin-later-other", &team.spec(&json!({"freezes": [{}], "match": {"resources": replicas}})));
    team.open();

    exits(team.alice(&format!("maint run show {run}")), 0, "after unfreeze");
    let listed = team.alice("maint run list -o json").json()["runs"][0].clone();
    assert_eq!(listed["windows"], json!(["plugin-later", "plugin-later-freeze"]));
    assert!(listed["earliestStart"].is_null(), "{listed}");
    exits(team.alice("maint status plugin-later-freeze"), 0, &run);
}
