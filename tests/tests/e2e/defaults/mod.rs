//! Promise 11: the defaults are the safe settings. No window here has more set than its case needs.

mod freezes;
mod leaks;
mod losses;
mod nights;
mod whole;

use std::time::Duration;

use axum::{Router, routing::get};
use maint_tests::{Cluster, Output, Server, Team, deployment, eventually, holds_for, merged};
use serde_json::{Value, json};

fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

fn settings(version: u32) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"version": version.to_string()}})
}

fn web(image: &str) -> Value {
    deployment("web", &json!({"image": image}))
}

/// A ConfigMap and its Deployment.
fn files(version: u32) -> Value {
    list(&[settings(version), web(&format!("app:{version}"))])
}

/// The version in the ConfigMap, and the image.
fn live(team: &Team) -> (Value, String) {
    (team.cluster.api.get(&team.path("/api/v1", "configmaps/web"))["data"]["version"].take(), team.image("web"))
}

fn version(number: u32) -> (Value, String) {
    (json!(number.to_string()), format!("app:{number}"))
}

/// A team with version 1 of [`files`], and no window.
fn shipped(name: &str) -> Team<'static> {
    let team = Team::new(name);
    team.feed("alice", "apply -f -", &files(1)).ok();
    team.await_rollout("web");
    team
}

#[track_caller]
fn queue_release(team: &Team, objects: &Value) -> String {
    let outcome = team.feed("alice", "maint apply -f - --name shop -o json", objects).json();
    outcome["run"].as_str().unwrap_or_else(|| panic!("{outcome:#}")).to_owned()
}

fn gate(url: &str) -> Value {
    json!({"queue": {"gates": [{"alertmanager": {"url": url, "matchers": ["severity=critical"]}}]}})
}

const FIRING: &str = r#"[{"labels": {"alertname": "Down"}}]"#;

fn await_firing(team: &Team) {
    let firing = || team.cluster.window(&team.name)["status"]["gates"][0]["firing"].clone();
    eventually("the alert", || (firing() == json!(["Down"])).then_some(()));
}

#[track_caller]
fn assert_says(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "no {part:?} in {text}");
}
