//! Which of the dates of a repeating span count, and by how many days they are moved.

use chrono::{NaiveDate, TimeDelta};

use crate::{
    api::Span,
    problem::{BadValue, Problem},
    time::Moment,
};

const MOST_WEEKS: i32 = 52;
const MOST_OFFSET_DAYS: i32 = 31;

/// A span's `everyWeeks`, `startingOn` and `offsetDays`. Weeks are counted in days, so no year's end disturbs them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rhythm {
    every_weeks: i64,
    pub starting_on: Option<NaiveDate>,
    offset: TimeDelta,
}

impl Rhythm {
    /// The first of the three fields that `span` has.
    pub fn field_in(span: &Span) -> Option<&'static str> {
        let given = [
            ("everyWeeks", span.every_weeks.is_some()),
            ("startingOn", span.starting_on.is_some()),
            ("offsetDays", span.offset_days.is_some()),
        ];
        given.into_iter().find(|(_, is_given)| *is_given).map(|(name, _)| name)
    }

    pub fn read(span: &Span, field: &str) -> Result<Self, Problem> {
        let number = |name: &str, value: i32, least: i32, most: i32| {
            let bad = || BadValue::new(&value.to_string(), format!("is not from {least} to {most}"));
            Some(i64::from(value))
                .filter(|_| (least..=most).contains(&value))
                .ok_or_else(|| bad().at(format!("{field}.{name}")))
        };
        let every_weeks = number("everyWeeks", span.every_weeks.unwrap_or(1), 1, MOST_WEEKS)?;
        let offset = number("offsetDays", span.offset_days.unwrap_or(0), -MOST_OFFSET_DAYS, MOST_OFFSET_DAYS)?;
        let date = |text: &str| match text.parse()? {
            Moment::Date(date) => Ok(date),
            _ => Err(BadValue::new(text, "has a time; give the date alone, like 2027-01-09")),
        };
        let field = format!("{field}.startingOn");
        let starting_on = span.starting_on.as_deref().map(date).transpose().map_err(|bad| bad.at(&field))?;
        if every_weeks > 1 && starting_on.is_none() {
            return Err(Problem::new(field, "is missing; everyWeeks needs a date to count the weeks from"));
        }
        Ok(Self { every_weeks, starting_on, offset: TimeDelta::days(offset) })
    }

    /// The date that the days or the cron line must match for the span to start on `date`. None in a week that is out.
    pub fn origin(self, date: NaiveDate) -> Option<NaiveDate> {
        let origin = date.checked_sub_signed(self.offset)?;
        let counts = |first| origin >= first && (origin - first).num_weeks() % self.every_weeks == 0;
        self.starting_on.is_none_or(counts).then_some(origin)
    }

    /// The earliest date on which the span could start.
    pub fn first_start(self) -> Option<NaiveDate> {
        Some(self.starting_on? + self.offset)
    }

    pub fn skips_weeks(self) -> bool {
        self.every_weeks > 1
    }
}
