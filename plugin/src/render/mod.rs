//! Turns views into text. Nothing here does I/O or reads the clock.

mod bar;
pub mod calendar;
pub mod check;
pub mod doctor;
mod document;
pub mod fleet;
pub mod fsm;
pub mod history;
pub mod ics;
pub mod import;
pub mod overrides;
mod page;
pub mod release;
pub mod runs;
#[cfg(test)]
mod screens;
pub mod status;
mod table;
pub mod team;
mod unattended;
pub mod windows;

pub use document::{Format, document};
use maint_core::time::{Time, Zone, format_roughly};
pub use page::{Line, Page, Tone};

use crate::kubectl::Kubectl;

/// Who a page is for, and when.
#[derive(Clone, Debug)]
pub struct Reader {
    pub now: Time,
    /// None if the system does not name its zone.
    pub zone: Option<Zone>,
    pub width: usize,
    pub kubectl: Kubectl,
}

impl Reader {
    pub fn page(&self) -> Page {
        Page::new(self.width)
    }

    pub fn zone(&self) -> &Zone {
        static UTC: Zone = Zone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }

    /// `time` on the reader's clock, to the second.
    pub fn show(&self, time: Time) -> String {
        self.zone().show(time, self.now)
    }

    /// A message of the controller's, whose times are in UTC, with those on the reader's clock.
    pub fn localize(&self, message: &str) -> String {
        let word = |word: &str| {
            let stamp = word.trim_end_matches([' ', ':', ';', ',', '.', ')']);
            match stamp.parse::<Time>() {
                Ok(time) if stamp.ends_with('Z') => self.show(time) + &word[stamp.len()..],
                _ => word.to_owned(),
            }
        };
        message.split_inclusive(' ').map(word).collect()
    }

    /// `Fri 16:00 EST your time`, if the reader's clock differs from that of `zone`.
    pub fn translate(&self, time: Time, zone: &Zone) -> Option<String> {
        let own = self.zone.as_ref().filter(|own| own.local(time).offset() != zone.local(time).offset())?;
        Some(format!("{} {} your time", own.local(time).format("%a %H:%M"), own.abbreviation(time)))
    }

    /// `Fri 25 Dec 22:00 CET (in 3h12m), Fri 16:00 EST your time`.
    pub fn ahead(&self, time: Time, zone: &Zone) -> String {
        let own = self.translate(time, zone).map(|own| format!(", {own}"));
        zone.show_ahead(time, self.now) + &own.unwrap_or_default()
    }

    /// How long ago, in the largest unit that says enough: `45s`, `12m`, `3h12m`.
    pub fn age(&self, time: Time) -> String {
        let age = self.now - time;
        format_roughly(match age.num_minutes() {
            ..=0 => chrono::TimeDelta::seconds(age.num_seconds()),
            minutes => chrono::TimeDelta::minutes(minutes),
        })
    }
}
