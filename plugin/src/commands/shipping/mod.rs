//! Sends a release: as a run that starts at once, into the queue, or where no run is possible by writing it here.

mod at_once;
mod locally;
mod planning;
mod queueing;

use std::time::Duration;

use chrono::TimeDelta;
use maint_core::{
    admission::apply::ApplyDecision,
    api::{MaintenanceRun, Phase},
    lifecycle::LocalRun,
    machine::{Reason, RunState},
    text::{hex, shell_word},
    time::parse_duration,
};
use tokio::time::Instant;

use crate::{
    cluster::{ATTEMPTS, Cluster, Settled, release::Lock},
    commands::{
        Output,
        run::state_line,
        wait::{await_run, conclude, deadline},
    },
    failure::{Answer, Failure, Result},
    render,
    runtime::is_past,
    terminal,
    view::release::{Outcome, Survey},
};

#[derive(Debug, clap::Args)]
pub struct Shipping {
    /// Say what would happen, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Wait until the release is rolled out. Exits with 1 if it is not
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Give up waiting after this long; its run goes on [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<TimeDelta>,
    #[command(flatten)]
    planning: planning::Planning,

    #[command(flatten)]
    output: Output,
}

/// How far a release has been sent.
enum Sent {
    /// Nothing follows, or its run has all that does.
    Done,
    /// The plugin has written it, and is the one to follow it.
    Locally(Box<LocalRun>),
    /// It has begun, and has not been written in full.
    Stopped(Failure),
    /// Nothing was written, and the objects must be looked at again.
    Again,
}

/// What one command has found out by its tries.
struct Tries {
    deadline: Option<Instant>,
    may_start_at_once: bool,
    lock: Option<Lock>,
    /// Before the next try that another run comes between.
    pause: Duration,
}

impl Shipping {
    /// `survey` plans the release anew for each try, and `check` may refuse a plan.
    pub async fn ship(
        &self,
        cluster: &Cluster,
        survey: impl AsyncFn() -> Result<Survey>,
        check: impl Fn(&Survey) -> Result<()>,
    ) -> Result<Answer> {
        let mut tries =
            Tries { deadline: deadline(self.timeout), may_start_at_once: true, lock: None, pause: Duration::ZERO };
        let shipped = async {
            for _ in 0..ATTEMPTS {
                let mut survey = survey().await?;
                if let Some(run) = survey.run_in_the_way().filter(|_| !self.dry_run) {
                    await_writes(cluster, run, tries.deadline).await?;
                    continue;
                }
                check(&survey)?;
                self.planning.add_to(cluster, &mut survey).await?;
                match self.send(cluster, &survey, &mut tries).await? {
                    (Sent::Again, _) => {}
                    (sent, outcome) => return self.conclude(cluster, &survey, (sent, outcome), &mut tries).await,
                }
            }
            Err(Failure::Cluster(
                "an earlier run of this release keeps changing, so nothing was applied; try again".into(),
            ))
        };
        let answer = shipped.await;
        tries.unlock().await;
        answer
    }

    async fn send(&self, cluster: &Cluster, survey: &Survey, tries: &mut Tries) -> Result<(Sent, Outcome)> {
        survey.plan.warnings().into_iter().for_each(|warning| cluster.warn(warning));
        for (namespace, halt) in survey.halts() {
            let resume = cluster.kubectl.command(format!("maint resume -n {}", shell_word(namespace)));
            cluster.warn(format!("{halt}. To go on: {resume}"));
        }
        let mut payload = survey.payload(hex(&rand::random::<[u8; 16]>()));
        let (judgement, mut outcome) = survey.decide(&payload, cluster.now());
        let is_idle = survey.plan.changes_nothing();
        let at_once = judgement.at_once && tries.may_start_at_once && survey.may_have_run && !is_idle;
        if at_once {
            outcome.admit();
        }
        let sent = match judgement.decision {
            ApplyDecision::Refuse(_) => Sent::Done,
            ApplyDecision::Queue if !at_once => {
                queueing::queue(cluster, survey, &payload, &mut outcome, (self.dry_run, tries.deadline)).await?
            }
            _ if self.dry_run => Sent::Done,
            _ if !withdraw_queued(cluster, survey).await? => Sent::Again,
            _ if at_once => {
                payload.sending.at_once = true;
                let sent = at_once::start(cluster, &payload, &mut outcome, tries).await?;
                if outcome.applied {
                    judgement.notices.into_iter().for_each(terminal::warn);
                    at_once::tell_of_withdrawn(cluster, survey).await;
                }
                sent
            }
            _ if !is_idle && tries.lock.is_none() => {
                tries.lock = Some(cluster.lock(&survey.target, tries.deadline).await?);
                Sent::Again
            }
            _ => locally::write(cluster, survey, payload, &mut outcome, tries.deadline).await?,
        };
        Ok((sent, outcome))
    }

    /// Says what has become of the release, and waits for whatever the command waits for.
    async fn conclude(
        &self,
        cluster: &Cluster,
        survey: &Survey,
        (sent, mut outcome): (Sent, Outcome),
        tries: &mut Tries,
    ) -> Result<Answer> {
        let is_admitted = outcome.verdict == Outcome::ADMITTED && !self.dry_run;
        let goes_on = is_admitted && survey.plan.goes_on_after_rollouts() && !outcome.is_supervised;
        if self.timeout.is_some()
            && !self.wait
            && !(is_admitted && survey.plan.objects.iter().any(|it| it.item.phase != Phase::Main))
        {
            terminal::warn("--timeout is ignored without --wait");
        }
        match (&sent, self.output.format) {
            (Sent::Stopped(_), None) => {}
            (_, None) if outcome.verdict != Outcome::DENIED => {
                terminal::show(&render::release::outcome(&outcome, &cluster.label, &cluster.reader()))?;
            }
            _ => self.output.name_context(cluster),
        }
        if !goes_on {
            tries.unlock().await;
        }
        let answer = match (sent, outcome.run.clone()) {
            _ if outcome.verdict == Outcome::DENIED => Err(Failure::Rejected(format!("NOT APPLIED: {}", outcome.why))),
            (Sent::Stopped(failure), _) => Err(failure),
            (Sent::Locally(release), _) if self.wait || goes_on => {
                Ok(locally::await_rollouts(cluster, survey, *release, tries.deadline).await)
            }
            (_, Some(name)) if self.wait || goes_on => {
                self.await_end(cluster, &name, &mut outcome, tries.deadline).await
            }
            _ => Ok(Answer::Yes),
        };
        if let Some(format) = self.output.format {
            terminal::print(&render::document(format, &outcome)?)?;
        }
        answer
    }

    async fn await_end(
        &self,
        cluster: &Cluster,
        name: &str,
        outcome: &mut Outcome,
        deadline: Option<Instant>,
    ) -> Result<Answer> {
        let Some(run) = await_run(cluster, name, deadline).await? else { return Ok(Answer::No) };
        outcome.take_in(&run.stored);
        if outcome.verdict == Outcome::ADMITTED || self.output.format.is_some() {
            terminal::note(state_line(&run.stored));
        } else {
            terminal::say(state_line(&run.stored))?;
        }
        Ok(conclude(&run))
    }
}

impl Tries {
    /// A run that has been deleted is finished all the same, and cannot be watched.
    async fn pause_for_rival(&mut self) -> Result<()> {
        if self.pause >= Duration::from_secs(1) {
            if is_past(self.deadline) {
                return Err(Failure::Rejected(
                    "timed out: an earlier run of the release is still being written, so nothing was applied".into(),
                ));
            }
            terminal::progress("an earlier run of the release is still being written");
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 3).clamp(Duration::from_millis(200), Duration::from_secs(30));
        Ok(())
    }

    async fn unlock(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.release().await;
        }
    }
}

/// Cancels the queued runs of the release. False if one has changed since the survey, and may have begun.
async fn withdraw_queued(cluster: &Cluster, survey: &Survey) -> Result<bool> {
    let why = format!("withdrawn by a later apply of the release by {}", survey.author.username);
    for run in survey.own_runs().filter(|run| run.state() == RunState::Queued) {
        if !cluster.withdraw(run, &why).await? {
            return Ok(false);
        }
        terminal::warn(format!("queued run {} is withdrawn: this apply takes its place", run.name()));
    }
    Ok(true)
}

/// Waits until an earlier run of the release does no more than follow its rollouts.
async fn await_writes(cluster: &Cluster, run: &MaintenanceRun, deadline: Option<Instant>) -> Result<()> {
    let is_late = || is_past(deadline);
    let look = |run: &MaintenanceRun| {
        terminal::progress(&format!("waiting for {}", state_line(run)));
        !Survey::is_in_the_way(run) || is_late()
    };
    let why = match cluster.follow_run(run.name(), look).await? {
        Settled::Done(Some(run)) if Survey::is_in_the_way(&run) => "the time is up",
        Settled::Done(_) => return Ok(()),
        Settled::Pending(why) => why,
    };
    Err(Failure::Cluster(format!("nothing was applied: run {} is still being written, and {why}", run.name())))
}

/// For a release that has ended before all of it was written.
fn stopped(run: &MaintenanceRun) -> Failure {
    let status = run.progress();
    let message = match status.reason {
        Some(Reason::HookFailed) if !status.message.contains("an earlier try has not ended") => {
            format!("the release has stopped: {}\nMend the hook, and apply again.", status.message)
        }
        _ if status.message.starts_with("stopped") => {
            format!("the release {}\nMend that, and apply again.", status.message)
        }
        _ => format!("the release has stopped: {}", status.message),
    };
    // A write that may still land got no answer, which is the cluster's fault.
    if status.abandoned_at.is_some() { Failure::Cluster(message) } else { Failure::Rejected(message) }
}
