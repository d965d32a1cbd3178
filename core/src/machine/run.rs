//! The run's state machine.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, Machine, Row};

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RunState {
    Queued,
    Running,
    Succeeded,
    Failed,
    Conflicted,
    Superseded,
    Cancelled,
    Expired,
    Blocked,
}

impl RunState {
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Blocked)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunAction {
    Wait,
    /// Take slots and write the change.
    Start,
    /// Keep reading the target.
    Follow,
    /// Record the state as the outcome, remove marks and free slots.
    Finish,
    /// Finish, and halt the windows that say `onFailure: Halt`.
    FinishAndHalt,
}

/// What can be observed of a run, its windows and its target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunFacts {
    /// The change was denied and may not be replayed.
    pub blocked: bool,
    /// Nothing keeps the run from starting, as `queue::readiness` decides, and the scheduler has given it its turn.
    pub due: bool,
    /// A write may be on its way.
    pub writing: bool,
    pub written: bool,
    pub complete: bool,
    pub rollout_failed: bool,
    pub timed_out: bool,
    pub target_gone: bool,
    pub cancelled: bool,
    pub replaced: bool,
    /// None of the windows that queued the run matches it any longer.
    pub unmatched: bool,
    pub expired: bool,
    pub conflict: bool,
    /// The API server refuses the change, or the run or its author cannot be trusted.
    pub refused: bool,
    /// The target has the change although this run never wrote it.
    pub already_live: bool,
}

use RunAction::*;
use RunState::*;

pub static RUN: Machine<RunFacts, RunState, RunAction> = Machine {
    name: "run",
    rows: &[
        Row { when: "the target is gone", holds: |f| f.target_gone, state: Cancelled, action: Finish },
        Row { when: "the rollout is complete", holds: |f| f.complete, state: Succeeded, action: Finish },
        Row { when: "the rollout has failed", holds: |f| f.rollout_failed, state: Failed, action: FinishAndHalt },
        Row { when: "the rollout outlasts runTimeout", holds: |f| f.timed_out, state: Failed, action: FinishAndHalt },
        Row { when: "the change is written", holds: |f| f.written, state: Running, action: Follow },
        Row { when: "the write is on its way", holds: |f| f.writing, state: Running, action: Follow },
        Row { when: "it was cancelled or taken back", holds: |f| f.cancelled, state: Cancelled, action: Finish },
        Row { when: "another author's change replaces it", holds: |f| f.replaced, state: Superseded, action: Finish },
        Row { when: "its window no longer matches", holds: |f| f.unmatched, state: Cancelled, action: Finish },
        Row { when: "it has waited too long", holds: |f| f.expired, state: Expired, action: Finish },
        Row { when: "it may not be replayed", holds: |f| f.blocked, state: Blocked, action: Wait },
        Row { when: "somebody changed the same field", holds: |f| f.conflict, state: Conflicted, action: Finish },
        Row { when: "the change is refused", holds: |f| f.refused, state: Failed, action: Finish },
        Row { when: "the target already has the change", holds: |f| f.already_live, state: Succeeded, action: Finish },
        Row { when: "every window has a slot for it", holds: |f| f.due, state: Queued, action: Start },
    ],
    otherwise: Row { when: "otherwise", holds: |_| true, state: Queued, action: Wait },
    facts: &[
        // Fixed when the run is made, so it has no words and makes no edge.
        Fact { field: |f| &mut f.blocked, rises: "", falls: None },
        Fact { field: |f| &mut f.due, rises: "its turn", falls: Some("window shuts") },
        Fact { field: |f| &mut f.writing, rises: "write begun", falls: Some("write did not land") },
        Fact { field: |f| &mut f.written, rises: "receipt found", falls: None },
        Fact { field: |f| &mut f.complete, rises: "rollout complete", falls: None },
        Fact { field: |f| &mut f.rollout_failed, rises: "rollout fails", falls: None },
        Fact { field: |f| &mut f.timed_out, rises: "runTimeout", falls: None },
        Fact { field: |f| &mut f.target_gone, rises: "target deleted", falls: None },
        Fact { field: |f| &mut f.cancelled, rises: "cancel", falls: None },
        Fact { field: |f| &mut f.replaced, rises: "another author", falls: None },
        Fact { field: |f| &mut f.unmatched, rises: "window gone", falls: None },
        Fact { field: |f| &mut f.expired, rises: "expireAfter", falls: None },
        Fact { field: |f| &mut f.conflict, rises: "same field changed", falls: None },
        Fact { field: |f| &mut f.refused, rises: "refused", falls: None },
        Fact { field: |f| &mut f.already_live, rises: "already live", falls: None },
    ],
    possible: |f| {
        let rollout = u8::from(f.complete) + u8::from(f.rollout_failed) + u8::from(f.timed_out);
        let rehearsal = u8::from(f.conflict) + u8::from(f.refused) + u8::from(f.already_live);
        // A write that is on its way is settled before anything else is asked about the run.
        let doubts = rehearsal > 0 || f.replaced || f.unmatched || f.expired;
        rollout <= u8::from(f.written)
            && rehearsal <= 1
            && !(f.blocked && (f.due || f.writing || f.written || f.target_gone || f.replaced || rehearsal > 0))
            && !((f.writing || f.written) && doubts)
    },
    is_final: RunState::is_finished,
};

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

impl fmt::Display for RunAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Wait => "wait",
            Start => "write the change",
            Follow => "follow the target",
            Finish => "finish",
            FinishAndHalt => "finish, halt if asked",
        })
    }
}
