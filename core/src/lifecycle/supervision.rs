//! What only a change that somebody else writes needs while it is followed.

use std::sync::Arc;

use serde_json::Value;

use super::{active::Context, request::Request};
use crate::{
    api::{FollowedObject, MaintenanceRun, Mode, Revision, precedes},
    index::holders::guards_of,
    lifecycle::{ActiveRun, active::Attempt, rollout::Progress},
    policy::{Policy, WhenClosed},
    queue::schedule::slots::Claim,
    text::{printable, shorten},
    tools::integration::ToolProgress,
};

impl ActiveRun {
    /// Empty unless the run follows a tool.
    pub(super) fn tool_objects(&self) -> &[FollowedObject] {
        self.run.spec.kind.tool().map_or(&[], |tool| &tool.objects)
    }

    /// For the tool's own object. None for any other.
    pub(super) fn tool_progress(&self, at: usize, live: &Value) -> Option<Progress> {
        Some(match self.tool_objects().first().filter(|_| at == 0)?.tool_progress(live)? {
            ToolProgress::Underway => Progress::Underway("waiting for the tool to end".into()),
            ToolProgress::Failed(why) => Progress::Failed(shorten(&printable(&why), 300)),
            ToolProgress::NotBegun | ToolProgress::Complete => Progress::Complete,
        })
    }

    /// The message for a direct change whose rollout a later one has taken over.
    pub(super) fn overtaken(&self, Context { index, entry, .. }: &Context) -> Option<String> {
        (self.run.spec.kind.mode() == Mode::Direct).then_some(())?;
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
pub(super) fn base(run: &MaintenanceRun) -> Revision {
    run.spec.kind.reservation().map(|held| held.base.clone()).unwrap_or_default()
}

/// Two direct changes go by the versions that they were sent against, and only then by their replicas' clocks.
fn is_later(one: &MaintenanceRun, other: &MaintenanceRun) -> bool {
    let (own, others) = (base(one).resource_version, base(other).resource_version);
    let by_clock = (one.spec.queued_at, one.uid()) > (other.spec.queued_at, other.uid());
    precedes(&others, &own) || (by_clock && !precedes(&own, &others))
}
