//! What runs are called, and their order.

use chrono::TimeDelta;

use crate::{
    api::{MaintenanceRun, Mode, Target},
    names::GROUP,
    text::digest,
    time::Time,
};

/// `web-3fa9c-2` for `suffix` 2. Replicas that queue for one target at once pick the same name, so only one succeeds.
pub fn run_name(target: &Target, suffix: impl std::fmt::Display) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let stem: String = target.name.chars().map(plain).take(40).collect();
    let stem = Some(stem.trim_matches('-')).filter(|stem| !stem.is_empty()).unwrap_or("run");
    // Two targets that get the same tag share a sequence of numbers, and nothing else.
    format!("{stem}-{}-{suffix}", &digest([target.key().as_str()])[..5])
}

/// The number at the end of a Replay run's name.
pub fn run_number(run: &MaintenanceRun) -> Option<u64> {
    run.name().rsplit('-').next()?.parse().ok().filter(|_| run.spec.kind.mode() == Mode::Replay)
}

/// A run's place in the queue. The least starts first.
pub type Position = (u32, u64, Time);

/// Runs start in the order in which the API server stored them, so that no replica's clock matters. One that has
/// failed goes behind those that have failed less often. The time orders runs from before there were sequences.
pub fn position(run: &MaintenanceRun) -> Position {
    (run.progress().failures, place(run).unwrap_or(0), run.spec.queued_at)
}

/// A release that is sent again keeps the place of its first run.
pub(crate) fn place(run: &MaintenanceRun) -> Option<u64> {
    run.spec.kind.release().and_then(|release| release.place).or(sequence(run))
}

/// The resourceVersion with which the run was made. Its first status keeps it.
pub(crate) fn sequence(run: &MaintenanceRun) -> Option<u64> {
    run.status.as_ref().map_or_else(|| run.version().parse().ok(), |status| status.sequence)
}

/// Whether `newer` takes the place of `run`. The runs of a target are numbered by the order of their creation.
pub(crate) fn supersedes(newer: &MaintenanceRun, run: &MaintenanceRun) -> bool {
    newer.spec.replaces.as_ref().is_some_and(|old| old.run == run.name()) && run_number(newer) > run_number(run)
}

/// How long the request that made a run is taken to last at most.
pub(crate) const REQUEST_LASTS: TimeDelta = TimeDelta::seconds(2);

/// The target of the runs of the release `name`. No such object exists.
pub fn release_target(namespace: &str, name: &str) -> Target {
    Target { version: "v1alpha1".into(), ..Target::named(GROUP, "Release", "releases", namespace, name) }
}
