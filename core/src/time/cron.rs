//! Five-field cron lines. `croner` says which dates and minutes match; zones are left to [`super::Zone`].

use std::{fmt, str::FromStr};

use chrono::{Datelike, NaiveDate};
use croner::parser::{CronParser, Seconds, Year};

use super::{cron_advice, days::day_number, digits, plain_dashes};
use crate::problem::BadValue;

const MONTHS: &str = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER";
const NICKNAMES: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * SUN"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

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
    line: String,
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

    /// Whether both the day of the month and the weekday are given, with no `+`, so that either one is enough.
    pub fn ors_days(&self) -> bool {
        let pattern = &self.dates.pattern;
        !pattern.is_dom_wildcard() && !pattern.is_dow_wildcard() && !self.line.contains('+')
    }

    /// What is legal in this line but probably not meant.
    pub fn doubts(&self) -> Vec<String> {
        cron_advice::doubts(self)
    }

    /// For a line that gives no day of the month: whether it matches a weekday, counted from Sunday as 0.
    pub(super) fn has_weekday(&self, number: u64) -> bool {
        // 1970 began on a Thursday.
        self.matches_date(NaiveDate::default() + chrono::Days::new(3 + number))
    }

    /// Reads a line with no zone before it. The error is the complaint about it.
    pub(super) fn read(input: &str) -> Result<Self, String> {
        let text = plain_dashes(input).to_uppercase();
        let text = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let text = if text.starts_with('@') { expand_nickname(&text)? } else { &text };
        let fields: Vec<&str> = text.split_whitespace().collect();
        match fields.len() {
            5 => {}
            6.. => return Err(cron_advice::for_extra_fields(&fields)),
            _ => return Err(cron_advice::FIVE_FIELDS.to_owned()),
        }
        if !text.chars().all(|c| c.is_ascii_graphic() || c.is_whitespace()) {
            return Err("is not a cron line: it has a character that cron does not use".to_owned());
        }
        let kinds = [Field::Minute, Field::Hour, Field::Day, Field::Month, Field::Weekday];
        let plain: Vec<String> = kinds.iter().zip(&fields).map(|(kind, field)| kind.spell_out(field)).collect();
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let dates = parser.build().parse(&plain.join(" ")).map_err(|error| format!("is not a cron line: {error}"))?;
        let starts = |minute: &u16| {
            dates.pattern.hour_match(u32::from(minute / 60)).unwrap_or(false)
                && dates.pattern.minute_match(u32::from(minute % 60)).unwrap_or(false)
        };
        let minutes = (0..1440).filter(starts).collect();
        let cron = Self { line: fields.join(" "), minutes, dates: Box::new(dates) };
        // Weekdays and leap years repeat every 28 years.
        let mut days = NaiveDate::default().iter_days().take(28 * 366);
        if cron.minutes.is_empty() || !days.any(|day| cron.matches_date(day)) {
            return Err("never matches: no such date exists".to_owned());
        }
        Ok(cron)
    }
}

fn expand_nickname(text: &str) -> Result<&'static str, String> {
    let found = NICKNAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, line)| *line).ok_or_else(|| {
        let names: Vec<&str> = NICKNAMES.iter().map(|(name, _)| *name).collect();
        format!("is neither five fields nor one of {}", names.join(", "))
    })
}

impl FromStr for Cron {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let (first, rest) = input.trim().split_once(char::is_whitespace).unwrap_or_default();
        let read = cron_advice::for_zone_prefix(first, rest).map_or_else(|| Self::read(input), Err);
        read.map_err(|complaint| BadValue::new(input, complaint))
    }
}

/// The clean form: five upper-case fields.
impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line)
    }
}

impl Field {
    /// Spells out what `croner` does not take: ranges that wrap, and full names.
    fn spell_out(self, field: &str) -> String {
        let (sign, items) = field.split_at(usize::from(field.starts_with('+')));
        let items = items.split(',').map(|item| self.unwrap_range(item).unwrap_or_else(|| item.to_owned()));
        format!("{sign}{}", items.collect::<Vec<_>>().join(","))
    }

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
        let values: Vec<u32> = match self {
            _ if first <= last => (first..=last).collect(),
            Self::Weekday => (first..7).chain(0..=last).collect(),
            _ => (first..=high).chain(low..=last).collect(),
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
