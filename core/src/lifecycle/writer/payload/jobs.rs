//! A Job runs at most once, although it may be gone by the time that a new leader looks for it.
//!
//! So it is created suspended, and started only once the run's status says that it has been created.

use serde_json::{Value, json};

use crate::{
    api::{ObjectChange, ReleaseStatus},
    api_error::ApiError,
    change::Write,
    lifecycle::{
        Purpose, Request,
        active::{ActiveRun, Context},
        objects::Need,
        writer::PayloadWriter,
    },
    names::RELEASE_MANAGER,
    release::{Item, hooks, qualified_name},
};

impl ActiveRun {
    pub(super) fn creates_suspended(&self, item: &Item) -> bool {
        let is_new_job =
            item.target.runs_to_an_end() && item.target.resource == "jobs" && item.change == ObjectChange::Created;
        is_new_job && item.untried.is_none() && !self.is_local && hooks::starts_by_itself(&item.manifest())
    }

    pub(in crate::lifecycle) fn suspended_job(&self) -> Option<usize> {
        let first = self.status.release.as_ref()?.suspended.first();
        first.filter(|_| self.goes_on()).map(|at| *at as usize)
    }

    /// Whether the release has neither failed nor been abandoned.
    pub(super) fn goes_on(&self) -> bool {
        self.status.reason.is_none() && self.status.rollback.is_none() && !self.run.is_abandoned()
    }
}

impl PayloadWriter {
    pub(in crate::lifecycle) fn resume_job(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        context: &Context,
    ) -> Option<Request> {
        match active.objects.written(at, Purpose::Resume) {
            None => {
                let ReleaseStatus { hook, uids, .. } = active.progress();
                let of_hook = hook.as_ref().filter(|hook| hook.object as usize == at).map(|hook| &hook.uid);
                let mut patch = json!({"spec": {"suspend": false}});
                if let Some(uid) = of_hook.or(uids.get(&at.to_string())) {
                    patch["metadata"] = json!({"uid": uid});
                }
                let write = Write::Update { manager: RELEASE_MANAGER.into(), patch, object: Value::Null };
                return active.save().or_else(|| Need::Write(Purpose::Resume, write).request(at));
            }
            Some(Err(error)) if !error.is_absent() => {
                let message = format!("{} cannot be started: {error}", qualified_name(active.target(at)));
                return self.try_again(active, ApiError::new(error.kind, &message), context);
            }
            Some(_) => {}
        }
        active.objects.forget(at);
        active.progress().suspended.retain(|other| *other as usize != at);
        None
    }
}
