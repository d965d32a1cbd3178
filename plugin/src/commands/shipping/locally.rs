//! A release that the plugin writes itself.

use std::collections::BTreeSet;

use maint_core::{lifecycle::LocalRun, machine::RunState, release::Payload};
use tokio::time::{Instant, sleep};

use super::{Sent, stopped};
use crate::{
    cluster::Cluster,
    failure::{Answer, Failure, Result},
    render, runtime,
    runtime::{is_past, uninterrupted},
    terminal,
    view::release::{Outcome, Survey},
};

pub(super) async fn write(
    cluster: &Cluster,
    survey: &Survey,
    payload: Payload,
    outcome: &mut Outcome,
    deadline: Option<Instant>,
) -> Result<Sent> {
    let seen = survey.plan.objects.iter().map(|object| (object.live.as_ref(), &*object.shape));
    let windows = survey.own_windows().map(|window| (window.stored.clone(), window.policy.clone()));
    runtime::say_on_signal(runtime::INTERRUPTED.into());
    let mut release = LocalRun::start(payload, (&survey.target, &survey.author), seen, windows, cluster.now());
    while let Some(pause) = uninterrupted(cluster.drive(&mut release, &survey.plan.objects, false)).await {
        let message = &release.lifecycle.run().progress().message;
        if is_past(deadline) {
            return Err(Failure::Rejected(format!("timed out: {message}\nApply again to send the rest.")));
        }
        terminal::progress(message);
        sleep(pause.to_std().unwrap_or_default()).await;
    }
    let (run, status) = (release.lifecycle.run(), release.lifecycle.run().progress());
    if !run.is_written_in_full() {
        return Ok(Sent::Stopped(stopped(run)));
    }
    for kept in &status.kept {
        terminal::warn(format!("{} is left as somebody else has just set it", kept.field));
    }
    outcome.applied = true;
    Ok(Sent::Locally(Box::new(release)))
}

pub(super) async fn await_rollouts(
    cluster: &Cluster,
    survey: &Survey,
    mut release: LocalRun,
    deadline: Option<Instant>,
) -> Answer {
    let mut complete = BTreeSet::new();
    loop {
        let pause = cluster.drive(&mut release, &survey.plan.objects, true).await;
        let run = release.lifecycle.run();
        let rollouts = render::release::rollouts(run);
        render::release::ended_rollouts(run).filter(|line| complete.insert(line.clone())).for_each(terminal::note);
        let line = render::release::awaited(&rollouts).unwrap_or_else(|| run.progress().message.clone());
        match pause {
            None if run.state() == RunState::Succeeded && survey.plan.goes_on_after_rollouts() => {
                terminal::note(&run.progress().message);
                return Answer::Yes;
            }
            None if run.state() == RunState::Succeeded => return Answer::Yes,
            None => terminal::note(format!("the release has failed: {}", run.progress().message)),
            Some(_) if is_past(deadline) => {
                terminal::note(format!("Timed out waiting for {line}"));
            }
            Some(pause) => {
                terminal::progress(&line);
                sleep(pause.to_std().unwrap_or_default()).await;
                continue;
            }
        }
        return Answer::No;
    }
}
