//! The end of a run: its marks or its payload go, and then its outcome is recorded, which frees its slots.
//!
//! The next leader could not tell from what is left why the run ended. So the reason is stored first, by a
//! compare-and-swap, which also keeps a leader with an outdated copy from cleaning up after a run that goes on.

use serde_json::Value;

use super::{
    Context, Lifecycle, Purpose, Request, TargetRead,
    objects::{read_target, write_target},
};
use crate::{
    api::Mode,
    api_error::{ApiError, ErrorKind},
    change::{is_marked, unmark_among},
    machine::Reason,
};

impl Lifecycle {
    /// A payload that its author may no longer delete goes with the run, which owns it.
    pub fn on_payload_deleted(&mut self, answer: Result<(), ApiError>) {
        self.result =
            answer.err().filter(|error| !error.is_refusal() && error.kind != ErrorKind::WebhookFailed).map(Err);
    }

    pub(super) fn finish(&mut self, context: &Context) -> Option<Request> {
        let reason = Reason::parse(&self.status.reason).unwrap_or(Reason::RolledOut);
        self.status.reason = reason.word().into();
        let has_written = self.run.spec.mode == Mode::Replay || self.status.rollback.is_some();
        if self.is_trusted && !self.is_at_once && has_written && !self.has_cleaned_up {
            return if self.run.spec.release.is_some() { self.delete_payload() } else { self.unmark(context) };
        }
        let message = std::mem::take(&mut self.status.message);
        self.status.finish(reason.outcome(), message, context.now);
        self.save_and_stop(Ok(None))
    }

    fn delete_payload(&mut self) -> Option<Request> {
        self.save().or_else(|| {
            self.has_cleaned_up = true;
            Some(Request::DeletePayload)
        })
    }

    fn unmark(&mut self, context: &Context) -> Option<Request> {
        let facts = self.run.facts();
        let (live, shape) = match self.object(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(_) => {
                self.has_cleaned_up = true;
                return None;
            }
        };
        // This copy of the run is older than its write. The receipt must stay until the run tells of that.
        if self.has_receipt(&live, &shape) && !facts.writing && !facts.written {
            return self.record_write(&live, &shape, context.now);
        }
        let others: Vec<_> = context.index.runs.siblings(context.entry).map(|other| &other.run).collect();
        let write = unmark_among(&self.run, &live, &others);
        if let Some(write) = write.filter(|_| self.objects.written(0, Purpose::Unmark).is_none()) {
            // How a written run ends can be seen on its target with or without the marks, which saves a request.
            let saved = if facts.written { None } else { self.save() };
            return saved.or_else(|| write_target(Purpose::Unmark, write));
        }
        self.has_cleaned_up = true;
        // The Deployment controller copies annotations into ReplicaSets, and `rollout undo` copies them back.
        let target = &self.run.spec.target;
        let is_deployment = target.group == "apps" && target.resource == "deployments";
        (is_deployment && !is_marked(&live)).then(|| Request::UnmarkReplicaSets(Value::clone(&live)))
    }
}
