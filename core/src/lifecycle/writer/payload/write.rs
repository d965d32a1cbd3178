//! The start of a release, and its writes, whatever the windows say by then.
//!
//! The start is recorded before the first write, by a compare-and-swap. So an attempt without it has written nothing
//! and can be dropped, and whoever finds it writes what is left. The status counts the written objects only now and
//! then. Past that count an object's content tells whether it is written, its owners whether it was written and changed
//! back, and the resourceVersion in each write keeps two leaders from both making it.
//!
//! What somebody does to an object after the start stays, and the rest of the release is finished.

use std::{collections::BTreeSet, ops::ControlFlow, sync::Arc};

use chrono::TimeDelta;
use serde_json::Value;

use super::PayloadWriter;
use crate::{
    api::{
        ChangedObject, Conflict, MaintenanceRun, ObjectChange, Phase, ReleaseObject, ReleaseRollout, ReleaseStatus,
        Step, Target,
    },
    api_error::{ApiError, ErrorKind},
    change::{Call, Write, is_applied_by, is_marked, is_same_content, restore_ownership, writers},
    lifecycle::{
        Purpose, TargetRead,
        active::{ActiveRun, Attempt, Context},
        following::MOST_TRIES,
        objects::Need,
        request::Request,
        rollback, rollout,
        writer::payload::reading::{AT_ONCE, about},
    },
    machine::Reason,
    names::RELEASE_MANAGER,
    policy::Policy,
    queue::schedule::readiness::is_open_for,
    release::{Item, Payload, Tier, hooks, qualified_name},
    time::Time,
};

/// The count in the status is brought up to date after this many objects.
pub(in crate::lifecycle) const RECORD_EVERY: usize = 25;
/// A right, a namespace or a kind that the release has just made takes the API server a moment to know. So a refusal
/// is believed only when it has come this often.
const MOST_REFUSALS: u32 = 5;
const PAUSE: TimeDelta = TimeDelta::milliseconds(500);
/// How much of the status the changes that differ from the payload's may take.
const ROOM_FOR_CHANGES: usize = 64 << 10;
const MOST_KEPT: usize = 5;

/// Whether `user`'s write to `target` belongs to `run`, a release that has begun and is not yet written in full, or is
/// being undone. Such a write passes the windows that the run started in, whatever they say by now.
pub fn is_announced_write(run: &MaintenanceRun, target: &Target, user: &str) -> bool {
    let Some((release, progress)) = run.spec.kind.release().zip(run.progress().release.as_ref()) else {
        return false;
    };
    let (status, key) = (run.progress(), target.key());
    let is_writing = status.rollback.is_none() && status.reason.is_none() && !run.is_abandoned();
    let done = if rollback::is_announced(run) { 0 } else { progress.written as usize };
    run.facts().written
        && status.outcome.is_none()
        && (is_writing || rollback::is_announced(run))
        && run.spec.author.username == user
        && (0..).zip(&release.objects).any(|(at, object)| {
            let is_ahead = at as usize >= done
                || object.phase == Phase::List
                || progress.temporary.contains(&at)
                || progress.suspended.contains(&at);
            is_ahead && object.target.key() == key
        })
}

impl PayloadWriter {
    /// An attempt of another lifecycle's is dropped. That also keeps its maker from recording the start.
    pub(in crate::lifecycle) fn start_release(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        if matches!(active.attempt, Attempt::None) {
            active.clear_attempt();
            return active.keep_waiting();
        }
        let (windows, beyond_overrides) = self.checked_windows(active, context);
        if let ControlFlow::Break(request) = active.take_slots(&windows, context) {
            return request;
        }
        if !is_open_for(&beyond_overrides, &[], context.now) {
            return active.abort();
        }
        if let Some(request) = self.own_payload(false).or_else(|| self.record_reverses(active, context.now)) {
            return Some(request);
        }
        self.record_start(active, &context.observed.windows, context.now);
        active.save()
    }

    /// Notes what the check has shown of each object, for the rollouts and for whoever takes over.
    pub(in crate::lifecycle) fn record_start(&mut self, active: &mut ActiveRun, windows: &[Arc<Policy>], now: Time) {
        let guarding = self.checks.values().flat_map(|check| &check.guards).map(|guard| &guard.policy);
        let names: BTreeSet<&String> = guarding.chain(windows).map(|policy| &policy.name).collect();
        let mut progress = ReleaseStatus { windows: Some(names.into_iter().cloned().collect()), ..Default::default() };
        let items = self.payload.iter().flatten().flat_map(|payload| &payload.items);
        progress.temporary = (0..).zip(items).filter(|(_, item)| item.is_temporary()).map(|(at, _)| at).collect();
        let follows_all = active.is_in_a_hurry()
            || active.run.release_objects().iter().any(|it| it.phase == Phase::Prune || it.phase.runs(&it.target));
        let mut room = ROOM_FOR_CHANGES;
        let mut jobs = Vec::new();
        for (at, check) in &self.checks {
            let object @ ReleaseObject { target, change, phase, .. } = &active.run.release_objects()[*at];
            if !object.is_applied() {
                continue;
            }
            let is_changed = *change != ObjectChange::Unchanged;
            jobs.extend((is_changed && target.runs_to_an_end()).then_some(*at));
            // A release may be sent again while its rollouts are under way, or after they have failed.
            let is_followed =
                target.group == "apps" && (is_changed || follows_all) && !progress.temporary.contains(&(*at as u32));
            let has_signal = rollout::is_custom(target) || rollout::signal(windows, target).is_some();
            if *phase != Phase::After
                && (is_followed || (is_changed && has_signal && !progress.temporary.contains(&(*at as u32))))
            {
                let before = check.before.clone();
                progress.rollouts.push(ReleaseRollout { object: *at as u32, before, ..ReleaseRollout::default() });
            }
            if *change == ObjectChange::Configured {
                let mut record = ChangedObject { object: *at as u32, ..check.record.clone() };
                match room.checked_sub(record.old.len() + record.new.len()) {
                    Some(left) => room = left,
                    None => record = ChangedObject { old: String::new(), new: String::new(), unproven: true, ..record },
                }
                progress.changed.push(record);
            }
        }
        active.status.kept = self.checks.values().flat_map(|check| check.kept.clone()).take(MOST_KEPT).collect();
        jobs.into_iter().for_each(|at| active.note_unfollowed(at, "it is no hook"));
        active.status.release = Some(progress);
        active.status.started_at = Some(now);
        active.status.failures = 0;
        active.status.message = "writing the objects".into();
        active.objects.rewind(0);
    }

    /// What the release does to the object, as its check has shown.
    pub(in crate::lifecycle) fn step_of(&mut self, active: &mut ActiveRun, at: usize, item: &Item) -> Option<Step> {
        let claimed = item.step.clone()?;
        Some(match active.record_of(at).filter(|record| !record.new.is_empty()) {
            Some(record) => Step { old: record.old.clone(), new: record.new.clone(), ..claimed },
            None => claimed,
        })
    }

    pub(in crate::lifecycle) fn write_release(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let first = active.progress().written as usize;
        let is_hook = active.run.release_objects().get(first).is_some_and(|next| next.phase.runs(&next.target));
        let follows_own_wait = active.progress().since.is_some_and(|since| since >= active.began_at);
        if self.checks.is_empty() && active.status.failures == 0 && !is_hook && !follows_own_wait {
            // The leader before may have a write on its way.
            active.status.abandoned_at.get_or_insert(context.now);
        }
        if let ControlFlow::Break(request) = active.await_hook(first, context) {
            return request;
        }
        let payload = match self.payload(active) {
            None => return Some(Request::ReadPayload),
            Some(Ok(payload)) => payload,
            Some(Err(error)) if error.is_refusal() || error.is_absent() => {
                return self.stop_short(active, Reason::PartlyWritten, &error.message, context);
            }
            Some(Err(error)) => return self.try_again(active, error, context),
        };
        let visited = if payload.first_dependent() == Some(first) && !self.has_tried_dependents {
            self.try_dependents(active, &payload, first)
        } else if payload.items[first].is_hook() {
            return self.run_hook(active, first, &payload, context);
        } else {
            self.write_objects(active, &payload, first)
        };
        match visited {
            Ok(request) => request,
            Err((at, error)) => self.try_again(active, about(&payload.items[at], &error), context),
        }
    }

    /// What lives in a new namespace or is of a new or changed kind could not be tried before the start. It is tried as soon as
    /// those exist, while nothing that a pod reads has changed.
    fn try_dependents(
        &mut self,
        active: &mut ActiveRun,
        payload: &Payload,
        first: usize,
    ) -> Result<Option<Request>, (usize, ApiError)> {
        let dependents = payload.dependents();
        let request = self.each_object(active, first..payload.items.len(), AT_ONCE, |this, active, at| {
            if dependents.contains(&at) {
                this.send_untried(active, at, &payload.items[at], Purpose::DryRun)
            } else {
                Ok(Need::Nothing)
            }
        })?;
        if request.is_none() {
            self.has_tried_dependents = true;
            active.objects.rewind(first);
        }
        Ok(request)
    }

    /// A run from the queue writes one object after the other.
    fn write_objects(
        &mut self,
        active: &mut ActiveRun,
        payload: &Payload,
        first: usize,
    ) -> Result<Option<Request>, (usize, ApiError)> {
        let (items, tried_at) = (&payload.items, payload.first_dependent());
        let is_apart = |at: usize| {
            let is_due = if active.is_in_a_hurry() {
                items[at].rank() != items[first].rank()
            } else {
                at == first + RECORD_EVERY
            };
            is_due || tried_at == Some(at) || items[at].phase != Phase::Main || items[first].phase != Phase::Main
        };
        let end = (first + 1..items.len()).find(|at| is_apart(*at)).unwrap_or(items.len());
        let width = if active.is_in_a_hurry() { AT_ONCE } else { 1 };
        let visited = self.each_object(active, first..end, width, |this, active, at| match &items[at] {
            item if item.is_ordinary() => match this.write_object(active, at, item)? {
                Need::Nothing => this.scale_back(active, at, item),
                need => Ok(need),
            },
            item if item.phase == Phase::List => this.write_list(active, at, payload, Purpose::Replay),
            item => this.send_untried(active, at, item, Purpose::Replay),
        });
        if matches!(visited, Ok(Some(_))) {
            return visited;
        }
        let passed = first..active.objects.cursor;
        let jobs = passed.filter(|at| active.creates_suspended(&items[*at])).map(|at| at as u32).collect::<Vec<_>>();
        active.progress().suspended.extend(jobs);
        self.note_written(active, active.objects.cursor);
        let goes_on = active.is_in_a_hurry()
            && items.get(end).is_some_and(|next| matches!(next.phase, Phase::Main | Phase::List));
        visited.map(|_| if goes_on { None } else { active.save() })
    }

    /// Notes that so many objects have had their turn.
    pub(in crate::lifecycle) fn note_written(&mut self, active: &mut ActiveRun, written: usize) {
        let phase = |at: usize| active.run.release_objects().get(at).map(|object| object.phase);
        let (count, next) = (active.run.release_objects().len(), phase(written));
        let is_listed = next.is_none_or(|next| next > Phase::After);
        if written > active.progress().written as usize {
            active.status.failures = 0;
            active.status.abandoned_at.take_if(|_| next != Some(Phase::Main));
        }
        active.progress().written = written as u32;
        let ReleaseStatus { uids, suspended, .. } = active.progress();
        uids.retain(|_, _| !is_listed || !suspended.is_empty());
        active.status.message = if written == count && active.status.rolled_out {
            active.completion_message(if active.status.soak.is_some() { ", and has soaked" } else { "" })
        } else {
            active.written_so_far()
        };
    }

    /// The list of the release's objects has their UIDs, and a rollback deletes only its own.
    fn note_created(&mut self, active: &mut ActiveRun, at: usize, live: &Value) -> Need {
        active.progress().uids.insert(at.to_string(), live["metadata"]["uid"].as_str().unwrap_or_default().into());
        Need::Nothing
    }

    fn write_object(&mut self, active: &mut ActiveRun, at: usize, item: &Item) -> Result<Need, ApiError> {
        let written = active.objects.written(at, Purpose::Replay).transpose()?;
        let is_written = written.is_some();
        if item.change == ObjectChange::Created {
            return match written {
                Some(created) => Ok(self.note_created(active, at, &created)),
                None => self.create_object(active, at, item),
            };
        }
        let Some(step) = self.step_of(active, at, item) else { return Ok(Need::Nothing) };
        let checked = self.checks.get(&at).and_then(|check| check.manifest_fits.as_ref());
        let (live, shape) = match (active.object(at), checked.filter(|_| !active.objects.has_moved(at))) {
            (_, Some(_)) if is_written => return Ok(Need::Nothing),
            (_, Some(version)) => return Ok(Need::Write(Purpose::Replay, item.apply(Some(version)))),
            (None, _) => return Ok(Need::Read),
            (Some(TargetRead::Found(live, shape)), _) => (live, shape),
            (Some(TargetRead::Gone), _) if item.change == ObjectChange::Unchanged => return Ok(Need::Nothing),
            (Some(TargetRead::Gone), _) => return Ok(self.leave(active, [item.whole_conflict("deleted")])),
            (Some(TargetRead::Failed(error)), _) => return Err(error),
        };
        let steps = std::slice::from_ref(&step);
        if !is_written {
            let merged = item.merge(steps, &live, &shape);
            let changes = !is_same_content(&live, &merged.object, &shape);
            let before = active.record_of(at).map(|record| record.writers.clone()).filter(|before| !before.is_empty());
            if changes
                && before.zip(item.step.as_ref()).is_some_and(|(before, it)| before != writers(it, &live, &shape))
            {
                return Ok(self.leave(active, [item.whole_conflict("changed")]));
            }
            self.leave(active, merged.kept);
            if changes && item.manifest_fits(&live) {
                let Some(applied) = active.objects.written(at, Purpose::DryRun).transpose()? else {
                    return Ok(Need::Write(Purpose::DryRun, item.apply(Some(&live))));
                };
                if is_same_content(&merged.object, &applied, &shape) {
                    return Ok(Need::Write(Purpose::Replay, item.apply(Some(&live))));
                }
            }
            let write = Write::merged(RELEASE_MANAGER, &live, merged.object);
            if write.changes(&live) {
                return Ok(Need::Write(Purpose::Replay, write));
            }
        }
        // Admission withdraws a queued edit when it sees an apply that lacks it, also one that changes nothing.
        if active.is_in_a_hurry() && is_marked(&live) && active.objects.written(at, Purpose::Unmark).is_none() {
            return Ok(Need::Call(Purpose::Unmark, Call::ApplyUnforced(item.manifest())));
        }
        let is_restored = active.objects.written(at, Purpose::RestoreOwners).transpose()?.is_some();
        let owners = restore_ownership(steps, &live, &shape).filter(|_| !is_restored);
        Ok(owners.map_or(Need::Nothing, |owners| Need::Write(Purpose::RestoreOwners, Write::ownership(&live, owners))))
    }

    /// A migration may stop the application, and count on the release to start it again.
    fn scale_back(&mut self, active: &mut ActiveRun, at: usize, item: &Item) -> Result<Need, ApiError> {
        let follows_hook = active.progress().hook.is_some()
            && item.change != ObjectChange::Created
            && Tier::of(&item.target) == Tier::Workload;
        if !follows_hook || item.manifest()["spec"]["replicas"].as_i64() <= Some(0) {
            return Ok(Need::Nothing);
        }
        match (active.objects.written(at, Purpose::ScaleBack), active.object(at)) {
            (Some(answer), _) => answer.map(|_| Need::Nothing),
            (_, None) => Ok(Need::Read),
            (_, Some(TargetRead::Found(live, _))) if live["spec"]["replicas"] == 0 => {
                active.status.kept.retain(|kept| {
                    !kept.field.starts_with(&qualified_name(&item.target)) || !kept.field.ends_with("replicas")
                });
                Ok(Need::Write(Purpose::ScaleBack, item.apply(Some(&live))))
            }
            _ => Ok(Need::Nothing),
        }
    }

    /// One that exists may be the release's own, from before a crash or from another leader. If it is somebody else's
    /// and differs, what follows may depend on it, so the release stops.
    fn create_object(&mut self, active: &mut ActiveRun, at: usize, item: &Item) -> Result<Need, ApiError> {
        let suspended = active
            .creates_suspended(item)
            .then(|| Item { manifest: hooks::suspended(item.manifest()).to_string(), ..item.clone() });
        let item = suspended.as_ref().unwrap_or(item);
        let is_checked = self.checks.contains_key(&at);
        let live = match active.namesake(at) {
            None if !is_checked || active.objects.has_moved(at) => return Ok(Need::Read),
            None | Some(TargetRead::Gone) => return Ok(Need::Write(Purpose::Replay, item.create())),
            Some(TargetRead::Found(live, _)) => live,
            Some(TargetRead::Failed(error)) => return Err(error),
        };
        let Some(applied) = active.objects.written(at, Purpose::DryRun).transpose()? else {
            return Ok(Need::Write(Purpose::DryRun, item.apply(Some(&live))));
        };
        let conflicts = item.conflicts_with_existing(&live, &applied);
        if conflicts.is_empty() || (!is_checked && is_applied_by(&live, RELEASE_MANAGER)) {
            self.leave(active, conflicts);
            return Ok(self.note_created(active, at, &live));
        }
        self.is_refused_for_good = true;
        Err(ApiError::new(ErrorKind::Refused, "somebody else has just created it, and theirs stays"))
    }

    fn leave(&mut self, active: &mut ActiveRun, conflicts: impl IntoIterator<Item = Conflict>) -> Need {
        for conflict in conflicts {
            let kept = &mut active.status.kept;
            if kept.len() < MOST_KEPT && kept.iter().all(|known| known.field != conflict.field) {
                kept.push(conflict);
            }
        }
        Need::Nothing
    }

    pub(in crate::lifecycle) fn try_again(
        &mut self,
        active: &mut ActiveRun,
        error: ApiError,
        context: &Context,
    ) -> Option<Request> {
        if error.may_have_landed() {
            active.status.abandoned_at = Some(context.now);
        }
        let is_persistent = active.is_persistent(&error);
        let is_refused = error.is_refusal() && (self.is_refused_for_good || active.status.failures >= MOST_REFUSALS);
        // The plugin has no runTimeout, and no window lets it finish.
        let is_hopeless = active.is_local && (error.kind == ErrorKind::Held || active.status.failures >= MOST_TRIES);
        if is_refused || is_hopeless {
            return self.stop_short(active, Reason::PartlyWritten, &error.message, context);
        }
        if let Some(limit) = active.lateness(context).filter(|_| is_persistent) {
            let why = format!("it was not written within runTimeout ({limit}): {error}");
            return self.stop_short(active, Reason::TimedOut, &why, context);
        }
        active.status.message = format!("{}; the next is tried again: {error}", active.written_so_far());
        active.save_and_stop(Ok(Some(PAUSE)))
    }

    /// What follows may depend on the object that cannot be written, so it is left as it is.
    fn stop_short(&mut self, active: &mut ActiveRun, reason: Reason, why: &str, context: &Context) -> Option<Request> {
        let (written, count) = (active.progress().written, active.run.release_objects().len());
        let next = active.run.release_objects().get(written as usize);
        if next.is_some_and(|next| next.phase == Phase::Prune) {
            return active
                .end(Reason::PruneFailed, format!("the release is rolled out, but its pruning has stopped: {why}"));
        } else if next.is_some_and(|next| next.phase.runs(&next.target)) {
            return active.fail(Reason::HookFailed, format!("a hook could not be run: {why}"), context);
        }
        let is_unsure =
            active.status.abandoned_at.is_some() && self.payload(active).is_some_and(|payload| payload.is_err());
        let at_least = if is_unsure { "at least " } else { "" };
        active.fail(reason, format!("stopped after {at_least}{written} of {count} objects: {why}"), context)
    }
}
