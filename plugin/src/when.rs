//! A time on the command line: everything that a window's `from` takes, and what only makes sense as of now.

use std::str::FromStr;

use chrono::{Datelike, Days, SubsecRound, Weekday};
use maint_core::{
    problem::BadValue,
    time::{Moment, Time, TimeOfDay, Zone},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Now,
    Fixed(Moment),
    /// `today` or `tomorrow`, with or without a time.
    DaysAhead(u64, Option<TimeOfDay>),
    /// The next such day, today included, with or without a time.
    Day(Weekday, Option<TimeOfDay>),
    /// The next time that the clock shows this.
    Next(TimeOfDay),
}

impl When {
    pub fn moment(self, zone: &Zone, now: Time) -> Moment {
        let day = |ahead| zone.local(now).date_naive() + Days::new(ahead);
        match self {
            Self::Now => Moment::Instant(now.trunc_subsecs(0)),
            Self::Fixed(moment) => moment,
            Self::DaysAhead(ahead, None) => Moment::Date(day(ahead)),
            Self::DaysAhead(ahead, Some(time)) => Moment::Local(time.on(day(ahead))),
            Self::Day(weekday, time) => {
                let has_passed = time.is_some_and(|time| zone.resolve(time.on(day(0))) <= now);
                let ahead = weekday.days_since(day(0).weekday());
                Self::DaysAhead(if ahead == 0 && has_passed { 7 } else { ahead.into() }, time).moment(zone, now)
            }
            Self::Next(time) => Moment::Local(time.on(day((zone.resolve(time.on(day(0))) <= now).into()))),
        }
    }

    /// As the end of a range: a time alone is the first such time after `start`.
    pub fn after(self, start: Time, zone: &Zone, now: Time) -> Moment {
        self.moment(zone, if matches!(self, Self::Next(_)) { start } else { now })
    }
}

impl FromStr for When {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let text = input.trim().to_lowercase();
        for (word, ahead) in [("today", 0), ("tomorrow", 1)] {
            if let Some(time) = text.strip_prefix(word).map(str::trim) {
                return Ok(Self::DaysAhead(ahead, (!time.is_empty()).then(|| time.parse()).transpose()?));
            }
        }
        let (word, time) = text.split_once([' ', ',']).unwrap_or((&text, ""));
        if let Ok(weekday) = word.parse::<Weekday>()
            && let Ok(time) = (!time.trim().is_empty()).then(|| time.trim().parse()).transpose()
        {
            return Ok(Self::Day(weekday, time));
        }
        match text.parse() {
            _ if text == "now" => Ok(Self::Now),
            // A bare number could as well be a day of the month or a number of hours.
            Ok(time) if !text.bytes().all(|byte| byte.is_ascii_digit()) => Ok(Self::Next(time)),
            _ => input.parse().map(Self::Fixed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_alone_means_the_next_such_time_in_the_zone() {
        let (zone, now) = ("Europe/Berlin".parse().unwrap(), "2027-01-08T17:48:00.5Z".parse().unwrap());
        let read = |text: &str| text.parse::<When>().unwrap().moment(&zone, now).to_string();
        assert_eq!(read("9PM"), "2027-01-08 21:00");
        assert_eq!(read("18:00"), "2027-01-09 18:00");
        assert_eq!(read(" Tomorrow 6am"), "2027-01-09 06:00");
        assert_eq!(read("today"), "2027-01-08");
        assert_eq!(read("now"), "2027-01-08T17:48:00Z");
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        assert!("6".parse::<When>().is_err());
        let error = "03/04/2027".parse::<When>().unwrap_err().to_string();
        assert_eq!(error, r#""03/04/2027" is ambiguous; write 2027-03-04 or 2027-04-03"#);
    }
}
