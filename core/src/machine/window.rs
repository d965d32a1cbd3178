//! The window's state machine.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, Machine, Row};

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WindowState {
    Invalid,
    Finishing,
    Frozen,
    Closed,
    Closing,
    Halted,
    Running,
    CoolingDown,
    Open,
}

impl WindowState {
    /// Whether direct changes are admitted, pacing aside.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Halted | Self::Running | Self::CoolingDown | Self::Open)
    }
}

/// What a state means, for people. Whether one run may start is decided in `queue::readiness`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowAction {
    /// Direct changes get what `whenClosed` says, and no run starts.
    Hold,
    /// Direct changes are admitted, and no run starts.
    Admit,
    /// Direct changes are admitted, and a run starts as soon as pacing lets it.
    AdmitAndStart,
}

/// What can be observed of a window.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowFacts {
    pub invalid: bool,
    pub in_span: bool,
    pub frozen: bool,
    pub in_buffer: bool,
    pub running: bool,
    pub halted: bool,
    pub cooling: bool,
}

use WindowAction::*;
use WindowState::*;

pub static WINDOW: Machine<WindowFacts, WindowState, WindowAction> = Machine {
    name: "window",
    rows: &[
        Row { when: "the spec cannot be evaluated", holds: |f| f.invalid, state: Invalid, action: Hold },
        Row {
            when: "shut or in the buffer, and a run is in progress",
            holds: |f| f.running && (f.frozen || !f.in_span || f.in_buffer),
            state: Finishing,
            action: Hold,
        },
        Row { when: "a freeze holds", holds: |f| f.frozen, state: Frozen, action: Hold },
        Row { when: "no span holds", holds: |f| !f.in_span, state: Closed, action: Hold },
        Row { when: "within closeBuffer of closing", holds: |f| f.in_buffer, state: Closing, action: Hold },
        Row { when: "a rollout failed, and nobody has resumed", holds: |f| f.halted, state: Halted, action: Admit },
        Row { when: "a run is in progress", holds: |f| f.running, state: Running, action: AdmitAndStart },
        Row { when: "a run waits for minInterval", holds: |f| f.cooling, state: CoolingDown, action: Admit },
    ],
    otherwise: Row { when: "otherwise", holds: |_| true, state: Open, action: AdmitAndStart },
    facts: &[
        Fact { field: |f| &mut f.invalid, rises: "spec breaks", falls: Some("spec mended") },
        Fact { field: |f| &mut f.in_span, rises: "span starts", falls: Some("span ends") },
        Fact { field: |f| &mut f.frozen, rises: "freeze starts", falls: Some("freeze ends") },
        Fact { field: |f| &mut f.in_buffer, rises: "buffer starts", falls: Some("closing put off") },
        Fact { field: |f| &mut f.running, rises: "run starts", falls: Some("run ends") },
        Fact { field: |f| &mut f.halted, rises: "rollout fails", falls: Some("resume") },
        Fact { field: |f| &mut f.cooling, rises: "run waits", falls: Some("interval passes") },
    ],
    // Nothing is known of the times of a spec that cannot be read.
    possible: |f| !(f.invalid && (f.in_span || f.frozen || f.in_buffer)),
    is_final: |_| false,
};

impl fmt::Display for WindowState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

impl fmt::Display for WindowAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Hold => "hold changes",
            Admit => "admit changes",
            AdmitAndStart => "admit, start runs",
        })
    }
}
