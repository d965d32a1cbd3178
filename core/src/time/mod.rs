//! Times, days, durations, dates, zones and cron lines, read as people write them.

mod cron;
mod cron_advice;
mod day_and_time;
mod days;
mod duration;
mod moment;
mod time_of_day;
mod zone;

pub use cron::Cron;
pub use day_and_time::DayAndTime;
pub use days::Days;
pub use duration::{format_duration, format_roughly, parse_duration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use moment::Moment;
pub use time_of_day::TimeOfDay;
pub use zone::{Zone, zone_data_version};

/// An instant.
pub type Time = chrono::DateTime<chrono::Utc>;

/// Converts from the type that `k8s-openapi` keeps its times in.
pub fn from_timestamp(timestamp: jiff::Timestamp) -> Time {
    Time::from_timestamp_micros(timestamp.as_microsecond()).unwrap_or_default()
}

/// Converts to the type that `k8s-openapi` keeps its times in, clamped to its range.
pub fn to_timestamp(time: Time) -> jiff::Timestamp {
    let limit = if time.timestamp() < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    jiff::Timestamp::from_microsecond(time.timestamp_micros()).unwrap_or(limit)
}

/// When the API server created an object, to the second.
pub fn created(metadata: &ObjectMeta) -> Option<Time> {
    metadata.creation_timestamp.as_ref().map(|time| from_timestamp(time.0))
}

/// RFC 3339 in UTC, to the second.
pub fn rfc3339(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// A number of one to `most` ASCII digits, with no sign.
fn digits(text: &str, most: usize) -> Option<u32> {
    ((1..=most).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit())).then(|| text.parse().ok())?
}

/// Turns the dashes that word processors and chat tools put in into hyphens.
fn plain_dashes(text: &str) -> String {
    text.replace(|c| matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}' | '\u{fe58}' | '\u{fe63}' | '\u{ff0d}'), "-")
}
