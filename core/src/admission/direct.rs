//! The runs that follow admitted changes, for windows that pace or supervise them.

use std::sync::Arc;

use serde_json::json;

use super::{Verdict, blocked::record_of, exemptions::hook_slots, finishing::lets_finish, parts};
use crate::{
    api::{MaintenanceRun, Reservation, RunKind, Step, Target, ToolChange, pacing::Wait},
    change::summarize,
    index::{Index, ReplayBlocker, naming::run_name},
    lifecycle::rollout,
    machine::RunState,
    policy::{Ground, Policy, WhenClosed},
    queue::{
        intake::enqueue::{Request, add_windows, is_full},
        schedule::slots,
    },
    review::{Operation, Review},
    text::digest,
    time::Time,
};

/// One admitted request, or the first of a tool's, and the run that it should get.
pub(super) struct DirectChange {
    /// The object, or for a tool its Helm release, Application or Kustomization.
    pub target: Target,
    /// A digest of what is asked for. All requests that may begin one change of a tool have the same.
    pub id: String,
    tool: Option<ToolChange>,
}

impl DirectChange {
    /// A tool's requests are one change only if a window that guards them has the tool's preset. `namespaces` are those in
    /// which it is guarded.
    pub fn of(index: &Index, review: &Review, verdict: &Verdict, namespaces: &[String]) -> Self {
        let is_whole = |tool| verdict.guards.iter().any(|guard| guard.policy.holds_whole(tool, &review.author));
        let Some((_, target, mut tool)) = review.tool_change().filter(|(tool, ..)| is_whole(*tool)) else {
            return Self { target: review.target.clone(), id: review.change_id(), tool: None };
        };
        let object = tool.objects.first().map(|object| object.target.key()).unwrap_or_default();
        tool.add_namespaces(namespaces);
        if let Some(command) = parts::way_past_failure(index, review, &target) {
            tool.undo_command = command;
        }
        // It takes over from the sync before it, whose rollouts may yet fail.
        for earlier in index
            .runs
            .syncs_of(&object)
            .filter(|entry| entry.run.facts().written)
            .filter_map(|entry| entry.run.spec.kind.tool())
        {
            tool.add_namespaces(&earlier.namespaces);
            tool.objects.extend(earlier.objects.iter().skip(1).cloned());
        }
        if review.sync_object().is_some() {
            parts::add_write(&mut tool, &[], review);
        }
        Self { id: digest([object.as_str(), &review.author.username]), target, tool: Some(tool) }
    }

    /// The object for which one request at a time is worked on.
    pub fn subject(&self) -> &Target {
        self.tool.iter().flat_map(|tool| tool.objects.first()).map(|own| &own.target).next().unwrap_or(&self.target)
    }

    pub fn is_by_tool(&self) -> bool {
        self.tool.is_some()
    }

    /// Whether a run can follow it, as its author.
    pub fn can_follow(&self, index: &Index, review: &Review) -> bool {
        let has_rollout = review.operation == Operation::Update
            && review.subresource.is_empty()
            && !review.is_relocated()
            && review.target.resource != "secrets";
        (self.is_by_tool() || has_rollout)
            && index.replay_blocker != Some(ReplayBlocker::DenyOnly)
            && !is_full(index, &self.target)
            && review.check_author().is_ok()
    }

    /// Whether an earlier try of the request has got the slots that it cannot do without, and at least one.
    pub fn is_reserved(&self, index: &Index, verdict: &Verdict) -> bool {
        let is_held = |policy: &Arc<Policy>| index.windows.pacing(&policy.name).reserved_for(&self.id).is_some();
        let mut enforcing = verdict.paced.iter().filter(|policy| policy.when_closed != WhenClosed::Warn);
        verdict.paced.iter().any(is_held) && enforcing.all(is_held)
    }

    /// What keeps it from a slot in `policy`, going by the index.
    pub fn slot_wait(&self, index: &Index, review: &Review, policy: &Policy, now: Time) -> Option<Wait> {
        let ahead = slots::run_ahead(index.runs.stored_for(&review.target));
        slots::reservation_wait(&index.windows.pacing(&policy.name), &policy.pace, Some(&self.id), ahead, now)
    }

    /// Whether an earlier try of the request, or another of the tool's, has made the run.
    pub fn has_run(&self, index: &Index) -> bool {
        let awaits_write = |run: &MaintenanceRun| run.state() == RunState::Running && !run.facts().written;
        index.runs.stored_for(&self.target).any(|run| awaits_write(run) && run.spec.requests.contains(&self.id))
    }

    /// Its run in `windows`. `request` is the change, if it could be read.
    pub fn run(
        &self,
        review: &Review,
        request: Option<Request>,
        windows: &[Arc<Policy>],
        slot: String,
        now: Time,
    ) -> MaintenanceRun {
        let mut run = direct_run(review, request.filter(|_| !self.is_by_tool()), windows, slot, now);
        run.spec.requests = vec![self.id.clone()];
        if let Some((tool, reservation)) = self.tool.clone().zip(run.spec.kind.reservation().cloned()) {
            run.metadata.name = Some(direct_run_name(&self.target, now));
            run.spec.target = self.target.clone();
            run.spec.summary = if review.sync_object().is_some() { "sync" } else { "upgrade" }.into();
            run.spec.kind = RunKind::Tool(reservation, tool);
        }
        run
    }
}

/// The open windows that supervise an admitted request. A part of a tool's change, and what a hook changes, belong
/// to a run already.
pub(super) fn supervising(index: &Index, review: &Review, verdict: &Verdict, now: Time) -> Vec<Arc<Policy>> {
    // A sync that comes while an earlier one is followed is followed too.
    let earlier = || review.sync_object().into_iter().flat_map(|object| index.runs.syncs_of(&object.key()));
    let follows =
        |policy: &Policy| earlier().any(|it| it.run.facts().written && it.run.spec.windows.contains(&policy.name));
    let guards = verdict
        .guards
        .iter()
        .filter(|guard| (guard.policy.supervises() || follows(&guard.policy)) && guard.ground == Ground::Rule);
    let open = guards.map(|guard| &guard.policy).filter(|policy| policy.outlook(now).admits());
    let own = open.filter(|policy| !lets_finish(index, review, policy, now) && hook_slots(index, review).is_empty());
    own.cloned().collect()
}

fn direct_run_name(target: &Target, now: Time) -> String {
    run_name(target, format!("d{:x}", now.timestamp_millis()))
}

/// The run for a direct change that holds `slot` in `windows`. `request` is the change, if it could be read.
fn direct_run(
    review: &Review,
    request: Option<Request>,
    windows: &[Arc<Policy>],
    slot: String,
    now: Time,
) -> MaintenanceRun {
    let target = &review.target;
    let mut run = record_of(review, RunKind::Change, &direct_run_name(target, now), now);
    let mut base = review.base();
    add_windows(&mut run.spec, windows);
    if let Some(request) = request.filter(|_| review.may_be_stored()) {
        base.signal = rollout::revision(&request.old, rollout::signal(windows, target)).signal;
        run.spec.steps = vec![request.step];
        run.spec.summary = summarize(&run.spec.steps, &request.shape);
        // What a controller owns could not have been queued, and so is never undone.
        run.spec.steps.retain(|_| review.owner().is_none());
    }
    // A node's own change is never stored, and its run must know what it is waiting for.
    if windows
        .iter()
        .flat_map(|policy| &policy.rules)
        .any(|rule| rule.guards_cordon() && rule.is_for(target) && rule.fires(review))
    {
        let [old, new] = [json!({"spec": {}}), json!({"spec": {"unschedulable": true}})].map(|side| side.to_string());
        run.spec.steps = vec![Step {
            manager: review.manager.as_deref().unwrap_or_default().to_owned(),
            old,
            new,
            ..Step::default()
        }];
        run.spec.summary = "cordon".into();
    }
    run.spec.kind = RunKind::Direct(Reservation { slot, base });
    run
}
