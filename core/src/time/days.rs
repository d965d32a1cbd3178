//! Sets of weekdays.

use std::{fmt, str::FromStr};

use chrono::Weekday;

use super::plain_dashes;
use crate::problem::{BadValue, nearest};

const NAMES: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Some days of the week, never none.
///
/// ```
/// # use maint_core::time::Days;
/// for text in ["Mon-Fri", "weekdays", "monday – FRIDAY", "mon, tues, wed to fri"] {
///     assert_eq!(text.parse::<Days>().unwrap().to_string(), "Mon-Fri");
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Days(u8);

impl Days {
    pub const ALL: Self = Self(0x7f);

    pub fn contains(self, day: Weekday) -> bool {
        self.has(day.num_days_from_monday() as usize)
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn is_one(self) -> bool {
        self.0.is_power_of_two()
    }

    fn has(self, day: usize) -> bool {
        self.0 >> day & 1 == 1
    }

    /// The clean form, as items of a `days` list: `["Mon-Wed", "Sat"]`.
    pub fn items(self) -> Vec<String> {
        let days: Vec<usize> = (0..7).filter(|day| self.has(*day)).collect();
        let item = |run: &[usize]| match run {
            [first, .., last] => format!("{}-{}", &NAMES[*first][..3], &NAMES[*last][..3]),
            _ => run.iter().map(|day| &NAMES[*day][..3]).collect(),
        };
        days.chunk_by(|a, b| a + 1 == *b).map(item).collect()
    }
}

impl From<Weekday> for Days {
    fn from(day: Weekday) -> Self {
        Self(1 << day.num_days_from_monday())
    }
}

/// The day that a name or its first two or more letters stand for, counted from Monday as 0.
pub(super) fn day_number(word: &str) -> Option<usize> {
    let word = word.trim_end_matches('.').to_lowercase();
    let is = |word: &str| NAMES.iter().position(|name| word.len() >= 2 && name.to_lowercase().starts_with(word));
    is(&word).or_else(|| is(word.strip_suffix('s').filter(|singular| singular.len() >= 3)?))
}

impl FromStr for Days {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let text = plain_dashes(&input.to_lowercase()).replace("..", "-").replace("every day", "daily");
        let text = text.replace("--", "-").replace('-', " - ").replace([',', ';', '/', '&', '+'], " ");
        let words: Vec<&str> = text.split_whitespace().filter(|word| *word != "and").collect();
        match read_words(&words) {
            Some(0) => Err(BadValue::new(input, "names no day; write it like Mon-Fri or Sat,Sun")),
            Some(days) => Ok(Self(days)),
            None => Err(BadValue::new(input, format!("is not a day or a range of days; {}", hint(&words)))),
        }
    }
}

fn read_words(mut words: &[&str]) -> Option<u8> {
    let mut days = 0;
    while !words.is_empty() {
        let (bits, used) = match words {
            [first, "-" | "to" | "through" | "thru", last, ..] => {
                let (first, last) = (day_number(first)?, day_number(last)?);
                ((0..=(last + 7 - first) % 7).fold(0, |bits, step| bits | 1 << ((first + step) % 7)), 3)
            }
            ["weekday" | "weekdays", ..] => (0x1f, 1),
            ["weekend" | "weekends", ..] => (0x60, 1),
            ["daily" | "everyday" | "all" | "*", ..] => (0x7f, 1),
            _ => (1 << day_number(words[0])?, 1),
        };
        days |= bits;
        words = &words[used..];
    }
    Some(days)
}

/// Suggests all the days that were named, not only the one that was misspelt.
fn hint(words: &[&str]) -> String {
    if words.iter().any(|word| word.bytes().all(|b| b.is_ascii_digit())) {
        return "systems number the days differently, so use names such as Mon-Fri".to_owned();
    }
    let known = || NAMES.into_iter().chain(NAMES.iter().map(|name| &name[..3])).chain(["weekdays", "weekends"]);
    let is_right = |word: &str| ["-", "to", "through", "thru"].contains(&word) || read_words(&[word]).is_some();
    let corrected = words.iter().map(|word| if is_right(word) { Some(*word) } else { nearest(word, known()) });
    let corrected: Vec<&str> = corrected.collect::<Option<_>>().unwrap_or_default();
    match (corrected.as_slice(), read_words(&corrected)) {
        ([only], Some(_)) => format!("did you mean {only}?"),
        (_, Some(days @ 1..)) => format!("did you mean {}?", Days(days)),
        _ => "write it like Mon-Fri or Sat,Sun".to_owned(),
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.items().join(","))
    }
}
