//! The logic, with no cluster and the clock as an argument.

mod calendars;
mod folding;
mod input;
mod layout;
mod merging;
mod reviews;
mod schedules;
mod simulation;
mod unattended;
mod verdicts;

use std::{path::Path, sync::Arc};

use maint_core::{api::MaintenanceWindow, policy::Policy, time::Time};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn data(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)).unwrap()
}

fn at(text: &str) -> Time {
    text.parse().unwrap()
}

fn policy(name: &str, spec: Value) -> Arc<Policy> {
    Arc::new(Policy::read(&MaintenanceWindow::new(name, serde_json::from_value(spec).unwrap())))
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(20_270_109), failure_persistence: None, ..Config::default() }
}
