//! What a lifecycle knows of its run's objects, and its way through those of a release.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use serde_json::Value;

use super::{Call, Lifecycle, Purpose, Request, TargetRead, following::Look};
use crate::{
    api_error::{ApiError, ErrorKind},
    change::Write,
    queue::run_status::FORGED,
    release::{Item, Payload, PayloadSecrets, hide_values, qualified_name},
};

/// How often the writes to one object are worked out again because it has just changed.
const MOST_CONFLICTS: u32 = 8;
/// How many objects of a release are read or sent as dry runs at once.
pub(super) const AT_ONCE: usize = 16;

/// A batch ends once its items have this much JSON, since all of them are parsed.
const BYTES_AT_ONCE: usize = 64 << 10;

type Answer = Result<Arc<Value>, ApiError>;

#[derive(Default)]
pub(super) struct Objects {
    known: BTreeMap<usize, Object>,
    /// Whether a single target is known only by a copy from before this lifecycle began.
    pub is_remembered: bool,
    /// Every object before this one has been dealt with, and so have those in `settled`.
    pub cursor: usize,
    settled: BTreeSet<usize>,
    /// What the followed objects that have been read so far have shown.
    pub looks: BTreeMap<usize, Look>,
}

#[derive(Default)]
struct Object {
    read: Option<TargetRead>,
    /// The object as each write has left it.
    writes: Vec<(Purpose, Answer)>,
    conflicts: u32,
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

impl Lifecycle {
    pub fn on_read(&mut self, at: usize, read: TargetRead) {
        self.objects.known.entry(at).or_default().read = Some(read);
        self.objects.is_remembered = false;
        self.plan = None;
    }

    /// Answers the first [`Request::Read`] of a single run that is not due with an older copy. That serves for
    /// writes, which carry its resourceVersion. Before the run is ended, the target is asked for again.
    pub fn on_remembered(&mut self, copy: TargetRead) {
        self.on_read(0, copy);
        self.objects.is_remembered = true;
    }

    /// `answer` is the object as the write left it.
    pub fn on_write(&mut self, at: usize, purpose: Purpose, answer: Result<Value, ApiError>) {
        let is_hook = self.run.release_objects().get(at).is_some_and(|object| object.phase.runs(&object.target));
        let answer = match answer {
            // The API server looks for the name last, so an earlier hook of that name hides no other refusal.
            Err(error) if is_hook && purpose == Purpose::DryRun && error.kind == ErrorKind::Conflict => Ok(Value::Null),
            answer => answer,
        };
        let object = self.objects.known.entry(at).or_default();
        let shape = match &object.read {
            Some(TargetRead::Found(_, shape)) => Some(shape.clone()),
            _ => None,
        };
        let is_stale = |error: &ApiError| error.kind == ErrorKind::Conflict || (error.is_stale() && shape.is_some());
        if answer.as_ref().is_err_and(is_stale) && object.conflicts < MOST_CONFLICTS {
            object.conflicts += 1;
            object.read = None;
            object.writes.retain(|(own, _)| *own != Purpose::DryRun);
            return;
        }
        let answer = answer.map(Arc::new);
        object.writes.push((purpose, answer.clone()));
        if let Some((written, shape)) = answer.ok().zip(shape).filter(|_| purpose != Purpose::DryRun) {
            self.on_read(at, TargetRead::Found(written, shape));
        }
    }

    pub fn on_payload(&mut self, answer: Result<Option<PayloadSecrets>, ApiError>) {
        let refusal = |why: &str| ApiError::new(ErrorKind::Refused, why);
        self.payload = Some(match answer {
            Ok(None) => Err(ApiError::new(ErrorKind::NotFound, "its payload has been deleted, or was never stored")),
            Ok(Some(secrets)) => Payload::of_run(&self.run, &secrets).map(Arc::new).map_err(|why| refusal(&why)),
            Err(error) if error.is_refusal() => Err(refusal(&format!("its payload cannot be read: {error}"))),
            Err(error) => Err(error),
        });
    }

    /// None until it is read.
    pub(super) fn payload(&self) -> Option<Result<Arc<Payload>, ApiError>> {
        if self.is_trusted { self.payload.clone() } else { Some(Err(forged())) }
    }

    /// Whatever has the object's name. None until it is read.
    pub(super) fn namesake(&self, at: usize) -> Option<TargetRead> {
        if self.is_trusted { self.objects.known.get(&at)?.read.clone() } else { Some(TargetRead::Failed(forged())) }
    }

    /// The very object, which is gone if it is being deleted or another has its name. None until it is read.
    pub(super) fn object(&self, at: usize) -> Option<TargetRead> {
        let uid = &self.target(at).uid;
        let is_other = |metadata: &Value| {
            !metadata["deletionTimestamp"].is_null() || (!uid.is_empty() && metadata["uid"] != **uid)
        };
        Some(match self.namesake(at)? {
            TargetRead::Found(live, _) if is_other(&live["metadata"]) => TargetRead::Gone,
            read => read,
        })
    }

    /// Takes the objects in `range` from the cursor on, `width` at a time, until `visit` says that each needs nothing
    /// more. It then forgets them, so that a large release is never in memory whole. None once all are done.
    pub(super) fn each_object<E>(
        &mut self,
        range: Range<usize>,
        width: usize,
        mut visit: impl FnMut(&mut Self, usize) -> Result<Need, E>,
    ) -> Result<Option<Request>, (usize, E)> {
        self.objects.cursor = self.objects.cursor.max(range.start);
        while self.objects.cursor < range.end {
            let (mut reads, mut writes, mut failure) = (Vec::new(), Vec::new(), None);
            let mut bytes = 0;
            for at in self.objects.cursor..range.end {
                if reads.len() + writes.len() == width || failure.is_some() || bytes > BYTES_AT_ONCE {
                    break;
                } else if self.objects.settled.contains(&at) {
                    continue;
                }
                let payload = self.payload.iter().flatten().filter(|_| !self.is_at_once);
                bytes += payload.filter_map(|payload| payload.items.get(at)).map(Item::length).sum::<usize>();
                match visit(self, at) {
                    Ok(Need::Read) => reads.push(at),
                    Ok(Need::Write(purpose, write)) => writes.push((at, purpose, Call::Write(write))),
                    Ok(Need::Call(purpose, call)) => writes.push((at, purpose, call)),
                    Ok(Need::Nothing) => {
                        self.objects.forget(at);
                        self.objects.settled.insert(at);
                    }
                    Err(error) => failure = Some((at, error)),
                }
            }
            while self.objects.settled.remove(&self.objects.cursor) {
                self.objects.cursor += 1;
            }
            if !writes.is_empty() {
                return Ok(Some(Request::Write(writes)));
            } else if !reads.is_empty() {
                return Ok(Some(Request::Read(reads)));
            } else if let Some(failure) = failure {
                return Err(failure);
            }
        }
        Ok(None)
    }
}

fn forged() -> ApiError {
    ApiError::new(ErrorKind::Refused, FORGED)
}

/// The request for a single run's target.
pub(super) fn read_target() -> Option<Request> {
    Some(Request::Read(vec![0]))
}

pub(super) fn write_target(purpose: Purpose, write: Write) -> Option<Request> {
    Some(Request::Write(vec![(0, purpose, Call::Write(write))]))
}

/// `error` with the name of the object, and without its values if it is a Secret.
pub(super) fn about(item: &Item, error: &ApiError) -> ApiError {
    let message = hide_values(&error.message, &item.manifest());
    ApiError::new(error.kind, &format!("{}: {message}", qualified_name(&item.target)))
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
