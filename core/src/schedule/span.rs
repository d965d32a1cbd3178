//! The three forms of a span, and the intervals that each stands for.

use chrono::{Datelike, NaiveDate, TimeDelta};

use crate::{
    problem::{BadValue, Problem},
    resources::Span,
    schedule::intervals::Interval,
    time::{Cron, Days, Moment, Time, TimeOfDay, Zone, parse_duration},
};

/// The longest cron duration. It bounds how far back a start has to be looked for.
const LONGEST_CRON: TimeDelta = TimeDelta::days(366);

/// A span that has been read.
#[derive(Clone, Debug)]
pub(crate) enum Form {
    Weekly { days: Days, start: TimeOfDay, stop: TimeOfDay },
    Cron { cron: Cron, duration: TimeDelta, bursts: Vec<(u16, u16)> },
    Once { from: Option<Time>, until: Option<Time> },
}

impl Form {
    /// Reads `span`, which stands at `field`. Only a freeze may lack an end.
    pub fn read(span: &Span, zone: &Zone, field: &str, is_freeze: bool) -> Result<Self, Problem> {
        let weekly = !span.days.is_empty() || span.start.is_some() || span.stop.is_some();
        let cron = span.cron.is_some() || span.duration.is_some();
        let once = span.from.is_some() || span.until.is_some();
        let forms = "days, start and stop; cron and duration; or from and until";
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
        let days = each.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(Days::union).unwrap_or(Days::ALL);
        if span.start.is_none() && span.stop.is_none() {
            return Ok(Self::Weekly { days, start: TimeOfDay::MIDNIGHT, stop: TimeOfDay::END_OF_DAY });
        }
        let start = required(&span.start, field, "start", |text| match text.parse()? {
            TimeOfDay::END_OF_DAY => Err(BadValue::new(text, "is the end of a day; to start at midnight write 00:00")),
            start => Ok(start),
        })?;
        let stop = required(&span.stop, field, "stop", |text| match text.parse()? {
            stop if stop == start => {
                Err(BadValue::new(text, "equals the start, which is ambiguous; a whole day is 00:00 to 24:00"))
            }
            stop => Ok(stop),
        })?;
        Ok(Self::Weekly { days, start, stop })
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
        Ok(Self::Cron { cron, duration, bursts })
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
            Self::Weekly { days, start, stop } => {
                let overnight = TimeDelta::days((stop < start).into());
                for date in dates(zone, range, overnight).filter(|date| days.contains(date.weekday())) {
                    add(zone.resolve(start.on(date)), zone.resolve(stop.on(date) + overnight));
                }
            }
            Self::Cron { cron, duration, bursts } => {
                for date in dates(zone, range, *duration).filter(|date| cron.matches_date(*date)) {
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

    /// About how many intervals a day of this span costs to work out.
    pub fn weight(&self) -> i64 {
        match self {
            Self::Once { .. } => 0,
            Self::Weekly { .. } => 1,
            Self::Cron { bursts, .. } => 1 + bursts.len() as i64,
        }
    }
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
