//! The stages of a run's lifecycle. The lifecycle does whatever this table says.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Fact, Machine, Row};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Waiting,
    Starting,
    HooksBefore,
    Writing,
    RollingOut,
    HooksAfter,
    Soaking,
    Pruning,
    Undoing,
    RollingBack,
    Finishing,
}

/// What a run's status says of how far it has come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StageFacts {
    pub attempted: bool,
    pub started: bool,
    pub hooks_before: bool,
    pub written: bool,
    pub rolled_out: bool,
    pub hooks_after: bool,
    pub soaked: bool,
    pub pruned: bool,
    /// It has failed, and its windows ask for a rollback.
    pub to_undo: bool,
    pub undone: bool,
    /// It is known how the run ends.
    pub decided: bool,
}

use Stage::*;

const fn row(
    when: &'static str,
    holds: fn(&StageFacts) -> bool,
    state: Stage,
    action: &'static str,
) -> Row<StageFacts, Stage, &'static str> {
    Row { when, holds, state, action }
}

pub static STAGES: Machine<StageFacts, Stage, &str> = Machine {
    name: "lifecycle",
    rows: &[
        row("its outcome is decided", |f| f.decided, Finishing, "clean up, record the outcome"),
        row("the reverse is written", |f| f.undone, RollingBack, "follow the old version"),
        row("it has failed, and is to be undone", |f| f.to_undo, Undoing, "check and write the reverse"),
        row("it has no attempt", |f| !f.attempted, Waiting, "check every object"),
        row("it has not started", |f| !f.started, Starting, "take slots"),
        row("a hook before it has not ended", |f| !f.hooks_before, HooksBefore, "create what is new, run the hooks"),
        row("an object is not written", |f| !f.written, Writing, "write the next objects"),
        row("a rollout is under way", |f| !f.rolled_out, RollingOut, "follow the rollouts"),
        row("a hook after it has not ended", |f| !f.hooks_after, HooksAfter, "run the hooks"),
        row("it has not soaked", |f| !f.soaked, Soaking, "watch pods and alerts"),
        row("an object is still to go", |f| !f.pruned, Pruning, "delete what has left the release"),
    ],
    otherwise: row("otherwise", |_| true, Finishing, "succeed"),
    facts: &[
        Fact { field: |f| &mut f.attempted, rises: "its turn", falls: Some("nothing was written") },
        Fact { field: |f| &mut f.started, rises: "has its slots", falls: None },
        Fact { field: |f| &mut f.hooks_before, rises: "hooks done", falls: None },
        Fact { field: |f| &mut f.written, rises: "all written", falls: None },
        Fact { field: |f| &mut f.rolled_out, rises: "rollouts complete", falls: None },
        Fact { field: |f| &mut f.hooks_after, rises: "hooks done", falls: None },
        Fact { field: |f| &mut f.soaked, rises: "soaked", falls: None },
        Fact { field: |f| &mut f.pruned, rises: "pruned", falls: None },
        Fact { field: |f| &mut f.to_undo, rises: "fails", falls: None },
        Fact { field: |f| &mut f.undone, rises: "reverse written", falls: None },
        Fact { field: |f| &mut f.decided, rises: "ends", falls: None },
    ],
    possible: |f| {
        let implies = |later: bool, earlier: bool| earlier || !later;
        implies(f.started, f.attempted)
            && implies(f.hooks_before, f.started)
            && implies(f.written, f.hooks_before)
            && implies(f.rolled_out, f.written)
            && implies(f.hooks_after, f.rolled_out)
            && implies(f.soaked, f.hooks_after)
            && implies(f.pruned, f.soaked)
            && implies(f.to_undo, f.started && !f.soaked)
            && implies(f.undone, f.to_undo)
    },
    is_final: |stage| stage == Finishing,
};

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}
