//! Slots.

use crate::{
    machine::RunState,
    resources::{
        MaintenanceRun,
        pacing::{Pace, Pacing, Wait},
    },
    time::Time,
};

/// Among the runs of one object, the state of the one that a direct change would overtake.
pub fn run_ahead<'a>(runs: impl Iterator<Item = &'a MaintenanceRun>) -> Option<RunState> {
    runs.map(MaintenanceRun::state).filter(|state| matches!(state, RunState::Queued | RunState::Running)).max()
}

/// What keeps a direct change from a slot in one window. It does not overtake a run of its own target, which would
/// undo it or conflict with it, unless that run waits for somebody to end a halt.
pub fn direct_change_wait(pacing: &Pacing, pace: &Pace, ahead: Option<RunState>, now: Time) -> Option<Wait> {
    let follows = ahead == Some(RunState::Running) || (ahead.is_some() && !pacing.halted(pace));
    pacing.wait_direct(pace, now).or(follows.then_some(Wait::Slot))
}
