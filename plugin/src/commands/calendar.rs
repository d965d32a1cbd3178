//! `calendar`.

use std::path::PathBuf;

use chrono::{Days, NaiveTime, TimeDelta, Utc};
use clap::ValueEnum;
use maint_core::{
    Interval,
    time::{Time, Zone},
};

use crate::{
    cluster::{Cluster, pick},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    manifest,
    render::{self, Format},
    terminal, values,
    view::{
        Window,
        calendar::{Calendar, Sheet},
    },
    when::When,
};

const LONGEST: TimeDelta = TimeDelta::days(3660);

/// Show openings and freezes as a week grid, or export them
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint calendar
  # Try a file out; this needs no cluster
  kubectl maint calendar -f window.yaml --from 2027-12-13 --until 2028-01-09
  # For a calendar application
  kubectl maint calendar nightly -o ics > nightly.ics")]
pub struct Args {
    /// The window; all if left out
    #[arg(value_parser = values::name)]
    window: Option<String>,
    /// Read windows from a file or folder, or - for standard input; can be repeated
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The start, in each window's zone [default: today]
    #[arg(long, value_name = "TIME")]
    from: Option<When>,
    /// The end; a date includes that day [default: after 7 days, or 90 for ics]
    #[arg(long, value_name = "TIME")]
    until: Option<When>,
    /// Print data instead of the grid
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    output: Option<Export>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Export {
    Json,
    Yaml,
    Ics,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let (windows, now) = self.windows(flags).await?;
        let windows = pick(windows, self.window.as_deref())?;
        let reader = terminal::reader(now, flags.kubectl());
        let mut calendar = Calendar { sheets: Vec::new() };
        for window in &windows {
            calendar.sheets.extend(Sheet::new(window, self.range(window.policy.zone(), now)?));
            if let Some(problem) = window.policy.problems.first() {
                terminal::warn(format!("window {} is invalid, so it never opens: {problem}", window.name()));
            }
        }
        match self.output {
            Some(Export::Ics) => terminal::print(&render::ics::file(&calendar, now))?,
            Some(Export::Json) => terminal::print(&render::document(Format::Json, &calendar.record())?)?,
            Some(Export::Yaml) => terminal::print(&render::document(Format::Yaml, &calendar.record())?)?,
            None if windows.is_empty() => {
                let mut page = reader.page();
                render::windows::none_yet(&mut page, &reader);
                terminal::show(&page)?;
            }
            None => terminal::show(&render::calendar::page(&calendar, &reader))?,
        }
        Ok(Answer::Yes)
    }

    async fn windows(&self, flags: &Flags) -> Result<(Vec<Window>, Time)> {
        if self.filename.is_empty() {
            let cluster = Cluster::connect(flags)?;
            return Ok((cluster.windows().await?, cluster.now()));
        }
        let (windows, warnings) = manifest::window::windows(manifest::read(&self.filename)?)?;
        warnings.iter().for_each(terminal::warn);
        Ok((windows, Utc::now()))
    }

    fn range(&self, zone: &Zone, now: Time) -> Result<Interval> {
        let start = self.from.unwrap_or(When::DaysAhead(0, None)).moment(zone, now).start(zone);
        let days = Days::new(if self.output == Some(Export::Ics) { 90 } else { 7 });
        let usual = || zone.resolve((zone.local(start).date_naive() + days).and_time(NaiveTime::MIN));
        let stop = self.until.map_or_else(usual, |until| until.after(start, zone, now).end(zone));
        let [from, until] = [start, stop].map(|time| zone.show(time, Time::default()));
        match stop - start {
            length if length <= TimeDelta::zero() => {
                Err(Failure::Input(format!("--until ({until}) is not later than --from ({from})")))
            }
            length if length > LONGEST => {
                Err(Failure::Input(format!("from {from} until {until} is more than ten years")))
            }
            _ => Ok(Interval::new(start, stop)),
        }
    }
}
