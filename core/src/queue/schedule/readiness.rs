//! May this run start now? [`wait_reason`] decides that, and says why not.
//!
//! Of the runs that may start, the scheduler lets the first in each window go. Its attempt then asks
//! [`window_wait`] again for each window, under compare-and-swap, as it takes its slots, and [`is_open_for`] once
//! more just before the write.

use std::{fmt, sync::Arc};

use chrono::TimeDelta;

use super::{observation::first_ahead, pacing::observed_pacing};
pub(crate) use crate::index::naming::REQUEST_LASTS;
use crate::{
    api::{
        Awaited, MaintenanceOverride, MaintenanceRun, Mode,
        pacing::{Pacing, Wait},
    },
    index::{Entry, Index, ReplayBlocker, gates, links},
    machine::{RunState, WINDOW, WindowState},
    policy::Policy,
    queue::{intake::syncs::lent_slot, run_status::LONGEST_RETRY, schedule::observation::later_runs},
    text::printable,
    time::{Time, rfc3339},
};

/// How long a run waits for the successor that was announced to it. No request lasts that long.
pub(crate) const SUCCESSOR_COMES_WITHIN: TimeDelta = TimeDelta::seconds(30);
/// A run is not started so close to a closing that its write could land after it.
const LAST_MOMENT: TimeDelta = TimeDelta::milliseconds(500);
/// How many slots past `maxConcurrent` one namespace may have. Each takes room in the window's status.
const MOST_EXTRA_SLOTS: usize = 20;

/// Why a queued run does not start.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitReason {
    CannotReplay(ReplayBlocker),
    /// Its namespace or its windows have not been seen yet, or are gone and the run is about to end.
    NoWindow,
    BeingSuperseded {
        by: String,
    },
    /// By `kubectl maint run hold`.
    Held {
        why: String,
        until: Option<Time>,
    },
    /// By `apply --not-before`.
    NotBefore {
        at: Time,
    },
    /// By `apply --after`. `until` is known once that release has succeeded.
    After {
        release: String,
        until: Option<Time>,
    },
    Retry {
        at: Time,
    },
    Shut {
        window: String,
        state: WindowState,
    },
    Halted {
        window: String,
    },
    NoSlot {
        window: String,
    },
    Interval {
        window: String,
        until: Time,
    },
    Gate {
        window: String,
        why: String,
    },
    /// Another run of the same target goes first.
    Behind {
        run: String,
    },
    /// Nothing else speaks against it, but its author's request may still be in the API server.
    RequestInFlight {
        until: Time,
    },
}

/// Why a Queued run may not start now, or None if it may.
pub fn wait_reason(index: &Index, entry: &Entry, now: Time) -> Option<WaitReason> {
    let run = &entry.run;
    if let Some(blocker) = index.replay_blocker {
        return Some(WaitReason::CannotReplay(blocker));
    }
    if let Some(newer) = later_runs(index, entry).find(|newer| newer.state() == RunState::Queued) {
        return Some(WaitReason::BeingSuperseded { by: newer.name().to_owned() });
    }
    if run.starts_at_once() {
        let behind =
            || first_ahead(index, entry, now).map(|earlier| WaitReason::Behind { run: earlier.name().to_owned() });
        let in_flight = || request_in_flight(run, now).map(|until| WaitReason::RequestInFlight { until });
        return retry_at(run, now).map(|at| WaitReason::Retry { at }).or_else(behind).or_else(in_flight);
    }
    let Some(windows) = index.holders(entry).filter(|windows| !windows.is_empty()) else {
        return Some(WaitReason::NoWindow);
    };
    if let Some(successor) = &run.progress().successor {
        return Some(WaitReason::BeingSuperseded { by: successor.run.clone() });
    }
    let awaited =
        links::awaited(index, run, now).unwrap_or_else(|_| run.links().iter().map(Awaited::pending).collect());
    if let Some(reason) = hold_wait(run, now).or_else(|| planned_wait(run, &awaited, now)) {
        return Some(reason);
    }
    if let Some(at) = retry_at(run, now) {
        return Some(WaitReason::Retry { at });
    }
    if let Some(reason) = first_window_wait(index, run, &windows, now) {
        return Some(reason);
    }
    let overrides = index.overrides_for(run);
    let is_forced = windows.iter().all(|policy| honoured_override(&overrides, policy, now).is_some());
    if let Some(earlier) = first_ahead(index, entry, now).filter(|_| !is_forced) {
        return Some(WaitReason::Behind { run: earlier.name().to_owned() });
    }
    request_in_flight(run, now).map(|until| WaitReason::RequestInFlight { until })
}

/// A hold beats an override: whoever wants the run to start lifts the hold.
pub fn hold_wait(run: &MaintenanceRun, now: Time) -> Option<WaitReason> {
    run.hold(now).map(|hold| WaitReason::Held { why: printable(hold.why), until: hold.until })
}

/// What its author has told the run to wait for. That too beats an override.
pub fn planned_wait(run: &MaintenanceRun, awaited: &[Awaited], now: Time) -> Option<WaitReason> {
    let unmet = awaited.iter().filter(|one| one.ready_at.is_none_or(|at| now < at));
    let last = unmet.max_by_key(|one| (one.ready_at.is_none(), one.ready_at));
    let date = run.waits()?.not_before.filter(|at| now < *at).map(|at| WaitReason::NotBefore { at });
    last.map(|one| WaitReason::After { release: one.release.clone(), until: one.ready_at }).or(date)
}

/// What the first of `windows` to object has against `run`. Gates come last, and an override for the run passes them.
pub(crate) fn first_window_wait(
    index: &Index,
    run: &MaintenanceRun,
    windows: &[Arc<Policy>],
    now: Time,
) -> Option<WaitReason> {
    let overrides = index.overrides_for(run);
    let own_wait = windows.iter().find_map(|policy| {
        let mut pacing = observed_pacing(index.windows.get(&policy.name)?, policy, index, now);
        pacing.release(run.slot());
        lent_slot(index, run).inspect(|slot| pacing.release(slot));
        let home = run.spec.target.home();
        let no_slot = || {
            fill_their_share(index.runs.running_in(home), policy, &pacing)
                .then(|| WaitReason::NoSlot { window: policy.name.clone() })
        };
        window_wait(policy, &pacing, index.halts(policy, run), &overrides, now).or_else(no_slot)
    });
    own_wait.or_else(|| {
        gate_wait(windows, &overrides, now, |policy| {
            gates::objection(&index.gates, index.windows.cluster_version(), policy, run, now)
        })
    })
}

/// Whether `runs`, which are of one namespace, hold as many slots as one may have, even by overrides.
pub fn fill_their_share<'a>(runs: impl Iterator<Item = &'a MaintenanceRun>, policy: &Policy, pacing: &Pacing) -> bool {
    let share = policy.pace.max_concurrent + MOST_EXTRA_SLOTS;
    pacing.slots.len() >= share && runs.filter(|run| pacing.holds(run.slot())).count() >= share
}

/// The first `objection` of a gate, among the windows that do not honour one of the run's `overrides`.
pub fn gate_wait(
    windows: &[Arc<Policy>],
    overrides: &[Arc<MaintenanceOverride>],
    now: Time,
    objection: impl Fn(&Policy) -> Option<String>,
) -> Option<WaitReason> {
    let mut binding = windows.iter().filter(|policy| honoured_override(overrides, policy, now).is_none());
    binding.find_map(|policy| Some(WaitReason::Gate { why: objection(policy)?, window: policy.name.clone() }))
}

/// What one window has against starting a run. `is_halted` says that it has halted one of the run's namespaces.
/// `overrides` are those that name the run. One that the window honours beats everything here.
pub fn window_wait(
    policy: &Policy,
    pacing: &Pacing,
    is_halted: bool,
    overrides: &[Arc<MaintenanceOverride>],
    now: Time,
) -> Option<WaitReason> {
    if honoured_override(overrides, policy, now).is_some() {
        return None;
    }
    let window = || policy.name.clone();
    let state = WINDOW.decide(&policy.facts(&Pacing::default(), false, now)).state;
    if !state.is_open() {
        return Some(WaitReason::Shut { window: window(), state });
    }
    let soon = now + LAST_MOMENT;
    if soon >= policy.outlook(now).steady_until && !policy.schedule().is_some_and(|times| times.admits(soon)) {
        return Some(WaitReason::Shut { window: window(), state: WindowState::Closing });
    }
    Some(match if is_halted { Wait::Halted } else { pacing.wait(&policy.pace, now)? } {
        Wait::Halted => WaitReason::Halted { window: window() },
        Wait::Slot | Wait::Edited => WaitReason::NoSlot { window: window() },
        Wait::Interval(until) => WaitReason::Interval { window: window(), until },
    })
}

/// Whether a run that has its slots may be written at this instant.
pub fn is_open_for(windows: &[Arc<Policy>], overrides: &[Arc<MaintenanceOverride>], now: Time) -> bool {
    windows.iter().all(|policy| policy.outlook(now).admits() || honoured_override(overrides, policy, now).is_some())
}

/// Whether any of `windows` honours an override for `run` now.
pub(crate) fn is_overridden(index: &Index, run: &MaintenanceRun, windows: &[Arc<Policy>], now: Time) -> bool {
    let overrides = index.overrides_for(run);
    windows.iter().any(|policy| honoured_override(&overrides, policy, now).is_some())
}

/// The first of `overrides` that counts in this window now.
pub fn honoured_override<'a>(
    overrides: &'a [Arc<MaintenanceOverride>],
    policy: &Policy,
    now: Time,
) -> Option<&'a Arc<MaintenanceOverride>> {
    overrides.iter().find(|found| policy.honours(found, now))
}

/// When the run's next try is due, if that is still to come. A time too far ahead was set by a clock that has jumped.
pub(crate) fn retry_at(run: &MaintenanceRun, now: Time) -> Option<Time> {
    run.progress().retry_at.filter(|at| now < *at && *at <= now + LONGEST_RETRY)
}

/// Until when the target had better be left alone. If it is written while the denied request is still in the API
/// server, that request is tried again; a replace then ends in a conflict, which hides our denial.
pub(crate) fn request_in_flight(run: &MaintenanceRun, now: Time) -> Option<Time> {
    let is_replace = run.spec.steps.last().is_some_and(|step| step.is_replace());
    let may_be = run.spec.kind.mode() != Mode::Direct && (run.status.is_none() || is_replace);
    Some(run.spec.requested_at + REQUEST_LASTS).filter(|until| may_be && now < *until)
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CannotReplay(blocker) => write!(f, "{blocker}"),
            Self::NoWindow => f.write_str("its windows are not known yet"),
            Self::BeingSuperseded { by } => write!(f, "run {by} is about to supersede it"),
            Self::Held { why, until } => {
                let until = until.map_or("it is let go".to_owned(), rfc3339);
                write!(f, "it is on hold until {until}{}{why}", if why.is_empty() { "" } else { ": " })
            }
            Self::NotBefore { at } => write!(f, "it does not start before {}", rfc3339(*at)),
            Self::After { release, until: None } => write!(f, "it waits for release {release} to succeed"),
            Self::After { release, until: Some(at) } => {
                write!(f, "release {release} has succeeded, and soaks until {}", rfc3339(*at))
            }
            Self::Gate { window, why } => write!(f, "a gate of window {window} holds it: {why}"),
            Self::Retry { at } => write!(f, "it is tried again at {}", rfc3339(*at)),
            Self::Shut { window, state } => write!(f, "window {window} is {state}"),
            Self::Halted { window } => write!(f, "window {window} is Halted"),
            Self::NoSlot { window } => write!(f, "window {window} has no free slot"),
            Self::Interval { window, until } => write!(f, "window {window} starts no run before {}", rfc3339(*until)),
            Self::Behind { run } => write!(f, "run {run} of the same target goes first"),
            Self::RequestInFlight { .. } => f.write_str("the request that queued it may not have been answered yet"),
        }
    }
}
