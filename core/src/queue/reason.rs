//! One CamelCase word for why a run is in its state, for scripts.

use super::readiness::WaitReason;
use crate::{
    machine::{RunState, WindowState},
    resources::MaintenanceRun,
};

/// `wait` is what the windows of a queued run have against starting it.
pub fn reason(run: &MaintenanceRun, wait: Option<&WaitReason>) -> &'static str {
    let status = run.progress();
    let says = |text: &str| status.message.contains(text);
    match run.state() {
        RunState::Queued => wait.map_or(if status.failures > 0 { "Retrying" } else { "Next" }, WaitReason::word),
        RunState::Running if status.rollback.is_some() => "RollingBack",
        RunState::Running if status.soak.is_some() => "Soaking",
        RunState::Running if run.is_written_in_full() => "RollingOut",
        RunState::Running => "Writing",
        RunState::Succeeded if status.started_at.is_some() => "RolledOut",
        RunState::Succeeded => "AlreadyLive",
        RunState::Failed if status.started_at.is_none() => "Refused",
        RunState::Failed if status.rollback.as_ref().is_some_and(|rollback| rollback.failed) => "RollbackFailed",
        RunState::Failed if status.soak.is_some() => "SoakFailed",
        RunState::Failed if says("within runTimeout") => "TimedOut",
        RunState::Failed if !run.is_written_in_full() => "PartlyWritten",
        RunState::Failed => "RolloutFailed",
        RunState::Conflicted => "FieldChanged",
        RunState::Superseded => "LaterChange",
        RunState::Cancelled if run.is_abandoned() && status.started_at.is_some() => "Abandoned",
        RunState::Cancelled if run.cancellation().is_some() => "TakenBack",
        RunState::Cancelled if says(super::run_status::TARGET_DELETED) => "TargetDeleted",
        RunState::Cancelled if says("is gone or no longer guards") => "WindowGone",
        RunState::Cancelled => "TakenBack",
        RunState::Expired => "WaitedTooLong",
        RunState::Blocked if run.spec.wake.is_some() => "ToBeWoken",
        RunState::Blocked => "NotQueued",
    }
}

impl WaitReason {
    fn word(&self) -> &'static str {
        match self {
            Self::CannotReplay(_) => "CannotReplay",
            Self::NoWindow => "NoWindow",
            Self::BeingSuperseded { .. } => "LaterChange",
            Self::Held { .. } => "Held",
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
