//! The verdict on a request, from what the index knows. Every entry judges through here, so they agree.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{NotQueued, Verdict, finishing::lets_finish, recording::slot_wait, rollbacks};
use crate::{
    api::{MaintenanceOverride, MaintenanceRun, Mode, Target},
    change::{Shape, capture},
    index::{Entry, Index, ReplayBlocker},
    lifecycle::rollback,
    machine::RunState,
    policy::Guard,
    queue::{
        intake::enqueue::{
            Request, {self},
        },
        schedule::drains::is_draining,
    },
    review::Review,
    time::Time,
};

/// The verdict on a direct change that `guards` claim.
pub fn judge(index: &Index, review: &Review, mut guards: Vec<Guard>, now: Time) -> Verdict {
    let covering = |target: &Target| -> Vec<Arc<MaintenanceOverride>> {
        index.overrides_in(target.home()).filter(|found| found.covers(target)).cloned().collect()
    };
    let mut overrides = covering(&review.target);
    if let Some(node) = &review.node {
        guards.retain(|guard| guard.policy.outlook(now).admits() || !is_draining(node, &guard.policy, index));
        overrides.extend(covering(&Target { kind: "Node".into(), name: node.clone(), ..Target::default() }));
    }
    // What an override lets in is recorded as such, also as a part of something else.
    let is_overridden = |guard: &Guard| overrides.iter().any(|found| guard.policy.honours(found, now));
    guards.retain(|guard| is_overridden(guard) || !lets_finish(index, review, &guard.policy, now));
    guards.retain(|guard| !rollbacks::is_rollback(index, review, guard, now));
    let mut verdict = Verdict::new(index.windows.catalog(), guards, &overrides, now);
    // An uninstall that needed a slot for each of its objects would stop after the first.
    if review.is_relocated && review.uninstalled_release().is_some() {
        verdict.paced.clear();
    }
    // A hook's run has the slot for what the hook changes, and has passed the gates.
    let is_supervised = verdict.guards.iter().any(|guard| guard.policy.supervises());
    if is_supervised || !verdict.paced.is_empty() {
        let slots = hook_slots(index, review);
        verdict.paced.retain(|policy| !slots.iter().any(|slot| index.windows.pacing(&policy.name).holds(slot)));
        if slots.is_empty() {
            verdict.settle_gates(review.target.home(), &overrides, now);
        }
    }
    verdict
}

/// The slots of the runs whose running hook has sent this request.
pub(super) fn hook_slots<'a>(index: &'a Index, review: &Review) -> Vec<&'a str> {
    let is_own = |entry: &&Arc<Entry>| entry.is_signed && entry.run.hook_user() == Some(&review.author.username);
    index.runs.running().filter(is_own).map(|entry| entry.run.slot()).collect()
}

/// Of the verdicts on a request and on its [`Review::relocated`] copy, whether the second is the answer. They are
/// reached apart, so that an override in one namespace lifts nothing in the other.
pub fn relocated_decides(own: &Verdict, relocated: &Verdict) -> bool {
    let is_stricter = relocated.effect() > own.effect() && (relocated.denies() || !own.needs_slot());
    !own.denies() && !relocated.guards.is_empty() && (is_stricter || own.guards.is_empty())
}

/// A dry run reserves nothing, so it has a slot if one is free.
pub fn settle_dry_run(index: &Index, review: &Review, verdict: &mut Verdict, now: Time) {
    if verdict.needs_slot() {
        let change = review.change_id();
        verdict.settle_pacing(|policy| slot_wait(index, &review.target, &change, policy, now), now);
    }
}

/// The verdict on the replay of `run`, which still needs open windows. Only an override that names the run counts.
pub fn judge_replay(index: &Index, run: &MaintenanceRun, guards: Vec<Guard>, now: Time) -> Verdict {
    Verdict::new(index.windows.catalog(), guards, &index.overrides_for(run), now)
}

/// Whether `user`'s write to `target` is the one that `run`, as it is stored now, has announced.
pub fn is_announced_replay(run: &MaintenanceRun, target: &Target, user: &str) -> bool {
    let facts = run.facts();
    run.spec.mode == Mode::Replay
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

/// The reasons against queueing that take no more than a look at the request, and that every replica finds.
pub fn check_queueable(index: &Index, review: &Review, verdict: &Verdict, now: Time) -> Result<(), NotQueued> {
    verdict.may_queue(review, now)?;
    if index.replay_blocker == Some(ReplayBlocker::DenyOnly) {
        return Err(NotQueued::DenyOnly);
    }
    if index.namespaces.get(review.target.home()).is_some_and(|namespace| namespace.terminating) {
        return Err(NotQueued::Terminating);
    }
    Ok(())
}

/// Whether a dry run's change would be queued, as far as the index shows.
pub fn predict_queueing(index: &Index, review: &Review, verdict: &Verdict, now: Time) -> Result<(), NotQueued> {
    check_queueable(index, review, verdict, now)?;
    let has_room = !enqueue::is_full(index, &review.target) || !index.runs.queued(&review.target).is_empty();
    if has_room { Ok(()) } else { Err(NotQueued::TooMany) }
}

/// The change that `review` asks for, as something that can be stored. It names no windows yet.
pub fn describe_request(review: &Review, shape: Arc<Shape>) -> Result<Request, NotQueued> {
    let (old, new) = review.objects().ok_or(NotQueued::TooLarge)?;
    let step = capture(&old, &new, review.manager.as_deref(), &shape).ok_or(NotQueued::NoManager)?;
    if !enqueue::fits(&step) {
        return Err(NotQueued::TooLarge);
    }
    let (target, author) = (review.target.clone(), review.author.clone());
    Ok(Request {
        id: review.request_id(),
        target,
        author,
        step,
        old,
        shape,
        windows: Vec::new(),
        undo: review.undo_id(),
        follows: Vec::new(),
    })
}

/// [`describe_request`], for the windows that hold the change, if they replay what its field manager sends.
pub fn queue_request(review: &Review, verdict: &Verdict, shape: Arc<Shape>) -> Result<Request, NotQueued> {
    let request = describe_request(review, shape)?;
    verdict.may_replay(&request.step.manager)?;
    Ok(Request { windows: verdict.deciding().map(|hold| hold.policy.clone()).collect(), ..request })
}

/// An override that would let the denied request in once it has its approvals.
pub fn pending_override(
    index: &Index,
    review: &Review,
    verdict: &Verdict,
    now: Time,
) -> Option<Arc<MaintenanceOverride>> {
    let is_pending = |found: &&Arc<MaintenanceOverride>| {
        found.covers(&review.target) && verdict.deciding().all(|hold| found.in_force(hold.policy.max_override, now))
    };
    index.overrides_in(review.target.home()).find(is_pending).cloned()
}
