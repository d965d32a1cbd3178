//! Occurrences as freezes.

use std::{collections::BTreeMap, rc::Rc};

use chrono::{NaiveTime, TimeDelta};

use super::{ImportError, document::Component};
use crate::{
    api::Span,
    schedule::Interval,
    text::{printable, shorten},
    time::{Moment, Time, Zone},
};

/// How `calendar -o ics` ends a UID, and how it begins the summaries of openings and of freezes.
pub const UID_SUFFIX: &str = "@kubemaint.dev";
pub const OPENING_SUMMARY: &str = "Maintenance window ";
pub const FREEZE_SUMMARY: &str = "Freeze of ";
const LONGEST_REASON: usize = 200;
/// The years that a span may name, less a few days for any zone, in seconds since 1970.
const STORABLE: std::ops::RangeInclusive<i64> = 172_800..=221_845_392_000;

/// One time at which one event takes place.
#[derive(Clone)]
pub struct Occurrence {
    pub interval: Interval,
    /// The event, for an error.
    pub title: Rc<str>,
    pub reason: Option<Rc<str>>,
    pub is_all_day: bool,
    /// Whether it is a freeze that we exported, and so stays one of its own.
    pub is_exported: bool,
}

/// One or more events that touch or overlap.
#[derive(Clone, Debug, PartialEq)]
pub struct Freeze {
    pub interval: Interval,
    /// Their summaries.
    pub reason: Option<String>,
    is_all_day: bool,
}

/// The rest of the summary, if `event` is one of ours and its summary begins with `start`.
fn exported<'a>(event: &'a Component, start: &str) -> Option<&'a str> {
    let has = |text: Option<&str>, part: &str| text.is_some_and(|text| text.eq_ignore_ascii_case(part));
    let (uid, summary) = event.value("UID").zip(event.value("SUMMARY"))?;
    let is_ours = has(uid.get(uid.len().checked_sub(UID_SUFFIX.len())?..), UID_SUFFIX);
    summary.get(start.len()..).filter(|_| is_ours && has(summary.get(..start.len()), start))
}

pub fn is_exported_opening(event: &Component) -> bool {
    exported(event, OPENING_SUMMARY).is_some()
}

impl Occurrence {
    /// With no interval yet.
    pub fn of(event: &Component, title: Rc<str>, is_all_day: bool) -> Self {
        let own = exported(event, FREEZE_SUMMARY);
        let reason = own.map_or(event.value("SUMMARY"), |rest| Some(rest.split_once(": ")?.1));
        let reason = reason.filter(|text| !text.is_empty()).map(|text| printable(&shorten(text, 1024)).into());
        let interval = Interval::new(Time::default(), Time::default());
        Self { interval, title, reason, is_all_day, is_exported: own.is_some() }
    }
}

/// Joins what touches or overlaps, if that leaves at most `room` freezes.
pub fn merge(mut occurrences: Vec<Occurrence>, room: usize) -> Result<Vec<Freeze>, ImportError> {
    occurrences.sort_by(|a, b| (a.is_exported, a.interval, &a.reason).cmp(&(b.is_exported, b.interval, &b.reason)));
    let mut groups: Vec<(Interval, Vec<Occurrence>)> = Vec::new();
    for next in occurrences {
        let joins = |(interval, members): &&mut (Interval, Vec<Occurrence>)| {
            let is_repeat = || members[0].is_exported && *interval == next.interval && members[0].reason == next.reason;
            if next.is_exported { is_repeat() } else { next.interval.start <= interval.stop }
        };
        match groups.last_mut().filter(joins) {
            Some((interval, members)) => {
                interval.stop = interval.stop.max(next.interval.stop);
                members.push(next);
            }
            None => groups.push((next.interval, vec![next])),
        }
    }
    if groups.len() > room {
        return Err(too_many(&groups, room));
    }
    let mut freezes: Vec<Freeze> = groups.iter().map(|(interval, members)| Freeze::of(*interval, members)).collect();
    freezes.sort_by_key(|freeze| freeze.interval);
    Ok(freezes)
}

fn too_many(groups: &[(Interval, Vec<Occurrence>)], room: usize) -> ImportError {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    groups.iter().for_each(|(_, members)| *counts.entry(&members[0].title).or_default() += 1);
    let (title, most) = counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or_default();
    ImportError(format!(
        "it gives {} freezes, and the window has room for {room}; the event {title} gives {most} of them. \
         Import a shorter range, or write what repeats as a recurring freeze",
        groups.len()
    ))
}

impl Freeze {
    fn of(interval: Interval, members: &[Occurrence]) -> Self {
        let mut reasons: Vec<&str> = Vec::new();
        for reason in members.iter().filter_map(|member| member.reason.as_deref()) {
            if reasons.len() < LONGEST_REASON && !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        let reason = match reasons[..] {
            [] => None,
            [only] if members[0].is_exported => Some(only.to_owned()),
            _ => Some(shorten(&reasons.join("; "), LONGEST_REASON)),
        };
        let storable = |time: Time| {
            Time::from_timestamp(time.timestamp().clamp(*STORABLE.start(), *STORABLE.end()), 0).unwrap_or(time)
        };
        let interval = Interval::new(storable(interval.start), storable(interval.stop));
        Self { interval, reason, is_all_day: members.iter().all(|member| member.is_all_day) }
    }

    /// As an item of `spec.freezes` of a window in `zone`. Whole days are written as dates.
    pub fn span(&self, zone: &Zone, calendar: &str) -> Span {
        let Interval { start, stop } = self.interval;
        let [first, after] = [start, stop].map(|time| zone.local(time).naive_local());
        let days = (Moment::Date(first.date()), Moment::Date(after.date() - TimeDelta::days(1)));
        let is_days = self.is_all_day
            && after.time() == NaiveTime::MIN
            && Interval::new(days.0.start(zone), days.1.end(zone)) == self.interval;
        let (from, until) = if is_days { days } else { (Moment::Instant(start), Moment::Instant(stop)) };
        Span {
            from: Some(from.to_string()),
            until: Some(until.to_string()),
            reason: self.reason.clone(),
            calendar: Some(calendar.to_owned()),
            ..Span::default()
        }
    }
}
