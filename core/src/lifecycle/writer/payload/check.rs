//! A release that waits: whether every one of its objects can be written, and what that would really change.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::PayloadWriter;
use crate::{
    api::{ChangedObject, Conflict, Labels, MaintenanceRun, ObjectChange, Phase, ReleaseObject, Revision, Target},
    api_error::{ApiError, ErrorKind},
    change::{Shape, Write, is_same_content, restate, writers},
    index::{
        holders::{distinct, guarded_namespaces, guards_of, holders, invalid_guards},
        naming::run_number,
        reversals::Reversal,
    },
    lifecycle::{
        Purpose, TargetRead,
        active::{ActiveRun, Context},
        objects::Need,
        request::Request,
        rollout,
        writer::payload::{
            helm::helm_conflict,
            reading::{AT_ONCE, about},
        },
    },
    machine::{Reason, RunState},
    names::RELEASE_MANAGER,
    policy::{Guard, Policy},
    queue::{
        intake::at_once::{earlier_runs, window_objection, windows_over},
        run_status::unmatched_message,
        schedule::scheduler::RECHECK_EVERY,
    },
    release::{Item, Merged, ObjectPlan, Payload, is_secret},
    time::Time,
};

/// The run is made while its payload is still being admitted. This is how long the payload may take to be stored.
const PAYLOAD_COMES_WITHIN: TimeDelta = TimeDelta::seconds(10);
/// How many objects of a waiting release are read each time that it is looked at again.
const RECHECKED: usize = 100;

/// What checking one object has shown.
#[derive(Default)]
pub(in crate::lifecycle) struct Check {
    /// Whether writing it would change anything.
    pub changes: bool,
    pub conflicts: Vec<Conflict>,
    pub kept: Vec<Conflict>,
    pub guards: Vec<Guard>,
    pub reversals: Vec<Reversal>,
    pub before: Revision,
    pub record: ChangedObject,
    /// The UID and the version that it had, if its manifest does just what its step says to that version.
    pub manifest_fits: Option<Value>,
}

pub(in crate::lifecycle) enum Checked {
    Needs(Need),
    Done(Box<Check>),
}

impl Checked {
    pub fn done(check: Check) -> Self {
        Self::Done(Box::new(check))
    }
}

impl Check {
    /// For an object that exists as `live` and is to become `merged`.
    pub fn of_merge(item: &Item, live: &Value, shape: &Shape, merged: Merged, by_manifest: bool) -> Self {
        let Some(claimed) = &item.step else { return Self::default() };
        let mut record = ChangedObject { writers: writers(claimed, live, shape), ..ChangedObject::default() };
        let step = restate(claimed.clone(), live, &merged.object, shape);
        if (&step.old, &step.new) != (&claimed.old, &claimed.new) {
            record.unproven = is_secret(&item.target);
            if !record.unproven {
                record.old = step.old;
                record.new = step.new;
            }
        }
        let metadata = &live["metadata"];
        let pin = json!({"metadata": {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}});
        Self {
            changes: !is_same_content(live, &merged.object, shape),
            kept: merged.kept,
            record,
            manifest_fits: by_manifest.then_some(pin),
            ..Self::default()
        }
    }
}

impl PayloadWriter {
    pub(in crate::lifecycle) fn check_release(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        let is_new = active.status.rehearsed.is_none();
        let payload = match self.payload(active) {
            None => return Some(Request::ReadPayload),
            Some(Ok(payload)) => payload,
            Some(Err(error)) if error.kind == ErrorKind::NotFound => {
                let may_come = is_new && context.now < active.run.spec.requested_at + PAYLOAD_COMES_WITHIN;
                let wait = may_come.then_some(Request::Done(Ok(Some(TimeDelta::milliseconds(20)))));
                return wait.or_else(|| active.refuse(&error.message));
            }
            Some(Err(error)) => return self.refuse_or_retry(active, error, context.now),
        };
        if is_new
            && !active.run.starts_at_once()
            && let Some(request) = self.own_payload(true)
        {
            return Some(request);
        }
        match helm_conflict(active) {
            Err(request) => return Some(request),
            Ok(Err(error)) => return self.refuse_or_retry(active, error, context.now),
            Ok(Ok(Some(conflict))) => return active.end_in_conflict(vec![conflict]),
            Ok(Ok(None)) => {}
        }
        if self.checks.is_empty() {
            self.trusts_sender = open_windows(active, context).is_some();
        }
        // A release that will be refused fails now and not at night, and is tried once more just before it begins.
        let is_thorough = is_new || active.is_due || active.is_preview;
        let count = payload.items.len();
        let range = if is_thorough { 0..count } else { rechecked(count, active.began_at) };
        let visit =
            |this: &mut Self, active: &mut ActiveRun, at| this.check_object(active, at, &payload, is_thorough, context);
        match self.each_object(active, range.clone(), AT_ONCE, visit) {
            Ok(Some(request)) => return Some(request),
            Err((at, error)) => return self.refuse_or_retry(active, about(&payload.items[at], &error), context.now),
            Ok(None) => {}
        }
        let conflicts: Vec<Conflict> = self.checks.values().flat_map(|check| check.conflicts.clone()).collect();
        if !conflicts.is_empty() {
            return active.end_in_conflict(conflicts);
        }
        let has_list = !payload.attempt.files.is_empty();
        let has_only_hooks = payload.items.iter().all(|item| item.phase != Phase::Main);
        // The list claims the objects and remembers the hooks, also if no object changes.
        let has_more_to_do = has_only_hooks || has_list;
        if range.len() == count && !has_more_to_do && !self.checks.values().any(|check| check.changes) {
            return active.end(Reason::AlreadyLive, "the objects already have this release");
        }
        if !is_thorough {
            return active.keep_waiting();
        } else if active.run.starts_at_once() {
            return self.start_at_once(active, context);
        }
        let (windows, beyond_overrides) = self.checked_windows(active, context);
        if windows.is_empty() {
            return active.end(Reason::WindowGone, unmatched_message(&active.run));
        }
        if !active.is_due {
            active.note_dry_run_passed();
            return active.keep_waiting();
        }
        if let Some(shut) = beyond_overrides.iter().find(|policy| !policy.outlook(context.now).admits()) {
            let why = format!("window {} is not open", shut.name);
            return active.retry_later(ApiError::new(ErrorKind::Held, &why), context.now);
        }
        active.status.rehearsed = active.run.metadata.generation;
        active.begin_attempt(&windows, Revision::default(), context)
    }

    fn check_object(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        payload: &Payload,
        sends: bool,
        context: &Context,
    ) -> Result<Need, ApiError> {
        let item = &payload.items[at];
        if self.trusts_sender
            && !self.checks.contains_key(&at)
            && let Some(check) = Check::as_sent(item, &context.observed.windows)
        {
            self.checks.insert(at, check);
            return Ok(Need::Nothing);
        }
        let (live, shape) = match active.namesake(at) {
            None => return Ok(Need::Read),
            Some(TargetRead::Found(live, shape)) => (Some(live), shape),
            Some(TargetRead::Gone) => (None, Arc::default()),
            Some(TargetRead::Failed(error)) => return Err(error),
        };
        if live.as_ref().and_then(|live| live["kind"].as_str()).is_some_and(|kind| kind != item.target.kind) {
            return Err(ApiError::new(ErrorKind::Refused, "it is of another kind"));
        }
        let live = live.as_deref();
        let checked = match item.phase {
            _ if item.is_ordinary() => self.check_apply(active, at, payload, (live, &shape), sends)?,
            // Nothing is known of these without a dry run.
            _ if !sends => {
                Checked::done(Check { changes: !item.is_hook() && item.phase != Phase::List, ..Check::default() })
            }
            Phase::Prune => self.check_deletion(active, at, item, live)?,
            Phase::List => match self.write_list(active, at, payload, Purpose::DryRun)? {
                Need::Nothing => Checked::done(Check::default()),
                need => Checked::Needs(need),
            },
            _ if item.is_hook() => self.check_hook(active, at, payload, live)?,
            _ => self.check_untried(active, at, payload, live)?,
        };
        let mut check = match checked {
            Checked::Needs(need) => return Ok(need),
            Checked::Done(check) => *check,
        };
        if sends {
            let (catalog, author) = (context.index.windows.catalog(), &active.run.spec.author);
            let labels = payload.namespace_labels(item.target.home(), context.index.labels_of(item.target.home()));
            check.guards = item.guards(catalog, author, &labels);
            // The payload is untrusted, so what the API server has shown is judged too.
            let applied =
                active.objects.written(at, Purpose::DryRun).and_then(Result::ok).filter(|new| new.is_object());
            let old = live.filter(|_| !item.is_hook());
            let deleted = live.filter(|_| item.phase == Phase::Prune || item.is_hook());
            check.guards.extend(applied.iter().flat_map(|new| item.guards_between(catalog, author, old, new, &labels)));
            check.guards.extend(deleted.iter().flat_map(|old| item.guards_of_deletion(catalog, author, old, &labels)));
            let sides = match item.phase {
                Phase::Prune => Some([live, None]),
                Phase::Main => applied.as_deref().map(|new| [live, Some(new)]),
                _ => None,
            };
            let sides = sides.filter(|_| check.changes && check.conflicts.is_empty());
            check.reversals = sides
                .map(|sides| Reversal::of(context.index, &item.target, sides, &labels, context.now))
                .unwrap_or_default();
            let signal = rollout::signal(&context.observed.windows, &item.target);
            check.before = live.map(|live| rollout::revision(live, signal)).unwrap_or_default();
        }
        self.checks.insert(at, check);
        Ok(Need::Nothing)
    }

    fn check_apply(
        &mut self,
        active: &mut ActiveRun,
        at: usize,
        payload: &Payload,
        (live, shape): (Option<&Value>, &Shape),
        sends: bool,
    ) -> Result<Checked, ApiError> {
        let item = &payload.items[at];
        let plan = item.plan_on(live, shape);
        // An object has a check before its last visit only if its manifest has turned out to do something else.
        let by_manifest = !self.checks.contains_key(&at) && live.is_some_and(|live| item.manifest_fits(live));
        let dry_run = |write| Ok(Checked::Needs(Need::Write(Purpose::DryRun, write)));
        let applied = match (active.objects.written(at, Purpose::DryRun), &plan, live) {
            (_, ObjectPlan::Skip | ObjectPlan::Conflicts(_), _) => None,
            _ if !sends => None,
            // An object that needs no write gets an empty patch, which shows that the author may write it.
            (None, ObjectPlan::Merge(merged), Some(live)) if !by_manifest => {
                return dry_run(Write::merged(RELEASE_MANAGER, live, merged.object.clone()));
            }
            (None, ..) => return dry_run(item.apply(live)),
            (Some(Err(error)), ObjectPlan::Create, _) if payload.may_skip_dry_run(item, &error) => None,
            (Some(answer), ..) => Some(answer?),
        };
        Ok(Checked::done(match (plan, live, applied.as_deref()) {
            (ObjectPlan::Merge(merged), _, Some(applied))
                if by_manifest && !is_same_content(&merged.object, applied, shape) =>
            {
                self.checks.insert(at, Check::default());
                active.objects.forget_writes(at);
                return self.check_apply(active, at, payload, (live, shape), sends);
            }
            (ObjectPlan::Merge(merged), Some(live), _) => Check::of_merge(item, live, shape, merged, by_manifest),
            (ObjectPlan::Exists, Some(live), Some(applied)) => {
                Check { conflicts: item.conflicts_with_existing(live, applied), ..Check::default() }
            }
            (ObjectPlan::Conflicts(conflicts), ..) => Check { conflicts, ..Check::default() },
            (ObjectPlan::Skip, ..) => Check::default(),
            _ => Check { changes: true, ..Check::default() },
        }))
    }

    /// The windows that hold the writes which have passed their dry runs, and those among them that guard an object in
    /// a namespace for which `run now` makes no override.
    pub(in crate::lifecycle) fn checked_windows(
        &self,
        active: &ActiveRun,
        context: &Context,
    ) -> (Vec<Arc<Policy>>, Vec<Arc<Policy>>) {
        // A release with a date or a link waits in its windows also if nothing in it is guarded.
        let own = active.run.waits().map(|_| guards_of(context.index.windows.catalog(), &active.run, &Labels::new()));
        let all = self.checks.values().flat_map(|check| check.guards.clone()).chain(own.into_iter().flatten());
        let windows =
            holders(&active.run, distinct(all.chain(invalid_guards(context.index.windows.catalog(), &active.run))));
        let overridable = guarded_namespaces(&active.run);
        let elsewhere = self.checks.iter().filter(|(at, _)| !overridable.contains(active.target(**at).home()));
        let beyond = elsewhere.flat_map(|(_, check)| &check.guards).map(|guard| guard.policy.clone());
        let beyond = beyond.filter(|policy| windows.iter().any(|held| Arc::ptr_eq(held, policy))).collect();
        (windows, beyond)
    }

    fn refuse_or_retry(&mut self, active: &mut ActiveRun, error: ApiError, now: Time) -> Option<Request> {
        if error.is_refusal() || error.is_absent() {
            active.refuse(&error.message)
        } else {
            active.retry_later(error, now)
        }
    }
}

/// The objects whose turn it is to be read, so that a waiting release costs the same however large it is.
fn rechecked(count: usize, now: Time) -> Range<usize> {
    let turn = (now.timestamp() / RECHECK_EVERY.num_seconds()) as usize % count.div_ceil(RECHECKED).max(1);
    turn * RECHECKED..count.min((turn + 1) * RECHECKED)
}

impl Check {
    /// What its author's dry run has shown. None if the object needs a look all the same.
    pub(super) fn as_sent(item: &Item, windows: &[Arc<Policy>]) -> Option<Self> {
        let changes = item.change != ObjectChange::Unchanged && !item.is_hook() && item.phase != Phase::List;
        match &item.seen {
            _ if item.untried.is_some() => None,
            _ if item.step.is_none() => Some(Self { changes, ..Self::default() }),
            Some(seen) if rollout::signal(windows, &item.target).is_none() => Some(Self {
                changes,
                record: ChangedObject { writers: seen.writers.clone(), ..ChangedObject::default() },
                manifest_fits: Some(json!({"metadata": {"uid": item.target.uid, "resourceVersion": seen.version}})),
                ..Self::default()
            }),
            _ => None,
        }
    }
}

/// The windows that could guard the run's writes, if none of them has anything against any. Whatever its payload really
/// holds, its author could then have written it themselves, so their own dry runs need no repeating.
pub(super) fn open_windows(
    active: &ActiveRun,
    Context { index, entry, now, .. }: &Context,
) -> Option<Vec<Arc<Policy>>> {
    let seen = active.run.spec.kind.release().filter(|release| release.at_once)?.follows?;
    let has_gone_on = |earlier: &MaintenanceRun| {
        run_number(earlier) == Some(seen.number) && !seen.ended && earlier.state() == RunState::Succeeded
    };
    let is_disturbed = earlier_runs(index, entry).any(has_gone_on) || !index.runs.sharing(entry).is_empty();
    let relabels = |it: &ReleaseObject| it.target.resource == "namespaces" && it.change != ObjectChange::Unchanged;
    let homes: BTreeSet<&str> = active.run.object_targets().map(Target::home).collect();
    let is_known = |home: &&str| index.namespaces.get(*home).is_some_and(|known| !known.is_partial);
    if is_disturbed || active.run.release_objects().iter().any(relabels) || !homes.iter().all(is_known) {
        return None;
    }
    let over = windows_over(index.windows.catalog(), active.run.object_targets(), |home| {
        index.labels_of(home).unwrap_or_default()
    });
    // A rollback is let past a closing only by what the controller has seen itself.
    let lets_in = |policy: &Arc<Policy>| {
        policy.unattended.rollbacks_for.is_zero()
            && homes.iter().all(|home| window_objection(index, policy, home, *now).is_none())
    };
    over.iter().all(lets_in).then_some(over)
}
