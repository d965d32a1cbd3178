//! The rollouts of a run that is written, its soak, and the rollouts of its rollback.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    active::Context,
    request::{Request, TargetRead},
    rollback::Outcome,
    rollout::{
        NO_CONDITION, Progress, {self},
    },
    soak::{self},
    supervision::UNREADABLE,
    workload::Workload,
};
use crate::{
    api::{FollowedObject, MaintenanceRun, Phase, ReleaseRollout, Revision},
    api_error::ApiError,
    lifecycle::{active::ActiveRun, objects::Look},
    machine::Reason,
    names::WAIT_ANNOTATION,
    policy::Signal,
    queue::{intake::at_once::next_in_line, run_status::TARGET_DELETED},
    release::qualified_name,
    text::{shorten, some_of},
    time::{Time, format_duration},
};

/// An outage is no reason to leave a run half done. But the status is stored between tries, so an error that comes
/// this often is not one that every request gets.
pub(super) const MOST_TRIES: u32 = 10;

/// The pods of a rollout are read once it has stood still for so long, and then this often.
const STANDS_STILL_AFTER: TimeDelta = TimeDelta::seconds(15);
const MOST_DIAGNOSED: usize = 10;
/// How long a new object is given to get a condition Ready.
const CONDITION_COMES_WITHIN: TimeDelta = TimeDelta::seconds(5);
const MOST_UNFOLLOWED: usize = 20;
/// A sync has written its first workloads by then.
const LENDS_AFTER: TimeDelta = TimeDelta::seconds(5);

/// What the rollouts of a run have come to. Each text is about the first object to which it applies.
#[derive(Default)]
struct Rollouts {
    failed: Option<String>,
    awaited: Option<String>,
    deleted: Option<String>,
    /// The StatefulSets whose rollback is awaited, by their index.
    sets: Vec<(usize, Value)>,
    /// The first few that are not complete, those that have failed first, by their index.
    workloads: Vec<(usize, Workload)>,
}

impl ActiveRun {
    /// A single run keeps the version from before its write in its attempt, or in that of its rollback.
    pub(super) fn rollouts(&self) -> Vec<ReleaseRollout> {
        if self.run.spec.kind.is_release() {
            return self.status.release.iter().flat_map(|progress| progress.rollouts.clone()).collect();
        }
        if self.run.spec.kind.tool().is_some() {
            let rollout = |(object, followed): (u32, &FollowedObject)| ReleaseRollout {
                object,
                before: followed.before.clone(),
                ..ReleaseRollout::default()
            };
            return (0..).zip(self.tool_objects()).skip(1).map(rollout).collect();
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
    pub(super) fn look_at(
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
                    self.note_unfollowed(at, UNREADABLE);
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
    pub(super) fn naming(&self, at: usize, text: &str) -> String {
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

            let is_undone_set = this.status.rollback.is_some() && live["kind"] == "StatefulSet";
            let progress = match rollout::progress(this.target(at), live, signal, &compared) {
                _ if this.is_paced_cordon(context) => rollout::node_progress(live),
                Progress::Unfollowed(NO_CONDITION)
                    if before.resource_version.is_empty() && waited < CONDITION_COMES_WITHIN.min(half_timeout) =>
                {
                    Progress::Underway("waiting for its controller to see it".into())
                }
                progress => progress,
            };
            let workload = Workload::of(this.target(at), live).filter(|_| progress != Progress::Complete).map(Box::new);
            Look::Rollout { progress, before, workload, set: is_undone_set.then(|| live.clone()) }
        })?;
        let mut found = Rollouts::default();
        for one in rollouts.iter_mut().filter(|one| !one.complete) {
            let at = one.object as usize;
            let (first, message) = match looks.remove(&at) {
                Some(Look::Rollout { progress, before, workload, set }) => {
                    one.before = before;
                    let workload = workload.map(|workload| (at, *workload));
                    match progress {
                        Progress::Failed(why) => {
                            found.workloads.splice(..0, workload);
                            found.sets.extend(set.map(|set| (at, set)));
                            (&mut found.failed, why)
                        }
                        Progress::Underway(what) => {
                            found.workloads.extend(workload);
                            found.sets.extend(set.map(|set| (at, set)));
                            (&mut found.awaited, what)
                        }
                        Progress::Unfollowed(_) | Progress::Complete => {
                            one.complete = true;
                            one.message.clear();
                            if let Progress::Unfollowed(why) = progress {
                                one.message = format!("not followed: {why}");
                                self.note_unfollowed(at, why);
                            }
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
        found.workloads.truncate(MOST_DIAGNOSED);
        Ok(found)
    }

    pub(super) fn note_unfollowed(&mut self, at: usize, why: &str) {
        let entry = format!("{} ({why})", self.target(at).reference());
        let known = &mut self.status.unfollowed;
        if self.status.rollback.is_none() && known.len() < MOST_UNFOLLOWED && !known.contains(&entry) {
            known.push(entry);
        }
    }

    pub(super) fn follow_rollouts(&mut self, context: &Context) -> Option<Request> {
        if let Some(request) = self.follow_tool(context) {
            return Some(request);
        }
        let Rollouts { mut failed, mut awaited, deleted, workloads, .. } = match self.observe_rollouts(context) {
            Ok(found) => found,
            Err(read) => return Some(read),
        };
        let (has_waited, tool) = (context.now - self.waiting_since(context.now) >= LENDS_AFTER, &mut self.status.tool);
        if !tool.failure.is_empty() {
            failed = Some(tool.failure.clone());
        } else if !tool.ended && self.run.spec.kind.tool().is_some() {
            tool.lends_slots = has_waited && awaited.is_none();
            awaited.get_or_insert_with(|| "waiting for the tool to end".into());
        }
        if let Some(why) = failed {
            return self.fail_rollout(workloads, Reason::RolloutFailed, why, context);
        } else if let Some(awaited) = awaited {
            return self.await_rollouts(awaited, workloads, context);
        } else if let Some(why) = deleted {
            return self.end(Reason::TargetDeleted, why);
        } else if !self.status.tool.cut_short.is_empty() {
            return self.end(Reason::LaterChange, self.status.tool.cut_short.clone());
        }
        let windows = &context.observed.windows;
        let is_direct =
            self.is_local || (self.run.starts_at_once() && !windows.iter().any(|policy| policy.supervises()));
        self.status.rolled_out = true;
        self.status.look_at = None;
        self.status.soaked = is_direct || soak::length(windows).is_zero();
        self.status.message = self.completion_message("");
        self.go_on(context.now)
    }

    fn await_rollouts(
        &mut self,
        awaited: String,
        workloads: Vec<(usize, Workload)>,
        context: &Context,
    ) -> Option<Request> {
        if let Some(later) = next_in_line(context.index, context.entry) {
            return self.make_way(later);
        } else if let Some(limit) = self.lateness(context) {
            let why = format!("the rollout did not end within runTimeout ({limit}): {awaited}");
            return self.fail_rollout(workloads, Reason::TimedOut, why, context);
        }
        let (message, now) = (self.with_count(awaited), context.now);
        let stands_still = self.status.look_at.filter(|_| self.status.message.starts_with(&message));
        if stands_still.is_some_and(|at| now < at) {
            return self.look_again(self.status.message.clone(), self.waiting_since(now), now);
        }
        let mut problem = None;
        for (at, workload) in workloads.iter().filter(|_| stands_still.is_some()) {
            match self.diagnose(workload, now) {
                Err(request) => return Some(request),
                Ok(Some(found)) if found.is_hopeless && workload.fails_early => {
                    self.status.cause = Some(found.problem);
                    let why = self.naming(*at, "all its new pods are stuck");
                    return self.fail_rollout(Vec::new(), Reason::RolloutFailed, why, context);
                }
                Ok(found) => problem = problem.or(found.map(|found| format!("; {}", found.problem))),
            }
        }
        self.status.look_at = (!workloads.is_empty()).then_some(now + STANDS_STILL_AFTER);
        self.look_again(message + &problem.unwrap_or_default(), self.waiting_since(now), now)
    }

    fn waiting_since(&self, now: Time) -> Time {
        self.status.release.as_ref().and_then(|progress| progress.since).or(self.status.started_at).unwrap_or(now)
    }

    fn fail_rollout(
        &mut self,
        workloads: Vec<(usize, Workload)>,
        reason: Reason,
        why: String,
        context: &Context,
    ) -> Option<Request> {
        let workloads: Vec<Workload> = workloads.into_iter().map(|(_, workload)| workload).collect();
        let mut objects = self.run.release_objects().iter();
        let advice = objects.find(|object| object.phase == Phase::After && object.phase.runs(&object.target)).map(|hook| {
            let hook = hook.target.reference();
            format!(" (hook {hook} runs only after the rollouts; a workload whose pods wait for it needs {WAIT_ANNOTATION}: \"false\")")
        });
        self.fail_with_cause(&workloads, (reason, why + &advice.unwrap_or_default()), context)
    }

    /// A release that is sent again need not wait for the rollouts that it replaces.
    pub(super) fn make_way(&mut self, later: &MaintenanceRun) -> Option<Request> {
        let (name, author) = (later.name(), &later.spec.author.username);
        self.end(Reason::LaterChange, format!("it was written, and then run {name} by {author} took over"))
    }

    /// The release's list is ours, and does not count.
    pub(super) fn written_so_far(&self) -> String {
        let (all, written) =
            (self.run.release_objects(), self.status.release.as_ref().map_or(0, |it| it.written as usize));
        let count = |first: usize| all.iter().take(first).filter(|object| object.phase != Phase::List).count();
        format!("{} of {} objects are written", count(written), count(all.len()))
    }

    fn with_count(&self, awaited: String) -> String {
        let Some(progress) = &self.status.release else { return awaited };
        let done = progress.rollouts.iter().filter(|one| one.complete).count();
        format!("{done} of {} rollouts are complete; {awaited}", progress.rollouts.len())
    }

    pub(super) fn completion_message(&self, soaked: &str) -> String {
        let lead = match self.run.noun() {
            "change" => "the rollout is complete".to_owned(),
            noun => format!("the {noun} is rolled out"),
        };
        let is_pruned = |at: usize| self.run.release_objects().get(at).is_some_and(|it| it.phase == Phase::Prune);
        let records = self.status.release.iter().flat_map(|progress| &progress.changed);
        let spared = records.filter(|record| is_pruned(record.object as usize)).take(3);
        let spared = spared
            .map(|it| format!("; {} was not pruned: {}", qualified_name(self.target(it.object as usize)), it.stays));
        let mut soaked = soaked.to_owned() + &spared.collect::<String>();
        if !self.status.unfollowed.is_empty() {
            soaked += &format!("; not followed: {}", some_of(&self.status.unfollowed, 5));
        }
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
            return match next_in_line(context.index, context.entry) {
                Some(later) => self.end_rollback(Outcome::Overtaken(later.name().to_owned())),
                None => self.await_rollback(&awaited, context),
            };
        }
        let outcome = match found.deleted {
            Some(why) if !self.run.spec.kind.is_release() => Outcome::LeftAlone(why),
            _ => self.undone_in_full(),
        };
        self.end_rollback(outcome)
    }

    /// The run's timeout, if that has passed. What the plugin applies itself has its user to give up.
    pub(super) fn lateness(&self, context: &Context) -> Option<String> {
        self.time_is_over(context).filter(|_| !self.is_local)
    }

    pub(super) fn time_is_over(&self, context: &Context) -> Option<String> {
        self.time_is_over_since(
            self.status.release.as_ref().and_then(|progress| progress.since).or(self.status.started_at)?,
            context,
        )
    }

    pub(super) fn time_is_over_since(&self, since: Time, Context { observed, now, .. }: &Context) -> Option<String> {
        let limit = rollout::timeout(&observed.windows);
        (*now - since >= limit).then(|| format_duration(limit))
    }

    /// What follows the rollouts or the soak has a `runTimeout` of its own. It begins only once their end is stored, since
    /// another leader may have seen them fail.
    pub(super) fn go_on(&mut self, now: Time) -> Option<Request> {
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
