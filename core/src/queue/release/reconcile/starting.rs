//! The start of a release: the attempt in the run's status, then the slots, then the start in the run's status.

use std::sync::Arc;

use super::{Action, Context, ReleaseReconciler};
use crate::{
    api_error::{ApiError, ErrorKind},
    policy::Policy,
    queue::{
        readiness::{first_window_wait, is_open_for, is_overridden},
        rollout,
        slots::Claim,
    },
    resources::{ObjectChange, ReleaseObject, ReleaseRollout, ReleaseStatus, Revision},
};

/// The windows that hold the writes which have just passed their dry runs.
pub(super) struct Checked {
    pub windows: Vec<Arc<Policy>>,
    /// Those that guard an object in a namespace for which `run now` makes no override.
    pub beyond_overrides: Vec<Arc<Policy>>,
}

/// How far this reconciler's own attempt has come.
#[derive(Default)]
pub(super) enum Attempt {
    #[default]
    None,
    Recorded(Checked),
    TakingSlots(Checked),
    HasSlots(Checked),
    NoSlots(Option<ApiError>),
}

impl ReleaseReconciler {
    pub(super) fn begin_attempt(&mut self, checked: Checked, context: &Context) -> Option<Action> {
        let Context { index, observed, now, .. } = context;
        if first_window_wait(index, &self.run, &observed.windows, *now).is_some() {
            return Some(Action::Done(Ok(None)));
        }
        // The scheduler went by the windows that guarded the objects when the release was queued.
        let shut = checked.beyond_overrides.iter().find(|policy| !policy.outlook(*now).admits());
        let shut = shut.map(|policy| format!("window {} is not open", policy.name));
        let wait = first_window_wait(index, &self.run, &checked.windows, *now).map(|reason| reason.to_string());
        if let Some(reason) = wait.or(shut) {
            return self.retry_later(ApiError::new(ErrorKind::Held, &reason), *now, |_| {});
        }
        self.attempt = Attempt::Recorded(checked);
        self.update(|status| {
            status.attempts += 1;
            if status.failures == 0 {
                status.message = "writing the release".into();
            }
            status.attempt = Some(Revision::default());
            status.rehearsed = self.run.metadata.generation;
            status.retry_at = None;
        })
    }

    /// An attempt of another reconciler's is dropped. That also keeps its maker from recording the start.
    pub(super) fn continue_attempt(&mut self, context: &Context) -> Option<Action> {
        let Context { index, observed, now, .. } = context;
        let overrides = index.overrides_for(&self.run);
        match std::mem::take(&mut self.attempt) {
            Attempt::Recorded(checked) if !observed.facts.cancelled => {
                let action = Action::TakeSlots(checked.windows.clone(), Claim::for_run(&self.run, *now));
                self.attempt = Attempt::TakingSlots(checked);
                Some(action)
            }
            Attempt::HasSlots(checked)
                if !observed.facts.cancelled
                    && is_open_for(&checked.windows, &overrides, *now)
                    && is_open_for(&checked.beyond_overrides, &[], *now) =>
            {
                let rollouts = self.rollouts(context);
                self.update(|status| {
                    status.started_at = Some(*now);
                    status.overridden = is_overridden(index, &self.run, &checked.windows, *now);
                    status.failures = 0;
                    status.release = Some(ReleaseStatus { written: 0, rollouts });
                    status.message = "writing the objects".into();
                })
            }
            Attempt::NoSlots(Some(error)) => self.retry_later(error, *now, |status| status.attempt = None),
            _ => self.keep_waiting(|status| status.attempt = None),
        }
    }

    /// The objects whose controllers tell when they are done, as they are before the first write.
    fn rollouts(&self, context: &Context) -> Vec<ReleaseRollout> {
        let rollout = |(at, object): (usize, &ReleaseObject)| {
            let signal = rollout::signal(&context.observed.windows, &object.target);
            let live = self.live.get(&at).and_then(|read| read.as_ref().ok()?.object.as_deref());
            let before = live.map(|live| rollout::revision(live, signal)).unwrap_or_default();
            let rolls = object.change != ObjectChange::Unchanged && (signal.is_some() || object.target.group == "apps");
            rolls.then(|| ReleaseRollout { object: at as u32, before, ..ReleaseRollout::default() })
        };
        self.objects().iter().enumerate().filter_map(rollout).collect()
    }
}
