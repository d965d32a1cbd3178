//! The flags of `window set`, and what they make of a spec. Values are stored in their clean form.

use chrono::TimeDelta;
use clap::{ArgAction, ArgGroup};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use maint_core::{
    api::{Span, WindowSpec},
    policy::{WhenClosed, presets},
    problem::{BadValue, keyword},
    time::{Cron, DayAndTime, Days, Time, Zone, format_duration, parse_duration},
};

use super::unattended::UnattendedSettings;
use crate::{
    brupop,
    failure::{Failure, Result},
    selector, values,
    when::When,
};

#[derive(Debug, clap::Args)]
#[command(group = ArgGroup::new("weekly").args(["start", "stop", "days"]).multiple(true))]
#[command(group = ArgGroup::new("once").args(["from", "until"]).multiple(true).conflicts_with("weekly"))]
#[command(group = ArgGroup::new("line").args(["cron", "from_brupop"]).conflicts_with_all(["weekly", "once"]))]
#[command(group = ArgGroup::new("span").args(["start", "days", "cron", "from_brupop", "from"]).multiple(true))]
#[command(group = ArgGroup::new("repeating").args(["start", "days", "cron"]).multiple(true))]
pub struct Settings {
    /// When it opens, such as 22:00, 9pm or 'Fri 18:00'
    #[arg(long, value_name = "TIME", requires = "stop", help_heading = "Schedule")]
    start: Option<DayAndTime>,
    /// When it closes; a time before the start is on the next day, and 'Sun 18:00' on the next Sunday
    #[arg(long, value_name = "TIME", requires = "start", help_heading = "Schedule")]
    stop: Option<DayAndTime>,
    /// The days on which it opens, such as Mon-Fri; alone, whole days
    #[arg(long, help_heading = "Schedule")]
    days: Vec<Days>,
    /// When it opens, in five cron fields, or as @daily, @weekly and the like
    #[arg(long, requires = "duration", value_parser = cron, help_heading = "Schedule")]
    cron: Option<String>,
    /// How long it stays open after each cron start
    #[arg(
        long,
        requires = "line",
        conflicts_with_all = ["weekly", "once"],
        value_parser = values::length,
        help_heading = "Schedule",
    )]
    duration: Option<TimeDelta>,
    /// Open only in every so many weeks, counted from --starting-on
    #[arg(long, value_name = "NUMBER", requires_all = ["starting_on", "repeating"], help_heading = "Schedule")]
    every_weeks: Option<i32>,
    /// The first date that counts, such as 2027-01-09
    #[arg(long, value_name = "DATE", requires = "repeating", help_heading = "Schedule")]
    starting_on: Option<When>,
    /// Open so many days after each date that --days or --cron gives; before, if negative
    #[arg(
        long,
        value_name = "NUMBER",
        requires = "repeating",
        allow_negative_numbers = true,
        help_heading = "Schedule"
    )]
    offset_days: Option<i32>,
    /// The start of a single opening, such as '2027-01-09 08:00'
    #[arg(long, value_name = "TIME", requires = "until", help_heading = "Schedule")]
    from: Option<When>,
    /// The end of a single opening
    #[arg(long, value_name = "TIME", requires = "from", help_heading = "Schedule")]
    until: Option<When>,
    /// Convert the Bottlerocket update operator's seven-field schedule, which is in UTC
    #[arg(long, value_name = "CRON", conflicts_with = "timezone", help_heading = "Schedule")]
    from_brupop: Option<String>,
    /// Add to the schedule instead of replacing it
    #[arg(long, requires = "span", help_heading = "Schedule")]
    add: bool,
    /// Remove the schedule, so that only freezes close the window
    #[arg(long, conflicts_with = "span", help_heading = "Schedule")]
    always_open: bool,
    /// An IANA name such as Europe/Berlin; a new window has UTC
    #[arg(long, visible_alias = "time-zone", value_name = "ZONE", help_heading = "Schedule")]
    pub timezone: Option<Zone>,
    /// Nothing new starts this long before a closing; a new window has 6m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Schedule")]
    close_buffer: Option<TimeDelta>,

    /// What happens to a change outside the window: Queue, Deny or Warn
    #[arg(long, value_name = "ACTION", help_heading = "What is guarded")]
    when_closed: Option<WhenClosed>,
    /// What is guarded; a new window has workloads, which holds every tool's release whole
    ///
    /// The others are kubectl-apply, helm, argo-cd, flux, nodes, evictions, karpenter, bottlerocket, dns, oran, argo-rollouts, cluster-api and
    /// cloudnative-pg.
    #[arg(long, alias = "presets", value_delimiter = ',', value_parser = preset, help_heading = "What is guarded")]
    preset: Option<Vec<String>>,
    /// Only these namespaces, such as shop or 'team-*'; '' for all but kube-system
    #[arg(
        long,
        value_name = "NAMESPACE",
        value_delimiter = ',',
        value_parser = namespace,
        help_heading = "What is guarded",
    )]
    namespaces: Option<Vec<String>>,
    /// Only namespaces with these labels; '' for any
    #[arg(long, value_name = "SELECTOR", value_parser = selector::parse, help_heading = "What is guarded")]
    namespace_selector: Option<LabelSelector>,
    /// Only objects with these labels; '' for any
    #[arg(short = 'l', long, value_parser = selector::parse, help_heading = "What is guarded")]
    selector: Option<LabelSelector>,
    /// The longest override; 0s forbids overrides
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Overrides")]
    max_override: Option<TimeDelta>,
    /// How many other users must approve an override before it counts
    #[arg(long, value_name = "NUMBER", value_parser = approvals, help_heading = "Overrides")]
    override_approvals: Option<i32>,

    /// The least time between the starts of two runs
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Queue")]
    min_interval: Option<TimeDelta>,
    /// The most runs in progress at once
    #[arg(long, value_name = "NUMBER", value_parser = concurrency, help_heading = "Queue")]
    max_concurrent: Option<i32>,
    /// A rollout or a hook that takes longer has failed, and one with stuck pods sooner; a new window has 10m
    #[arg(long, value_name = "DURATION", value_parser = values::length, help_heading = "When a run fails")]
    run_timeout: Option<TimeDelta>,
    /// What a failed rollout does to the queue: Continue or Halt
    #[arg(long, value_name = "ACTION", value_parser = on_failure, help_heading = "When a run fails")]
    on_failure: Option<String>,
    /// Whose runs a halt stops: those of the failed objects' Namespace, which is the default, or the whole Window's
    #[arg(long, value_name = "SCOPE", value_parser = halt_scope, help_heading = "When a run fails")]
    halt_scope: Option<String>,
    /// A run that has waited this long expires
    #[arg(long, value_name = "DURATION", value_parser = values::length, help_heading = "Queue")]
    expire_after: Option<TimeDelta>,
    /// Make changes in the open window take a slot too
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = values::boolean, help_heading = "Queue")]
    pace_direct_changes: Option<bool>,

    #[command(flatten)]
    unattended: UnattendedSettings,
}

fn cron(input: &str) -> Result<String, BadValue> {
    Ok(input.parse::<Cron>()?.to_string())
}

fn preset(input: &str) -> Result<String, BadValue> {
    let name = input.trim().to_lowercase();
    if name.is_empty() { Ok(name) } else { presets::rules(input).map(|_| name) }
}

fn namespace(input: &str) -> Result<String, BadValue> {
    let name = input.trim().to_lowercase();
    match values::name(&name.replacen('*', "x", 1)) {
        Err(_) if !name.is_empty() => values::name(input),
        _ => Ok(name),
    }
}

fn concurrency(input: &str) -> Result<i32, BadValue> {
    let number = input.trim().parse().ok().filter(|number| (1..=1000).contains(number));
    number.ok_or_else(|| BadValue::new(input, "is not a number from 1 to 1000"))
}

fn approvals(input: &str) -> Result<i32, BadValue> {
    let number = input.trim().parse().ok().filter(|number| (0..=10).contains(number));
    number.ok_or_else(|| BadValue::new(input, "is not a number from 0 to 10"))
}

fn on_failure(input: &str) -> Result<String, BadValue> {
    keyword(input, &["Continue", "Halt"].map(|word| (word, word))).map(Into::into)
}

fn halt_scope(input: &str) -> Result<String, BadValue> {
    keyword(input, &["Window", "Namespace"].map(|word| (word, word))).map(Into::into)
}

fn set<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

/// Without blanks and repeats.
fn distinct(names: &[String]) -> Vec<String> {
    let is_first = |(index, name): &(usize, &String)| !name.is_empty() && !names[..*index].contains(name);
    names.iter().enumerate().filter(is_first).map(|(_, name)| name.clone()).collect()
}

impl Settings {
    /// `spec` with what was given changed, and nothing else.
    pub fn apply(&self, mut spec: WindowSpec, now: Time) -> Result<WindowSpec> {
        set(&mut spec.time_zone, self.timezone.as_ref().map(|zone| zone.name().into()));
        if let Some(spans) = self.spans(&mut spec, now)? {
            if !self.add || spans.is_empty() {
                spec.schedule.clear();
            }
            let new: Vec<Span> = spans.into_iter().filter(|span| !spec.schedule.contains(span)).collect();
            spec.schedule.extend(new);
        }
        set(&mut spec.close_buffer, self.close_buffer.map(format_duration));
        set(&mut spec.when_closed, self.when_closed.map(|action| format!("{action:?}")));
        set(&mut spec.max_override, self.max_override.map(format_duration));
        set(&mut spec.override_approvals, self.override_approvals);
        set(&mut spec.matches.presets, self.preset.as_deref().map(distinct));
        set(&mut spec.matches.namespaces, self.namespaces.as_deref().map(distinct));
        set(&mut spec.matches.namespace_selector, self.namespace_selector.clone());
        set(&mut spec.matches.object_selector, self.selector.clone());
        set(&mut spec.queue.min_interval, self.min_interval.map(format_duration));
        set(&mut spec.queue.max_concurrent, self.max_concurrent);
        set(&mut spec.queue.run_timeout, self.run_timeout.map(format_duration));
        set(&mut spec.queue.on_failure, self.on_failure.clone());
        set(&mut spec.queue.halt_scope, self.halt_scope.clone().map(Some));
        set(&mut spec.queue.expire_after, self.expire_after.map(format_duration));
        set(&mut spec.queue.pace_direct_changes, self.pace_direct_changes);
        self.unattended.apply(&mut spec);
        Ok(spec)
    }

    /// None if no flag speaks of the schedule.
    fn spans(&self, spec: &mut WindowSpec, now: Time) -> Result<Option<Vec<Span>>> {
        let zone = spec.time_zone.parse().unwrap_or(Zone::UTC);
        if let Some(line) = &self.from_brupop {
            if zone.name() != "UTC" && (self.add || !spec.freezes.is_empty()) {
                let why = "and changing that would move the window's other times";
                return Err(Failure::Input(format!(
                    "brupop's schedule is in UTC, but the window is in {}, {why}",
                    zone.name()
                )));
            }
            spec.time_zone = "UTC".into();
            return Ok(Some(brupop::schedule(line, self.duration)?));
        }
        let from = self.from.map(|from| from.moment(&zone, now));
        let until = self.until.map(|until| until.after(from.map_or(now, |from| from.start(&zone)), &zone, now));
        let span = Span {
            days: self.days.iter().copied().reduce(Days::union).map(Days::items).unwrap_or_default(),
            start: self.start.map(|time| time.to_string()),
            stop: self.stop.map(|time| time.to_string()),
            cron: self.cron.clone(),
            duration: self.duration.map(format_duration),
            from: from.map(|moment| moment.to_string()),
            until: until.map(|moment| moment.to_string()),
            every_weeks: self.every_weeks,
            starting_on: self.starting_on.map(|date| date.moment(&zone, now).to_string()),
            offset_days: self.offset_days,
            ..Span::default()
        };
        Ok(if span == Span::default() { self.always_open.then(Vec::new) } else { Some(vec![span]) })
    }
}
