//! Elapsed time.

use chrono::TimeDelta;

use crate::problem::BadValue;

/// Ten years: far from where arithmetic on times overflows.
const LONGEST_MS: f64 = 3660.0 * 86_400_000.0;

/// Reads a duration. A day is 24 hours.
///
/// ```
/// # use maint_core::time::{format_duration, parse_duration};
/// for text in ["90m", "1.5h", "1h 30m", "1 hour, 30 MINUTES"] {
///     assert_eq!(format_duration(parse_duration(text).unwrap()), "1h30m");
/// }
/// ```
pub fn parse_duration(input: &str) -> Result<TimeDelta, BadValue> {
    let bad = |hint: &str| BadValue::new(input, format!("is not a duration; {hint}"));
    let usual = "write it like 90m, 1h30m or 2d";
    let text = input.trim().to_lowercase();
    if text == "0" {
        return Ok(TimeDelta::zero());
    }
    let mut rest = text.as_str();
    let mut total = 0.0;
    loop {
        let (number, tail) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, tail) = split_while(tail.trim_start(), char::is_alphabetic);
        let amount: f64 = number.parse().map_err(|_| bad(usual))?;
        let unit_ms = match unit {
            "ms" => 1.0,
            "s" | "sec" | "secs" | "second" | "seconds" => 1e3,
            "m" | "min" | "mins" | "minute" | "minutes" => 60e3,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600e3,
            "d" | "day" | "days" => 86_400e3,
            "w" | "week" | "weeks" => 604_800e3,
            "" if tail.is_empty() && number == text && amount * 3600e3 <= LONGEST_MS => {
                return Err(bad(&format!("it needs a unit, as in {amount}m or {amount}h")));
            }
            "mo" | "month" | "months" | "y" | "year" | "years" => {
                return Err(bad("months and years vary in length, so use days, as in 30d"));
            }
            _ => return Err(bad(usual)),
        };
        total += amount * unit_ms;
        if total > LONGEST_MS {
            return Err(BadValue::new(input, "is longer than the limit of 3660d"));
        }
        rest = tail.trim_start_matches(|c: char| c.is_whitespace() || c == ',');
        if rest.is_empty() {
            return Ok(TimeDelta::milliseconds(total.round() as i64));
        }
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

/// The exact, clean form: `1h30m`.
pub fn format_duration(duration: TimeDelta) -> String {
    spell(duration, 5)
}

/// The two largest units, for people: `3h12m`, `2d4h`, `45s`.
pub fn format_roughly(duration: TimeDelta) -> String {
    spell(TimeDelta::seconds((duration.num_milliseconds() + 999) / 1000), 2)
}

fn spell(duration: TimeDelta, places: usize) -> String {
    let total = duration.num_milliseconds().max(0);
    let amounts = [
        (total / 86_400_000, "d"),
        (total / 3_600_000 % 24, "h"),
        (total / 60_000 % 60, "m"),
        (total / 1000 % 60, "s"),
        (total % 1000, "ms"),
    ];
    let shown = amounts.iter().skip_while(|(amount, _)| *amount == 0).take(places).filter(|(amount, _)| *amount > 0);
    let text: String = shown.map(|(amount, unit)| format!("{amount}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}
