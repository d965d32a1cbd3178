//! What only a change that somebody else writes needs while it is followed.

use std::sync::Arc;

use serde_json::Value;

use super::{
    active::Context,
    objects::{read_target, write_target},
    request::{Purpose, Request, TargetRead},
};
use crate::{
    api::{FollowedObject, MaintenanceRun, Mode, Revision, Step, ToolChange, precedes},
    change::Write,
    index::{holders::guards_of, naming::sequence},
    lifecycle::active::{ActiveRun, Attempt},
    names::FIELD_MANAGER,
    policy::{Policy, WhenClosed},
    queue::{intake::syncs::is_waiting, schedule::slots::Claim},
    text::{printable, shorten},
    time::Time,
    tools::{WakeAnswer, integration::ToolProgress, syncs::deployer_of},
};

impl ActiveRun {
    /// Empty unless the run follows a tool.
    pub(super) fn tool_objects(&self) -> &[FollowedObject] {
        self.run.spec.kind.tool().map_or(&[], |tool| &tool.objects)
    }

    /// For the tool's own object.
    pub(super) fn tool_progress(&self, live: &Value) -> ToolProgress {
        let own = self.tool_objects().first();
        own.map_or(ToolProgress::Complete, |own| own.tool_progress(live, &self.status.tool.commit))
    }

    /// Takes what it tells of its sync from the `live` Application, Kustomization or HelmRelease.
    pub(super) fn note_sync(&mut self, live: &Value) {
        let Some((object, tool)) = self.run.sync_object().and_then(|it| Some((it, it.gitops()?))) else { return };
        let (has_started, status) = (self.status.started_at.is_some(), &mut self.status.tool);
        // An Application names a commit once its operation has begun. A Kustomization goes on to name the next.
        let is_its = if object.is_argo_application() { has_started } else { !has_started || status.commit.is_empty() };
        if let Some(commit) = tool.commit(live).filter(|_| is_its) {
            status.commit = shorten(&printable(&commit), 200);
        }
        status.parent = deployer_of(live).map(|parent| shorten(&parent.key(), 400)).unwrap_or_default();
    }

    /// Notes whether the tool has ended, or gives the request for that.
    ///
    /// Its end is stored before the workloads count, since a look that came earlier could have missed its last write.
    pub(super) fn follow_tool(&mut self, context: &Context) -> Option<Request> {
        if self.tool_objects().is_empty() || self.status.tool.ended {
            return None;
        }
        let progress = match self.namesake(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, _)) => {
                let progress = self.tool_progress(&live);
                if progress != ToolProgress::NotBegun {
                    self.note_sync(&live);
                }
                if progress == ToolProgress::Held || (progress == ToolProgress::NotBegun && self.status.tool.woken) {
                    if !context.index.runs.same_sync(&context.entry.run).any(is_waiting) {
                        return self.revive(&live, context.now);
                    }
                    ToolProgress::Held
                } else {
                    progress
                }
            }
            Some(TargetRead::Failed(error)) if !error.is_refusal() => ToolProgress::Underway,
            Some(TargetRead::Failed(_)) => {
                self.note_unfollowed(0, UNREADABLE);
                ToolProgress::Complete
            }
            Some(TargetRead::Gone) => ToolProgress::Complete,
        };
        let tool = &mut self.status.tool;
        tool.ended = progress != ToolProgress::Underway;
        match progress {
            ToolProgress::Underway => return None,
            ToolProgress::Failed(why) => tool.failure = quoted(&why),
            ToolProgress::Held => tool.cut_short = "a window has held the rest of it, which is queued".into(),
            ToolProgress::Overtaken => {
                tool.cut_short = "its tool has gone on to another commit before it had ended".into()
            }
            ToolProgress::NotBegun | ToolProgress::Complete => {}
        }
        tool.lends_slots = false;
        if self.tool_objects().len() >= ToolChange::MOST_FOLLOWED {
            self.status.unfollowed.push(format!("any workload after the first {}", ToolChange::MOST_FOLLOWED));
        }
        self.objects.rewind(0);

        self.save()
    }

    /// For a sync of which a part was denied just before its turn, or met an outage. No other run waits for that part.
    /// Wakes the tool once more. A part of its sync was denied just before its turn or met an outage, and no other run waits
    /// for that part.
    fn revive(&mut self, live: &Value, now: Time) -> Option<Request> {
        if self.status.tool.woken || self.target(0).gitops()?.answer(live) == WakeAnswer::Pending {
            return None;
        }
        self.status.tool.woken = true;
        self.wake(live, now)
    }

    /// The request that asks the tool to look at its `live` object again.
    pub(super) fn wake(&self, live: &Value, now: Time) -> Option<Request> {
        let patch = self.target(0).gitops()?.wake_patch(live, now);
        write_target(Purpose::Wake, Write::Update { manager: FIELD_MANAGER.into(), patch, object: Value::Null })
    }

    /// The message for a direct change or a sync whose rollout a later one has taken over.
    pub(super) fn overtaken(&self, Context { index, entry, .. }: &Context) -> Option<String> {
        let inherits = |other: &&MaintenanceRun| {
            other.facts().written && other.spec.kind.mode() == Mode::Direct && sequence(other) > sequence(&self.run)
        };
        if let Some(later) = index.runs.same_sync(&entry.run).find(inherits) {
            return Some(format!("run {} has taken over with a later sync", later.name()));
        }
        (self.run.spec.kind.mode() == Mode::Direct && self.run.sync_object().is_none()).then_some(())?;
        let mut others = index.runs.siblings(entry).map(|other| &other.run);
        let has_landed = |other: &MaintenanceRun| other.progress().applied_version.is_some();
        let later = others
            .find(|other| other.spec.kind.mode() == Mode::Direct && has_landed(other) && is_later(other, &self.run))?;
        Some(format!("run {} by {} has changed it again", later.name(), later.spec.author.username))
    }

    /// The slots that a change which went in without any needs once it has failed, until it has asked for them.
    pub(super) fn claim_failure(&mut self, context: &Context) -> Option<Request> {
        let at_once = self.run.starts_at_once();
        let wants_to_know = |policy: &Policy| {
            if at_once {
                !policy.halts_by_namespace && policy.when_closed != WhenClosed::Warn
            } else {
                policy.supervises()
            }
        };
        let is_supervised =
            |policy: &&Arc<Policy>| wants_to_know(policy) && self.run.spec.windows.contains(&policy.name);
        let windows: Vec<_> = context.observed.windows.iter().filter(is_supervised).cloned().collect();
        match std::mem::take(&mut self.attempt) {
            _ if (self.run.spec.kind.mode() != Mode::Direct && !at_once) || windows.is_empty() => None,
            Attempt::NoSlots(Some(error)) => Some(Request::Done(Err(error))),
            Attempt::None => {
                self.attempt = Attempt::TakingSlots(Vec::new());
                Some(Request::TakeSlots(windows, Claim::for_failure(&self.run, context.now)))
            }
            _ => None,
        }
    }

    /// Whether it is a cordon that keeps its slot until the node is back.
    pub(super) fn is_paced_cordon(&self, context: &Context) -> bool {
        let cordons = |step: &Step| {
            serde_json::from_str::<Value>(&step.new).is_ok_and(|new| new["spec"]["unschedulable"] == true)
        };
        let target = &self.run.spec.target;
        (target.group.is_empty() && target.resource == "nodes")
            && self.run.spec.steps.iter().any(cordons)
            && context.observed.windows.iter().any(|policy| policy.pace.direct_changes)
    }

    /// Whether a window supervises this direct change, and could have queued it.
    pub(super) fn may_undo_direct(&self, Context { index, observed, .. }: &Context) -> bool {
        let labels = index.labels_of(self.run.spec.target.home()).unwrap_or_default();
        let guards = guards_of(index.windows.catalog(), &self.run, &labels);
        let [step] = self.run.spec.steps.as_slice() else { return false };
        self.run.spec.target.resource != "nodes"
            && observed.windows.iter().any(|policy| policy.supervises())
            && guards.iter().all(|guard| guard.queueable && guard.policy.replays(&step.manager))
    }
}

/// The version that a direct change was sent against.
pub(super) fn base(run: &MaintenanceRun) -> Revision {
    run.spec.kind.reservation().map(|held| held.base.clone()).unwrap_or_default()
}

/// Two direct changes go by the versions that they were sent against, and only then by their replicas' clocks.
fn is_later(one: &MaintenanceRun, other: &MaintenanceRun) -> bool {
    let (own, others) = (base(one).resource_version, base(other).resource_version);
    let by_clock = (one.spec.queued_at, one.uid()) > (other.spec.queued_at, other.uid());
    precedes(&others, &own) || (by_clock && !precedes(&own, &others))
}

pub(super) const UNREADABLE: &str = "the run's author may not read it";

/// A tool's error, fit to be shown.
pub(super) fn quoted(message: &str) -> String {
    shorten(&printable(message), 500)
}
