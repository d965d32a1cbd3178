//! The writes of a release that has begun, one object after the other, whatever the windows say by now.
//!
//! The status counts the written objects only now and then. Past that count an object's content tells whether it is
//! written, and the resourceVersion in each write keeps two leaders from both making it.
//!
//! What lives in a new namespace or is of a new kind could not be tried before the start. It is tried as soon as
//! those exist, while nothing that a pod reads has changed.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    Action, Context, PayloadRead, ReleaseReconciler,
    checking::{about, changed_since},
    following::{Verdict, lateness},
};
use crate::{
    api_error::ApiError,
    change::Write,
    queue::release::{Item, Plan},
};

/// The count in the status is brought up to date after this many objects.
const RECORD_EVERY: usize = 25;
/// A right, a namespace or a kind that the release has just made takes the API server a moment to know. So a refusal
/// is believed only when it has come this often.
const MOST_REFUSALS: u32 = 5;
const PAUSE: TimeDelta = TimeDelta::milliseconds(500);

/// The object that is being written.
#[derive(Default)]
pub(super) struct Cursor {
    at: usize,
    stage: Stage,
    failure: Option<ApiError>,
    /// Whether it has been read since its turn came.
    is_fresh: bool,
    /// Whether the objects that needed new namespaces and CRDs have been sent as dry runs.
    has_tried_dependents: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Content,
    /// The content is being sent, in a way that leaves the owners of its fields wrong, or not.
    Sending {
        needs_owners: bool,
    },
    Owners,
    Done,
}

impl ReleaseReconciler {
    /// `answer` is the object as the write left it.
    pub fn on_write(&mut self, object: usize, answer: Result<Value, ApiError>) {
        if self.run.progress().rollback.is_some() {
            return self.on_reverse_write(object, answer);
        }
        match answer {
            Ok(written) => {
                let needs_owners = self.cursor.stage == Stage::Sending { needs_owners: true };
                self.cursor.stage = if needs_owners { Stage::Owners } else { Stage::Done };
                if let Some(Ok(live)) = self.live.get_mut(&object) {
                    live.object = Some(Arc::new(written));
                }
            }
            Err(error) if self.reads_again(object, &error) => {}
            Err(error) => self.cursor.failure = Some(error),
        }
    }

    pub(super) fn recorded_as_written(&self) -> usize {
        self.run.progress().release.as_ref().map_or(0, |progress| progress.written as usize)
    }

    pub(super) fn write_next(&mut self, context: &Context) -> Option<Action> {
        let recorded = self.recorded_as_written();
        if self.cursor.stage == Stage::Done || self.cursor.at < recorded {
            self.cursor = Cursor { at: recorded.max(self.cursor.at + 1), ..Cursor::default() };
        }
        let (at, count) = (self.cursor.at, self.objects().len());
        if at >= count || at >= recorded + RECORD_EVERY {
            self.live.retain(|object, _| *object >= at);
            return self.update(|status| {
                status.release.get_or_insert_default().written = at as u32;
                status.failures = 0;
                status.message = format!("{at} of {count} objects are written");
            });
        }
        let payload = match self.payload.clone() {
            None => return Some(Action::ReadPayload),
            Some(PayloadRead::Found(payload)) => payload,
            Some(PayloadRead::Missing) => return self.stop_short("its payload has been deleted"),
            Some(PayloadRead::Unusable(why)) => return self.stop_short(&why),
            Some(PayloadRead::Failed(error)) => return self.try_again(error, context),
        };
        let Some(item) = payload.items.get(at) else { return self.stop_short("its payload is too short") };
        if let Some(error) = self.cursor.failure.take() {
            return self.try_again(about(item, &error), context);
        }
        if at > 0 && Item::stage(&payload.items[at - 1].target) == 0 && Item::stage(&item.target) > 0 {
            let dependents = payload.dependents();
            if !std::mem::replace(&mut self.cursor.has_tried_dependents, true) && !dependents.is_empty() {
                return Some(Action::DryRun(
                    dependents.iter().map(|at| (*at, payload.items[*at].apply(None))).collect(),
                ));
            }
            let refusal = |at: &usize| Some(about(&payload.items[*at], self.dry_runs.get(at)?.as_ref().err()?));
            if let Some(error) = dependents.iter().find_map(refusal) {
                return self.try_again(error, context);
            }
        }
        self.write_object(item, context)
    }

    fn write_object(&mut self, item: &Item, context: &Context) -> Option<Action> {
        let at = self.cursor.at;
        let live = match self.live.get(&at).cloned() {
            Some(Ok(live)) if self.cursor.is_fresh || live.object.as_deref().is_none_or(Item::is_pinned) => live,
            None | Some(Ok(_)) => {
                self.cursor.is_fresh = true;
                return Some(Action::Read(vec![at]));
            }
            Some(Err(error)) => return self.try_again(about(item, &error), context),
        };
        if self.cursor.stage == Stage::Owners {
            let write = live.object.and_then(|written| item.restore_owners(&written, &live.shape));
            self.cursor.stage = if write.is_some() { Stage::Owners } else { Stage::Done };
            return write.map(|write| Action::Write(at, write));
        }
        match item.plan(live.object.as_deref(), &live.shape) {
            Plan::Write(write) => {
                let needs_owners = item.migrates() || matches!(write, Write::Update { .. });
                self.cursor.stage = Stage::Sending { needs_owners };
                return Some(Action::Write(at, write));
            }
            Plan::Conflicts(conflicts) => return self.stop_short(&changed_since(&conflicts)),
            Plan::Nothing if item.migrates() => self.cursor.stage = Stage::Owners,
            Plan::Nothing | Plan::Exists => self.cursor.stage = Stage::Done,
        }
        None
    }

    fn try_again(&mut self, error: ApiError, context: &Context) -> Option<Action> {
        if error.is_refusal() && self.run.progress().failures + 1 >= MOST_REFUSALS {
            return self.stop_short(&error.message);
        }
        // An outage of the controller or the API server is no reason to leave a release half written.
        if let Some(limit) = lateness(&self.run, context).filter(|_| !error.is_outage()) {
            return self.stop_short(&format!("it was not written within runTimeout ({limit}): {error}"));
        }
        let (at, count) = (self.cursor.at, self.objects().len());
        self.update_and_stop(Ok(Some(PAUSE)), |status| {
            status.release.get_or_insert_default().written = at as u32;
            status.failures += u32::from(error.is_refusal());
            status.message = format!("{at} of {count} objects are written; the next is tried again: {error}");
        })
    }

    /// What follows may depend on the object that cannot be written, so it is left as it is.
    fn stop_short(&mut self, why: &str) -> Option<Action> {
        let (at, count) = (self.cursor.at, self.objects().len());
        self.conclude(Verdict::Failed(format!("stopped after {at} of {count} objects: {why}")));
        self.update(|status| status.release.get_or_insert_default().written = at as u32)
    }
}
