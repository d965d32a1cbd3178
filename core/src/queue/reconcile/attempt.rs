//! The start of a run. It goes: the attempt in the run's status, then the slots, then one write that carries the
//! receipt and the target's resourceVersion.
//!
//! Recording the attempt is a compare-and-swap, so it excludes another leader's attempt, a cancellation and a
//! successor. Every write is recorded with the resourceVersion that it carries, so that `recovery.rs` can tell whether
//! it may still land.

use std::sync::Arc;

use serde_json::Value;

use super::{Action, Context, Purpose, Reconciler, TargetRead, version_of};
use crate::{
    api_error::{ApiError, ErrorKind},
    change::{Shape, Write, receipt, restore_ownership},
    policy::Policy,
    queue::{
        holders::queued_by,
        readiness::{first_window_wait, is_open_for, is_overridden},
        replay_plan::{Replay, ReplayPlan},
        rollout,
        run_status::waiting_message,
        slots::Claim,
    },
    resources::RunStatus,
    time::Time,
};

/// How far this reconciler's own attempt has come.
#[derive(Default)]
pub(super) enum Progress {
    #[default]
    None,
    Recorded,
    TakingSlots(Vec<Arc<Policy>>),
    HasSlots(Vec<Arc<Policy>>),
    NoSlots(Option<ApiError>),
}

impl Reconciler {
    pub(super) fn begin_attempt(&mut self, live: &Value, replay: &Replay, context: &Context) -> Option<Action> {
        let Context { index, observed, now, .. } = context;
        if first_window_wait(index, &self.run, &observed.windows, *now).is_some() {
            return Some(Action::Done(Ok(None)));
        }
        // The scheduler went by the labels that the target had when the run was queued.
        if let Some(reason) = first_window_wait(index, &self.run, &replay.windows, *now) {
            return self.retry_later(ApiError::new(ErrorKind::Held, &reason.to_string()), *now, |_| {});
        }
        self.attempt = Progress::Recorded;
        self.record_attempt(live, replay, context)
    }

    fn record_attempt(&self, live: &Value, replay: &Replay, context: &Context) -> Option<Action> {
        self.update(|status| {
            status.overridden = is_overridden(context.index, &self.run, &replay.windows, context.now);
            if status.attempt.is_none() {
                status.attempts += 1;
                status.attempted_at = Some(context.now);
            }
            status.attempt = Some(rollout::revision(live, rollout::signal(&replay.windows, &self.run.spec.target)));
            status.kept.clone_from(&replay.kept);
            status.retry_at = None;
            if status.failures == 0 {
                status.message = "writing the change".into();
            }
        })
    }

    pub(super) fn continue_attempt(&mut self, context: &Context) -> Option<Action> {
        let Context { index, observed, now, .. } = context;
        let is_open = |windows: &[Arc<Policy>]| is_open_for(windows, &index.overrides_for(&self.run), *now);
        match self.written(Purpose::Replay) {
            Some(Err(error)) if error.kind == ErrorKind::Held && !is_open(&observed.windows) => return self.abort(),
            Some(Err(error)) => return self.after_failed_write(error, *now),
            _ => {}
        }
        let (live, shape) = match self.target.clone() {
            None => return Some(Action::ReadTarget),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            // Written, and then lost sight of while its owners were being restored.
            Some(_) if self.written(Purpose::Replay).is_some() => return self.started("", *now),
            Some(_) => return self.abort(),
        };
        if self.has_receipt(&live) || self.written(Purpose::Replay).is_some() {
            return self.record_start(&live, &shape, *now);
        }
        // An attempt counts in a window that has taken the place of the run's own, but is not written through it.
        let has_own_window = |replay: &Replay, run| replay.windows.iter().any(|policy| queued_by(run, policy));
        let replay = match self.plan(&live, &shape, index) {
            ReplayPlan::Ready(replay) if !observed.facts.cancelled && has_own_window(&replay, &self.run) => replay,
            _ => return self.abort(),
        };
        let held = match std::mem::take(&mut self.attempt) {
            Progress::HasSlots(held) => held,
            Progress::NoSlots(Some(error)) => return self.retry_later(error, *now, clear_attempt),
            Progress::NoSlots(None) => return self.abort(),
            _ => {
                self.attempt = Progress::TakingSlots(replay.windows.clone());
                return Some(Action::TakeSlots(replay.windows.clone(), Claim::for_run(&self.run, *now)));
            }
        };
        let has_all = replay.windows.iter().all(|policy| held.iter().any(|own| Arc::ptr_eq(own, policy)));
        if !has_all || !is_open_for(&held, &index.overrides_for(&self.run), *now) {
            return self.abort();
        }
        self.attempt = Progress::HasSlots(held);
        self.record_attempt(&live, &replay, context)
            .or_else(|| Some(Action::WriteTarget(Purpose::Replay, replay.write.clone())))
    }

    fn after_failed_write(&mut self, error: ApiError, now: Time) -> Option<Action> {
        if error.may_have_landed() {
            // The attempt stays, and the next reconciler recovers it.
            self.retry_later(error, now, |_| {})
        } else if error.is_refusal() {
            self.refuse(&error.message);
            self.update(clear_attempt)
        } else {
            self.retry_later(error, now, clear_attempt)
        }
    }

    /// Ends an attempt of which it is certain that it has written nothing and never will. That frees its slots.
    pub(super) fn abort(&mut self) -> Option<Action> {
        self.attempt = Progress::None;
        self.is_due = false;
        let message = waiting_message(&self.run);
        self.update(|status| {
            clear_attempt(status);
            if status.failures == 0 {
                status.message = message;
            }
        })
    }

    pub(super) fn has_receipt(&self, live: &Value) -> bool {
        receipt(live) == Some(self.run.uid())
    }

    /// For a change that is written. The interval counts from now, so a crash can only lengthen it.
    pub(super) fn record_start(&mut self, live: &Value, shape: &Shape, now: Time) -> Option<Action> {
        if self.written(Purpose::RestoreOwners).is_none()
            && self.has_receipt(live)
            && let Some(owners) = restore_ownership(&self.run.spec.steps, live, shape)
        {
            return Some(Action::WriteTarget(Purpose::RestoreOwners, Write::ownership(live, owners)));
        }
        self.started(version_of(live), now)
    }

    pub(super) fn started(&mut self, seen_version: &str, now: Time) -> Option<Action> {
        let version = self.written(Purpose::Replay).and_then(Result::ok).unwrap_or(seen_version.to_owned());
        self.update(|status| {
            status.started_at = Some(now);
            status.applied_version = Some(version);
            status.abandoned_at = None;
            status.message = "the change is written".into();
        })
    }
}

fn clear_attempt(status: &mut RunStatus) {
    status.attempt = None;
    status.attempted_at = None;
    status.abandoned_at = None;
    status.kept.clear();
}
