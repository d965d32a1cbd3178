//! Why a run has ended, for one that does not say so: an earlier version stored it, or its end is still to be recorded.

use super::MaintenanceRun;
use crate::machine::{Reason, RunState};

impl MaintenanceRun {
    pub(crate) fn unstored_reason(&self) -> Reason {
        let status = self.progress();
        let has_started = status.started_at.is_some();
        match self.state() {
            RunState::Succeeded if has_started => Reason::RolledOut,
            RunState::Succeeded => Reason::AlreadyLive,
            RunState::Failed if !has_started => Reason::Refused,
            RunState::Failed if status.rollback.as_ref().is_some_and(|it| it.failed) => Reason::RollbackFailed,
            RunState::Failed => self.failure_of_earlier_version(&status.message),
            RunState::Conflicted => Reason::FieldChanged,
            RunState::Superseded => Reason::LaterChange,
            RunState::Expired => Reason::WaitedTooLong,
            _ if self.is_abandoned() && has_started => Reason::Abandoned,
            _ if self.cancellation().is_some() => Reason::TakenBack,
            _ if status.message.contains("the target has been deleted") => Reason::TargetDeleted,
            _ if status.message.contains("is gone or no longer guards") => Reason::WindowGone,
            _ => Reason::TakenBack,
        }
    }

    /// The words of earlier versions cannot change any more, and are all that they kept of a timeout.
    pub(crate) fn failure_of_earlier_version(&self, cause: &str) -> Reason {
        if self.progress().soak.is_some() {
            Reason::SoakFailed
        } else if cause.contains("within runTimeout") {
            Reason::TimedOut
        } else if self.is_written_in_full() {
            Reason::RolloutFailed
        } else {
            Reason::PartlyWritten
        }
    }
}
