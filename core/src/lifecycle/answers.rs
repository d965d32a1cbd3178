//! How a run takes in what has been read of its objects and written to them.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    api_error::{ApiError, ErrorKind},
    lifecycle::{Purpose, TargetRead, active::ActiveRun, objects::forged},
};

/// How often the writes to one object are worked out again because it has just changed.
const MOST_CONFLICTS: u32 = 8;

impl ActiveRun {
    pub fn on_read(&mut self, at: usize, read: TargetRead) {
        self.objects.known.entry(at).or_default().read = Some(read);
        self.objects.is_remembered = false;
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
}
