//! One CamelCase word for why a run is in its state, for scripts.

use super::readiness::WaitReason;
use crate::{
    api::MaintenanceRun,
    machine::{RunState, WindowState},
};

/// `wait` is what the windows of a queued run have against starting it.
pub fn reason(run: &MaintenanceRun, wait: Option<&WaitReason>) -> &'static str {
    let status = run.progress();
    match run.state() {
        RunState::Queued => wait.map_or(if status.failures > 0 { "Retrying" } else { "Next" }, WaitReason::word),
        RunState::Running if status.rollback.is_some() => "RollingBack",
        RunState::Running if status.soak.is_some() => "Soaking",
        RunState::Running if run.is_written_in_full() => "RollingOut",
        RunState::Running if run.spec.kind.is_held_sync() => "Waking",
        RunState::Running => "Writing",

        RunState::Blocked => "NotQueued",
        _ => status.reason.unwrap_or_else(|| run.unstored_reason()).word(),
    }
}

impl WaitReason {
    fn word(&self) -> &'static str {
        match self {
            Self::CannotReplay(_) => "CannotReplay",
            Self::NoWindow => "NoWindow",
            Self::BeingSuperseded { .. } => "LaterChange",
            Self::Held { .. } => "Held",
            Self::NotBefore { .. } => "NotBefore",
            Self::After { .. } => "After",
            Self::Gate { .. } => "Gate",
            Self::Retry { .. } => "Retrying",
            Self::Shut { state: WindowState::Frozen, .. } => "Frozen",
            Self::Shut { state: WindowState::Invalid, .. } => "WindowInvalid",
            Self::Shut { .. } => "WindowClosed",
            Self::Halted { .. } => "Halted",
            Self::NoSlot { .. } => "NoSlot",
            Self::Interval { .. } => "MinInterval",
            Self::Behind { .. } | Self::RequestInFlight { .. } => "Next",
        }
    }
}
