//! What a clock on the wall shows.

use std::{fmt, str::FromStr};

use chrono::{NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};

use super::digits;
use crate::problem::BadValue;

/// A time from `00:00` to `24:00`, both included.
///
/// ```
/// # use maint_core::time::TimeOfDay;
/// for text in ["21:00", "9pm", " 9:00 P.M. ", "21:0:0"] {
///     assert_eq!(text.parse::<TimeOfDay>().unwrap().to_string(), "21:00");
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeOfDay(u32);

impl TimeOfDay {
    pub const MIDNIGHT: Self = Self(0);
    pub const END_OF_DAY: Self = Self(86_400);

    /// This time on `date`; `24:00` is the start of the next day.
    pub fn on(self, date: NaiveDate) -> NaiveDateTime {
        date.and_time(NaiveTime::MIN) + TimeDelta::seconds(self.0.into())
    }
}

impl FromStr for TimeOfDay {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let text = input.trim().to_lowercase();
        match text.as_str() {
            "midnight" => return Ok(Self::MIDNIGHT),
            "noon" => return Ok(Self(12 * 3600)),
            _ => {}
        }
        let halves = [("am", 0), ("a.m.", 0), ("pm", 12), ("p.m.", 12)];
        let half = halves.iter().find_map(|(suffix, offset)| Some((text.strip_suffix(suffix)?, *offset)));
        let clock = half.map_or(text.as_str(), |(clock, _)| clock);
        let parts: Option<Vec<u32>> = clock.split(':').map(|part| digits(part.trim(), 2)).collect();
        let (hour, minute, second) = match parts.as_deref() {
            Some(&[hour]) => (hour, 0, 0),
            Some(&[hour, minute]) => (hour, minute, 0),
            Some(&[hour, minute, second]) => (hour, minute, second),
            _ => return Err(BadValue::new(input, format!("is not a time of day; {}", suggestion(&text)))),
        };
        let hour = match half {
            Some((_, offset)) if (1..=12).contains(&hour) => hour % 12 + offset,
            Some(_) => return Err(BadValue::new(input, "mixes the 12-hour and 24-hour clocks; write 21:00 or 9pm")),
            None => hour,
        };
        let time = Self(hour * 3600 + minute * 60 + second);
        if minute > 59 || second > 59 || time > Self::END_OF_DAY {
            return Err(BadValue::new(input, "is not a time of day; times run from 00:00 to 24:00"));
        }
        Ok(time)
    }
}

/// Reads `2200`, `22.00` and `22h00` as a guess at what was meant.
fn suggestion(text: &str) -> String {
    let joined = || text.split_at_checked(text.len().checked_sub(2)?);
    let parts = text.split_once(['.', 'h']).or_else(joined).filter(|(_, minute)| minute.len() == 2);
    match parts.and_then(|(hour, minute)| digits(hour, 2).zip(digits(minute, 2))) {
        Some((hour @ 0..24, minute @ 0..60)) => {
            format!("did you mean {hour:02}:{minute:02}?")
        }
        _ => "write it like 22:00 or 9pm".to_owned(),
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.0 / 3600, self.0 / 60 % 60)?;
        match self.0 % 60 {
            0 => Ok(()),
            second => write!(f, ":{second:02}"),
        }
    }
}
