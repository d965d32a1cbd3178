//! Sets of time, as sorted intervals that neither touch nor overlap.

use crate::time::Time;

/// From `start`, included, to `stop`, excluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interval {
    pub start: Time,
    pub stop: Time,
}

impl Interval {
    pub fn new(start: Time, stop: Time) -> Self {
        Self { start, stop }
    }

    pub fn contains(&self, time: Time) -> bool {
        self.start <= time && time < self.stop
    }

    pub(crate) fn clip(self, range: Self) -> Option<Self> {
        Some(Self::new(self.start.max(range.start), self.stop.min(range.stop))).filter(|part| part.start < part.stop)
    }
}

/// Joins whatever touches or overlaps.
pub(crate) fn union(mut intervals: Vec<Interval>) -> Vec<Interval> {
    intervals.sort();
    intervals.dedup_by(|next, kept| {
        let joins = next.start <= kept.stop;
        if joins {
            kept.stop = kept.stop.max(next.stop);
        }
        joins
    });
    intervals
}

pub(crate) fn intersection(mut a: &[Interval], mut b: &[Interval]) -> Vec<Interval> {
    let mut both = Vec::new();
    while let (Some(x), Some(y)) = (a.first(), b.first()) {
        both.extend(x.clip(*y));
        if x.stop <= y.stop { a = &a[1..] } else { b = &b[1..] }
    }
    both
}

/// The parts of `range` that no interval covers.
pub(crate) fn gaps(intervals: &[Interval], range: Interval) -> Vec<Interval> {
    let starts = [range.start].into_iter().chain(intervals.iter().map(|interval| interval.stop));
    let stops = intervals.iter().map(|interval| interval.start).chain([range.stop]);
    starts.zip(stops).filter_map(|(start, stop)| Interval::new(start, stop).clip(range)).collect()
}
