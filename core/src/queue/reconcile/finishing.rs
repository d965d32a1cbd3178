//! The end of a run: its marks come off, and then its outcome is recorded, which frees its slots.

use super::{Action, Context, Purpose, Reconciler, TargetRead};
use crate::{
    change::{Write, is_marked, unmark_among},
    resources::Mode,
};

impl Reconciler {
    pub(super) fn finish(&mut self, context: &Context) -> Option<Action> {
        let has_begun = context.observed.facts.writing || context.observed.facts.written;
        if self.is_trusted && self.run.spec.mode == Mode::Replay {
            match self.target.clone() {
                None => return Some(Action::ReadTarget),
                // This copy of the run is older than its write. The receipt must stay until the run tells of that.
                Some(TargetRead::Found(live, shape)) if self.has_receipt(&live) && !has_begun => {
                    self.ending = None;
                    return self.record_start(&live, &shape, context.now);
                }
                Some(TargetRead::Found(live, _)) => {
                    let others: Vec<_> = context.index.runs.siblings(context.entry).map(|other| &other.run).collect();
                    if let Some(write) =
                        unmark_among(&self.run, &live, &others).filter(|_| self.written(Purpose::Unmark).is_none())
                    {
                        return Some(self.unmark(write, context));
                    }
                    // The Deployment controller copies annotations into ReplicaSets, and `rollout undo` copies them back.
                    let target = &self.run.spec.target;
                    let is_deployment = target.group == "apps" && target.resource == "deployments";
                    let ending = self.ending.as_mut()?;
                    if is_deployment && !is_marked(&live) && !ending.has_unmarked_replica_sets {
                        ending.has_unmarked_replica_sets = true;
                        return Some(Action::UnmarkReplicaSets(serde_json::Value::clone(&live)));
                    }
                }
                Some(_) => {}
            }
        }
        let ending = self.ending.take()?;
        self.update_and_stop(Ok(None), |status| {
            status.finish(ending.outcome, ending.message, context.now);
            status.conflicts = ending.conflicts;
            status.rollback.iter_mut().for_each(|rollback| rollback.failed = ending.has_failed_rollback);
        })
    }

    /// If this copy of the run is out of date, the run may be going on, and would take the loss of its marks for a
    /// revert. So unless it is written, it is read again, after its target.
    fn unmark(&mut self, write: Write, context: &Context) -> Action {
        if !context.observed.facts.written && context.entry.deleted_at.is_none() {
            let Some(stored) = self.read_run.take() else { return Action::ReadRun(self.run.name().to_owned()) };
            if stored.is_some_and(|stored| stored.version() != self.run.version()) {
                return Action::Done(Ok(None));
            }
        }
        Action::WriteTarget(Purpose::Unmark, write)
    }
}
