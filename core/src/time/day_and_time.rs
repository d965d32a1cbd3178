//! A time of day that may name its weekday.

use std::{fmt, str::FromStr};

use chrono::Weekday;

use super::{TimeOfDay, days::day_number};
use crate::problem::BadValue;

/// One end of a weekly span: `18:00` or `Sun 18:00`.
///
/// ```
/// # use maint_core::time::DayAndTime;
/// assert_eq!("sunday, 6 PM".parse::<DayAndTime>().unwrap().to_string(), "Sun 18:00");
/// assert_eq!("6 pm".parse::<DayAndTime>().unwrap().day, None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DayAndTime {
    pub day: Option<Weekday>,
    pub time: TimeOfDay,
}

impl FromStr for DayAndTime {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let (word, rest) = input.trim().split_once(char::is_whitespace).unwrap_or_default();
        let day = day_number(word.trim_end_matches(',')).and_then(|number| Weekday::try_from(number as u8).ok());
        Ok(Self { day, time: if day.is_some() { rest.trim() } else { input }.parse()? })
    }
}

impl fmt::Display for DayAndTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.day {
            Some(day) => write!(f, "{day} {}", self.time),
            None => self.time.fmt(f),
        }
    }
}
