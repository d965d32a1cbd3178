//! A freeze lasts until somebody means to lift it.

use super::*;

fn maint(team: &Team, verb: &str, flags: &str) -> Output {
    team.cluster.shell.run(&format!("kubectl maint {verb} {} {flags}", team.name))
}

#[test]
fn a_sync_of_a_window_that_has_freezes_in_git_lifts_none_that_was_set_by_hand() {
    let team = shipped("frozen-in-git");
    let in_git = json!({"freezes": [{"from": "2099-12-20", "reason": "year end"}]});
    team.open_with(&in_git);
    maint(&team, "freeze", "--reason incident").ok();
    let run = team.alice("set image deploy/web app=app:2").queued();

    team.open_with(&in_git);
    let file = json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceWindow", "metadata": {"name": team.name}, "spec": team.spec(&in_git)});
    team.feed("admin", "replace -f -", &file).fails("would lift a freeze that was set by hand");

    assert_eq!(team.cluster.window(&team.name)["spec"]["freezes"], in_git["freezes"]);
    team.alice("delete deploy/web").fails("is frozen (incident)");
    holds_for(Duration::from_secs(1), "the freeze", || team.image("web") == "app:1");
    maint(&team, "unfreeze", "").ok();
    team.await_run(&run, "Succeeded");
}

#[test]
fn a_bare_unfreeze_lists_two_freezes_and_lifts_neither() {
    let team = Team::new("two-freezes");
    team.open_with(&json!({"freezes": [{"reason": "year end"}]}));
    maint(&team, "freeze", "--reason incident").ok();

    let refused = maint(&team, "unfreeze", "");

    assert_eq!(refused.code, 2);
    refused.fails("none was lifted:\n  incident\n  year end\nName one with --reason TEXT, or lift them all with --all");
    assert_eq!(team.cluster.window(&team.name)["spec"]["freezes"].as_array().unwrap().len(), 2);
    maint(&team, "unfreeze", "--all").ok();
    team.cluster.await_state(&team.name, "Open");
}
