//! Openings, against cases computed elsewhere and against an evaluator that walks minute by minute.

use chrono::{Datelike, NaiveDateTime, TimeDelta, Timelike};
use maint_core::{Interval, Schedule, next_admission, time::Time};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{at, data, seeded};

fn read(spec: Value) -> Result<Schedule, String> {
    Schedule::read(&serde_json::from_value(spec).unwrap()).map_err(|problem| problem.to_string())
}

#[test]
fn every_case_computed_with_zoneinfo_has_the_same_openings() {
    let cases: Vec<Value> = serde_json::from_str(&data("schedules.json")).unwrap();
    assert_eq!(cases.len(), 55);
    for case in cases {
        let interval =
            |start: &Value, stop: &Value| Interval::new(at(start.as_str().unwrap()), at(stop.as_str().unwrap()));
        let expected: Vec<_> =
            case["openings"].as_array().unwrap().iter().map(|pair| interval(&pair[0], &pair[1])).collect();
        let found = read(case["spec"].clone()).unwrap().openings(interval(&case["from"], &case["until"]));
        assert_eq!(found, expected, "{}", case["name"]);
    }
}

#[test]
fn a_window_that_could_never_admit_is_refused_with_the_cause() {
    let refusal = |spec| read(spec).unwrap_err();
    assert!(refusal(json!({"schedule": [{"cron": "0 0 30 2 *", "duration": "1h"}]})).contains("never matches"));
    assert!(
        refusal(json!({"schedule": [{"start": "01:00", "stop": "01:06"}]}))
            .starts_with("spec.closeBuffer: no opening is longer")
    );
    assert!(refusal(json!({"schedule": [{"cron": "*/2 * * * *", "duration": "1m"}]})).starts_with("spec.closeBuffer"));
    assert!(
        refusal(json!({"schedule": [{"days": ["Fri"]}], "freezes": [{"days": ["Thu-Sat"]}]}))
            .starts_with("spec.freezes")
    );
    assert!(refusal(json!({"schedule": [{"start": "9am", "stop": "09:00"}]})).contains("00:00 to 24:00"));
    assert!(refusal(json!({"schedule": [{"days": ["Mon"], "from": "2027-01-01"}]})).contains("mixes two forms"));
    assert!(refusal(json!({"schedule": [{"from": "2027-01-01"}]})).starts_with("spec.schedule[0].until: is missing"));
    assert!(refusal(json!({"freezes": [{"from": "2027-01-02", "until": "2027-01-01"}]})).contains("is not later than"));
    assert!(refusal(json!({"freezes": vec![json!({"days": ["Mon"]}); 201]})).contains("the limit is 200"));
}

#[test]
fn dates_that_have_passed_and_a_freeze_with_no_end_are_simply_shut() {
    let now = at("2027-01-01T00:00:00Z");
    for spec in [
        json!({"schedule": [{"from": "2020-01-01", "until": "2020-01-01"}]}),
        json!({"freezes": [{"from": "2026-01-01"}]}),
    ] {
        let outlook = read(spec).unwrap().outlook(now);
        assert_eq!((outlook.admits(), outlook.next_open, outlook.next_close), (false, None, None));
    }
}

#[test]
fn a_rare_or_distant_opening_is_found() {
    let next = |span| next_admission(&[&read(json!({"schedule": [span]})).unwrap()], at("2027-01-01T00:00:00Z"));
    assert_eq!(next(json!({"cron": "0 0 * FEB SUN#5", "duration": "1h"})), Some(at("2032-02-29T00:00:00Z")));
    assert_eq!(next(json!({"from": "2099-01-01", "until": "2099-01-01"})), Some(at("2099-01-01T00:00:00Z")));
}

#[test]
fn the_buffer_also_comes_before_a_freeze_and_an_opening_within_it_is_not_the_next() {
    let schedule = read(json!({
        "freezes": [
            {"from": "2027-01-01 12:00", "until": "2027-01-01 13:00"},
            {"from": "2027-01-01 13:05", "until": "2027-01-01 14:00"},
        ],
    }));
    let outlook = schedule.unwrap().outlook(at("2027-01-01T11:54:00Z"));
    assert!(outlook.in_buffer);
    assert_eq!(
        (outlook.next_close, outlook.next_open),
        (Some(at("2027-01-01T12:00:00Z")), Some(at("2027-01-01T14:00:00Z")))
    );
}

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
/// Each with the day of a clock change.
const PLACES: [(&str, &str); 8] = [
    ("UTC", "2027-03-28"),
    ("Europe/Berlin", "2027-03-28"),
    ("Europe/Berlin", "2027-10-31"),
    ("Africa/Cairo", "2027-04-30"),
    ("America/Santiago", "2027-04-04"),
    ("America/Santiago", "2027-09-05"),
    ("Australia/Lord_Howe", "2027-10-03"),
    ("America/Havana", "2025-11-02"),
];

/// Times are in minutes after midnight, and days are a range that may wrap.
#[derive(Clone, Debug)]
enum Span {
    Weekly { days: (u32, u32), start: u32, stop: u32 },
    Cron { days: (u32, u32), hours: (u32, u32), minute: u32, duration: i64 },
}

fn within((first, last): (u32, u32), value: u32) -> bool {
    if first <= last { (first..=last).contains(&value) } else { value >= first || value <= last }
}

impl Span {
    fn json(&self) -> Value {
        let named = |(first, last): (u32, u32)| format!("{}-{}", DAYS[first as usize], DAYS[last as usize]);
        let clock = |minutes: u32| format!("{}:{}", minutes / 60, minutes % 60);
        match *self {
            Self::Weekly { days, start, stop } => {
                json!({"days": [named(days)], "start": clock(start), "stop": clock(stop)})
            }
            Self::Cron { days, hours: (first, last), minute, duration } => {
                json!({
                    "cron": format!("{minute} {first}-{last} * * {}", named(days)),
                    "duration": format!("{duration}m"),
                })
            }
        }
    }

    /// Whether the span holds in each minute, given the latest time that the clock has shown by then.
    fn brute_force(&self, shown: &[NaiveDateTime]) -> Vec<bool> {
        let of_day = |time: NaiveDateTime| time.hour() * 60 + time.minute();
        let on = |days, time: NaiveDateTime| within(days, time.weekday().num_days_from_monday());
        let mut left = 0;
        let holds = |(before, now): (&NaiveDateTime, &NaiveDateTime)| match *self {
            Self::Weekly { days, start, stop } if start < stop => {
                on(days, *now) && (start..stop).contains(&of_day(*now))
            }
            Self::Weekly { days, start, stop } => {
                (on(days, *now) && of_day(*now) >= start)
                    || (on(days, *now - TimeDelta::days(1)) && of_day(*now) < stop)
            }
            Self::Cron { days, hours, minute, duration } => {
                let mut passed = (1..=(*now - *before).num_minutes()).map(|step| *before + TimeDelta::minutes(step));
                let starts = passed.any(|time| on(days, time) && within(hours, time.hour()) && time.minute() == minute);
                left = if starts { duration } else { left - 1 };
                left > 0
            }
        };
        shown[..1].iter().chain(shown).zip(shown).map(holds).collect()
    }
}

fn span() -> impl Strategy<Value = Span> {
    // Clocks change in the small hours.
    let minute = || prop_oneof![(0..16u32).prop_map(|quarter| quarter * 15), 0..1440u32];
    let days = || (0..7u32, 0..7u32);
    prop_oneof![
        (days(), minute(), minute()).prop_filter_map("ambiguous", |(days, start, stop)| (start != stop)
            .then_some(Span::Weekly { days, start, stop })),
        (days(), (0..24u32, 0..24u32), 0..60u32, prop_oneof![1..130i64, 1..2000i64])
            .prop_map(|(days, hours, minute, duration)| Span::Cron { days, hours, minute, duration }),
    ]
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn openings_and_outlooks_equal_those_found_minute_by_minute(
        (zone, change) in prop::sample::select(&PLACES[..]),
        spans in prop::collection::vec(span(), 0..3),
        freezes in prop::collection::vec(span(), 0..2),
        buffer in 0..40usize,
        moments in prop::collection::vec(2880..7200usize, 6),
    ) {
        let list = |spans: &[Span]| spans.iter().map(Span::json).collect::<Vec<_>>();
        let spec = json!({
            "timeZone": zone,
            "closeBuffer": format!("{buffer}m"),
            "schedule": list(&spans),
            "freezes": list(&freezes),
        });
        let first = at(&format!("{change}T00:00:00Z")) - TimeDelta::days(4);
        let time = |minute: usize| -> Time { first + TimeDelta::minutes(minute as i64) };
        let clock = jiff::tz::TimeZoneDatabase::bundled().get(zone).unwrap();
        let shown: Vec<NaiveDateTime> = (0..10 * 1440).scan(NaiveDateTime::MIN, |latest, minute| {
            let offset = clock.to_offset(maint_core::time::to_timestamp(time(minute))).seconds();
            *latest = (*latest).max(time(minute).naive_utc() + TimeDelta::seconds(offset.into()));
            Some(*latest)
        }).collect();
        let walked = |spans: &[Span]| spans.iter().map(|span| span.brute_force(&shown)).collect::<Vec<_>>();
        let (holding, freezing) = (walked(&spans), walked(&freezes));
        let open: Vec<bool> = (0..shown.len())
            .map(|m| (spans.is_empty() || holding.iter().any(|span| span[m])) && !freezing.iter().any(|span| span[m]))
            .collect();
        let last = open.len() - 60;
        let admits = |minute: usize| open[minute..=minute + buffer].iter().all(|open| *open);

        let Ok(schedule) = read(spec) else {
            prop_assert!(!(2880..last).any(admits), "a usable window was refused");
            return Ok(());
        };
        let openings = schedule.openings(Interval::new(time(2880), time(last)));
        prop_assert!(openings.windows(2).all(|pair| pair[0].stop < pair[1].start));
        for (minute, open) in open.iter().enumerate().take(last).skip(2880) {
            let at = time(minute);
            prop_assert_eq!(openings.iter().any(|opening| opening.contains(at)), *open, "at {}", at);
        }
        for now in moments {
            let outlook = schedule.outlook(time(now));
            prop_assert_eq!(outlook.admits(), admits(now));
            prop_assert!((now..last).take_while(|m| time(*m) < outlook.steady_until).all(|m| admits(m) == admits(now)));
            if let Some(next) = (now + 1..last).find(|minute| admits(*minute) && !admits(minute - 1)) {
                prop_assert_eq!(outlook.next_open, Some(time(next)));
            }
            if let Some(close) = (now..last).find(|minute| !open[*minute]).filter(|_| open[now]) {
                prop_assert_eq!(outlook.next_close, Some(time(close)));
            }
        }
    }
}

#[test]
fn dense_spans_under_the_longest_buffer_are_read_exactly() {
    let now = at("2027-01-08T12:00:30Z");
    let window = |minutes: [&str; 2]| {
        let spans = minutes.map(|minute| json!({"cron": format!("{minute} * * * *"), "duration": "1m"}));
        let freeze = json!({"from": "2027-02-20"});
        let schedule: Vec<_> = spans.iter().cycle().take(20).collect();
        crate::policy("dense", json!({"closeBuffer": "31d", "schedule": schedule, "freezes": [freeze]}))
    };
    let seamless = window(["0-58/2", "1-59/2"]);
    assert!(seamless.outlook(now).admits());
    assert!(seamless.outlook(at("2027-01-20T00:00:00Z")).in_buffer);
    assert_eq!(window(["0-58/2", "0-58/2"]).problems[0].field, "spec.closeBuffer");
}
