//! `run show`, `run diff`, `run cancel` and `run now`.

use chrono::{SubsecRound, TimeDelta};
use kube::{ResourceExt, api::Patch};
use maint_core::{
    machine::RunState,
    names::CANCEL_ANNOTATION,
    resources::{MaintenanceRun, Mode, OverrideSpec},
};
use serde_json::json;

use super::overrides::{Allowance, allowance};
use crate::{
    cluster::{ATTEMPTS, Cluster, Settled, patch_params},
    commands::Output,
    failure::{Answer, ErrorKind, Failure, Result},
    kubeconfig::Flags,
    render::runs,
    terminal, values,
    view::{Holders, diff::Diff, queue},
};

/// How long the override of `run now` lasts: long enough for a change of leader, too short to be forgotten.
const RELEASE: TimeDelta = TimeDelta::minutes(15);

/// Look at, cancel or release one run
#[derive(Debug, clap::Subcommand)]
#[command(
    after_help = "Examples:\n  kubectl maint run diff web-4f7a2 -n shop\n  kubectl maint run cancel web-4f7a2 -n shop"
)]
pub enum Command {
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
    /// Drop a run that has not started
    #[command(after_help = "Examples:\n  kubectl maint run cancel web-4f7a2 -n shop --reason 'wrong tag'")]
    Cancel {
        #[command(flatten)]
        name: Name,
        /// Why; recorded with your name
        #[arg(long, value_parser = values::reason)]
        reason: Option<String>,
    },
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
    /// The run, as the denial or `kubectl maint runs` names it
    #[arg(value_parser = values::name)]
    run: String,
}

impl Command {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        match self {
            Self::Show { name, output } => show(&cluster, &name.run, output).await,
            Self::Diff { name, output } => {
                let run = cluster.run(&name.run).await?;
                let diff = Diff::new(&run);
                terminal::present(output.format, &diff, || runs::diff(&run, &diff, &cluster.reader()))?;
                Ok(Answer::Yes)
            }
            Self::Cancel { name, reason } => cancel(&cluster, &name.run, reason).await,
            Self::Now { name, reason } => release(&cluster, &name.run, reason).await,
        }
    }
}

async fn show(cluster: &Cluster, name: &str, output: Output) -> Result<Answer> {
    let namespace = Some(cluster.namespace());
    let (run, others, windows, overrides) =
        tokio::join!(cluster.run(name), cluster.runs(namespace), cluster.windows(), cluster.overrides(namespace));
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
        run.spec.not_queued.as_deref().filter(|_| run.state() == RunState::Blocked).unwrap_or(&run.progress().message);
    format!("run {} is {}{}{why}", run.name(), run.state(), if why.is_empty() { "" } else { ": " })
}

async fn cancel(cluster: &Cluster, name: &str, reason: Option<String>) -> Result<Answer> {
    let user = cluster.whoami().await?.username;
    let why = reason.map_or_else(|| format!("cancelled by {user}"), |reason| format!("cancelled by {user}: {reason}"));
    let api = cluster.within::<MaintenanceRun>(cluster.namespace());
    for _ in 0..ATTEMPTS {
        let run = cluster.run(name).await?;
        match run.state() {
            RunState::Queued | RunState::Blocked => {}
            RunState::Running if is_being_attempted(&run) => {}
            RunState::Cancelled => return terminal::say(state_line(&run)).map(|()| Answer::Yes),
            RunState::Running => return Ok(already_written(&run)),
            _ => {
                terminal::note(format!("there is nothing to cancel: {}", state_line(&run)));
                return Ok(Answer::No);
            }
        }
        // The controller notes an attempt on the run before it writes, so with this version only one of us can win.
        let metadata =
            json!({"resourceVersion": run.metadata.resource_version, "annotations": {CANCEL_ANNOTATION: why}});
        match cluster.call(api.patch(name, &patch_params(false), &Patch::Merge(json!({"metadata": metadata})))).await {
            Err(failure) if failure.is(ErrorKind::Conflict) => continue,
            other => other?,
        };
        if is_being_attempted(&run) {
            return await_end_of_attempt(cluster, name).await;
        }
        terminal::say(cluster.in_context(format!("maintenancerun.kubemaint.dev/{name} cancelled")))?;
        return Ok(Answer::Yes);
    }
    Err(Failure::Cluster(format!("run {name} keeps changing, so it was not cancelled; try again")))
}

/// Whether the controller has set out to write the run, and does not know yet that it has.
fn is_being_attempted(run: &MaintenanceRun) -> bool {
    run.spec.mode == Mode::Replay && run.state() == RunState::Running && run.facts().writing
}

fn already_written(run: &MaintenanceRun) -> Answer {
    let target = run.spec.target.reference();
    terminal::note(format!("run {} cannot be cancelled: its change is already written to {target}", run.name()));
    Answer::No
}

/// Admission refuses the write of a cancelled run, but one that it has let in before may still land.
async fn await_end_of_attempt(cluster: &Cluster, name: &str) -> Result<Answer> {
    let look = async || Ok(Some(cluster.run(name).await?).filter(|run| !is_being_attempted(run)));
    match cluster.settle(look).await? {
        Settled::Done(run) if run.progress().started_at.is_some() => Ok(already_written(&run)),
        Settled::Done(run) => {
            terminal::say(cluster.in_context(format!("maintenancerun.kubemaint.dev/{name} cancelled")))?;
            terminal::say(state_line(&run)).map(|()| Answer::Yes)
        }
        Settled::Pending(why) => Err(Failure::Cluster(format!(
            "the cancellation is stored, but a write was being attempted, and may or may not have landed: {why}.\n\
             To see how it ends: {}",
            cluster.kubectl.command(format!("maint wait --run {name} -n {}", cluster.namespace()))
        ))),
    }
}

async fn release(cluster: &Cluster, name: &str, reason: String) -> Result<Answer> {
    let (run, windows) = tokio::try_join!(cluster.run(name), cluster.windows())?;
    if run.state() != RunState::Queued {
        terminal::note(format!("only a queued run can be started, and {}", state_line(&run)));
        return Ok(Answer::No);
    }
    let labels = cluster.labels_for_runs(std::slice::from_ref(&run), &windows).await;
    let policies = Holders::new(&windows, &labels).of(&run);
    let allowed = policies.iter().map(|policy| policy.max_override).filter(|longest| !longest.is_zero());
    let Some(Allowance { length, .. }) = allowance(&policies, allowed.fold(RELEASE, TimeDelta::min), cluster.now())
    else {
        return Ok(Answer::No);
    };
    let until = (cluster.now() + length).trunc_subsecs(0);
    let spec = OverrideSpec {
        until,
        reason,
        run: Some(name.into()),
        run_uid: Some(run.uid().into()),
        ..OverrideSpec::default()
    };
    let created = cluster.create_override(cluster.namespace(), spec).await?;
    terminal::say(cluster.in_context(format!("maintenanceoverride.kubemaint.dev/{} created", created.name_any())))?;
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
