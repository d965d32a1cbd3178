//! A request that says it is for a run must be the write that this run has announced.

use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta};

use super::{
    denial::{Denial, Fate},
    facts::{Facts, Need},
    judgement::Decision,
    verdict::{NotQueued, Verdict},
};
use crate::{
    api::{MaintenanceRun, Mode, RunKind, Target},
    index::{Entry, Index},
    lifecycle::{is_announced_write, rollback},
    machine::RunState,
    policy::{Guard, Policy, WhenClosed},
    review::Review,
    time::Time,
};
/// The decision on a request of the controller's that `guards` claim.
pub(super) fn decide(
    index: &Index,
    review: &Review,
    guards: &[Guard],
    facts: &Facts,
    now: Time,
) -> Result<(Decision, Verdict), Need> {
    let alone = |decision| Ok((decision, Verdict::default()));
    let (target, user) = (&review.target, review.author.username.as_str());
    let mut parts = review.run().unwrap_or_default().splitn(3, '/');
    let [namespace, name, uid] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let known = index.runs.get(uid).filter(|entry| entry.is_signed);
    // The index may not show the start yet. It does show a release that has been deleted since.
    let vouches = |entry: &&Arc<Entry>| match entry.run.spec.kind {
        RunKind::Release(_) => {
            is_announced_write(&entry.run, target, user) && unjudged_window(&entry.run, guards, now).is_none()
        }
        _ => {
            entry.deleted_at.is_none()
                && is_fresh_attempt(&entry.run, now)
                && is_announced_replay(&entry.run, target, user)
        }
    };
    let run = match (known.filter(vouches), &facts.run) {
        _ if review.dry_run => return alone(Decision::Admit),
        (Some(entry), _) => Some(&entry.run),
        _ if guards.is_empty() => return alone(Decision::Admit),
        (None, Some(stored)) => stored.as_ref().filter(|run| run.uid() == uid),
        (None, None) if namespace.is_empty() || name.is_empty() => None,
        (None, None) => return Err(Need::Run { namespace: namespace.into(), name: name.into() }),
    };
    match run {
        Some(run) if is_announced_write(run, target, user) => alone(match unjudged_window(run, guards, now) {
            None => Decision::Replay { run: run.key() },
            Some(Policy { name, .. }) => {
                Decision::Refuse(format!("NOT APPLIED: window {name} is not open, and has not judged this release."))
            }
        }),
        Some(run) if is_announced_rollback(run, target, user) => alone(Decision::Undo { run: run.key() }),
        // It still needs open windows, and only an override that names the run counts.
        Some(run) if is_announced_replay(run, target, user) => {
            let verdict = Verdict::new(index.windows.catalog(), guards.to_vec(), &index.overrides_for(run), now);
            let denial = || Decision::Deny(Denial::new(Fate::NotQueued(NotQueued::Replay)));
            Ok((if verdict.denies() { denial() } else { Decision::Replay { run: run.key() } }, verdict))
        }
        _ => alone(Decision::Refuse(
            "NOT APPLIED: the request says it is a replay, but no run is being applied to this object.".into(),
        )),
    }
}

/// Whether `user`'s write to `target` is the one that `run`, as it is stored now, has announced.
pub fn is_announced_replay(run: &MaintenanceRun, target: &Target, user: &str) -> bool {
    let facts = run.facts();
    run.spec.kind.mode() == Mode::Replay
        && run.state() == RunState::Running
        && facts.writing
        && !facts.cancelled
        && run.progress().abandoned_at.is_none()
        && is_own_write(run, target, user)
}

/// Whether an attempt is so new that a replica's own copy of `run` may vouch for its write. An attempt that is given up
/// keeps its slots for longer than a write that is admitted this soon can take.
pub fn is_fresh_attempt(run: &MaintenanceRun, now: Time) -> bool {
    run.progress().attempted_at.is_some_and(|at| (now - at).abs() < TimeDelta::seconds(1))
}

/// Whether `user`'s write to `target` is the one that undoes `run`. It needs no open window.
pub fn is_announced_rollback(run: &MaintenanceRun, target: &Target, user: &str) -> bool {
    rollback::is_announced(run) && is_own_write(run, target, user)
}

fn is_own_write(run: &MaintenanceRun, target: &Target, user: &str) -> bool {
    let spec = &run.spec;
    spec.target.key() == target.key() && spec.target.uid == target.uid && spec.author.username == user
}

/// The window that keeps out a write of the begun release `run`, which has these `guards`. Only the windows that
/// judged the release let it finish, and those that were made since.
fn unjudged_window<'a>(run: &MaintenanceRun, guards: &'a [Guard], now: Time) -> Option<&'a Policy> {
    let status = run.progress();
    // A rollback puts back what the controller has seen, and an earlier version recorded no windows.
    let judged = status.release.as_ref()?.windows.as_ref().filter(|_| status.rollback.is_none())?;
    let is_new = |policy: &Policy| policy.created >= status.attempted_at.map(|at| at.trunc_subsecs(0));
    let shut = guards.iter().map(|guard| &*guard.policy).filter(|policy| !policy.outlook(now).admits());
    shut.filter(|it| it.when_closed != WhenClosed::Warn).find(|it| !judged.contains(&it.name) && !is_new(it))
}
