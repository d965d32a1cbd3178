//! Why a run has ended. The run's table gives the outcome that follows from each reason.

use super::{RUN, RunFacts, RunState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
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
}

use Reason::*;

type Fact = fn(&mut RunFacts) -> &mut bool;

/// Each reason, the word under which it is stored, and the fact that it stands for.
const REASONS: &[(Reason, &str, Fact)] = &[
    (RolledOut, "RolledOut", |f| &mut f.complete),
    (AlreadyLive, "AlreadyLive", |f| &mut f.already_live),
    (Refused, "Refused", |f| &mut f.refused),
    (RolloutFailed, "RolloutFailed", |f| &mut f.rollout_failed),
    (TimedOut, "TimedOut", |f| &mut f.timed_out),
    (PartlyWritten, "PartlyWritten", |f| &mut f.rollout_failed),
    (HookFailed, "HookFailed", |f| &mut f.rollout_failed),
    (PruneFailed, "PruneFailed", |f| &mut f.rollout_failed),
    (SoakFailed, "SoakFailed", |f| &mut f.rollout_failed),
    (RollbackFailed, "RollbackFailed", |f| &mut f.rollout_failed),
    (FieldChanged, "FieldChanged", |f| &mut f.conflict),
    (LaterChange, "LaterChange", |f| &mut f.replaced),
    (TakenBack, "TakenBack", |f| &mut f.cancelled),
    (TargetDeleted, "TargetDeleted", |f| &mut f.target_gone),
    (WindowGone, "WindowGone", |f| &mut f.unmatched),
    (Abandoned, "Abandoned", |f| &mut f.cancelled),
    (WaitedTooLong, "WaitedTooLong", |f| &mut f.expired),
];

impl Reason {
    pub fn parse(word: &str) -> Option<Self> {
        REASONS.iter().find(|row| row.1 == word).map(|row| row.0)
    }

    pub fn word(self) -> &'static str {
        REASONS.iter().find(|row| row.0 == self).map_or("", |row| row.1)
    }

    pub fn facts(self) -> RunFacts {
        let mut facts = RunFacts::default();
        REASONS.iter().filter(|row| row.0 == self).for_each(|row| *row.2(&mut facts) = true);
        facts
    }

    pub fn outcome(self) -> RunState {
        RUN.decide(&self.facts()).state
    }
}
