//! What a lifecycle asks its driver to do.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use crate::{
    api::{MaintenanceRecord, MaintenanceRun, RunStatus},
    api_error::ApiError,
    change::{Call, Shape},
    lifecycle::Listing,
    policy::Policy,
    queue::schedule::slots::Claim,
};

/// One request or one batch, and the method that takes its answer. Objects go by their index in
/// `Lifecycle::target`. They and the payload are read and written as the run's author.
#[derive(Debug)]
pub enum Request {
    /// In any order. `Lifecycle::on_read` for each. What is left unanswered is asked for again.
    Read(Vec<usize>),
    /// In any order. `Lifecycle::on_write` for each.
    Write(Vec<(usize, Purpose, Call)>),
    /// `Lifecycle::on_list`.
    List(Box<Listing>),
    /// Takes our annotations off the ReplicaSets of this Deployment. It needs no answer.
    UnmarkReplicaSets(Value),
    /// Deletes the `rollback::stuck_pods` of this StatefulSet, which has this index. It needs no answer.
    DeleteStuckPods(usize, Value),
    /// With its annexes. `Lifecycle::on_payload`.
    ReadPayload,
    /// Makes the run the payload's owner, so that the payload cannot outlast it; or else takes that back, so that a
    /// release whose run is deleted can be finished. It needs no answer.
    OwnPayload(bool),
    /// `Lifecycle::on_payload_settled`.
    DeletePayload,
    /// Makes the run the payload's owner, and deletes the payload of the run of this name. `Lifecycle::on_payload_settled`.
    KeepPayload { instead_of: Option<String> },
    /// `Lifecycle::on_service_account`.
    ReadServiceAccount { namespace: String, name: String },
    /// A run in the same namespace, from the API server. `Lifecycle::on_run`.
    ReadRun(String),
    /// A compare-and-swap on the version in `Lifecycle::run`. `Lifecycle::on_status`.
    UpdateStatus(Box<RunStatus>),
    /// Signs and stores the run with other steps. That is the last request.
    UpdateSpec(Box<MaintenanceRun>),
    /// Stores these records, and puts them into the index. `Lifecycle::on_recorded`.
    Record(Vec<MaintenanceRecord>),
    /// In each of these windows, with `slots::take`. Then the index takes in the halts that the claim names.
    /// `Lifecycle::on_slots`.
    TakeSlots(Vec<Arc<Policy>>, Claim),
    /// Gives the time after which to look again, if the run must be looked at even when nothing changes.
    Done(Result<Option<TimeDelta>, ApiError>),
}

/// What a write to an object is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Mark,
    DryRun,
    Replay,
    /// Gives the written fields the owners that the author's own requests would have.
    RestoreOwners,
    /// Applies the manifest of a workload that a hook has scaled to zero.
    ScaleBack,
    /// Starts a Job that was created suspended.
    Resume,
    /// Deletes a hook.
    Remove,
    /// Keeps an earlier write from landing.
    Fence,
    Rollback,
    Unmark,
    /// Asks Argo CD or Flux to look at its object again.
    Wake,
}

/// Whatever has an object's name, as last seen.
#[derive(Clone)]
pub enum TargetRead {
    Found(Arc<Value>, Arc<Shape>),
    Gone,
    Failed(ApiError),
}
