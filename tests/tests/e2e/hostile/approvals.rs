//! An override for a run is for the content that the run had when the override was made.

use super::*;

#[test]
fn what_is_folded_in_after_an_override_was_made_is_neither_approved_nor_released() {
    let team = Team::new("approved-content");
    team.deploy("web");
    team.close_with(&json!({"overrideApprovals": 1}));
    for user in ["alice", "bob"] {
        team.grant(user, "ClusterRole", "maint-overrider");
    }
    eventually("the right", || (team.bob("auth can-i create maintenanceoverrides").code == 0).then_some(()));
    let fix = |number: u32| team.alice(&format!("set image deploy/web app=fix:{number}")).queued();
    let run = fix(1);
    let ask = || {
        let said = team.alice(&format!("maint run now {run} --reason urgent")).stdout;
        said.split_once("override approve ").expect(&said).1.split(' ').next().unwrap().to_owned()
    };
    let stays_queued = || holds_for(Duration::from_secs(2), "the run waits", || team.image("web") == "nginx:1.26");

    let name = ask();
    assert_eq!(fix(2), run);
    team.bob(&format!("maint override approve {name}")).fails("has changed since the override was made");
    let approval = r#"--subresource status --type merge -p '{"status": {"approvals": ["bob"]}}'"#;
    team.bob(&format!("patch maintenanceoverride {name} {approval}")).ok();
    stays_queued();

    let name = ask();
    team.alice(&format!("maint run hold {run}")).ok();
    assert!(team.bob(&format!("maint override approve {name}")).ok().contains("+ fix:2"));
    assert_eq!(fix(3), run);
    team.alice(&format!("maint run unhold {run}")).ok();
    stays_queued();

    team.bob(&format!("maint override approve {}", ask())).ok();
    team.await_run(&run, "Succeeded");
    assert_eq!(team.image("web"), "fix:3");
}
