//! Moves one run on, a request at a time.
//!
//! The controller makes a [`Reconciler`] from the run as it last saw it, asks it for the [`Action`] to take, tells
//! it what came of that, and asks again until it is done. The process may die between any two actions, so a
//! reconciler knows nothing that the next one could not observe.
//!
//! | the run | file |
//! | --- | --- |
//! | waits | `waiting.rs`: is it over, does it start, are its marks and its dry run made? |
//! | has an attempt of this reconciler's | `attempt.rs`: slots, and the one write |
//! | has an attempt of somebody else's | `recovery.rs`: did that write land, and can it still? |
//! | is written | `following.rs`: the rollout, and the soak |
//! | has failed, and is to be undone | `rolling_back.rs`: the reverse write, and its rollout |
//! | is over | `finishing.rs`: marks off, then the outcome |

mod attempt;
mod finishing;
mod following;
mod recovery;
mod rolling_back;
mod waiting;

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;
pub(super) use waiting::SUCCESSOR_COMES_WITHIN;

use super::{
    index::{Entry, Index},
    observation::RunObservation,
    replay_plan::{ReplayPlan, plan_replay},
    run_status,
    slots::Claim,
};
use crate::{
    api_error::{ApiError, ErrorKind},
    change::{Shape, Write},
    machine::{RUN, RunFacts, RunState},
    policy::Policy,
    resources::{Conflict, MaintenanceRun, Mode, RunStatus, pacing::Wait},
    time::Time,
};

/// How often writes are worked out again because the target has just changed.
const MOST_CONFLICTS: u32 = 8;

/// One request, and the method that takes its answer.
#[derive(Debug)]
pub enum Action {
    /// As the run's author. [`Reconciler::on_target`].
    ReadTarget,
    /// As the run's author. [`Reconciler::on_write`].
    WriteTarget(Purpose, Write),
    /// [`Reconciler::on_service_account`].
    ReadServiceAccount { namespace: String, name: String },
    /// A run in the same namespace, from the API server. [`Reconciler::on_run`].
    ReadRun(String),
    /// A compare-and-swap on the version in [`Reconciler::run`]. [`Reconciler::on_status`].
    UpdateStatus(Box<RunStatus>),
    /// In each of these windows, with [`super::slots::take`]. [`Reconciler::on_slots`].
    TakeSlots(Vec<Arc<Policy>>, Claim),
    /// Takes our annotations off the ReplicaSets of this Deployment. It needs no answer.
    UnmarkReplicaSets(Value),
    /// Gives the time after which to look again, if the run must be looked at even when nothing changes.
    Done(Result<Option<TimeDelta>, ApiError>),
}

/// What a write to the target is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Mark,
    DryRun,
    Replay,
    /// Gives the written fields the owners that the author's own requests would have.
    RestoreOwners,
    /// Keeps an earlier write from landing.
    Fence,
    Rollback,
    Unmark,
}

/// The target as last seen.
#[derive(Clone)]
pub enum TargetRead {
    Found(Arc<Value>, Arc<Shape>),
    /// It is deleted, being deleted, or another object of the same name.
    Gone,
    Failed(ApiError),
}

pub struct Reconciler {
    run: MaintenanceRun,
    /// Whether anything may be done as the run's author.
    is_trusted: bool,
    /// Whether the scheduler has given the run its turn.
    is_due: bool,
    began_at: Time,
    /// None until it is read, and again after a write has found it changed.
    target: Option<TargetRead>,
    /// Whether that is a copy from before this reconciler began.
    is_target_remembered: bool,
    /// For that target, and for this version of the windows.
    plan: Option<((u64, u64), ReplayPlan)>,
    account_uid: Option<Option<String>>,
    /// The answer to [`Action::ReadRun`], until it is used.
    read_run: Option<Option<Box<MaintenanceRun>>>,
    attempt: attempt::Progress,
    /// What each write has come to: the target's new resourceVersion.
    writes: Vec<(Purpose, Result<String, ApiError>)>,
    conflicts: u32,
    ending: Option<Ending>,
    /// Set once nothing is left to do after the action in hand.
    result: Option<Result<Option<TimeDelta>, ApiError>>,
}

struct Ending {
    outcome: RunState,
    message: String,
    conflicts: Vec<Conflict>,
    has_unmarked_replica_sets: bool,
    has_failed_rollback: bool,
}

/// What a decision may look at, besides what the reconciler has found out.
struct Context<'a> {
    index: &'a Index,
    entry: &'a Entry,
    observed: RunObservation,
    now: Time,
}

impl Reconciler {
    /// `is_trusted` says that the run has our signature, and that this installation may impersonate.
    pub fn new(run: MaintenanceRun, is_trusted: bool, is_due: bool, now: Time) -> Self {
        let forged =
            ApiError::new(ErrorKind::Refused, "the run was not made by this installation, or has been edited since");
        Self {
            run,
            is_trusted,
            is_due,
            began_at: now,
            target: (!is_trusted).then_some(TargetRead::Failed(forged)),
            is_target_remembered: false,
            plan: None,
            account_uid: None,
            read_run: None,
            attempt: attempt::Progress::None,
            writes: Vec::new(),
            conflicts: 0,
            ending: None,
            result: None,
        }
    }

    pub fn run(&self) -> &MaintenanceRun {
        &self.run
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
                self.finish(&context)
            } else if facts.written && self.run.is_abandoned() {
                self.end(RunFacts { cancelled: true, ..RunFacts::default() }, run_status::abandoned_message(&self.run))
            } else if let Some(rollback) = self.run.progress().rollback.clone() {
                self.roll_back(&rollback, &context)
            } else if facts.written {
                self.follow_rollout(&context)
            } else if !facts.writing {
                self.wait_or_start(&context)
            } else if self.run.spec.mode == Mode::Direct {
                self.await_direct_write(&context)
            } else if matches!(self.attempt, attempt::Progress::None) {
                self.recover(&context)
            } else {
                self.continue_attempt(&context)
            };
            if let Some(action) = action {
                return action;
            }
        }
    }

    pub fn on_target(&mut self, read: TargetRead) {
        self.target = Some(read);
        self.is_target_remembered = false;
        self.plan = None;
    }

    /// Answers the first [`Action::ReadTarget`] of a run that is not due with an older copy. That serves for writes,
    /// which carry its resourceVersion. Before the run is ended, the target is asked for again.
    pub fn on_remembered_target(&mut self, copy: TargetRead) {
        self.on_target(copy);
        self.is_target_remembered = true;
    }

    /// `answer` is the target as the write left it.
    pub fn on_write(&mut self, purpose: Purpose, answer: Result<Value, ApiError>) {
        match answer {
            Err(error) if error.is_stale() && self.conflicts < MOST_CONFLICTS => {
                self.conflicts += 1;
                self.target = None;
            }
            Err(error) => self.writes.push((purpose, Err(error))),
            Ok(written) => {
                self.writes.push((purpose, Ok(version_of(&written).to_owned())));
                if let Some(TargetRead::Found(_, shape)) = self.target.clone().filter(|_| purpose != Purpose::DryRun) {
                    self.on_target(TargetRead::Found(Arc::new(written), shape));
                }
            }
        }
    }

    /// `answer` is the account's UID, if there is such an account.
    pub fn on_service_account(&mut self, answer: Result<Option<String>, ApiError>) {
        self.account_uid = self.or_stop(answer);
    }

    pub fn on_run(&mut self, answer: Result<Option<MaintenanceRun>, ApiError>) {
        self.read_run = self.or_stop(answer).map(|found| found.map(Box::new));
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
            (attempt::Progress::TakingSlots(windows), Ok(None)) => attempt::Progress::HasSlots(windows),
            (_, answer) => attempt::Progress::NoSlots(answer.err()),
        };
    }

    fn or_stop<T>(&mut self, answer: Result<T, ApiError>) -> Option<T> {
        answer.map_err(|error| self.result = Some(Err(error))).ok()
    }

    fn written(&self, purpose: Purpose) -> Option<Result<String, ApiError>> {
        self.writes.iter().find(|(own, _)| *own == purpose).map(|(_, result)| result.clone())
    }

    fn plan(&mut self, live: &Value, shape: &Shape, index: &Index) -> ReplayPlan {
        let version = index.holders_version();
        let known = self.plan.take().filter(|(of, _)| *of == version);
        let plan = known.map_or_else(|| plan_replay(&self.run, live, shape, index), |(_, plan)| plan);
        self.plan.insert((version, plan)).1.clone()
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

    /// Stops after a failure that may pass.
    fn retry_later(&mut self, error: ApiError, now: Time, also: impl FnOnce(&mut RunStatus)) -> Option<Action> {
        self.update_and_stop(Err(error.clone()), |status| {
            also(status);
            run_status::note_failure(status, &error, now);
        })
    }

    /// Decides to end the run, in the state that the table gives for `facts`.
    fn end(&mut self, facts: RunFacts, message: impl Into<String>) -> Option<Action> {
        let outcome = RUN.decide(&facts).state;
        let (message, conflicts) = (message.into(), Vec::new());
        self.ending =
            Some(Ending { outcome, message, conflicts, has_unmarked_replica_sets: false, has_failed_rollback: false });
        None
    }
}

fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap_or_default()
}
