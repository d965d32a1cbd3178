//! What a TZID stands for. Our own zone data comes first, since a file's may be years old.

use std::{collections::HashMap, rc::Rc};

use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use strum::IntoEnumIterator;
use windows_timezones::WindowsTimezone;

use super::{
    document::Component,
    quote,
    recurrence::{Budget, Rule},
    values::{Stamp, parse_offset},
};
use crate::time::{Time, Zone};

/// Turns local times into instants.
#[derive(Clone, Debug, PartialEq)]
pub enum Clock {
    Known(Zone),
    /// A zone that only the file defines, such as Outlook's "Customized Time Zone". In order, and never empty.
    Defined(Rc<[Change]>),
}

/// A change of the clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    /// The first local time that is read with `after`. A skipped or repeated one is read with `before`.
    from: NaiveDateTime,
    before: TimeDelta,
    after: TimeDelta,
}

impl Clock {
    /// A time that the clocks skip is read with the offset before the change, and a repeated one is the first.
    pub fn resolve(&self, local: NaiveDateTime) -> Time {
        let offset = match self {
            Self::Known(zone) => {
                let time = zone.resolve(local);
                if zone.local(time).naive_local() == local {
                    return time;
                }
                let before = zone.local(time - TimeDelta::seconds(1));
                before.naive_local() - before.naive_utc()
            }
            Self::Defined(changes) => match changes.partition_point(|change| change.from <= local) {
                0 => changes[0].before,
                passed => changes[passed - 1].after,
            },
        };
        (local - offset).and_utc()
    }
}

/// The zones of one calendar.
pub struct Zones<'a> {
    /// By the TZID in lower case, as is `resolved`.
    definitions: HashMap<String, &'a Component>,
    resolved: HashMap<String, Clock>,
    /// How far a definition's rules are followed.
    horizon: NaiveDateTime,
}

impl<'a> Zones<'a> {
    pub fn new(calendar: &'a Component, horizon: NaiveDateTime) -> Self {
        let zones = calendar.children.iter().filter(|child| child.name == "VTIMEZONE");
        let definitions = zones.filter_map(|zone| Some((zone.value("TZID")?.to_lowercase(), zone))).collect();
        Self { definitions, resolved: HashMap::new(), horizon }
    }

    pub fn clock(&mut self, id: &str, budget: &mut Budget) -> Result<Clock, String> {
        let key = id.to_lowercase();
        if let Some(clock) = self.resolved.get(&key) {
            return Ok(clock.clone());
        }
        let clock = match (known(id), self.definitions.get(&key)) {
            (Some(zone), _) => Clock::Known(zone),
            (None, Some(definition)) => Clock::Defined(
                changes(definition, self.horizon, budget).map_err(|why| format!("time zone {}: {why}", quote(id)))?,
            ),
            (None, None) => {
                let id = quote(id);
                return Err(format!("the time zone {id} is no IANA or Windows name, and the file does not define it"));
            }
        };
        Ok(self.resolved.entry(key).or_insert(clock).clone())
    }
}

fn known(id: &str) -> Option<Zone> {
    let is_it =
        |zone: &WindowsTimezone| [zone.name(), zone.description()].iter().any(|name| name.eq_ignore_ascii_case(id));
    // Mozilla and others put a path before the name: /mozilla.org/20050126_1/Europe/Berlin.
    let tails = id.rmatch_indices('/').filter(|_| id.starts_with('/')).take(3).map(|(at, _)| &id[at + 1..]);
    Zone::named(id)
        .or_else(|| Zone::named(WindowsTimezone::iter().find(is_it)?.tzdb_id()))
        .or_else(|| tails.filter_map(Zone::named).last())
}

fn changes(definition: &Component, horizon: NaiveDateTime, budget: &mut Budget) -> Result<Rc<[Change]>, String> {
    // Outlook's rules begin in 1601.
    let earliest = Stamp::Date(NaiveDate::default()).clock() - TimeDelta::days(366);
    let mut changes = Vec::new();
    for period in &definition.children {
        period.fault.as_ref().map_or(Ok(()), |fault| Err(fault.to_string()))?;
        let required = |name| period.value(name).ok_or_else(|| format!("it has no {name}"));
        let before = parse_offset(required("TZOFFSETFROM")?)?;
        let after = parse_offset(required("TZOFFSETTO")?)?;
        let first = Stamp::parse(required("DTSTART")?)?.clock();
        let mut onsets = vec![first];
        for property in period.all("RRULE") {
            let rule = Rule::parse(&property.value)?;
            let last = match rule.until {
                Some(Stamp::Utc(until)) => until + before,
                until => until.map_or(horizon, Stamp::clock),
            };
            onsets.extend(rule.starts(first, earliest..=last.min(horizon), budget)?);
        }
        for date in period.all("RDATE").flat_map(|property| property.value.split(',')) {
            onsets.push(Stamp::parse(date)?.clock());
        }
        let gap = (after - before).max(TimeDelta::zero());
        changes.extend(onsets.into_iter().map(|onset| Change { from: onset + gap, before, after }));
    }
    if changes.is_empty() {
        return Err("it has no STANDARD or DAYLIGHT part".into());
    }
    changes.sort();
    Ok(changes.into())
}
