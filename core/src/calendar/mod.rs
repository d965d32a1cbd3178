//! Turns an iCalendar file (RFC 5545) into freezes.
//!
//! | step | file |
//! | --- | --- |
//! | lines into components | `document.rs` |
//! | dates, times and durations | `values.rs` |
//! | a TZID into offsets | `zones.rs` |
//! | a rule into local start times | `recurrence.rs` |
//! | events, with their exceptions, into intervals | `events.rs` |
//! | intervals into a window's `spec.freezes` | `freezes.rs` |

mod document;
mod events;
mod freezes;
mod recurrence;
mod values;
mod zones;

use document::Component;
pub use freezes::{FREEZE_SUMMARY, Freeze, OPENING_SUMMARY, UID_SUFFIX};

use crate::{
    api::{Span, WindowSpec},
    names::MAX_SPANS,
    schedule::Interval,
    text::{printable, shorten},
    time::Zone,
};

/// The most freezes of one calendar. A window keeps some room for the freeze of an incident.
const MOST_FREEZES: usize = MAX_SPANS - 10;

/// Why a calendar cannot be imported. It names the line or the event.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ImportError(String);

/// A file that has been read. Its events are not looked at yet.
#[derive(Debug)]
pub struct Calendar {
    /// Each `VCALENDAR`. Most files have one.
    parts: Vec<Component>,
}

/// What a calendar holds in a range.
#[derive(Debug, Default)]
pub struct Import {
    /// In order of time. One that reaches into the range is whole.
    pub freezes: Vec<Freeze>,
    /// Accounts for every entry that gives no freeze.
    pub left_out: Vec<String>,
}

impl Calendar {
    pub fn parse(text: &str) -> Result<Self, ImportError> {
        Ok(Self { parts: document::parse(text)? })
    }

    /// `bytes` of a file in UTF-8, made ready to be decoded. Some programs fold a line inside a letter.
    pub fn mend_folds(bytes: &[u8]) -> Vec<u8> {
        document::mend_folds(bytes)
    }

    /// The name that the calendar gives itself.
    pub fn name(&self) -> Option<String> {
        let part = self.parts.first()?;
        let name = part.value("X-WR-CALNAME").or(part.value("NAME")).filter(|name| !name.is_empty())?;
        Some(shorten(&printable(name), 100))
    }

    /// The freezes that reach into `range`, if there are at most `room`. Whole days are in `zone`, and so are
    /// floating times unless the calendar names a zone of its own.
    pub fn import(&self, zone: &Zone, range: Interval, room: usize) -> Result<Import, ImportError> {
        let found = events::occurrences(&self.parts, zone, range)?;
        Ok(Import { freezes: freezes::merge(found.occurrences, room)?, left_out: found.left_out })
    }

    /// Replaces what the calendar `name` has brought to `spec` with its freezes in `range`. Gives what was left out.
    pub fn update(
        &self,
        spec: &mut WindowSpec,
        name: &str,
        zone: &Zone,
        range: Interval,
    ) -> Result<Vec<String>, ImportError> {
        let others = spec.schedule.len() + spec.freezes.iter().filter(|span| !span.is_from(name)).count();
        let Import { freezes, left_out } =
            self.import(zone, range, MAX_SPANS.saturating_sub(others).min(MOST_FREEZES))?;
        let mut wanted: Vec<Span> = freezes.iter().map(|freeze| freeze.span(zone, name)).collect();
        spec.freezes.retain(|span| !span.is_from(name) || wanted.contains(span));
        wanted.retain(|span| !spec.freezes.contains(span));
        spec.freezes.extend(wanted);
        Ok(left_out)
    }
}

/// A piece of the file, for an error.
fn quote(text: &str) -> String {
    format!("{:?}", shorten(text, 80))
}

impl Span {
    /// Whether the import of the calendar `name` has brought this freeze.
    pub fn is_from(&self, name: &str) -> bool {
        self.calendar.as_ref().is_some_and(|own| own.to_lowercase() == name.to_lowercase())
    }
}
