//! A held sync, which Argo CD or Flux writes. The run takes its slots, wakes the tool, and has started once the tool has.
//!
//! Admission notes in the run that it lets the tool begin. That write and the end of the turn exclude each other, so no
//! sync goes in without its slots.

use std::ops::ControlFlow;

use crate::{
    api::{Revision, pacing::RESERVATION_LAPSES},
    api_error::{ApiError, ErrorKind},
    lifecycle::{
        active::{ActiveRun, Context},
        objects::read_target,
        request::{Purpose, Request, TargetRead},
        supervision::quoted,
    },
    machine::Reason,
    queue::run_status::TARGET_DELETED,
    time::Time,
    tools::{WakeAnswer, integration::ToolProgress},
};

pub(in crate::lifecycle) struct SyncWriter;

impl SyncWriter {
    pub(in crate::lifecycle) fn check_sync(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        match active.namesake(0) {
            None => return read_target(),
            Some(TargetRead::Gone) => return active.end(Reason::TargetDeleted, TARGET_DELETED),
            Some(TargetRead::Failed(error)) if active.is_due || !error.is_refusal() => {
                return self.give_way(active, error, context.now);
            }
            Some(TargetRead::Failed(_)) => {}
            Some(TargetRead::Found(live, _)) => active.note_sync(&live),
        }
        if active.is_due {
            return active.begin_attempt(&context.observed.windows, Revision::default(), context);
        }
        active.note_dry_run_passed();
        active.keep_waiting()
    }

    pub(in crate::lifecycle) fn start_sync(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let now = context.now;
        let Some(since) = active.status.tool.turn_since else {
            if let ControlFlow::Break(request) = active.take_slots(&context.observed.windows, context) {
                return request;
            }
            active.status.tool.turn_since = Some(now);
            active.status.message = "its tool is being woken".into();
            active.objects.rewind(0);
            return active.save();
        };
        let change = active.run.spec.kind.tool().cloned().unwrap_or_default();
        let admitted = change.admitted.filter(|it| it.attempt == active.status.attempts).map(|it| it.at);
        let live = match active.namesake(0) {
            None => return read_target(),
            Some(TargetRead::Found(live, _)) => live,
            Some(_) if change.has_written => return self.begin(active, now),
            Some(TargetRead::Gone) => return active.end(Reason::TargetDeleted, TARGET_DELETED),
            Some(TargetRead::Failed(error))
                if admitted.is_some() && active.time_is_over_since(since, context).is_none() =>
            {
                return Some(Request::Done(Err(error)));
            }
            Some(TargetRead::Failed(error)) => return self.give_way(active, error, now),
        };
        active.note_sync(&live);
        // A sync of Argo CD's has begun when its operation is stored.
        let operation = change.objects.first().filter(|own| own.before.signal.is_some() && admitted.is_some());
        let has_landed = operation.is_some_and(|own| own.tool_progress(&live, "") != ToolProgress::NotBegun);
        if change.has_written || has_landed {
            return self.begin(active, now);
        }
        if context.observed.facts.cancelled && admitted.is_none() {
            return active.abort();
        }
        let tool = active.target(0).gitops()?;
        if !active.status.tool.woken && admitted.is_none() {
            return match active.objects.written(0, Purpose::Wake) {
                None => active.wake(&live, now),
                Some(Err(error)) => self.give_way(active, error, now),
                Some(Ok(_)) => {
                    active.status.tool.woken = true;
                    active.look_again(AWAITED.into(), since, now)
                }
            };
        }
        let may_land = operation.is_some() && admitted.is_some_and(|at| now - at < RESERVATION_LAPSES);
        let is_asleep = !active.status.tool.woken;
        match if may_land { WakeAnswer::Pending } else { tool.answer(&live) } {
            WakeAnswer::Pending => match active.time_is_over_since(since, context) {
                Some(limit) => active
                    .end_unwritten(Reason::TimedOut, &format!("its tool did not begin within runTimeout ({limit})")),
                None => active.look_again(AWAITED.into(), since, now),
            },
            WakeAnswer::Later(why) => self.give_way(active, ApiError::new(ErrorKind::Conflict, &why), now),
            WakeAnswer::Idle(_) if is_asleep => active.abort(),
            WakeAnswer::Idle(why) => active.end_unwritten(Reason::TakenBack, why),
            WakeAnswer::Failed(why) => active.refuse(&quoted(&why)),
        }
    }

    fn begin(&self, active: &mut ActiveRun, now: Time) -> Option<Request> {
        active.status.failures = 0;
        active.status.tool.woken = false;
        active.started("", now)
    }

    /// Ends the turn, in which nothing has been written.
    fn give_way(&self, active: &mut ActiveRun, error: ApiError, now: Time) -> Option<Request> {
        active.clear_attempt();
        if error.is_refusal() {
            return active.refuse(&format!("its tool could not be woken, and is left to its own retries: {error}"));
        }
        active.retry_later(error, now)
    }
}

const AWAITED: &str = "its tool has been woken, and may begin";
