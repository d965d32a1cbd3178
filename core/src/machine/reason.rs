//! Why a run has ended. The run's table gives the outcome that follows from each reason.

use serde::{Deserialize, Serialize};

use super::{RUN, RunFacts, RunState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum Reason {
    RolledOut,
    AlreadyLive,
    Refused,
    RolloutFailed,
    TimedOut,
    PartlyWritten,
    HookFailed,
    SoakFailed,
    PruneFailed,
    RollbackFailed,
    FieldChanged,
    LaterChange,
    TakenBack,
    TargetDeleted,
    WindowGone,
    Abandoned,
    WaitedTooLong,
    NotAdmitted,
    Outdated,
    LinkBroken,
    /// A word of a later version.
    #[serde(other)]
    Unknown,
}

use Reason::*;

impl Reason {
    pub fn word(self) -> &'static str {
        self.into()
    }

    /// The one fact that the reason stands for.
    pub(crate) fn facts(self) -> RunFacts {
        let mut facts = RunFacts::default();
        let fact = match self {
            RolledOut => &mut facts.complete,
            AlreadyLive => &mut facts.already_live,
            Refused => &mut facts.refused,
            RolloutFailed | PartlyWritten | HookFailed | PruneFailed | SoakFailed | RollbackFailed | Unknown => {
                &mut facts.rollout_failed
            }
            TimedOut => &mut facts.timed_out,
            FieldChanged => &mut facts.conflict,
            LaterChange => &mut facts.replaced,
            TakenBack | Abandoned | NotAdmitted | Outdated | LinkBroken => &mut facts.cancelled,
            TargetDeleted => &mut facts.target_gone,
            WindowGone => &mut facts.unmatched,
            WaitedTooLong => &mut facts.expired,
        };
        *fact = true;
        facts
    }

    pub(crate) fn outcome(self) -> RunState {
        RUN.decide(&self.facts()).state
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_that_this_version_does_not_know_is_a_failure() {
        assert_eq!(serde_json::from_str::<Reason>(r#""OutOfLuck""#).unwrap().outcome(), RunState::Failed);
    }
}
