//! Values as people type them: each gives the clean form's result, or an error that quotes it and helps.

use std::{fmt::Display, str::FromStr};

use maint_core::{
    json::FieldPath,
    policy::presets,
    problem::BadValue,
    time::{Cron, Days, Moment, TimeOfDay, Zone, format_duration, parse_duration},
};
use serde_json::json;

use crate::policy;

mod advice;

#[track_caller]
fn reads<T: FromStr<Err = BadValue> + Display>(cases: &[(&str, &str)]) {
    for (input, clean) in cases {
        assert_eq!(input.parse::<T>().map(|value| value.to_string()).as_deref(), Ok(*clean), "{input:?}");
    }
}

#[track_caller]
fn refuses<T>(parse: impl Fn(&str) -> Result<T, BadValue>, cases: &[(&str, &str)]) {
    for (input, hint) in cases {
        let message = parse(input).err().unwrap_or_else(|| panic!("{input:?} was taken")).to_string();
        assert!(message.starts_with(&format!("{input:?}")) && message.contains(hint), "{message}");
    }
}

#[test]
fn times_of_day() {
    reads::<TimeOfDay>(&[
        ("23:55:0", "23:55"),
        ("0:10:0", "00:10"),
        ("12am", "00:00"),
        ("12:30 PM", "12:30"),
        ("24:00", "24:00"),
        ("9:0:5", "09:00:05"),
    ]);
    let cases = [
        ("2200", "22:00?"),
        ("22.30", "22:30?"),
        ("24:01", "00:00 to 24:00"),
        ("13pm", "12-hour"),
        ("", "22:00"),
        ("-1:00", "22:00"),
    ];
    refuses(str::parse::<TimeOfDay>, &cases);
}

#[test]
fn days() {
    reads::<Days>(&[
        ("FRI—MON", "Mon,Fri-Sun"),
        (" Saturdays & sundays", "Sat-Sun"),
        ("Tu..Th", "Tue-Thu"),
        ("every day", "Mon-Sun"),
        ("wed", "Wed"),
    ]);
    refuses(
        str::parse::<Days>,
        &[
            ("1-5", "use names"),
            ("Wensday", "Wednesday?"),
            ("Mon-", "Mon-Fri"),
            ("T", "not a day"),
            (" ", "names no day"),
        ],
    );
}

#[test]
fn durations() {
    let clean = |text| parse_duration(text).map(format_duration).unwrap();
    assert_eq!(["2D", "0", " 36 h ", "0.5s", "1w"].map(clean), ["2d", "0s", "1d12h", "500ms", "7d"]);
    let cases = [
        ("90", "90m or 90h"),
        ("1h30", "1h30m"),
        ("-1h", "90m"),
        ("1 month", "30d"),
        ("1,5h", "90m"),
        ("99999d", "3660d"),
        ("", "90m"),
    ];
    refuses(parse_duration, &cases);
}

#[test]
fn dates() {
    reads::<Moment>(&[
        ("2027/1/9", "2027-01-09"),
        ("2027-01-09t8pm", "2027-01-09 20:00"),
        ("2027-01-09 24:00", "2027-01-10 00:00"),
        ("2027-01-09T08:00:00.5+01:00", "2027-01-09T07:00:00.500Z"),
        ("2027-01-09 08:00 utc", "2027-01-09T08:00:00Z"),
    ]);
    let cases = [
        ("03/04/2027", "2027-03-04 or 2027-04-03"),
        ("24.12.2027", "2027-12-24?"),
        ("2027-02-30", "calendar"),
        ("2027-01-09 08:00-10", "no usable time"),
        ("2027-01-09 08:00 PST", "no usable time"),
        ("0001-01-01", "1970"),
    ];
    refuses(str::parse::<Moment>, &cases);
}

#[test]
fn zones() {
    assert_eq!(
        [" america/new york ", "utc"].map(|name| name.parse::<Zone>().unwrap().name().to_owned()),
        ["America/New_York", "UTC"]
    );
    let cases = [
        ("PST", "America/Los_Angeles"),
        ("est", "America/New_York"),
        ("Berlin", "Europe/Berlin?"),
        ("UTC+2", "IANA"),
        ("Etc/Unknown", "not a time zone"),
    ];
    refuses(str::parse::<Zone>, &cases);
}

#[test]
fn cron_lines() {
    assert_eq!("0 22-2/2 * * *".parse::<Cron>().unwrap().minutes(), [0, 120, 1320]);
    let matches = |line: &str, date: &str| line.parse::<Cron>().unwrap().matches_date(date.parse().unwrap());
    assert!(
        matches("0 0 * November–february friday-MON", "2027-01-03") && !matches("0 0 * nov-feb FRI-MON", "2027-01-05")
    );
    assert!(
        matches("0 0 * * 7#1", "2027-01-03")
            && matches("0 0 L * *", "2028-02-29")
            && matches("0 0 * * 5L", "2027-01-29")
    );
    refuses(
        str::parse::<Cron>,
        &[
            ("0 0 2 * * 6 *", "\"0 2 * * 6\""),
            ("0 2 * *", "five fields"),
            ("60 2 * * *", "not a cron line"),
            ("0 0 31 4 *", "never"),
        ],
    );
}

#[test]
fn field_paths() {
    reads::<FieldPath>(&[
        (".spec.rules[*].host", "spec.rules[].host"),
        ("metadata.annotations['a.b/*']", r#"metadata.annotations["a.b/*"]"#),
        (r#"data."x\"y\*""#, r#"data["x\"y\*"]"#),
    ]);
    let cases = [
        ("spec..a", "cannot read"),
        ("spec.a[0]", "cannot read"),
        ("metadata", "below it"),
        ("a['b*'].c", "last"),
        ("[]", "field name"),
    ];
    refuses(str::parse::<FieldPath>, &cases);
}

#[test]
fn every_preset_is_valid_and_a_window_with_problems_still_guards_what_it_can() {
    let all = policy("all", json!({"match": {"presets": presets::names().map(str::to_uppercase).collect::<Vec<_>>()}}));
    assert_eq!((presets::names().count(), all.problems.len()), (14, 0));

    let selector = json!({"matchLabels": {"a b": "c"}});
    let broken = policy(
        "x",
        json!({"match": {"presets": ["workloads", "dsn"], "objectSelector": selector}, "queue": {"runTimeout": "0s"}}),
    );
    let fields: Vec<&str> = broken.problems.iter().map(|problem| problem.field.as_str()).collect();
    assert_eq!(fields, ["spec.match.objectSelector.matchLabels", "spec.match.presets", "spec.queue.runTimeout"]);
    assert!(broken.schedule().is_none() && broken.rules.starts_with(presets::rules("workloads").unwrap()));
}
