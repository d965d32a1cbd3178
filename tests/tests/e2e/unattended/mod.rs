//! Promise 8: nobody has to be awake. A failed rollout undoes itself, and somebody is told.

mod admitted_rollbacks;
mod failed_runs;
mod gates;
mod notifications;
mod openings;
mod steering;
mod supervision;

use maint_tests::{Inbox, Server, Team, eventually};
use serde_json::{Value, json};

fn says(status: &Value, text: &str) -> bool {
    status["message"].as_str().is_some_and(|message| message.contains(text))
}

/// The run as `run show -o json` has it.
fn shown(team: &Team, run: &str) -> Value {
    team.alice(&format!("maint run show {run} -o json")).json()
}

#[track_caller]
fn await_reason(team: &Team, run: &str, reason: &str) {
    eventually(&format!("run {run} to have the reason {reason}"), || {
        (shown(team, run)["reason"] == reason).then_some(())
    });
}

/// Waits until the window's condition has `status`, and gives its message.
#[track_caller]
fn await_condition(team: &Team, kind: &str, status: &str, text: &str) -> String {
    eventually(&format!("condition {kind} to be {status} with {text:?}"), || {
        let conditions = team.cluster.window(&team.name)["status"]["conditions"].take();
        let found = conditions
            .as_array()?
            .iter()
            .find(|one| one["type"] == kind && one["status"] == status && says(one, text))?;
        Some(found["message"].as_str()?.to_owned())
    })
}

fn store_secret(team: &Team, name: &str, data: &Value) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    let path = format!("/api/v1/namespaces/maint-system/secrets/{name}?fieldManager=harness&force=true");
    team.cluster.api.must("PATCH", &path, &secret);
}

pub fn receiver(team: &Team, secret: &str) -> (Inbox, Server) {
    let inbox = Inbox::default();
    let server = Server::plain(inbox.routes());
    store_secret(team, secret, &json!({"url": Inbox::url(&server)}));
    (inbox, server)
}

/// The entries of the history in the team's namespace.
fn history(team: &Team) -> Vec<Value> {
    let objects = team.cluster.api.list(&team.path(maint_tests::Cluster::API, "maintenancehistories"));
    objects.iter().flat_map(|object| object["spec"]["entries"].as_array().cloned().unwrap_or_default()).collect()
}

#[track_caller]
pub fn await_entry(team: &Team, action: &str, text: &str) -> Value {
    let is_it = |entry: &Value| entry["action"] == action && entry.to_string().contains(text);
    eventually(&format!("an entry {action} with {text:?}"), || history(team).into_iter().find(is_it))
}

fn set(team: &Team, flags: &str) -> maint_tests::Output {
    team.cluster.shell.run(&format!("kubectl maint window set {} {flags}", team.name))
}
