//! `freeze --import`.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use chrono::{Months, NaiveTime};
use maint_core::{
    api::WindowSpec,
    calendar::Calendar,
    schedule::Interval,
    text::printable,
    time::{Time, Zone},
};

use crate::{
    failure::{Failure, Result},
    values,
    when::When,
};

#[derive(Debug, clap::Args)]
#[group(id = "importing")]
pub struct Args {
    /// Make a freeze of each event in this iCalendar file, or - for standard input, in place of those that the same
    /// calendar brought before. --from and --until give the range [default: the coming year]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["reason", "length"], help_heading = "Calendars")]
    import: Option<PathBuf>,
    /// What tells this calendar from others [default: the name in the file, or else the file's]
    #[arg(long, requires = "import", conflicts_with = "reason", value_parser = values::reason, help_heading = "Calendars")]
    name: Option<String>,
    /// Show what the import would add and remove, and store nothing
    #[arg(long, requires = "import", conflicts_with = "reason", help_heading = "Calendars")]
    pub dry_run: bool,
}

/// A calendar that has been read, and the range to take from it.
pub struct Import {
    file: String,
    pub name: String,
    calendar: Calendar,
    from: Option<When>,
    until: Option<When>,
}

impl Args {
    /// Call it before connecting: a credential plugin may take over standard input.
    pub fn read(&self, from: Option<When>, until: Option<When>) -> Result<Option<Import>> {
        let Some(path) = &self.import else { return Ok(None) };
        let is_stdin = path == Path::new("-");
        let file = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let bytes = if is_stdin { read_stdin() } else { fs::read(path) };
        let bytes = bytes.map_err(|error| Failure::Input(format!("cannot read {file}: {error}")))?;
        let bytes = Calendar::mend_folds(&bytes);
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let calendar = Calendar::parse(&text).map_err(|error| Failure::Input(format!("{file}: {error}")))?;
        let file_name = path.file_name().filter(|_| !is_stdin).map_or(file.clone(), |name| name.display().to_string());
        let name = self.name.clone().or(calendar.name()).unwrap_or(file_name);
        Ok(Some(Import { file, name: printable(&name), calendar, from, until }))
    }
}

fn read_stdin() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::copy(&mut io::stdin(), &mut bytes).map(|_| bytes)
}

impl Import {
    /// Brings `spec` up to date, and says what was left out.
    pub fn update(&self, spec: &mut WindowSpec, zone: &Zone, now: Time) -> Result<Vec<String>> {
        let updated = self.calendar.update(spec, &self.name, zone, self.range(zone, now)?);
        updated.map_err(|error| Failure::Input(format!("{}: {error}", self.file)))
    }

    /// The usual end is at a midnight, so that two imports on one day agree.
    fn range(&self, zone: &Zone, now: Time) -> Result<Interval> {
        let start = self.from.unwrap_or(When::Now).moment(zone, now).start(zone);
        let next_year = zone.local(start).date_naive() + Months::new(12);
        let usual = || zone.resolve(next_year.and_time(NaiveTime::MIN));
        let stop = self.until.map_or_else(usual, |until| until.after(start, zone, now).end(zone));
        if stop <= start {
            let [from, until] = [start, stop].map(|time| zone.show(time, Time::default()));
            return Err(Failure::Input(format!("--until ({until}) is not later than --from ({from})")));
        }
        Ok(Interval::new(start, stop))
    }
}
