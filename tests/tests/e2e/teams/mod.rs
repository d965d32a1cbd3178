//! Windows that teams own, approvals, and the record of who let what in.

mod approvals;
mod history;
mod windows;

use maint_tests::{Output, Team, eventually};
use serde_json::{Value, json};

/// Binds a ClusterRole in the team's namespace, and waits until `user` may do what it lets them.
fn grant(team: &Team, user: &str, role: &str, lets: &str) {
    team.grant(user, "ClusterRole", role);
    eventually(role, || (team.feed(user, &format!("auth can-i {lets}"), &Value::Null).code == 0).then_some(()));
}

/// A team with a Deployment `web`, whose namespace's admin is alice.
fn administered(team: Team) -> Team {
    team.deploy("web");
    grant(&team, "alice", "admin", "create namespacedmaintenancewindows");
    team
}

/// Has alice apply the namespace's own window `name`.
fn apply_window(team: &Team, name: &str, spec: &Value) -> Output {
    let kind = "NamespacedMaintenanceWindow";
    let window =
        json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    team.feed("alice", "apply -f -", &window)
}

/// The flags for an opening that starts in so many hours and lasts one.
fn opens_in(hours: i64) -> String {
    let at = |hours| (chrono::Utc::now() + chrono::TimeDelta::hours(hours)).format("%H:%M");
    format!("--start {} --stop {}", at(hours), at(hours + 1))
}

fn set_image(team: &Team, tag: u32) -> Output {
    team.bob(&format!("set image deploy/web app=app:{tag}"))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
