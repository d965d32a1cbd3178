//! The rollouts of a release that is written, and the end of any release that has begun.

use chrono::TimeDelta;

use super::{Action, Context, Live, ReleaseReconciler};
use crate::{
    machine::RunFacts,
    queue::{
        release::qualified_name,
        rollout::{self, Progress},
        soak,
    },
    resources::{MaintenanceRun, ReleaseRollout},
    time::format_duration,
};

/// How a release that has begun has gone.
pub(super) enum Verdict {
    Succeeded,
    Failed(String),
    TimedOut(String),
}

/// The run's timeout, if that has passed.
pub(super) fn lateness(run: &MaintenanceRun, Context { observed, now, .. }: &Context) -> Option<String> {
    let limit = rollout::timeout(&observed.windows);
    run.progress().started_at.filter(|started| *now - *started >= limit).map(|_| format_duration(limit))
}

impl ReleaseReconciler {
    /// Every release that has begun ends here, while its payload is still there.
    pub(super) fn conclude(&mut self, verdict: Verdict) -> Option<Action> {
        let begun = RunFacts { written: true, ..RunFacts::default() };
        match verdict {
            Verdict::Succeeded => self.end(RunFacts { complete: true, ..begun }, "the release is rolled out"),
            Verdict::Failed(why) => self.end(RunFacts { rollout_failed: true, ..begun }, why),
            Verdict::TimedOut(why) => self.end(RunFacts { timed_out: true, ..begun }, why),
        }
    }

    pub(super) fn follow_rollouts(&mut self, context: &Context) -> Option<Action> {
        let mut progress = self.run.progress().release.clone().unwrap_or_default();
        let open = progress.rollouts.iter().filter(|one| !one.complete).map(|one| one.object as usize);
        let unread: Vec<usize> = open.filter(|at| *at < self.objects().len() && !self.live.contains_key(at)).collect();
        if !unread.is_empty() {
            return Some(Action::Read(unread));
        }
        let (mut failure, mut awaited) = (None, None);
        for one in progress.rollouts.iter_mut().filter(|one| !one.complete) {
            let name = self.objects().get(one.object as usize).map(|object| qualified_name(&object.target));
            let (first, message) = match self.progress_of(one, context) {
                Progress::Complete => {
                    one.complete = true;
                    one.message.clear();
                    continue;
                }
                Progress::Failed(why) => (&mut failure, why),
                Progress::Underway(what) => (&mut awaited, what),
            };
            first.get_or_insert(format!("{}: {message}", name.unwrap_or_default()));
            one.message = message;
        }
        match (failure, awaited, lateness(&self.run, context)) {
            (Some(why), ..) => self.conclude(Verdict::Failed(why)),
            (None, None, _) if !soak::length(&context.observed.windows).is_zero() => {
                return self.update(|status| status.release = Some(progress)).or_else(|| self.soak(context));
            }
            (None, None, _) => self.conclude(Verdict::Succeeded),
            (None, Some(awaited), Some(limit)) => self
                .conclude(Verdict::TimedOut(format!("the rollout did not end within runTimeout ({limit}): {awaited}"))),
            (None, Some(awaited), None) => {
                // The next look comes soon at first, and later once a second.
                let age = context.now - self.run.progress().started_at.unwrap_or(context.now);
                let pause = (age / 4).clamp(TimeDelta::milliseconds(50), TimeDelta::seconds(1));
                self.result = Some(Ok(Some(pause)));
                let done = progress.rollouts.iter().filter(|one| one.complete).count();
                let message = format!("{done} of {} rollouts are complete; {awaited}", progress.rollouts.len());
                return self.update(|status| {
                    status.release = Some(progress);
                    status.message = message;
                });
            }
        };
        self.update(|status| status.release = Some(progress))
    }

    pub(super) fn progress_of(&self, one: &mut ReleaseRollout, context: &Context) -> Progress {
        let at = one.object as usize;
        match self.objects().get(at).zip(self.live.get(&at)) {
            Some((object, Ok(Live { object: Some(live), .. }))) => {
                let signal = rollout::signal(&context.observed.windows, &object.target);
                rollout::note_movement(&mut one.before, live, signal);
                rollout::progress(&object.target, live, signal, &one.before)
            }
            Some((_, Err(error))) => Progress::Underway(format!("it cannot be read: {error}")),
            // Somebody has deleted it, so there is nothing to wait for.
            _ => Progress::Complete,
        }
    }
}
