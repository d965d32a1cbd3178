//! A release whose rollouts are complete, and that is still watched.

use super::{Action, Context, Live, ReleaseReconciler, following::Verdict};
use crate::{
    queue::{
        release::qualified_name,
        rollout,
        soak::{self, Soaking},
    },
    resources::Soak,
};

impl ReleaseReconciler {
    pub(super) fn soak(&mut self, context: &Context) -> Option<Action> {
        let rollouts = self.run.progress().release.iter().flat_map(|progress| &progress.rollouts);
        let watched: Vec<usize> =
            rollouts.map(|one| one.object as usize).filter(|at| *at < self.objects().len()).collect();
        let unread: Vec<usize> = watched.iter().copied().filter(|at| !self.live.contains_key(at)).collect();
        if !unread.is_empty() {
            return Some(Action::Read(unread));
        }
        let live = |at: &usize| match self.live.get(at) {
            Some(Ok(Live { object: Some(live), .. })) => Some((&self.objects()[*at].target, live)),
            _ => None,
        };
        let Some(Soak { since, available }) = self.run.progress().soak.clone() else {
            let available = watched.iter().map(|at| live(at).map_or(0, |(target, live)| soak::available(target, live)));
            return self
                .update(|status| status.soak = Some(Soak { since: context.now, available: available.collect() }));
        };
        let windows = &context.observed.windows;
        let outage = watched.iter().zip(available).find_map(|(at, at_first)| {
            let (target, live) = live(at)?;
            let why = soak::outage(target, live, rollout::signal(windows, target), at_first)?;
            Some(Soaking::Failed(format!("{}: {why}", qualified_name(target))))
        });
        match outage.unwrap_or_else(|| soak::judge(context.index, &self.run, windows, since, context.now)) {
            Soaking::Underway(message, pause) => {
                self.update_and_stop(Ok(Some(pause)), |status| status.message = message)
            }
            Soaking::Failed(why) => self.conclude(Verdict::Failed(why)),
            Soaking::Passed(more) => {
                self.conclude(Verdict::Succeeded);
                self.ending.as_mut()?.message += &more;
                None
            }
        }
    }
}
