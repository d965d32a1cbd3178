//! Openings and freezes over a range of time.

use maint_core::{
    schedule::{Interval, Schedule},
    time::{Time, rfc3339},
};
use serde::Serialize;

use super::Window;

pub struct Calendar<'a> {
    pub sheets: Vec<Sheet<'a>>,
}

/// One window's part of the calendar. Everything is clipped to `range`.
pub struct Sheet<'a> {
    pub window: &'a Window,
    pub schedule: &'a Schedule,
    pub range: Interval,
    pub openings: Vec<Interval>,
    pub freezes: Vec<(Interval, Option<&'a str>)>,
}

#[derive(Serialize)]
struct Record<'a> {
    openings: Vec<Entry<'a>>,
    freezes: Vec<FreezeEntry<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Entry<'a> {
    window: &'a str,
    start: String,
    stop: String,
}

#[derive(Serialize)]
struct FreezeEntry<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
    reason: Option<&'a str>,
}

impl<'a> Sheet<'a> {
    /// None if the window is invalid.
    pub fn new(window: &'a Window, range: Interval) -> Option<Self> {
        let schedule = window.policy.schedule()?;
        let mut freezes: Vec<_> = schedule.each_freeze(range).map(|(_, interval, reason)| (interval, reason)).collect();
        freezes.sort();
        freezes.dedup();
        Some(Self { window, schedule, range, openings: schedule.openings(range), freezes })
    }

    /// When one of `openings` really began, which is the same whatever the range. None if it has always been open.
    pub fn opening_began(&self, opening: &Interval) -> Option<Time> {
        if opening.start > self.range.start { Some(opening.start) } else { self.schedule.opening_start(opening.start) }
    }

    /// The same for one of `freezes`.
    pub fn freeze_began(&self, freeze: &Interval, reason: Option<&str>) -> Option<Time> {
        if freeze.start > self.range.start {
            return Some(freeze.start);
        }
        let mut all = self.schedule.each_freeze(self.range);
        let (index, ..) = all.find(|(_, interval, why)| interval == freeze && *why == reason)?;
        self.schedule.freeze_start(index, freeze.start)
    }

    fn entry(&self, interval: &Interval) -> Entry<'a> {
        Entry { window: self.window.name(), start: rfc3339(interval.start), stop: rfc3339(interval.stop) }
    }
}

impl Calendar<'_> {
    /// In order of time.
    pub fn record(&self) -> impl Serialize {
        let mut record = Record { openings: Vec::new(), freezes: Vec::new() };
        for sheet in &self.sheets {
            record.openings.extend(sheet.openings.iter().map(|opening| sheet.entry(opening)));
            let freezes = sheet.freezes.iter();
            record
                .freezes
                .extend(freezes.map(|(freeze, reason)| FreezeEntry { entry: sheet.entry(freeze), reason: *reason }));
        }
        record.openings.sort_by(|a, b| (&a.start, a.window).cmp(&(&b.start, b.window)));
        record.freezes.sort_by(|a, b| (&a.entry.start, a.entry.window).cmp(&(&b.entry.start, b.entry.window)));
        record
    }
}
