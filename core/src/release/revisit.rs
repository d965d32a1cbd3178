//! A run that has ended, sent again or backwards as a new release.

use std::collections::HashSet;

use chrono::TimeDelta;
use serde_json::Value;

use crate::{
    api::{ChangedObject, MaintenanceRun, Mode, ObjectChange, Phase, Step, Target},
    change::{Shape, as_one_step, is_same_content, only_restarts, reversed, summarize},
    machine::RunState,
    release::{Attempt, Item, LeftOut, Listed, is_secret, item::labels, qualified_name},
    text::some_of,
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Revisit {
    Retry,
    Undo,
}

/// What the new release does about one object of the old.
pub enum Repetition {
    /// The manifest is applied, as if it came from a file.
    Apply(Value),
    /// The item's step turns the live object into this one.
    Merge(Item, Value),
    /// If it still has this UID.
    Delete(String),
    /// It stays on the release's list, as it is.
    Keep(Item),
    Leave(LeftOut),
    Nothing,
}

/// Why `run` cannot be revisited. `others` are the runs in the namespaces of its objects.
pub fn revisit_obstacle(run: &MaintenanceRun, others: &[MaintenanceRun], how: Revisit) -> Option<String> {
    let status = run.progress();
    let is_own = run.spec.kind.is_release() || !run.spec.steps.is_empty();
    let own: HashSet<String> = changed_keys(run).collect();
    let undoes_it = |other: &MaintenanceRun| other.undoes() == Some(run.name());
    let builds_on_it = |other: &&MaintenanceRun| {
        let is_later = other.progress().started_at > status.started_at.or(Some(run.spec.requested_at));
        let shares =
            other.spec.target.key() == run.spec.target.key() || changed_keys(other).any(|key| own.contains(&key));
        let is_gone = other.progress().rolled_back || (undoes_it(other) && how == Revisit::Retry);
        is_later && shares && !is_gone && !only_restarts(&other.spec.steps)
    };
    let later = others.iter().filter(builds_on_it).max_by_key(|other| other.progress().started_at);
    Some(match (run.state(), how, later) {
        (RunState::Blocked, ..) => "it only records a denial, and holds no change".into(),
        (RunState::Queued, ..) => "it is still queued".into(),
        (RunState::Running, ..) => "it is in progress; wait for its end, or abandon it".into(),
        _ if run.helm_upgrade().is_some() => {
            "Helm keeps its own history; use helm rollback, or send the upgrade again".into()
        }
        _ if run.spec.target.resource == "nodes" => "it is a cordon; use kubectl uncordon".into(),
        _ if !is_own => "what it changed is not stored, since a tool has sent it".into(),
        (_, Revisit::Undo, _) if status.started_at.is_none() => "it has written nothing".into(),
        (_, Revisit::Undo, _) if status.rolled_back => "it has been rolled back already".into(),
        (_, Revisit::Undo, _)
            if !run.spec.kind.is_release()
                && run.spec.steps.iter().any(Step::is_whole)
                && run.spec.kind.mode() == Mode::Direct =>
        {
            "the rest of its files is not known; apply the earlier ones".into()
        }
        (.., Some(later)) => {
            let what = if undoes_it(later) { "has been sent to undo it" } else { "has built on it" };
            format!("run {} by {} {what}", later.name(), later.spec.author.username)
        }
        _ if run.spec.kind.is_release()
            && status.started_at.is_none()
            && matches!(run.state(), RunState::Cancelled | RunState::Superseded) =>
        {
            "it never started, so its payload was not kept; send its files again".into()
        }
        _ => return None,
    })
}

fn changed_keys(run: &MaintenanceRun) -> impl Iterator<Item = String> {
    let objects =
        run.release_objects().iter().filter(|it| it.change != ObjectChange::Unchanged && !it.phase.runs(&it.target));
    objects.map(|object| object.target.key()).chain((!run.spec.kind.is_release()).then(|| run.spec.target.key()))
}

impl Revisit {
    /// What the release's list is to say, where the old run's said `earlier`. After an undo, no files count as sent.
    pub fn attempt(self, earlier: &Attempt, stored: Option<&Value>) -> Attempt {
        let current = Attempt::new(std::iter::empty(), stored, true, earlier.objects.is_none());
        if self == Self::Undo { current } else { Attempt { objects: current.objects, ..earlier.clone() } }
    }

    /// For the one object of a run that is no release. An error says what is in the way.
    pub fn of_change(self, run: &MaintenanceRun, live: Option<&Value>, shape: &Shape) -> Result<Repetition, String> {
        self.merge(&run.spec.target, &run.spec.steps, live, shape)
    }

    /// For the item with this index in the payload of `run`. `listed` is what the release's list has now.
    pub fn of_item(
        self,
        (run, at): (&MaintenanceRun, usize),
        listed: &[Listed],
        item: &Item,
        live: Option<&Value>,
        shape: &Shape,
    ) -> Result<Repetition, String> {
        let target = &item.target;
        let leave = |why: &str| Ok(Repetition::Leave(LeftOut::kept(target.clone(), why.into())));
        let is_same = live.is_some_and(|live| live["metadata"]["uid"] == *target.uid);
        let progress = run.progress().release.as_ref();
        let record = progress.and_then(|it| it.changed.iter().find(|record| record.object as usize == at));
        match (self, item.phase, item.change) {
            (_, Phase::List, _) => Ok(Repetition::Nothing),
            (Self::Retry, Phase::Prune, _) => {
                // An undo has made it anew.
                let again = listed.iter().map(|it| &it.target).find(|it| it.key() == target.key());
                Ok(Repetition::Delete(again.unwrap_or(target).uid.clone()))
            }
            // The step is what `run diff` has shown. A forged manifest could hold more, which the caller would then send.
            (Self::Retry, Phase::Main, ObjectChange::Configured) if let Some(step) = &item.step => {
                self.merge(target, std::slice::from_ref(step), live, shape)
            }
            (Self::Retry, Phase::Main, ObjectChange::Unchanged) if live.is_some() => Ok(keep(target, live)),
            (Self::Retry, ..) if !item.manifest.is_empty() => Ok(Repetition::Apply(item.manifest())),
            (Self::Undo, ..) if item.is_hook() => {
                Ok(Repetition::Leave(LeftOut::skipped(target.clone(), "what a hook did is not undone")))
            }
            (Self::Undo, Phase::Prune, _) if live.is_some() => Ok(keep(target, live)),
            (Self::Undo, Phase::Prune, _) if item.manifest.is_empty() => Ok(Repetition::Leave(LeftOut::skipped(
                target.clone(),
                "an earlier version has pruned it, and kept no copy",
            ))),
            (Self::Undo, Phase::Prune, _) => Ok(Repetition::Apply(item.manifest())),
            (Self::Undo, Phase::Before | Phase::After, _) if !is_same || item.is_temporary() => Ok(Repetition::Nothing),
            (_, _, ObjectChange::Unchanged) if item.phase != Phase::Main => Ok(Repetition::Nothing),
            (_, _, ObjectChange::Unchanged) => Ok(keep(target, live)),
            (_, _, ObjectChange::Created) if live.is_none() => Ok(Repetition::Nothing),
            (_, _, ObjectChange::Created) if progress.is_none_or(|it| at >= it.written as usize) => {
                leave("the run had not come to it")
            }
            (_, _, ObjectChange::Created) if !live.is_some_and(|live| is_created_by(run, live)) => {
                leave("somebody has made it again")
            }
            (_, _, ObjectChange::Created) => {
                Ok(Repetition::Delete(live.and_then(|it| it["metadata"]["uid"].as_str()).unwrap_or_default().into()))
            }
            _ if record.is_some_and(|record| record.unproven) => leave("what it held before is not known"),
            _ => match (&item.step, record.filter(|record| !record.new.is_empty())) {
                (None, _) => leave("it could not be tried beforehand, so its reverse is not known"),
                (Some(step), None) => self.merge(target, std::slice::from_ref(step), live, shape),
                (Some(step), Some(ChangedObject { old, new, .. })) => {
                    self.merge(target, &[Step { old: old.clone(), new: new.clone(), ..step.clone() }], live, shape)
                }
            },
        }
    }

    /// An autoscaler's count stays. Any other field that somebody has changed since is in the way.
    fn merge(self, target: &Target, steps: &[Step], live: Option<&Value>, shape: &Shape) -> Result<Repetition, String> {
        let name = qualified_name(target);
        let live = live
            .filter(|live| live["metadata"]["uid"] == *target.uid)
            .ok_or(format!("{name} has been deleted since"))?;
        let item =
            Item { change: ObjectChange::Configured, ..Item::bare(Target { labels: labels(live), ..target.clone() }) };
        let wanted = if self == Self::Undo { reversed(steps) } else { steps.to_vec() };
        let merged = item.merge(&wanted, live, shape);
        if !merged.is_routine {
            return Err(format!("somebody has since changed {}", some_of(merged.kept.iter().map(|it| &it.field), 3)));
        } else if is_same_content(live, &merged.object, shape) {
            return Ok(keep(target, Some(live)));
        }
        let step = as_one_step(steps, live, &merged.object, shape);
        let summary = if is_secret(target) { String::new() } else { summarize(std::slice::from_ref(&step), shape) };
        Ok(Repetition::Merge(Item { step: Some(step), summary, ..item }, merged.object))
    }
}

fn keep(target: &Target, live: Option<&Value>) -> Repetition {
    let Some(live) = live else { return Repetition::Nothing };
    let uid = live["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
    let item = Item::bare(Target { uid, labels: labels(live), ..target.clone() });
    Repetition::Keep(Item { change: ObjectChange::Unchanged, ..item })
}

/// A creationTimestamp has whole seconds, and is by the API server's clock.
const CLOCK_SLACK: TimeDelta = TimeDelta::seconds(2);

/// Whether `live` came to be while `run` was in progress.
pub(crate) fn is_created_by(run: &MaintenanceRun, live: &Value) -> bool {
    let status = run.progress();
    let created = live["metadata"]["creationTimestamp"].as_str().and_then(|text| text.parse::<Time>().ok());
    created.zip(status.started_at).is_some_and(|(created, started)| {
        created + CLOCK_SLACK >= started && status.finished_at.is_none_or(|ended| created <= ended + CLOCK_SLACK)
    })
}
