//! Dates, local times and instants: the ends of a span that happens once.

use std::{fmt, str::FromStr};

use chrono::{Datelike, FixedOffset, NaiveDate, NaiveDateTime, TimeDelta};

use super::{Time, TimeOfDay, Zone, digits, plain_dashes};
use crate::problem::BadValue;

const YEARS: std::ops::RangeInclusive<i32> = 1970..=9000;
const NOT_A_DATE: &str = "is not a date; write it like 2027-01-09 or 2027-01-09 08:00";

/// A point in time, which may need a zone to pin it down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Date(NaiveDate),
    Local(NaiveDateTime),
    Instant(Time),
}

impl Moment {
    /// As the start of a range: a date means its first instant.
    pub fn start(self, zone: &Zone) -> Time {
        match self {
            Self::Date(date) => zone.resolve(TimeOfDay::MIDNIGHT.on(date)),
            Self::Local(local) => zone.resolve(local),
            Self::Instant(time) => time,
        }
    }

    /// As the end of a range: a date includes that whole day.
    pub fn end(self, zone: &Zone) -> Time {
        match self {
            Self::Date(date) => zone.resolve(TimeOfDay::END_OF_DAY.on(date)),
            _ => self.start(zone),
        }
    }
}

impl FromStr for Moment {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let text = plain_dashes(input.trim()).to_uppercase();
        let (date, time) = text.split_once(|c: char| c == 'T' || c.is_whitespace()).unwrap_or((&text, ""));
        let date = parse_date(input, date, time)?;
        if time.is_empty() {
            return Ok(Self::Date(date));
        }
        let bad = || BadValue::new(input, "has no usable time; write 2027-01-09 08:00 or 2027-01-09T08:00:00+01:00");
        let (clock, offset) = match (time.strip_suffix('Z').or(time.strip_suffix("UTC")), time.find(['+', '-'])) {
            (Some(clock), _) => (clock, FixedOffset::east_opt(0)),
            (None, Some(sign)) => (&time[..sign], Some(parse_offset(&time[sign..]).ok_or_else(bad)?)),
            (None, None) => (time, None),
        };
        let (clock, fraction) = match clock.trim().split_once('.') {
            Some((whole, fraction)) if whole.matches(':').count() == 2 && digits(fraction, 9).is_some() => {
                (whole, digits(&format!("{fraction:0<9}"), 9).ok_or_else(bad)?)
            }
            _ => (clock, 0),
        };
        let local = clock.parse::<TimeOfDay>().map_err(|_| bad())?.on(date) + TimeDelta::nanoseconds(fraction.into());
        Ok(offset.map_or(Self::Local(local), |offset| Self::Instant((local - offset).and_utc())))
    }
}

/// Takes `+01:00` or `+0100`. A bare `-10` is refused: `08:00-10` reads like a range.
fn parse_offset(text: &str) -> Option<FixedOffset> {
    let number = text.get(1..)?.replacen(':', "", 1);
    let (hours, minutes) = digits(&number, 4).filter(|_| number.len() == 4).map(|n| (n / 100, n % 100))?;
    let seconds = i32::try_from(hours * 3600 + minutes * 60).ok().filter(|_| minutes < 60)?;
    FixedOffset::east_opt(if text.starts_with('-') { -seconds } else { seconds })
}

/// `time` is what follows the date; a suggestion keeps it.
fn parse_date(input: &str, text: &str, time: &str) -> Result<NaiveDate, BadValue> {
    let parts: Vec<&str> = text.split(['-', '/', '.']).collect();
    let numbers: Option<Vec<u32>> = parts.iter().map(|part| digits(part, 4)).collect();
    let date = |year: u32, month, day| NaiveDate::from_ymd_opt(year as i32, month, day);
    let complaint = match numbers.as_deref() {
        Some(&[year, month, day]) if parts[0].len() == 4 => match date(year, month, day) {
            Some(date) if YEARS.contains(&date.year()) => return Ok(date),
            Some(_) => format!("is outside the years {} to {}", YEARS.start(), YEARS.end()),
            None => "is not a day in the calendar".to_owned(),
        },
        Some(&[first, second, year]) if parts[2].len() == 4 => {
            let reading = |month, day| with_time(date(year, month, day)?, time);
            match (reading(first, second), reading(second, first)) {
                (Some(one), Some(other)) if one != other => format!("is ambiguous; write {one} or {other}"),
                (Some(moment), _) | (_, Some(moment)) => format!("must start with the year; did you mean {moment}?"),
                _ => NOT_A_DATE.to_owned(),
            }
        }
        _ => match with_month_name(input) {
            Some(moment) => format!("must be in numbers, the year first; did you mean {moment}?"),
            None => NOT_A_DATE.to_owned(),
        },
    };
    Err(BadValue::new(input, complaint))
}

fn with_time(date: NaiveDate, time: &str) -> Option<Moment> {
    let moment = format!("{date} {}", time.trim()).parse::<Moment>().ok()?;
    moment.to_string().parse().ok()
}

/// Reads `9 Jan 2027` and `January 9, 2027 8pm` as a guess at what was meant.
fn with_month_name(input: &str) -> Option<Moment> {
    let input = input.trim();
    let text = input.replace([',', '.', '-'], " ");
    let read = |format| {
        let (date, rest) = NaiveDate::parse_and_remainder(&text, format).ok()?;
        let time = input.get(input.len() - rest.len()..)?;
        with_time(Some(date).filter(|date| YEARS.contains(&date.year()))?, time.trim_start_matches(','))
    };
    ["%d %B %Y", "%B %d %Y"].into_iter().find_map(read)
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Date(date) => write!(f, "{date}"),
            Self::Local(local) => {
                let text = local.to_string();
                f.write_str(text.strip_suffix(":00").unwrap_or(&text))
            }
            Self::Instant(time) => f.write_str(&time.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true)),
        }
    }
}
