//! Moves the run of a release on, a request at a time, as [`crate::queue::reconcile`] does for one object.
//!
//! A release goes: every object merged and dry-run, the attempt in the run's status, the slots, the start in the
//! run's status, and only then the writes. Recording the start is a compare-and-swap, so an attempt without it has
//! written nothing and can simply be dropped, and whoever finds it writes what is left.
//!
//! | the run | file |
//! | --- | --- |
//! | waits | `checking.rs`: is it over, and can all of it be written? |
//! | has an attempt | `starting.rs`: slots, and the start |
//! | has begun | `writing.rs`: the objects, in order |
//! | is written | `following.rs`: the rollouts, and whether the release has succeeded |
//! | is rolled out | `soaking.rs`: does it stay well? |
//! | has failed, and is to be undone | `rolling_back.rs`: the reverse writes, and their rollouts |

mod checking;
mod following;
mod rolling_back;
mod soaking;
mod starting;
mod writing;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::TimeDelta;
use serde_json::Value;

use super::{Payload, PayloadSecrets};
use crate::{
    api_error::ApiError,
    change::{Shape, Write},
    machine::{RUN, RunFacts, RunState},
    policy::Policy,
    queue::{
        index::{Entry, Index},
        observation::RunObservation,
        run_status,
        slots::Claim,
    },
    resources::{Conflict, MaintenanceRun, ReleaseObject, RunStatus, pacing::Wait},
    time::Time,
};

/// One request or one batch, and the method that takes its answer. Objects go by their index in the release. All but
/// the service account, the status and the slots are done as the run's author.
#[derive(Debug)]
pub enum Action {
    /// With its annexes. [`ReleaseReconciler::on_payload`].
    ReadPayload,
    /// Makes the run the payload's owner, so that the payload cannot outlast it. It needs no answer.
    AdoptPayload,
    /// [`ReleaseReconciler::on_payload_deleted`].
    DeletePayload,
    /// [`ReleaseReconciler::on_service_account`].
    ReadServiceAccount { namespace: String, name: String },
    /// In any order. [`ReleaseReconciler::on_read`] for each.
    Read(Vec<usize>),
    /// In any order. [`ReleaseReconciler::on_dry_run`] for each.
    DryRun(Vec<(usize, Write)>),
    /// [`ReleaseReconciler::on_write`].
    Write(usize, Write),
    /// A compare-and-swap on the version in [`ReleaseReconciler::run`]. [`ReleaseReconciler::on_status`].
    UpdateStatus(Box<RunStatus>),
    /// [`ReleaseReconciler::on_slots`].
    TakeSlots(Vec<Arc<Policy>>, Claim),
    /// Gives the time after which to look again, if the run must be looked at even when nothing changes.
    Done(Result<Option<TimeDelta>, ApiError>),
}

/// An object as last seen.
#[derive(Clone, Default)]
pub struct Live {
    /// None if there is none.
    pub object: Option<Arc<Value>>,
    /// Needed only for an object that existed when the release was queued.
    pub shape: Arc<Shape>,
}

#[derive(Clone)]
enum PayloadRead {
    Found(Arc<Payload>),
    Missing,
    /// Says why it can never be applied.
    Unusable(String),
    Failed(ApiError),
}

pub struct ReleaseReconciler {
    run: MaintenanceRun,
    /// Whether anything may be done as the run's author.
    is_trusted: bool,
    /// Whether the scheduler has given the run its turn.
    is_due: bool,
    payload: Option<PayloadRead>,
    has_adopted_payload: bool,
    has_deleted_payload: bool,
    account_uid: Option<Option<String>>,
    live: BTreeMap<usize, Result<Live, ApiError>>,
    dry_runs: BTreeMap<usize, Result<Value, ApiError>>,
    /// How often an object has changed between its reading and a write.
    conflicts: u32,
    attempt: starting::Attempt,
    cursor: writing::Cursor,
    reversing: rolling_back::Cursor,
    /// The objects that have been sent their reverse write, each with the count of conflicts by then.
    reversed: BTreeSet<(usize, u32)>,
    ending: Option<Ending>,
    /// Set once nothing is left to do after the action in hand.
    result: Option<Result<Option<TimeDelta>, ApiError>>,
}

struct Ending {
    outcome: RunState,
    message: String,
    conflicts: Vec<Conflict>,
}

/// What a decision may look at, besides what the reconciler has found out.
struct Context<'a> {
    index: &'a Index,
    entry: &'a Entry,
    observed: RunObservation,
    now: Time,
}

impl ReleaseReconciler {
    /// `is_trusted` says that the run has our signature, and that this installation may impersonate.
    pub fn new(run: MaintenanceRun, is_trusted: bool, is_due: bool) -> Self {
        Self {
            run,
            is_trusted,
            is_due,
            payload: None,
            has_adopted_payload: false,
            has_deleted_payload: false,
            account_uid: None,
            live: BTreeMap::new(),
            dry_runs: BTreeMap::new(),
            conflicts: 0,
            attempt: starting::Attempt::None,
            cursor: writing::Cursor::default(),
            reversing: rolling_back::Cursor::default(),
            reversed: BTreeSet::new(),
            ending: None,
            result: None,
        }
    }

    pub fn run(&self) -> &MaintenanceRun {
        &self.run
    }

    pub fn objects(&self) -> &[ReleaseObject] {
        self.run.spec.release.as_ref().map_or(&[], |release| &release.objects)
    }

    /// The next action. `index` must have taken in the answer to the last status update.
    pub fn next(&mut self, index: &Index, now: Time) -> Action {
        loop {
            if let Some(result) = self.result.take() {
                return Action::Done(result);
            }
            // If somebody else has written the run, the scheduler is about to decide again.
            let entry = index.runs.get(self.run.uid()).filter(|entry| entry.run.version() == self.run.version());
            let Some(entry) = entry.filter(|entry| entry.is_unfinished()) else { return Action::Done(Ok(None)) };
            let context = Context { index, entry, observed: RunObservation::of(index, entry, now), now };
            let facts = &context.observed.facts;
            // Each of these gives an action, or None after it has found something out.
            let action = if self.ending.is_some() {
                self.begin_rollback(&context).or_else(|| self.finish(now))
            } else if !facts.written && !facts.writing {
                self.wait_or_start(&context)
            } else if !facts.written {
                self.continue_attempt(&context)
            } else if !self.is_trusted {
                self.conclude(following::Verdict::Failed(checking::FORGED.into()))
            } else if self.run.is_abandoned()
                && (self.run.is_written_in_full() || self.run.progress().rollback.is_some())
            {
                self.end(RunFacts { cancelled: true, ..RunFacts::default() }, run_status::abandoned_message(&self.run))
            } else if let Some(rollback) = self.run.progress().rollback.clone() {
                self.roll_back(&rollback, &context)
            } else if self.recorded_as_written() < self.objects().len() {
                self.write_next(&context)
            } else if self.run.progress().soak.is_some() {
                self.soak(&context)
            } else {
                self.follow_rollouts(&context)
            };
            if let Some(action) = action {
                return action;
            }
        }
    }

    pub fn on_payload(&mut self, answer: Result<Option<PayloadSecrets>, ApiError>) {
        let digest = self.run.spec.release.as_ref().map(|release| &release.digest);
        self.payload = Some(match answer {
            Ok(None) => PayloadRead::Missing,
            Ok(Some(secrets)) if digest != Some(&Payload::digest(&secrets.main)) => {
                PayloadRead::Unusable("its payload has been edited".into())
            }
            Ok(Some(secrets)) => match Payload::from_secrets(&secrets) {
                Ok(payload) => PayloadRead::Found(Arc::new(payload)),
                Err(error) => PayloadRead::Unusable(error.to_string()),
            },
            Err(error) if error.is_refusal() => PayloadRead::Unusable(format!("its payload cannot be read: {error}")),
            Err(error) => PayloadRead::Failed(error),
        });
    }

    /// A payload that its author may no longer delete goes with the run, which owns it.
    pub fn on_payload_deleted(&mut self, answer: Result<(), ApiError>) {
        self.has_deleted_payload = true;
        self.result = answer.err().filter(ApiError::is_outage).map(Err);
    }

    /// `answer` is the account's UID, if there is such an account.
    pub fn on_service_account(&mut self, answer: Result<Option<String>, ApiError>) {
        self.account_uid = self.or_stop(answer);
    }

    pub fn on_read(&mut self, object: usize, answer: Result<Live, ApiError>) {
        self.live.insert(object, answer);
    }

    /// `answer` is the run as it is stored now.
    pub fn on_status(&mut self, answer: Result<MaintenanceRun, ApiError>) {
        if let Some(run) = self.or_stop(answer) {
            self.run = run;
        }
    }

    /// `answer` is what kept the run out of a window, if anything did.
    pub fn on_slots(&mut self, answer: Result<Option<Wait>, ApiError>) {
        self.attempt = match (std::mem::take(&mut self.attempt), answer) {
            (starting::Attempt::TakingSlots(checked), Ok(None)) => starting::Attempt::HasSlots(checked),
            (_, answer) => starting::Attempt::NoSlots(answer.err()),
        };
    }

    fn or_stop<T>(&mut self, answer: Result<T, ApiError>) -> Option<T> {
        answer.map_err(|error| self.result = Some(Err(error))).ok()
    }

    /// Whether `error` says that the object has just changed, and it is to be read again.
    fn reads_again(&mut self, object: usize, error: &ApiError) -> bool {
        let most = 8 + self.objects().len() as u32;
        let again = error.kind == crate::api_error::ErrorKind::Conflict && self.conflicts < most;
        if again {
            self.conflicts += 1;
            self.live.remove(&object);
        }
        again
    }

    /// Changes the status, unless it says that already.
    fn update(&self, change: impl FnOnce(&mut RunStatus)) -> Option<Action> {
        run_status::changed(&self.run, change).map(|status| Action::UpdateStatus(Box::new(status)))
    }

    /// Changes the status, and does no more.
    fn update_and_stop(
        &mut self,
        result: Result<Option<TimeDelta>, ApiError>,
        change: impl FnOnce(&mut RunStatus),
    ) -> Option<Action> {
        self.result = Some(result);
        self.update(change)
    }

    /// Decides to end the run, in the state that the table gives for `facts`.
    fn end(&mut self, facts: RunFacts, message: impl Into<String>) -> Option<Action> {
        let outcome = RUN.decide(&facts).state;
        self.ending = Some(Ending { outcome, message: message.into(), conflicts: Vec::new() });
        None
    }

    /// The payload goes, and then the outcome is recorded, which frees the slots.
    fn finish(&mut self, now: Time) -> Option<Action> {
        if self.is_trusted && !self.has_deleted_payload {
            return Some(Action::DeletePayload);
        }
        let ending = self.ending.take()?;
        self.update_and_stop(Ok(None), |status| {
            status.finish(ending.outcome, ending.message, now);
            status.conflicts = ending.conflicts;
        })
    }
}
