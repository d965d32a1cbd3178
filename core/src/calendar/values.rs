//! Dates, times, durations and offsets as iCalendar writes them. An error is a complaint about the value.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use super::quote;

/// The longest that an event may last. It keeps every sum of a time and a length within range.
const LONGEST: TimeDelta = TimeDelta::days(10_000 * 366);

/// A date or a time as it is written, without its TZID.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    Date(NaiveDate),
    Local(NaiveDateTime),
    Utc(NaiveDateTime),
}

impl Stamp {
    pub fn parse(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_ascii_uppercase();
        let is_number = |digits: &str, length| digits.len() == length && digits.bytes().all(|b| b.is_ascii_digit());
        let read = || {
            let (date, time) = upper.split_once('T').map_or((&*upper, None), |(date, time)| (date, Some(time)));
            let date = NaiveDate::parse_from_str(date, "%Y%m%d").ok().filter(|_| is_number(date, 8))?;
            let Some(time) = time else { return Some(Self::Date(date)) };
            let digits = time.strip_suffix('Z').unwrap_or(time);
            let number: u32 = digits.parse().ok().filter(|_| is_number(digits, 6))?;
            let local = date.and_hms_opt(number / 10_000, number / 100 % 100, number % 100)?;
            Some(if time.ends_with('Z') { Self::Utc(local) } else { Self::Local(local) })
        };
        read().ok_or_else(|| format!("{} is not a date or time like 20270109 or 20270109T080000", quote(text)))
    }

    /// What the clock shows. A date is its midnight.
    pub fn clock(self) -> NaiveDateTime {
        match self {
            Self::Date(date) => date.and_time(NaiveTime::MIN),
            Self::Local(time) | Self::Utc(time) => time,
        }
    }
}

/// How long an event lasts: first by the clock on the wall, which may be changed meanwhile, and then in elapsed time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Length {
    pub wall: TimeDelta,
    pub elapsed: TimeDelta,
}

impl Length {
    /// Reads `P1D` or `PT1H30M`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let read = || {
            let span: jiff::Span = Some(text.trim()).filter(|text| text.contains(['P', 'p']))?.parse().ok()?;
            let days = i64::from(span.get_weeks()) * 7 + i64::from(span.get_days());
            let seconds = i64::from(span.get_hours()) * 3600 + span.get_minutes() * 60 + span.get_seconds();
            let length = Self { wall: TimeDelta::try_days(days)?, elapsed: TimeDelta::try_seconds(seconds)? };
            let is_plain = span.get_years() == 0 && span.get_months() == 0 && !span.is_negative();
            (is_plain && length.about() <= LONGEST).then_some(length)
        };
        read().ok_or_else(|| format!("{} is not a duration like P1D or PT1H30M", quote(text)))
    }

    /// Exact unless the clocks are changed meanwhile.
    pub fn about(self) -> TimeDelta {
        self.wall + self.elapsed
    }
}

/// Reads `+0100` or `-053000`.
pub fn parse_offset(text: &str) -> Result<TimeDelta, String> {
    let read = || {
        let digits = text.strip_prefix(['+', '-']).filter(|digits| [4, 6].contains(&digits.len()))?;
        let Stamp::Local(time) = Stamp::parse(&format!("20000101T{digits:0<6}")).ok()? else { return None };
        let offset = time.time() - NaiveTime::MIN;
        Some(if text.starts_with('-') { -offset } else { offset })
    };
    read().ok_or_else(|| format!("{} is not an offset like +0100", quote(text)))
}
