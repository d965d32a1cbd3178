//! Recurrence rules, in local time. The crates that expand them bring zone data of their own, which is out of date.

use std::ops::RangeInclusive;

use chrono::{Datelike, Days, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Weekday};

use super::{quote, values::Stamp};

/// The most times that one rule may give in the range. An hourly one gives 8,784 in a year.
const MOST_STARTS: usize = 20_000;
const WEEKDAYS: [(&str, Weekday); 7] = [
    ("MO", Weekday::Mon),
    ("TU", Weekday::Tue),
    ("WE", Weekday::Wed),
    ("TH", Weekday::Thu),
    ("FR", Weekday::Fri),
    ("SA", Weekday::Sat),
    ("SU", Weekday::Sun),
];

/// How much work a whole file may still cause, in days and times that are looked at.
pub struct Budget(usize);

impl Budget {
    /// What one time that is kept costs, since it is then resolved, stored and sorted.
    const PER_START: usize = 50;

    pub fn new() -> Self {
        Self(10_000_000)
    }

    /// For a time that the file lists.
    pub fn spend_on_time(&mut self) -> Result<(), String> {
        self.spend(Self::PER_START)
    }

    fn spend(&mut self, work: usize) -> Result<(), String> {
        self.0 = self.0.checked_sub(work).ok_or("the file's rules repeat too often to be expanded")?;
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Frequency {
    Secondly,
    Minutely,
    Hourly,
    #[default]
    Daily,
    Weekly,
    Monthly,
    Yearly,
}

/// An RRULE. An empty list sets no limit, and a negative number counts from the end.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    frequency: Frequency,
    interval: i64,
    count: Option<i32>,
    /// It may be in another zone than the starts, so the caller applies it.
    pub until: Option<Stamp>,
    week_start: Option<Weekday>,
    months: Vec<i32>,
    weeks: Vec<i32>,
    year_days: Vec<i32>,
    month_days: Vec<i32>,
    /// Each with its place in the month or year; 0 for every one.
    weekdays: Vec<(i32, Weekday)>,
    hours: Vec<i32>,
    minutes: Vec<i32>,
    seconds: Vec<i32>,
    positions: Vec<i32>,
}

/// A list of numbers in `range`, in order. Where they may be negative, none may be 0.
fn numbers(text: &str, range: RangeInclusive<i32>) -> Option<Vec<i32>> {
    let fits = |number: &i32| range.contains(number) && (*number != 0 || *range.start() == 0);
    let mut numbers: Vec<i32> =
        text.split(',').map(|item| item.trim().parse().ok().filter(fits)).collect::<Option<_>>()?;
    numbers.sort_unstable();
    numbers.dedup();
    Some(numbers)
}

/// Reads `TU`, `2TU` or `-1SU`.
fn weekday(text: &str) -> Option<(i32, Weekday)> {
    let (place, day) = WEEKDAYS.iter().find_map(|(name, day)| Some((text.trim().strip_suffix(name)?, *day)))?;
    Some((if place.is_empty() { 0 } else { numbers(place, -53..=53)?[0] }, day))
}

/// Whether `list` is empty or has the item that is at `place` of `length`.
fn allows(list: &[i32], place: u32, length: u32) -> bool {
    let has = |number| list.binary_search(&number).is_ok();
    list.is_empty() || has(place as i32) || has(place as i32 - length as i32 - 1)
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self, String> {
        let cannot = |why: &str| format!("the rule {} cannot be expanded: {why}", quote(text));
        let upper = text.to_ascii_uppercase();
        let mut rule = Self { interval: 1, ..Self::default() };
        let mut has_frequency = false;
        for part in upper.split(';').map(str::trim).filter(|part| !part.is_empty()) {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            has_frequency |= name == "FREQ";
            rule.set(name, value).ok_or_else(|| cannot(&format!("{} is not understood", quote(part))))?;
        }
        if !has_frequency {
            return Err(cannot("it has no FREQ"));
        }
        if rule.frequency < Frequency::Monthly && rule.weekdays.iter().any(|(place, _)| *place != 0) {
            return Err(cannot("a numbered BYDAY needs FREQ=MONTHLY or FREQ=YEARLY"));
        }
        let has_iso_weeks = rule.frequency == Frequency::Yearly && rule.first_weekday() == Weekday::Mon;
        if !rule.weeks.is_empty() && !has_iso_weeks {
            return Err(cannot("BYWEEKNO needs FREQ=YEARLY, and weeks that start on Monday"));
        }
        Ok(rule)
    }

    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        let positive = || value.parse::<i32>().ok().filter(|number| *number > 0);
        match name {
            "FREQ" => {
                self.frequency = match value {
                    "SECONDLY" => Frequency::Secondly,
                    "MINUTELY" => Frequency::Minutely,
                    "HOURLY" => Frequency::Hourly,
                    "DAILY" => Frequency::Daily,
                    "WEEKLY" => Frequency::Weekly,
                    "MONTHLY" => Frequency::Monthly,
                    "YEARLY" => Frequency::Yearly,
                    _ => return None,
                }
            }
            "INTERVAL" => self.interval = positive()?.into(),
            "COUNT" => self.count = Some(positive()?),
            "UNTIL" => self.until = Some(Stamp::parse(value).ok()?),
            "WKST" => self.week_start = Some(weekday(value).filter(|(place, _)| *place == 0)?.1),
            "BYMONTH" => self.months = numbers(value, 1..=12)?,
            "BYWEEKNO" => self.weeks = numbers(value, -53..=53)?,
            "BYYEARDAY" => self.year_days = numbers(value, -366..=366)?,
            "BYMONTHDAY" => self.month_days = numbers(value, -31..=31)?,
            "BYDAY" => {
                self.weekdays =
                    value.split(',').map(weekday).collect::<Option<Vec<_>>>().filter(|all| all.len() <= 64)?
            }
            "BYHOUR" => self.hours = numbers(value, 0..=23)?,
            "BYMINUTE" => self.minutes = numbers(value, 0..=59)?,
            "BYSECOND" => self.seconds = numbers(value, 0..=59)?,
            "BYSETPOS" => self.positions = numbers(value, -366..=366)?,
            _ => return None,
        }
        Some(())
    }

    fn first_weekday(&self) -> Weekday {
        self.week_start.unwrap_or(Weekday::Mon)
    }

    /// The rule for an all-day event, whose times of day mean nothing.
    pub fn for_dates(self) -> Result<Self, String> {
        if self.frequency < Frequency::Daily {
            return Err("it lasts all day, but repeats within a day".into());
        }
        Ok(Self { hours: Vec::new(), minutes: Vec::new(), seconds: Vec::new(), ..self })
    }

    /// The starts in `range` that follow `first`, which itself counts towards COUNT whether the rule gives it or not.
    pub fn starts(
        &self,
        first: NaiveDateTime,
        range: RangeInclusive<NaiveDateTime>,
        budget: &mut Budget,
    ) -> Result<Vec<NaiveDateTime>, String> {
        let rule = self.completed(first);
        let mut left = self.count.map_or(i64::MAX, |count| i64::from(count) - 1);
        let skipped = if self.count.is_some() { 0 } else { rule.periods_between(first, *range.start()) };
        let mut starts = Vec::new();
        for index in (skipped / rule.interval - 1).max(0).. {
            let period = rule.period(first, index * rule.interval).filter(|(start, _)| start <= range.end());
            let Some((start, days)) = period.filter(|_| left > 0) else { break };
            for time in rule.times_in(start, days, budget)?.into_iter().filter(|time| *time > first) {
                starts.extend((left > 0 && range.contains(&time)).then_some(time));
                left -= 1;
            }
            if starts.len() > MOST_STARTS {
                return Err(format!("it repeats more than {MOST_STARTS} times in the range"));
            }
        }
        budget.spend(starts.len() * Budget::PER_START)?;
        Ok(starts)
    }

    /// With what the rule leaves open taken from the first start.
    fn completed(&self, first: NaiveDateTime) -> Self {
        let mut rule = self.clone();
        let default = |list: &mut Vec<i32>, applies: bool, value: u32| {
            list.extend((applies && list.is_empty()).then_some(value as i32));
        };
        if rule.year_days.is_empty() && rule.month_days.is_empty() && rule.weekdays.is_empty() {
            if rule.frequency == Frequency::Weekly || !rule.weeks.is_empty() {
                rule.weekdays.push((0, first.weekday()));
            } else {
                default(&mut rule.months, self.frequency == Frequency::Yearly, first.month());
                default(&mut rule.month_days, self.frequency >= Frequency::Monthly, first.day());
            }
        }
        default(&mut rule.hours, self.frequency > Frequency::Hourly, first.hour());
        default(&mut rule.minutes, self.frequency > Frequency::Minutely, first.minute());
        default(&mut rule.seconds, self.frequency > Frequency::Secondly, first.second());
        rule
    }

    /// The length of a period in seconds, or None if that varies.
    fn period_seconds(&self) -> Option<i64> {
        match self.frequency {
            Frequency::Secondly => Some(1),
            Frequency::Minutely => Some(60),
            Frequency::Hourly => Some(3600),
            Frequency::Daily => Some(86_400),
            Frequency::Weekly => Some(7 * 86_400),
            Frequency::Monthly | Frequency::Yearly => None,
        }
    }

    /// About how many periods, such as weeks or months, lie between two times.
    fn periods_between(&self, from: NaiveDateTime, to: NaiveDateTime) -> i64 {
        let years = i64::from(to.year() - from.year());
        match self.period_seconds() {
            Some(seconds) => (to - from).num_seconds() / seconds,
            None if self.frequency == Frequency::Yearly => years,
            None => years * 12 + i64::from(to.month()) - i64::from(from.month()),
        }
    }

    /// The start of the period that is `later` after that of `first`, and on how many days it lies.
    fn period(&self, first: NaiveDateTime, later: i64) -> Option<(NaiveDateTime, u32)> {
        let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN);
        if let Some(seconds) = self.period_seconds() {
            let moved = first.checked_add_signed(TimeDelta::try_seconds(later.checked_mul(seconds)?)?)?;
            if self.frequency != Frequency::Weekly {
                return Some((moved - TimeDelta::seconds(i64::from(moved.num_seconds_from_midnight()) % seconds), 1));
            }
            let into_week = Days::new(moved.weekday().days_since(self.first_weekday()).into());
            return Some((midnight(moved.date().checked_sub_days(into_week)?), 7));
        }
        if self.frequency == Frequency::Monthly {
            let month = first.date().with_day(1)?.checked_add_months(Months::new(later.try_into().ok()?))?;
            return Some((midnight(month), month.num_days_in_month().into()));
        }
        let year = i32::try_from(i64::from(first.year()) + later).ok()?;
        let start_of = |year| {
            if self.weeks.is_empty() {
                NaiveDate::from_yo_opt(year, 1)
            } else {
                NaiveDate::from_isoywd_opt(year, 1, Weekday::Mon)
            }
        };
        let start = start_of(year)?;
        Some((midnight(start), (start_of(year + 1)? - start).num_days() as u32))
    }

    /// What the rule gives in one period, in order.
    fn times_in(&self, start: NaiveDateTime, days: u32, budget: &mut Budget) -> Result<Vec<NaiveDateTime>, String> {
        let dates = start.date().iter_days().take(days as usize).filter(|date| self.has_date(*date, days / 7));
        let dates: Vec<NaiveDate> = dates.collect();
        // A part of the time is listed if the period is longer than it, and else is the period's own.
        let part = |list: &[i32], frequency, own: u32| {
            let is_own = self.frequency <= frequency;
            let own = (is_own && (list.is_empty() || list.contains(&(own as i32)))).then_some(own);
            list.iter().filter(|_| !is_own).map(|value| *value as u32).chain(own).collect::<Vec<u32>>()
        };
        let hours = part(&self.hours, Frequency::Hourly, start.hour());
        let minutes = part(&self.minutes, Frequency::Minutely, start.minute());
        let seconds = part(&self.seconds, Frequency::Secondly, start.second());
        const PER_PERIOD: usize = 10;
        budget.spend(PER_PERIOD + days as usize + dates.len() * hours.len() * minutes.len() * seconds.len())?;
        let mut times = Vec::new();
        for date in dates {
            for (hour, minute) in hours.iter().flat_map(|hour| minutes.iter().map(move |minute| (hour, minute))) {
                times.extend(seconds.iter().filter_map(|second| date.and_hms_opt(*hour, *minute, *second)));
            }
        }
        let length = times.len() as u32;
        Ok(times
            .into_iter()
            .zip(1..)
            .filter(|(_, at)| allows(&self.positions, *at, length))
            .map(|(time, _)| time)
            .collect())
    }

    /// `weeks` is how many the period has.
    fn has_date(&self, date: NaiveDate, weeks: u32) -> bool {
        if !allows(&self.months, date.month(), 12) {
            return false;
        }
        let in_month = (date.day(), u32::from(date.num_days_in_month()));
        let in_year = (date.ordinal(), 365 + u32::from(date.leap_year()));
        let counts_in_month = self.frequency == Frequency::Monthly || !self.months.is_empty();
        let (day, days) = if counts_in_month { in_month } else { in_year };
        let places = [0, (day as i32 - 1) / 7 + 1, -((days - day) as i32 / 7 + 1)];
        let is_it = |(place, weekday): &(i32, Weekday)| *weekday == date.weekday() && places.contains(place);
        allows(&self.month_days, in_month.0, in_month.1)
            && allows(&self.year_days, in_year.0, in_year.1)
            && (self.weeks.is_empty() || allows(&self.weeks, date.iso_week().week(), weeks))
            && (self.weekdays.is_empty() || self.weekdays.iter().any(is_it))
    }
}
