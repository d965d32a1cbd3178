//! How far a run has come, going by its status.

use super::{MaintenanceRun, Phase, RunStatus};
use crate::machine::{Reason, RunState, STAGES, Stage, StageFacts};

impl MaintenanceRun {
    /// Whether the change is written; for a release, to every object whose turn comes before its rollouts.
    pub fn is_written_in_full(&self) -> bool {
        self.stage_facts(self.progress()).written
    }

    /// Whether it was to start at once and could not, so that its sender has looked again.
    pub fn was_turned_back(&self) -> bool {
        self.starts_at_once() && matches!(self.progress().reason, Some(Reason::Outdated | Reason::NotAdmitted))
    }

    /// Whether it has begun, and does more than follow its rollouts or those of its rollback.
    pub fn is_writing(&self) -> bool {
        let stage = STAGES.decide(&self.stage_facts(self.progress())).state;
        self.state() == RunState::Running && !matches!(stage, Stage::RollingOut | Stage::Soaking | Stage::RollingBack)
    }

    /// How far the run would have come with this status.
    pub fn stage_facts(&self, status: &RunStatus) -> StageFacts {
        let facts = self.facts_with(status);
        let written = status.release.as_ref().map_or(0, |progress| progress.written as usize);
        let is_past = |phase| facts.written && self.spec.kind.release().is_none_or(|it| written >= it.end_of(phase));
        let rolled_out = status.rolled_out || status.soak.is_some();
        let hooks_after = rolled_out && is_past(Phase::After);
        StageFacts {
            attempted: facts.writing || facts.written,
            started: facts.written,
            hooks_before: is_past(Phase::Before),
            written: is_past(Phase::List),
            rolled_out,
            hooks_after,
            soaked: hooks_after && status.soaked,
            pruned: hooks_after && status.soaked && is_past(Phase::Prune),
            to_undo: status.rollback.is_some(),
            undone: status.rollback.as_ref().is_some_and(|rollback| rollback.written_at.is_some()),
            decided: status.reason.is_some() || status.outcome.is_some(),
        }
    }

    /// Why a finished run has ended, if its status does not say so: its end may be still to be recorded.
    pub(crate) fn unstored_reason(&self) -> Reason {
        let has_started = self.progress().started_at.is_some();
        match self.state() {
            RunState::Succeeded if has_started => Reason::RolledOut,
            RunState::Succeeded => Reason::AlreadyLive,
            RunState::Failed => Reason::Refused,
            RunState::Conflicted => Reason::FieldChanged,
            RunState::Superseded => Reason::LaterChange,
            RunState::Expired => Reason::WaitedTooLong,
            _ if self.is_abandoned() && has_started => Reason::Abandoned,
            _ => Reason::TakenBack,
        }
    }

    /// The user as whom a hook of this run acts, while it runs.
    pub(crate) fn hook_user(&self) -> Option<&str> {
        let progress = self.progress().release.as_ref().filter(|_| self.progress().rollback.is_none())?;
        progress.hook.as_ref().filter(|hook| hook.object == progress.written).map(|hook| hook.user.as_str())
    }
}
