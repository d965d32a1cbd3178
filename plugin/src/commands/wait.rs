//! `wait`.

use std::{collections::BTreeSet, time::Duration};

use chrono::TimeDelta;
use maint_core::{
    api::MaintenanceRun,
    machine::RunState,
    queue::schedule::readiness::WaitReason,
    text::some_of,
    time::{format_roughly, parse_duration},
};
use tokio::time::Instant;

use super::{
    check::{Fetched, SubjectArgs},
    run::state_line,
};
use crate::{
    cluster::{Changes, Cluster, Query},
    commands::Output,
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    render,
    runtime::is_past,
    terminal, values,
    view::{Run, Start, queue},
};

const TICK: Duration = Duration::from_secs(1);
/// For users who may read but not watch.
const POLL: Duration = Duration::from_secs(10);
/// An API server that has just started refuses everybody, until it has loaded their rights.
const WARM_UP: Duration = Duration::from_secs(30);

/// Wait until changes are let in, or until a run ends. Exits with 1 on a timeout, or if the run does not succeed
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # Deploy as soon as the namespace is open
  kubectl maint wait -n shop --timeout 6h && helm upgrade web ./chart -n shop
  # Wait only if these files change something that is guarded
  kubectl maint wait -f manifests/
  # Follow a queued change to the end of its rollout
  kubectl maint wait --run web-4f7a2 -n shop")]
pub struct Args {
    #[command(flatten)]
    subject: SubjectArgs,
    /// Wait for this run to end instead
    #[arg(long, value_parser = values::name, conflicts_with_all = ["object", "filename", "kustomize"])]
    run: Option<String>,
    /// Give up after this long; 0 looks once [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<TimeDelta>,
    #[command(flatten)]
    output: Output,
}

/// The passing of time while waiting: the deadline, the countdown, and outages of the API server.
struct Waiter {
    changes: Changes,
    deadline: Option<Instant>,
    looked: Instant,
    reported: String,
    outage: Option<Failure>,
    /// When the API server was last away.
    away: Option<Instant>,
}

impl Waiter {
    fn new(changes: Changes, deadline: Option<Instant>) -> Self {
        Self { changes, deadline, looked: Instant::now(), reported: String::new(), outage: None, away: None }
    }

    /// Whether time is up. If the cluster is away just then, that is the answer.
    fn is_over(&mut self) -> Result<bool> {
        let over = is_past(self.deadline);
        self.outage.take_if(|_| over).map_or(Ok(over), Err)
    }

    /// A log gets `news` when `state` changes, and a terminal gets the countdown as well.
    fn report(&mut self, state: String, news: impl FnOnce() -> String, countdown: &str) {
        if self.reported != state {
            terminal::note(news());
            self.reported = state;
        }
        let left = self.deadline.and_then(|deadline| TimeDelta::from_std(deadline - Instant::now()).ok());
        terminal::progress(&format!(
            "{countdown}{}",
            left.map(|left| format!(", giving up in {}", format_roughly(left))).unwrap_or_default()
        ));
    }

    /// Sleeps for a tick at most. True if it is time to look at the cluster again.
    async fn pause(&mut self, at_most: Option<TimeDelta>) -> bool {
        let limits =
            [at_most.and_then(|limit| limit.to_std().ok()), self.deadline.map(|deadline| deadline - Instant::now())];
        let changed = self.changes.within(limits.into_iter().flatten().fold(TICK, Duration::min)).await;
        changed || self.outage.is_some() || self.looked.elapsed() > POLL
    }

    /// A wait of hours must outlive a restart of the API server.
    fn tolerate_outage<T>(&mut self, looked: Result<T>) -> Result<Option<T>> {
        self.looked = Instant::now();
        // A 403 from an API server that has not loaded its roles yet can be the first sign of the restart.
        if looked.as_ref().is_err_and(|failure| failure.is_transient() || self.outage.is_none()) {
            self.away = Some(self.looked);
        }
        match looked {
            Err(failure) if self.away.is_some_and(|away| away.elapsed() < WARM_UP) => {
                if self.outage.is_none() {
                    terminal::warn(format!("{failure}; still trying"));
                }
                self.outage = Some(failure);
                Ok(None)
            }
            other => {
                self.outage = None;
                other.map(Some)
            }
        }
    }
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let query = self.subject.query(flags)?;
        let cluster = Cluster::connect(flags)?;
        let deadline = deadline(self.timeout);
        match &self.run {
            Some(name) => self.for_run(&cluster, name, deadline).await,
            None => self.for_opening(&cluster, &query, deadline).await,
        }
    }

    async fn for_opening(&self, cluster: &Cluster, query: &Query, deadline: Option<Instant>) -> Result<Answer> {
        let mut fetched = Fetched::gather(cluster, query).await?;
        let home = Some(fetched.namespaces()).filter(|homes| homes.len() == 1).and_then(|mut homes| homes.pop_first());
        let mut waiter = Waiter::new(Changes::of_windows(cluster, home), deadline);
        // The answer "yes" is only given on what has just been read.
        let mut is_fresh = true;
        loop {
            let now = cluster.now();
            let check = fetched.inputs().check(&fetched.subjects, now, now);
            if (check.admitted && is_fresh) || waiter.is_over()? {
                terminal::present(self.output.format, &check, || render::check::page(&check, &cluster.reader()))?;
                if !check.admitted {
                    terminal::note("Timed out waiting for changes to be let in.");
                }
                return Ok(check.admitted.into());
            }
            let held = check.results.iter().filter(|finding| !finding.admitted);
            let last = held.max_by_key(|finding| (finding.opens.is_none(), finding.opens));
            let left = last.and_then(|finding| finding.opens).map(|opens| opens - now);
            if let Some(finding) = last {
                let countdown =
                    left.map_or("No opening is in sight".into(), |left| format!("Opens in {}", clock(left)));
                waiter.report(
                    finding.cause.clone(),
                    || format!("Waiting for {}: {}", finding.subject, finding.reason),
                    &countdown,
                );
            }
            let looks_open = check.admitted && waiter.outage.is_none();
            let is_due = looks_open || waiter.pause(left).await;
            is_fresh = false;
            let needs_all =
                is_due && (check.admitted || waiter.tolerate_outage(fetched.refresh(cluster).await)? == Some(true));
            if needs_all && let Some(fresh) = waiter.tolerate_outage(Fetched::gather(cluster, query).await)? {
                (fetched, is_fresh) = (fresh, true);
            }
        }
    }

    async fn for_run(&self, cluster: &Cluster, name: &str, deadline: Option<Instant>) -> Result<Answer> {
        let Some(run) = await_run(cluster, name, deadline).await? else { return Ok(Answer::No) };
        terminal::present(self.output.format, &run, || {
            let mut page = cluster.reader().page();
            page.paragraph(state_line(&run.stored));
            page
        })?;
        Ok(conclude(&run))
    }
}

pub fn deadline(timeout: Option<TimeDelta>) -> Option<Instant> {
    timeout.map(|timeout| Instant::now() + timeout.to_std().unwrap_or_default())
}

fn goes_on(run: &Run) -> bool {
    matches!(run.state, RunState::Queued | RunState::Running)
}

/// The answer for what [`await_run`] gave.
pub fn conclude(run: &Run) -> Answer {
    if goes_on(run) {
        let rollouts = render::release::rollouts(&run.stored);
        let awaited =
            rollouts.into_iter().filter(|(_, awaited)| awaited.is_some()).map(|(object, _)| object).collect::<Vec<_>>();
        let what = if awaited.is_empty() { "the run to end".into() } else { some_of(&awaited, 3) };
        terminal::note(format!("Timed out waiting for {what}."));
    }
    (run.state == RunState::Succeeded).into()
}

/// The run once it has ended, or as it is at the deadline. None if it has been deleted.
pub async fn await_run(cluster: &Cluster, name: &str, deadline: Option<Instant>) -> Result<Option<Run>> {
    let (mut run, mut windows) =
        tokio::try_join!(cluster.run(name), cluster.windows_with_records(Some(cluster.namespace())))?;
    let namespace = Some(cluster.namespace());
    let mut waiter =
        Waiter::new(Changes::of_windows(cluster, namespace).and_runs(cluster, namespace, Some(name)), deadline);
    let api = cluster.within::<MaintenanceRun>(cluster.namespace());
    let labels = cluster.labels_for_runs(std::slice::from_ref(&run), &windows).await;
    let mut rolled_out = BTreeSet::new();
    loop {
        let reader = cluster.reader();
        let Some(view) = queue(vec![run.clone()], &windows, &labels, &[], reader.now).pop() else { return Ok(None) };
        let rollouts = render::release::rollouts(&run);
        for line in render::release::ended_rollouts(&run) {
            if rolled_out.insert(line.clone()) {
                terminal::note(line);
            }
        }
        if !goes_on(&view) || waiter.is_over()? {
            return Ok(Some(view));
        }
        let countdown = match view.start {
            Some(Start::At(time)) if time > reader.now => format!("starts in {}", clock(time - reader.now)),
            _ => render::release::awaited(&rollouts).unwrap_or_else(|| render::runs::timing(&view, &reader)),
        };
        let obstacle = view.wait.as_ref().filter(|wait| {
            matches!(wait, WaitReason::Gate { .. } | WaitReason::Halted { .. } | WaitReason::Held { .. })
        });
        let missed = run.progress().missed.as_ref().filter(|_| view.state == RunState::Queued);
        let news = || match (obstacle, missed) {
            (Some(wait), _) => format!("Waiting: run {name} is Queued: {wait}"),
            (_, Some(missed)) => format!("Waiting: {}. It has missed an opening: {}", state_line(&run), missed.why),
            _ => format!("Waiting: {}", state_line(&run)),
        };
        waiter.report(format!("{} {obstacle:?} {missed:?}", view.state), news, &format!("{}: {countdown}", view.state));
        if waiter.pause(None).await {
            match waiter.tolerate_outage(tokio::try_join!(
                cluster.find(api.get(name)),
                cluster.windows_with_records(Some(cluster.namespace()))
            ))? {
                Some((Some(live), fresh)) if live.uid() == run.uid() => (run, windows) = (live, fresh),
                Some(_) => {
                    terminal::note(format!("run {name} was deleted before it ended"));
                    return Ok(None);
                }
                None => {}
            }
        }
    }
}

/// `3:12:05`, which visibly runs down.
fn clock(left: TimeDelta) -> String {
    let seconds = (left.num_milliseconds() + 999) / 1000;
    format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
