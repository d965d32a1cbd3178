//! Promise 9: nothing that a user writes gets a change past a window, or costs another namespace anything.

mod approvals;
mod neighbours;
mod payloads;
mod views;

use std::time::Duration;

use maint_tests::{Cluster, Team, eventually, holds_for, merged};
use serde_json::{Value, json};

fn message(status: &Value) -> &str {
    status["message"].as_str().unwrap_or_default()
}

/// Stores a window of the namespace's own, and waits until it counts.
fn own_window(team: &Team, spec: &Value) {
    let path = team.path(Cluster::API, "namespacedmaintenancewindows/own");
    let spec = merged(json!({"closeBuffer": "0s", "queue": {"minInterval": "0s"}}), spec);
    let kind = "NamespacedMaintenanceWindow";
    let window =
        json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": kind, "metadata": {"name": "own"}, "spec": spec});
    team.cluster.api.must("PATCH", &format!("{path}?fieldManager=harness&force=true"), &window);
    eventually("the team's window", || {
        let window = team.cluster.api.get(&path);
        (window["status"]["observedGeneration"] == window["metadata"]["generation"]).then_some(())
    });
}
