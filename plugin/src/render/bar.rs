//! A day as a row of cells.

use chrono::{NaiveDateTime, TimeDelta, Timelike};
use maint_core::{
    schedule::{Interval, Schedule},
    time::{Time, Zone},
};

use super::{Line, Tone};

const OPEN: (Tone, &str) = (Tone::Good, "█");
const PARTLY_OPEN: (Tone, &str) = (Tone::Good, "▄");
const FROZEN: (Tone, &str) = (Tone::Cold, "*");
const CLOSED: (Tone, &str) = (Tone::Faint, "·");
/// An hour that the clocks skip, or that is outside the range asked for.
const NO_TIME: (Tone, &str) = (Tone::Plain, " ");

/// Twenty-four hours on the wall clock, from a full hour on.
pub struct Bar<'a> {
    pub zone: &'a Zone,
    pub start: NaiveDateTime,
    pub cells_per_hour: usize,
}

impl Bar<'_> {
    /// As many cells as fit in `room` columns.
    pub fn resolution(room: usize) -> usize {
        match room {
            ..48 => 1,
            48..72 | 1000.. => 2,
            _ => 3,
        }
    }

    fn intervals(&self) -> impl Iterator<Item = Interval> {
        let edge =
            |cell: usize| self.zone.resolve(self.start + TimeDelta::minutes((cell * 60 / self.cells_per_hour) as i64));
        (0..24 * self.cells_per_hour).map(move |cell| Interval::new(edge(cell), edge(cell + 1)))
    }

    pub fn range(&self) -> Interval {
        Interval::new(self.zone.resolve(self.start), self.zone.resolve(self.start + TimeDelta::days(1)))
    }

    /// The cells that lie in `shown`.
    pub fn cells(&self, schedule: &Schedule, shown: Interval) -> Line {
        let (open, frozen) = (schedule.openings(self.range()), schedule.frozen(self.range()));
        let look = |cell: Interval| {
            let meets = |other: &Interval| other.start < cell.stop && cell.start < other.stop;
            match open.iter().find(|opening| meets(opening)) {
                _ if cell.start == cell.stop || !meets(&shown) => NO_TIME,
                Some(opening) if opening.start <= cell.start && cell.stop <= opening.stop => OPEN,
                Some(_) => PARTLY_OPEN,
                None if frozen.iter().any(meets) => FROZEN,
                None => CLOSED,
            }
        };
        self.intervals().map(look).fold(Line::default(), |line, (tone, glyph)| line.then(tone, glyph))
    }

    /// Every third hour, above its first cell.
    pub fn axis(&self) -> Line {
        let label = |step: u32| {
            format!("{:<1$}", format!("{:02}", (self.start.hour() + step * 3) % 24), 3 * self.cells_per_hour)
        };
        Line::new(Tone::Faint, (0..8).map(label).collect::<String>())
    }

    /// A mark under the cell that holds `now`, if one does.
    pub fn marker(&self, now: Time) -> Option<Line> {
        let cell = self.intervals().position(|cell| cell.contains(now))?;
        Some(Line::spaces(cell).then(Tone::Strong, "▲ now"))
    }
}

pub fn legend() -> Line {
    let entries = [(OPEN, "open"), (PARTLY_OPEN, "partly open"), (FROZEN, "frozen"), (CLOSED, "closed")];
    entries.into_iter().fold(Line::default(), |line, ((tone, glyph), meaning)| {
        line.then(tone, glyph).then(Tone::Plain, format!(" {meaning}   "))
    })
}
