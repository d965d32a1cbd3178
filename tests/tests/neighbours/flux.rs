//! Flux, when a window closes and opens under it.

use std::time::Duration;

use maint_tests::{eventually, holds_for};
use serde_json::{Value, json};

use crate::{
    commits::{await_queued, await_version, deployed, objects, play_all, versions, whole_version},
    recording,
    syncs::Kind,
};

#[test]
fn at_rest_a_kustomization_is_one_whole_commit() {
    play_all(Kind::Kustomization, &[json!({})]);
}

#[test]
fn at_rest_a_helm_release_is_one_whole_commit() {
    play_all(Kind::HelmRelease, &[json!({})]);
}

#[test]
fn a_revert_ends_the_run_of_a_held_commit() {
    let (team, release) = deployed("flux-woken", Kind::Kustomization, &json!({}));
    let first = recording::writes(&team, "kustomize-controller");
    release.push(&objects(&team.name, 2));
    await_version(&team, &release, 2);
    recording::keep(&team, "flux", &first, &recording::writes(&team, "kustomize-controller")[first.len()..]);

    team.close();
    release.push(&objects(&team.name, 3));
    let run = await_queued(&team);
    release.push(&objects(&team.name, 2));
    eventually("the record to end", || (team.run(&run)["status"]["state"] == "Cancelled").then_some(()));
}

#[test]
fn force_deletes_nothing_that_the_window_keeps_it_from_making_again() {
    let (team, release) = deployed("flux-force", Kind::Kustomization, &json!({"spec": {"force": true}}));
    let push = |version| {
        let mut files = objects(&team.name, version);
        files[0]["immutable"] = true.into();
        release.push(&files);
    };
    push(1);
    eventually("the first version", || release.rest().filter(|_| versions(&team) == [1; 4]));
    team.close();
    push(2);
    await_queued(&team);
    await_version(&team, &release, 1);
    team.open();
    await_version(&team, &release, 2);
}

#[test]
fn a_commit_that_only_prunes_and_a_deleted_kustomization_remove_nothing_while_closed() {
    let (team, release) = deployed("flux-prune", Kind::Kustomization, &json!({}));
    team.close();
    release.push(&objects(&team.name, 1)[..1]);
    await_queued(&team);
    await_version(&team, &release, 1);
    team.open();
    eventually("the pruning", || (versions(&team) == [1]).then_some(()));

    release.push(&objects(&team.name, 2));
    eventually("the next version", || release.rest().filter(|_| versions(&team) == [2; 4]));
    team.close();
    team.cluster.api.must("DELETE", &release.path(), &Value::Null);
    await_queued(&team);
    holds_for(Duration::from_secs(2), "everything stays", || versions(&team) == [2; 4]);
    team.open();
    eventually("everything to go", || (release.live().is_null() && versions(&team).is_empty()).then_some(()));
}

#[test]
fn a_commit_that_is_held_for_an_earlier_restart_says_so() {
    let (team, release) = deployed("flux-restart", Kind::Kustomization, &json!({}));
    team.alice("rollout restart deploy/web").ok();
    team.close();
    release.push(&objects(&team.name, 1));
    let says_so = || release.live()["status"]["conditions"].to_string().contains("undoes a kubectl rollout restart");
    eventually("the denial", || says_so().then_some(()));
}

#[test]
fn a_held_change_of_common_metadata_ships_at_the_opening() {
    let (team, release) = deployed("chart-metadata", Kind::HelmRelease, &json!({}));
    team.close();
    team.cluster.api.must("PATCH", &release.path(), &json!({"spec": {"commonMetadata": {"labels": {"tier": "gold"}}}}));
    await_queued(&team);
    let has_it = || team.deployment("web")["metadata"]["labels"]["tier"] == "gold";
    holds_for(Duration::from_secs(3), "it is held", || {
        !has_it() && whole_version(&team, &release).is_none_or(|live| live == 1)
    });
    team.open();
    eventually("the label", || has_it().then_some(()));
}
