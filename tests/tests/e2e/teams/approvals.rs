//! Overrides that need a second person, and what a denial offers to whom.

use super::*;

fn pending(output: Output) -> String {
    assert_eq!(output.code, 1, "{output:?}");
    let command = output.stdout.split_once("To approve it: kubectl maint override approve ").expect(&output.stdout).1;
    command.split(' ').next().unwrap().to_owned()
}

#[test]
fn an_override_counts_only_once_somebody_else_with_the_right_has_approved_it() {
    let team = Team::new("approvals");
    team.deploy("web");
    team.close_with(&json!({"overrideApprovals": 1}));
    grant(&team, "alice", "maint-overrider", "create maintenanceoverrides");
    let denial = |user: &str| team.feed(user, "delete deploy/web", &Value::Null).not_queued("a deletion");
    assert_has(&denial("alice"), &["To override: kubectl maint override", "only once another user has approved it"]);
    let to_bob = denial("bob");
    assert_has(&to_bob, &["ask somebody who has the role maint-overrider in namespace approvals"]);
    assert!(!to_bob.contains("kubectl maint override"), "{to_bob}");

    let name = pending(team.alice("maint override deploy/web --for 10m --reason '=hotfix'"));
    let denied = set_image(&team, 2);
    let advice = format!("Override {name} by alice waits for approval: kubectl maint override approve {name} -n");
    assert_has(&denied.stderr, &[&advice]);
    assert!(!denied.stderr.contains("If it cannot wait"), "{denied:#?}");
    let run = denied.queued();
    let listed = team.bob("maint override list -o json").json()["overrides"][0].clone();
    assert_eq!([&listed["namespace"], &listed["name"], &listed["state"]], ["approvals", &name, "Pending"]);
    assert_has(&team.bob("maint status").ok(), &["it waits for 1 approval"]);
    let approve = |user: &str, name: &str| team.feed(user, &format!("maint override approve {name}"), &Value::Null);
    let write = |user: &str, approvals: Value| {
        let patch = json!({"status": {"approvals": approvals}});
        let line = format!("patch maintenanceoverride {name} --subresource status --type merge -p '{patch}'");
        team.feed(user, &line, &Value::Null)
    };
    approve("alice", &name).fails("you cannot approve your own override");
    write("alice", json!(["bob"])).fails("an approval adds your own name");
    approve("bob", &name).fails("cannot patch resource");
    team.admin("create role status --verb get,patch --resource maintenanceoverrides/status").ok();
    team.grant("bob", "Role", "status");
    eventually("the policy to refuse", || {
        approve("bob", &name).stderr.contains("takes the right to override").then_some(())
    });
    assert_eq!(set_image(&team, 2).queued(), run);

    grant(&team, "bob", "maint-overrider", "create maintenanceoverrides");
    write("bob", json!(["bob", "bob"])).fails("an approval adds your own name");
    approve("bob", &name).ok();
    team.admin(&format!(r#"patch maintenanceoverride {name} --type merge -p '{{"spec": {{"target": null}}}}'"#))
        .fails("cannot be edited");
    write("admin", json!(["admin"])).fails("changes no other");
    team.alice("set env deploy/web FIX=1").warns("let in by override");
    team.bob(&format!("maint override end {name}")).ok();
    eventually("the override to end", || (team.bob("maint check deploy/web").code == 1).then_some(()));

    let name = pending(team.bob(&format!("maint run now {run} --reason urgent")));
    assert_eq!(team.bob(&format!("maint run show {run} -o json")).json()["reason"], "WindowClosed");
    approve("alice", &name).ok();
    team.await_run(&run, "Succeeded");
    let approved = history::await_entries(&team, "Approved", 2);
    assert_eq!([&approved[0]["actor"], &approved[1]["actor"]], ["bob", "alice"]);
    // Both overrides, the change that each let in, and the early end of the first.
    let overrode = history::await_entries(&team, "Overrode", 5);
    assert_eq!(overrode[0]["reason"], "=hotfix");
    // An override's entry has its creationTimestamp, so the second may come before others of the same second.
    assert!(overrode.iter().any(|entry| entry["subject"] == "deployment/web" && entry["actor"] == "alice"));
    assert_has(&team.bob("maint history -o csv").ok(), &[",Overrode,alice,approvals,", ",'=hotfix,1,"]);
}

#[test]
fn a_hotfix_is_told_that_its_tool_may_undo_it_at_once_only_if_the_override_for_that_is_approved() {
    let team = Team::new("approvals-hotfix");
    team.deploy("web");
    team.alice("label deploy/web kustomize.toolkit.fluxcd.io/name=shop kustomize.toolkit.fluxcd.io/namespace=flux")
        .ok();
    team.close_with(&json!({"overrideApprovals": 1}));
    grant(&team, "alice", "maint-overrider", "create maintenanceoverrides");
    let own = pending(team.alice("maint override deploy/web --for 10m --reason hotfix"));
    let mut of_sync = team.admin(&format!("get maintenanceoverride {own} -o json")).json();
    of_sync["metadata"] = json!({"name": "of-sync"});
    of_sync["spec"]["target"] =
        json!({"group": "kustomize.toolkit.fluxcd.io", "kind": "Kustomization", "name": "shop"});
    team.feed("alice", "create -f -", &of_sync).ok();
    team.admin(&format!("maint override approve {own}")).ok();

    let warning = |version| Some(set_image(&team, version)).filter(|it| it.code == 0).map(|it| it.stderr);
    assert_has(&eventually("the override", || warning(2)), &["will undo this", "That is let in from"]);
    team.admin("maint override approve of-sync").ok();
    let mut versions = 3..;
    eventually("the approval", || warning(versions.next()?).filter(|it| it.contains("That may come at any moment")));
}
