//! A change that was admitted, and that somebody else writes: whether it has landed.

use serde_json::Value;

use crate::{
    api::pacing::RESERVATION_LAPSES,
    change::{Shape, is_overwritten, is_same_content, replay},
    lifecycle::{
        TargetRead,
        active::{ActiveRun, Context},
        objects::read_target,
        request::Request,
        rollout,
        supervision::{base, quoted},
    },
    machine::Reason,
    queue::run_status::TARGET_DELETED,
    time::Time,
    tools::integration::ToolProgress,
};

const NEVER_LANDED: &str = "admitted, but the write never landed";

pub(in crate::lifecycle) struct ExternalWriter;

impl ExternalWriter {
    /// The API server has yet to store the change, and another webhook may refuse it.
    pub(in crate::lifecycle) fn start_direct(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let (now, is_by_tool) = (context.now, active.run.spec.kind.tool().is_some());
        let has_written = active.run.spec.kind.tool().is_some_and(|change| change.has_written);
        let (live, shape) = match active.object(0) {
            None => return read_target(),
            Some(read) if has_written => {
                if let TargetRead::Found(live, _) = read {
                    active.note_sync(&live);
                }
                return active.started("", now);
            }

            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) if is_by_tool => return self.await_landing(active, now),
            Some(TargetRead::Gone) => return active.end(Reason::TargetDeleted, TARGET_DELETED),
            Some(TargetRead::Failed(_)) if active.namespace_is_going(0, context) => return active.end_with_namespace(),
            Some(TargetRead::Failed(error)) if !error.is_refusal() => return Some(Request::Done(Err(error))),
            Some(TargetRead::Failed(_)) if is_by_tool => return self.await_landing(active, now),
            Some(TargetRead::Failed(_)) => {
                // All that can be kept is the interval.
                active.status.started_at = Some(now);
                let why = "admitted; its author may not read the target, so the rollout was not followed";
                return active.end(Reason::RolledOut, why);
            }
        };
        let has_landed = match active.tool_objects().first() {
            None if !self.has_moved(active, &live) => false,
            None if is_overwritten(&active.run.spec.steps, &live, &shape) => {
                // It may have landed first, so the interval is kept. The rollout is the other change's.
                active.status.started_at = Some(now);
                return active.end(Reason::LaterChange, "admitted, but somebody else has changed the same fields");
            }
            None => self.shows_change(active, &live, &shape),
            // Flux begins with a dry run. If another is denied, it writes nothing.
            Some(first) if first.target.is_kustomization() => match active.tool_progress(&live) {
                ToolProgress::Underway => false,
                ToolProgress::Failed(why) => {
                    return active.end(Reason::WaitedTooLong, format!("{NEVER_LANDED}: {}", quoted(&why)));
                }
                _ => return active.end(Reason::WaitedTooLong, NEVER_LANDED),
            },
            Some(_) => active.tool_progress(&live) != ToolProgress::NotBegun,
        };
        if has_landed { active.started(rollout::version_of(&live), now) } else { self.await_landing(active, now) }
    }

    fn has_moved(&self, active: &ActiveRun, live: &Value) -> bool {
        let (before, current) = (base(&active.run), rollout::revision(live, None));
        match before.generation.zip(current.generation) {
            Some((before, current)) => current > before,
            None => current.resource_version != before.resource_version,
        }
    }

    /// Somebody else's write raises the generation too, so what was asked for must be there as well.
    fn shows_change(&self, active: &ActiveRun, live: &Value, shape: &Shape) -> bool {
        !replay(&active.run.spec.steps, live, shape).is_ok_and(|it| !is_same_content(live, &it, shape))
    }

    fn await_landing(&mut self, active: &mut ActiveRun, now: Time) -> Option<Request> {
        if now - active.run.spec.queued_at >= RESERVATION_LAPSES {
            return active.end(Reason::WaitedTooLong, NEVER_LANDED);
        }
        active.look_again("admitted; waiting for the write".into(), active.run.spec.queued_at, now)
    }
}
