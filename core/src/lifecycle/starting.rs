//! The start of a run: the attempt in its status, and then a slot in each of its windows.
//!
//! Recording the attempt is a compare-and-swap, so it excludes another leader's attempt, a cancellation and a
//! successor.

use std::{ops::ControlFlow, sync::Arc};

use super::{Context, Lifecycle, Request};
use crate::{
    api::{Revision, pacing::Wait},
    api_error::{ApiError, ErrorKind},
    policy::Policy,
    queue::{
        run_status::waiting_message,
        schedule::{
            readiness::{first_window_wait, is_open_for, is_overridden},
            slots::Claim,
        },
    },
};

/// How far this lifecycle's own attempt has come.
#[derive(Default)]
pub(super) enum Attempt {
    #[default]
    None,
    Recorded,
    TakingSlots(Vec<Arc<Policy>>),
    HasSlots(Vec<Arc<Policy>>),
    NoSlots(Option<ApiError>),
}

/// Break has what the caller gives in turn.
type Next = ControlFlow<Option<Request>>;

impl Lifecycle {
    /// `answer` is what kept the run out of a window, if anything did.
    pub fn on_slots(&mut self, answer: Result<Option<Wait>, ApiError>) {
        self.attempt = match (std::mem::take(&mut self.attempt), answer) {
            (Attempt::TakingSlots(windows), Ok(None)) => Attempt::HasSlots(windows),
            (_, answer) => Attempt::NoSlots(answer.err()),
        };
    }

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
            windows.iter().all(|policy| held.iter().any(|own| Arc::ptr_eq(own, policy)))
                && is_open_for(held, &index.overrides_for(&self.run), *now)
        };
        ControlFlow::Break(match &self.attempt {
            _ if observed.facts.cancelled => self.abort(),
            Attempt::Recorded => {
                self.attempt = Attempt::TakingSlots(windows.to_vec());
                Some(Request::TakeSlots(windows.to_vec(), Claim::for_run(&self.run, *now)))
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
    }
}
