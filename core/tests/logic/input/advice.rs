//! Following a message gives the schedule that its writer meant.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate};
use maint_core::{
    problem::BadValue,
    time::{Cron, Days, Moment, TimeOfDay, Zone, parse_duration},
};
use proptest::{prelude::*, sample::select};
use serde_json::json;

use crate::{policy, seeded};

/// The complaint about `input`, without the quoted input itself.
fn complaint<T>(input: &str, read: Result<T, BadValue>) -> Option<String> {
    Some(read.err()?.to_string().replacen(&format!("{input:?}"), "", 1))
}

/// The error about a cron line, or else its warnings as a window shows them.
fn cron_message(line: &str) -> String {
    complaint(line, line.parse::<Cron>()).unwrap_or_else(|| {
        let window = policy("a", json!({"closeBuffer": "0s", "schedule": [{"cron": line, "duration": "1m"}]}));
        window.schedule().unwrap().warnings().into_iter().map(|warning| warning.message + "\n").collect()
    })
}

fn suggested_lines(line: &str) -> Vec<String> {
    cron_message(line).split('"').skip(1).step_by(2).map(Into::into).collect()
}

/// What follows "did you mean", "write" and "as in", split at "or".
fn suggested_values(message: &str) -> Vec<String> {
    let leads = ["did you mean ", "write it like ", "write ", "as in ", "such as "];
    let Some((_, rest)) = leads.iter().find_map(|lead| message.split_once(lead)) else { return Vec::new() };
    rest.trim_end_matches('?').split(" or ").flat_map(|part| part.split(", ")).map(Into::into).collect()
}

/// The days of January 2027, which starts on a Friday, that a line matches.
fn january(line: &str) -> Vec<u32> {
    let cron: Cron = line.parse().unwrap();
    let days = NaiveDate::from_ymd_opt(2027, 1, 1).unwrap().iter_days().take(31);
    days.filter(|day| cron.matches_date(*day)).map(|day| day.day()).collect()
}

#[test]
fn a_line_of_another_dialect_is_told_its_equal() {
    for (line, expected) in [
        ("CRON_TZ=Europe/Berlin 0 2 * * 6", &["0 2 * * 6"][..]),
        ("TZ=utc @daily", &["0 0 * * *"]),
        ("CRON_TZ=Europe/Berlin 0 0 9 ? * 2-6", &["0 9 * * MON-FRI"]),
        ("0 2 ? * SAT *", &["0 2 * * SAT"]),
        ("0 2 ? * 7 *", &["0 2 * * SAT"]),
        ("0 2 15 * ? *", &["0 2 15 * *"]),
        ("0 2 * * SAT *", &["0 2 * * SAT"]),
        ("0 0 9 ? * 2-6", &["0 9 * * MON-FRI"]),
        ("0 15 10 ? * 6L *", &["15 10 * * FRIL"]),
        ("0 15 10 ? * 6#3", &["15 10 * * FRI#3"]),
        ("0 0 9 * * 1-5", &["0 9 * * 1-5"]),
        ("0 0 2 * * 6 *", &["0 2 * * FRI", "0 2 * * 6"]),
        ("0 2 * * 6 *", &["2 * * 6 *", "0 2 * * 6"]),
        ("0 2 ? * SAT 2027", &[]),
        ("0 2 * * 6 /usr/bin/backup", &[]),
    ] {
        assert_eq!(suggested_lines(line), expected, "{line}: {}", cron_message(line));
    }
    assert!(cron_message("CRON_TZ=europe/berlin 0 2 * * 6").contains("set timeZone (--timezone) to Europe/Berlin"));
    assert!(cron_message("0 2 ? * SAT 2027").contains("use from and until"));
    assert!(cron_message("* * 1-4 * * 1 *").contains("--from-brupop"));
}

#[test]
fn a_step_on_a_weekday_keeps_its_meaning_and_draws_a_warning() {
    assert_eq!(january("0 2 * * TUE/2")[..4], [2, 5, 7, 9]);
    assert!(cron_message("0 2 * * TUE/2").starts_with("TUE/2 means TUE,THU,SAT of every week"));
    assert_eq!(january(&suggested_lines("0 2 * * TUE/2")[0]), [5, 19]);
    assert_eq!(cron_message("0 2 * * MON-FRI/2"), "");
}

#[test]
fn a_plus_makes_both_day_fields_count() {
    assert_eq!(suggested_lines("0 22 11-17 * FRI"), ["0 22 11-17 * +FRI"]);
    assert_eq!(cron_message("0 22 11-17 * +FRI"), "");
    assert_eq!(january("0 22 11-17 * +FRI"), [15]);
    assert_eq!(january("0 22 11-17 * +saturday-monday"), [11, 16, 17]);
}

#[test]
fn a_pair_of_cron_lines_is_answered_with_a_start_and_a_stop() {
    assert!(cron_message("30 18 * * 4 0 6 * * TUE").ends_with(r#"such as "Thu 18:30" and "Tue 06:00""#));
    assert!(cron_message("0 0 24 12 * 0 0 2 1 *").ends_with(r#"such as "Fri 23:00" and "Mon 07:00""#));
}

#[test]
fn nicknames_stand_for_their_lines() {
    let clean = |name: &str| name.parse::<Cron>().unwrap().to_string();
    assert_eq!(
        ["@hourly", " @Daily ", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"].map(clean),
        ["0 * * * *", "0 0 * * *", "0 0 * * *", "0 0 * * SUN", "0 0 1 * *", "0 0 1 1 *", "0 0 1 1 *"]
    );
    assert!(cron_message("@reboot").contains("one of @hourly, @daily"));
}

#[test]
fn a_zone_is_guessed_only_from_a_slip_of_the_finger() {
    let message = |name: &str| complaint(name, name.parse::<Zone>()).unwrap();
    for name in ["Local", "localtime", "auto", "None", "Asia/Delhi", "Europe/Cordoba"] {
        assert!(!message(name).contains("did you mean"), "{name}: {}", message(name));
    }
    for (name, zone) in [("Europe/Berln", "Europe/Berlin"), ("Erope/Rome", "Europe/Rome"), ("tokio", "Asia/Tokyo")] {
        assert_eq!(suggested_values(&message(name)), [zone]);
    }
}

#[test]
fn a_guess_loses_no_part_of_the_value() {
    let guess = |message: Option<String>| suggested_values(&message.unwrap());
    assert_eq!(guess(complaint("Mon-Fry", "Mon-Fry".parse::<Days>())), ["Mon-Fri"]);
    for text in ["24.12.2027 18:00", "24 Dec 2027 6pm", "December 24, 2027, 18:00"] {
        assert_eq!(guess(complaint(text, text.parse::<Moment>())), ["2027-12-24 18:00"]);
    }
    for text in ["9-17", "22.5"] {
        assert!(!complaint(text, text.parse::<TimeOfDay>()).unwrap().contains("did you mean"), "{text}");
    }
}

fn cron_like() -> impl Strategy<Value = String> {
    let field = |choices: &'static str| select(choices.split(' ').collect::<Vec<_>>());
    let five = (
        field("0 30 */15 0/5 *"),
        field("2 22-2 9,17 *"),
        field("* ? ? 1 11-17 L 15W 31"),
        field("* * 2 JAN-MAR"),
        field("* ? 0 1 7 2-6 6-2 SAT FRI#2 6L L TUE/2 2/2 */2 1,7 +FRI"),
    );
    let before = select(vec!["", "", "0 ", "0 ", "* ", "CRON_TZ=Asia/Tokyo ", "TZ=Local 0 "]);
    let after = select(vec!["", "", " *", " ?", " 2027"]);
    (before, five, after).prop_map(|(before, (a, b, c, d, e), after)| format!("{before}{a} {b} {c} {d} {e}{after}"))
}

/// One of `values`, with a few characters taken out or put in.
fn mistyped(values: &'static [&'static str]) -> impl Strategy<Value = String> {
    let slip = (any::<prop::sample::Index>(), 0..2usize, "[a-z0-9./ -]?");
    (select(values), prop::collection::vec(slip, 0..3)).prop_map(|(value, slips)| {
        let mut text = value.to_owned();
        for (place, removed, added) in slips {
            let at = place.index(text.len() + 1);
            text.replace_range(at..(at + removed).min(text.len()), &added);
        }
        text
    })
}

fn all_accepted<T>(input: &str, parse: impl Fn(&str) -> Result<T, BadValue>) -> Result<(), TestCaseError> {
    let message = complaint(input, parse(input)).unwrap_or_default();
    for value in suggested_values(&message) {
        prop_assert!(parse(&value).is_ok(), "{input:?}{message}");
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_suggested_cron_line_is_accepted(line in cron_like()) {
        for suggested in suggested_lines(&line) {
            prop_assert!(suggested.parse::<Cron>().is_ok(), "{line}: {}", cron_message(&line));
        }
    }

    #[test]
    fn quartz_weekdays_keep_their_meaning(first in 1..=7u32, last in 1..=7u32, step in 1..=3usize) {
        let suggested = suggested_lines(&format!("0 0 9 ? * {first}-{last}/{step}"));
        let meant = (0..=(last + 7 - first) % 7).step_by(step).map(|later| (first - 1 + later) % 7);
        // The 3rd of January is a Sunday.
        let opened = january(&suggested[0]).into_iter().map(|day| (day + 4) % 7);
        prop_assert_eq!(opened.collect::<BTreeSet<_>>(), meant.collect::<BTreeSet<_>>());
    }

    #[test]
    fn every_other_suggested_value_is_accepted(
        time in mistyped(&["2200", "22.30", "9h05", "13pm"]),
        days in mistyped(&["Mon-Fri", "sat, sun", "weekdays", "tue to thursday", "1-5"]),
        duration in mistyped(&["90", "99999", "1.5h", "1 month"]),
        date in mistyped(&["03/04/2027", "24.12.2027 18:00", "9 Jan 2027 8pm", "31.12.9000 24:00", "1/2/0001"]),
        zone in mistyped(&["Europe/Berlin", "new york", "Local", "IST", "UTC", "Etc/GMT"]),
    ) {
        all_accepted(&time, str::parse::<TimeOfDay>)?;
        all_accepted(&days, str::parse::<Days>)?;
        all_accepted(&duration, parse_duration)?;
        all_accepted(&date, str::parse::<Moment>)?;
        all_accepted(&zone, str::parse::<Zone>)?;
    }
}
