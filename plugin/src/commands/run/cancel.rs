//! `run cancel`.

use maint_core::{
    api::{MaintenanceRun, Mode, RunKind},
    machine::RunState,
    names::{ABANDON_ANNOTATION, CANCEL_ANNOTATION},
};
use serde_json::json;

use super::state_line;
use crate::{
    cluster::{ATTEMPTS, Cluster, Settled},
    failure::{Answer, Failure, Result},
    render::runs,
    terminal, values,
};

/// Drop a run that has not started, or give up one that has
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint run cancel web-4f7a2 -n shop --reason 'wrong tag'
  # Every run that waits in the namespace
  kubectl maint run cancel --all -n shop
  # Stop waiting for a rollout, and free its slot
  kubectl maint run cancel web-4f7a2 -n shop --abandon")]
pub struct Args {
    /// The run, as the denial or `kubectl maint run list` names it
    #[arg(value_parser = values::name, required_unless_present = "all", conflicts_with = "all")]
    run: Option<String>,
    /// Every run in the namespace that has not started
    #[arg(long)]
    all: bool,
    /// With --all: in every namespace
    #[arg(short = 'A', long, requires = "all", conflicts_with = "run")]
    pub all_namespaces: bool,
    /// End a run in progress too. That frees its slot and undoes nothing
    #[arg(long)]
    abandon: bool,
    /// Why; recorded with your name
    #[arg(long, value_parser = values::reason)]
    reason: Option<String>,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<Answer> {
        let user = cluster.whoami().await?.username;
        let why =
            format!("cancelled by {user}{}", self.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default());
        if let Some(name) = &self.run {
            return self.cancel(cluster, cluster.run(name).await?, &why).await.map(Into::into);
        }
        let namespace = (!self.all_namespaces).then(|| cluster.namespace());
        let mut all = cluster.runs(namespace).await.map_err(Failure::or_other_namespace)?;
        all.retain(|run| !run.state().is_finished());
        // The last in line goes first, so that cancelling one does not start the next.
        all.sort_by_cached_key(|run| {
            (run.facts().written, std::cmp::Reverse(maint_core::index::naming::position(run)))
        });
        if all.is_empty() {
            let place =
                if self.all_namespaces { String::new() } else { format!(" in namespace {}", cluster.namespace()) };
            terminal::say(format!("No run is queued{place}."))?;
        }
        let mut has_ended_all = true;
        for run in all {
            let is_meant = self.abandon || !run.facts().written;
            has_ended_all &= self.cancel(cluster, run, &why).await? || !is_meant;
        }
        Ok(has_ended_all.into())
    }

    /// Says whether the run ends Cancelled.
    async fn cancel(&self, cluster: &Cluster, mut run: MaintenanceRun, why: &str) -> Result<bool> {
        for _ in 0..ATTEMPTS {
            let mut annotations = json!({CANCEL_ANNOTATION: why});
            match run.state() {
                RunState::Queued if run.spec.kind.is_held_sync() && run.hold(cluster.now()).is_some() => {
                    terminal::note(format!(
                        "run {} stays on hold: its tool would queue the sync again, without the hold. To drop it, revert the commit.",
                        run.name()
                    ));
                    return Ok(false);
                }
                RunState::Queued | RunState::Blocked => {}
                RunState::Running if self.abandon => annotations[ABANDON_ANNOTATION] = "true".into(),
                RunState::Running if is_being_attempted(&run) => {}
                RunState::Running => return Ok(already_written(cluster, &run)),
                RunState::Cancelled => return terminal::say(state_line(&run)).map(|()| true),
                _ => {
                    terminal::note(format!("there is nothing to cancel: {}", state_line(&run)));
                    return Ok(false);
                }
            }
            if !cluster.annotate_run(&run, annotations).await? {
                run = cluster.reread(&run).await?;
            } else if run.state() == RunState::Running {
                return self.await_end(cluster, &run).await;
            } else {
                return say_cancelled(cluster, &run).map(|()| true);
            }
        }
        Err(Failure::Cluster(format!("run {} keeps changing, so it was not cancelled; try again", run.name())))
    }

    /// Admission refuses the write of a cancelled run, but one that it has let in before may still land.
    async fn await_end(&self, cluster: &Cluster, run: &MaintenanceRun) -> Result<bool> {
        let is_settled =
            |run: &MaintenanceRun| if self.abandon { run.state().is_finished() } else { !is_being_attempted(run) };
        match cluster.settle(async || Ok(Some(cluster.reread(run).await?).filter(is_settled))).await? {
            Settled::Done(run) if run.progress().started_at.is_some() && run.state() != RunState::Cancelled => {
                if self.abandon {
                    terminal::note(format!("it has ended meanwhile: {}", state_line(&run)));
                    return Ok(false);
                }
                Ok(already_written(cluster, &run))
            }
            Settled::Done(run) => {
                say_cancelled(cluster, &run)?;
                terminal::say(state_line(&run)).map(|()| true)
            }
            Settled::Pending(why) => {
                let doubt = match self.abandon {
                    true => "the run has not ended yet",
                    false => "a write was being attempted, and may or may not have landed",
                };
                let command = cluster.kubectl.command(format!("maint wait --run {}", runs::arguments(run)));
                Err(Failure::Cluster(format!(
                    "the cancellation is stored, but {doubt}: {why}.\nTo see how it ends: {command}"
                )))
            }
        }
    }
}

fn say_cancelled(cluster: &Cluster, run: &MaintenanceRun) -> Result<()> {
    if run.spec.kind.is_held_sync() {
        terminal::warn("its tool will queue the sync again. To keep that out, revert the commit or hold the new run");
    }
    let home = run.spec.target.home();
    let place = if home == cluster.namespace() { String::new() } else { format!(" in {home}") };
    terminal::say(cluster.in_context(format!("maintenancerun.kubemaint.dev/{} cancelled{place}", run.name())))
}

/// Whether the controller has set out to write the run, and does not know yet that it has.
fn is_being_attempted(run: &MaintenanceRun) -> bool {
    run.spec.kind.mode() == Mode::Replay && run.state() == RunState::Running && run.facts().writing
}

fn already_written(cluster: &Cluster, run: &MaintenanceRun) -> bool {
    let why = match run.spec.kind.release() {
        Some(_) => "the release has begun, and is written to its end".to_owned(),
        None => format!("its change is already written to {}", run.spec.target.reference()),
    };
    terminal::note(format!("run {} cannot be cancelled: {why}", run.name()));
    if !run.state().is_finished() {
        let command = cluster.kubectl.command(format!("maint run cancel {} --abandon", runs::arguments(run)));
        terminal::note(format!("To free its slot, and undo nothing: {command}"));
        if matches!(run.spec.kind, RunKind::Change | RunKind::Release(_)) && run.helm_upgrade().is_none() {
            let command = cluster.kubectl.command(format!("maint run undo {}", runs::arguments(run)));
            terminal::note(format!("To go back after that: {command}"));
        }
    }
    false
}
