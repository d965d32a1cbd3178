//! `--prune`.

use super::*;

pub(super) fn named(mut object: Value, name: &str, annotations: Value) -> Value {
    object["metadata"] = json!({"name": name, "annotations": annotations});
    object
}

fn names(team: &Team) -> Vec<String> {
    let all = team.admin("get deployments,services,configmaps,secrets,persistentvolumeclaims -o name").ok();
    all.lines().filter(|name| !name.contains("maint-release-") && !name.contains("/set")).map(str::to_owned).collect()
}

#[test]
fn it_removes_what_an_apply_set_does_less_what_is_kept_and_only_after_the_soak() {
    let [team, twin] = ["prune", "prune-twin"].map(Team::new);
    let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": storage});
    let settings = |name: &str, annotations| named(objects(1).remove(3), name, annotations);
    let spared = [
        claim,
        settings("precious", json!({"kubemaint.dev/prune": "false"})),
        settings("remade", json!({})),
        settings("moved", json!({})),
    ];
    let (first, second) = ([&objects(1)[..], &spared].concat(), [objects(2).remove(0), objects(2).remove(4)]);
    let shell = twin.cluster.shell_of("alice").with("KUBECTL_APPLYSET", "true");
    for files in [&first[..], &second] {
        twin.kubectl(&shell, "apply --server-side --prune --applyset set -f -", list(files)).ok();
    }
    assert!(!apply(&team, "alice", "--name shop --prune", &first).ok().contains("pruned"));
    team.bob("delete configmap remade").ok();
    team.bob("create configmap remade").ok();
    team.close_with(&json!({"queue": {"soak": "3s"}}));

    let output = apply(&team, "alice", "--name shop --prune -o json", &second);
    let objects = serde_json::from_str::<Value>(&output.stdout).unwrap()["objects"].take();
    let with = |change: &str| {
        let found = objects.as_array().unwrap().iter().filter(|object| object["change"] == change);
        found.map(|object| object["name"].as_str().unwrap()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(
        (with("pruned"), with("kept")),
        (["moved", "settings", "web", "worker"].into(), ["data", "precious", "remade"].into())
    );
    let run = rehearsed(&team, output);
    assert_has(&team.alice(&format!("maint run diff {run}")).ok(), &["deployment/worker in prune: pruned"]);
    assert_has(&team.alice(&format!("maint run show {run}")).ok(), &["pruned, guarded"]);
    apply(&team, "bob", "--name other --prune", &[settings("moved", json!({}))]).ok();
    team.open();
    eventually("the soak", || (team.run(&run)["status"]["stage"] == "Soaking").then_some(()));
    assert!(names(&team).contains(&"deployment.apps/worker".to_owned()));
    assert_has(
        message(&team.await_run(&run, "Succeeded")),
        &["configmap/moved in prune was not pruned: another release has it"],
    );
    let kept = ["configmap/moved", "configmap/precious", "configmap/remade", "persistentvolumeclaim/data"];
    let rest = |team: &Team| names(team).into_iter().filter(|name| !kept.contains(&name.as_str())).collect::<Vec<_>>();
    assert_eq!((rest(&team), names(&team).len()), (rest(&twin), rest(&twin).len() + kept.len()));
    assert_eq!(live(&team, "configmaps/settings"), Value::Null);
    assert!(team.deployment("web")["metadata"]["labels"].is_null());
}

#[test]
fn a_release_that_fails_deletes_nothing_and_an_edited_list_or_no_input_is_refused() {
    let team = Team::new("prune-careful");
    apply(&team, "alice", "--name shop --prune", &objects(1)).ok();
    team.close_with(&json!({"queue": {"runTimeout": "1s", "onFailure": "Continue"}}));
    let run = rehearsed(
        &team,
        apply(&team, "alice", "--name shop --prune -o json", &[deployment("web", &json!({"image": "broken"}))]),
    );
    team.open();
    team.await_run(&run, "Failed");
    assert!(NAMES.iter().all(|name| live(&team, name).is_object()));

    // What the failed release left is still on the list.
    assert_has(&apply(&team, "alice", "--name shop --prune", &objects(2)[..2]).ok(), &["secret/token", "pruned"]);
    assert_eq!(NAMES.map(|name| live(&team, name).is_object()), [false, false, false, true, true]);

    apply(&team, "alice", "--name shop --prune", &[]).fails("the input holds no objects");
    team.feed("bob", "apply --server-side -f -", &deployment("bobs", &json!({}))).ok();
    let text = live(&team, "configmaps/maint-release-shop")["data"]["objects"].as_str().unwrap().to_owned();
    let uid = |name: &str| team.deployment(name)["metadata"]["uid"].as_str().unwrap().to_owned();
    let edited = json!({"data": {"objects": text.replace("worker", "bobs").replace(&uid("worker"), &uid("bobs"))}});
    team.cluster.api.must("PATCH", &team.path("/api/v1", "configmaps/maint-release-shop"), &edited);
    apply(&team, "alice", "--name shop --prune", &objects(2)[..2])
        .fails("is the list of the release's objects, and has been edited");
    assert!(team.deployment("bobs").is_object());
}
