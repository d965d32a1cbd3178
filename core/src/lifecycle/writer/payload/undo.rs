//! A release that has failed and is being undone. Of what it has created, what could hold data stays.
//!
//! The reverse of every object is sent as a dry run first. One that is refused stays, and is named. If a workload
//! stays, so does all that is no workload, since the old configuration must never end up under the bad image.

use super::PayloadWriter;
use crate::{
    api::{ChangedObject, Conflict, ObjectChange, Phase, ReleaseObject, ReleaseRollout, Revision, Target},
    api_error::ApiError,
    change::{Call, Write, is_same_content, restore_ownership, restore_reversed_ownership, reversed, writers},
    lifecycle::{
        Purpose, TargetRead,
        active::{ActiveRun, Context},
        merging::merge_around_others,
        objects::Need,
        request::Request,
        rollback::Outcome,
        rollout,
        writer::payload::{
            reading::{AT_ONCE, about},
            write::RECORD_EVERY,
        },
    },
    names::RELEASE_MANAGER,
    release::{Item, Tier, hide_values, is_created_by, why_kept},
    text::shorten,
};

/// Why an object is not undone now.
enum Obstacle {
    Changed(Vec<Conflict>),
    Failed(ApiError),
}

impl PayloadWriter {
    pub(in crate::lifecycle) fn undo_release(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        if active.status.abandoned_at.is_some() && !active.has_outwaited_write(context.now) {
            return active.say_rolling_back("a write that got no answer may still land", context.now);
        }
        let payload = match self.payload(active) {
            None => return Some(Request::ReadPayload),
            Some(Ok(payload)) => payload,
            Some(Err(error)) if error.is_absent() => return active.end_rollback(Outcome::Failed(error.message)),
            Some(Err(error)) => return active.retry_rollback(error, context),
        };
        let is_checked = active.rollback().attempt.is_some();

        // Past the count, objects may have been written too, unless the release was waiting for something.
        let written = active.progress().written as usize;
        let next =
            payload.items.iter().skip(written).take(if active.is_in_a_hurry() { usize::MAX } else { RECORD_EVERY });
        let is_timely = |item: &&Item| !item.is_hook() && (item.phase < Phase::After || active.status.rolled_out);
        let range = 0..written + next.take_while(is_timely).count();
        let visited = if is_checked {
            self.each_object(active, range, 1, |this, active, at| {
                this.undo_object(active, at, &payload.items[at], context)
            })
        } else {
            self.each_object(active, range, AT_ONCE, |this, active, at| {
                this.check_reverse(active, at, &payload.items[at], context)
            })
        };
        match visited {
            Ok(Some(request)) => Some(request),
            Ok(None) => self.end_pass(active, is_checked, context),
            Err((_, Obstacle::Changed(conflicts))) if !is_checked => {
                active.end_rollback(Outcome::changed_since(&conflicts))
            }
            Err((at, Obstacle::Changed(_))) => self.give_up_on(active, at, "somebody has just changed it"),
            Err((at, Obstacle::Failed(error))) => {
                let named = about(&payload.items[at], &error);
                let is_late = context.now - active.rollback().since >= rollout::timeout(&context.observed.windows);
                if is_checked && (error.is_refusal() || (is_late && active.is_persistent(&error))) {
                    return self.give_up_on(active, at, &hidden(&payload.items[at], &error));
                } else if is_checked {
                    return active.say_rolling_back(&format!("it is tried again: {named}"), context.now);
                }
                active.retry_rollback(named, context)
            }
        }
    }

    /// Notes whether the object is to be undone, or why it cannot be.
    fn check_reverse(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        item: &Item,
        context: &Context,
    ) -> Result<Need, Obstacle> {
        let is_counted = at < active.progress().written as usize;
        if active.takes_away(at) {
            return self.check_removal(active, at);
        }
        if let Some(record) = active.record_of(at).filter(|_| item.untried.is_some() && is_counted) {
            record.stays = "it could not be tried beforehand, so its reverse is not known".into();
        }
        let Some((step, record)) = self.step_of(active, at, item).zip(active.record_of(at)) else {
            return Ok(Need::Nothing);
        };
        record.undo = false;
        record.stays.clear();
        let is_unproven = record.unproven;
        let (live, shape) = match active.object(at) {
            None => return Ok(Need::Read),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return Ok(Need::Nothing),
            Some(TargetRead::Failed(error)) => return Err(Obstacle::Failed(error)),
        };
        let steps = reversed(std::slice::from_ref(&step));
        let merged =
            match merge_around_others(&item.as_run(&active.run.spec.author), &steps, &live, &shape, context.index) {
                Ok((merged, _)) if !is_same_content(&live, &merged, &shape) => merged,
                Err(all) if is_counted => {
                    return Err(Obstacle::Changed(all.into_iter().map(|it| item.named(it)).collect()));
                }
                _ => return Ok(Need::Nothing),
            };
        let stays = match active.objects.written(at, Purpose::DryRun) {
            _ if is_unproven => "what it held before was not what its author saw".into(),
            None => return Ok(Need::Write(Purpose::DryRun, Write::merged(RELEASE_MANAGER, &live, merged))),
            Some(Err(error)) if error.is_refusal() => hidden(item, &error),
            Some(answer) => answer.map(|_| String::new()).map_err(Obstacle::Failed)?,
        };
        let before = rollout::revision(&live, rollout::signal(&context.observed.windows, &item.target));
        for one in active.progress().rollouts.iter_mut().filter(|one| one.object as usize == at) {
            *one = ReleaseRollout { object: one.object, before: before.clone(), ..Default::default() };
        }
        if let Some(record) = active.record_of(at) {
            record.undo = stays.is_empty();
            record.stays = stays;
            record.writers = writers(&step, &live, &shape);
        }
        Ok(Need::Nothing)
    }

    fn check_removal(&mut self, active: &mut ActiveRun, at: usize) -> Result<Need, Obstacle> {
        let undo = match removal(active, at, Purpose::DryRun) {
            Ok(Some(Need::Nothing)) => true,
            Ok(Some(need)) => return Ok(need),
            Err(Obstacle::Failed(error)) if !error.is_refusal() => return Err(Obstacle::Failed(error)),
            _ => false,
        };
        active.progress().changed.retain(|record| record.object as usize != at);
        active.progress().changed.extend(undo.then(|| ChangedObject { object: at as u32, undo, ..Default::default() }));
        active.progress().rollouts.retain(|one| one.object as usize != at);
        Ok(Need::Nothing)
    }

    /// Once a workload turns out to stay, configuration that has been undone is written again.
    fn undo_object(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        item: &Item,
        context: &Context,
    ) -> Result<Need, Obstacle> {
        if active.takes_away(at) {
            let is_wanted = active.record_of(at).is_some_and(|record| record.undo) && !active.keeps_configuration();
            return if is_wanted {
                removal(active, at, Purpose::Rollback).map(|need| need.unwrap_or(Need::Nothing))
            } else {
                Ok(Need::Nothing)
            };
        }
        let is_redone = active.keeps_configuration() && !active.is_workload(at);
        let step = self.step_of(active, at, item);
        let record = active.record_of(at).filter(|record| record.undo).map(|record| record.writers.clone());
        let Some((step, checked)) = step.zip(record) else { return Ok(Need::Nothing) };
        let answer = |purpose| active.objects.written(at, purpose).transpose().map_err(Obstacle::Failed);
        let (is_written, is_restored) =
            (answer(Purpose::Rollback)?.is_some(), answer(Purpose::RestoreOwners)?.is_some());
        let (live, shape) = match active.object(at) {
            None => return Ok(Need::Read),
            Some(TargetRead::Found(live, shape)) => (live, shape),
            Some(TargetRead::Gone) => return Ok(Need::Nothing),
            Some(TargetRead::Failed(error)) => return Err(Obstacle::Failed(error)),
        };
        let own = std::slice::from_ref(&step);
        if !is_written {
            let steps = if is_redone { own.to_vec() } else { reversed(own) };
            let merged =
                merge_around_others(&item.as_run(&active.run.spec.author), &steps, &live, &shape, context.index);
            let (merged, _) = merged.map_err(Obstacle::Changed)?;
            if !is_same_content(&live, &merged, &shape) {
                // It may have been undone before a crash, and applied again since.
                if !is_redone && !checked.is_empty() && checked != writers(&step, &live, &shape) {
                    return Err(Obstacle::Changed(Vec::new()));
                }
                return Ok(Need::Write(Purpose::Rollback, Write::merged(RELEASE_MANAGER, &live, merged)));
            }
        }
        let restore = if is_redone { restore_ownership } else { restore_reversed_ownership };
        let was_ours = is_written || at < active.progress().written as usize;
        let owners = restore(own, &live, &shape).filter(|_| was_ours && !is_restored);
        Ok(owners.map_or(Need::Nothing, |owners| Need::Write(Purpose::RestoreOwners, Write::ownership(&live, owners))))
    }

    fn give_up_on(&mut self, active: &mut ActiveRun, at: usize, why: &str) -> Option<Request> {
        let is_redone = active.keeps_configuration() && !active.is_workload(at);
        let record = active.record_of(at)?;
        record.undo = false;
        record.stays =
            if is_redone { format!("it may have been undone, and cannot be redone: {why}") } else { why.into() };
        active.objects.rewind(0);
        active.save()
    }

    /// After the dry runs, and again after the writes.
    fn end_pass(&mut self, active: &mut ActiveRun, is_written: bool, context: &Context) -> Option<Request> {
        let mut changed = active.progress().changed.clone();
        for record in &mut changed {
            record.undo &= !active.keeps_configuration() || active.is_workload(record.object as usize);
        }
        let is_undone = |object: u32| changed.iter().any(|record| record.undo && record.object == object);
        let has_any = changed.iter().any(|record| record.undo);
        if has_any {
            active.progress().rollouts.retain(|one| is_undone(one.object));
        }
        active.progress().changed = changed;
        active.objects.rewind(0);
        if !has_any {
            let why = "nothing that it has changed is left to undo";
            return active.end_rollback(match active.undone_in_full() {
                Outcome::Done(stays) => Outcome::LeftAlone(format!("{why}{stays}")),
                failed => failed,
            });
        } else if is_written {
            return active.record_undone(context.now);
        }
        active.rollback().attempt = Some(Revision::default());
        active.save()
    }
}

impl ActiveRun {
    /// Whether the rollback deletes this object: it is new, runs or serves the failed version, and holds no data. An
    /// install has no earlier version to go back to.
    fn takes_away(&self, at: usize) -> bool {
        const KINDS: [&str; 12] = [
            "deployments",
            "statefulsets",
            "daemonsets",
            "rollouts",
            "cronjobs",
            "services",
            "ingresses",
            "httproutes",
            "grpcroutes",
            "routes",
            "horizontalpodautoscalers",
            "scaledobjects",
        ];
        let objects = self.run.release_objects();
        let existed = |it: &ReleaseObject| {
            it.phase != Phase::List && it.change != ObjectChange::Created && Tier::of(&it.target) > Tier::Foundation
        };
        // One that is not counted as written may be somebody else's, who was first.
        let object = &objects[at];
        let is_own = self
            .status
            .release
            .as_ref()
            .is_some_and(|it| at < it.written as usize || it.uids.contains_key(&at.to_string()));
        is_own
            && object.change == ObjectChange::Created
            && object.is_applied()
            && KINDS.contains(&object.target.resource.as_str())
            && objects.iter().any(existed)
    }
}

/// What deleting a new object needs next. None if it is gone, is not the release's, or is to be kept.
fn removal(active: &ActiveRun, at: usize, purpose: Purpose) -> Result<Option<Need>, Obstacle> {
    let live = match (active.objects.written(at, purpose), active.namesake(at)) {
        (Some(Err(error)), _) | (None, Some(TargetRead::Failed(error))) if !error.is_absent() => {
            return Err(Obstacle::Failed(error));
        }
        (Some(_), _) => return Ok(Some(Need::Nothing)),
        (_, None) => return Ok(Some(Need::Read)),
        (_, Some(TargetRead::Found(live, _))) => live,
        _ => return Ok(None),
    };
    let is_new = is_created_by(&active.run, &live);
    let target =
        Target { uid: live["metadata"]["uid"].as_str().unwrap_or_default().into(), ..active.target(at).clone() };
    let takes_claims = live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    Ok((is_new && !takes_claims && why_kept(&target, &live).is_none())
        .then_some(Need::Call(purpose, Call::Delete(target.uid))))
}

/// The message of `error`, without a Secret's values, and short enough to be kept for every object.
fn hidden(item: &Item, error: &ApiError) -> String {
    shorten(&hide_values(&error.message, &item.manifest()), 200)
}
