//! A change that was admitted, and that somebody else writes: whether it has landed, and what its tool says of it.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Context, Lifecycle, Request, TargetRead,
    objects::read_target,
    rollout::{
        Progress, {self},
    },
    starting::Attempt,
};
use crate::{
    api::{FollowedObject, MaintenanceRun, Mode, Revision, pacing::RESERVATION_LAPSES, precedes},
    change::{Shape, is_overwritten, is_same_content, replay},
    index::{holders::guards_of, naming::REQUEST_LASTS},
    machine::Reason,
    policy::Policy,
    queue::{run_status::TARGET_DELETED, schedule::slots::Claim},
    text::{printable, shorten},
    time::Time,
    tools::sync::ToolProgress,
};

const NEVER_LANDED: &str = "admitted, but the write never landed";

impl Lifecycle {
    /// Empty unless the run follows a tool.
    pub(super) fn tool_objects(&self) -> &[FollowedObject] {
        self.run.spec.tool.as_ref().map_or(&[], |tool| &tool.objects)
    }

    /// The API server has yet to store the change, and another webhook may refuse it.
    pub(super) fn start_direct(&mut self, context: &Context) -> Option<Request> {
        let (now, is_by_tool) = (context.now, self.run.spec.tool.is_some());
        let (live, shape) = match self.object(0) {
            _ if self.tool_objects().len() > 1 => return self.started("", now),
            None => return read_target(),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) if is_by_tool => return self.await_landing(now),
            Some(TargetRead::Gone) => return self.end(Reason::TargetDeleted, TARGET_DELETED),
            Some(TargetRead::Failed(_)) if self.namespace_is_going(0, context) => return self.end_with_namespace(),
            Some(TargetRead::Failed(error)) if !error.is_refusal() => return Some(Request::Done(Err(error))),
            Some(TargetRead::Failed(_)) if is_by_tool => return self.await_landing(now),
            Some(TargetRead::Failed(_)) => {
                // All that can be kept is the interval.
                self.status.started_at = Some(now);
                let why = "admitted; its author may not read the target, so the rollout was not followed";
                return self.end(Reason::RolledOut, why);
            }
        };
        let has_landed = match self.tool_objects().first() {
            None if !self.has_moved(&live) => false,
            None if is_overwritten(&self.run.spec.steps, &live, &shape) => {
                // It may have landed first, so the interval is kept. The rollout is the other change's.
                self.status.started_at = Some(now);
                return self.end(Reason::LaterChange, "admitted, but somebody else has changed the same fields");
            }
            None => self.shows_change(&live, &shape),
            // Flux begins with a dry run. If another is denied, it writes nothing.
            Some(first) if first.target.is_kustomization() => match first.tool_progress(&live) {
                ToolProgress::Failed(_) => return self.end(Reason::WaitedTooLong, NEVER_LANDED),
                progress => progress == ToolProgress::Complete && now - self.run.spec.queued_at > REQUEST_LASTS,
            },
            Some(first) => first.tool_progress(&live) != ToolProgress::NotBegun,
        };
        if has_landed { self.started(rollout::version_of(&live), now) } else { self.await_landing(now) }
    }

    fn has_moved(&self, live: &Value) -> bool {
        let (before, current) = (base(&self.run), rollout::revision(live, None));
        match before.generation.zip(current.generation) {
            Some((before, current)) => current > before,
            None => current.resource_version != before.resource_version,
        }
    }

    /// Somebody else's write raises the generation too, so what was asked for must be there as well.
    fn shows_change(&self, live: &Value, shape: &Shape) -> bool {
        !replay(&self.run.spec.steps, live, shape).is_ok_and(|it| !is_same_content(live, &it, shape))
    }

    fn await_landing(&mut self, now: Time) -> Option<Request> {
        if now - self.run.spec.queued_at >= RESERVATION_LAPSES {
            return self.end(Reason::WaitedTooLong, NEVER_LANDED);
        }
        self.look_again("admitted; waiting for the write".into(), self.run.spec.queued_at, now)
    }

    /// For the tool's own object. None for any other.
    pub(super) fn tool_progress(&self, at: usize, live: &Value) -> Option<Progress> {
        Some(match self.tool_objects().first().filter(|_| at == 0)?.tool_progress(live) {
            ToolProgress::Underway => Progress::Underway("waiting for the tool to end".into()),
            ToolProgress::Failed(why) => Progress::Failed(shorten(&printable(&why), 300)),
            ToolProgress::NotBegun | ToolProgress::Complete => Progress::Complete,
        })
    }

    /// The message for a direct change whose rollout a later one has taken over.
    pub(super) fn overtaken(&self, Context { index, entry, .. }: &Context) -> Option<String> {
        (self.run.spec.mode == Mode::Direct).then_some(())?;
        let mut others = index.runs.siblings(entry).map(|other| &other.run);
        let has_landed = |other: &MaintenanceRun| other.progress().applied_version.is_some();
        let later =
            others.find(|other| other.spec.mode == Mode::Direct && has_landed(other) && is_later(other, &self.run))?;
        Some(format!("run {} by {} has changed it again", later.name(), later.spec.author.username))
    }

    /// The slots that a supervised change needs once it has failed, until it has asked for them.
    pub(super) fn claim_failure(&mut self, context: &Context) -> Option<Request> {
        let is_supervised = |policy: &&Arc<Policy>| policy.supervises() && self.run.spec.windows.contains(&policy.name);
        let windows: Vec<_> = context.observed.windows.iter().filter(is_supervised).cloned().collect();
        match std::mem::take(&mut self.attempt) {
            _ if self.run.spec.mode != Mode::Direct || windows.is_empty() => None,
            Attempt::NoSlots(Some(error)) => Some(Request::Done(Err(error))),
            Attempt::None => {
                self.attempt = Attempt::TakingSlots(Vec::new());
                Some(Request::TakeSlots(windows, Claim::for_failure(&self.run, context.now)))
            }
            _ => None,
        }
    }

    /// Whether a window supervises this direct change, and could have queued it.
    pub(super) fn may_undo_direct(&self, Context { index, observed, .. }: &Context) -> bool {
        let labels = index.labels_of(self.run.spec.target.home()).unwrap_or_default();
        let guards = guards_of(index.windows.catalog(), &self.run, &labels);
        let [step] = self.run.spec.steps.as_slice() else { return false };
        observed.windows.iter().any(|policy| policy.supervises())
            && guards.iter().all(|guard| guard.queueable && guard.policy.replays(&step.manager))
    }
}

/// The version that a direct change was sent against.
fn base(run: &MaintenanceRun) -> Revision {
    run.spec.reservation.as_ref().map(|held| held.base.clone()).unwrap_or_default()
}

/// Two direct changes go by the versions that they were sent against, and only then by their replicas' clocks.
fn is_later(one: &MaintenanceRun, other: &MaintenanceRun) -> bool {
    let (own, others) = (base(one).resource_version, base(other).resource_version);
    let by_clock = (one.spec.queued_at, one.uid()) > (other.spec.queued_at, other.uid());
    precedes(&others, &own) || (by_clock && !precedes(&own, &others))
}
