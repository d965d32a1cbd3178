//! Windows: their state in words, their settings, and the list of them.

use chrono::{TimeDelta, Timelike};
use maint_core::{
    api::{CAN_REPLAY, MaintenanceWindow, Span, WindowSpec},
    machine::WindowState,
    policy::{WhenClosed, presets},
    text::{shell_word, shorten, some_of},
    time::{DayAndTime, Time, format_duration, format_roughly},
};

use super::{Line, Page, Reader, Tone, bar::Bar, page::FIELD_INDENT, table::Table, unattended};
use crate::{phrases::count, selector, view::Window};

/// A freeze that starts within this time is announced.
const FREEZE_NOTICE: TimeDelta = TimeDelta::days(14);

pub fn state(state: WindowState) -> Line {
    let tone = match state {
        WindowState::Invalid | WindowState::Halted => Tone::Bad,
        WindowState::Frozen => Tone::Cold,
        WindowState::Closed | WindowState::Closing | WindowState::Finishing => Tone::Caution,
        WindowState::Open | WindowState::Running | WindowState::CoolingDown => Tone::Good,
    };
    Line::new(tone, state.to_string())
}

/// What happens to a guarded change at `now`.
pub fn effect(window: &Window, now: Time) -> &'static str {
    let replays = window.stored.condition(CAN_REPLAY).is_none_or(|condition| condition.status != "False");
    match (window.state(now).is_open(), window.policy.when_closed) {
        (true, _) if window.policy.supervises() && window.gate_objections(None).next().is_some() => {
            "changes are let in unless a gate holds them"
        }
        (true, _) if window.policy.pace.direct_changes => "changes are let in as slots are free",
        (true, _) => "changes are let in",
        (false, WhenClosed::Queue) if replays => "changes are denied and queued",
        (false, WhenClosed::Warn) => "changes are let in with a warning",
        (false, _) => "changes are denied",
    }
}

/// The window's state, what will end it, and the next 24 hours.
pub fn block(page: &mut Page, window: &Window, effect: &str, reader: &Reader) {
    let now = reader.now;
    let headline = Line::new(Tone::Strong, window.name()).then(Tone::Plain, " is ").join(state(window.state(now)));
    page.paragraph(headline.then(Tone::Plain, format!(": {effect}")));
    cause(page, window, reader);
    freezes(page, window, reader);
    times(page, window, reader);
    finishing(page, window, now);
    unattended::gates(page, window);
    conditions(page, window);
    page.field("Schedule", schedule(window));
    page.field("Guards", guards(window));
    unattended::summary(page, window);
    next_day(page, window, reader);
}

fn cause(page: &mut Page, window: &Window, reader: &Reader) {
    let (policy, pacing, name) = (&window.policy, window.stored.pacing(), shell_word(window.name()));
    for problem in &policy.problems {
        page.field("Problem", Line::new(Tone::Bad, problem.to_string()));
    }
    if !policy.problems.is_empty() {
        page.command_field("To mend", reader.kubectl.command(window.edit_arguments()));
    }
    if let Some(failure) = pacing.failure.as_ref().filter(|_| pacing.halted(&policy.pace)) {
        let also = if pacing.rollback_failed { " and a rollback failed too" } else { "" };
        let age = reader.age(failure.at);
        let why = match failure.is_restore() {
            true => format!("etcd was restored {age} ago, so no run starts; cancel those that have shipped before"),
            false => format!("run {} failed {age} ago{also}, so no other run starts", failure.run),
        };
        page.field("Halted", Line::new(Tone::Bad, why));
        if window.may_resume {
            page.command_field("To resume", reader.kubectl.command(format!("maint resume {name}")));
        } else {
            page.field("To resume", "ask somebody who may edit this window");
        }
    }
    if let Some((record, halt)) = window.halts().next() {
        let namespaces = some_of(window.halts().map(|(record, _)| &record.spec.namespace), 5);
        let why = format!("no run starts in {namespaces}; run {} failed {} ago", halt.run, reader.age(halt.at));
        page.field("Halted", Line::new(Tone::Bad, why));
        let command = reader.kubectl.command(format!("maint resume -n {}", shell_word(&record.spec.namespace)));
        if window.may_resume_namespace {
            page.command_field("To resume", command);
        } else {
            page.field("To resume", format!("ask an admin of namespace {}", record.spec.namespace));
        }
    }
    if let Some(oldest) = pacing.slots.iter().map(|slot| slot.since).min() {
        let runs = count(pacing.slots.len(), "run");
        let (age, limit) = (reader.age(oldest), format_duration(policy.pace.run_timeout));
        let soak = Some(policy.unattended.soak).filter(|soak| !soak.is_zero());
        let soak = soak.map(|soak| format!(", and then {} of soak", format_duration(soak))).unwrap_or_default();
        page.field("Running", format!("{runs} for {age} so far, until the rollout ends or {limit} have passed{soak}"));
    }
    let state = window.state(reader.now);
    if let Some(end) = pacing.cooling_until(&policy.pace, reader.now).filter(|_| state == WindowState::CoolingDown) {
        let (wait, interval) = (format_roughly(end - reader.now), format_duration(policy.pace.min_interval));
        page.field("Next run", format!("in {wait}; runs start {interval} apart"));
    }
}

fn freezes(page: &mut Page, window: &Window, reader: &Reader) {
    let (now, zone) = (reader.now, window.policy.zone());
    let (holding, coming): (Vec<_>, Vec<_>) =
        window.freezes(now, FREEZE_NOTICE).into_iter().partition(|freeze| freeze.start <= now);
    let why = |reason: &Option<String>| shorten(reason.as_deref().unwrap_or("no reason given"), 200);
    let until =
        |stop: Option<Time>| stop.map_or("until it is lifted".into(), |stop| format!("until {}", zone.show(stop, now)));
    for freeze in &holding {
        let by = window.policy.freeze_author(freeze.index).map(|user| format!(", set by {user}")).unwrap_or_default();
        page.field("Frozen", Line::new(Tone::Cold, format!("{}, {}{by}", why(&freeze.reason), until(freeze.stop))));
    }
    if let Some(freeze) = holding.iter().find(|freeze| freeze.stop.is_none()) {
        // Without its reason, the command would lift the other freezes too.
        let only = freeze.reason.as_ref().filter(|_| holding.len() > 1);
        let only = only.map(|reason| format!(" --reason={}", shell_word(reason))).unwrap_or_default();
        let arguments = format!("maint unfreeze {}{only}", shell_word(window.name()));
        page.command_field("To lift", reader.kubectl.command(arguments));
    }
    if let Some(freeze) = coming.first() {
        let text =
            format!("freeze ({}) from {} {}", why(&freeze.reason), zone.show(freeze.start, now), until(freeze.stop));
        page.field("Planned", Line::new(Tone::Cold, text));
    }
}

fn times(page: &mut Page, window: &Window, reader: &Reader) {
    let Some(schedule) = window.policy.schedule() else { return };
    let (outlook, zone) = (window.policy.outlook(reader.now), schedule.zone());
    let in_opening = outlook.in_span && !outlook.frozen;
    let buffer = format_duration(schedule.buffer());
    if let Some(close) = outlook.next_close.filter(|_| in_opening) {
        page.field("Closes", Line::new(Tone::Strong, reader.ahead(close, zone)));
        if !schedule.buffer().is_zero() {
            page.field("", format!("nothing new starts in the last {buffer}"));
        }
    }
    match outlook.next_open {
        Some(open) if outlook.admits() => page.field("Reopens", reader.ahead(open, zone)),
        Some(open) => page.field("Opens", Line::new(Tone::Strong, reader.ahead(open, zone))),
        None if outlook.admits() => {}
        None if window.freezes(reader.now, TimeDelta::seconds(1)).iter().any(|freeze| freeze.stop.is_none()) => {}
        None => page.field("Opens", Line::new(Tone::Bad, "never: no opening lies ahead")),
    }
}

fn finishing(page: &mut Page, window: &Window, now: Time) {
    let all = window.may_finish(now);
    if !all.is_empty() {
        page.field("Under way", some_of(all, 3));
    }
}

fn conditions(page: &mut Page, window: &Window) {
    window.problems().for_each(|problem| page.field("Warning", Line::new(Tone::Caution, problem)));
}

fn next_day(page: &mut Page, window: &Window, reader: &Reader) {
    let Some(schedule) = window.policy.schedule() else { return };
    let local = schedule.zone().local(reader.now).naive_local();
    let Some(start) = local.date().and_hms_opt(local.hour() / 3 * 3, 0, 0) else { return };
    let bar = Bar { zone: schedule.zone(), start, cells_per_hour: Bar::resolution(page.width() - FIELD_INDENT - 6) };
    let indent = || Line::spaces(FIELD_INDENT);
    page.push(indent().join(bar.axis()).then(Tone::Faint, schedule.zone().abbreviation(reader.now)));
    page.push(indent().join(bar.cells(schedule, bar.range())));
    page.push(indent().join(bar.marker(reader.now).unwrap_or_default()));
}

pub fn span(span: &Span) -> String {
    let every = span.every_weeks.filter(|weeks| *weeks != 1).map(|weeks| format!(" every {weeks} weeks"));
    let first = span.starting_on.as_ref().map(|date| format!(" from {date}"));
    let offset = span.offset_days.filter(|days| *days != 0).map(|days| {
        format!(", moved {} {}", count(days.unsigned_abs() as usize, "day"), if days < 0 { "earlier" } else { "later" })
    });
    [Some(form(span)), every, first, offset].into_iter().flatten().collect()
}

fn form(span: &Span) -> String {
    let names_day = |time: &str| time.parse::<DayAndTime>().is_ok_and(|time| time.day.is_some());
    let days = if span.days.is_empty() { "daily".to_owned() } else { span.days.join(",") };
    match span {
        Span { cron: Some(cron), duration: Some(duration), .. } => format!("cron \"{cron}\" for {duration}"),
        Span { start: Some(start), stop: Some(stop), .. } if names_day(start) => format!("{start} to {stop}"),
        Span { start: Some(start), stop: Some(stop), .. } if names_day(stop) => format!("{days} {start} to {stop}"),
        Span { start: Some(start), stop: Some(stop), .. } => format!("{days} {start}-{stop}"),
        Span { from: Some(from), until: Some(until), .. } => format!("{from} to {until}"),
        Span { from: Some(from), .. } => format!("from {from} on"),
        Span { until: Some(until), .. } => format!("until {until}"),
        _ if span.days.is_empty() => "always".to_owned(),
        _ => format!("{days} all day"),
    }
}

fn schedule(window: &Window) -> String {
    let spec = &window.stored.spec;
    if spec.schedule.is_empty() {
        return "always open".to_owned();
    }
    format!("{} ({})", some_of(spec.schedule.iter().map(span), 4), spec.time_zone.trim())
}

fn guards(window: &Window) -> String {
    let matches = &window.stored.spec.matches;
    let own = matches
        .resources
        .iter()
        .map(|rule| format!("{}.{}", rule.resource, rule.group).trim_end_matches('.').to_owned());
    let mut kinds: Vec<String> = matches.presets.iter().cloned().chain(own).collect();
    kinds.dedup();
    let mut text = if kinds.is_empty() { presets::DEFAULT.to_owned() } else { some_of(kinds, 9) };
    let (objects, namespaces) = (selector::show(&matches.object_selector), selector::show(&matches.namespace_selector));
    if !objects.is_empty() {
        text += &format!(" with {objects}");
    }
    if let Some(namespace) = window.policy.namespace() {
        return format!("{text} in {namespace}");
    }
    text + &match (matches.namespaces.is_empty(), namespaces.is_empty()) {
        (true, true) => " in all namespaces but kube-system".to_owned(),
        (true, false) => format!(" in namespaces with {namespaces}"),
        (false, true) => format!(" in {}", some_of(&matches.namespaces, 6)),
        (false, false) => format!(" in {}, if labelled {namespaces}", some_of(&matches.namespaces, 6)),
    }
}

pub fn openings(page: &mut Page, window: &Window, reader: &Reader) {
    let (now, zone) = (reader.now, window.policy.zone());
    let mut label = "Openings";
    for (start, stop) in window.next_openings(now, 3) {
        let from = if start <= now { "now".to_owned() } else { zone.show(start, now) };
        let until = stop.map_or(", with no end".to_owned(), |stop| format!(" to {}", zone.show(stop, now)));
        let wait = if start <= now { String::new() } else { format!(" (in {})", format_roughly(start - now)) };
        page.field(std::mem::take(&mut label), format!("{from}{until}{wait}"));
    }
    if !label.is_empty() {
        page.field(label, Line::new(Tone::Caution, "none lies ahead"));
    }
}

fn queue_settings(window: &Window) -> [(&'static str, String); 2] {
    let pace = &window.policy.pace;
    let [interval, timeout, expiry] = [pace.min_interval, pace.run_timeout, pace.expire_after].map(format_duration);
    let direct = if pace.direct_changes { ", direct changes included" } else { "" };
    let failure = if pace.halt_on_failure { "halts" } else { "does not halt" };
    let scope = if window.policy.halts_by_namespace { "its namespace" } else { "the queue" };
    [
        ("Pace", format!("{} at a time, {interval} apart{direct}", pace.max_concurrent)),
        ("Runs", format!("expire after {expiry}, time out after {timeout}; a failure {failure} {scope}")),
    ]
}

/// The answer to an edit. It leaves out the settings that a new window has.
pub fn edited(window: &Window, what: &str, reader: &Reader) -> Page {
    let mut page = reader.page();
    page.push(format!("{} {what}", window.reference()));
    page.field("State", state(window.state(reader.now)).then(Tone::Plain, format!(": {}", effect(window, reader.now))));
    freezes(&mut page, window, reader);
    page.field("Schedule", schedule(window));
    page.field("Guards", guards(window));
    let usual = queue_settings(&MaintenanceWindow::with_key(window.name(), WindowSpec::default()).into());
    for (label, text) in queue_settings(window).into_iter().filter(|setting| !usual.contains(setting)) {
        page.field(label, text);
    }
    unattended::summary(&mut page, window);
    openings(&mut page, window, reader);
    page
}

/// Everything about one window.
pub fn detail(window: &Window, reader: &Reader) -> Page {
    let mut page = reader.page();
    let spec = &window.stored.spec;
    block(&mut page, window, effect(window, reader.now), reader);
    openings(&mut page, window, reader);
    for (index, freeze) in spec.freezes.iter().enumerate() {
        let reason = freeze.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let source = freeze.calendar.as_ref().map(|name| format!(" (from calendar {name})")).unwrap_or_default();
        page.field(if index == 0 { "Freezes" } else { "" }, span(freeze) + &reason + &source);
    }
    page.field("Closed", format!("{:?}, from {} before each closing", window.policy.when_closed, spec.close_buffer));
    for (label, text) in queue_settings(window) {
        page.field(label, text);
    }
    page.field("Replays", format!("changes by {}", spec.queue.managers.join(", ")));
    let exempt: Vec<String> = spec
        .exempt
        .users
        .iter()
        .cloned()
        .chain(spec.exempt.groups.iter().map(|group| format!("group {group}")))
        .collect();
    if !exempt.is_empty() {
        page.field("Exempt", exempt.join(", "));
    }
    unattended::settings(&mut page, window);
    let longest = window.policy.max_override;
    let approvals = match window.policy.override_approvals {
        0 => String::new(),
        needed => format!(", with {}", count(needed, "approval")),
    };
    let allowed = format!("up to {}{approvals}", format_duration(longest));
    page.field("Overrides", if longest.is_zero() { "forbidden" } else { &allowed });
    page
}

pub fn table<'a>(page: &mut Page, windows: impl IntoIterator<Item = &'a Window>, now: Time) {
    let mut table = Table::new(["NAME", "STATE", "NEXT", "QUEUED", "SCHEDULE"]);
    for window in windows {
        let outlook = window.policy.outlook(now);
        let next = match (outlook.admits(), outlook.next_close, outlook.next_open) {
            (true, Some(close), _) => format!("closes in {}", format_roughly(close - now)),
            (false, _, Some(open)) => format!("opens in {}", format_roughly(open - now)),
            (true, None, _) => "stays open".to_owned(),
            (false, _, None) => "no opening".to_owned(),
        };
        let mut text = Line::from(schedule(window));
        if outlook.frozen {
            text = text.then(Tone::Cold, format!("; frozen: {}", shorten(&outlook.freeze_reasons.join("; "), 100)));
        }
        for problem in window.policy.problems.iter().map(ToString::to_string).chain(window.problems()) {
            text = text.then(Tone::Caution, format!("; {problem}"));
        }
        table.row([
            window.name().into(),
            state(window.state(now)),
            next.into(),
            window.queued().to_string().into(),
            text,
        ]);
    }
    table.write(page);
}

pub fn none_yet(page: &mut Page, reader: &Reader) {
    page.paragraph("There is no maintenance window, so every change is let in. To make one:");
    let example = reader.kubectl.command("maint window set --start 22:00 --stop 02:00 --timezone Europe/Berlin");
    page.push(format!("  {example}"));
}
