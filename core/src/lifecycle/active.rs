//! A run that is being worked on: what every stage and every writer shares.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    objects::{Objects, forged},
    request::Request,
};
use crate::{
    api::{ChangedObject, MaintenanceRun, ReleaseStatus, RunKind, RunStatus, Target},
    api_error::ApiError,
    index::{Entry, Index},
    lifecycle::Listing,
    machine::Reason,
    policy::Policy,
    queue::{run_status, schedule::observation::RunObservation},
    time::Time,
};

pub(super) struct ActiveRun {
    /// As it is stored.
    pub run: MaintenanceRun,
    /// Its status with what has been found out since, until [`Self::save`] stores that.
    pub status: RunStatus,
    /// Whether anything may be done as the run's author.
    pub is_trusted: bool,
    /// Whether the scheduler has given the run its turn.
    pub is_due: bool,
    /// Whether it is tried again for the announcement of an opening.
    pub is_preview: bool,
    pub is_deleted: bool,
    /// Whether the plugin applies it, so that it has no window's limits and is stored nowhere.
    pub is_local: bool,
    pub began_at: Time,
    pub objects: Objects,
    pub listed: Vec<(Listing, Result<Arc<Value>, ApiError>)>,
    pub account_uid: Option<Option<String>>,
    pub read_run: Option<Option<Box<MaintenanceRun>>>,
    pub attempt: Attempt,
    pub has_cleaned_up: bool,
    pub has_halted: bool,
    /// The StatefulSets whose pods this lifecycle has seen to.
    pub unstuck: BTreeSet<usize>,
    /// Set once nothing is left to do after the request in hand.
    pub result: Option<Result<Option<TimeDelta>, ApiError>>,
}

/// How far this lifecycle's own attempt has come.
#[derive(Default)]
pub(super) enum Attempt {
    #[default]
    None,
    Recorded,
    TakingSlots(Vec<Arc<Policy>>),
    HasSlots(Vec<Arc<Policy>>),
    NoSlots(Option<ApiError>),
}

/// What a decision may look at, besides what the lifecycle has found out.
pub(super) struct Context<'a> {
    pub index: &'a Index,
    pub entry: &'a Entry,
    pub observed: RunObservation,
    pub now: Time,
}

impl ActiveRun {
    pub fn new(run: MaintenanceRun, is_trusted: bool, is_due: bool, now: Time) -> Self {
        Self {
            status: run.progress().clone(),
            run,
            is_trusted,
            is_due,
            is_preview: false,
            is_deleted: false,
            is_local: false,
            began_at: now,
            objects: Objects::default(),
            listed: Vec::new(),
            account_uid: None,
            read_run: None,
            attempt: Attempt::None,
            has_cleaned_up: false,
            has_halted: false,
            unstuck: BTreeSet::new(),
            result: None,
        }
    }

    /// Whether somebody waits at a terminal. Then objects of one rank are written together, and not counted meanwhile.
    pub fn is_in_a_hurry(&self) -> bool {
        self.is_local || self.run.starts_at_once()
    }

    /// The answer to `listing`, or else the request for it.
    pub fn page(&self, listing: &Listing) -> Result<Result<Arc<Value>, ApiError>, Request> {
        let known = self.listed.iter().find(|(asked, _)| asked == listing).map(|(_, answer)| answer.clone());
        known.or((!self.is_trusted).then(|| Err(forged()))).ok_or_else(|| Request::List(Box::new(listing.clone())))
    }

    pub fn progress(&mut self) -> &mut ReleaseStatus {
        self.status.release.get_or_insert_default()
    }

    pub fn record_of(&mut self, at: usize) -> Option<&mut ChangedObject> {
        self.progress().changed.iter_mut().find(|record| record.object as usize == at)
    }

    /// The object with this index in a request.
    pub fn target(&self, at: usize) -> &Target {
        let object = self.run.spec.kind.release().and_then(|release| release.objects.get(at));
        let followed = || self.tool_objects().get(at).map(|object| &object.target);
        object.map(|object| &object.target).or_else(followed).unwrap_or(&self.run.spec.target)
    }

    pub fn or_stop<T>(&mut self, answer: Result<T, ApiError>) -> Option<T> {
        answer.map_err(|error| self.result = Some(Err(error))).ok()
    }

    /// Stores the status, unless it is stored already.
    pub fn save(&mut self) -> Option<Request> {
        let changed = run_status::changed(&self.run, |status| status.clone_from(&self.status))?;
        self.status.clone_from(&changed);
        Some(Request::UpdateStatus(Box::new(changed)))
    }

    /// Stores the status, and does no more.
    pub fn save_and_stop(&mut self, result: Result<Option<TimeDelta>, ApiError>) -> Option<Request> {
        self.result = Some(result);
        self.save()
    }

    /// Decides how the run ends.
    pub fn end(&mut self, reason: Reason, message: impl Into<String>) -> Option<Request> {
        self.status.reason = Some(reason);
        self.status.message = message.into();
        None
    }

    /// Ends the run: `clean_up` takes its marks or its payload away, and then its outcome is recorded, which frees its
    /// slots.
    ///
    /// The next leader could not tell from what is left why the run ended. So the reason is stored first, by a
    /// compare-and-swap, which also keeps a leader with an outdated copy from cleaning up after a run that goes on.
    pub fn finish(
        &mut self,
        context: &Context,
        clean_up: impl FnOnce(&mut Self) -> Option<Request>,
    ) -> Option<Request> {
        let reason = *self.status.reason.get_or_insert(Reason::RolledOut);
        let has_written =
            matches!(self.run.spec.kind, RunKind::Change | RunKind::Release(_)) || self.status.rollback.is_some();
        if self.is_trusted && !self.is_local && has_written && !self.has_cleaned_up {
            return clean_up(self);
        }
        if let Some(request) = self.halt(reason, context) {
            return Some(request);
        }
        let message = std::mem::take(&mut self.status.message);
        self.status.finish(reason.outcome(), message, context.now);
        self.save_and_stop(Ok(None))
    }
}
