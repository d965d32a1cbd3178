//! Promise 7: nothing of a release is live before its window, nothing is written unless all of it can be, and once
//! begun it is finished.

mod as_run;
mod at_once;
mod causes;
mod folders;
mod helm_twins;
mod helm_upgrade;
mod hooks;
mod interference;
mod limits;
mod needed;
mod order;
mod plain_apply;
mod pruning;
mod reading;
mod refusals;
mod retries;
mod room;
mod sharing;
mod undoing;
mod undoing_later;
mod wanted;
mod whole;

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use maint_tests::{Neighbour, Output, Reply, Team, deployment, eventually, merged};
use serde_json::{Value, json};

/// What [`objects`] makes, in the order in which a release writes it.
const NAMES: [&str; 5] =
    ["configmaps/settings", "secrets/token", "services/web", "deployments/web", "deployments/worker"];

/// The value of the Secret in one version, which is also valid base64.
fn token(version: u32) -> String {
    format!("hunter2hunter2v{version}")
}

/// One version of a release, with its workloads first.
fn objects(version: u32) -> Vec<Value> {
    let object = |kind: &str, name: &str, field: &str, content: Value| {
        let metadata = json!({"name": name});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: content})
    };
    let dropped_later = (version == 1).then(|| json!([{"name": "OLD", "value": "1"}]));
    let container = json!({"image": format!("app:{version}"), "env": dropped_later});
    vec![
        deployment("web", &container),
        deployment("worker", &container),
        object(
            "Service",
            "web",
            "spec",
            json!({"ports": [{"name": "http", "port": 80, "targetPort": 8000 + version}]}),
        ),
        object("ConfigMap", "settings", "data", json!({"version": version.to_string(), "colour": "blue"})),
        object("Secret", "token", "data", json!({"token": token(version)})),
    ]
}

fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// The version in the ConfigMap, and the images of both workloads.
fn versions(team: &Team) -> [String; 3] {
    let settings = live(team, "configmaps/settings")["data"]["version"].as_str().unwrap_or_default().to_owned();
    [settings, team.image("web").replace("app:", ""), team.image("worker").replace("app:", "")]
}

/// Has alice send the release `shop`, and gives its run once that has succeeded.
#[track_caller]
fn ship(team: &Team, flags: &str, items: &[Value]) -> String {
    apply(team, "alice", &format!("--name shop --wait -o json {flags}"), items).json()["run"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Makes a folder of this name with these files.
fn folder(team: &Team, name: &str, files: &[(&str, String)]) -> PathBuf {
    let folder = team.cluster.folder.join("releases").join(&team.name).join(name);
    for (file, text) in files {
        let path = folder.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// A team whose first version is live, and whose window is closed.
fn closed_on_first_version(team: Team) -> Team {
    team.feed("alice", "apply --server-side -f -", &list(&objects(1))).ok();
    team.close();
    team
}

fn apply(team: &Team, user: &str, flags: &str, items: &[Value]) -> Output {
    team.feed(user, &format!("maint apply -f - {flags}"), &list(items))
}

/// Queues alice's release `shop`, and waits for the controller's dry run of it.
#[track_caller]
fn queue(team: &Team, items: &[Value]) -> String {
    rehearsed(team, apply(team, "alice", "--name shop -o json", items))
}

#[track_caller]
fn rehearsed(team: &Team, output: Output) -> String {
    let outcome = output.json();
    assert_eq!(outcome["applied"], false, "{outcome:#}");
    let run = outcome["run"].as_str().unwrap().to_owned();
    team.await_rehearsed(&run);
    run
}

/// `name` is one like those in [`NAMES`].
fn live(team: &Team, name: &str) -> Value {
    let root = if name.starts_with("deployments") { "/apis/apps/v1" } else { "/api/v1" };
    team.cluster.api.get(&team.path(root, name))
}

/// The audit log's entries for people's successful writes to any of [`NAMES`], each with that name.
fn writes(team: &Team) -> Vec<(String, Value)> {
    let named = team.cluster.audit(&format!("/namespaces/{}/", team.name)).into_iter().filter_map(|entry| {
        let object = &entry["objectRef"];
        let name = format!("{}/{}", object["resource"].as_str()?, object["name"].as_str()?);
        let is_real =
            !entry["requestURI"].as_str()?.contains("dryRun") && entry["responseStatus"]["code"].as_u64()? < 300;
        let is_ours = !entry["user"]["username"].as_str()?.contains("kube-system");
        (NAMES.contains(&name.as_str()) && is_real && is_ours).then_some((name, entry))
    });
    named.collect()
}

/// Another webhook that fails the real writes of one Deployment, until it is told to let them go.
struct Snag(Arc<AtomicBool>, #[allow(dead_code, reason = "it is unregistered when it is dropped")] Neighbour);

impl Snag {
    fn at(team: &Team, name: &'static str) -> Self {
        let is_on = Arc::new(AtomicBool::new(true));
        let seen = is_on.clone();
        let neighbour = Neighbour::start(team, 5, move |request| {
            let is_hit = request["name"] == name && request["dryRun"] != true && seen.load(Ordering::Relaxed);
            if is_hit { Reply::Fail } else { Reply::Allow }
        });
        Self(is_on, neighbour)
    }

    fn await_run(&self, team: &Team, run: &str) {
        let is_stuck = || team.run(run)["status"]["message"].as_str()?.contains("is tried again").then_some(());
        eventually("the release to be stuck", is_stuck);
    }

    fn lift(&self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

/// A Job whose pod `succeeds`, `fails`, or with any other image runs for ever.
fn job(name: &str, image: &str, annotations: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": image}]});
    let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": annotations}, "spec": spec})
}

fn hook(name: &str, image: &str, when: &str) -> Value {
    job(name, image, json!({"kubemaint.dev/hook": when}))
}

/// Lets alice do these things to Jobs.
fn allow_jobs(team: &Team, verbs: &str) {
    team.admin(&format!("create role jobs --resource jobs --verb get,{verbs}")).ok();
    team.grant("alice", "Role", "jobs");
    eventually("the right", || (team.alice("auth can-i get jobs").code == 0).then_some(()));
}

/// `create jobs/migrate` and the like, for each of alice's real writes.
fn alices_writes(team: &Team) -> Vec<String> {
    let entries = team.cluster.audit(&format!("/namespaces/{}/", team.name)).into_iter().filter_map(|entry| {
        let (object, user) = (&entry["objectRef"], entry.get("impersonatedUser").unwrap_or(&entry["user"]));
        let is_real =
            !entry["requestURI"].as_str()?.contains("dryRun") && entry["responseStatus"]["code"].as_u64()? < 300;
        let name = object["name"].as_str().filter(|name| !name.starts_with("maint-release-"))?;
        (is_real && user["username"] == "alice").then_some(format!(
            "{} {}/{name}",
            entry["verb"].as_str()?,
            object["resource"].as_str()?
        ))
    });
    entries.collect()
}

fn message(status: &Value) -> &str {
    status["message"].as_str().unwrap_or_default()
}

fn payloads(team: &Team) -> Vec<Value> {
    team.cluster.api.list(&team.path("/api/v1", "secrets?labelSelector=kubemaint.dev/release"))
}

fn await_no_payload(team: &Team) {
    eventually("the payload to go", || payloads(team).is_empty().then_some(()));
}

/// What an apply decides of an object: its content, and who owns which of its fields.
fn essence(mut object: Value) -> Value {
    let entries = object["metadata"]["managedFields"].as_array().unwrap().iter();
    let entries =
        entries.filter(|entry| entry["subresource"].is_null() && entry["manager"] != "kube-controller-manager");
    let owner = |entry: &Value| (format!("{} {}", entry["manager"], entry["operation"]), entry["fieldsV1"].clone());
    let owners: serde_json::Map<_, _> = entries.map(owner).collect();
    let mut annotations = object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.remove("deployment.kubernetes.io/revision");
    if let Some(text) = annotations.get_mut("kubectl.kubernetes.io/last-applied-configuration") {
        *text = text.as_str().unwrap().replace(object["metadata"]["namespace"].as_str().unwrap(), "").into();
    }
    object["metadata"] = json!({"labels": object["metadata"]["labels"], "annotations": annotations, "owners": owners});
    merged(object, &json!({"status": null, "spec": {"clusterIP": null, "clusterIPs": null}}))
}

#[track_caller]
fn assert_twins(team: &Team, twin: &Team) {
    for name in NAMES {
        let [ours, theirs] = [team, twin].map(|team| essence(live(team, name)));
        assert!(ours == theirs, "{name} differs:\n{ours:#}\n{theirs:#}");
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
