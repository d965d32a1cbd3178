//! [`Lifecycle`] for a run of one object. Each action and method is that of the same name there.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

pub use crate::queue::lifecycle::{Purpose, TargetRead};
use crate::{
    api_error::{ApiError, ErrorKind},
    change::Write,
    policy::Policy,
    queue::{
        index::Index,
        lifecycle::{Call, Lifecycle, Request},
        slots::Claim,
    },
    resources::{MaintenanceRun, RunStatus, pacing::Wait},
    time::Time,
};

#[derive(Debug)]
pub enum Action {
    ReadTarget,
    WriteTarget(Purpose, Write),
    ReadServiceAccount { namespace: String, name: String },
    ReadRun(String),
    UpdateStatus(Box<RunStatus>),
    TakeSlots(Vec<Arc<Policy>>, Claim),
    UnmarkReplicaSets(Value),
    Done(Result<Option<TimeDelta>, ApiError>),
}

pub struct Reconciler(Lifecycle);

/// Methods that only hand their answer on.
macro_rules! answers {
    ($($name:ident($answer:ty);)*) => {
        $(pub fn $name(&mut self, answer: Result<$answer, ApiError>) {
            self.0.$name(answer);
        })*
    };
}
pub(super) use answers;

impl Reconciler {
    pub fn new(run: MaintenanceRun, is_trusted: bool, is_due: bool, now: Time) -> Self {
        Self(Lifecycle::new(run, is_trusted, is_due, now))
    }

    pub fn run(&self) -> &MaintenanceRun {
        self.0.run()
    }

    pub fn next(&mut self, index: &Index, now: Time) -> Action {
        match self.0.next(index, now) {
            Request::Read(_) => Action::ReadTarget,
            Request::Write(ref all) if let [(_, purpose, Call::Write(write))] = &all[..] => {
                Action::WriteTarget(*purpose, write.clone())
            }
            Request::ReadServiceAccount { namespace, name } => Action::ReadServiceAccount { namespace, name },
            Request::ReadRun(name) => Action::ReadRun(name),
            Request::UpdateStatus(status) => Action::UpdateStatus(status),
            Request::TakeSlots(windows, claim) => Action::TakeSlots(windows, claim),
            Request::UnmarkReplicaSets(deployment) => Action::UnmarkReplicaSets(deployment),
            Request::Done(result) => Action::Done(result),
            _ => Action::Done(Err(ApiError::new(ErrorKind::Refused, "this run is a release"))),
        }
    }

    pub fn on_target(&mut self, read: TargetRead) {
        self.0.on_read(0, read);
    }

    pub fn on_remembered_target(&mut self, copy: TargetRead) {
        self.0.on_remembered(copy);
    }

    pub fn on_write(&mut self, purpose: Purpose, answer: Result<Value, ApiError>) {
        self.0.on_write(0, purpose, answer);
    }

    answers! {
        on_service_account(Option<String>);
        on_run(Option<MaintenanceRun>);
        on_status(MaintenanceRun);
        on_slots(Option<Wait>);
    }
}
