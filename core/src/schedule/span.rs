//! The three forms of a span, and the intervals that each stands for.

use chrono::{Datelike, NaiveDate, TimeDelta, Weekday};

use crate::{
    api::Span,
    problem::{BadValue, Problem},
    schedule::{intervals::Interval, rhythm::Rhythm},
    time::{Cron, DayAndTime, Days, Moment, Time, TimeOfDay, Zone, parse_duration},
};

/// The longest cron duration. It bounds how far back a start has to be looked for.
const LONGEST_CRON: TimeDelta = TimeDelta::days(366);

/// A span that has been read.
#[derive(Clone, Debug)]
pub(crate) enum Form {
    Weekly { days: Days, start: TimeOfDay, stop: DayAndTime, rhythm: Rhythm },
    Cron { cron: Cron, duration: TimeDelta, bursts: Vec<(u16, u16)>, rhythm: Rhythm },
    Once { from: Option<Time>, until: Option<Time> },
}

impl Form {
    /// Reads `span`, which stands at `field`. Only a freeze may lack an end.
    pub fn read(span: &Span, zone: &Zone, field: &str, is_freeze: bool) -> Result<Self, Problem> {
        let weekly = !span.days.is_empty() || span.start.is_some() || span.stop.is_some();
        let cron = span.cron.is_some() || span.duration.is_some();
        let once = span.from.is_some() || span.until.is_some();
        let forms = "days, start and stop; cron and duration; or from and until";
        if let Some(name) = Rhythm::field_in(span).filter(|_| !weekly && !cron) {
            return Err(Problem::new(format!("{field}.{name}"), "is only for a span that repeats; give days or cron"));
        }
        match (weekly, cron, once) {
            (true, false, false) => Self::weekly(span, field),
            (false, true, false) => Self::cron(span, field),
            (false, false, _) if once || is_freeze => Self::once(span, zone, field, is_freeze),
            (false, false, _) => Err(Problem::new(field, format!("is empty; give {forms}"))),
            _ => Err(Problem::new(field, format!("mixes two forms; give {forms}"))),
        }
    }

    fn weekly(span: &Span, field: &str) -> Result<Self, Problem> {
        let each = span.days.iter().map(|text| text.parse::<Days>().map_err(|bad| bad.at(format!("{field}.days"))));
        let days = each.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(Days::union);
        let rhythm = Rhythm::read(span, field)?;
        if span.start.is_none() && span.stop.is_none() {
            let stop = DayAndTime { day: None, time: TimeOfDay::END_OF_DAY };
            return Ok(Self::Weekly { days: days.unwrap_or(Days::ALL), start: TimeOfDay::MIDNIGHT, stop, rhythm });
        }
        let start = required(&span.start, field, "start", |text| match text.parse()? {
            DayAndTime { time: TimeOfDay::END_OF_DAY, .. } => {
                Err(BadValue::new(text, "is the end of a day; to start at midnight write 00:00"))
            }
            DayAndTime { day: Some(day), .. } if days.is_some_and(|days| days != day.into()) => {
                Err(BadValue::new(text, "names a day, and so does days; leave out one of the two"))
            }
            start => Ok(start),
        })?;
        let days = days.or(start.day.map(Days::from));
        let stop = required(&span.stop, field, "stop", |text| match text.parse()? {
            DayAndTime { day: None, time } if time == start.time => {
                let several = format!("a span of several days names them, as in \"Fri {time}\" to \"Sun {time}\"");
                let why = format!("equals the start, which is ambiguous; a whole day is 00:00 to 24:00, and {several}");
                Err(BadValue::new(text, why))
            }
            DayAndTime { day: Some(_), .. } if days.is_none() => {
                Err(BadValue::new(text, format!("names a day, so the start must too, as in \"Fri {}\"", start.time)))
            }
            DayAndTime { day: Some(_), .. } if days.is_some_and(|days| !days.is_one()) => {
                Err(BadValue::new(text, "names a day, so days must be the one day on which the span starts"))
            }
            stop => Ok(stop),
        })?;
        Ok(Self::Weekly { days: days.unwrap_or(Days::ALL), start: start.time, stop, rhythm })
    }

    fn cron(span: &Span, field: &str) -> Result<Self, Problem> {
        let cron: Cron = required(&span.cron, field, "cron", str::parse)?;
        let duration = required(&span.duration, field, "duration", |text| match parse_duration(text)? {
            duration if duration.is_zero() || duration > LONGEST_CRON => {
                Err(BadValue::new(text, "must be more than 0s and at most 366d"))
            }
            duration => Ok(duration),
        })?;
        // Starts that follow each other within the duration make one opening: keep the first and the last of each.
        let bursts = cron.minutes().chunk_by(|a, b| TimeDelta::minutes((b - a).into()) <= duration);
        let bursts = bursts.map(|burst| (burst[0], burst[burst.len() - 1])).collect();
        Ok(Self::Cron { cron, duration, bursts, rhythm: Rhythm::read(span, field)? })
    }

    fn once(span: &Span, zone: &Zone, field: &str, is_freeze: bool) -> Result<Self, Problem> {
        let end = |text: &Option<String>, name| match text {
            None if is_freeze => Ok(None),
            _ => required(text, field, name, str::parse::<Moment>).map(Some),
        };
        let from = end(&span.from, "from")?.map(|moment| moment.start(zone));
        let until = end(&span.until, "until")?.map(|moment| moment.end(zone));
        match (from, until, &span.from, &span.until) {
            (Some(start), Some(stop), Some(from), Some(until)) if stop <= start => {
                Err(BadValue::new(until, format!("is not later than from ({from:?})")).at(format!("{field}.until")))
            }
            _ => Ok(Self::Once { from, until }),
        }
    }

    /// Adds the intervals that fall in `range`, clipped to it.
    pub fn intervals(&self, zone: &Zone, range: Interval, out: &mut Vec<Interval>) {
        let mut add = |start, stop| out.extend(Interval::new(start, stop).clip(range));
        match self {
            Self::Once { from, until } => add(from.unwrap_or(range.start), until.unwrap_or(range.stop)),
            Self::Weekly { days, start, stop, rhythm } => {
                let longest = TimeDelta::days(if stop.day.is_some() { 7 } else { (stop.time < *start).into() });
                for date in dates(zone, range, longest) {
                    if let Some(origin) = rhythm.origin(date).filter(|origin| days.contains(origin.weekday())) {
                        let later = days_until(origin.weekday(), *start, *stop);
                        add(zone.resolve(start.on(date)), zone.resolve(stop.time.on(date) + later));
                    }
                }
            }
            Self::Cron { cron, duration, bursts, rhythm } => {
                let starts_on = |date: &NaiveDate| rhythm.origin(*date).is_some_and(|origin| cron.matches_date(origin));
                for date in dates(zone, range, *duration).filter(starts_on) {
                    let after = |minute: u16| TimeDelta::minutes(minute.into());
                    let at = |minute| zone.resolve(TimeOfDay::MIDNIGHT.on(date) + after(minute));
                    let midnight = at(0);
                    if at(1440) - midnight == TimeDelta::days(1) && at(1) - midnight == after(1) {
                        bursts.iter().for_each(|(a, b)| add(midnight + after(*a), midnight + after(*b) + *duration));
                    } else {
                        cron.minutes().iter().map(|minute| at(*minute)).for_each(|start| add(start, start + *duration));
                    }
                }
            }
        }
    }

    /// The times before or after which this span is not as it is in other years.
    pub fn dated_bounds(&self, zone: &Zone) -> [Option<Time>; 2] {
        match self {
            Self::Once { from, until } => [*from, *until],
            Self::Weekly { rhythm, .. } | Self::Cron { rhythm, .. } => {
                [rhythm.first_start().map(|date| Moment::Date(date).start(zone)), None]
            }
        }
    }

    /// If `startingOn` is not a day of the span, somebody may have counted the weeks in another way.
    pub fn doubt_about_first_week(&self) -> Option<String> {
        let Self::Weekly { days, rhythm, .. } = self else { return None };
        let given = rhythm.starting_on.filter(|_| rhythm.skips_weeks())?;
        let first = given.iter_days().find(|date| days.contains(date.weekday())).filter(|first| *first != given)?;
        Some(format!("{given} is a {}, so the first day that counts is {first}", given.format("%A")))
    }

    /// About how many intervals a day of this span costs to work out.
    pub fn weight(&self) -> i64 {
        match self {
            Self::Once { .. } => 0,
            Self::Weekly { .. } => 1,
            Self::Cron { bursts, .. } => 1 + bursts.len() as i64,
        }
    }
}

/// How many days after its start on `day` a weekly span stops.
fn days_until(day: Weekday, start: TimeOfDay, stop: DayAndTime) -> TimeDelta {
    TimeDelta::days(match stop.day.map(|last| last.days_since(day)) {
        None => (stop.time < start).into(),
        Some(0) if stop.time <= start => 7,
        Some(days) => days.into(),
    })
}

/// The local dates on which something that lasts up to `length` could start and still reach `range`.
fn dates(zone: &Zone, range: Interval, length: TimeDelta) -> impl Iterator<Item = NaiveDate> + use<> {
    let first = zone.local(range.start - length - TimeDelta::days(1)).date_naive();
    let last = zone.local(range.stop + TimeDelta::days(1)).date_naive();
    first.iter_days().take_while(move |date| *date <= last)
}

fn required<T>(
    text: &Option<String>,
    field: &str,
    name: &str,
    parse: impl Fn(&str) -> Result<T, BadValue>,
) -> Result<T, Problem> {
    let field = format!("{field}.{name}");
    let text = text.as_deref().ok_or_else(|| Problem::new(&field, "is missing"))?;
    parse(text).map_err(|bad| bad.at(field))
}
