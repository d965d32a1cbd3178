//! What runs are called, and their order.

use crate::{
    resources::{MaintenanceRun, Mode, Target},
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
    run.name().rsplit('-').next()?.parse().ok().filter(|_| run.spec.mode == Mode::Replay)
}

/// A run's place in the queue. The least starts first.
pub type Position = (u64, Time);

pub fn position(run: &MaintenanceRun) -> Position {
    (0, run.spec.queued_at)
}
