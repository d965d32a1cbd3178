//! What a lifecycle knows of its run's objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::{
    request::{Purpose, Request, TargetRead},
    workload::Workload,
};
use crate::{
    api::Revision,
    api_error::{ApiError, ErrorKind},
    change::{Call, Write},
    lifecycle::{rollout::Progress, soak, soak::Pods},
    queue::run_status::FORGED,
};

type Answer = Result<Arc<Value>, ApiError>;

#[derive(Default)]
pub(super) struct Objects {
    pub known: BTreeMap<usize, Object>,
    /// Whether a single target is known only by a copy from before this lifecycle began.
    pub is_remembered: bool,
    /// Every object before this one has been dealt with, and so have those in `settled`.
    pub cursor: usize,
    pub settled: BTreeSet<usize>,
    /// What the followed objects that have been read so far have shown.
    pub looks: BTreeMap<usize, Look>,
}

#[derive(Default)]
pub(super) struct Object {
    pub read: Option<TargetRead>,
    /// The object as each write has left it.
    pub writes: Vec<(Purpose, Answer)>,
    pub conflicts: u32,
}

/// What one object of a release needs next.
pub(super) enum Need {
    Read,
    Write(Purpose, Write),
    Call(Purpose, Call),
    Nothing,
}

impl Objects {
    /// Forgets everything, for another pass that begins at `cursor`.
    pub fn rewind(&mut self, cursor: usize) {
        *self = Self { cursor, ..Self::default() };
    }

    pub fn written(&self, at: usize, purpose: Purpose) -> Option<Answer> {
        let writes = &self.known.get(&at)?.writes;
        writes.iter().find(|(own, _)| *own == purpose).map(|(_, answer)| answer.clone())
    }

    pub fn forget(&mut self, at: usize) {
        self.known.remove(&at);
    }

    pub fn forget_writes(&mut self, at: usize) {
        self.known.entry(at).or_default().writes.clear();
    }

    /// Whether a write has found the object changed.
    pub fn has_moved(&self, at: usize) -> bool {
        self.known.get(&at).is_some_and(|object| object.conflicts > 0)
    }
}

pub(super) fn forged() -> ApiError {
    ApiError::new(ErrorKind::Refused, FORGED)
}

/// The request for a single run's target.
pub(super) fn read_target() -> Option<Request> {
    Some(Request::Read(vec![0]))
}

pub(super) fn write_target(purpose: Purpose, write: Write) -> Option<Request> {
    Some(Request::Write(vec![(0, purpose, Call::Write(write))]))
}

impl Need {
    /// The request for one object by itself.
    pub fn request(self, at: usize) -> Option<Request> {
        match self {
            Self::Read => Some(Request::Read(vec![at])),
            Self::Write(purpose, write) => Some(Request::Write(vec![(at, purpose, Call::Write(write))])),
            Self::Call(purpose, call) => Some(Request::Write(vec![(at, purpose, call)])),
            Self::Nothing => None,
        }
    }
}

/// What one followed object has shown.
pub(super) enum Look {
    Rollout {
        progress: Progress,
        before: Revision,
        workload: Option<Box<Workload>>,
        /// The object, if it is a StatefulSet that is being rolled back.
        set: Option<Value>,
    },
    Soak(Pods, Option<soak::Outage>, Option<Box<Workload>>),
    Unreadable(ApiError),
    Gone,
    Skipped,
}
