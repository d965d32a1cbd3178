//! The start of a release that goes in at once.

use super::check::{Check, open_windows};
use crate::{
    index::reversals::{JudgedObject, records_of_release},
    lifecycle::{
        Request,
        active::{ActiveRun, Context},
        writer::PayloadWriter,
    },
    machine::Reason,
    queue::intake::at_once::admit,
    time::Time,
};

impl PayloadWriter {
    pub(super) fn judged_objects<'a>(&'a self, active: &'a ActiveRun) -> Vec<JudgedObject<'a>> {
        let judged = |(at, check): (&usize, &'a Check)| JudgedObject {
            target: active.target(*at),
            guards: &check.guards,
            reversals: &check.reversals,
        };
        self.checks.iter().map(judged).collect()
    }

    /// The request for what `allowRollbacksFor` keeps of a release that is about to begin, unless it has been made.
    pub(super) fn record_reverses(&mut self, active: &ActiveRun, now: Time) -> Option<Request> {
        if std::mem::replace(&mut self.has_recorded_reverses, true) {
            return None;
        }
        Some(records_of_release(&active.run, &self.judged_objects(active), now))
            .filter(|all| !all.is_empty())
            .map(Request::Record)
    }

    /// For one whose objects have all been checked. It needs no slot, so its attempt and its start are one write.
    pub(super) fn start_at_once(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let Context { index, now, .. } = *context;
        let judged = match (self.trusts_sender, open_windows(active, context)) {
            (true, Some(open)) => Ok((open, false)),
            (true, None) => {
                self.checks.clear();
                self.trusts_sender = false;
                active.objects.rewind(0);
                return None;
            }
            (false, _) => {
                let open =
                    context.observed.windows.iter().filter(|policy| policy.outlook(now).admits()).cloned().collect();
                admit(index, &self.judged_objects(active), now).map(|is_overridden| (open, is_overridden))
            }
        };
        let (open, is_overridden) = match judged {
            Ok(judged) => judged,
            Err(why) => return active.end_unwritten(Reason::NotAdmitted, &why),
        };
        active.note_dry_run_passed();
        if !active.is_due {
            return active.keep_waiting();
        } else if let Some(request) = self.record_reverses(active, now) {
            return Some(request);
        }
        active.status.attempts += 1;
        active.status.attempted_at = Some(now);
        active.status.overridden = is_overridden;
        self.record_start(active, &open, now);
        active.save()
    }
}
