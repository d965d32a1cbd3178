//! iCalendar (RFC 5545). Times are in UTC, so that no reader needs zone data of its own.

use std::collections::HashMap;

use maint_core::{
    calendar::{FREEZE_SUMMARY, OPENING_SUMMARY, UID_SUFFIX},
    schedule::Interval,
    text::{digest, printable},
    time::Time,
};

use crate::view::calendar::Calendar;

/// The longest line, in bytes, without its line break.
const LONGEST_LINE: usize = 75;
/// A calendar must have a component. This one says nothing.
const PLACEHOLDER: [&str; 8] = [
    "BEGIN:VTIMEZONE",
    "TZID:UTC",
    "BEGIN:STANDARD",
    "DTSTART:19700101T000000",
    "TZOFFSETFROM:+0000",
    "TZOFFSETTO:+0000",
    "END:STANDARD",
    "END:VTIMEZONE",
];

/// An event for each opening and each freeze. An event keeps its UID from one export to the next.
pub fn file(calendar: &Calendar, now: Time) -> String {
    let mut lines: Vec<String> =
        ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//kubemaint.dev//kubectl-maint//EN"].map(Into::into).into();
    let mut uses: HashMap<String, usize> = HashMap::new();
    for sheet in &calendar.sheets {
        let name = sheet.window.name();
        let openings = sheet.openings.iter();
        let openings =
            openings.map(|opening| (*opening, sheet.opening_began(opening), format!("{OPENING_SUMMARY}{name}")));
        let freezes = sheet.freezes.iter().map(|(freeze, reason)| {
            let why = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            (*freeze, sheet.freeze_began(freeze, *reason), format!("{FREEZE_SUMMARY}{name}{why}"))
        });
        for (Interval { start, stop }, began, summary) in openings.chain(freezes) {
            let id = digest([&*summary, &began.map(stamp).unwrap_or_default()]);
            // Two freezes may differ only in their ends.
            let number = *uses.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
            lines.extend([
                "BEGIN:VEVENT".to_owned(),
                format!("UID:{id}-{number}{UID_SUFFIX}"),
                format!("DTSTAMP:{}", stamp(now)),
                format!("DTSTART:{}", stamp(start)),
                format!("DTEND:{}", stamp(stop)),
                format!("SUMMARY:{}", escape(&summary)),
                "TRANSP:TRANSPARENT".to_owned(),
                "END:VEVENT".to_owned(),
            ]);
        }
    }
    if uses.is_empty() {
        lines.extend(PLACEHOLDER.map(Into::into));
    }
    lines.push("END:VCALENDAR".to_owned());
    lines.iter().map(|line| fold(line)).collect()
}

fn stamp(time: Time) -> String {
    time.format("%Y%m%dT%H%M%SZ").to_string()
}

fn escape(text: &str) -> String {
    printable(text).replace('\\', r"\\").replace(';', r"\;").replace(',', r"\,")
}

fn fold(line: &str) -> String {
    let mut folded = String::new();
    let mut length = 0;
    for c in line.chars() {
        // Some parsers trim each physical line, so none may end in a space.
        if length + c.len_utf8() + usize::from(c == ' ') * 4 > LONGEST_LINE {
            folded.push_str("\r\n ");
            length = 1;
        }
        folded.push(c);
        length += c.len_utf8();
    }
    folded + "\r\n"
}
