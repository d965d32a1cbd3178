//! The week grid.

use chrono::{Datelike, NaiveTime, TimeDelta, Weekday};
use maint_core::{
    schedule::Interval,
    text::{shorten, some_of},
    time::{Time, Zone},
};

use super::{
    Line, Page, Reader, Tone,
    bar::{Bar, legend},
};
use crate::view::calendar::{Calendar, Sheet};

/// The width of `Mon 21 Dec` and a gutter.
const DAY: usize = 12;
/// The least room for the times beside a day.
const TIMES: usize = 18;

pub fn page(calendar: &Calendar, reader: &Reader) -> Page {
    let mut page = reader.page();
    for sheet in &calendar.sheets {
        page.gap();
        grid(&mut page, sheet, reader);
    }
    page.gap();
    page.paragraph(legend());
    page
}

/// The openings that start on a day, with their true ends, whatever the range cuts off.
fn times(sheet: &Sheet, day: Interval) -> String {
    let Sheet { schedule, openings, range, window, .. } = sheet;
    let meeting = openings[openings.partition_point(|opening| opening.stop <= day.start)..].iter();
    let meeting: Vec<&Interval> = meeting.take_while(|opening| opening.start < day.stop).collect();
    if meeting.iter().any(|opening| opening.start <= day.start && day.stop <= opening.stop) {
        return "all day".to_owned();
    }
    let was_open = !schedule.openings(Interval::new(range.start - TimeDelta::seconds(1), range.start)).is_empty();
    let starts = |opening: &&Interval| day.contains(opening.start) && !(was_open && opening.start == range.start);
    let whole = |opening: &Interval| {
        let stop = if opening.stop < range.stop { Some(opening.stop) } else { schedule.next_closing(opening.start) };
        clock_times(opening.start, stop, window.policy.zone())
    };
    some_of(meeting.into_iter().filter(starts).map(whole), 2)
}

/// `22:00-02:00`. An opening of a day or more goes on in the rows below.
fn clock_times(start: Time, stop: Option<Time>, zone: &Zone) -> String {
    let clock = |time| zone.local(time).format("%H:%M").to_string();
    match stop.filter(|stop| *stop - start < TimeDelta::days(1)).map(clock) {
        Some(stop) => format!("{}-{}", clock(start), if stop == "00:00" { "24:00" } else { &stop }),
        None => format!("from {}", clock(start)),
    }
}

fn grid(page: &mut Page, sheet: &Sheet, reader: &Reader) {
    let (zone, range) = (sheet.schedule.zone(), sheet.range);
    let cells_per_hour = Bar::resolution(page.width() - DAY - TIMES);
    let days = zone.local(range.start).date_naive().iter_days();
    let bars = days.map(|day| Bar { zone, start: day.and_time(NaiveTime::MIN), cells_per_hour });
    page.paragraph(Line::new(Tone::Strong, sheet.window.name()).then(Tone::Plain, format!(" ({})", zone.name())));
    for (index, bar) in bars.take_while(|bar| bar.range().start < range.stop).enumerate() {
        let today = bar.range();
        if index == 0 || (index >= 7 && bar.start.weekday() == Weekday::Mon) {
            page.push(Line::spaces(DAY).join(bar.axis()));
        }
        let times = times(sheet, today);
        let tone = if today.contains(reader.now) { Tone::Strong } else { Tone::Plain };
        let day = Line::new(tone, bar.start.format("%a %e %b").to_string()).pad(DAY);
        page.hang(day.join(bar.cells(sheet.schedule, range)).join(Line::spaces(2)), times);
        if let Some(marker) = bar.marker(reader.now) {
            page.push(Line::spaces(DAY).join(marker));
        }
    }
    for (Interval { start, stop }, reason) in &sheet.freezes {
        let from =
            if *start > range.start { format!("from {} ", zone.show(*start, reader.now)) } else { String::new() };
        let until =
            if *stop < range.stop { format!("until {}", zone.show(*stop, reader.now)) } else { "onwards".into() };
        let when = if from.is_empty() && *stop >= range.stop { "throughout".to_owned() } else { from + &until };
        page.field("Frozen", format!("{when}: {}", shorten(reason.unwrap_or("no reason given"), 200)));
    }
}
