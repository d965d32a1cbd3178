//! `calendar`.

use std::path::PathBuf;

use chrono::{Days, NaiveTime, TimeDelta, Utc};
use clap::ValueEnum;
use maint_core::{
    schedule::Interval,
    time::{Time, Zone},
};

use crate::{
    cluster::{Cluster, pick},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    manifest,
    render::{
        Format, {self},
    },
    terminal, values,
    view::{
        Window,
        calendar::{Calendar, Sheet},
        team::Together,
    },
    when::When,
};

const LONGEST: TimeDelta = TimeDelta::days(3660);

/// Show openings and freezes as a week grid, or export them
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint calendar
  # Only the windows over one namespace
  kubectl maint calendar -n shop
  # Try a file out; this needs no cluster
  kubectl maint calendar -f window.yaml --from 2027-12-13 --until 2028-01-09
  # For a calendar application
  kubectl maint calendar nightly -o ics > nightly.ics")]
pub struct Args {
    /// The window; all if left out
    #[arg(value_parser = values::window)]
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
        let together = self.namespace(flags).map(|namespace| Together::new(namespace, &windows, now));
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
            None if windows.is_empty() && together.is_none() => {
                let mut page = reader.page();
                render::windows::none_yet(&mut page, &reader);
                terminal::show(&page)?;
            }
            None => {
                if let Some(together) = &together {
                    let mut page = reader.page();
                    render::team::together(&mut page, together, &reader);
                    page.gap();
                    terminal::show(&page)?;
                }
                if !windows.is_empty() {
                    terminal::show(&render::calendar::page(&calendar, &reader))?;
                }
            }
        }
        Ok(Answer::Yes)
    }

    /// Whether `-n` chooses the windows.
    pub fn takes_namespace(&self) -> bool {
        self.window.is_none() && self.filename.is_empty()
    }

    fn namespace<'a>(&self, flags: &'a Flags) -> Option<&'a str> {
        flags.given_namespace().filter(|_| self.takes_namespace())
    }

    async fn windows(&self, flags: &Flags) -> Result<(Vec<Window>, Time)> {
        if self.filename.is_empty() {
            let cluster = Cluster::connect(flags)?;
            let mut windows = cluster.windows().await?;
            if let Some(namespace) = self.namespace(flags) {
                windows = cluster.windows_over(namespace, &windows).await?;
            }
            return Ok((windows, cluster.now()));
        }
        let (windows, warnings) = crate::window_files::windows(manifest::read(&self.filename)?)?;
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
