//! A run that waits: whether it is over, and whether its author can still be impersonated.

use super::{active::Context, request::Request};
use crate::{
    api::{Conflict, Preview, Successor},
    api_error::ApiError,
    index::naming::supersedes,
    lifecycle::active::ActiveRun,
    machine::Reason,
    queue::{
        run_status::{note_failure, superseded_message, waiting_message},
        schedule::{
            announcements::needs_preview, missed::missed_opening, observation::builds_on_unwritten,
            readiness::SUCCESSOR_COMES_WITHIN,
        },
    },
    text::{printable, shorten},
    time::Time,
};

const MOST_CONFLICTS: usize = 20;

impl ActiveRun {
    pub(super) fn wait(
        &mut self,
        context: &Context,
        check: impl FnOnce(&mut Self) -> Option<Request>,
    ) -> Option<Request> {
        let Context { index, entry, observed, .. } = context;
        if let Some((reason, message)) = observed.ending(index, entry) {
            return self.end(reason, message);
        }
        if let Some(missed) = missed_opening(index, &self.run, &observed.windows, context.now) {
            self.status.missed = Some(missed);
            return self.save();
        }
        if let Some(awaited) = observed.news_of_links(&self.run) {
            self.status.after.clone_from(awaited);
            return self.save();
        }
        if let Some(successor) = self.status.successor.clone() {
            return self.await_successor(successor, context.now);
        }
        let can_be_tried = self.is_due || !builds_on_unwritten(index, entry, context.now);
        if observed.facts.blocked
            || index.replay_blocker.is_some()
            || (observed.windows.is_empty() && !self.run.starts_at_once())
            || !can_be_tried
        {
            return self.keep_waiting();
        }
        if !self.is_due && !self.is_preview && needs_preview(&self.run, &observed.windows, context.now) {
            self.is_preview = true;
            self.status.preview = Some(Preview { at: context.now, problem: String::new() });
        }
        if let Some((namespace, name)) = self.run.spec.author.service_account().filter(|_| self.is_trusted) {
            // Impersonation works for a service account that is gone, as long as its bindings are still there.
            let wanted = &self.run.spec.author.uid;
            match &self.account_uid {
                None => return Some(Request::ReadServiceAccount { namespace, name }),
                Some(Some(uid)) if wanted.is_empty() || uid == wanted => {}
                Some(_) => return self.refuse(&format!("the service account {namespace}/{name} has been deleted")),
            }
        }
        check(self)
    }

    /// The replica that announced a successor may have died before it made it.
    fn await_successor(&mut self, announced: Successor, now: Time) -> Option<Request> {
        if now >= announced.at + SUCCESSOR_COMES_WITHIN {
            let Some(found) = self.read_run.take() else { return Some(Request::ReadRun(announced.run)) };
            if let Some(newer) = found.filter(|newer| supersedes(newer, &self.run)) {
                return self.end(Reason::LaterChange, superseded_message(&newer));
            }
            self.status.successor = None;
        }
        self.keep_waiting()
    }

    /// Stops, with the status of a run that waits. The cause of a failure stays in view.
    pub(super) fn keep_waiting(&mut self) -> Option<Request> {
        if self.status.failures == 0 {
            self.status.message = waiting_message(&self.run);
        }
        self.save_and_stop(Ok(None))
    }

    pub(super) fn note_dry_run_passed(&mut self) {
        self.status.rehearsed = self.run.metadata.generation;
        self.status.failures = 0;
        self.status.retry_at = None;
    }

    /// Stops after a failure that may pass.
    pub(super) fn retry_later(&mut self, error: ApiError, now: Time) -> Option<Request> {
        note_failure(&mut self.status, &error, now);
        self.save_and_stop(Err(error))
    }

    /// What is refused hours ahead may well be mended by the opening, so a preview only takes note.
    pub(super) fn refuse(&mut self, why: &str) -> Option<Request> {
        if let Some(preview) = self.status.preview.as_mut().filter(|_| self.is_preview) {
            preview.problem = shorten(&printable(why), 300);
            return self.keep_waiting();
        }
        self.end_unwritten(Reason::Refused, why)
    }

    pub(super) fn end_in_conflict(&mut self, mut conflicts: Vec<Conflict>) -> Option<Request> {
        conflicts.truncate(MOST_CONFLICTS);
        let why = format!("{} has been changed since the run was queued", first_fields(&conflicts));
        self.status.conflicts = conflicts;
        self.end_unwritten(Reason::FieldChanged, &why)
    }

    pub(super) fn end_unwritten(&mut self, reason: Reason, why: &str) -> Option<Request> {
        let lead = if self.run.spec.kind.is_release() || self.run.spec.kind.is_held_sync() {
            "nothing was applied"
        } else {
            "not applied"
        };
        self.end(reason, format!("{lead}: {why}"))
    }
}

pub(super) fn first_fields(conflicts: &[Conflict]) -> String {
    conflicts.iter().take(3).map(|conflict| conflict.field.as_str()).collect::<Vec<_>>().join(", ")
}
