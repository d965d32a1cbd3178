//! A release that waits for its turn.

use std::time::Duration;

use maint_core::{
    api::MaintenanceRun,
    machine::RunState,
    queue::intake::sharing::takes_the_place_of,
    release::{Item, Payload},
};
use tokio::time::{Instant, sleep};

use super::{Sent, stopped};
use crate::{
    cluster::Cluster,
    commands::run::state_line,
    failure::{Failure, Result},
    runtime::is_past,
    terminal,
    view::release::{Outcome, Survey},
};

/// How long a release in an open window is given to start, if something is known against that and if nothing is.
const STARTS_WITHIN: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));

pub(super) async fn queue(
    cluster: &Cluster,
    survey: &Survey,
    payload: &Payload,
    outcome: &mut Outcome,
    (dry_run, deadline): (bool, Option<Instant>),
) -> Result<Sent> {
    if !dry_run && make_room_for_secrets(cluster, survey).await? {
        return Ok(Sent::Again);
    }
    outcome.may_run_now &= cluster.may_override(cluster.namespace()).await?;
    outcome.run = store(cluster, survey, payload, dry_run).await?;
    if outcome.is_open { await_start(cluster, survey, outcome, deadline).await } else { Ok(Sent::Done) }
}

/// Gives the run, unless this is a dry run.
async fn store(cluster: &Cluster, survey: &Survey, payload: &Payload, dry_run: bool) -> Result<Option<String>> {
    payload.check().map_err(|why| Failure::Input(format!("the release cannot be queued: {why}")))?;
    let secrets = payload.to_secrets(cluster.namespace()).map_err(|why| {
        let largest = survey.plan.objects.iter().max_by_key(|object| object.item.manifest.len());
        let source = largest.map_or("", |object| &object.source);
        Failure::Input(format!("the release is too large to be queued: {why}. Its largest object is in {source}"))
    })?;
    let queued = || survey.runs.iter().filter(|run| run.state() == RunState::Queued);
    if dry_run {
        return cluster.try_storing_release(&secrets).await.map(|()| None);
    }
    let name = cluster.store_release(&secrets).await?;
    if queued().next().is_some()
        && let Ok(new) = cluster.run(&name).await
    {
        let is_own = |run: &MaintenanceRun| run.spec.target.key() == new.spec.target.key();
        for old in queued().filter(|old| is_own(old) || takes_the_place_of(&new, old)) {
            let (key, author) = (old.key(), &old.spec.author.username);
            terminal::warn(format!("this supersedes run {key} by {author}, which will not be applied"));
        }
    }
    Ok(Some(name))
}

/// A Secret waits in its own namespace, or other people could read it. Says whether one had to be created for that.
async fn make_room_for_secrets(cluster: &Cluster, survey: &Survey) -> Result<bool> {
    let namespaces: Vec<&Item> = survey.new_namespaces_with_secrets().collect();
    for item in &namespaces {
        cluster.create_ahead(item).await?;
        terminal::warn(format!("{} is created now, so that its Secrets can wait there", item.target.reference()));
    }
    Ok(!namespaces.is_empty())
}

/// For a release in an open window: waits until its objects are written, unless it has to wait.
async fn await_start(
    cluster: &Cluster,
    survey: &Survey,
    outcome: &mut Outcome,
    deadline: Option<Instant>,
) -> Result<Sent> {
    let Some(name) = outcome.run.clone() else { return Ok(Sent::Done) };
    let began = Instant::now();
    loop {
        let (run, windows) =
            tokio::try_join!(cluster.run(&name), cluster.windows_with_records(Some(cluster.namespace())))?;
        let Some(run) = crate::view::queue(vec![run], &windows, &survey.namespace_labels, &[], cluster.now()).pop()
        else {
            return Ok(Sent::Done);
        };
        outcome.applied = run.state == RunState::Succeeded || run.stored.is_written_in_full();
        let is_late = is_past(deadline);
        match (run.state, &run.wait) {
            _ if outcome.applied => outcome.why.clear(),
            (state, _) if state.is_finished() => {
                outcome.take_in(&run.stored);
                return Ok(Sent::Stopped(stopped(&run.stored)));
            }
            (RunState::Running, _) if is_late => {
                return Err(Failure::Rejected(format!("timed out: {}", state_line(&run.stored))));
            }
            // The slot may be its own, if the windows were read after the run.
            (RunState::Queued, Some(wait)) if began.elapsed() > STARTS_WITHIN.0 => outcome.why = format!("{wait}."),
            (RunState::Queued, None) if began.elapsed() > STARTS_WITHIN.1 => {}
            _ => {
                sleep((began.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
                continue;
            }
        }
        return Ok(Sent::Done);
    }
}
