//! The start of a run: the attempt in its status, and then a slot in each of its windows.
//!
//! Recording the attempt is a compare-and-swap, so it excludes another leader's attempt, a cancellation and a
//! successor.

use std::{ops::ControlFlow, sync::Arc};

use chrono::TimeDelta;

use super::{active::Context, request::Request};
use crate::{
    api::Revision,
    api_error::{ApiError, ErrorKind},
    lifecycle::{
        Purpose,
        active::{ActiveRun, Attempt},
        rollout::version_of,
    },
    policy::Policy,
    queue::{
        run_status::waiting_message,
        schedule::{
            readiness::{first_window_wait, honoured_override, is_open_for, is_overridden},
            slots::Claim,
        },
    },
    time::Time,
};

/// Longer than the API server works on a write that admission has let through.
const WRITE_LANDS_WITHIN: TimeDelta = TimeDelta::seconds(40);

/// Break carries the request that the caller should send.
type Next = ControlFlow<Option<Request>>;

impl ActiveRun {
    /// `windows` are those that hold the writes as they have just been worked out. The scheduler went by those that
    /// did when the run was queued.
    pub(super) fn begin_attempt(
        &mut self,
        windows: &[Arc<Policy>],
        before: Revision,
        context: &Context,
    ) -> Option<Request> {
        let Context { index, observed, now, .. } = context;
        if first_window_wait(index, &self.run, &observed.windows, *now).is_some() {
            return Some(Request::Done(Ok(None)));
        }
        if let Some(reason) = first_window_wait(index, &self.run, windows, *now) {
            return self.retry_later(ApiError::new(ErrorKind::Held, &reason.to_string()), *now);
        }
        self.attempt = Attempt::Recorded;
        self.status.attempts += 1;
        self.status.attempted_at = Some(*now);
        self.status.attempt = Some(before);
        self.status.retry_at = None;
        if self.status.failures == 0 {
            self.status.message = format!("writing the {}", self.run.noun());
        }
        self.status.overridden = is_overridden(index, &self.run, windows, *now);
        self.save()
    }

    /// Continues once the run has a slot in each of `windows`, and all of them let it write at this instant.
    pub(super) fn take_slots(&mut self, windows: &[Arc<Policy>], context: &Context) -> Next {
        let Context { index, observed, now, .. } = context;
        let may_write = |held: &[Arc<Policy>]| {
            let overrides = index.overrides_for(&self.run);
            let is_halted = |policy: &Arc<Policy>| {
                index.halts(policy, &self.run) && honoured_override(&overrides, policy, *now).is_none()
            };
            windows.iter().all(|policy| held.iter().any(|own| Arc::ptr_eq(own, policy)))
                && is_open_for(held, &overrides, *now)
                && !held.iter().any(is_halted)
        };
        ControlFlow::Break(match &self.attempt {
            _ if observed.facts.cancelled => self.abort(),
            Attempt::Recorded => {
                self.attempt = Attempt::TakingSlots(windows.to_vec());
                Some(Request::TakeSlots(windows.to_vec(), Claim::for_run(&self.run, windows, *now)))
            }
            Attempt::HasSlots(held) if may_write(held) => {
                self.status.overridden = is_overridden(index, &self.run, windows, *now);
                return ControlFlow::Continue(());
            }
            Attempt::NoSlots(Some(error)) => {
                let error = error.clone();
                self.clear_attempt();
                self.retry_later(error, *now)
            }
            _ => self.abort(),
        })
    }

    /// Ends an attempt of which it is certain that it has written nothing and never will. That frees its slots.
    pub(super) fn abort(&mut self) -> Option<Request> {
        self.clear_attempt();
        if self.status.failures == 0 {
            self.status.message = waiting_message(&self.run);
        }
        self.save()
    }

    pub(super) fn clear_attempt(&mut self) {
        self.attempt = Attempt::None;
        self.is_due = false;
        self.status.attempt = None;
        self.status.attempted_at = None;
        self.status.abandoned_at = None;
        self.status.kept.clear();
        self.status.tool.turn_since = None;
        self.status.tool.woken = false;
    }

    pub(super) fn started(&mut self, seen_version: &str, now: Time) -> Option<Request> {
        let written = self.objects.written(0, Purpose::Replay).and_then(Result::ok);
        self.status.applied_version = Some(written.as_deref().map_or(seen_version, version_of).to_owned());
        self.status.started_at = Some(now);
        self.status.abandoned_at = None;
        self.status.reason = None;
        self.status.message = "the change is written".into();
        self.save()
    }

    /// The objects must have been read after the wait, so the time at which this lifecycle began counts.
    pub(super) fn has_outwaited_write(&self, now: Time) -> bool {
        self.status.abandoned_at.is_some_and(|at| self.began_at.min(now) >= at + WRITE_LANDS_WITHIN)
    }
}
