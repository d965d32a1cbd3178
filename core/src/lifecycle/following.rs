//! The rollouts of a run that is written, its soak, and the rollouts of its rollback.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    active::Context,
    request::{Request, TargetRead},
    rollback::Outcome,
    rollout::{
        Progress, {self},
    },
    soak::{
        Pods, Soaking, {self},
    },
};
use crate::{
    api::{FollowedObject, Phase, ReleaseRollout, Revision, Soak},
    api_error::ApiError,
    lifecycle::{ActiveRun, objects::Look},
    machine::Reason,
    policy::Signal,
    queue::run_status::TARGET_DELETED,
    release::qualified_name,
    text::shorten,
    time::{Time, format_duration},
};

/// An outage is no reason to leave a run half done. But the status is stored between tries, so an error that comes
/// this often is not one that every request gets.
pub(super) const MOST_TRIES: u32 = 10;

/// What the rollouts of a run have come to. Each text is about the first object to which it applies.
#[derive(Default)]
struct Rollouts {
    failed: Option<String>,
    awaited: Option<String>,
    deleted: Option<String>,
    /// The StatefulSets whose rollback is awaited, by their index.
    sets: Vec<(usize, Value)>,
}

impl ActiveRun {
    /// A single run keeps the version from before its write in its attempt, or in that of its rollback.
    fn rollouts(&self) -> Vec<ReleaseRollout> {
        if self.run.spec.kind.is_release() {
            return self.status.release.iter().flat_map(|progress| progress.rollouts.clone()).collect();
        }
        if self.run.spec.kind.tool().is_some() {
            let rollout = |(object, followed): (u32, &FollowedObject)| ReleaseRollout {
                object,
                before: followed.before.clone(),
                ..ReleaseRollout::default()
            };
            return (0..).zip(self.tool_objects()).map(rollout).collect();
        }
        let attempt = self.status.rollback.as_ref().map_or(&self.status.attempt, |rollback| &rollback.attempt);
        let reserved = self.run.spec.kind.reservation().map(|reservation| &reservation.base);
        let before = attempt.as_ref().or(reserved).cloned().unwrap_or_default();
        vec![ReleaseRollout { before, ..ReleaseRollout::default() }]
    }

    fn put_rollouts(&mut self, mut rollouts: Vec<ReleaseRollout>) {
        if let Some(progress) = &mut self.status.release {
            progress.rollouts = rollouts;
        } else if self.run.spec.kind.tool().is_none()
            && let Some(moved) = rollouts.pop().filter(|one| one.before != self.rollouts()[0].before)
        {
            let attempt = self.status.rollback.as_mut().map_or(&mut self.status.attempt, |it| &mut it.attempt);
            *attempt = Some(moved.before);
        }
    }

    /// What each followed object shows, by `look` if it can be read. Gives the request for those that are not read
    /// yet. The objects of a release are forgotten at once, so that they are never in memory together.
    fn look_at(
        &mut self,
        objects: impl Iterator<Item = usize>,
        context: &Context,
        look: impl Fn(&Self, usize, &Value) -> Look,
    ) -> Result<BTreeMap<usize, Look>, Request> {
        let mut unread = Vec::new();
        for at in objects {
            let found = match self.object(at) {
                _ if self.objects.looks.contains_key(&at) => continue,
                None => {
                    unread.push(at);
                    continue;
                }
                Some(TargetRead::Found(live, _)) => look(self, at, &live),
                // A tool deletes what it has written, and whoever starts a sync need not be able to read its objects.
                Some(TargetRead::Gone) if self.run.spec.kind.tool().is_some() => Look::Skipped,
                Some(TargetRead::Failed(error)) if self.run.spec.kind.tool().is_some() && error.is_refusal() => {
                    Look::Skipped
                }
                Some(TargetRead::Failed(error)) if !self.namespace_is_going(at, context) => Look::Unreadable(error),
                Some(_) => Look::Gone,
            };
            self.objects.looks.insert(at, found);
            if self.run.spec.kind.is_release() || at > 0 {
                self.objects.forget(at);
            }
        }
        if unread.is_empty() { Ok(std::mem::take(&mut self.objects.looks)) } else { Err(Request::Read(unread)) }
    }

    /// `text` with the name of the object, if the run has several.
    fn naming(&self, at: usize, text: &str) -> String {
        let has_several = self.run.spec.kind.is_release() || at > 0;
        if has_several { format!("{}: {text}", qualified_name(self.target(at))) } else { text.to_owned() }
    }

    /// Gives the request for the objects, unless they have been read.
    fn observe_rollouts(&mut self, context: &Context) -> Result<Rollouts, Request> {
        let mut rollouts = self.rollouts();
        let under_way = rollouts.iter().filter(|one| !one.complete);
        let before: BTreeMap<usize, &Revision> = under_way.map(|one| (one.object as usize, &one.before)).collect();
        let since = self.status.rollback.as_ref().and_then(|it| it.written_at).or(self
            .status
            .release
            .as_ref()
            .and_then(|it| it.since));
        let waited = context.now - since.or(self.status.started_at).unwrap_or(context.now);
        let half_timeout = rollout::timeout(&context.observed.windows) / 2;
        let mut looks = self.look_at(before.keys().copied(), context, |this, at, live| {
            let (signal, mut before) =
                (rollout::signal(&context.observed.windows, this.target(at)), before[&at].clone());
            rollout::note_movement(&mut before, live, signal);
            let has_settled =
                signal.and_then(Signal::settles_after).is_some_and(|after| waited >= after.min(half_timeout));
            let compared = if has_settled { Revision::default() } else { before.clone() };
            let of_object = || rollout::progress(this.target(at), live, signal, &compared);
            let is_undone_set = this.status.rollback.is_some() && live["kind"] == "StatefulSet";
            Look::Rollout(
                this.tool_progress(at, live).unwrap_or_else(of_object),
                before,
                is_undone_set.then(|| live.clone()),
            )
        })?;
        let mut found = Rollouts::default();
        for one in rollouts.iter_mut().filter(|one| !one.complete) {
            let at = one.object as usize;
            let (first, message) = match looks.remove(&at) {
                Some(Look::Rollout(progress, before, set)) => {
                    found.sets.extend(set.filter(|_| progress != Progress::Complete).map(|set| (at, set)));
                    one.before = before;
                    match progress {
                        Progress::Failed(why) => (&mut found.failed, why),
                        Progress::Underway(what) => (&mut found.awaited, what),
                        Progress::Complete => {
                            one.complete = true;
                            one.message.clear();
                            continue;
                        }
                    }
                }
                Some(Look::Skipped) => continue,
                Some(Look::Unreadable(error)) => (&mut found.awaited, format!("the target cannot be read: {error}")),
                _ => (&mut found.deleted, TARGET_DELETED.to_owned()),
            };
            first.get_or_insert_with(|| self.naming(at, &message));
            one.message = shorten(&message, 200);
        }
        self.put_rollouts(rollouts);
        Ok(found)
    }

    pub(super) fn follow_rollouts(&mut self, context: &Context) -> Option<Request> {
        let since = self.status.release.as_ref().and_then(|progress| progress.since);
        let started = since.or(self.status.started_at).unwrap_or(context.now);
        match self.observe_rollouts(context) {
            Err(read) => Some(read),
            Ok(Rollouts { failed: Some(why), .. }) => self.fail(Reason::RolloutFailed, why, context),
            Ok(Rollouts { awaited: Some(awaited), .. }) => match self.lateness(context) {
                Some(limit) => {
                    let why = format!("the rollout did not end within runTimeout ({limit}): {awaited}");
                    self.fail(Reason::TimedOut, why, context)
                }
                None => self.look_again(self.with_count(awaited), started, context.now),
            },
            Ok(Rollouts { deleted: Some(why), .. }) => self.end(Reason::TargetDeleted, why),
            Ok(_) => {
                self.status.rolled_out = true;
                self.status.soaked = self.is_at_once || soak::length(&context.observed.windows).is_zero();
                self.status.message = self.completion_message("");
                self.go_on(context.now)
            }
        }
    }

    fn with_count(&self, awaited: String) -> String {
        let Some(progress) = &self.status.release else { return awaited };
        let done = progress.rollouts.iter().filter(|one| one.complete).count();
        format!("{done} of {} rollouts are complete; {awaited}", progress.rollouts.len())
    }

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
            Look::Soak(pods, outage)
        });
        let looks = match looks {
            Ok(looks) => looks,
            Err(read) => return Some(read),
        };
        let mut soaking = soak::judge(context.index, &self.run, windows, earlier.since, context.now);
        let (mut all, mut deleted) = (Vec::new(), Vec::new());
        for (at, look) in looks {
            let mut pods = counted[&at].unwrap_or_default();
            match look {
                Look::Soak(now, outage) => {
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
            Soaking::Failed(why) => self.fail(Reason::SoakFailed, why, context),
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

    pub(super) fn completion_message(&self, soaked: &str) -> String {
        let lead =
            if self.run.spec.kind.is_release() { "the release is rolled out" } else { "the rollout is complete" };
        let is_pruned = |at: usize| self.run.release_objects().get(at).is_some_and(|it| it.phase == Phase::Prune);
        let records = self.status.release.iter().flat_map(|progress| &progress.changed);
        let spared = records.filter(|record| is_pruned(record.object as usize)).take(3);
        let spared = spared
            .map(|it| format!("; {} was not pruned: {}", qualified_name(self.target(it.object as usize)), it.stays));
        let soaked = soaked.to_owned() + &spared.collect::<String>();
        let kept: Vec<&str> = self.status.kept.iter().map(|kept| kept.field.as_str()).collect();
        if kept.is_empty() {
            return format!("{lead}{soaked}");
        }
        format!("{lead}{soaked}; {} was left as somebody else has set it since the run was queued", kept.join(", "))
    }

    pub(super) fn follow_rollback(&mut self, context: &Context) -> Option<Request> {
        let found = match self.observe_rollouts(context) {
            Ok(found) => found,
            Err(read) => return Some(read),
        };
        if let Some((at, set)) = found.sets.into_iter().find(|(at, _)| self.unstuck.insert(*at)) {
            return Some(Request::DeleteStuckPods(at, set));
        }
        // A Deployment goes on saying that it has failed until the old version is back, so only time tells.
        if let Some(awaited) = found.awaited.or(found.failed) {
            return self.await_rollback(&awaited, context);
        }
        let outcome = match found.deleted {
            Some(why) if !self.run.spec.kind.is_release() => Outcome::LeftAlone(why),
            _ => self.undone_in_full(),
        };
        self.end_rollback(outcome)
    }

    /// The run's timeout, if that has passed. What the plugin applies itself has its user to give up.
    pub(super) fn lateness(&self, context: &Context) -> Option<String> {
        self.time_is_over(context).filter(|_| !self.is_at_once)
    }

    pub(super) fn time_is_over(&self, Context { observed, now, .. }: &Context) -> Option<String> {
        let limit = rollout::timeout(&observed.windows);
        let since = self.status.release.as_ref().and_then(|progress| progress.since).or(self.status.started_at);
        since.is_some_and(|since| *now - since >= limit).then(|| format_duration(limit))
    }

    /// What follows the rollouts or the soak has a `runTimeout` of its own. It begins only once their end is stored, since
    /// another leader may have seen them fail.
    fn go_on(&mut self, now: Time) -> Option<Request> {
        let count = self.run.release_objects().len();
        self.status.release.as_mut().filter(|progress| (progress.written as usize) < count)?.since = Some(now);
        self.save()
    }

    /// Counts a failed try, and says whether `error` is one to give up on once the time is over.
    pub(super) fn is_persistent(&mut self, error: &ApiError) -> bool {
        self.status.failures = (self.status.failures + 1).min(MOST_TRIES);
        !error.is_outage() || self.status.failures == MOST_TRIES
    }

    /// The next look comes soon at first, and later once a second.
    pub(super) fn look_again(&mut self, message: String, since: Time, now: Time) -> Option<Request> {
        self.status.message = message;
        let pause = ((now - since) / 4).clamp(TimeDelta::milliseconds(20), TimeDelta::seconds(1));
        self.save_and_stop(Ok(Some(pause)))
    }

    /// In a namespace that is being deleted, the author's rights may go before the object does.
    pub(super) fn namespace_is_going(&self, at: usize, context: &Context) -> bool {
        let is_single = !self.run.spec.kind.is_release();
        context.index.namespaces.get(self.target(at).home()).map_or(is_single, |namespace| namespace.terminating)
    }

    pub(super) fn end_with_namespace(&mut self) -> Option<Request> {
        self.end(Reason::TargetDeleted, "the namespace is being deleted")
    }
}
