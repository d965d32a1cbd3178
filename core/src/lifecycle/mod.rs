//! Moves a run on, a request at a time. A run is a list of objects, and a single change is a list of one.
//!
//! A driver makes a [`Lifecycle`] from the run as it last saw it, asks it for the next [`Request`], tells it what came
//! of that, and asks again until it is done. The process may die between any two requests, so a lifecycle knows
//! nothing that the next one could not observe.
//!
//! [`STAGES`] decides what is done next. Waiting, taking slots, following rollouts and soaking are the same for every run.
//! How its objects are checked, written and undone is up to its writer. Each function of either sort gives a request, or
//! None after it has found something out.

mod active;
mod answers;
mod diagnosis;
mod following;
mod halting;
mod listing;
mod local;
mod merging;
mod objects;
mod request;
pub mod rollback;
pub mod rollout;
pub mod soak;
mod soaking;
mod starting;
mod supervision;
mod waiting;
mod watching;
mod workload;
mod writer;

use std::sync::Arc;

use active::{ActiveRun, Context};
pub use listing::Listing;
pub use local::LocalRun;
pub use request::{Purpose, Request, TargetRead};
use serde_json::Value;
pub use watching::may_go_by_watch;
pub use workload::label_selector;
use writer::Writer;
pub use writer::is_announced_write;

use crate::{
    api::{MaintenanceRun, Target, pacing::Wait},
    api_error::{ApiError, ErrorKind},
    index::Index,
    lifecycle::active::Attempt,
    machine::{Reason, STAGES, Stage},
    queue::{run_status, schedule::observation::RunObservation},
    release::PayloadSecrets,
    time::Time,
};

pub struct Lifecycle {
    active: ActiveRun,
    writer: Writer,
}

impl Lifecycle {
    /// `is_trusted` says that the run has our signature, and that this installation may impersonate.
    pub fn new(run: MaintenanceRun, is_trusted: bool, is_due: bool, now: Time) -> Self {
        Self { writer: Writer::of(&run.spec.kind), active: ActiveRun::new(run, is_trusted, is_due, now) }
    }

    pub fn run(&self) -> &MaintenanceRun {
        &self.active.run
    }

    /// The object with this index in a request.
    pub fn target(&self, at: usize) -> &Target {
        self.active.target(at)
    }

    /// The next request. `index` must have taken in the answer to the last status update.
    pub fn next(&mut self, index: &Index, now: Time) -> Request {
        let Self { active, writer } = self;
        loop {
            if let Some(result) = active.result.take() {
                active.objects = objects::Objects::default();
                active.listed.clear();
                if let Writer::Payload(writer) = writer {
                    writer.forget_scans();
                }
                return Request::Done(result);
            }
            // If somebody else has written the run, the scheduler is about to decide again.
            let entry = index.runs.get(active.run.uid()).filter(|entry| entry.run.version() == active.run.version());
            let Some(entry) = entry.filter(|entry| entry.is_unfinished()) else { return Request::Done(Ok(None)) };
            active.is_deleted = entry.deleted_at.is_some();
            let context = &Context { index, entry, observed: RunObservation::of(index, entry, now), now };
            let request = match STAGES.decide(&active.run.stage_facts(&active.status)).state {
                _ if let (Some(at), Writer::Payload(writer)) = (active.spent_hook(), &mut *writer) => {
                    writer.remove_hook(active, at, context)
                }
                _ if let (Some(at), Writer::Payload(writer)) = (active.suspended_job(), &mut *writer) => {
                    writer.resume_job(active, at, context)
                }
                Stage::Finishing => active.finish(context, |active| writer.clean_up(active, context)),
                Stage::Waiting => active.wait(context, |active| writer.check(active, context)),
                Stage::Starting => writer.start(active, context),
                _ if active.run.is_abandoned() => {
                    active.end(Reason::Abandoned, run_status::abandoned_message(&active.run))
                }
                stage @ (Stage::HooksBefore | Stage::Writing | Stage::HooksAfter | Stage::Pruning) => {
                    writer.write(active, stage, context)
                }
                Stage::RollingOut | Stage::Soaking if let Some(why) = active.overtaken(context) => {
                    active.end(Reason::LaterChange, why)
                }
                Stage::RollingOut => active.follow_rollouts(context),
                Stage::Soaking => active.soak(context),
                Stage::Undoing => writer.undo(active, context),
                Stage::RollingBack => active.follow_rollback(context),
            };
            if let Some(request) = request {
                return request;
            }
        }
    }

    pub fn on_read(&mut self, at: usize, read: TargetRead) {
        self.writer.forget_plan();
        self.active.on_read(at, read);
    }

    /// Answers the first [`Request::Read`] of a single run that is not due with an older copy. That serves for
    /// writes, which carry its resourceVersion. Before the run is ended, the target is asked for again.
    pub fn on_remembered(&mut self, copy: TargetRead) {
        self.on_read(0, copy);
        self.active.objects.is_remembered = true;
    }

    /// `answer` is the object as the write left it.
    pub fn on_write(&mut self, at: usize, purpose: Purpose, answer: Result<Value, ApiError>) {
        if purpose != Purpose::DryRun {
            self.writer.forget_plan();
        }
        self.active.on_write(at, purpose, answer);
    }

    pub fn on_payload(&mut self, answer: Result<Option<PayloadSecrets>, ApiError>) {
        if let Writer::Payload(writer) = &mut self.writer {
            writer.on_payload(&mut self.active, answer);
        }
    }

    pub fn on_list(&mut self, listing: Listing, answer: Result<Value, ApiError>) {
        self.active.listed.push((listing, answer.map(Arc::new)));
    }

    /// A payload that its author may no longer delete goes with the run, which owns it.
    pub fn on_payload_settled(&mut self, answer: Result<(), ApiError>) {
        self.active.result =
            answer.err().filter(|error| !error.is_refusal() && error.kind != ErrorKind::WebhookFailed).map(Err);
    }

    /// `answer` is the account's UID, if there is such an account.
    pub fn on_service_account(&mut self, answer: Result<Option<String>, ApiError>) {
        self.active.account_uid = self.active.or_stop(answer);
    }

    pub fn on_run(&mut self, answer: Result<Option<MaintenanceRun>, ApiError>) {
        self.active.read_run = self.active.or_stop(answer).map(|found| found.map(Box::new));
    }

    pub fn on_recorded(&mut self, answer: Result<(), ApiError>) {
        self.active.or_stop(answer);
    }

    /// `answer` is the run as it is stored now.
    pub fn on_status(&mut self, answer: Result<MaintenanceRun, ApiError>) {
        if let Some(run) = self.active.or_stop(answer) {
            // A CRD from before a field drops it, and storing it again would not help.
            self.active.run = MaintenanceRun { status: Some(self.active.status.clone()), ..run };
        }
    }

    /// `answer` is what kept the run out of a window, if anything did.
    pub fn on_slots(&mut self, answer: Result<Option<Wait>, ApiError>) {
        self.active.attempt = match (std::mem::take(&mut self.active.attempt), answer) {
            (Attempt::TakingSlots(windows), Ok(None)) => Attempt::HasSlots(windows),
            (_, answer) => Attempt::NoSlots(answer.err()),
        };
    }
}
