//! The stage in which a run that is rolled out is watched.

use std::collections::BTreeMap;

use super::{
    objects::Look,
    soak,
    soak::{Pods, Soaking},
    workload::Workload,
};
use crate::{
    api::{ReleaseRollout, Soak},
    lifecycle::{
        Request,
        active::{ActiveRun, Context},
    },
    machine::Reason,
    queue::{intake::at_once::next_in_line, run_status::TARGET_DELETED},
};

impl ActiveRun {
    pub(super) fn soak(&mut self, context: &Context) -> Option<Request> {
        let (rollouts, windows) = (self.rollouts(), &context.observed.windows);
        let earlier = self.status.soak.clone().unwrap_or(Soak { since: context.now, available: Vec::new() });
        let counted = |(number, one): (usize, &ReleaseRollout)| {
            let generation = self.status.soak_generations.get(number).copied();
            let pods = earlier.available.get(number).map(|available| Pods { available: *available, generation });
            (one.object as usize, pods)
        };
        let counted: BTreeMap<usize, Option<Pods>> = rollouts.iter().enumerate().map(counted).collect();
        let looks = self.look_at(counted.keys().copied(), context, |this, at, live| {
            let mut pods = counted[&at].unwrap_or_else(|| Pods::of(this.target(at), live));
            let outage = pods.outage(this.target(at), live, windows);
            let workload = outage.as_ref().and_then(|_| Workload::of(this.target(at), live)).map(Box::new);
            Look::Soak(pods, outage, workload)
        });
        let looks = match looks {
            Ok(looks) => looks,
            Err(read) => return Some(read),
        };
        let mut soaking = soak::judge(context.index, &self.run, windows, earlier.since, context.now);
        let (mut all, mut deleted, mut ailing) = (Vec::new(), Vec::new(), Vec::new());
        for (at, look) in looks {
            let mut pods = counted[&at].unwrap_or_default();
            match look {
                Look::Soak(now, outage, workload) => {
                    ailing.extend(workload.map(|workload| *workload));
                    pods = now;
                    if let Some(outage) = outage {
                        let why = self.naming(at, &outage.why);
                        soaking = soaking.after(soak::Outage { why, ..outage }, earlier.since, windows, context.now);
                    }
                }
                Look::Unreadable(_) | Look::Skipped => {}
                _ => deleted.push(at),
            }
            all.push(pods);
        }
        self.status.soak = Some(Soak { available: all.iter().map(|pods| pods.available).collect(), ..earlier });
        self.status.soak_generations = all.iter().map_while(|pods| pods.generation).collect();
        let is_over = deleted.len() == rollouts.len() || matches!(soaking, Soaking::Passed(_));
        if let Some(at) = deleted.first().filter(|_| is_over) {
            return self.end(Reason::TargetDeleted, self.naming(*at, TARGET_DELETED));
        }
        match soaking {
            Soaking::Failed(why) => self.fail_with_cause(&ailing, (Reason::SoakFailed, why), context),
            Soaking::Underway(..) if let Some(later) = next_in_line(context.index, context.entry) => {
                self.make_way(later)
            }
            Soaking::Underway(message, pause) => {
                self.status.message = message;
                self.save_and_stop(Ok(Some(pause)))
            }
            Soaking::Passed(more) => {
                self.status.soaked = true;
                self.status.message = self.completion_message(&more);
                self.go_on(context.now)
            }
        }
    }
}
