//! Openings, against cases computed elsewhere and against an evaluator that walks minute by minute.

use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta, Timelike};
use maint_core::{
    schedule::{Interval, Schedule, next_admission},
    time::Time,
};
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

#[test]
fn fortnights_keep_their_rhythm_across_years_a_53rd_week_and_clock_changes() {
    let span = json!({"days": ["Sun"], "start": "01:00", "stop": "05:00", "everyWeeks": 2, "startingOn": "2026-03-01"});
    let schedule = read(json!({"timeZone": "Europe/Berlin", "schedule": [span]})).unwrap();
    let openings = schedule.openings(Interval::new(at("2025-01-01T00:00:00Z"), at("2029-01-01T00:00:00Z")));
    let local = |time| schedule.zone().local(time).naive_local();
    let first: NaiveDateTime = "2026-03-01T01:00:00".parse().unwrap();
    assert_eq!(openings.len(), 75);
    for (opening, fortnights) in openings.iter().zip(0..) {
        let start = first + TimeDelta::weeks(2 * fortnights);
        assert_eq!((local(opening.start), local(opening.stop)), (start, start + TimeDelta::hours(4)));
    }
    assert!(openings.iter().any(|opening| local(opening.start).iso_week().week() == 53));
    let lengths: Vec<i64> = openings.iter().map(|opening| (opening.stop - opening.start).num_hours()).collect();
    assert!(lengths.contains(&3) && lengths.contains(&5));
}

#[test]
fn offsets_and_spans_of_several_days_open_when_they_say() {
    let next = |span: Value| {
        let schedule = read(json!({"timeZone": "Europe/Berlin", "schedule": [span]})).unwrap();
        let outlook = schedule.outlook(at("2027-03-24T00:00:00Z"));
        [outlook.next_open, outlook.next_close].map(|time| time.unwrap().format("%F %R").to_string()).join(" ")
    };
    let weekend = "2027-03-26 17:00 2027-03-28 16:00";
    assert_eq!(next(json!({"start": "Fri 18:00", "stop": "sunday 6pm"})), weekend);
    assert_eq!(next(json!({"days": ["Fri"], "start": "18:00", "stop": "Sun 18:00"})), weekend);
    // In September 2027 the day after the second Tuesday is the third Wednesday.
    let patch_day = json!({"cron": "0 22 * SEP TUE#2", "duration": "4h", "offsetDays": 1});
    assert_eq!(next(patch_day), "2027-09-15 20:00 2027-09-16 00:00");
    assert_eq!(next(json!({"days": ["Mon"], "startingOn": "2099-01-01"})), "2099-01-04 23:00 2099-01-05 23:00");
}

#[test]
fn a_doubtful_rhythm_or_zone_is_refused_or_explained() {
    for (span, cause) in [
        (json!({"days": ["Sat"], "everyWeeks": 2}), "startingOn: is missing"),
        (json!({"days": ["Sat"], "everyWeeks": 0}), "is not from 1 to 52"),
        (json!({"days": ["Sat"], "offsetDays": 32}), "is not from -31 to 31"),
        (json!({"days": ["Sat"], "startingOn": "2027-01-09 08:00"}), "give the date alone"),
        (json!({"from": "2027-01-01", "until": "2027-01-02", "offsetDays": 1}), "only for a span that repeats"),
        (json!({"days": ["Fri-Sun"], "start": "18:00", "stop": "18:00"}), r#""Fri 18:00" to "Sun 18:00""#),
        (json!({"days": ["Fri-Sun"], "start": "18:00", "stop": "Sun 18:00"}), "days must be the one day"),
        (json!({"start": "18:00", "stop": "Sun 18:00"}), "so the start must too"),
    ] {
        let refusal = read(json!({"schedule": [span]})).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let span = json!({"days": ["Sat"], "everyWeeks": 2, "startingOn": "2027-01-10"});
    let warnings = read(json!({"timeZone": "etc/gmt-3", "schedule": [span]})).unwrap().warnings();
    let [zone, week] = [0, 1].map(|index| warnings[index].to_string());
    assert!(zone.contains("Etc/GMT-3 is UTC+3") && zone.contains("for UTC-3, write Etc/GMT+3"), "{zone}");
    assert!(week.contains("is a Sunday, so the first day that counts is 2027-01-16"), "{week}");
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
    Weekly {
        days: (u32, u32),
        start: u32,
        stop: u32,
    },
    Cron {
        days: (u32, u32),
        hours: (u32, u32),
        minute: u32,
        duration: i64,
    },
    /// Each end is a day and a time.
    Long {
        start: (u32, u32),
        stop: (u32, u32),
    },
    /// A span whose weeks are counted from the date, and whose starts are moved.
    Rhythmic {
        span: Box<Span>,
        weeks: i64,
        first: NaiveDate,
        offset: i64,
    },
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
            Self::Long { start, stop } => {
                let end = |(day, minutes): (u32, u32)| format!("{} {}", DAYS[day as usize], clock(minutes));
                json!({"start": end(start), "stop": end(stop)})
            }
            Self::Rhythmic { ref span, weeks, first, offset } => {
                let mut json = span.json();
                json["everyWeeks"] = json!(weeks);
                json["startingOn"] = json!(first);
                json["offsetDays"] = json!(offset);
                json
            }
        }
    }

    /// Whether the span holds in each minute, given the latest time that the clock has shown by then.
    fn brute_force(&self, shown: &[NaiveDateTime]) -> Vec<bool> {
        let of_day = |time: NaiveDateTime| time.hour() * 60 + time.minute();
        let (plain, weeks, first, offset) = match *self {
            Self::Rhythmic { ref span, weeks, first, offset } => (&**span, weeks, first, offset),
            _ => (self, 1, NaiveDate::default(), 0),
        };
        let on = |days, time: NaiveDateTime| {
            let date = time.date() - TimeDelta::days(offset);
            let passed = (date - first).num_days();
            within(days, date.weekday().num_days_from_monday()) && passed >= 0 && passed % (7 * weeks) < 7
        };
        let mut left = 0;
        let holds = |(before, now): (&NaiveDateTime, &NaiveDateTime)| match *plain {
            Self::Rhythmic { .. } => unreachable!("rhythms are not nested"),
            Self::Long { start, stop } => {
                const WEEK: u32 = 7 * 1440;
                let length = (stop.0 * 1440 + stop.1 + WEEK - start.0 * 1440 - start.1 - 1) % WEEK + 1;
                (0..=7).any(|back| {
                    let since = (back * 1440 + of_day(*now)).checked_sub(start.1);
                    on((start.0, start.0), *now - TimeDelta::days(back.into())) && since.is_some_and(|m| m < length)
                })
            }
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
    // Some of these dates are just before or after a clock change of `PLACES`.
    let first = prop_oneof![0..900i64, 445..456i64]
        .prop_map(|days| "2026-01-01".parse::<NaiveDate>().unwrap() + TimeDelta::days(days - 200 * (days % 2)));
    let rhythmic = (plain_span(), 1..4i64, first, -9..10i64).prop_map(|(span, weeks, first, offset)| Span::Rhythmic {
        span: Box::new(span),
        weeks,
        first,
        offset,
    });
    prop_oneof![plain_span(), rhythmic]
}

fn plain_span() -> impl Strategy<Value = Span> {
    // Clocks change in the small hours.
    let minute = || prop_oneof![(0..16u32).prop_map(|quarter| quarter * 15), 0..1440u32];
    let days = || (0..7u32, 0..7u32);
    prop_oneof![
        (days(), minute(), minute()).prop_filter_map("ambiguous", |(days, start, stop)| (start != stop)
            .then_some(Span::Weekly { days, start, stop })),
        (days(), (0..24u32, 0..24u32), 0..60u32, prop_oneof![1..130i64, 1..2000i64])
            .prop_map(|(days, hours, minute, duration)| Span::Cron { days, hours, minute, duration }),
        ((0..7u32, minute()), (0..7u32, minute())).prop_map(|(start, stop)| Span::Long { start, stop }),
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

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
