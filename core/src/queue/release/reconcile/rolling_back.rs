//! A release that has failed and is being undone: all that it has changed, or nothing. What it has created stays.
//!
//! As for its own writes, an object's content tells whether it has been undone.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::{Action, Context, PayloadRead, ReleaseReconciler, checking::about};
use crate::{
    api_error::ApiError,
    change::{Write, restore_reversed_ownership},
    machine::{RunFacts, RunState},
    queue::{
        release::{Item, Payload, Plan, qualified_name},
        rollback::{self, Outcome},
        rollout::{self, Progress},
    },
    resources::{ObjectChange, ReleaseRollout, Revision, Rollback},
};

const PAUSE: TimeDelta = TimeDelta::milliseconds(500);

/// How far this reconciler has come with the reverse writes.
#[derive(Default)]
pub(super) struct Cursor {
    at: usize,
    has_restored_owners: bool,
    failure: Option<ApiError>,
}

impl ReleaseReconciler {
    /// Turns the end of a release that has failed into the start of its rollback, if its windows ask for one.
    pub(super) fn begin_rollback(&mut self, context: &Context) -> Option<Action> {
        let status = self.run.progress();
        let may = self.is_trusted && status.started_at.is_some() && status.rollback.is_none();
        let is_wanted = may && rollback::is_wanted(context.entry, &context.observed.windows);
        let ending = self.ending.take_if(|ending| is_wanted && ending.outcome == RunState::Failed)?;
        // What is known of the objects may have come from a watch.
        self.live.clear();
        self.update(|status| rollback::begin(status, ending.message, context.now))
    }

    pub(super) fn on_reverse_write(&mut self, object: usize, answer: Result<Value, ApiError>) {
        match (answer, self.live.get_mut(&object)) {
            (Ok(written), Some(Ok(live))) => live.object = Some(Arc::new(written)),
            (Ok(_), _) => {}
            (Err(error), _) => {
                self.reversing.has_restored_owners = false;
                self.reversing.failure = Some(error.clone()).filter(|error| !self.reads_again(object, error));
            }
        }
    }

    pub(super) fn roll_back(&mut self, rollback: &Rollback, context: &Context) -> Option<Action> {
        if rollback.written_at.is_some() {
            return self.await_old_versions(rollback, context);
        }
        let payload = match self.payload.clone() {
            None => return Some(Action::ReadPayload),
            Some(PayloadRead::Found(payload)) => payload,
            Some(PayloadRead::Missing) => return self.fail_rollback(rollback, "its payload has been deleted".into()),
            Some(PayloadRead::Unusable(why)) => return self.fail_rollback(rollback, why),
            Some(PayloadRead::Failed(error)) => return self.retry_rollback(rollback, error, context),
        };
        // The object at which the release stopped short may have been written too.
        let items = payload.items.iter().enumerate().take(self.recorded_as_written() + 1);
        let changed: Vec<usize> =
            items.filter(|(_, item)| item.change == ObjectChange::Configured).map(|(at, _)| at).collect();
        let unread: Vec<usize> = changed.iter().copied().filter(|at| !self.live.contains_key(at)).collect();
        if !unread.is_empty() {
            return Some(Action::Read(unread));
        }
        let unreadable = changed.iter().find_map(|at| Some(about(&payload.items[*at], self.live[at].as_ref().err()?)));
        if let Some(error) = unreadable {
            return self.retry_rollback(rollback, error, context);
        }
        if rollback.attempt.is_none() {
            return self.record_reverse_attempt(rollback, &payload, &changed, context);
        }
        match changed.into_iter().find(|at| *at >= self.reversing.at) {
            Some(at) => self.reverse_object(rollback, at, &payload.items[at], context),
            None => self.update(|status| rollback::note_written(status, context.now)),
        }
    }

    fn plan_reverse(&self, at: usize, item: &Item, context: &Context) -> Plan {
        let Some(Ok(live)) = self.live.get(&at) else { return Plan::Nothing };
        item.plan_reverse(&self.run.spec.author, live.object.as_deref(), &live.shape, context.index)
    }

    /// Nothing is undone unless all of it can be.
    fn record_reverse_attempt(
        &mut self,
        rollback: &Rollback,
        payload: &Payload,
        changed: &[usize],
        context: &Context,
    ) -> Option<Action> {
        let mut undone = Vec::new();
        for at in changed {
            match self.plan_reverse(*at, &payload.items[*at], context) {
                Plan::Conflicts(conflicts) => return self.end_rollback(rollback, rollback::changed_since(&conflicts)),
                Plan::Write(_) => undone.push(*at),
                Plan::Nothing | Plan::Exists => {}
            }
        }
        if undone.is_empty() {
            let why = "nothing that it has changed is left to undo, and what it has created stays";
            return self.end_rollback(rollback, Outcome::LeftAlone(why.into()));
        }
        let again = |one: &ReleaseRollout| {
            let at = Some(one.object as usize).filter(|at| undone.contains(at))?;
            let signal = rollout::signal(&context.observed.windows, &payload.items[at].target);
            let before = rollout::revision(self.live[&at].as_ref().ok()?.object.as_deref()?, signal);
            Some(ReleaseRollout { object: one.object, before, ..ReleaseRollout::default() })
        };
        self.update(|status| {
            status.rollback.get_or_insert_default().attempt = Some(Revision::default());
            let progress = status.release.get_or_insert_default();
            progress.rollouts = progress.rollouts.iter().filter_map(again).collect();
        })
    }

    fn reverse_object(&mut self, rollback: &Rollback, at: usize, item: &Item, context: &Context) -> Option<Action> {
        if let Some(error) = self.reversing.failure.take() {
            return self.retry_rollback(rollback, about(item, &error), context);
        }
        match self.plan_reverse(at, item, context) {
            // A mutating webhook may keep an object from becoming what it was.
            Plan::Write(write) if self.reversed.insert((at, self.conflicts)) => return Some(Action::Write(at, write)),
            Plan::Conflicts(_) if !self.reversed.contains(&(at, self.conflicts)) => {
                let name = qualified_name(&item.target);
                return self.fail_rollback(rollback, format!("it stopped at {name}, which somebody has just changed"));
            }
            _ => {}
        }
        let live = self.live[&at].clone().ok().and_then(|live| Some((live.object?, live.shape)));
        if let Some((live, shape)) = live.filter(|_| at < self.recorded_as_written())
            && !std::mem::replace(&mut self.reversing.has_restored_owners, true)
            && let Some(owners) = restore_reversed_ownership(item.step.as_slice(), &live, &shape)
        {
            return Some(Action::Write(at, Write::ownership(&live, owners)));
        }
        self.reversing = Cursor { at: at + 1, ..Cursor::default() };
        None
    }

    fn await_old_versions(&mut self, rollback: &Rollback, context: &Context) -> Option<Action> {
        let mut progress = self.run.progress().release.clone().unwrap_or_default();
        let open = progress.rollouts.iter().filter(|one| !one.complete).map(|one| one.object as usize);
        let unread: Vec<usize> = open.filter(|at| *at < self.objects().len() && !self.live.contains_key(at)).collect();
        if !unread.is_empty() {
            return Some(Action::Read(unread));
        }
        let mut awaited = None;
        for one in progress.rollouts.iter_mut().filter(|one| !one.complete) {
            match self.progress_of(one, context) {
                Progress::Complete => one.complete = true,
                // A Deployment goes on saying that it has failed until the old version is back, so only time tells.
                Progress::Underway(what) | Progress::Failed(what) => {
                    let name = self.objects().get(one.object as usize).map(|object| qualified_name(&object.target));
                    awaited.get_or_insert(format!("{}: {what}", name.unwrap_or_default()));
                }
            }
        }
        let Some(awaited) = awaited else { return self.end_rollback(rollback, Outcome::Done) };
        if let Some(outcome) = rollback::overdue(rollback, &context.observed.windows, &awaited, context.now) {
            return self.end_rollback(rollback, outcome);
        }
        self.update_and_stop(Ok(Some(PAUSE)), |status| {
            status.release = Some(progress);
            status.message = format!("{}; rolling back: {awaited}", rollback.cause);
        })
    }

    fn retry_rollback(&mut self, rollback: &Rollback, error: ApiError, context: &Context) -> Option<Action> {
        let overdue = rollback::overdue(rollback, &context.observed.windows, &error.message, context.now);
        match overdue.filter(|_| !error.is_outage()) {
            _ if error.is_refusal() => self.fail_rollback(rollback, error.message),
            Some(outcome) => self.end_rollback(rollback, outcome),
            None => self.update_and_stop(Ok(Some(PAUSE)), |status| {
                status.message = format!("{}; rolling back: it is tried again: {error}", rollback.cause);
            }),
        }
    }

    fn fail_rollback(&mut self, rollback: &Rollback, why: String) -> Option<Action> {
        self.end_rollback(rollback, Outcome::Failed(why))
    }

    /// That it has failed is recorded first, since the payload goes before the outcome is.
    fn end_rollback(&mut self, rollback: &Rollback, outcome: Outcome) -> Option<Action> {
        self.end(RunFacts { written: true, rollout_failed: true, ..RunFacts::default() }, outcome.message(rollback));
        self.update(|status| status.rollback.get_or_insert_default().failed = matches!(outcome, Outcome::Failed(_)))
    }
}
