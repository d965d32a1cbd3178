//! `run undo` and `run retry`.

use maint_tests::{Team, deployment, eventually, merged};
use serde_json::{Value, json};

use super::{hooks::with_jobs, pruning::named, *};

const ALLOWS: &str = r#"{"allowRollbacksFor": "1h"}"#;

/// It changes web and the Secret, prunes the worker and the Service, and creates a Deployment, a ConfigMap and a claim.
fn second_version() -> Vec<Value> {
    let storage = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": storage});
    let new = [deployment("next", &json!({})), named(objects(2).remove(3), "next", json!({})), claim];
    [0, 3, 4].map(|at| objects(2).remove(at)).into_iter().chain(new).collect()
}

fn names(team: &Team) -> Vec<String> {
    let all = team.admin("get deployments,services,configmaps,secrets,persistentvolumeclaims -o name").ok();
    all.lines().filter(|name| !name.contains("maint-release-")).map(str::to_owned).collect()
}

#[test]
fn a_second_user_takes_back_by_day_what_a_release_has_changed_created_and_pruned() {
    for (name, presets) in [("undo-whole", json!([])), ("undo-strict", json!(["workloads", "kubectl-apply"]))] {
        let [team, twin] = [name, &format!("{name}-twin")].map(Team::new);
        [&team, &twin].iter().for_each(|team| drop(ship(team, "--prune", &objects(1))));
        let window = merged(ALLOWS.parse().unwrap(), &json!({"match": {"presets": presets}}));
        team.close_with(&window);
        let run = rehearsed(&team, apply(&team, "alice", "--name shop --prune -o json", &second_version()));
        team.open();
        team.await_run(&run, "Succeeded");
        team.close_with(&window);

        let output = team.bob(&format!("maint run undo {run}"));
        assert!(
            !format!("{output:?}").contains("hunter2") && output.stderr.contains("let in as a rollback"),
            "{output:#?}"
        );
        assert_has(&output.ok(), &["persistentvolumeclaim/data", "kept: its kind is never pruned", "is applied"]);
        assert_twins(&team, &twin);
        assert_eq!(names(&team), [names(&twin), vec!["persistentvolumeclaim/data".into()]].concat());
        let undo = team.runs().pop().unwrap();
        assert_eq!(json!([undo["spec"]["author"]["username"], undo["spec"]["release"]["undoes"]]), json!(["bob", run]));
        assert!(writes(&team).last().is_some_and(|(_, entry)| entry["impersonatedUser"]["username"] == "bob"));

        // The way forward again is an ordinary change.
        let again = team.bob(&format!("maint run undo {} -o json", undo["metadata"]["name"].as_str().unwrap())).json();
        assert_eq!((&again["verdict"], team.image("web").as_str()), (&json!("Queued"), "app:1"));
    }
}

#[test]
fn a_pruned_secret_comes_back_with_its_values_and_a_retry_prunes_it_again() {
    let team = Team::new("undo-pruned");
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "typed"}, "stringData": {"key": "one"}});
    ship(&team, "--prune", &[objects(1).remove(0), secret]);
    team.bob(r#"patch secret typed -p '{"stringData": {"filled": "two"}}'"#).ok();
    let values = live(&team, "secrets/typed")["data"].clone();
    let run = ship(&team, "--prune", &objects(2)[..1]);

    team.bob(&format!("maint run undo {run} --wait")).ok();
    assert_eq!(live(&team, "secrets/typed")["data"], values);
    team.bob(&format!("maint run undo {run}")).fails("by bob has been sent to undo it");

    team.bob(&format!("maint run retry {run} --wait")).ok();
    assert_eq!((live(&team, "secrets/typed"), team.image("web").as_str()), (Value::Null, "app:2"));
}

#[test]
fn the_whole_reverse_passes_by_any_means_and_a_part_of_it_names_run_undo() {
    let team = Team::new("undo-means");
    let window = merged(ALLOWS.parse().unwrap(), &json!({"match": {"presets": ["workloads", "kubectl-apply"]}}));
    ship(&team, "", &objects(1));
    for (version, means) in [(2, "maint apply --name shop --wait"), (3, "apply --server-side")] {
        team.open_with(&window);
        let run = ship(&team, "", &objects(version));
        team.close_with(&window);
        let advice = format!("kubectl maint run undo {run} -n undo-means");
        assert_has(&apply(&team, "bob", "--name shop --dry-run", &objects(1)[..2]).ok(), &["would be queued", &advice]);
        let partial = team.bob("rollout undo deploy/web");
        assert_has(&partial.stderr, &[&advice]);
        team.bob(&format!("maint run cancel {}", partial.queued())).ok();
        eventually("its mark to go", || team.deployment("web")["metadata"]["labels"].is_null().then_some(()));
        team.feed("bob", &format!("{means} -f -"), &list(&objects(1))).ok();
        assert_eq!(versions(&team), ["1"; 3], "{means}");
    }
}

#[test]
fn what_cannot_be_undone_is_refused_with_the_cause_and_nothing_is_written() {
    let team = Team::new("undo-refused");
    let runs = [1, 2, 3].map(|version| ship(&team, "", &objects(version)));
    let refused = |user: &str, run: &str, why: &str| {
        let before = (writes(&team).len(), team.runs().len());
        let output = team.admin(&format!("maint run undo {run} --as {user}"));
        assert!(output.code == 1 && !output.fails(why).contains("hunter2"));
        assert_eq!((writes(&team).len(), team.runs().len()), before);
    };
    refused("bob", &runs[1], &format!("run {} by alice has built on it", runs[2]));
    eventually("only two payloads", || (payloads(&team).len() == 2).then_some(()));

    team.admin("create role reader --resource configmaps,deployments,services,secrets,maintenanceruns --verb get,list")
        .ok();
    team.grant("carol", "Role", "reader");
    eventually("her role", || (team.admin("auth can-i get secrets --as carol").code == 0).then_some(()));
    refused("carol", &runs[2], r#"User "carol" cannot patch resource"#);

    team.bob(&format!(r#"patch secret token -p '{{"data": {{"token": "{}"}}}}'"#, token(9))).ok();
    refused("bob", &runs[2], "somebody has since changed secret/token in undo-refused: data.token");
    team.bob("delete secrets -l kubemaint.dev/release").ok();
    refused("bob", &runs[2], "its payload has gone");
    let stuck =
        apply(&team, "alice", "--name stuck -o json", &[deployment("stuck", &json!({"image": "broken"}))]).json();
    refused("bob", stuck["run"].as_str().unwrap(), "it is in progress");
}

#[test]
fn a_release_that_has_failed_is_sent_again_with_its_hooks_and_a_single_change_goes_back_and_forth() {
    let team = with_jobs(Team::new("undo-retry"));
    ["web", "worker"].iter().for_each(|name| team.await_rollout(name));
    team.close_with(&json!({"queue": {"runTimeout": "3s"}}));
    team.cluster.kubelet.hold(&team.name);
    let failed = queue(&team, &[objects(2), vec![hook("migrate", "succeeds", "before")]].concat());
    team.open();
    team.await_run(&failed, "Failed");
    team.cluster.kubelet.release(&team.name);
    team.open_with(&ALLOWS.parse().unwrap());
    assert_has(&team.alice(&format!("maint run show {failed}")).ok(), &[&format!("kubectl maint run retry {failed}")]);
    team.alice(&format!("maint run retry {failed} --wait")).ok();
    assert_eq!(versions(&team), ["2"; 3]);
    team.admin("wait job/migrate --for condition=Complete --timeout 0s").ok();
    // The fields are an apply's again, so the next files meet no conflict.
    apply(&team, "alice", "--name shop --dry-run", &objects(3)).ok();

    team.close_with(&ALLOWS.parse().unwrap());
    let single = team.alice("set image deploy/web app=app:7").queued();
    team.open();
    team.await_run(&single, "Succeeded");
    team.close_with(&ALLOWS.parse().unwrap());
    team.bob(&format!("maint run undo {single} --wait")).warns("let in as a rollback");
    assert_eq!(team.image("web"), "app:2");
    let again = rehearsed(&team, team.bob(&format!("maint run retry {single} -o json")));
    team.open();
    team.await_run(&again, "Succeeded");
    assert_eq!(team.image("web"), "app:7");
}
