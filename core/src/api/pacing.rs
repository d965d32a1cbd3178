//! A window's record of starts, slots and failures, and the rule for when another run may start.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::time::Time;

/// How long a reservation waits for its write: the longest that another webhook can hold a request.
pub const RESERVATION_LAPSES: TimeDelta = TimeDelta::seconds(30);

/// The limits that a window puts on runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub min_interval: TimeDelta,
    pub max_concurrent: usize,
    pub run_timeout: TimeDelta,
    pub halt_on_failure: bool,
    pub expire_after: TimeDelta,
    pub direct_changes: bool,
}

/// A window's memory. It outlives runs, so deleting one resets nothing.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pacing {
    /// When the latest change was known to be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_start: Option<Time>,
    /// One for each change in progress.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
    /// The failed rollout that halts the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Whether a rollback has failed, which halts the queue whatever onFailure says.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rollback_failed: bool,
    /// Halts of namespaces that an earlier version has left here. The controller moves them to MaintenanceRecords.
    #[serde(rename = "halts", skip_serializing_if = "Vec::is_empty")]
    pub(super) earlier_halts: Vec<Failure>,
    /// How long the latest rollouts have taken, for the forecast.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout_seconds: Option<u32>,
}

/// A place among the `maxConcurrent` changes in progress.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// The run's UID, or the id of a direct change's reservation.
    pub id: String,
    /// When the slot was taken.
    pub since: Time,
    /// Whether the change is known to be written.
    #[serde(default)]
    pub started: bool,
    /// The digest of a direct change, so that a retried request finds its own reservation. For a run, the
    /// resourceVersion at which its attempt was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
    /// True if no run follows the change, so that the slot simply runs out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unfollowed: bool,
}

/// A failed rollout.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// The run's UID. A window whose annotation kubemaint.dev/resume says this is no longer halted by it.
    pub id: String,
    /// The run, as namespace/name. Empty if etcd has been restored, which takes runs back that may have shipped.
    pub run: String,
    /// When it failed.
    pub at: Time,
}

impl Failure {
    pub(crate) fn of_restore(at: Time) -> Self {
        Self { id: format!("restore-{}", at.timestamp()), run: String::new(), at }
    }

    pub fn is_restore(&self) -> bool {
        self.run.is_empty()
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_restore() { f.write_str("the restore of etcd") } else { write!(f, "the failure of {}", self.run) }
    }
}

/// Why no run may start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Halted,
    Slot,
    Interval(Time),
    /// The window has been edited or replaced since it was read.
    Edited,
}

impl Pacing {
    /// When `minInterval` will have passed, if it has not.
    pub fn cooling_until(&self, pace: &Pace, now: Time) -> Option<Time> {
        let end = self.last_start? + pace.min_interval;
        (now < end && !pace.min_interval.is_zero()).then_some(end)
    }

    pub fn halted(&self, pace: &Pace) -> bool {
        self.failure
            .as_ref()
            .is_some_and(|failure| pace.halt_on_failure || self.rollback_failed || failure.is_restore())
    }

    /// What keeps one more change from starting. A write that is still on its way holds the next one back,
    /// because the interval counts from when it lands.
    pub fn wait(&self, pace: &Pace, now: Time) -> Option<Wait> {
        if self.halted(pace) { Some(Wait::Halted) } else { self.wait_direct(pace, now) }
    }

    /// What keeps a direct change out. A halt stops the queue, not the people who come to mend it.
    pub fn wait_direct(&self, pace: &Pace, now: Time) -> Option<Wait> {
        let landing = !pace.min_interval.is_zero() && self.slots.iter().any(|slot| !slot.started);
        if self.slots.len() >= pace.max_concurrent || landing {
            Some(Wait::Slot)
        } else {
            self.cooling_until(pace, now).map(Wait::Interval)
        }
    }

    pub fn usual_rollout(&self) -> Option<TimeDelta> {
        self.rollout_seconds.map(|seconds| TimeDelta::seconds(seconds.into()))
    }

    /// The latest rollout counts for a quarter.
    pub fn note_rollout(&mut self, took: TimeDelta) {
        let usual = self.usual_rollout().map_or(took, |usual| (usual * 3 + took) / 4);
        let rounded = (usual + TimeDelta::milliseconds(500)).num_seconds();
        self.rollout_seconds = u32::try_from(rounded).ok().filter(|seconds| *seconds > 0);
    }

    pub fn holds(&self, id: &str) -> bool {
        self.slots.iter().any(|slot| slot.id == id)
    }

    /// The reservation that was made for the direct change with this digest.
    pub fn reserved_for(&self, change: &str) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.change.as_deref() == Some(change) && (!slot.started || slot.unfollowed))
    }

    /// Notes that the change in slot `id` was written no later than `at`.
    pub fn start(&mut self, id: &str, at: Time) {
        if let Some(slot) = self.slots.iter_mut().find(|slot| slot.id == id && !slot.started) {
            slot.started = true;
            self.last_start = self.last_start.max(Some(at));
        }
    }

    /// Frees a slot. One whose change was never written leaves no trace.
    pub fn release(&mut self, id: &str) {
        self.slots.retain(|slot| slot.id != id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACE: Pace = Pace {
        min_interval: TimeDelta::seconds(60),
        max_concurrent: 2,
        run_timeout: TimeDelta::seconds(600),
        halt_on_failure: true,
        expire_after: TimeDelta::days(14),
        direct_changes: true,
    };

    fn at(seconds: i64) -> Time {
        Time::default() + TimeDelta::seconds(seconds)
    }

    fn take(pacing: &mut Pacing, id: &str) {
        pacing.slots.push(Slot { id: id.into(), since: at(0), started: false, change: None, unfollowed: false });
    }

    #[test]
    fn the_interval_counts_from_the_write_and_not_from_the_reservation() {
        let mut pacing = Pacing::default();
        take(&mut pacing, "a");
        assert_eq!(pacing.wait(&PACE, at(100)), Some(Wait::Slot));
        pacing.start("a", at(100));
        assert_eq!(pacing.wait(&PACE, at(159)), Some(Wait::Interval(at(160))));
        assert_eq!(pacing.wait(&PACE, at(160)), None);
        take(&mut pacing, "b");
        pacing.start("b", at(160));
        assert_eq!(pacing.wait(&PACE, at(999)), Some(Wait::Slot));
    }

    #[test]
    fn a_lapsed_reservation_leaves_no_trace() {
        let mut pacing = Pacing::default();
        take(&mut pacing, "a");
        pacing.release("a");
        assert_eq!(pacing, Pacing::default());
    }

    #[test]
    fn a_halt_stops_runs_but_not_direct_changes() {
        let failure = Some(Failure { id: "a".into(), run: "shop/web-1".into(), at: at(0) });
        let pacing = Pacing { failure, ..Pacing::default() };
        assert_eq!(pacing.wait(&PACE, at(1)), Some(Wait::Halted));
        assert_eq!(pacing.wait_direct(&PACE, at(1)), None);
    }
}
