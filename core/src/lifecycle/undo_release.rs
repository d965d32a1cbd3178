//! A release that has failed and is being undone. What it has created stays.
//!
//! The reverse of every object is sent as a dry run first. One that is refused stays, and is named. If a workload
//! stays, so does all that is no workload, since the old configuration must never end up under the bad image.

use super::{
    Context, Lifecycle, Purpose, Request, TargetRead,
    objects::{AT_ONCE, Need, about},
    rollback::Outcome,
    rollout,
    write_release::RECORD_EVERY,
};
use crate::{
    api::{ChangedObject, Conflict, ObjectChange, Phase, ReleaseRollout, Revision},
    api_error::ApiError,
    change::{Write, is_same_content, restore_ownership, restore_reversed_ownership, reversed, writers},
    lifecycle::merging::merge_around_others,
    release::{Item, MANAGER, hide_values, qualified_name},
    text::shorten,
};

/// Why an object is not undone now.
enum Obstacle {
    Changed(Vec<Conflict>),
    Failed(ApiError),
}

impl Lifecycle {
    pub(super) fn undo_release(&mut self, context: &Context) -> Option<Request> {
        if self.status.abandoned_at.is_some() && !self.has_outwaited_write(context.now) {
            return self.say_rolling_back("a write that got no answer may still land", context.now);
        }
        let payload = match self.payload() {
            None => return Some(Request::ReadPayload),
            Some(Ok(payload)) => payload,
            Some(Err(error)) if error.is_absent() => return self.end_rollback(Outcome::Failed(error.message)),
            Some(Err(error)) => return self.retry_rollback(error, context),
        };
        let is_checked = self.rollback().attempt.is_some();
        if self.progress().windows.is_none() && self.progress().changed.is_empty() {
            // An earlier version began this release.
            let changed = (0..payload.items.len()).filter(|at| payload.items[*at].change == ObjectChange::Configured);
            let record = |at| ChangedObject { object: at as u32, undo: is_checked, ..ChangedObject::default() };
            self.progress().changed = changed.map(record).collect();
        }
        // Past the count, objects may have been written too, unless the release was waiting for something.
        let written = self.progress().written as usize;
        let next = payload.items.iter().skip(written).take(RECORD_EVERY);
        let is_timely = |item: &&Item| !item.is_hook() && (item.phase < Phase::After || self.status.rolled_out);
        let range = 0..written + next.take_while(is_timely).count();
        let visited = if is_checked {
            self.each_object(range, 1, |this, at| this.undo_object(at, &payload.items[at], context))
        } else {
            self.each_object(range, AT_ONCE, |this, at| this.check_reverse(at, &payload.items[at], context))
        };
        match visited {
            Ok(Some(request)) => Some(request),
            Ok(None) => self.end_pass(is_checked, context),
            Err((_, Obstacle::Changed(conflicts))) if !is_checked => {
                self.end_rollback(Outcome::changed_since(&conflicts))
            }
            Err((at, Obstacle::Changed(_))) => self.give_up_on(at, "somebody has just changed it"),
            Err((at, Obstacle::Failed(error))) => {
                let named = about(&payload.items[at], &error);
                let is_late = context.now - self.rollback().since >= rollout::timeout(&context.observed.windows);
                if is_checked && (error.is_refusal() || (is_late && self.is_persistent(&error))) {
                    return self.give_up_on(at, &hidden(&payload.items[at], &error));
                } else if is_checked {
                    return self.say_rolling_back(&format!("it is tried again: {named}"), context.now);
                }
                self.retry_rollback(named, context)
            }
        }
    }

    /// Notes whether the object is to be undone, or why it cannot be.
    fn check_reverse(&mut self, at: usize, item: &Item, context: &Context) -> Result<Need, Obstacle> {
        let is_counted = at < self.progress().written as usize;
        if let Some(record) = self.record_of(at).filter(|_| item.untried.is_some() && is_counted) {
            record.stays = "it could not be tried beforehand, so its reverse is not known".into();
        }
        let Some((step, record)) = self.step_of(at, item).zip(self.record_of(at)) else { return Ok(Need::Nothing) };
        record.undo = false;
        record.stays.clear();
        let is_unproven = record.unproven;
        let (live, shape) = match self.object(at) {
            None => return Ok(Need::Read),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return Ok(Need::Nothing),
            Some(TargetRead::Failed(error)) => return Err(Obstacle::Failed(error)),
        };
        let steps = reversed(std::slice::from_ref(&step));
        let merged =
            match merge_around_others(&item.as_run(&self.run.spec.author), &steps, &live, &shape, context.index) {
                Ok((merged, _)) if !is_same_content(&live, &merged, &shape) => merged,
                Err(all) if is_counted => {
                    return Err(Obstacle::Changed(all.into_iter().map(|it| item.named(it)).collect()));
                }
                _ => return Ok(Need::Nothing),
            };
        let stays = match self.objects.written(at, Purpose::DryRun) {
            _ if is_unproven => "what it held before was not what its author saw".into(),
            None => return Ok(Need::Write(Purpose::DryRun, Write::merged(MANAGER, &live, merged))),
            Some(Err(error)) if error.is_refusal() => hidden(item, &error),
            Some(answer) => answer.map(|_| String::new()).map_err(Obstacle::Failed)?,
        };
        let before = rollout::revision(&live, rollout::signal(&context.observed.windows, &item.target));
        for one in self.progress().rollouts.iter_mut().filter(|one| one.object as usize == at) {
            *one = ReleaseRollout { object: one.object, before: before.clone(), ..Default::default() };
        }
        if let Some(record) = self.record_of(at) {
            record.undo = stays.is_empty();
            record.stays = stays;
            record.writers = writers(&step, &live, &shape);
        }
        Ok(Need::Nothing)
    }

    /// Once a workload turns out to stay, configuration that has been undone is written again.
    fn undo_object(&mut self, at: usize, item: &Item, context: &Context) -> Result<Need, Obstacle> {
        let is_redone = self.keeps_configuration() && !self.is_workload(at);
        let step = self.step_of(at, item);
        let record = self.record_of(at).filter(|record| record.undo).map(|record| record.writers.clone());
        let Some((step, checked)) = step.zip(record) else { return Ok(Need::Nothing) };
        let answer = |purpose| self.objects.written(at, purpose).transpose().map_err(Obstacle::Failed);
        let (is_written, is_restored) =
            (answer(Purpose::Rollback)?.is_some(), answer(Purpose::RestoreOwners)?.is_some());
        let (live, shape) = match self.object(at) {
            None => return Ok(Need::Read),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return Ok(Need::Nothing),
            Some(TargetRead::Failed(error)) => return Err(Obstacle::Failed(error)),
        };
        let own = std::slice::from_ref(&step);
        if !is_written {
            let steps = if is_redone { own.to_vec() } else { reversed(own) };
            let merged = merge_around_others(&item.as_run(&self.run.spec.author), &steps, &live, &shape, context.index);
            let (merged, _) = merged.map_err(Obstacle::Changed)?;
            if !is_same_content(&live, &merged, &shape) {
                // It may have been undone before a crash, and applied again since.
                if !is_redone && !checked.is_empty() && checked != writers(&step, &live, &shape) {
                    return Err(Obstacle::Changed(Vec::new()));
                }
                return Ok(Need::Write(Purpose::Rollback, Write::merged(MANAGER, &live, merged)));
            }
        }
        let restore = if is_redone { restore_ownership } else { restore_reversed_ownership };
        let was_ours = is_written || at < self.progress().written as usize;
        let owners = restore(own, &live, &shape).filter(|_| was_ours && !is_restored);
        Ok(owners.map_or(Need::Nothing, |owners| Need::Write(Purpose::RestoreOwners, Write::ownership(&live, owners))))
    }

    fn give_up_on(&mut self, at: usize, why: &str) -> Option<Request> {
        let is_redone = self.keeps_configuration() && !self.is_workload(at);
        let record = self.record_of(at)?;
        record.undo = false;
        record.stays =
            if is_redone { format!("it may have been undone, and cannot be redone: {why}") } else { why.into() };
        self.objects.rewind(0);
        self.save()
    }

    /// After the dry runs, and again after the writes.
    fn end_pass(&mut self, is_written: bool, context: &Context) -> Option<Request> {
        let mut changed = self.progress().changed.clone();
        for record in &mut changed {
            record.undo &= !self.keeps_configuration() || self.is_workload(record.object as usize);
        }
        let is_undone = |object: u32| changed.iter().any(|record| record.undo && record.object == object);
        let has_any = changed.iter().any(|record| record.undo);
        if has_any {
            self.progress().rollouts.retain(|one| is_undone(one.object));
        }
        self.progress().changed = changed;
        self.objects.rewind(0);
        if !has_any {
            let why = "nothing that it has changed is left to undo, and what it has created stays";
            return self.end_rollback(match self.undone_in_full() {
                Outcome::Done(stays) => Outcome::LeftAlone(format!("{why}{stays}")),
                failed => failed,
            });
        } else if is_written {
            return self.record_undone(context.now);
        }
        self.rollback().attempt = Some(Revision::default());
        self.save()
    }

    fn is_workload(&self, at: usize) -> bool {
        let object = &self.run.release_objects()[at];
        matches!((Item::stage(&object.target), object.guarded), (3, _) | (2, true))
    }

    fn staying(&self) -> impl Iterator<Item = &ChangedObject> {
        self.status.release.iter().flat_map(|progress| &progress.changed).filter(|record| !record.stays.is_empty())
    }

    fn keeps_configuration(&self) -> bool {
        self.staying().any(|record| self.is_workload(record.object as usize))
    }

    /// How the rollback has gone, given that all that could be undone is.
    pub(super) fn undone_in_full(&self) -> Outcome {
        let name = |record: &ChangedObject| qualified_name(self.target(record.object as usize));
        let mut named: Vec<String> = self.staying().map(|it| format!("{} stays: {}", name(it), it.stays)).collect();
        if named.len() > 3 {
            named[3] = format!("{} more objects stay", named.len() - 3);
            named.truncate(4);
        }
        if self.keeps_configuration() {
            return Outcome::Failed(format!("{}. The new configuration stays with it", named.join("; ")));
        }
        Outcome::Done(named.iter().map(|text| format!("; {text}")).collect())
    }
}

/// The message of `error`, without a Secret's values, and short enough to be kept for every object.
fn hidden(item: &Item, error: &ApiError) -> String {
    shorten(&hide_values(&error.message, &item.manifest()), 200)
}
