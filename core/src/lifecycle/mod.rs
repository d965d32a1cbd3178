//! Moves a run on, a request at a time. A run is a list of objects, and a single change is a list of one.
//!
//! A driver makes a [`Lifecycle`] from the run as it last saw it, asks it for the next [`Request`], tells it what came
//! of that, and asks again until it is done. The process may die between any two requests, so a lifecycle knows
//! nothing that the next one could not observe. [`STAGES`] decides which file is asked:
//!
//! | stage | any run | one object, with a receipt | a release, from its payload |
//! | --- | --- | --- | --- |
//! | Waiting | `waiting.rs` | `check_target.rs` | `check_release.rs` |
//! | Starting, Writing | `starting.rs` | `write_target.rs` | `write_release.rs` |
//! | HooksBefore, HooksAfter | | | `write_release.rs`, `hooks.rs` |
//! | Pruning | | | `pruning.rs` |
//! | RollingOut, Soaking, RollingBack | `following.rs` | | |
//! | Undoing | `rollback.rs` | `write_target.rs` | `undo_release.rs` |
//! | Finishing | `finishing.rs` | | |
//!
//! A direct change is written by somebody else, and `direct.rs` starts it.
//!
//! Each of their functions gives a request, or None after it has found something out.

mod at_once;
mod check_release;
mod check_target;
mod direct;
mod finishing;
mod following;
mod hooks;
mod merging;
mod objects;
mod pruning;
mod replay;
pub mod rollback;
pub mod rollout;
pub mod soak;
mod starting;
mod undo_release;
mod untried;
mod waiting;
mod watching;
mod write_release;
mod write_target;

use std::{collections::BTreeMap, sync::Arc};

pub use at_once::AtOnce;
use chrono::TimeDelta;
use serde_json::Value;
pub use watching::may_go_by_watch;
pub use write_release::is_announced_write;

use super::index::{Entry, Index};
use crate::{
    api::{MaintenanceRun, Mode, RunStatus, Target},
    api_error::ApiError,
    change::{Shape, Write},
    lifecycle::replay::ReplayPlan,
    machine::{Reason, STAGES, Stage},
    policy::Policy,
    queue::{
        run_status,
        schedule::{observation::RunObservation, slots::Claim},
    },
    release::Payload,
    time::Time,
};

/// One request or one batch, and the method that takes its answer. Objects go by their index in
/// [`Lifecycle::target`]. They and the payload are read and written as the run's author.
#[derive(Debug)]
pub enum Request {
    /// In any order. [`Lifecycle::on_read`] for each. What is left unanswered is asked for again.
    Read(Vec<usize>),
    /// In any order. [`Lifecycle::on_write`] for each.
    Write(Vec<(usize, Purpose, Call)>),
    /// The next few lists of releases in the run's namespace, from this `continue` token on. [`Lifecycle::on_lists`].
    ReadLists(String),
    /// Takes our annotations off the ReplicaSets of this Deployment. It needs no answer.
    UnmarkReplicaSets(Value),
    /// With its annexes. [`Lifecycle::on_payload`].
    ReadPayload,
    /// Makes the run the payload's owner, so that the payload cannot outlast it. It needs no answer.
    AdoptPayload,
    /// [`Lifecycle::on_payload_deleted`].
    DeletePayload,
    /// [`Lifecycle::on_service_account`].
    ReadServiceAccount { namespace: String, name: String },
    /// A run in the same namespace, from the API server. [`Lifecycle::on_run`].
    ReadRun(String),
    /// A compare-and-swap on the version in [`Lifecycle::run`]. [`Lifecycle::on_status`].
    UpdateStatus(Box<RunStatus>),
    /// In each of these windows, with [`super::slots::take`]. [`Lifecycle::on_slots`].
    TakeSlots(Vec<Arc<Policy>>, Claim),
    /// Gives the time after which to look again, if the run must be looked at even when nothing changes.
    Done(Result<Option<TimeDelta>, ApiError>),
}

/// One request that changes an object.
#[derive(Clone, Debug)]
pub enum Call {
    Write(Write),
    /// A server-side apply that takes no field from another manager.
    ApplyUnforced(Value),
    Create(Value),
    /// Only if the object has this UID. What it owns is deleted in the background.
    Delete(String),
}

/// What a write to an object is for.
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

/// Whatever has an object's name, as last seen.
#[derive(Clone)]
pub enum TargetRead {
    Found(Arc<Value>, Arc<Shape>),
    Gone,
    Failed(ApiError),
}

pub struct Lifecycle {
    /// As it is stored.
    run: MaintenanceRun,
    /// Its status with what has been found out since, until [`Self::save`] stores that.
    status: RunStatus,
    /// Whether anything may be done as the run's author.
    is_trusted: bool,
    /// Whether the scheduler has given the run its turn.
    is_due: bool,
    is_deleted: bool,
    /// Whether the plugin applies it, so that it has no window's limits and is stored nowhere.
    is_at_once: bool,
    pub(crate) began_at: Time,
    objects: objects::Objects,
    /// For a single target as last read, and for this version of the windows.
    plan: Option<((u64, u64), ReplayPlan)>,
    /// None until it is read. An error says why it cannot be had.
    payload: Option<Result<Arc<Payload>, ApiError>>,
    checks: BTreeMap<usize, check_release::Check>,
    lists: pruning::Lists,
    account_uid: Option<Option<String>>,
    read_run: Option<Option<Box<MaintenanceRun>>>,
    attempt: starting::Attempt,
    has_adopted_payload: bool,
    has_tried_dependents: bool,
    is_refused_for_good: bool,
    has_cleaned_up: bool,
    /// Set once nothing is left to do after the request in hand.
    result: Option<Result<Option<TimeDelta>, ApiError>>,
}

/// What a decision may look at, besides what the lifecycle has found out.
struct Context<'a> {
    index: &'a Index,
    entry: &'a Entry,
    observed: RunObservation,
    now: Time,
}

impl Lifecycle {
    /// `is_trusted` says that the run has our signature, and that this installation may impersonate.
    pub fn new(run: MaintenanceRun, is_trusted: bool, is_due: bool, now: Time) -> Self {
        Self {
            status: run.progress().clone(),
            run,
            is_trusted,
            is_due,
            is_deleted: false,
            is_at_once: false,
            began_at: now,
            objects: objects::Objects::default(),
            plan: None,
            payload: None,
            checks: BTreeMap::new(),
            lists: pruning::Lists::default(),
            account_uid: None,
            read_run: None,
            attempt: starting::Attempt::None,
            has_adopted_payload: false,
            has_tried_dependents: false,
            is_refused_for_good: false,
            has_cleaned_up: false,
            result: None,
        }
    }

    pub fn run(&self) -> &MaintenanceRun {
        &self.run
    }

    /// The object with this index in a request.
    pub fn target(&self, at: usize) -> &Target {
        let object = self.run.spec.release.as_ref().and_then(|release| release.objects.get(at));
        let followed = || self.tool_objects().get(at).map(|object| &object.target);
        object.map(|object| &object.target).or_else(followed).unwrap_or(&self.run.spec.target)
    }

    /// The next request. `index` must have taken in the answer to the last status update.
    pub fn next(&mut self, index: &Index, now: Time) -> Request {
        loop {
            if let Some(result) = self.result.take() {
                self.objects = objects::Objects::default();
                self.lists = pruning::Lists::default();
                return Request::Done(result);
            }
            // If somebody else has written the run, the scheduler is about to decide again.
            let entry = index.runs.get(self.run.uid()).filter(|entry| entry.run.version() == self.run.version());
            let Some(entry) = entry.filter(|entry| entry.is_unfinished()) else { return Request::Done(Ok(None)) };
            self.is_deleted = entry.deleted_at.is_some();
            let context = Context { index, entry, observed: RunObservation::of(index, entry, now), now };
            let is_release = self.run.spec.release.is_some();
            let request = match STAGES.decide(&self.run.stage_facts(&self.status)).state {
                Stage::Finishing => self.finish(&context),
                Stage::Waiting => self.wait(&context),
                Stage::Starting if is_release => self.start_release(&context),
                Stage::Starting if self.run.spec.mode == Mode::Direct => self.start_direct(&context),
                Stage::Starting => self.start_target(&context),
                _ if self.run.is_abandoned() => self.end(Reason::Abandoned, run_status::abandoned_message(&self.run)),
                Stage::HooksBefore | Stage::Writing | Stage::HooksAfter => self.write_release(&context),
                Stage::Pruning => self.prune(&context),
                Stage::RollingOut | Stage::Soaking if let Some(why) = self.overtaken(&context) => {
                    self.end(Reason::LaterChange, why)
                }
                Stage::RollingOut => self.follow_rollouts(&context),
                Stage::Soaking => self.soak(&context),
                Stage::Undoing if is_release => self.undo_release(&context),
                Stage::Undoing => self.undo_target(&context),
                Stage::RollingBack => self.follow_rollback(&context),
            };
            if let Some(request) = request {
                return request;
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
            // A CRD from before a field drops it, and storing it again would not help.
            self.run = MaintenanceRun { status: Some(self.status.clone()), ..run };
        }
    }

    fn or_stop<T>(&mut self, answer: Result<T, ApiError>) -> Option<T> {
        answer.map_err(|error| self.result = Some(Err(error))).ok()
    }

    /// Stores the status, unless it is stored already.
    fn save(&mut self) -> Option<Request> {
        let changed = run_status::changed(&self.run, |status| status.clone_from(&self.status))?;
        self.status.clone_from(&changed);
        Some(Request::UpdateStatus(Box::new(changed)))
    }

    /// Stores the status, and does no more.
    fn save_and_stop(&mut self, result: Result<Option<TimeDelta>, ApiError>) -> Option<Request> {
        self.result = Some(result);
        self.save()
    }

    /// Decides how the run ends.
    fn end(&mut self, reason: Reason, message: impl Into<String>) -> Option<Request> {
        self.status.reason = reason.word().into();
        self.status.message = message.into();
        None
    }
}
