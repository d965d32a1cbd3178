//! Schedules of the Bottlerocket update operator: seven cron fields in UTC, with seconds first and Sunday as 1.
//!
//! A line that matches every second is a window. Any other is a time at which a round of updates starts, with no end.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use maint_core::{
    api::Span,
    problem::BadValue,
    time::{Cron, format_duration},
};

const DAYS: [&str; 7] = ["SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY"];

/// The spans that are open exactly when `line` is; none if it always is. `duration` is for a line that only starts.
pub fn schedule(line: &str, duration: Option<TimeDelta>) -> Result<Vec<Span>, BadValue> {
    let no_equal = |why: &str| BadValue::new(line, format!("has no equal: {why}"));
    let text = line.to_uppercase().replace('?', "*").split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let (second, minute, hour, day, month, weekday, year) = match text.split_whitespace().collect::<Vec<_>>()[..] {
        [a, b, c, d, e, f] => (a, b, c, d, e, f, "*"),
        [a, b, c, d, e, f, g] => (a, b, c, d, e, f, g),
        _ => {
            let complaint = "needs seven fields: second, minute, hour, day, month, weekday, year; for five, use --cron";
            return Err(BadValue::new(line, complaint));
        }
    };
    if year != "*" {
        return Err(no_equal("a cron span has no year; use --from and --until for dates"));
    }
    let weekdays = weekdays(weekday)
        .ok_or_else(|| BadValue::new(line, "has a wrong weekday; brupop takes 1 (Sunday) to 7, or names"))?;
    let (day, weekday) = days(day, &weekdays)
        .ok_or_else(|| no_equal("brupop needs both the day and the weekday to match, and cron either"))?;
    let is_all = |field: &str| ["*", "*/1", "0/1", "0-59"].contains(&field);
    let (minute, length) = match (second, duration) {
        (all, Some(_)) if is_all(all) => {
            return Err(BadValue::new(line, "is a window with its own length; leave out --duration"));
        }
        (all, None) if is_all(all) && is_all(minute) => ("0", TimeDelta::hours(1)),
        (all, None) if is_all(all) => (minute, TimeDelta::minutes(1)),
        ("0" | "00", Some(duration)) => (minute, duration),
        ("0" | "00", None) => {
            return Err(no_equal("it says when updates start but not when they stop; add --duration"));
        }
        _ => return Err(no_equal("a cron span starts on a whole minute, so the seconds must be * or 0")),
    };
    let cron = format!("{minute} {hour} {day} {month} {weekday}");
    cron.parse::<Cron>().map_err(|bad| BadValue::new(line, format!("cannot be used: {bad}")))?;
    if cron == "0 * * * *" && length == TimeDelta::hours(1) {
        return Ok(Vec::new());
    }
    Ok(vec![Span { cron: Some(cron), duration: Some(format_duration(length)), ..Span::default() }])
}

/// Counted from Sunday as 0.
fn weekdays(field: &str) -> Option<BTreeSet<usize>> {
    let day = |word: &str| match word.parse::<usize>() {
        Ok(number) => (1..=7).contains(&number).then(|| number - 1),
        Err(_) => DAYS.iter().position(|name| word.len() >= 3 && name.starts_with(word)),
    };
    let mut days = BTreeSet::new();
    for item in field.split(',') {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (0, 6),
            Some((first, last)) => (day(first)?, day(last)?),
            None => (day(range)?, if step.is_some() { 6 } else { day(range)? }),
        };
        let step = step.map_or(Some(1), |step| step.parse().ok().filter(|step| *step > 0))?;
        days.extend((first <= last).then_some(first..=last)?.step_by(step));
    }
    Some(days)
}

/// The day and weekday fields that match when both of brupop's do.
fn days<'a>(day: &'a str, weekdays: &BTreeSet<usize>) -> Option<(&'a str, String)> {
    let names =
        |suffix: &str| weekdays.iter().map(|day| format!("{}{suffix}", &DAYS[*day][..3])).collect::<Vec<_>>().join(",");
    match day {
        _ if weekdays.len() == DAYS.len() => Some((day, "*".to_owned())),
        "*" | "1-31" => Some(("*", names(""))),
        _ => {
            let week = ["1-7", "8-14", "15-21", "22-28"].iter().position(|week| *week == day)?;
            Some(("*", names(&format!("#{}", week + 1))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(line: &str, hours: Option<i64>) -> String {
        match schedule(line, hours.map(TimeDelta::hours)).as_deref() {
            Ok([Span { cron: Some(cron), duration: Some(duration), .. }]) => format!("{cron} for {duration}"),
            Ok(other) => format!("{other:?}"),
            Err(bad) => bad.to_string(),
        }
    }

    #[test]
    fn sunday_is_one() {
        assert_eq!(convert("* * 1-4 * * 1 *", None), "0 1-4 * * SUN for 1h");
        assert_eq!(convert("* * 22 ? * 2-4, sat *", None), "0 22 * * MON,TUE,WED,SAT for 1h");
        assert_eq!(convert("* 0-29 3 * * */3 *", None), "0-29 3 * * SUN,WED,SAT for 1m");
        assert!(convert("* * * * * 0 *", None).contains("wrong weekday"));
    }

    #[test]
    fn the_default_is_always_open_and_a_start_takes_a_duration() {
        assert_eq!(convert("* * * * * * *", None), "[]");
        assert_eq!(convert("0 0 10 * * Mon *", Some(3)), "0 10 * * MON for 3h");
    }

    #[test]
    fn a_day_and_a_weekday_convert_only_as_the_nth_weekday() {
        assert_eq!(convert("* * 2 8-14 * 7 *", None), "0 2 * * SAT#2 for 1h");
        assert!(convert("* * 2 13 * Fri *", None).contains("has no equal"));
    }

    #[test]
    fn what_has_no_equal_is_refused() {
        for line in ["0 0 10 * * Mon *", "* * 2 * * * 2027", "0-30 * 2 * * * *"] {
            assert!(convert(line, None).starts_with(&format!("{line:?} has no equal")), "{line}");
        }
    }
}
