//! Whether a run has waited through an opening, and what kept it.

use std::sync::Arc;

use chrono::TimeDelta;

use super::readiness::{WaitReason, hold_wait};
use crate::{
    api::{MaintenanceRun, MissedOpening, Mode},
    index::{Index, naming::REQUEST_LASTS},
    policy::Policy,
    text::shorten,
    time::Time,
};

/// Windows that close together are seen to close within this time of each other.
const SAME_CLOSING: TimeDelta = TimeDelta::seconds(5);

/// The opening of all its `windows` that the queued `run` has missed, unless its status has that already.
pub(crate) fn missed_opening(
    index: &Index,
    run: &MaintenanceRun,
    windows: &[Arc<Policy>],
    now: Time,
) -> Option<MissedOpening> {
    if run.starts_at_once() {
        return None;
    }
    let closed_at = |policy: &Policy| index.windows.get(&policy.name)?.status.as_ref()?.closed_at;
    let at = windows.iter().filter_map(|policy| closed_at(policy)).max()?;
    let known = run.progress().missed.as_ref().map(|missed| missed.at + SAME_CLOSING);
    let was_open = |policy: &Arc<Policy>| {
        closed_at(policy).is_some_and(|own| at - own < SAME_CLOSING)
            || policy.schedule().is_some_and(|times| times.admits(at - SAME_CLOSING))
    };
    let is_new = run.spec.kind.mode() == Mode::Replay
        && run.spec.queued_at + REQUEST_LASTS < at
        && (run.waits().is_none() || run.ready_at(&run.awaited()).is_some_and(|ready| ready + SAME_CLOSING < at))
        && known < Some(at);
    (is_new && windows.iter().all(was_open))
        .then(|| MissedOpening { at, why: shorten(&why(index, run, windows, now), 500) })
}

/// What still speaks against the run, besides the closing.
fn why(index: &Index, run: &MaintenanceRun, windows: &[Arc<Policy>], now: Time) -> String {
    let home = run.spec.target.home();
    let of_window = |policy: &Arc<Policy>| {
        let (pacing, window) = (index.windows.pacing(&policy.name), policy.name.clone());
        if pacing.halted(&policy.pace) || index.halts(policy, run) {
            return Some(WaitReason::Halted { window });
        }
        policy.gate_objection(Some(home)).map(|why| WaitReason::Gate { window, why })
    };
    let blocker = index.replay_blocker.map(WaitReason::CannotReplay);
    match blocker.or_else(|| hold_wait(run, now)).or_else(|| windows.iter().find_map(of_window)) {
        Some(reason) => reason.to_string(),
        None if run.progress().failures > 0 => run.progress().message.clone(),
        None => "its turn did not come".into(),
    }
}
