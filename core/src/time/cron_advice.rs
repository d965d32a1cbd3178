//! What to write instead of a line from another cron dialect. Every line that is suggested has been read back.

use super::{Cron, DayAndTime, Zone, digits};

const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
pub(super) const FIVE_FIELDS: &str = "needs five fields: minute, hour, day of month, month, weekday";

/// For `CRON_TZ=Europe/Berlin 0 2 * * 6`, split after its first word. None if that word names no zone.
pub(super) fn for_zone_prefix(first: &str, rest: &str) -> Option<String> {
    let (variable, zone) = first.split_once('=')?;
    if !["CRON_TZ", "TZ"].contains(&variable.to_uppercase().as_str()) {
        return None;
    }
    let zone = match zone.trim_matches(['"', '\'']).parse::<Zone>() {
        Ok(zone) => format!("set timeZone (--timezone) to {}", zone.name()),
        Err(_) => "give an IANA name as timeZone (--timezone)".to_owned(),
    };
    let line = match Cron::read(rest) {
        Ok(cron) => format!("write {:?}", cron.to_string()),
        Err(complaint) => format!("the rest {complaint}"),
    };
    Some(format!("names a time zone, which belongs to the whole window; {zone}, and {line}"))
}

/// For a line of more than five upper-case fields.
pub(super) fn for_extra_fields(fields: &[&str]) -> String {
    let count = fields.len();
    let readings = readings(fields);
    let advice = match readings.as_slice() {
        [] if count == 7 && fields[0] == "*" => "for brupop's schedule, use --from-brupop".to_owned(),
        [] if count <= 7 && is_year(fields[count - 1]) => {
            "a cron span repeats every year, so use from and until for dates".to_owned()
        }
        [] if count == 10 => return for_pair(fields),
        [] => return format!("has {count} fields, but {FIVE_FIELDS}"),
        [(line, _)] => format!("write {line:?}"),
        several => {
            let each: Vec<String> = several.iter().map(|(line, when)| format!("{line:?} if {when}")).collect();
            format!("write {}", each.join(", or "))
        }
    };
    format!("has {count} fields, not five; {advice}")
}

/// For the start and the end of one of GitLab's deploy freezes.
fn for_pair(fields: &[&str]) -> String {
    let weekly = |five: &[&str]| {
        let [minute, hour, "*", "*", weekday] = five else { return None };
        let day = digits(weekday, 1).and_then(|number| WEEKDAYS.get(number as usize % 7)).unwrap_or(weekday);
        let text = format!("{day} {}:{:02}", digits(hour, 2)?, digits(minute, 2)?);
        Some(text.parse::<DayAndTime>().ok()?.to_string())
    };
    let (start, stop) =
        weekly(&fields[..5]).zip(weekly(&fields[5..])).unwrap_or(("Fri 23:00".into(), "Mon 07:00".into()));
    format!("is a pair of cron lines; give a start and a stop instead, such as {start:?} and {stop:?}")
}

/// The five-field lines that the writer can have meant, each with what it assumes.
///
/// Quartz and AWS put `?` in one of the two day fields, which gives their layout away, and count Sunday as 1.
fn readings(fields: &[&str]) -> Vec<(String, &'static str)> {
    let is_second = |field: &str| digits(field, 2).is_some_and(|second| second < 60);
    let is_any = |field: &str| ["*", "?"].contains(&field);
    let is_quartz = |five: &[&str]| five[2] == "?" || five[4] == "?";
    let mut readings = Vec::new();
    let mut add = |line: Option<String>, when| {
        let line = line.and_then(|line| Cron::read(&line).ok()).map(|cron| cron.to_string());
        readings.extend(line.map(|line| (line, when)));
    };
    match fields {
        [second, five @ .., year] if five.len() == 5 && is_second(second) && is_any(year) => {
            add(from_sunday_as_one(five), "Sunday is 1, as in Quartz and brupop");
            add((!is_quartz(five)).then(|| five.join(" ")), "Sunday is 0");
        }
        [second, five @ ..] if five.len() == 5 && is_second(second) && is_quartz(five) => {
            // Spring takes `?` too, but only there can a weekday be 0.
            add(from_sunday_as_one(five).or_else(|| Some(five.join(" ").replace('?', "*"))), "");
        }
        [five @ .., "*"] if five.len() == 5 && is_quartz(five) => add(from_sunday_as_one(five), ""),
        [second, .., year] if fields.len() == 6 => {
            add(is_second(second).then(|| fields[1..].join(" ")), "the first field is the second");
            add(is_any(year).then(|| fields[..5].join(" ")), "the last field is the year");
        }
        _ => {}
    }
    readings.dedup_by(|a, b| a.0 == b.0);
    readings
}

fn is_year(field: &str) -> bool {
    field.get(..4).and_then(|start| digits(start, 4)).is_some()
}

/// Five fields whose weekdays run from 1 to 7, and whose two day fields must both match.
fn from_sunday_as_one(five: &[&str]) -> Option<String> {
    let [minute, hour, day, month, weekday] = five else { return None };
    let day = day.replace('?', "*");
    let items: Option<Vec<String>> = weekday.replace('?', "*").split(',').map(with_names).collect();
    let weekday = items?.join(",");
    let both = if day != "*" && weekday != "*" { "+" } else { "" };
    Some(format!("{minute} {hour} {day} {month} {both}{weekday}"))
}

/// One item of Quartz's weekday field, with names for its numbers.
fn with_names(item: &str) -> Option<String> {
    let name = |day: &str| match digits(day, 2) {
        Some(number) => WEEKDAYS.get(number.checked_sub(1)? as usize).map(|name| (*name).to_owned()),
        None => Some(day.to_owned()),
    };
    if item == "L" {
        return Some("SAT".to_owned());
    }
    if let Some(day) = item.strip_suffix('L') {
        return Some(format!("{}L", name(day)?));
    }
    let (days, suffix) = item.split_at(item.find(['#', '/']).unwrap_or(item.len()));
    match days.split_once('-') {
        Some((first, last)) => Some(format!("{}-{}{suffix}", name(first)?, name(last)?)),
        None if days != "*" && suffix.starts_with('/') => Some(format!("{}-SAT{suffix}", name(days)?)),
        None => Some(format!("{}{suffix}", name(days)?)),
    }
}

/// What is legal in `cron` but probably not meant.
pub(super) fn doubts(cron: &Cron) -> Vec<String> {
    let line = cron.to_string();
    let Some((start, weekday)) = line.rsplit_once(' ') else { return Vec::new() };
    let accepted = |weekday: String| Some(format!("{start} {weekday}")).filter(|line| Cron::read(line).is_ok());
    let mut doubts = Vec::new();
    if cron.ors_days() {
        let both = accepted(format!("+{weekday}")).map(|line| format!("; for days that match both, write {line:?}"));
        let week = ["1-7", "8-14", "15-21", "22-28"].iter().position(|week| start.split(' ').nth(2) == Some(week));
        let nth = week.filter(|_| WEEKDAYS.contains(&weekday)).map(|week| format!(", which is {weekday}#{}", week + 1));
        let advice: String = both.into_iter().chain(nth).collect();
        doubts.push(format!("matches the day of the month OR the weekday{advice}"));
    }
    let steps = weekday.trim_start_matches('+').split(',').filter_map(|item| item.split_once('/'));
    for (day, step) in steps.filter(|(day, step)| !day.contains('-') && *step != "1").take(WEEKDAYS.len()) {
        let Ok(alone) = Cron::read(&format!("0 0 * * {day}/{step}")) else { continue };
        let days = (0..).zip(WEEKDAYS).filter(|(number, _)| alone.has_weekday(*number));
        let days = days.map(|(_, name)| name).collect::<Vec<_>>().join(",");
        let monthly = accepted(format!("{day}#1,{day}#3")).filter(|_| step == "2" && !weekday.contains([',', '+']));
        let monthly = monthly.map(|line| format!("; for the first and third of each month, write {line:?}"));
        doubts.push(format!(
            "{day}/{step} means {days} of every week, since a step counts days and cannot skip weeks{}",
            monthly.unwrap_or_default()
        ));
    }
    doubts
}
