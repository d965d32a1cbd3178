//! A release that the plugin applies itself, because no run is possible. It has the lifecycle of any other, as a run that is stored nowhere.

use std::sync::Arc;

use serde_json::Value;

use super::{Lifecycle, Request};
use crate::{
    api::{Author, MaintenanceRun, MaintenanceWindow, Target},
    change::Shape,
    index::{Entry, Index},
    lifecycle::{
        active::ActiveRun,
        writer::{PayloadWriter, Writer},
    },
    policy::Policy,
    queue::intake::release::new_run_for,
    release::Payload,
    time::Time,
};
pub struct LocalRun {
    /// Takes the answers.
    pub lifecycle: Lifecycle,
    index: Index,
}

impl LocalRun {
    /// Starts the release `target`. `seen` has each object as it was when the payload was made from its dry run.
    /// `windows` only say when a rollout is complete, and how long a hook may take.
    pub fn start<'a>(
        payload: Payload,
        (target, author): (&Target, &Author),
        seen: impl Iterator<Item = (Option<&'a Value>, &'a Shape)>,
        windows: impl Iterator<Item = (MaintenanceWindow, Arc<Policy>)>,
        now: Time,
    ) -> Self {
        let mut index = Index::default();
        windows.for_each(|(window, policy)| index.windows.put(window, policy, true));
        index.windows.publish();
        index.put_namespace(target.home().to_owned(), Default::default());
        let catalog = index.windows.catalog().clone();
        let mut run = new_run_for(&payload, (target, author), now);
        run.spec.windows = catalog.policies().iter().map(|policy| policy.name.clone()).collect();
        let mut active = ActiveRun { is_local: true, ..ActiveRun::new(run, true, false, now) };
        let writer = PayloadWriter::start_locally(&mut active, payload, seen, catalog.policies(), now);
        active.run.status = Some(active.status.clone());
        index.runs.put(Entry::new(active.run.clone(), true, &catalog), true, now);
        Self { lifecycle: Lifecycle { active, writer: Writer::Payload(writer) }, index }
    }

    /// The next request for an object, or else [`Request::Done`]. After a pause it can be asked again.
    pub fn next_request(&mut self, now: Time) -> Request {
        loop {
            let status = match self.lifecycle.next(&self.index, now) {
                Request::UpdateStatus(status) => Some(*status),
                request => return request,
            };
            let run = MaintenanceRun { status, ..self.lifecycle.run().clone() };
            self.index.runs.refresh(run.clone(), self.index.windows.catalog());
            self.lifecycle.on_status(Ok(run));
        }
    }
}
