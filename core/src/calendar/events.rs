//! When each event takes place: its series, less its exceptions, with its moved occurrences.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};

use super::{
    ImportError,
    document::{Component, Property},
    freezes::{Occurrence, is_exported_opening},
    quote,
    recurrence::{Budget, Rule},
    values::{Length, Stamp},
    zones::{Clock, Zones},
};
use crate::{
    schedule::Interval,
    time::{Time, Zone},
};

/// More than any offset from UTC, and any change of the clocks.
const SLACK: TimeDelta = TimeDelta::days(2);
const DAY: TimeDelta = TimeDelta::days(1);
const NO_EXCEPTION_RULES: &str = "EXRULE cannot be expanded; list the exceptions with EXDATE";
const NO_RANGES: &str = "a change to all later occurrences (RANGE) cannot be expanded; split the series in two";

const ALLOWED_TIMES: &str = "this calendar is DEFAULT_CLOSED, so its events are the times at which changes are allowed, \
                             and no freezes; write them as the window's schedule";

#[derive(Default)]
pub struct Found {
    pub occurrences: Vec<Occurrence>,
    pub left_out: Vec<String>,
}

/// Why an entry gives no freeze.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Omission {
    NoLength,
    Cancelled,
    Outdated,
    Opening,
    NoEvent,
    OutOfRange,
}

/// A date or a time, with the clock that it is read by.
#[derive(Clone)]
struct Point {
    stamp: Stamp,
    clock: Clock,
}

/// The occurrences of a series that are left out or moved.
#[derive(Default)]
struct Exceptions {
    dates: HashSet<NaiveDate>,
    instants: HashSet<Time>,
}

struct Reader<'a> {
    zones: Zones<'a>,
    budget: &'a mut Budget,
    /// The window's.
    zone: &'a Zone,
    /// What a time without a zone is read by. Whole days are always the window's.
    floating: Result<Clock, String>,
    range: Interval,
}

pub fn occurrences(calendars: &[Component], zone: &Zone, range: Interval) -> Result<Found, ImportError> {
    let mut found = Found::default();
    let mut omitted: BTreeMap<Omission, Vec<&Component>> = BTreeMap::new();
    let mut budget = Budget::new();
    for calendar in calendars {
        if calendar.says("X-CALENDAR-TYPE", "DEFAULT_CLOSED") {
            return Err(ImportError(ALLOWED_TIMES.into()));
        }
        let mut zones = Zones::new(calendar, range.stop.naive_utc() + DAY * 800);
        let own = calendar.value("X-WR-TIMEZONE").map(|id| zones.clock(id, &mut budget));
        let floating = own.unwrap_or(Ok(Clock::Known(zone.clone()))).map_err(|why| format!("X-WR-TIMEZONE: {why}"));
        let mut reader = Reader { zones, budget: &mut budget, zone, floating, range };
        calendar.fault.clone().map_or(Ok(()), Err)?;
        let editions = Editions::of(calendar);
        for entry in calendar.children.iter().filter(|child| child.name != "VTIMEZONE") {
            let read = match editions.omission(entry) {
                Some(omission) => Err(omission),

                None if reader.lies_outside(entry, false) => Err(Omission::OutOfRange),
                None => {
                    let read = || reader.read(entry, editions.moved(entry)).map_err(|why| fault(entry, &why));
                    match entry.fault.clone().map_or_else(read, Err) {
                        Err(_) if reader.lies_outside(entry, true) => Err(Omission::OutOfRange),
                        read => read?,
                    }
                }
            };
            match read {
                Ok(occurrences) => found.occurrences.extend(occurrences),
                Err(omission) => omitted.entry(omission).or_default().push(entry),
            }
        }
    }
    found.left_out = omitted.iter().map(|(omission, entries)| omission.describe(entries)).collect();
    Ok(found)
}

fn title(event: &Component) -> String {
    match event.value("SUMMARY").or(event.value("UID")) {
        Some(name) => format!("{} (line {})", quote(name), event.line),
        None => format!("of line {}", event.line),
    }
}

fn fault(event: &Component, why: &str) -> ImportError {
    ImportError(format!("the event {}: {why}", title(event)))
}

impl Omission {
    fn describe(self, entries: &[&Component]) -> String {
        const MOST_NAMED: usize = 3;
        let why = match self {
            Self::NoLength => "with no length",
            Self::Cancelled => "cancelled",
            Self::Outdated => "replaced by a later SEQUENCE",
            Self::Opening => "exported as a window's opening",
            Self::NoEvent => "of another kind than event",
            Self::OutOfRange => "outside the range",
        };
        let count = format!("{} {} {why}", entries.len(), if entries.len() == 1 { "entry" } else { "entries" });
        if matches!(self, Self::Opening | Self::OutOfRange) {
            return count;
        }
        let names: Vec<String> = entries.iter().take(MOST_NAMED).map(|entry| title(entry)).collect();
        format!("{count}: {}{}", names.join(", "), if entries.len() > MOST_NAMED { ", …" } else { "" })
    }
}

/// What the events that share a UID say about each other.
struct Editions<'a> {
    is_cancellation: bool,
    /// The highest SEQUENCE, by UID and RECURRENCE-ID.
    latest: HashMap<(&'a str, Option<&'a str>), i64>,
    /// The RECURRENCE-IDs, by UID.
    moved: HashMap<&'a str, Vec<&'a Property>>,
    cancelled_series: HashSet<&'a str>,
}

fn identity(event: &Component) -> Option<(&str, Option<&str>)> {
    Some((event.value("UID").filter(|uid| !uid.is_empty())?, event.value("RECURRENCE-ID")))
}

/// Some feeds of Outlook's say so only in the summary.
fn is_cancelled(event: &Component) -> bool {
    let is_announced = |summary: &str| ["Canceled: ", "Cancelled: "].iter().any(|lead| summary.starts_with(lead));
    event.says("STATUS", "CANCELLED") || event.value("SUMMARY").is_some_and(is_announced)
}

fn sequence(event: &Component) -> i64 {
    event.value("SEQUENCE").and_then(|number| number.parse().ok()).unwrap_or_default()
}

impl<'a> Editions<'a> {
    fn of(calendar: &'a Component) -> Self {
        let events = calendar.children.iter().filter(|child| child.name == "VEVENT");
        let events: Vec<_> = events.filter_map(|event| Some((identity(event)?, event))).collect();
        let mut latest = HashMap::new();
        let mut moved: HashMap<&str, Vec<&Property>> = HashMap::new();
        for (id, event) in &events {
            let highest = latest.entry(*id).or_insert(i64::MIN);
            *highest = sequence(event).max(*highest);
            moved.entry(id.0).or_default().extend(event.all("RECURRENCE-ID").next());
        }
        let is_cancelled_series = |(id, event): &&((&str, Option<&str>), &Component)| {
            id.1.is_none() && is_cancelled(event) && latest.get(id) == Some(&sequence(event))
        };
        let cancelled_series = events.iter().filter(is_cancelled_series).map(|(id, _)| id.0).collect();
        Self { is_cancellation: calendar.says("METHOD", "CANCEL"), latest, moved, cancelled_series }
    }

    fn omission(&self, entry: &Component) -> Option<Omission> {
        let id = identity(entry);
        let is_in_cancelled_series =
            id.is_some_and(|(uid, moved)| moved.is_some() && self.cancelled_series.contains(uid));
        if entry.name != "VEVENT" {
            Some(Omission::NoEvent)
        } else if id.and_then(|id| self.latest.get(&id)).is_some_and(|latest| sequence(entry) < *latest) {
            Some(Omission::Outdated)
        } else if entry.all("RECURRENCE-ID").any(|id| id.parameter("RANGE").is_some()) {
            // It is refused when it is read, also if it cancels.
            None
        } else if self.is_cancellation || is_cancelled(entry) || is_in_cancelled_series {
            Some(Omission::Cancelled)
        } else {
            is_exported_opening(entry).then_some(Omission::Opening)
        }
    }

    /// The occurrences of `event` for which the file has events of their own.
    fn moved(&self, event: &Component) -> &[&'a Property] {
        let series = identity(event).filter(|(_, moved)| moved.is_none());
        series.and_then(|(uid, _)| self.moved.get(uid)).map_or(&[], Vec::as_slice)
    }
}

impl Point {
    fn instant(&self) -> Time {
        self.clock.resolve(self.stamp.clock())
    }

    fn is_date(&self) -> bool {
        matches!(self.stamp, Stamp::Date(_))
    }

    /// Between two times in one zone, a series keeps to the clock on the wall.
    fn length_until(&self, end: &Self) -> Result<Length, String> {
        let length = if self.clock == end.clock {
            Length { wall: end.stamp.clock() - self.stamp.clock(), ..Length::default() }
        } else {
            Length { elapsed: end.instant() - self.instant(), ..Length::default() }
        };
        if length.about() < TimeDelta::zero() { Err("it ends before it starts".into()) } else { Ok(length) }
    }

    fn interval(&self, local: NaiveDateTime, length: Length) -> Interval {
        let start = self.clock.resolve(local);
        let stop = self.clock.resolve(local + length.wall) + length.elapsed;
        // A start that the clocks skip is moved forward, and must not overtake its end.
        Interval::new(start, if stop <= start { start + length.about() } else { stop })
    }
}

/// A date or a time, whatever its zone.
fn clock_of(text: &str) -> Option<NaiveDateTime> {
    Some(Stamp::parse(text).ok()?.clock())
}

impl Reader<'_> {
    /// Whether the event is far from the range in any zone, so that nothing else that is wrong with it matters.
    /// Only if it `has_failed` is a rule that may still hold expanded, which reading it does anyway.
    fn lies_outside(&mut self, event: &Component, has_failed: bool) -> bool {
        let mut is_apart = || {
            let start = clock_of(event.value("DTSTART")?)?;
            let length = match (event.value("DTEND"), event.value("DURATION")) {
                (Some(end), _) => clock_of(end)? - start,
                (None, Some(duration)) => Length::parse(duration).ok()?.about(),
                (None, None) => DAY,
            };
            let (from, to) = (self.range.start.naive_utc() - length.abs() - SLACK, self.range.stop.naive_utc() + SLACK);
            let mut starts = vec![start];
            for rule in event.all("RRULE").filter(|_| start <= to) {
                let until =
                    rule.value.split(';').find_map(|part| clock_of(part.to_ascii_uppercase().strip_prefix("UNTIL=")?));
                if until.is_none_or(|until| from <= until) {
                    starts.extend(
                        has_failed
                            .then(|| Rule::parse(&rule.value))?
                            .ok()?
                            .starts(start, from..=to, self.budget)
                            .ok()?,
                    );
                }
            }
            for text in event.all("RDATE").flat_map(|dates| dates.value.split(',')) {
                let (first, end) = text.split_once('/').unwrap_or((text, text));
                let first = clock_of(first)?;
                let last = clock_of(end).or_else(|| first.checked_add_signed(Length::parse(end).ok()?.about()))?;
                starts.push(from.clamp(first, last.max(first)));
            }
            Some(starts.iter().all(|start| !(from..=to).contains(start)))
        };
        let is_later =
            event.value("DTSTART").and_then(clock_of).is_some_and(|start| start > self.range.stop.naive_utc() + SLACK);
        let reaches_others = event.all("RECURRENCE-ID").any(|id| id.parameter("RANGE").is_some());
        // A line that could not be read may have been its end, or a rule.
        !reaches_others
            && ((is_later && event.value("RDATE").is_none()) || (event.fault.is_none() && is_apart() == Some(true)))
    }

    /// The event's occurrences in the range, or why it has none.
    fn read(&mut self, event: &Component, moved: &[&Property]) -> Result<Result<Vec<Occurrence>, Omission>, String> {
        if event.value("EXRULE").is_some() {
            return Err(NO_EXCEPTION_RULES.into());
        }
        if event.all("RECURRENCE-ID").any(|id| id.parameter("RANGE").is_some()) {
            return Err(NO_RANGES.into());
        }
        let start = event.all("DTSTART").next().ok_or("it has no DTSTART")?;
        let is_floating =
            start.parameter("TZID").is_none() && matches!(Stamp::parse(&start.value), Ok(Stamp::Local(_)));
        let clock = if is_floating { self.floating.clone()? } else { Clock::Known(self.zone.clone()) };
        let first = self.point(start, &start.value, &clock)?;
        let length = self.length(event, &first)?;
        let exceptions = self.exceptions(event.all("EXDATE").chain(moved.iter().copied()), &first)?;
        let is_kept = |local: NaiveDateTime, interval: &Interval| {
            !exceptions.dates.contains(&local.date()) && !exceptions.instants.contains(&interval.start)
        };
        let mut all = vec![(first.stamp.clock(), first.interval(first.stamp.clock(), length))];
        // Some programs repeat the rule of the series in each occurrence that was moved.
        if event.value("RECURRENCE-ID").is_none() {
            for property in event.all("RRULE") {
                let starts = self.starts(&property.value, &first, length)?;
                all.extend(starts.into_iter().map(|local| (local, first.interval(local, length))));
            }
            for property in event.all("RDATE") {
                for text in property.value.split(',') {
                    all.push(self.extra_date(property, text, &first, length)?);
                }
            }
        }
        let range = self.range;
        let reaches = |interval: &Interval| {
            interval.start < range.stop && (interval.stop > range.start || interval.start >= range.start)
        };
        all.retain(|(local, interval)| reaches(interval) && is_kept(*local, interval));
        if all.is_empty() {
            let is_replaced = reaches(&first.interval(first.stamp.clock(), length));
            return Ok(if is_replaced { Ok(Vec::new()) } else { Err(Omission::OutOfRange) });
        }
        all.retain(|(_, interval)| interval.start < interval.stop);
        if all.is_empty() {
            return Ok(Err(Omission::NoLength));
        }
        let template = Occurrence::of(event, Rc::from(title(event)), first.is_date());
        Ok(Ok(all.into_iter().map(|(_, interval)| Occurrence { interval, ..template.clone() }).collect()))
    }

    /// One of the values of `property`. With no zone of its own, it is read by `floating`.
    fn point(&mut self, property: &Property, text: &str, floating: &Clock) -> Result<Point, String> {
        let stamp = Stamp::parse(text).map_err(|why| format!("{}: {why}", property.name))?;
        let clock = match (stamp, property.parameter("TZID")) {
            (Stamp::Utc(_), _) => Clock::Known(Zone::UTC),
            (Stamp::Local(_), Some(id)) => self.zones.clock(id, self.budget)?,
            _ => floating.clone(),
        };
        Ok(Point { stamp, clock })
    }

    /// Thunderbird writes both, and means DTEND.
    fn length(&mut self, event: &Component, first: &Point) -> Result<Length, String> {
        let length = match (event.all("DTEND").next(), event.value("DURATION")) {
            (Some(end), _) => first.length_until(&self.point(end, &end.value, &first.clock)?)?,
            (None, Some(duration)) => Length::parse(duration).map_err(|why| format!("DURATION: {why}"))?,
            (None, None) => Length::default(),
        };
        // Holiday feeds often end a day on the date on which it starts.
        Ok(if first.is_date() && length.about().is_zero() { Length { wall: DAY, ..length } } else { length })
    }

    fn exceptions<'p>(
        &mut self,
        properties: impl Iterator<Item = &'p Property>,
        first: &Point,
    ) -> Result<Exceptions, String> {
        let mut exceptions = Exceptions::default();
        for property in properties {
            for text in property.value.split(',') {
                self.budget.spend_on_time()?;
                let point = self.point(property, text, &first.clock)?;
                if first.is_date() || point.is_date() {
                    exceptions.dates.insert(self.date_of(point.stamp));
                } else {
                    exceptions.instants.insert(point.instant());
                }
            }
        }
        Ok(exceptions)
    }

    /// The day that a value of an all-day series means. Exchange writes its owner's midnight in UTC, and others the
    /// second before the next one. The file does not say whose, so it is the nearest unless it is the window's.
    fn date_of(&self, stamp: Stamp) -> NaiveDate {
        let Stamp::Utc(time) = stamp else { return stamp.clock().date() };
        let is_end_of_day = time.second() == 59;
        let midnight = time + TimeDelta::seconds(is_end_of_day.into());
        let local = self.zone.local(midnight.and_utc()).naive_local();
        let date = if local.time() == NaiveTime::MIN { local } else { midnight + TimeDelta::hours(12) }.date();
        date - TimeDelta::days(is_end_of_day.into())
    }

    /// The later starts of a series that may reach into the range.
    fn starts(&mut self, rule: &str, first: &Point, length: Length) -> Result<Vec<NaiveDateTime>, String> {
        let mut rule = Rule::parse(rule)?;
        if first.is_date() {
            rule = rule.for_dates()?;
        }
        let until = rule.until.map(|until| if first.is_date() { Stamp::Date(self.date_of(until)) } else { until });
        let from = self.range.start.naive_utc() - length.about() - SLACK;
        let end = self.range.stop.naive_utc() + SLACK;
        let to = until.map_or(end, |until| end.min(until.clock() + SLACK));
        let mut starts = rule.starts(first.stamp.clock(), from..=to, self.budget)?;
        starts.retain(|local| match until {
            Some(Stamp::Date(last)) => local.date() <= last,
            Some(Stamp::Local(last)) => *local <= last,
            Some(Stamp::Utc(last)) => first.clock.resolve(*local) <= last.and_utc(),
            None => true,
        });
        Ok(starts)
    }

    /// One value of an RDATE: a start, or a period as `START/END` or `START/DURATION`.
    fn extra_date(
        &mut self,
        property: &Property,
        text: &str,
        first: &Point,
        usual: Length,
    ) -> Result<(NaiveDateTime, Interval), String> {
        self.budget.spend_on_time()?;
        let (start, end) = text.split_once('/').map_or((text, None), |(start, end)| (start, Some(end)));
        let start = self.point(property, start, &first.clock)?;
        let length = match end {
            Some(end) if end.contains(['P', 'p']) => Length::parse(end).map_err(|why| format!("RDATE: {why}"))?,
            Some(end) => start.length_until(&self.point(property, end, &first.clock)?)?,
            None => usual,
        };
        if end.is_none() && (first.is_date() || start.is_date()) {
            let local = self.date_of(start.stamp).and_time(first.stamp.clock().time());
            return Ok((local, first.interval(local, length)));
        }
        Ok((start.stamp.clock(), start.interval(start.stamp.clock(), length)))
    }
}
