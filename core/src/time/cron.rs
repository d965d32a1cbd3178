//! Five-field cron lines. `croner` says which dates and minutes match; zones are left to [`super::Zone`].

use std::str::FromStr;

use chrono::{Datelike, NaiveDate};
use croner::parser::{CronParser, Seconds, Year};

use super::{days::day_number, digits, plain_dashes};
use crate::problem::BadValue;

const MONTHS: &str = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER";

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Minute,
    Hour,
    Day,
    Month,
    Weekday,
}

/// A cron line that matches at least one date.
#[derive(Clone, Debug)]
pub struct Cron {
    dates: Box<croner::Cron>,
    minutes: Vec<u16>,
}

impl Cron {
    pub fn matches_date(&self, date: NaiveDate) -> bool {
        let pattern = &self.dates.pattern;
        let weekday = croner::Weekday::from_days_from_sunday(date.weekday().num_days_from_sunday());
        pattern.month_match(date.month()).unwrap_or(false)
            && pattern.day_match(date.year(), date.month(), date.day(), weekday).unwrap_or(false)
    }

    /// The starts on a matching date, in order, as minutes after midnight.
    pub fn minutes(&self) -> &[u16] {
        &self.minutes
    }

    /// Whether both the day of the month and the weekday are given, so that either one is enough.
    pub fn ors_days(&self) -> bool {
        !self.dates.pattern.is_dom_wildcard() && !self.dates.pattern.is_dow_wildcard()
    }
}

impl FromStr for Cron {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let text = plain_dashes(input).to_uppercase();
        let text = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let fields: Vec<&str> = text.split_whitespace().collect();
        match fields.len() {
            5 => {}
            count @ (6 | 7) => {
                let five = fields[1..6].join(" ");
                let complaint = format!("has {count} fields, not five; without seconds and year it is {five:?}");
                return Err(BadValue::new(input, complaint));
            }
            _ => return Err(BadValue::new(input, "needs five fields: minute, hour, day of month, month, weekday")),
        }
        if !text.chars().all(|c| c.is_ascii_graphic() || c.is_whitespace()) {
            return Err(BadValue::new(input, "is not a cron line: it has a character that cron does not use"));
        }
        let kinds = [Field::Minute, Field::Hour, Field::Day, Field::Month, Field::Weekday];
        let plain = kinds.iter().zip(&fields).map(|(kind, field)| {
            field.split(',').map(|item| kind.unwrap_range(item).unwrap_or_else(|| item.to_owned())).collect::<Vec<_>>()
        });
        let plain = plain.map(|items| items.join(",")).collect::<Vec<_>>().join(" ");
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let dates = parser
            .build()
            .parse(&plain)
            .map_err(|error| BadValue::new(input, format!("is not a cron line: {error}")))?;
        let starts = |minute: &u16| {
            dates.pattern.hour_match(u32::from(minute / 60)).unwrap_or(false)
                && dates.pattern.minute_match(u32::from(minute % 60)).unwrap_or(false)
        };
        let cron = Self { minutes: (0..1440).filter(starts).collect(), dates: Box::new(dates) };
        // Weekdays and leap years repeat every 28 years.
        if cron.minutes.is_empty() || !NaiveDate::default().iter_days().take(28 * 366).any(|day| cron.matches_date(day))
        {
            return Err(BadValue::new(input, "never matches: no such date exists"));
        }
        Ok(cron)
    }
}

impl Field {
    /// Spells out what `croner` does not take: ranges that wrap, and full names.
    fn unwrap_range(self, item: &str) -> Option<String> {
        if let Some((day, nth)) = item.split_once('#') {
            return Some(format!("{}#{nth}", self.value(day)?));
        }
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, digits(step, 2).filter(|step| *step > 0)?),
            None => (item, 1),
        };
        let Some((first, last)) = range.split_once('-') else {
            return Some(self.value(item)?.to_string());
        };
        let (first, last) = (self.value(first)?, self.value(last)?);
        let (low, high) = self.bounds();
        let values: Vec<u32> = match first <= last {
            true => (first..=last).collect(),
            false if self == Self::Weekday => (first..7).chain(0..=last).collect(),
            false => (first..=high).chain(low..=last).collect(),
        };
        Some(values.iter().step_by(step as usize).map(u32::to_string).collect::<Vec<_>>().join(","))
    }

    fn bounds(self) -> (u32, u32) {
        match self {
            Self::Minute => (0, 59),
            Self::Hour => (0, 23),
            Self::Day => (1, 31),
            Self::Month => (1, 12),
            Self::Weekday => (0, 7),
        }
    }

    fn value(self, text: &str) -> Option<u32> {
        let named = match self {
            Self::Month => MONTHS.split(' ').position(|name| text.len() >= 3 && name.starts_with(text)).map(|m| m + 1),
            Self::Weekday => day_number(text).map(|day| (day + 1) % 7),
            _ => None,
        };
        let (low, high) = self.bounds();
        named.map(|value| value as u32).or(digits(text, 2)).filter(|value| (low..=high).contains(value))
    }
}
