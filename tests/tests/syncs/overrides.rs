//! An override lets in what it names, and works for the person on call.

use serde_json::json;

use super::*;

fn an_override_for_a_hotfix_lets_no_controller_in(kind: Kind) {
    let heals = json!({"spec": {"syncPolicy": {"automated": {"selfHeal": true}}}});
    let scene = Scene::shipped("hotfix", kind, &if kind == Kind::Application { heals } else { json!({}) });
    let team = &scene.team;
    scene.close();
    let run = scene.push_held(team, &service(team, 2));

    for object in ["", "deploy/web"] {
        team.admin(&format!("maint override {object} --for 10m --reason hotfix")).ok();
    }
    let warning = team.alice("set image deploy/web app=hotfix").warns(&format!("{kind:?} {}", team.name));
    assert!(warning.contains("will undo this") && warning.contains("That is let in from"), "{warning}");
    scene.tool.poke(&team.name);
    scene.await_requests("its retry");
    assert_eq!((settings(team), team.image("web")), (Some(1), "hotfix".into()));
    assert_eq!(team.run(&run)["status"]["state"], "Queued");

    let own = format!("{}/{} -n {}", kind.word(), team.name, kind.home());
    let check = || scene.cluster().shell.run(&format!("kubectl maint check {own}")).code;
    assert_eq!(check(), 1);
    scene.cluster().shell.run(&format!("kubectl maint override {own} --for 10m --reason commit")).ok();
    assert_eq!(check(), 0);
    scene.ends(&run, "Succeeded");
    assert_eq!(version(team), Some(2));
}
for_each!(an_override_for_a_hotfix_lets_no_controller_in: argo_cd Application, flux Kustomization, helm_controller HelmRelease);

fn the_commands_of_a_denial_hold_a_sync_and_let_it_in(kind: Kind) {
    let scene = Scene::shipped("pasted", kind, &json!({}));
    let team = &scene.team;
    scene.close();
    let run = scene.push_held(team, &service(team, 2));
    let denial = || scene.live(team)["status"]["conditions"].to_string();
    scene.until("the denial", || denial().contains("To run now:"));
    let denial = denial();

    scene.paste(&denial, "To keep it out:");
    team.open();
    scene.retry_denied(team, "lets this sync in when its run has its turn");
    assert_eq!(version(team), Some(1));

    let keeps = format!("Run {run} keeps the sync out");
    let check = team.alice(&format!("maint check {}/{}", kind.word(), team.name));
    assert!(check.code == 1 && check.stdout.contains(&keeps), "{}", check.stdout);
    team.alice(&format!("maint run cancel {run}")).fails("stays on hold");
    scene.close();
    team.admin(&format!("maint run unhold {run}")).ok();
    // The command waits for the sync to begin.
    std::thread::scope(|scope| {
        let pasted = scope.spawn(|| scene.paste(&denial, "To run now:"));
        scene.ends(&run, "Succeeded");
        assert!(pasted.join().unwrap().contains(&format!("run {run} is")));
    });
    assert_eq!(version(team), Some(2));

    // That override was for this run alone.
    scene.push_held(team, &service(team, 3));
    assert_eq!(version(team), Some(2));
}
for_each!(the_commands_of_a_denial_hold_a_sync_and_let_it_in: argo_cd Application, flux Kustomization);

#[test]
fn argo_cd_syncs_by_hand_after_the_override_that_its_denial_prints() {
    let scene = Scene::shipped("manual", Kind::Application, &json!({}));
    let team = &scene.team;
    scene.cluster().api.must("PATCH", &scene.kind.path(&team.name), &json!({"spec": {"syncPolicy": null}}));
    scene.close();
    scene.push(team, &service(team, 2));
    let (sync, command) =
        (format!("argocd app sync {}", team.name), format!("kubectl maint override application/{0} -n {0}", team.name));

    if let Some(output) = scene.tool.argocd(&sync) {
        let denial = output.fails("The sync has not begun. Start it again");
        assert!(denial.contains(&format!("{command} --for 30m --reason WHY")), "{denial}");
    }
    scene.await_requests("the denial");
    assert_eq!((version(team), scene.runs().len()), (Some(1), 0));
    scene.cluster().shell.run(&format!("{command} --for 30m --reason WHY")).ok();
    scene.tool.argocd(&sync).map(maint_tests::Output::ok);
    scene.until("the sync", || version(team) == Some(2));
}
