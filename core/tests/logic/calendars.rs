//! iCalendar files as freezes.

use std::time::{Duration, Instant};

use maint_core::{
    api::{Span, WindowSpec},
    calendar::{Calendar, Import},
    schedule::{Interval, Schedule},
    time::Zone,
};

use crate::{at, data};

fn berlin() -> Zone {
    "Europe/Berlin".parse().unwrap()
}

fn year() -> Interval {
    Interval::new(at("2026-12-31T23:00:00Z"), at("2027-12-31T23:00:00Z"))
}

fn import(text: &str) -> Result<Import, String> {
    Calendar::parse(text)
        .and_then(|calendar| calendar.import(&berlin(), year(), 190))
        .map_err(|error| error.to_string())
}

/// Each freeze as `MM-DD HH:MM` in UTC, twice, and its reason.
fn freezes(text: &str) -> Vec<String> {
    let show = |time: maint_core::time::Time| time.format("%m-%d %H:%M");
    let found = import(text).unwrap().freezes.into_iter();
    found
        .map(|one| format!("{} {} {}", show(one.interval.start), show(one.interval.stop), one.reason.unwrap()))
        .collect()
}

/// A calendar with one event, whose further lines are separated by `|`.
fn event(lines: &str) -> String {
    format!("BEGIN:VCALENDAR|BEGIN:VEVENT|UID:a|SUMMARY:x|{lines}|END:VEVENT|END:VCALENDAR|").replace('|', "\r\n")
}

#[test]
fn series_exceptions_zones_and_whole_days_give_their_freezes() {
    let file = data("calendars/changes.ics");
    let expected = [
        "01-01 14:00 01-01 17:00 Payroll",
        "02-20 09:00 02-20 10:00 Audit",
        "02-26 14:00 02-26 17:00 Payroll",
        "03-15 14:00 03-15 15:00 Payroll, late",
        "03-26 13:00 03-26 16:00 Payroll",
        "06-01 16:00 06-01 18:00 Stocktaking",
        "07-01 10:00 07-01 10:30 Stocktaking",
        "08-01 08:00 08-01 09:00 Audit",
        "12-23 23:00 12-26 23:00 Christmas Eve; Christmas",
    ];
    assert_eq!(freezes(&file), expected);
    assert_eq!(
        import(&file).unwrap().left_out,
        [
            r#"1 entry with no length: "Reminder" (line 74)"#,
            r#"1 entry cancelled: "Payroll" (line 39)"#,
            r#"1 entry of another kind than event: "Renew certificates" (line 84)"#,
            "1 entry outside the range",
        ]
    );
    for end in ["\r\n", "\r", "\r\r\n", "\n\n"] {
        assert_eq!(freezes(&format!("\u{feff}{}", file.replace('\n', end))), expected, "{end:?}");
    }
    assert_eq!(freezes(&file.to_lowercase()), expected.map(str::to_lowercase));
    assert_eq!(freezes(&file.to_uppercase()), expected.map(str::to_uppercase));
    assert_eq!(freezes(&file.repeat(2)), expected);
}

#[test]
fn rules_give_the_days_that_the_standard_says() {
    for (first, rule, days) in [
        ("20260131", "FREQ=MONTHLY;COUNT=10", "01-31 03-31 05-31"),
        ("20240229", "FREQ=YEARLY", ""),
        ("20261130", "FREQ=MONTHLY;INTERVAL=4;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1", "03-31 07-30 11-30"),
        ("20001107", "FREQ=YEARLY;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8", "11-02"),
        ("20260101", "FREQ=YEARLY;BYDAY=20MO,-1FR", "05-17 12-31"),
        ("20260101", "FREQ=YEARLY;BYYEARDAY=100,-1", "04-10 12-31"),
        ("20250103", "FREQ=YEARLY;BYWEEKNO=53;BYDAY=FR", "01-01"),
        ("20260101", "FREQ=MONTHLY;BYMONTH=2,3;BYMONTHDAY=-1", "02-28 03-31"),
        ("20270803", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO", "08-03 08-08 08-17 08-22"),
        ("20270803", "FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", "08-03 08-15 08-17 08-29"),
        ("20270802", "FREQ=WEEKLY;COUNT=2;BYDAY=FR", "08-02 08-06"),
        ("20261222", "FREQ=DAILY;INTERVAL=10;UNTIL=20270121", "01-01 01-11 01-21"),
        ("20270101", "FREQ=HOURLY;INTERVAL=36;BYHOUR=12;COUNT=3", "01-01 01-04 01-07"),
    ] {
        let found = freezes(&event(&format!("DTSTART:{first}T120000Z|DURATION:PT1H|RRULE:{rule}")));
        assert_eq!(found.iter().map(|freeze| &freeze[..5]).collect::<Vec<_>>().join(" "), days, "{rule}");
    }
}

#[test]
fn clock_changes_and_other_peoples_midnights_move_no_event() {
    let times = |lines| freezes(&event(lines)).iter().map(|freeze| freeze[..23].to_owned()).collect::<Vec<_>>();
    assert_eq!(times("DTSTART;VALUE=DATE:20271031"), ["10-30 22:00 10-31 23:00"]);
    assert_eq!(times("DTSTART:20270328T023000|DURATION:PT1H"), ["03-28 01:30 03-28 02:30"]);
    assert_eq!(
        times("DTSTART:20270319T180000|DTEND:20270322T060000|RRULE:FREQ=WEEKLY;COUNT=2"),
        ["03-19 17:00 03-22 05:00", "03-26 17:00 03-29 04:00"]
    );
    assert_eq!(
        times("DTSTART;TZID=/example.org/1/Asia/Tokyo:20270601T090000|DURATION:P1D"),
        ["06-01 00:00 06-02 00:00"]
    );
    // The midnight of June 15th in Tokyo, and the end of that day in Chicago.
    for until in ["20270614T150000Z", "20270616T045959Z"] {
        let lines = format!("DTSTART;VALUE=DATE:20270613|RRULE:FREQ=DAILY;UNTIL={until}");
        assert_eq!(freezes(&event(&lines)), ["06-12 22:00 06-15 22:00 x"]);
    }
    // One that has begun before the range is whole.
    assert_eq!(times("DTSTART;VALUE=DATE:20201220|DURATION:P2W|RRULE:FREQ=YEARLY")[0], "12-19 23:00 01-02 23:00");
}

#[test]
fn what_cannot_be_imported_is_refused_quickly_and_by_name() {
    let began = Instant::now();
    let start = "DTSTART:20270101T000000Z|DURATION:PT1S";
    for (lines, cause) in [
        ("DTSTART;TZID=Mars/Olympus:20270101T000000".to_owned(), r#"the time zone "Mars/Olympus" is no IANA"#),
        ("DTSTART:2027-01-01".to_owned(), r#"DTSTART: "2027-01-01" is not a date"#),
        ("DTEND:20270101".to_owned(), "it has no DTSTART"),
        ("DTSTART:20270102|DTEND:20270101".to_owned(), "it ends before it starts"),
        ("DTSTART:20270102|DURATION:P1M".to_owned(), "is not a duration"),
        (format!("{start}|RRULE:FREQ=SECONDLY"), "repeats more than 20000 times"),
        (format!("{start}|RRULE:FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30"), "repeat too often"),
        (format!("{start}|RRULE:FREQ=DAILY"), "gives 365 of them"),
        (format!("{start}|RRULE:RSCALE=HEBREW;FREQ=YEARLY"), r#""RSCALE=HEBREW" is not understood"#),
        (format!("{start}|RRULE:FREQ=DAILY;INTERVAL=0"), r#""INTERVAL=0" is not understood"#),
        (format!("{start}|RRULE:COUNT=2"), "it has no FREQ"),
        (format!("{start}|EXRULE:FREQ=DAILY"), "EXRULE cannot be expanded"),
        (format!("{start}|RECURRENCE-ID;RANGE=THISANDFUTURE:20270101T000000Z|STATUS:CANCELLED"), "RANGE"),
    ] {
        let error = import(&event(&lines)).unwrap_err();
        assert!(error.contains(r#"the event "x" (line 2)"#) && error.contains(cause), "{error}");
    }
    for (file, cause) in [
        (String::new(), "it is empty"),
        ("<!DOCTYPE html>".to_owned(), "line 1: this is not an iCalendar file"),
        (event(start).replace("END:VCALENDAR", ""), "the file is cut short"),
        (event(start).replace("END:VEVENT", "END:VTODO"), r#"line 7: "END:VTODO" does not end"#),
        (event("DTSTART:20270102|some words"), r#"line 6: "some words" is not NAME:VALUE"#),
        (event(&"BEGIN:X|".repeat(100_000)), "begins inside"),
    ] {
        let error = import(&file).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[test]
fn an_import_replaces_what_its_own_calendar_brought_and_nothing_else() {
    let update = |spec: &WindowSpec, name, text: &str| {
        let mut spec = spec.clone();
        Calendar::parse(text).unwrap().update(&mut spec, name, &berlin(), year()).unwrap();
        Schedule::read(&spec).unwrap();
        spec
    };
    let file = data("calendars/changes.ics");
    let incident = Span { reason: Some("incident".into()), ..Span::default() };
    let mut spec = update(&WindowSpec::default(), "changes", &file);
    let christmas = spec.freezes.last().unwrap();
    assert_eq!((christmas.from.as_deref(), christmas.until.as_deref()), (Some("2027-12-24"), Some("2027-12-26")));
    spec.freezes.insert(1, incident);
    spec = update(&spec, "other", &event("DTSTART:20270404"));
    assert_eq!((spec.freezes.len(), &update(&spec, "changes", &file)), (11, &spec));

    let after = update(&spec, "changes", &file.replace("SUMMARY:Audit", "SUMMARY:Audit\nSTATUS:CANCELLED"));
    spec.freezes.retain(|freeze| freeze.reason.as_deref() != Some("Audit"));
    assert_eq!((after.freezes.len(), after), (9, spec));
}

#[test]
fn only_a_blemish_that_could_change_a_freeze_refuses_the_file() {
    let hour = "DTSTART:20270301T100000Z|DTEND:20270301T110000Z";
    for blemish in ["RRULE:", "X-APPLE-STRUCTURED-LOCATION;X-TITLE=\"1 Main St|Town\":geo:1,2", "DESCRIPTION:one|two"] {
        assert_eq!(freezes(&event(&format!("{hour}|{blemish}"))), ["03-01 10:00 03-01 11:00 x"], "{blemish}");
    }
    let error = import(&event(&format!("{hour}|RRULE:FREQ=DAILY;|COUNT=2"))).unwrap_err();
    assert!(error.contains("is not NAME:VALUE"), "{error}");
    assert!(freezes(&event("DTSTART;TZID=Nowhere:20200301T100000|DTEND;TZID=Nowhere:20200301T110000")).is_empty());
}

#[test]
fn what_feeds_say_beside_the_standard_is_heeded() {
    let with = |line: &str| {
        event("DTSTART:20270301T100000|DTEND:20270301T110000").replacen("\r\n", &format!("\r\n{line}\r\n"), 1)
    };
    assert_eq!(freezes(&with("X-WR-TIMEZONE:America/New_York")), ["03-01 15:00 03-01 16:00 x"]);
    assert!(import(&with("X-CALENDAR-TYPE:DEFAULT_CLOSED")).unwrap_err().contains("changes are allowed"));
    let open = with("X-CALENDAR-TYPE:DEFAULT_OPEN");
    assert_eq!(freezes(&open), ["03-01 09:00 03-01 10:00 x"]);
    assert!(freezes(&open.replace("SUMMARY:x", "SUMMARY:Canceled: x")).is_empty());

    let (before, after) = open.split_once("SUMMARY:x").unwrap();
    let bytes = [before.as_bytes(), b"SUMMARY:\xe2\x82\r\n \xac \xc3\r\n\t\xa4", after.as_bytes()].concat();
    assert_eq!(freezes(str::from_utf8(&Calendar::mend_folds(&bytes)).unwrap()), ["03-01 09:00 03-01 10:00 € ä"]);
}

#[test]
fn whatever_is_wrong_with_an_event_that_cannot_touch_the_range_is_ignored() {
    let start = |year: u32| format!("DTSTART;TZID=Nowhere:{year}0304T100000");
    for rest in [
        "DURATION:PT1H",
        "LOCATION:x",
        "RRULE:FREQ=WEEKLY;UNTIL=20200101T000000Z",
        "RRULE:FREQ=SOMETIMES;UNTIL=20200101",
        "RRULE:FREQ=DAILY;COUNT=5",
        "RDATE:20190401T100000,20300401T100000/PT1H",
        "EXRULE:FREQ=DAILY",
        "EXDATE:never",
    ] {
        assert_eq!(freezes(&event(&format!("{}|{rest}", start(2019)))), [""; 0], "{rest}");
    }
    for rest in [
        "DURATION:P3000D",
        "RRULE:FREQ=YEARLY",
        "RRULE:FREQ=YEARLY;COUNT=9",
        "RDATE:20270401T100000",
        "RDATE:20260401T100000/20280401T100000",
    ] {
        assert!(import(&event(&format!("{}|{rest}", start(2019)))).unwrap_err().contains("Nowhere"), "{rest}");
    }
}
