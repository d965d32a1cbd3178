//! `status`.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Changes, Cluster, pick},
    commands::{
        Output,
        fleet::{Fleet, Report},
    },
    failure::{Answer, ErrorKind, Failure, Result},
    kubeconfig::Flags,
    render::{
        Format, Line, Tone,
        fleet::Summary,
        {self},
    },
    terminal, values,
    view::{Snapshot, Status},
};

/// The Lease cannot be watched by everybody, and goes stale without any event.
const REFRESH: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_secs(1);

/// Show whether changes are let in now, why not, until when, and what is queued
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # Every window, and the runs in every namespace that you may read
  kubectl maint status
  # The windows over one namespace, and when they are all open
  kubectl maint status -n shop
  # Follow one window, and the runs of one namespace
  kubectl maint status nightly -n shop --watch
  # A row for each of several clusters
  kubectl maint status --contexts 'prod-*'")]
pub struct Args {
    /// Show only this window and its runs
    #[arg(value_parser = values::window)]
    window: Option<String>,
    /// Redraw when something changes
    #[arg(short, long, conflicts_with = "contexts")]
    watch: bool,
    /// Show runs in all namespaces, even with -n
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let is_narrowed = flags.namespace.is_some() && !self.all_namespaces;
        if self.fleet.is_given() {
            let report = async |cluster: &Cluster| {
                let status = self.fetch(cluster, is_narrowed.then(|| cluster.namespace())).await?;
                let reader = cluster.reader();
                let data = json!(status.record(reader.now));
                Ok(Report { answer: Answer::Yes, data, summary: Summary::of_status(&status, &reader) })
            };
            return self.fleet.run(flags, self.output, report).await;
        }
        let cluster = Cluster::connect(flags)?;
        let status = self.fetch(&cluster, is_narrowed.then(|| cluster.namespace())).await?;
        if self.watch {
            self.follow(&cluster, status, is_narrowed.then(|| cluster.namespace())).await?;
        } else {
            self.print(&cluster, &status)?;
        }
        Ok(Answer::Yes)
    }

    async fn fetch(&self, cluster: &Cluster, namespace: Option<&str>) -> Result<Status> {
        let own = Some(cluster.namespace());
        let asked_about = namespace.filter(|_| self.window.is_none());
        let runs = async {
            match cluster.runs(namespace).await {
                Err(failure) if failure.is(ErrorKind::Forbidden) && namespace.is_none() => {
                    (own, cluster.runs(own).await)
                }
                runs => (namespace, runs),
            }
        };
        let overrides = async {
            match cluster.overrides(namespace).await {
                Err(failure) if failure.is(ErrorKind::Forbidden) && namespace.is_none() => cluster.overrides(own).await,
                overrides => overrides,
            }
        };
        let (windows, health, (namespace, runs), overrides) =
            tokio::join!(cluster.windows_with_records(namespace), cluster.health(), runs, overrides);
        let mut windows = windows?;
        for window in windows.iter_mut().filter(|window| window.stored.pacing().halted(&window.policy.pace)) {
            window.may_resume = cluster.may_edit(window).await.unwrap_or(true);
        }
        for window in &mut windows {
            let halted = window.halts().next().and_then(|(record, _)| record.metadata.namespace.clone());
            if let Some(namespace) = halted {
                window.may_resume_namespace = cluster.may_resume(&namespace).await.unwrap_or(true);
            }
        }
        if self.window.is_some() {
            pick(windows.clone(), self.window.as_deref())?;
        }
        let runs_hidden = runs.as_ref().err().map(|failure| {
            if failure.is(ErrorKind::Forbidden) {
                format!("you may not list them in namespace {}; try another with -n", cluster.namespace())
            } else {
                failure.to_string()
            }
        });
        if let Some(failure) = overrides.as_ref().err().filter(|failure| !failure.is(ErrorKind::Forbidden)) {
            cluster.warn(format!("overrides are not shown: {failure}"));
        }
        let runs = runs.unwrap_or_default();
        let binding = match asked_about.filter(|_| !windows.is_empty()) {
            Some(namespace) => Some(cluster.windows_over(namespace, &windows).await?),
            None => None,
        };
        let snapshot = Snapshot {
            context: cluster.label.clone(),
            namespace: namespace.map(Into::into),
            namespace_labels: cluster.labels_for_runs(&runs, &windows).await,
            overrides: overrides.unwrap_or_default(),
            health,
            windows,
            runs,
            runs_hidden,
            binding,
        };
        Ok(Status::new(snapshot, self.window.as_deref(), cluster.now()))
    }

    fn print(&self, cluster: &Cluster, status: &Status) -> Result<()> {
        let reader = cluster.reader();
        terminal::present(self.output.format, &status.record(reader.now), || render::status::page(status, &reader))
    }

    /// On a screen the clock ticks. Elsewhere, a new copy is printed only when something has happened.
    async fn follow(&self, cluster: &Cluster, mut status: Status, given: Option<&str>) -> Result<()> {
        let namespace = status.namespace.clone();
        let mut changes =
            Changes::of_windows(cluster, namespace.as_deref()).and_runs(cluster, namespace.as_deref(), None);
        let (mut fetched, mut printed, mut stale) = (Instant::now(), None, None::<String>);
        while !terminal::is_closed() {
            let reader = cluster.reader();
            if terminal::is_screen() && self.output.format.is_none() {
                let mut page = render::status::page(&status, &reader);
                stale.iter().for_each(|why| page.banner(Line::new(Tone::Bad, format!("OUT OF DATE: {why}"))));
                terminal::redraw(page)?;
            } else if printed.replace(status.fingerprint(reader.now)) != Some(status.fingerprint(reader.now)) {
                self.print(cluster, &status)?;
                terminal::print(match self.output.format {
                    Some(Format::Yaml) => "---\n",
                    Some(Format::Json) => "",
                    None => "\n",
                })?;
            }
            if !changes.within(TICK).await && fetched.elapsed() < REFRESH {
                continue;
            }
            let start = Instant::now();
            match self.fetch(cluster, given).await {
                Ok(fresh) => (status, stale) = (fresh, None),
                Err(failure @ Failure::Input(_)) => return Err(failure),
                Err(failure) => {
                    cluster.warn(&failure);
                    stale = Some(failure.to_string());
                }
            }
            // A long queue that is draining changes all the time, and must not keep the API server busy for us.
            sleep((start.elapsed() * 2).min(TICK * 2)).await;
            fetched = Instant::now();
        }
        Ok(())
    }
}
