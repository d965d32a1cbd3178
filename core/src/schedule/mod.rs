//! When a window is open: its spans, less its freezes.

mod intervals;
mod rhythm;
mod span;

use chrono::TimeDelta;
pub use intervals::Interval;
use intervals::{gaps, intersection, union};
use span::Form;

use crate::{
    api::WindowSpec,
    names::MAX_SPANS,
    problem::{BadValue, Problem},
    time::{Time, Zone, format_duration, parse_duration},
};

/// How many days a search looks ahead. Weekdays and leap years repeat within it.
const HORIZON_DAYS: i64 = 29 * 366;
/// How many intervals a search may work out. Very dense schedules are searched less far ahead.
const SEARCH_EFFORT: i64 = 200_000;
/// How many intervals may pile up before those that overlap are joined.
const MOST_UNMERGED: usize = 4096;
const INSTANT: TimeDelta = TimeDelta::nanoseconds(1);

/// A window's times, read and checked.
#[derive(Clone, Debug)]
pub struct Schedule {
    zone: Zone,
    spans: Vec<Form>,
    freezes: Vec<(Form, Option<String>)>,
    buffer: TimeDelta,
}

/// Where a schedule stands at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlook {
    pub in_span: bool,
    pub frozen: bool,
    /// The reasons of the freezes that hold.
    pub freeze_reasons: Vec<String>,
    pub in_buffer: bool,
    /// The start of the next opening that is longer than the buffer.
    pub next_open: Option<Time>,
    /// The end of the present opening, or else of the next.
    pub next_close: Option<Time>,
    /// None of the above changes before this time.
    pub steady_until: Time,
}

impl Outlook {
    /// Whether something new may start.
    pub fn admits(&self) -> bool {
        self.in_span && !self.frozen && !self.in_buffer
    }
}

impl Schedule {
    /// Reads the times of `spec`, and refuses them if they could never admit anything.
    pub fn read(spec: &WindowSpec) -> Result<Self, Problem> {
        let count = spec.schedule.len() + spec.freezes.len();
        if count > MAX_SPANS {
            return Err(Problem::new("spec", format!("has {count} spans and freezes; the limit is {MAX_SPANS}")));
        }
        let zone: Zone = spec.time_zone.parse().map_err(|bad: BadValue| bad.at("spec.timeZone"))?;
        let buffer = parse_duration(&spec.close_buffer).map_err(|bad| bad.at("spec.closeBuffer"))?;
        if buffer > TimeDelta::days(31) {
            return Err(BadValue::new(&spec.close_buffer, "is longer than 31d").at("spec.closeBuffer"));
        }
        let mut schedule = Self { zone, spans: Vec::new(), freezes: Vec::new(), buffer };
        for (index, span) in spec.schedule.iter().enumerate() {
            schedule.spans.push(Form::read(span, &schedule.zone, &format!("spec.schedule[{index}]"), false)?);
        }
        for (index, span) in spec.freezes.iter().enumerate() {
            let form = Form::read(span, &schedule.zone, &format!("spec.freezes[{index}]"), true)?;
            schedule.freezes.push((form, span.reason.clone()));
        }
        schedule.check_usable()?;
        Ok(schedule)
    }

    /// Freezes with dates are left out: they pass or get lifted, and an open-ended one is how people stop everything.
    fn check_usable(&self) -> Result<(), Problem> {
        let mut lasting = self.clone();
        lasting.freezes.retain(|(form, _)| !matches!(form, Form::Once { .. }));
        // Any date serves for spans that repeat; a fixed one makes the answer independent of the clock.
        let fixed = Time::from_timestamp(1_798_761_600, 0).unwrap_or_default();
        let from = lasting.dated_bounds().fold(fixed, Time::min);
        if next_admission(&[&lasting], from).is_some() {
            return Ok(());
        }
        lasting.buffer = TimeDelta::zero();
        Err(match next_admission(&[&lasting], from) {
            Some(_) => Problem::new(
                "spec.closeBuffer",
                format!(
                    "no opening is longer than closeBuffer ({}), so nothing could ever start; \
                     lengthen the window or shorten closeBuffer",
                    format_duration(self.buffer)
                ),
            ),
            None if lasting.freezes.is_empty() => Problem::new(
                "spec.schedule",
                "no date of the cron line is in a week that counts, so it would never open",
            ),
            None => Problem::new("spec.freezes", "the freezes cover the whole schedule, so it would never open"),
        })
    }

    /// What is legal but probably not meant.
    pub fn warnings(&self) -> Vec<Problem> {
        let spans = self.spans.iter().enumerate().map(|(index, form)| ("schedule", index, form));
        let freezes = self.freezes.iter().enumerate().map(|(index, (form, _))| ("freezes", index, form));
        let mut warnings = Vec::from_iter(self.zone.sign_warning().map(|doubt| Problem::new("spec.timeZone", doubt)));
        for (list, index, form) in spans.chain(freezes) {
            let doubt = form.doubt_about_first_week();
            warnings.extend(doubt.map(|doubt| Problem::new(format!("spec.{list}[{index}].startingOn"), doubt)));
            if let Form::Cron { cron, .. } = form {
                let field = format!("spec.{list}[{index}].cron");
                warnings.extend(cron.doubts().into_iter().map(|doubt| Problem::new(&field, doubt)));
            }
        }
        warnings
    }

    /// The schedule as it will be once somebody lifts the freezes that have no end.
    pub fn thawed(&self) -> Self {
        let mut thawed = self.clone();
        thawed.freezes.retain(|(form, _)| !matches!(form, Form::Once { until: None, .. }));
        thawed
    }

    pub fn zone(&self) -> &Zone {
        &self.zone
    }

    pub fn buffer(&self) -> TimeDelta {
        self.buffer
    }

    fn collect<'a>(&self, forms: impl IntoIterator<Item = &'a Form>, range: Interval) -> Vec<Interval> {
        let mut all = Vec::new();
        let mut limit = MOST_UNMERGED;
        for form in forms {
            form.intervals(&self.zone, range, &mut all);
            if all.len() > limit {
                all = union(all);
                limit = all.len() * 2 + MOST_UNMERGED;
            }
        }
        union(all)
    }

    fn scheduled(&self, range: Interval) -> Vec<Interval> {
        if self.spans.is_empty() { gaps(&[], range) } else { self.collect(&self.spans, range) }
    }

    /// The times in `range` at which a freeze holds.
    pub fn frozen(&self, range: Interval) -> Vec<Interval> {
        self.collect(self.freezes.iter().map(|(form, _)| form), range)
    }

    /// Each freeze's own times in `range`, with its place in `spec.freezes` and its reason.
    pub fn each_freeze(&self, range: Interval) -> impl Iterator<Item = (usize, Interval, Option<&str>)> {
        self.freezes.iter().enumerate().flat_map(move |(index, (form, reason))| {
            self.collect([form], range).into_iter().map(move |interval| (index, interval, reason.as_deref()))
        })
    }

    /// When the opening that holds at `time` began. None if it has lasted for years.
    pub fn opening_start(&self, time: Time) -> Option<Time> {
        look_back(time, |range| self.openings(range))
    }

    /// The same for the freeze at `index` in `spec.freezes`.
    pub fn freeze_start(&self, index: usize, time: Time) -> Option<Time> {
        let (form, _) = self.freezes.get(index)?;
        look_back(time, |range| self.collect([form], range))
    }

    /// The openings in `range`: merged, less freezes, clipped, the buffer not subtracted.
    pub fn openings(&self, range: Interval) -> Vec<Interval> {
        intersection(&self.scheduled(range), &gaps(&self.frozen(range), range))
    }

    /// The times in `range` at which something new may start.
    pub fn admissions(&self, range: Interval) -> Vec<Interval> {
        let mut openings = self.openings(range);
        if let Some(last) = openings.last_mut().filter(|last| last.stop == range.stop) {
            let beyond = Interval::new(range.stop, range.stop + self.buffer);
            last.stop = scan(beyond, |part| self.first_closing(part)).unwrap_or(beyond.stop);
        }
        openings.into_iter().filter_map(|open| Interval::new(open.start, open.stop - self.buffer).clip(range)).collect()
    }

    fn first_closing(&self, range: Interval) -> Option<Time> {
        Some(gaps(&self.openings(range), range).first()?.start)
    }

    /// The first time from `from` on at which the window is not open.
    pub fn next_closing(&self, from: Time) -> Option<Time> {
        search(&[self], from, |range| self.first_closing(range))
    }

    pub fn outlook(&self, now: Time) -> Outlook {
        let day = Interval::new(now, now + TimeDelta::days(1));
        let (scheduled, admissions) = (self.scheduled(day), self.admissions(day));
        let freezes: Vec<_> = self.each_freeze(day).collect();
        let holding = || freezes.iter().filter(|(_, interval, _)| interval.contains(now));
        let in_span = scheduled.first().is_some_and(|span| span.contains(now));
        let frozen = holding().next().is_some();
        let (next_open, next_close) = if in_span && !frozen {
            let close = self.next_closing(now);
            (close.and_then(|close| next_admission(&[self], close)), close)
        } else {
            let open = next_admission(&[self], now);
            (open, open.and_then(|open| self.next_closing(open)))
        };
        let all = scheduled.iter().chain(&admissions).chain(freezes.iter().map(|(_, interval, _)| interval));
        let bounds = all.flat_map(|interval| [interval.start, interval.stop]);
        Outlook {
            in_span,
            frozen,
            freeze_reasons: holding().filter_map(|(_, _, reason)| reason.map(str::to_owned)).collect(),
            in_buffer: in_span && !frozen && !admissions.first().is_some_and(|first| first.contains(now)),
            next_open,
            next_close,
            steady_until: bounds.filter(|bound| *bound > now).fold(day.stop, Time::min),
        }
    }

    pub fn admits(&self, time: Time) -> bool {
        !self.admissions(Interval::new(time, time + INSTANT)).is_empty()
    }

    fn forms(&self) -> impl Iterator<Item = &Form> {
        self.spans.iter().chain(self.freezes.iter().map(|(form, _)| form))
    }

    fn dated_bounds(&self) -> impl Iterator<Item = Time> {
        self.forms().flat_map(|form| form.dated_bounds(&self.zone)).flatten()
    }
}

/// The first time from `from` on at which all of `schedules` let something new start.
pub fn next_admission(schedules: &[&Schedule], from: Time) -> Option<Time> {
    search(schedules, from, |range| {
        let common = schedules.iter().fold(vec![range], |common, one| intersection(&common, &one.admissions(range)));
        Some(common.first()?.start)
    })
}

/// Asks `find` about ever longer ranges up to the horizon, and then about the year after each date beyond it.
fn search(schedules: &[&Schedule], from: Time, find: impl Fn(Interval) -> Option<Time>) -> Option<Time> {
    let weight: i64 = schedules.iter().flat_map(|schedule| schedule.forms()).map(Form::weight).sum();
    let reach = (SEARCH_EFFORT / weight.max(1)).clamp(8, HORIZON_DAYS);
    let scan_days = |from: Time, days: i64| scan(Interval::new(from, from + TimeDelta::days(days)), &find);
    scan_days(from, reach).or_else(|| {
        let dates = schedules.iter().flat_map(|schedule| schedule.dated_bounds());
        let mut later: Vec<Time> = dates.filter(|date| *date >= from + TimeDelta::days(reach - 1)).collect();
        later.sort();
        let days = (reach / later.len().max(1) as i64).clamp(1, 400);
        later.into_iter().find_map(|date| scan_days(date, days))
    })
}

/// Asks `find` about the first day of `range`, and then about parts that double in length, until it has an answer.
fn scan(range: Interval, find: impl Fn(Interval) -> Option<Time>) -> Option<Time> {
    let first = Interval::new(range.start, range.start + TimeDelta::days(1)).clip(range);
    let next = |last: &Interval| Interval::new(last.stop, last.stop + (last.stop - last.start) * 2).clip(range);
    std::iter::successors(first, next).find_map(find)
}

/// The start of the interval that holds at `time`, looked for in ranges that double in length, up to eleven years.
fn look_back(time: Time, intervals: impl Fn(Interval) -> Vec<Interval>) -> Option<Time> {
    (0..=12).find_map(|doublings| {
        let range = Interval::new(time - TimeDelta::days(1 << doublings), time + INSTANT);
        Some(intervals(range).last()?.start).filter(|start| *start > range.start)
    })
}
