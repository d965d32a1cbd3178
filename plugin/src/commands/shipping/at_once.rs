//! A release as a run that starts at once.

use maint_core::{
    admission::wording,
    api::MaintenanceRun,
    machine::{Reason, RunState, Stage},
    release::{Payload, PayloadSecrets},
    text::shell_word,
};

use super::{Sent, Tries, stopped};
use crate::{
    cluster::{Cluster, Settled},
    commands::run::state_line,
    failure::{Failure, Result},
    runtime,
    runtime::is_past,
    terminal,
    view::release::{Outcome, Survey},
};

/// Stores the release, and waits until it is written. If there can be no such run, the next try does without.
pub(super) async fn start(
    cluster: &Cluster,
    payload: &Payload,
    outcome: &mut Outcome,
    tries: &mut Tries,
) -> Result<Sent> {
    let stored = match payload.check().ok().and_then(|()| payload.to_secrets(cluster.namespace()).ok()) {
        Some(secrets) => runtime::uninterrupted(store(cluster, &secrets)).await?,
        None => None,
    };
    let Some(name) = stored else {
        tries.may_start_at_once = false;
        return Ok(Sent::Again);
    };
    let is_late = || is_past(tries.deadline);
    let look = |run: &MaintenanceRun| {
        let status = run.progress();
        let is_waiting = status.stage == Some(Stage::HooksBefore) || status.failures > 0 || status.rollback.is_some();
        if is_waiting {
            terminal::progress(&status.message);
        }
        status.outcome.is_some() || (run.is_written_in_full() && status.rollback.is_none()) || (is_waiting && is_late())
    };
    let run = match cluster.follow_run(&name, look).await? {
        Settled::Done(Some(run)) => run,
        Settled::Done(None) => {
            let message = format!(
                "run {name} was deleted. If it had begun, it is finished all the same, and nobody is told how."
            );
            return Ok(Sent::Stopped(Failure::Rejected(message)));
        }
        Settled::Pending(why) => {
            let run = cluster.run(&name).await?;
            if run.state() != RunState::Queued || !cluster.withdraw(&run, "the controller has not started it").await? {
                return Err(Failure::Cluster(format!(
                    "{}\nIt goes on once the controller is back: {why}.",
                    state_line(&run)
                )));
            }
            tries.may_start_at_once = false;
            return Ok(Sent::Again);
        }
    };
    let status = run.progress();
    if status.started_at.is_none()
        && matches!(
            status.reason,
            Some(Reason::Outdated | Reason::NotAdmitted | Reason::Refused | Reason::FieldChanged)
        )
    {
        tries.may_start_at_once = matches!(status.reason, Some(Reason::Outdated | Reason::FieldChanged));
        if tries.may_start_at_once {
            tries.pause_for_rival().await?;
        }
        return Ok(Sent::Again);
    }
    outcome.run = Some(name);
    let is_in = run.is_written_in_full() && status.rollback.is_none() && run.state() != RunState::Failed;
    if is_in || run.state() == RunState::Succeeded {
        outcome.applied = true;
        for kept in &status.kept {
            terminal::warn(format!("{} is left as somebody else has just set it", kept.field));
        }
        return Ok(Sent::Done);
    }
    outcome.take_in(&run);
    let late = || Failure::Rejected(format!("timed out: {}\nThe run goes on.", state_line(&run)));
    Ok(Sent::Stopped(if status.outcome.is_some() { stopped(&run) } else { late() }))
}

/// Gives the run's name. None if nothing stays stored.
async fn store(cluster: &Cluster, secrets: &PayloadSecrets) -> Result<Option<String>> {
    let name = match cluster.store_release(secrets).await {
        Ok(name) => name,
        Err(Failure::Rejected(_) | Failure::Cluster(_)) => return Ok(None),
        Err(other) => return Err(other),
    };
    let follow = cluster.kubectl.command(format!(
        "maint wait --run {} -n {}",
        shell_word(&name),
        shell_word(cluster.namespace())
    ));
    runtime::say_on_signal(format!("interrupted. The release goes on as run {name}. To follow it: {follow}"));
    Ok(Some(name))
}

/// Admission withdraws a queued edit when it sees an apply that lacks it, and tells only the controller.
pub(super) async fn tell_of_withdrawn(cluster: &Cluster, survey: &Survey) {
    let is_concerned = |run: &&MaintenanceRun| {
        run.state() == RunState::Queued
            && survey.plan.objects.iter().any(|object| object.item.target.key() == run.spec.target.key())
    };
    for run in survey.runs.iter().filter(is_concerned) {
        match cluster.reread(run).await {
            Ok(run) if run.cancellation().is_some() => terminal::warn(wording::withdrawn_warning(&run)),
            Ok(run) if run.state() == RunState::Queued => terminal::warn(wording::pending_warning(&run)),
            _ => {}
        }
    }
}
