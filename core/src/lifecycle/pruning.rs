//! The list of a release's objects, and the deletion of those that have left it.
//!
//! Hours may have passed since they were chosen, so each is looked at again just before it is deleted.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Call, Context, Lifecycle, Purpose, Request, TargetRead,
    check_release::{Check, Checked},
    objects::{AT_ONCE, Need, about},
};
use crate::{
    api::{ChangedObject, ObjectChange, Phase},
    api_error::ApiError,
    change::Write,
    names::FIELD_MANAGER,
    queue::intake::sharing::is_proven,
    release::{Item, Payload, list_manifest, read_list, why_kept},
};

/// What the lists of the namespace's releases have shown so far.
#[derive(Default)]
pub(super) struct Lists {
    /// The UIDs of the objects that are to be deleted and that some release has.
    claimed: BTreeSet<String>,
    /// Where the next page begins. None until the first is read, and empty after the last.
    next: Option<Result<String, ApiError>>,
}

impl Lifecycle {
    /// `answer` is one page of ConfigMaps.
    pub fn on_lists(&mut self, answer: Result<Value, ApiError>) {
        let pruned = self.run.release_objects().iter().filter(|object| object.phase == Phase::Prune);
        let pruned: BTreeSet<&String> = pruned.map(|object| &object.target.uid).collect();
        let lists = answer.iter().filter_map(|page| page["items"].as_array()).flatten().filter_map(read_list);
        let claimed = lists.flatten().filter(|listed| !listed.leaving).map(|listed| listed.target.uid);
        self.lists.claimed.extend(claimed.filter(|uid| pruned.contains(uid)));
        self.lists.next = Some(answer.map(|page| page["metadata"]["continue"].as_str().unwrap_or_default().into()));
    }

    /// Sends the list, for this purpose.
    pub(super) fn write_list(&mut self, at: usize, payload: &Payload, purpose: Purpose) -> Result<Need, ApiError> {
        match self.objects.written(at, purpose) {
            Some(answer) => return answer.map(|_| Need::Nothing),
            None if payload.items[at].change == ObjectChange::Unchanged && purpose == Purpose::Replay => {
                return Ok(Need::Nothing);
            }
            None => {}
        }
        let uid = |at: usize| self.status.release.as_ref()?.uids.get(&at.to_string()).cloned();
        let manifest = list_manifest(&payload.name, &payload.items, uid);
        Ok(Need::Write(purpose, Write::Apply { manager: FIELD_MANAGER.into(), manifest }))
    }

    pub(super) fn check_deletion(&self, at: usize, item: &Item, live: Option<&Value>) -> Result<Checked, ApiError> {
        let changes = live.is_some_and(|live| why_kept(&item.target, live).is_none());
        match self.objects.written(at, Purpose::DryRun) {
            // Also for one that stays: that shows that the author may touch what the release names.
            None => Ok(Checked::Needs(Need::Call(Purpose::DryRun, Call::Delete(uid_of(item, live))))),
            Some(Err(error)) if !error.is_stale() && (changes || error.forbids("delete")) => Err(error),
            Some(_) => Ok(Checked::Done(Check { changes, ..Check::default() })),
        }
    }

    pub(super) fn prune(&mut self, context: &Context) -> Option<Request> {
        let first = self.progress().written as usize;
        let payload = match self.payload() {
            None => return Some(Request::ReadPayload),
            Some(Ok(payload)) => payload,
            Some(Err(error)) => return self.try_again(error, context),
        };
        match self.lists.next.clone() {
            None => return Some(Request::ReadLists(String::new())),
            Some(Ok(token)) if !token.is_empty() => return Some(Request::ReadLists(token)),
            Some(Err(error)) => return self.try_again(error, context),
            Some(Ok(_)) => {}
        }
        let items = &payload.items;
        let end = (first..items.len()).find(|at| items[*at].rank() != items[first].rank()).unwrap_or(items.len());
        let visited = self.each_object(first..end, AT_ONCE, |this, at| this.delete_object(at, &items[at], context));
        if let Ok(Some(request)) = visited {
            return Some(request);
        }
        self.note_written(self.objects.cursor);
        match visited {
            Err((at, error)) => self.try_again(about(&items[at], &error), context),
            _ => self.save(),
        }
    }

    fn delete_object(&mut self, at: usize, item: &Item, context: &Context) -> Result<Need, ApiError> {
        let live = match (self.objects.written(at, Purpose::Replay), self.namesake(at)) {
            (Some(Err(error)), _) if !error.is_absent() => return Err(error),
            (Some(_), _) | (_, Some(TargetRead::Gone)) => return Ok(Need::Nothing),
            (_, None) => return Ok(Need::Read),
            (_, Some(TargetRead::Failed(error))) => return Err(error),
            (_, Some(TargetRead::Found(live, _))) => live,
        };
        let key = item.target.key();
        let others = context.index.runs.releases_with(&key).iter().map(|entry| &entry.run);
        let mut objects = others.filter(|run| is_proven(run)).flat_map(|run| run.release_objects());
        let is_wanted = objects.any(|object| object.is_applied() && object.target.key() == key);
        let is_claimed = is_wanted || self.lists.claimed.contains(&item.target.uid);
        match why_kept(&item.target, &live).or(is_claimed.then_some("another release has it")) {
            Some(why) => {
                self.note_kept(at, why);
                Ok(Need::Nothing)
            }
            None => Ok(Need::Call(Purpose::Replay, Call::Delete(item.target.uid.clone()))),
        }
    }

    fn note_kept(&mut self, at: usize, why: &str) {
        if self.record_of(at).is_none() {
            let record = ChangedObject { object: at as u32, stays: why.into(), ..Default::default() };
            self.progress().changed.push(record);
        }
    }
}

fn uid_of(item: &Item, live: Option<&Value>) -> String {
    live.and_then(|live| live["metadata"]["uid"].as_str()).unwrap_or(&item.target.uid).to_owned()
}
