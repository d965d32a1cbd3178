//! A held sync goes in when its run has its turn, whatever its tool's own retries do.

use serde_json::json;

use super::*;

fn a_retry_passes_neither_a_slot_nor_a_halt(kind: Kind) {
    let scene = Scene::shipped("slot", kind, &json!({}));
    let Scene { team, second, .. } = &scene;
    scene.ship(second, &json!({}));
    scene.close_with(&json!({"queue": {"onFailure": "Halt", "haltScope": "Window"}}));
    let mut slow = broken_service(team, 2);
    slow[2]["spec"]["progressDeadlineSeconds"] = 600.into();
    let (first, next) = (scene.push_held(team, &slow), scene.push_held(second, &service(second, 2)));

    team.open();
    scene.until("the first to end its writes", || scene.run(&first)["status"]["tool"]["ended"] == true);
    scene.retry_denied(second, "lets this sync in when its run has its turn");
    team.admin(r#"patch deploy/web -p '{"spec": {"progressDeadlineSeconds": 1}}'"#).ok();
    scene.ends(&first, "Failed");
    scene.cluster().await_state(scene.name(), "Halted");
    scene.tool.poke(&second.name);
    scene.await_requests("its retry");
    assert_eq!((version(second), &scene.run(&next)["status"]["state"]), (Some(1), &json!("Queued")));

    scene.cluster().shell.run(&format!("kubectl maint resume {}", scene.name())).ok();
    scene.ends(&next, "Succeeded");
    assert_eq!(version(second), Some(2));
}
for_each!(a_retry_passes_neither_a_slot_nor_a_halt: argo_cd Application, flux Kustomization);

/// The parent has a ConfigMap too, so that it takes the only slot.
fn a_parent_lends_its_slot_to_the_child_that_it_waits_for(kind: Kind) {
    let scene = Scene::new("parent", kind);
    let Scene { team, second, .. } = &scene;
    let child = |version: u32| {
        let changes = match kind {
            Kind::Application => {
                json!({"spec": {"source": {"directory": {"include": format!("{}.yaml", version - 1)}}}})
            }
            _ => json!({"spec": {"images": [{"name": "app", "newTag": version.to_string()}]}}),
        };
        merged(kind.manifest(&second.name, &second.name, &scene.tool.repository(&second.name)), &changes)
    };
    let files = |version| {
        let mut last = service(team, version).swap_remove(0);
        last["metadata"]["name"] = "last".into();
        last["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-wave": "1"});
        vec![service(team, version).swap_remove(0), child(version), last]
    };
    let versions = [1, 2].map(|version| service(second, version).swap_remove(2));
    scene.tool.commit(&second.name, &versions[..if kind == Kind::Application { 2 } else { 1 }]);
    scene.create(
        team,
        &files(1),
        &if kind == Kind::Kustomization { json!({"spec": {"wait": true}}) } else { json!({}) },
    );
    scene.until("the first version", || second.image("web") == "app:1" && scene.is_at_rest(team));
    scene.close_with(&json!({"queue": {"paceDirectChanges": true}}));

    let parent = scene.push_held(team, &files(2));
    team.open();
    scene.ends(&parent, "Succeeded");
    assert_eq!(second.image("web"), "app:2");
    let child = second.runs().pop().unwrap();
    assert_eq!(child["spec"]["mode"], "Replay", "{child:#}");
    scene.ends(child["metadata"]["name"].as_str().unwrap(), "Succeeded");
}
for_each!(a_parent_lends_its_slot_to_the_child_that_it_waits_for: argo_cd Application, flux Kustomization);
