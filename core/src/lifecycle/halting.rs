//! A failed run halts its namespaces before it ends, so that no other starts in the slot that it frees.

use std::collections::BTreeSet;

use super::{
    Request,
    active::{ActiveRun, Context},
};
use crate::{
    api::{Fact, MaintenanceRecord, Mode, pacing::Failure},
    index::holders::changed_namespaces,
    machine::{Reason, RunState},
    policy::WhenClosed,
};

impl ActiveRun {
    /// The request for the halts that ending for `reason` calls for, unless it has been made.
    pub(super) fn halt(
        &mut self,
        reason: Reason,
        Context { index, entry, observed, now }: &Context,
    ) -> Option<Request> {
        let has_failed = reason.outcome() == RunState::Failed && self.status.started_at.is_some();
        if !has_failed || !entry.is_signed || self.is_local || std::mem::replace(&mut self.has_halted, true) {
            return None;
        }
        let run = &self.run;
        let mut namespaces = changed_namespaces(run);
        namespaces.retain(|name| index.namespaces.get(*name).is_some_and(|known| !known.terminating));
        let failure = Fact::Halt(Failure { id: run.uid().to_owned(), run: run.key(), at: *now });
        let (mut halts, mut notes) = (Vec::new(), BTreeSet::new());
        for policy in observed.windows.iter() {
            let is_own = run.spec.kind.mode() == Mode::Replay || run.spec.windows.contains(&policy.name);
            let only_warns = run.starts_at_once() && policy.when_closed == WhenClosed::Warn;
            if !is_own || only_warns || !(policy.pace.halt_on_failure || reason == Reason::RollbackFailed) {
                continue;
            }
            if !policy.halts_by_namespace {
                notes.insert(format!(". Window {0} is halted until: kubectl maint resume {0}", policy.name));
                continue;
            }
            for name in &namespaces {
                halts.push(MaintenanceRecord::of(&policy.name, &policy.uid, name, failure.clone()));
                notes.insert(format!(". Namespace {name} is halted until: kubectl maint resume -n {name}"));
            }
        }
        self.status.message.extend(notes.into_iter().take(3));
        (!halts.is_empty()).then_some(Request::Record(halts))
    }
}
