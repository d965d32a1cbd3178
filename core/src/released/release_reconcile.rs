//! [`Lifecycle`] for the run of a release. Each action and method is that of the same name there.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::reconcile::answers;
use crate::{
    api_error::{ApiError, ErrorKind},
    change::{Shape, Write},
    policy::Policy,
    queue::{
        index::Index,
        lifecycle::{Call, Lifecycle, Purpose, Request, TargetRead},
        payload::PayloadSecrets,
        slots::Claim,
    },
    resources::{MaintenanceRun, ReleaseObject, RunStatus, pacing::Wait},
    time::Time,
};

#[derive(Debug)]
pub enum Action {
    ReadPayload,
    AdoptPayload,
    DeletePayload,
    ReadServiceAccount { namespace: String, name: String },
    Read(Vec<usize>),
    DryRun(Vec<(usize, Write)>),
    Write(usize, Write),
    UpdateStatus(Box<RunStatus>),
    TakeSlots(Vec<Arc<Policy>>, Claim),
    Done(Result<Option<TimeDelta>, ApiError>),
}

/// An object as last seen.
#[derive(Clone, Default)]
pub struct Live {
    pub object: Option<Arc<Value>>,
    pub shape: Arc<Shape>,
}

/// With what the write in hand is for, and whether the lifecycle has been told the time.
pub struct ReleaseReconciler(Lifecycle, Purpose, bool);

impl ReleaseReconciler {
    pub fn new(run: MaintenanceRun, is_trusted: bool, is_due: bool) -> Self {
        Self(Lifecycle::new(run, is_trusted, is_due, Time::default()), Purpose::Replay, false)
    }

    pub fn run(&self) -> &MaintenanceRun {
        self.0.run()
    }

    pub fn objects(&self) -> &[ReleaseObject] {
        self.run().release_objects()
    }

    pub fn next(&mut self, index: &Index, now: Time) -> Action {
        if !std::mem::replace(&mut self.2, true) {
            self.0.began_at = now;
        }
        match self.0.next(index, now) {
            Request::ReadPayload => Action::ReadPayload,
            Request::AdoptPayload => Action::AdoptPayload,
            Request::DeletePayload => Action::DeletePayload,
            Request::ReadServiceAccount { namespace, name } => Action::ReadServiceAccount { namespace, name },
            Request::Read(objects) => Action::Read(objects),
            Request::Write(ref all) if let Some(mut writes) = all.iter().map(plain).collect::<Option<Vec<_>>>() => {
                self.1 = all[0].1;
                if self.1 == Purpose::DryRun {
                    return Action::DryRun(writes);
                }
                let (object, write) = writes.swap_remove(0);
                Action::Write(object, write)
            }
            Request::UpdateStatus(status) => Action::UpdateStatus(status),
            Request::TakeSlots(windows, claim) => Action::TakeSlots(windows, claim),
            Request::Done(result) => Action::Done(result),
            _ => Action::Done(Err(ApiError::new(ErrorKind::Refused, "this run takes queue::lifecycle"))),
        }
    }

    pub fn on_read(&mut self, object: usize, answer: Result<Live, ApiError>) {
        let read = |live: Live| live.object.map_or(TargetRead::Gone, |found| TargetRead::Found(found, live.shape));
        self.0.on_read(object, answer.map_or_else(TargetRead::Failed, read));
    }

    pub fn on_dry_run(&mut self, object: usize, answer: Result<Value, ApiError>) {
        self.0.on_write(object, Purpose::DryRun, answer);
    }

    pub fn on_write(&mut self, object: usize, answer: Result<Value, ApiError>) {
        self.0.on_write(object, self.1, answer);
    }

    answers! {
        on_payload(Option<PayloadSecrets>);
        on_payload_deleted(());
        on_service_account(Option<String>);
        on_status(MaintenanceRun);
        on_slots(Option<Wait>);
    }
}

fn plain((object, _, call): &(usize, Purpose, Call)) -> Option<(usize, Write)> {
    if let Call::Write(write) = call { Some((*object, write.clone())) } else { None }
}
