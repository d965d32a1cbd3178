//! The list of a release's objects, and the deletion of those that have left it.
//!
//! Hours may have passed since they were chosen, so each is looked at again just before it is deleted.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use super::PayloadWriter;
use crate::{
    api::{ChangedObject, ObjectChange, Phase, Target},
    api_error::{ApiError, ErrorKind},
    change::{Call, Write},
    lifecycle::{
        Listing, Purpose, TargetRead,
        active::{ActiveRun, Context},
        listing::items,
        objects::Need,
        request::Request,
        rollout,
        writer::payload::{
            check::{Check, Checked},
            reading::{AT_ONCE, about},
        },
    },
    machine::Reason,
    names::{FIELD_MANAGER, RELEASE_LABEL},
    queue::intake::sharing::is_proven,
    release::{Item, Payload, Tier, hooks::reads, list_manifest, list_target, qualified_name, read_list, why_kept},
};

/// How many lists of releases, and how many pods or workloads, are read at once.
const LISTS_AT_ONCE: u32 = 4;
const USERS_AT_ONCE: u32 = 50;
/// What may name a ConfigMap, a Secret or a service account, as group, kind and resource.
const USERS: [(&str, &str, &str); 5] = [
    ("", "Pod", "pods"),
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("apps", "DaemonSet", "daemonsets"),
    ("batch", "CronJob", "cronjobs"),
];

/// What has been found out about the objects of one rank, which are about to be deleted.
#[derive(Default)]
pub(in crate::lifecycle) struct Scans {
    /// The pages that are still to be read. None before the first.
    unread: Option<Vec<Listing>>,
    /// Why an object is wanted, by its UID.
    wanted: BTreeMap<String, String>,
    /// None until the release's objects have been read. Then why nothing may be pruned yet, if so.
    unsettled: Option<Option<String>>,
    is_looking: bool,
    /// An object that has been deleted, and has not gone yet.
    going: Option<usize>,
}

fn may_be_named(target: &Target) -> bool {
    target.group.is_empty() && ["configmaps", "secrets", "serviceaccounts"].contains(&target.resource.as_str())
}

impl Scans {
    /// Goes through the lists of other releases, and through whatever may name one of `leaving`.
    fn scan(&mut self, active: &mut ActiveRun, leaving: &[Item]) -> Result<Option<Request>, ApiError> {
        let unread = self.unread.get_or_insert_with(|| {
            let homes: BTreeSet<&str> =
                leaving.iter().map(|item| &item.target).filter(|it| may_be_named(it)).map(Target::home).collect();
            let users = |home| {
                USERS.map(|(group, kind, resource)| {
                    Listing::new(Target::named(group, kind, resource, home, ""), USERS_AT_ONCE)
                })
            };
            let lists = Listing::new(list_target(&active.run.spec.target), LISTS_AT_ONCE).labelled(RELEASE_LABEL);
            homes.into_iter().flat_map(users).chain([lists]).collect()
        });
        while let Some(listing) = unread.last().cloned() {
            let is_of_lists = listing.kind.resource == "configmaps";
            let page = match active.page(&listing) {
                Err(request) => return Ok(Some(request)),
                Ok(Err(error)) if error.kind == ErrorKind::Forbidden && !is_of_lists => Arc::default(),
                Ok(page) => page?,
            };
            active.listed.clear();
            unread.pop();
            unread.extend(listing.after(&page));
            for found in items(&page) {
                let claimed = read_list(found).into_iter().flatten().filter(|listed| !listed.leaving);
                let claimed: BTreeSet<String> = claimed.map(|listed| listed.target.uid).collect();
                let is_alive = found["metadata"]["deletionTimestamp"].is_null()
                    && !matches!(found["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
                for Item { target, .. } in leaving {
                    let is_near = may_be_named(target) && target.namespace == listing.kind.namespace;
                    if claimed.contains(&target.uid) {
                        self.wanted.insert(target.uid.clone(), "another release has it".into());
                    } else if is_alive && is_near && reads(&found["spec"], target) {
                        let name = found["metadata"]["name"].as_str().unwrap_or_default().to_owned();
                        self.wanted.insert(
                            target.uid.clone(),
                            format!("{} names it", Target { name, ..listing.kind.clone() }.reference()),
                        );
                    }
                }
            }
        }
        Ok(None)
    }
}

impl PayloadWriter {
    pub fn forget_scans(&mut self) {
        self.scans = Scans::default();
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
            Some(_) => Ok(Checked::done(Check { changes, ..Check::default() })),
        }
    }

    pub(in crate::lifecycle) fn prune(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let first = active.progress().written as usize;
        let payload = match self.payload(active) {
            None => return Some(Request::ReadPayload),
            Some(Ok(payload)) => payload,
            Some(Err(error)) => return self.try_again(active, error, context),
        };
        let items = &payload.items;
        if self.scans.unsettled.is_none() {
            if !std::mem::replace(&mut self.scans.is_looking, true) {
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
                Ok(why) => self.scans.unsettled = Some(why),
                Err(error) => return self.try_again(active, error, context),
            }
        }
        let end = (first..items.len()).find(|at| items[*at].rank() != items[first].rank()).unwrap_or(items.len());
        match self.scans.scan(active, &items[first..end]) {
            Ok(None) => {}
            Ok(request) => return request,
            Err(error) => return self.try_again(active, error, context),
        }
        let is_last = end == items.len();
        let visited = self.each_object(active, first..end, AT_ONCE, |this, active, at| {
            this.delete_object(active, (at, &items[at]), is_last, context)
        });
        match (visited, self.scans.going) {
            (Ok(Some(request)), _) => Some(request),
            (Err((at, error)), _) => self.try_again(active, about(&items[at], &error), context),
            (_, Some(at)) => {
                let name = qualified_name(&items[at].target);
                if let Some(limit) = active.lateness(context) {
                    let why = format!(
                        "the release is rolled out, but its pruning has stopped: {name} has not gone within runTimeout ({limit})"
                    );
                    return active.end(Reason::PruneFailed, why);
                }
                let since = active.progress().since.unwrap_or(context.now);
                active.look_again(format!("pruning waits for {name} to go"), since, context.now)
            }
            _ => {
                self.scans.unread = None;
                self.note_written(active, end);
                active.save()
            }
        }
    }

    /// Unless it `is_last`, what is deleted after it may be needed until it has gone, with all that it owns.
    fn delete_object(
        &mut self,
        active: &mut ActiveRun,
        (at, item): (usize, &Item),
        is_last: bool,
        context: &Context,
    ) -> Result<Need, ApiError> {
        let is_going = |live: &Value| {
            live["metadata"]["uid"] == *item.target.uid && !live["metadata"]["deletionTimestamp"].is_null()
        };
        let live = match (active.objects.written(at, Purpose::Replay), active.namesake(at)) {
            (Some(Err(error)), _) if !error.is_absent() => return Err(error),
            (Some(Ok(live)), _) | (None, Some(TargetRead::Found(live, _))) if is_going(&live) => {
                self.scans.going = self.scans.going.or((!is_last).then_some(at));
                return Ok(Need::Nothing);
            }
            (Some(_), _) | (_, Some(TargetRead::Gone)) => return Ok(Need::Nothing),
            (_, None) => return Ok(Need::Read),
            (_, Some(TargetRead::Failed(error))) => return Err(error),
            (_, Some(TargetRead::Found(live, _))) => live,
        };
        let key = item.target.key();
        let others = context.index.runs.releases_with(&key).iter().map(|entry| &entry.run);
        let mut objects = others.filter(|run| is_proven(run)).flat_map(|run| run.release_objects());
        let is_queued = objects.any(|object| object.is_applied() && object.target.key() == key);
        let wanted =
            self.scans.wanted.get(&item.target.uid).cloned().or(is_queued.then(|| "another release has it".into()));
        let later = self.scans.unsettled.clone().flatten().map(|why| format!("{why}, so a later release does that"));
        let uid = item.target.uid.clone();
        match why_kept(&item.target, &live).or(later).or(wanted) {
            Some(why) => {
                self.note_kept(active, at, &why);
                Ok(Need::Nothing)
            }
            None if is_last || Tier::of(&item.target) != Tier::Workload => {
                Ok(Need::Call(Purpose::Replay, Call::Delete(uid)))
            }
            None => Ok(Need::Call(Purpose::Replay, Call::DeleteWithDependents(uid))),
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
    let may_have_pods = item.target.group == "apps" || rollout::is_custom(&item.target);
    match active.namesake(at) {
        _ if item.phase != Phase::Main || !may_have_pods => Ok(Need::Nothing),
        None => Ok(Need::Read),
        Some(TargetRead::Found(live, _)) if !rollout::is_on_new_version(&item.target, &live) => Err(None),
        Some(TargetRead::Failed(error)) => Err(Some(error)),
        Some(_) => Ok(Need::Nothing),
    }
}

fn uid_of(item: &Item, live: Option<&Value>) -> String {
    live.and_then(|live| live["metadata"]["uid"].as_str()).unwrap_or(&item.target.uid).to_owned()
}
