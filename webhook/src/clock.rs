//! The time, by the API server's clock.
//!
//! Replicas must agree on when a window opens and how long ago a run started, also if one node's clock is off. Every
//! answer of the API server has a `Date`, which bounds the difference. A clock within those bounds is left alone.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering},
    },
    time::Instant,
};

use chrono::{SubsecRound, TimeDelta, Utc};
use maint_core::time::Time;
use parking_lot::Mutex;

/// A correction is refined until it is known to within this.
const PRECISION: TimeDelta = TimeDelta::milliseconds(100);
/// The wall clock has been set if it moves by more than this against the steady one.
const JUMP: TimeDelta = TimeDelta::seconds(1);

/// How far the API server's clock and the wall clock were ahead of the steady one at the last sample.
static SERVER_MICROSECONDS: AtomicI64 = AtomicI64::new(0);
static WALL_MICROSECONDS: AtomicI64 = AtomicI64::new(0);
static BOUNDS: Mutex<Bounds> = Mutex::new(Bounds::UNKNOWN);

/// The wall clock as it was at the start, and the time that has passed since. Setting the clock does not move it.
pub fn steady() -> Time {
    static START: LazyLock<(Instant, Time)> = LazyLock::new(|| (Instant::now(), Utc::now()));
    START.1 + START.0.elapsed()
}

fn ahead(clock: &AtomicI64) -> TimeDelta {
    TimeDelta::microseconds(clock.load(Ordering::Relaxed))
}

/// The only reading of the time. It is cut to what survives being stored.
pub fn now() -> Time {
    (steady() + ahead(&SERVER_MICROSECONDS)).trunc_subsecs(6)
}

/// How far the API server's clock is taken to be ahead of this node's.
pub fn offset() -> TimeDelta {
    ahead(&SERVER_MICROSECONDS) - ahead(&WALL_MICROSECONDS)
}

/// Whether the wall clock has jumped since the last sample. Either it was set, or the machine was suspended and the
/// steady clock is behind, and only the API server can tell which.
pub fn has_jumped() -> bool {
    (Utc::now() - steady() - ahead(&WALL_MICROSECONDS)).abs() > JUMP
}

/// Takes in the `Date` of an answer to a request that was `sent` by the steady clock, and has just been answered.
pub fn observe(date: Time, sent: Time) {
    let mut bounds = BOUNDS.lock();
    *bounds = bounds.with_sample(date, sent, steady());
    let wall = Utc::now() - steady();
    for (clock, ahead) in [(&SERVER_MICROSECONDS, bounds.nearest_to(wall)), (&WALL_MICROSECONDS, wall)] {
        clock.store(ahead.num_microseconds().unwrap_or(0), Ordering::Relaxed);
    }
}

/// Whether this node's clock is off, by an amount that more samples would tell better.
pub fn needs_samples() -> bool {
    let bounds = *BOUNDS.lock();
    has_jumped() || (!offset().is_zero() && bounds.most - bounds.least > PRECISION)
}

/// What the API server's clock can be ahead of the steady one by.
#[derive(Clone, Copy, Debug)]
struct Bounds {
    least: TimeDelta,
    most: TimeDelta,
}

impl Bounds {
    const UNKNOWN: Self = Self { least: TimeDelta::MIN, most: TimeDelta::MAX };

    /// A `Date` is cut to the second. A sample that contradicts the earlier ones means that a clock has been set.
    fn with_sample(self, date: Time, sent: Time, answered: Time) -> Self {
        let sample = Self { least: date - answered, most: date + TimeDelta::seconds(1) - sent };
        let both = Self { least: self.least.max(sample.least), most: self.most.min(sample.most) };
        [both, sample].into_iter().find(|bounds| bounds.least <= bounds.most).unwrap_or(self)
    }

    fn nearest_to(self, wall: TimeDelta) -> TimeDelta {
        wall.clamp(self.least, self.most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_samples(mut bounds: Bounds, true_offset_ms: i64) -> Bounds {
        for sent in (0..30).map(|n| Time::default() + TimeDelta::days(1) + TimeDelta::milliseconds(n * 37)) {
            let date = (sent + TimeDelta::milliseconds(1 + true_offset_ms)).trunc_subsecs(0);
            bounds = bounds.with_sample(date, sent, sent + TimeDelta::milliseconds(2));
        }
        bounds
    }

    #[test]
    fn a_right_clock_is_left_alone_and_a_wrong_one_is_corrected_also_after_a_jump() {
        let mut bounds = Bounds::UNKNOWN;
        for true_offset in [0, 5000, -5300, 0] {
            bounds = after_samples(bounds, true_offset);
            let error = (bounds.nearest_to(TimeDelta::zero()).num_milliseconds() - true_offset).abs();
            assert!(error <= if true_offset == 0 { 0 } else { 40 }, "{bounds:?} for {true_offset}");
        }
    }
}
