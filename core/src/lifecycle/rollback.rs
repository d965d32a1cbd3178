//! What becomes of a run that has failed: whether it is undone, and how that can end.

use std::sync::Arc;

use serde_json::Value;

use super::{active::Context, request::Request, rollout, waiting::first_fields};
use crate::{
    api::{ChangedObject, Conflict, MaintenanceRun, Mode, ObjectChange, Rollback, RunKind, Step, Target},
    api_error::ApiError,
    index::holders::held_targets,
    lifecycle::active::ActiveRun,
    machine::{Reason, RunState},
    policy::{Policy, Rule, WhenClosed, presets, windows_deciding_rollback},
    release::{Tier, qualified_name},
    text::some_of,
    time::{Time, format_duration},
};

pub(super) enum Outcome {
    /// The old version is back, with what the run's last message adds.
    Done(String),
    /// The reverse is written, and this run has come before it was rolled out.
    Overtaken(String),
    /// Nothing was written, for this reason, and nothing is wrong with that.
    LeftAlone(String),
    Failed(String),
}

impl Outcome {
    pub(super) fn changed_since(conflicts: &[Conflict]) -> Self {
        Self::LeftAlone(format!("somebody has changed {} since", first_fields(conflicts)))
    }
}

/// Whether admission should let the reverse writes of `run`, as it is stored now, past the windows.
pub fn is_announced(run: &MaintenanceRun) -> bool {
    let is_writing = |rollback: &Rollback| rollback.attempt.is_some() && rollback.written_at.is_none();
    let status = run.progress();
    run.state() == RunState::Running
        && !run.is_abandoned()
        && status.reason.is_none()
        && status.rollback.as_ref().is_some_and(is_writing)
}

/// The names and UIDs of the `pods` that keep the StatefulSet `set` from going back. Its controller replaces no pod
/// that has never become ready.
pub fn stuck_pods<'a>(set: &Value, pods: &'a Value) -> Vec<(&'a str, &'a str)> {
    let is_stuck = |pod: &&Value| {
        let (metadata, status) = (&pod["metadata"], &set["status"]);
        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        owners.any(|owner| owner["uid"] == set["metadata"]["uid"])
            && status["observedGeneration"] == set["metadata"]["generation"]
            && metadata["labels"]["controller-revision-hash"] != status["updateRevision"]
            && metadata["deletionTimestamp"].is_null()
            && rollout::condition(pod, "Ready")["status"] != "True"
    };
    let stuck = pods["items"].as_array().into_iter().flatten().filter(is_stuck);
    stuck.filter_map(|pod| pod["metadata"]["name"].as_str().zip(pod["metadata"]["uid"].as_str())).collect()
}

impl ActiveRun {
    /// Ends a run that has started, or first undoes it. A deleted run has no steps left.
    pub(super) fn fail(&mut self, reason: Reason, cause: String, context: &Context) -> Option<Request> {
        if let Some(request) = self.claim_failure(context) {
            return Some(request);
        }
        let is_undoable =
            matches!(self.run.spec.kind, RunKind::Change | RunKind::Release(_)) || self.may_undo_direct(context);
        // Helm has rolled its own upgrade back.
        let is_undoable = is_undoable && self.run.helm_upgrade().is_none();
        let is_possible = is_undoable && self.is_trusted && !self.is_local && !self.is_deleted;
        if !is_possible || !self.wants_rollback(&context.observed.windows) {
            return self.end(reason, cause);
        }
        if self.run.spec.kind.mode() == Mode::Direct && self.run.spec.steps.iter().any(Step::is_whole) {
            let why = "the rest of its files is not known. To go back, apply the earlier ones";
            return self.end(reason, format!("{cause}. It was not rolled back: {why}"));
        }
        // What is known of the objects may have come from a watch.
        self.objects.rewind(0);
        self.status.failures = 0;
        self.status.message = format!("{cause}; rolling back");
        self.status.rollback =
            Some(Rollback { cause, reason: Some(reason), since: context.now, ..Rollback::default() });
        self.save()
    }

    /// Unless a window says, what we have written is undone if it can go back: a workload can, and a database cannot.
    fn wants_rollback(&self, windows: &[Arc<Policy>]) -> bool {
        let binds = |policy: &&Arc<Policy>| !self.run.starts_at_once() || policy.when_closed != WhenClosed::Warn;
        let windows = &windows.iter().filter(binds).cloned().collect::<Vec<_>>();
        let said = windows_deciding_rollback(windows).filter_map(|policy| policy.unattended.rollback_on_failure).max();
        let has_rule =
            |rules: &[Arc<Rule>], target| rules.iter().any(|rule| rule.tool.is_none() && rule.is_for(target));
        let (workloads, others): (Vec<&Target>, Vec<&Target>) = held_targets(&self.run)
            .filter(|target| windows.iter().any(|policy| has_rule(&policy.rules, target)))
            .partition(|target| Tier::of(target) == Tier::Workload);
        // A workload's routes go back with it.
        let is_route = |target| !workloads.is_empty() && has_rule(presets::rules("dns").unwrap_or_default(), target);
        said.unwrap_or(
            self.run.spec.kind.mode() == Mode::Replay && !windows.is_empty() && others.into_iter().all(is_route),
        )
    }

    pub(super) fn rollback(&mut self) -> &mut Rollback {
        self.status.rollback.get_or_insert_default()
    }

    pub(super) fn record_undone(&mut self, now: Time) -> Option<Request> {
        self.status.rolled_back = true;
        self.rollback().written_at = Some(now);
        self.save()
    }

    pub(super) fn retry_rollback(&mut self, error: ApiError, context: &Context) -> Option<Request> {
        if error.is_refusal() {
            return self.end_rollback(Outcome::Failed(error.message));
        }
        let awaited = format!("it is tried again: {error}");
        if self.is_persistent(&error) {
            return self.await_rollback(&awaited, context);
        }
        self.say_rolling_back(&awaited, context.now)
    }

    /// The reverse writes have one runTimeout, and the rollouts that they start have another.
    pub(super) fn await_rollback(&mut self, awaited: &str, context: &Context) -> Option<Request> {
        let limit = rollout::timeout(&context.observed.windows);
        let Rollback { written_at, since, .. } = *self.rollback();
        if context.now - written_at.unwrap_or(since) < limit {
            return self.say_rolling_back(awaited, context.now);
        }
        let limit = format_duration(limit);
        self.end_rollback(Outcome::Failed(format!("it did not end within runTimeout ({limit}): {awaited}")))
    }

    pub(super) fn say_rolling_back(&mut self, awaited: &str, now: Time) -> Option<Request> {
        let Rollback { cause, since, .. } = self.rollback().clone();
        self.look_again(format!("{cause}; rolling back: {awaited}"), since, now)
    }

    pub(super) fn is_workload(&self, at: usize) -> bool {
        let object = &self.run.release_objects()[at];
        matches!((Tier::of(&object.target), object.guarded), (Tier::Workload, _) | (Tier::Other, true))
    }

    fn staying(&self) -> impl Iterator<Item = &ChangedObject> {
        self.status.release.iter().flat_map(|progress| &progress.changed).filter(|record| !record.stays.is_empty())
    }

    pub(super) fn keeps_configuration(&self) -> bool {
        self.staying().any(|record| self.is_workload(record.object as usize))
    }

    /// How the rollback has gone, given that all that could be undone is.
    pub(super) fn undone_in_full(&self) -> Outcome {
        let name = |record: &ChangedObject| qualified_name(self.target(record.object as usize));
        let mut named: Vec<String> = self.staying().map(|it| format!("{} stays: {}", name(it), it.stays)).collect();
        if named.len() > 3 {
            named[3] = format!("{} more objects stay", named.len() - 3);
            named.truncate(4);
        }
        if self.keeps_configuration() {
            return Outcome::Failed(format!("{}. The new configuration stays with it", named.join("; ")));
        }
        let progress = self.status.release.as_ref();
        let is_deleted =
            |at: u32| progress.is_some_and(|it| it.changed.iter().any(|record| record.object == at && record.undo));
        let written = (0..progress.map_or(0, |it| it.written)).zip(self.run.release_objects());
        let new = written.filter(|(at, it)| it.change == ObjectChange::Created && it.is_applied() && !is_deleted(*at));
        let new: Vec<String> = new.map(|(_, object)| qualified_name(&object.target)).collect();
        named.extend((!new.is_empty()).then(|| format!("what it has created stays: {}", some_of(&new, 20))));
        Outcome::Done(named.iter().map(|text| format!("; {text}")).collect())
    }

    pub(super) fn end_rollback(&mut self, outcome: Outcome) -> Option<Request> {
        let rollback = self.rollback();
        rollback.failed = matches!(outcome, Outcome::Failed(_));
        let Rollback { cause, reason, .. } = rollback.clone();
        let reason = reason.unwrap_or(Reason::Unknown);
        self.status.rolled_back &= !matches!(outcome, Outcome::Failed(_));
        let has_run_hooks = self.status.release.as_ref().is_some_and(|progress| progress.hook.is_some());
        let hooks = if has_run_hooks { ". What its hooks did is not undone" } else { "" };
        match outcome {
            Outcome::Done(more) => {
                self.end(reason, format!("{cause}. It was rolled back, and the old version is back{more}{hooks}"))
            }
            Outcome::Overtaken(run) => {
                self.end(reason, format!("{cause}. It was rolled back, and then run {run} took over{hooks}"))
            }
            Outcome::LeftAlone(why) => self.end(reason, format!("{cause}. It was not rolled back: {why}{hooks}")),
            Outcome::Failed(why) => {
                self.end(Reason::RollbackFailed, format!("{cause}. THE ROLLBACK FAILED TOO: {why}{hooks}"))
            }
        }
    }
}
