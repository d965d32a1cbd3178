//! Flux's kustomize-controller and helm-controller. Archives on a local server stand in for source-controller.

use std::{
    fs,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use axum::{Router, extract::Path, routing::get};
use chrono::Utc;
use maint_tests::{Cluster, Process, Server, Team, eventually, holds_for, merged};
use serde_json::{Value, json};

use crate::{
    command_as,
    commits::{
        Deployer, await_blocked, await_version, begin, objects, play_all, presets, versions, whole_version, write_files,
    },
    recording, start,
};

const SOURCES: &str = "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system";

struct Flux {
    cluster: Cluster,
    archives: Server,
    _controllers: [Process; 2],
}

fn flux() -> &'static Flux {
    static RUNNING: OnceLock<Flux> = OnceLock::new();
    RUNNING.get_or_init(|| {
        let cluster = Cluster::start("flux");
        cluster.define_neighbours("flux");
        for (plural, kind) in [
            ("gitrepositories", "GitRepository"),
            ("ocirepositories", "OCIRepository"),
            ("buckets", "Bucket"),
            ("helmcharts", "HelmChart"),
            ("externalartifacts", "ExternalArtifact"),
        ] {
            cluster.define(&format!("{plural}.source.toolkit.fluxcd.io"), kind, "Namespaced", "v1", &Value::Null);
        }
        let _controllers = ["kustomize-controller", "helm-controller"].map(|name| {
            let mut command = command_as(&cluster, "flux-system", name, name);
            start(&cluster, name, command.env("RUNTIME_NAMESPACE", "flux-system"), "--metrics-addr 0 --health-addr 0")
        });
        let folder = cluster.folder.clone();
        let read = async move |Path(name): Path<String>| fs::read(folder.join(name)).unwrap();
        Flux { archives: Server::plain(Router::new().route("/{name}", get(read))), cluster, _controllers }
    })
}

/// A Kustomization or a HelmRelease, with its source. Neither is looked at again within a test unless it is woken.
struct Release {
    name: String,
    path: String,
    source: String,
    is_chart: bool,
    commits: AtomicU32,
}

impl Release {
    fn kustomization(team: &Team, changes: &Value) -> Self {
        let spec = json!({"prune": true, "sourceRef": {"kind": "GitRepository", "name": team.name}});
        Self::new(
            team,
            ["kustomize.toolkit.fluxcd.io/v1", "Kustomization"],
            ["gitrepositories", "GitRepository"],
            &merged(spec, changes),
        )
    }

    fn chart(team: &Team) -> Self {
        let spec = json!({
            "chartRef": {"kind": "HelmChart", "name": team.name},
            "releaseName": "shop", "targetNamespace": team.name, "storageNamespace": team.name,
        });
        Self::new(team, ["helm.toolkit.fluxcd.io/v2", "HelmRelease"], ["helmcharts", "HelmChart"], &spec)
    }

    fn new(team: &Team, [version, kind]: [&str; 2], [sources, source_kind]: [&str; 2], spec: &Value) -> Self {
        let (api, name) = (&team.cluster.api, team.name.clone());
        let all = format!("/apis/{version}/namespaces/flux-system/{}s", kind.to_lowercase());
        let object = |version: &str, kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        api.must(
            "POST",
            &format!("{SOURCES}/{sources}"),
            &object("source.toolkit.fluxcd.io/v1", source_kind, json!({})),
        );
        api.must("POST", &all, &object(version, kind, merged(json!({"interval": "1h"}), spec)));
        let (path, source) = (format!("{all}/{name}"), format!("{SOURCES}/{sources}/{name}"));
        Self { path, source, is_chart: kind == "HelmRelease", commits: AtomicU32::new(0), name }
    }

    fn live(&self) -> Value {
        flux().cluster.api.get(&self.path)
    }

    fn revision(&self) -> String {
        format!("1.0.{}", self.commits.load(Ordering::Relaxed))
    }
}

impl Deployer for Release {
    fn push(&self, objects: &[Value]) {
        let Flux { cluster, archives, .. } = flux();
        // A reconciliation that follows another at once can read an old inventory from its cache, and then never asks to
        // prune what the first has made. That has nothing to do with a window.
        if !self.is_chart && self.commits.load(Ordering::Relaxed) > 0 {
            eventually("Flux to rest", || {
                let before = self.rest()?;
                std::thread::sleep(Duration::from_millis(300));
                (self.rest()? == before).then_some(())
            });
        }
        self.commits.fetch_add(1, Ordering::Relaxed);
        let (folder, revision) = (cluster.folder.join(&self.name), self.revision());
        write_files(&folder.join("shop/templates"), objects);
        if self.is_chart {
            fs::write(folder.join("shop/Chart.yaml"), format!("{{apiVersion: v2, name: shop, version: {revision}}}"))
                .unwrap();
        }
        let name = format!("{}-{revision}.tgz", self.name);
        let archive = cluster.folder.join(&name);
        cluster.shell.run(&format!("tar -czf '{}' -C '{}' shop", archive.display(), folder.display())).ok();
        let digest = format!("sha256:{}", &cluster.shell.run(&format!("sha256sum '{}'", archive.display())).ok()[..64]);
        let now = maint_core::time::rfc3339(Utc::now());
        let artifact = json!({"url": format!("{}/{name}", archives.url), "path": name, "digest": digest, "revision": revision, "lastUpdateTime": now});
        let ready = json!({"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": now, "observedGeneration": 1});
        let status = json!({"status": {"observedGeneration": 1, "artifact": artifact, "conditions": [ready]}});
        cluster.api.must("PATCH", &format!("{}/status", self.source), &status);
    }

    fn rest(&self) -> Option<String> {
        let live = self.live();
        let conditions = live["status"]["conditions"].as_array()?;
        // A failure leaves Reconciling in place, with a reason of its own.
        let is_busy = |one: &Value| {
            one["status"] == "Unknown" || (one["type"] == "Reconciling" && one["reason"] != "ProgressingWithRetry")
        };
        let has_ended = live["status"]["lastAttemptedRevision"] == self.revision() && !conditions.iter().any(is_busy);
        live["metadata"]["resourceVersion"].as_str().filter(|_| has_ended).map(str::to_owned)
    }
}

fn deployed(name: &str, make: impl FnOnce(&Team) -> Release) -> (Team<'static>, Release) {
    let team = Team::on(&flux().cluster, name);
    let release = make(&team);
    begin(&team, &release);
    (team, release)
}

fn plain(team: &Team) -> Release {
    Release::kustomization(team, &json!({}))
}

#[test]
fn at_rest_a_kustomization_is_one_whole_commit() {
    play_all(&flux().cluster, "flux", |team, _| plain(team));
}

#[test]
fn at_rest_a_helm_release_is_one_whole_commit() {
    play_all(&flux().cluster, "chart", |team, _| Release::chart(team));
}

#[test]
fn an_override_of_the_held_object_wakes_it_and_a_revert_ends_its_record() {
    let (team, release) = deployed("flux-woken", plain);
    let first = recording::writes(&team, "kustomize-controller");
    release.push(&objects(&team.name, 2));
    await_version(&team, &release, 2);
    recording::keep(&team, "flux", &first, &recording::writes(&team, "kustomize-controller")[first.len()..]);

    team.close_with(&presets());
    release.push(&objects(&team.name, 3));
    let run = await_blocked(&team);
    release.push(&objects(&team.name, 2));
    eventually("the record to end", || (team.run(&run)["status"]["state"] != "Blocked").then_some(()));

    let mut hotfix = objects(&team.name, 2);
    hotfix[2] = objects(&team.name, 4).remove(2);
    release.push(&hotfix);
    await_blocked(&team);
    team.admin("maint override deploy/web --for 10m --reason hotfix").ok();
    eventually("the hotfix", || (team.image("web") == "app:4").then_some(()));
}

#[test]
fn force_deletes_nothing_that_the_window_keeps_it_from_making_again() {
    let team = Team::on(&flux().cluster, "flux-force");
    let release = Release::kustomization(&team, &json!({"force": true}));
    let push = |version| {
        let mut files = objects(&team.name, version);
        files[0]["immutable"] = true.into();
        release.push(&files);
    };
    push(1);
    eventually("the first version", || release.rest().filter(|_| versions(&team) == [1; 4]));
    team.close_with(&presets());
    push(2);
    await_blocked(&team);
    await_version(&team, &release, 1);
    team.open();
    await_version(&team, &release, 2);
}

#[test]
fn a_commit_that_only_prunes_and_a_deleted_kustomization_remove_nothing_while_closed() {
    let (team, release) = deployed("flux-prune", plain);
    team.close_with(&presets());
    release.push(&objects(&team.name, 1)[..1]);
    await_blocked(&team);
    await_version(&team, &release, 1);
    team.open();
    eventually("the pruning", || (versions(&team) == [1]).then_some(()));

    release.push(&objects(&team.name, 2));
    eventually("the next version", || release.rest().filter(|_| versions(&team) == [2; 4]));
    team.close_with(&presets());
    team.cluster.api.must("DELETE", &release.path, &Value::Null);
    await_blocked(&team);
    holds_for(Duration::from_secs(2), "everything stays", || versions(&team) == [2; 4]);
    team.open();
    eventually("everything to go", || (release.live().is_null() && versions(&team).is_empty()).then_some(()));
}

#[test]
fn a_commit_that_is_held_for_an_earlier_restart_says_so() {
    let (team, release) = deployed("flux-restart", plain);
    team.alice("rollout restart deploy/web").ok();
    team.close_with(&presets());
    release.push(&objects(&team.name, 1));
    let says_so = || release.live()["status"]["conditions"].to_string().contains("undoes a kubectl rollout restart");
    eventually("the denial", || says_so().then_some(()));
}

#[test]
fn a_held_change_of_common_metadata_ships_at_the_opening() {
    let (team, release) = deployed("chart-metadata", Release::chart);
    team.close_with(&presets());
    team.cluster.api.must("PATCH", &release.path, &json!({"spec": {"commonMetadata": {"labels": {"tier": "gold"}}}}));
    await_blocked(&team);
    let has_it = || team.deployment("web")["metadata"]["labels"]["tier"] == "gold";
    holds_for(Duration::from_secs(3), "it is held", || {
        !has_it() && whole_version(&team, &release).is_none_or(|live| live == 1)
    });
    team.open();
    eventually("the label", || has_it().then_some(()));
}
