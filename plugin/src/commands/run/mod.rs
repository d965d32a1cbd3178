//! The commands for runs. `run show`, `run diff` and `run now` are here.

mod cancel;
mod hold;
mod revisit;

use chrono::{SubsecRound, TimeDelta};
use kube::ResourceExt;
use maint_core::{
    api::{MaintenanceRun, OverrideSpec},
    index::holders::guarded_namespaces,
    machine::RunState,
    queue::schedule::readiness::{fill_their_share, planned_wait},
    release::Revisit,
};

use super::overrides::{Allowance, allowance, approvals_needed, ask_for_approvals};
use crate::{
    cluster::{Cluster, Settled},
    commands::Output,
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    render::runs,
    terminal, values,
    view::{Holders, Window, diff::Diff, queue},
    when::When,
};

/// How long the override of `run now` lasts: long enough for a change of leader, too short to be forgotten.
const RELEASE: TimeDelta = TimeDelta::minutes(15);
/// The same, if somebody has to be found who approves it.
const AWAITS_APPROVAL: TimeDelta = TimeDelta::hours(1);

/// List runs; look at, hold, cancel, start, undo or retry one
#[derive(Debug, clap::Subcommand)]
#[command(
    after_help = "Examples:\n  kubectl maint run diff web-4f7a2 -n shop\n  kubectl maint run cancel web-4f7a2 -n shop"
)]
pub enum Command {
    List(super::runs::Args),
    /// Show a run: its state and why, its author, and when it starts
    #[command(after_help = "Examples:\n  kubectl maint run show web-4f7a2 -n shop")]
    Show {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        output: Output,
    },
    /// Show what a run changes, and any conflict
    #[command(after_help = "Examples:\n  kubectl maint run diff web-4f7a2 -n shop")]
    Diff {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        output: Output,
    },
    Cancel(cancel::Args),
    /// Keep a queued run from starting, while the others go on
    #[command(after_help = "Examples:\n  kubectl maint run hold web-4f7a2 -n shop --until tomorrow --reason demo")]
    Hold {
        #[command(flatten)]
        name: Name,
        /// When the hold ends by itself, in the zone of the run's window. A day alone, as in Thursday, keeps it until the
        /// midnight at that day's end, so also through an opening on that evening
        #[arg(long, value_name = "TIME")]
        until: Option<When>,
        /// Why; recorded with your name
        #[arg(long, value_parser = values::reason)]
        reason: Option<String>,
    },
    /// Let a held run go
    #[command(after_help = "Examples:\n  kubectl maint run unhold web-4f7a2 -n shop")]
    Unhold {
        #[command(flatten)]
        name: Name,
    },
    /// Take back a run that has ended, by a new run of yours: what it changed, created and pruned
    #[command(after_help = "Examples:\n  kubectl maint run undo shop-4f7a2-3 -n shop --wait")]
    Undo(revisit::Args),
    /// Send a run that has ended again, as a new run of yours
    #[command(after_help = "Examples:\n  kubectl maint run retry shop-4f7a2-3 -n shop")]
    Retry(revisit::Args),
    /// Start a queued run at once, by an override for it alone
    #[command(after_help = "Examples:\n  kubectl maint run now web-4f7a2 -n shop --reason 'fixes the outage'")]
    Now {
        #[command(flatten)]
        name: Name,
        /// Why it cannot wait; recorded with your name
        #[arg(long, value_parser = values::reason)]
        reason: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Name {
    /// The run, as the denial or `kubectl maint run list` names it
    #[arg(value_parser = values::name)]
    run: String,
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        match self {
            Self::List(args) => args.list(&cluster).await,
            Self::Show { name, output } => show(&cluster, &name.run, output).await,
            Self::Diff { name, output } => {
                let run = cluster.run(&name.run).await?;
                let diff = Diff::new(&run);
                terminal::present(output.format, &diff, || runs::diff(&run, &diff, &cluster.reader()))?;
                Ok(Answer::Yes)
            }
            Self::Cancel(args) => args.run(&cluster).await,
            Self::Undo(args) => args.run(&cluster, Revisit::Undo).await,
            Self::Retry(args) => args.run(&cluster, Revisit::Retry).await,
            Self::Hold { name, until, reason } => hold::hold(&cluster, &name.run, until, reason).await,
            Self::Unhold { name } => hold::unhold(&cluster, &name.run).await,
            Self::Now { name, reason } => release(&cluster, &name.run, reason).await,
        }
    }
}

async fn show(cluster: &Cluster, name: &str, output: Output) -> Result<Answer> {
    let namespace = Some(cluster.namespace());
    let (run, others, windows, overrides) = tokio::join!(
        cluster.run(name),
        cluster.runs(namespace),
        cluster.windows_with_records(None),
        cluster.overrides(namespace)
    );
    let all: Vec<_> =
        others.unwrap_or_default().into_iter().filter(|other| other.name() != name).chain([run?]).collect();
    let windows = windows?;
    let labels = cluster.labels_for_runs(&all, &windows).await;
    let reader = cluster.reader();
    let all = queue(all, &windows, &labels, &overrides.unwrap_or_default(), reader.now);
    if let Some(run) = all.iter().find(|run| run.stored.name() == name) {
        terminal::present(output.format, run, || runs::detail(run, &reader))?;
    }
    Ok(Answer::Yes)
}

/// `run web-4f7a2 is Failed: why`.
pub fn state_line(run: &MaintenanceRun) -> String {
    let why =
        run.spec.kind.not_queued().filter(|_| run.state() == RunState::Blocked).unwrap_or(&run.progress().message);
    format!("run {} is {}{}{why}", run.name(), run.state(), if why.is_empty() { "" } else { ": " })
}

async fn release(cluster: &Cluster, name: &str, reason: String) -> Result<Answer> {
    let (run, windows) = tokio::try_join!(cluster.run(name), cluster.windows())?;
    if run.state() != RunState::Queued {
        terminal::note(format!("only a queued run can be started, and {}", state_line(&run)));
        return Ok(Answer::No);
    }
    if let Some(hold) = run.hold(cluster.now()) {
        let command = cluster.kubectl.command(format!("maint run unhold {}", runs::arguments(&run)));
        terminal::note(format!("run {name} is on hold ({}). First let it go: {command}", hold.why));
        return Ok(Answer::No);
    }
    if let Some(wait) = planned_wait(&run, &run.awaited(), cluster.now()) {
        terminal::note(format!(
            "run {name} cannot start now: {wait}. To ship it sooner, send it again without --after and --not-before."
        ));
        return Ok(Answer::No);
    }
    let labels = cluster.labels_for_runs(std::slice::from_ref(&run), &windows).await;
    let policies = Holders::new(&windows, &labels).of(&run);
    let allowed = policies.iter().map(|policy| policy.max_override).filter(|longest| !longest.is_zero());
    let needed = approvals_needed(&policies);
    let wanted = if needed > 0 { AWAITS_APPROVAL } else { RELEASE };
    let Some(Allowance { length, .. }) = allowance(&policies, allowed.fold(wanted, TimeDelta::min), cluster.now())
    else {
        return Ok(Answer::No);
    };
    let until = (cluster.now() + length).trunc_subsecs(0);
    let spec = OverrideSpec {
        until,
        reason,
        run: Some(name.into()),
        run_uid: Some(run.uid().into()),
        run_generation: run.metadata.generation,
        ..OverrideSpec::default()
    };
    // The right to override is given by namespace. The override beside the run is the one that starts it.
    let others = guarded_namespaces(&run).into_iter().filter(|other| *other != cluster.namespace());
    let mut made = Vec::new();
    for namespace in others.chain([cluster.namespace()]) {
        made.push(cluster.create_override(namespace, spec.clone()).await?);
    }
    if needed > 0 {
        return ask_for_approvals(cluster, &made, needed, true);
    }
    for created in &made {
        terminal::say(cluster.in_context(format!("maintenanceoverride.kubemaint.dev/{} created", created.name_any())))?;
    }
    let others = cluster.runs(Some(cluster.namespace())).await.unwrap_or_default();
    let is_full = |window: &&Window| {
        let others = others.iter().filter(|other| other.uid() != run.uid());
        policies.iter().any(|policy| policy.name == window.name())
            && fill_their_share(others, &window.policy, &window.stored.pacing())
    };
    if let Some(window) = windows.iter().find(is_full) {
        let window = window.name();
        terminal::note(format!(
            "run {name} starts when another ends: its namespace has all the slots that it may have in window {window}"
        ));
        return Ok(Answer::No);
    }
    let has_left = |run: &MaintenanceRun| run.state().is_finished() || run.progress().started_at.is_some();
    match cluster.settle(async || Ok(Some(cluster.run(name).await?).filter(has_left))).await? {
        Settled::Done(run) => {
            terminal::say(state_line(&run))?;
            if run.state() == RunState::Running {
                let command = cluster.kubectl.command(format!("maint wait --run {}", runs::arguments(&run)));
                terminal::say(format!("To follow it: {command}"))?;
            }
            Ok(matches!(run.state(), RunState::Running | RunState::Succeeded).into())
        }
        Settled::Pending(why) => {
            let state = state_line(&cluster.run(name).await?);
            Err(Failure::Cluster(format!("the override is stored, but the run has not started: {why}.\n{state}")))
        }
    }
}
