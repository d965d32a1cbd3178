//! A release that is sent while its windows let it in. Its run starts at once, or ends with nothing written.
//!
//! It never joins the queue, so no window's word on queueing can be got round. Its sender then sends it again.

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;

use crate::{
    api::{Labels, MaintenanceRun, Predecessor, Target},
    index::{
        Entry, Index,
        holders::distinct,
        naming::run_number,
        reversals::{JudgedObject, is_whole_reverse},
    },
    machine::RunState,
    policy::{Catalog, Guard, Policy, WhenClosed},
    time::Time,
};

/// How long such a run waits for the controller, or for the run before it to make way.
pub(crate) const STARTS_WITHIN: TimeDelta = TimeDelta::minutes(1);

/// How long a sender is taken to have looked at the objects before the release was stored.
const LOOK_LASTS: TimeDelta = TimeDelta::seconds(5);

/// The windows that could guard one of `targets`. `labels` gives those of a namespace.
pub fn windows_over<'a>(
    catalog: &Catalog,
    targets: impl Iterator<Item = &'a Target>,
    labels: impl Fn(&str) -> Labels,
) -> Vec<Arc<Policy>> {
    let sort = |target: &'a Target| (target.namespace.as_ref().ok_or((&target.group, &target.resource)), target);
    let sorts: BTreeMap<_, _> = targets.map(sort).collect();
    let places: Vec<_> = sorts.into_values().map(|target| (target, labels(target.home()))).collect();
    let is_over = |policy: &&Arc<Policy>| places.iter().any(|(target, labels)| policy.is_over(target, labels));
    catalog.policies().iter().filter(is_over).cloned().collect()
}

/// What `policy` has against a guarded change in `namespace` that has neither a slot nor an override.
pub(crate) fn window_objection(index: &Index, policy: &Policy, namespace: &str, now: Time) -> Option<String> {
    let is_halted =
        || index.halt(policy, namespace).is_some() || index.windows.pacing(&policy.name).halted(&policy.pace);
    let why = match policy.gate_objection(Some(namespace)) {
        _ if policy.when_closed == WhenClosed::Warn => return None,
        _ if !policy.outlook(now).admits() => "is not open".to_owned(),
        _ if policy.pace.direct_changes => "paces its changes, and a release takes one slot".to_owned(),
        _ if !policy.supervises() => return None,
        Some(gate) => format!("waits for a gate ({gate})"),
        None if is_halted() => format!("is halted in namespace {namespace}"),
        None => return None,
    };
    Some(format!("maintenance window {:?} {why}", policy.name))
}

/// Whether a release with these objects may begin now, and then whether that takes an override. Or else why not.
pub fn admit(index: &Index, objects: &[JudgedObject], now: Time) -> Result<bool, String> {
    let mut is_overridden = false;
    for Guard { policy, .. } in distinct(objects.iter().flat_map(|object| object.guards.to_vec())) {
        if is_whole_reverse(&policy, objects) {
            continue;
        }
        let guarded =
            objects.iter().filter(|object| object.guards.iter().any(|guard| guard.policy.name == policy.name));
        for JudgedObject { target, .. } in guarded {
            let Some(why) = window_objection(index, &policy, target.home(), now) else { continue };
            let mut overrides = index.overrides_in(target.home());
            if !overrides.any(|found| found.covers(target) && policy.honours(found, now)) {
                return Err(why);
            }
            is_overridden = true;
        }
    }
    Ok(is_overridden)
}

/// What the sender of a release has seen of its `runs`.
pub fn predecessor<'a>(runs: impl Iterator<Item = &'a MaintenanceRun>) -> Predecessor {
    let latest = runs.filter(|run| run.facts().written).max_by_key(|run| run_number(run));
    latest.map_or_else(Predecessor::default, |run| Predecessor {
        number: run_number(run).unwrap_or_default(),
        undone: run.progress().rollback.is_some(),
        ended: run.state().is_finished(),
    })
}

/// The earlier runs of the same release.
pub(crate) fn earlier_runs<'a>(index: &'a Index, entry: &'a Entry) -> impl Iterator<Item = &'a MaintenanceRun> {
    let signed = index.runs.siblings(entry).filter(|other| other.is_signed).map(|other| &other.run);
    signed.filter(|other| run_number(other) < run_number(&entry.run))
}

/// The earlier run that has written to the objects of a release since its author looked at them, or is about to. What
/// the author saw as unchanged may then be of another version. A queued release merges with all but a rollback.
pub(crate) fn intervening<'a>(index: &'a Index, entry: &'a Entry) -> Option<&'a MaintenanceRun> {
    let seen = entry.run.spec.kind.release()?.follows?;
    earlier_runs(index, entry).find(|other| {
        let is_seen = run_number(other) == Some(seen.number);
        let is_undone = is_seen && !seen.undone && other.progress().rollback.is_some();
        // No sender sees a run that has been deleted. One that had ended by then is in what they have read.
        let is_deleted = index.runs.get(other.uid()).is_some_and(|it| it.deleted_at.is_some());
        let has_ended = other.progress().finished_at.is_some_and(|at| at + LOOK_LASTS < entry.run.spec.requested_at);
        let is_unseen = other.facts().written && run_number(other) > Some(seen.number) && !(is_deleted && has_ended);
        let waits = other.state() == RunState::Queued && !other.starts_at_once();
        let writes = is_seen && other.is_writing() && other.progress().reason.is_none();
        is_undone || (entry.run.starts_at_once() && (is_unseen || waits || writes))
    })
}

/// The run that waits for this one to stop following its rollouts.
pub fn next_in_line<'a>(index: &'a Index, entry: &'a Entry) -> Option<&'a MaintenanceRun> {
    let is_ready = |other: &&Arc<Entry>| {
        other.is_signed
            && other.run.starts_at_once()
            && other.run.state() == RunState::Queued
            && other.run.progress().rehearsed.is_some()
            && intervening(index, other).is_none()
    };
    index.runs.siblings(entry).find(is_ready).map(|other| &other.run)
}
