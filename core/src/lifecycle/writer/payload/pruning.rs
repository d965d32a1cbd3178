//! The list of a release's objects, and the deletion of those that have left it.
//!
//! Hours may have passed since they were chosen, so each is looked at again just before it is deleted.

use std::collections::BTreeSet;

use serde_json::Value;

use super::PayloadWriter;
use crate::{
    api::{ChangedObject, ObjectChange, Phase},
    api_error::ApiError,
    change::{Call, Write},
    lifecycle::{
        ActiveRun, Purpose, TargetRead,
        active::Context,
        objects::Need,
        request::Request,
        writer::payload::{
            check::{Check, Checked},
            reading::{AT_ONCE, about},
        },
    },
    names::FIELD_MANAGER,
    queue::intake::sharing::is_proven,
    release::{Item, Payload, is_on_new_version, list_manifest, qualified_name, read_list, why_kept},
};

/// What the lists of the namespace's releases have shown so far.
#[derive(Default)]
pub(in crate::lifecycle) struct Lists {
    /// The UIDs of the objects that are to be deleted and that some release has.
    claimed: BTreeSet<String>,
    /// Where the next page begins. None until the first is read, and empty after the last.
    next: Option<Result<String, ApiError>>,
    /// None until the release's objects have been read. Then why nothing may be pruned yet, if so.
    unsettled: Option<Option<String>>,
    is_looking: bool,
}

impl PayloadWriter {
    pub fn forget_lists(&mut self) {
        self.lists = Lists::default();
    }

    /// `answer` is one page of ConfigMaps.
    pub fn on_lists(&mut self, active: &mut ActiveRun, answer: Result<Value, ApiError>) {
        let pruned = active.run.release_objects().iter().filter(|object| object.phase == Phase::Prune);
        let pruned: BTreeSet<&String> = pruned.map(|object| &object.target.uid).collect();
        let lists = answer.iter().filter_map(|page| page["items"].as_array()).flatten().filter_map(read_list);
        let claimed = lists.flatten().filter(|listed| !listed.leaving).map(|listed| listed.target.uid);
        self.lists.claimed.extend(claimed.filter(|uid| pruned.contains(uid)));
        self.lists.next = Some(answer.map(|page| page["metadata"]["continue"].as_str().unwrap_or_default().into()));
    }

    /// Sends the list, for this purpose.
    pub(in crate::lifecycle) fn write_list(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        payload: &Payload,
        purpose: Purpose,
    ) -> Result<Need, ApiError> {
        let has_succeeded = !payload.items[at..].iter().any(Item::is_hook);
        self.write_list_saying(active, (at, has_succeeded), payload, purpose)
    }

    pub(super) fn write_list_saying(
        &mut self,
        active: &mut ActiveRun,
        (at, has_succeeded): (usize, bool),
        payload: &Payload,
        purpose: Purpose,
    ) -> Result<Need, ApiError> {
        match active.objects.written(at, purpose) {
            Some(answer) => return answer.map(|_| Need::Nothing),
            None if payload.items[at].change == ObjectChange::Unchanged && purpose == Purpose::Replay => {
                return Ok(Need::Nothing);
            }
            None => {}
        }
        let uid = |at: usize| active.status.release.as_ref()?.uids.get(&at.to_string()).cloned();
        let manifest = list_manifest(&payload.name, &payload.items, (&payload.attempt, has_succeeded), uid);
        Ok(Need::Write(purpose, Write::Apply { manager: FIELD_MANAGER.into(), manifest }))
    }

    pub(in crate::lifecycle) fn check_deletion(
        &self,
        active: &ActiveRun,
        at: usize,
        item: &Item,
        live: Option<&Value>,
    ) -> Result<Checked, ApiError> {
        let changes = live.is_some_and(|live| why_kept(&item.target, live).is_none());
        match active.objects.written(at, Purpose::DryRun) {
            // Also for one that stays: that shows that the author may touch what the release names.
            None => Ok(Checked::Needs(Need::Call(Purpose::DryRun, Call::Delete(uid_of(item, live))))),
            Some(Err(error)) if !error.is_stale() && (changes || error.forbids("delete")) => Err(error),
            Some(_) => Ok(Checked::Done(Check { changes, ..Check::default() })),
        }
    }

    pub(in crate::lifecycle) fn prune(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let first = active.progress().written as usize;
        let payload = match self.payload(active) {
            None => return Some(Request::ReadPayload),
            Some(Ok(payload)) => payload,
            Some(Err(error)) => return self.try_again(active, error, context),
        };
        match self.lists.next.clone() {
            None => return Some(Request::ReadLists(String::new())),
            Some(Ok(token)) if !token.is_empty() => return Some(Request::ReadLists(token)),
            Some(Err(error)) => return self.try_again(active, error, context),
            Some(Ok(_)) => {}
        }
        let items = &payload.items;
        if self.lists.unsettled.is_none() {
            if !std::mem::replace(&mut self.lists.is_looking, true) {
                active.objects.rewind(0);
            }

            let looked = self.each_object(active, 0..first, AT_ONCE, |_, active, at| unsettled(active, at, &items[at]));
            let found = match looked {
                Ok(Some(request)) => return Some(request),
                Ok(None) => Ok(None),
                Err((at, None)) => {
                    Ok(Some(format!("{} may still have pods of the old version", qualified_name(&items[at].target))))
                }
                Err((at, Some(error))) => Err(about(&items[at], &error)),
            };
            active.objects.rewind(first);
            match found {
                Ok(why) => self.lists.unsettled = Some(why),
                Err(error) => return self.try_again(active, error, context),
            }
        }
        let end = (first..items.len()).find(|at| items[*at].rank() != items[first].rank()).unwrap_or(items.len());
        let visited = self.each_object(active, first..end, AT_ONCE, |this, active, at| {
            this.delete_object(active, at, &items[at], context)
        });
        if let Ok(Some(request)) = visited {
            return Some(request);
        }
        self.note_written(active, active.objects.cursor);
        match visited {
            Err((at, error)) => self.try_again(active, about(&items[at], &error), context),
            _ => active.save(),
        }
    }

    fn delete_object(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        item: &Item,
        context: &Context,
    ) -> Result<Need, ApiError> {
        let live = match (active.objects.written(at, Purpose::Replay), active.namesake(at)) {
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
        let later = self.lists.unsettled.clone().flatten().map(|why| format!("{why}, so a later release does that"));
        match why_kept(&item.target, &live).or(is_claimed.then(|| "another release has it".into())).or(later) {
            Some(why) => {
                self.note_kept(active, at, &why);
                Ok(Need::Nothing)
            }
            None => Ok(Need::Call(Purpose::Replay, Call::Delete(item.target.uid.clone()))),
        }
    }

    fn note_kept(&mut self, active: &mut ActiveRun, at: usize, why: &str) {
        if active.record_of(at).is_none() {
            let record = ChangedObject { object: at as u32, stays: why.into(), ..Default::default() };
            active.progress().changed.push(record);
        }
    }
}

/// An error with no cause means that the object's pods may still need what has left the release.
fn unsettled(active: &ActiveRun, at: usize, item: &Item) -> Result<Need, Option<ApiError>> {
    let may_have_pods =
        item.target.group == "apps" || item.target.group.contains('.') && !item.target.group.ends_with(".k8s.io");
    match active.namesake(at) {
        _ if item.phase != Phase::Main || !may_have_pods => Ok(Need::Nothing),
        None => Ok(Need::Read),
        Some(TargetRead::Found(live, _)) if !is_on_new_version(&item.target, &live) => Err(None),
        Some(TargetRead::Failed(error)) => Err(Some(error)),
        Some(_) => Ok(Need::Nothing),
    }
}

fn uid_of(item: &Item, live: Option<&Value>) -> String {
    live.and_then(|live| live["metadata"]["uid"].as_str()).unwrap_or(&item.target.uid).to_owned()
}
