//! The run that a payload becomes.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::enqueue::{add_windows, inherit_hold, new_run};
use crate::{
    api::{Author, MaintenanceRun, ObjectChange, Phase, Release, ReleaseObject, Replaced, RunKind, Target},
    change::summarize_step,
    index::{
        Index,
        naming::{place, run_name, run_number},
    },
    names::{LAST_APPLIED, MAX_RUN_BYTES},
    policy::{Guard, Policy, WhenClosed},
    release::{Item, Payload, Sending, Tier, is_secret, keys_only},
    text::{printable, shorten, some_of},
    time::Time,
};

/// How much of a run its objects' differences may take. The rest is for their names and the status.
const ROOM_FOR_DIFFERENCES: usize = MAX_RUN_BYTES / 4;

/// What the windows make of a payload.
pub struct Guarded {
    /// Those of each item.
    pub guards: Vec<Vec<Guard>>,
    /// For a release that goes in at once, or waits although nothing in it is guarded: every window that could guard it.
    pub over: Vec<Arc<Policy>>,
}

/// The run for `payload`, which `author` is storing as `secret`. `earlier` are the
/// release's last runs, and `number` is the first that none of them has.
pub fn new_release_run(
    (secret, payload): (&Secret, &Payload),
    (target, author): (&Target, &Author),
    Guarded { guards, over }: &Guarded,
    (earlier, number): (&[MaintenanceRun], u64),
    now: Time,
) -> MaintenanceRun {
    let mut run = new_run(&run_name(target, number), RunKind::Change, target, author, now);
    let binds = |guard: &&Guard| guard.policy.when_closed != WhenClosed::Warn;
    add_windows(&mut run.spec, guards.iter().flatten().filter(binds).map(|guard| &guard.policy).chain(over));
    let describe = |(item, guards): (&Item, &Vec<Guard>)| describe(item, guards.iter().any(|guard| binds(&guard)));
    let mut objects: Vec<ReleaseObject> = payload.items.iter().zip(guards).map(describe).collect();
    drop_largest_differences(&mut objects);
    run.spec.summary = summary(payload, &objects);
    let Sending { at_once, follows, undoes, waits, helm } = payload.sending.clone();
    let is_waiting = |other: &&MaintenanceRun| other.progress().outcome.is_none() && !other.facts().written && !at_once;
    let waiting = earlier.iter().rfind(is_waiting);
    run.spec.replaces =
        waiting.map(|other| Replaced { run: other.name().into(), author: other.spec.author.username.clone() });
    waiting.inspect(|waiting| inherit_hold(&mut run, waiting, now));
    let name = secret.metadata.name.clone().unwrap_or_default();
    run.spec.kind = RunKind::Release(Release {
        payload: name,
        digest: Payload::digest(secret),
        objects,
        parts: payload.part_count(),
        place: waiting.and_then(place),
        at_once,
        follows,
        undoes,
        waits,
        helm,
    });
    run
}

/// A run that names the objects of `payload`, and says nothing of them.
pub(crate) fn new_run_for(payload: &Payload, (target, author): (&Target, &Author), now: Time) -> MaintenanceRun {
    let mut run = new_run("", RunKind::Change, target, author, now);
    let name = |item: &Item| ReleaseObject {
        target: item.target.clone(),
        change: item.change,
        phase: item.phase,
        ..Default::default()
    };
    run.spec.kind =
        RunKind::Release(Release { objects: payload.items.iter().map(name).collect(), ..Release::default() });
    run
}

fn describe(item: &Item, guarded: bool) -> ReleaseObject {
    let parse = |text: &str| serde_json::from_str(text).unwrap_or(json!({}));
    let sides = match (item.change, &item.step) {
        _ if item.length() > 8 * ROOM_FOR_DIFFERENCES || item.phase == Phase::Prune => None,
        _ if item.manifest.is_empty() && item.step.is_none() => None,
        (ObjectChange::Created, _) | (ObjectChange::Configured, None) => {
            Some((json!({}), without_identity(item.manifest())))
        }
        (ObjectChange::Configured, Some(step)) => Some((parse(&step.old), parse(&step.new))),
        _ => None,
    };
    let show = |mut side: Value, placeholder: &str| {
        if let Some(Value::Object(annotations)) = side.pointer_mut("/metadata/annotations") {
            annotations.remove(LAST_APPLIED);
        }
        if is_secret(&item.target) { keys_only(&side, placeholder) } else { side }.to_string()
    };
    let (old, new) = sides.map(|(old, new)| (show(old, "(old value)"), show(new, "(new value)"))).unwrap_or_default();
    let target = Target { labels: Default::default(), ..item.target.clone() };
    ReleaseObject { target, change: item.change, phase: item.phase, guarded, old, new }
}

fn without_identity(mut manifest: Value) -> Value {
    if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
        metadata.retain(|name, _| name != "name" && name != "namespace");
    }
    if let Some(fields) = manifest.as_object_mut() {
        fields.retain(|name, value| name != "apiVersion" && name != "kind" && *value != json!({}));
    }
    manifest
}

fn drop_largest_differences(objects: &mut [ReleaseObject]) {
    let mut by_size: Vec<&mut ReleaseObject> = objects.iter_mut().collect();
    // Admission compares later changes with those of guarded objects, so those come first.
    by_size.sort_by_key(|object| (!object.guarded, object.old.len() + object.new.len()));
    let mut used = 0;
    for object in by_size {
        let size = object.old.len() + object.new.len();
        if used + size > ROOM_FOR_DIFFERENCES {
            object.old.clear();
            object.new.clear();
        } else {
            used += size;
        }
    }
}

/// `changes 4 of 5 objects; deployment/web app: nginx:1.26 → 1.27`.
fn summary(payload: &Payload, objects: &[ReleaseObject]) -> String {
    if let Some(helm) = &payload.sending.helm {
        return shorten(
            &printable(&format!(
                "Helm {}; {}",
                helm.charts(),
                if helm.objects.is_empty() { "no object changes".into() } else { some_of(&helm.objects, 3) }
            )),
            200,
        );
    }
    let applied = objects.iter().filter(|object| object.is_applied()).count();
    let is_changed = |object: &ReleaseObject| object.is_applied() && object.change != ObjectChange::Unchanged;
    let mut changed: Vec<_> = payload.items.iter().zip(objects).filter(|(_, object)| is_changed(object)).collect();
    let hooks = payload.items.iter().filter(|item| item.is_hook()).count();
    let pruned = objects.iter().filter(|object| object.phase == Phase::Prune).count();

    let mut parts = Vec::from_iter(payload.sending.undoes.as_ref().map(|run| format!("undoes {run}")));
    parts.extend((!changed.is_empty()).then(|| format!("changes {} of {applied} objects", changed.len())));
    parts.extend((hooks > 0).then(|| format!("runs {hooks} hook{}", if hooks == 1 { "" } else { "s" })));
    parts.extend((pruned > 0).then(|| format!("prunes {pruned}")));
    let is_workload = |item: &Item| Tier::of(&item.target) == Tier::Workload;
    changed.retain(|(item, object)| (object.guarded || is_workload(item)) && !is_secret(&item.target));
    changed.sort_by_key(|(item, object)| (!is_workload(item), !object.guarded));
    let words = |item: &Item| item.step.as_ref().map_or(item.change.as_str().into(), summarize_step);
    parts.extend(changed.into_iter().take(3).map(|(item, _)| format!("{} {}", item.target.reference(), words(item))));
    shorten(&printable(&parts.join("; ")), 200)
}

/// The queued runs of a release from before the one with this `number`, which may have failed for want of its payload.
pub fn still_waiting(index: &Index, release: &Target, number: u64) -> Vec<MaintenanceRun> {
    index.runs.queued(release).into_iter().filter(|run| run_number(run) < Some(number)).cloned().collect()
}
