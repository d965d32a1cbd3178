//! The run that a payload becomes, and the writes that such a run may make.

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::{
    Item, Payload,
    secrets::{is_secret, keys_only},
};
use crate::{
    names::{GROUP, LAST_APPLIED, MAX_RUN_BYTES},
    policy::{Guard, WhenClosed},
    queue::{
        enqueue::{add_windows, new_run},
        run_name,
    },
    resources::{Author, MaintenanceRun, Mode, ObjectChange, Release, ReleaseObject, Replaced, Target},
    text::{printable, shorten},
    time::Time,
};

/// How much of a run its objects' differences may take. The rest is for their names and the status.
const ROOM_FOR_DIFFERENCES: usize = MAX_RUN_BYTES / 4;

/// The target of the runs of the release `name`. No such object exists.
pub fn release_target(namespace: &str, name: &str) -> Target {
    Target {
        group: GROUP.into(),
        version: "v1alpha1".into(),
        kind: "Release".into(),
        resource: "releases".into(),
        namespace: Some(namespace.into()),
        name: name.into(),
        ..Target::default()
    }
}

/// The run for `payload`, which `author` is storing as `secret`. `guards` are those of each item. `earlier` are the
/// release's last runs, and `number` is the first that none of them has.
pub fn new_release_run(
    (secret, payload): (&Secret, &Payload),
    (target, author): (&Target, &Author),
    guards: &[Vec<Guard>],
    (earlier, number): (&[MaintenanceRun], u64),
    now: Time,
) -> MaintenanceRun {
    let mut run = new_run(&run_name(target, number), Mode::Replay, target, author, now);
    let binds = |guard: &&Guard| guard.policy.when_closed != WhenClosed::Warn;
    add_windows(&mut run.spec, guards.iter().flatten().filter(binds).map(|guard| &guard.policy));
    let describe = |(item, guards): (&Item, &Vec<Guard>)| describe(item, guards.iter().any(|guard| binds(&guard)));
    let mut objects: Vec<ReleaseObject> = payload.items.iter().zip(guards).map(describe).collect();
    drop_largest_differences(&mut objects);
    run.spec.summary = summary(payload, &objects);
    let waiting = earlier.iter().rfind(|other| other.progress().outcome.is_none() && !other.facts().written);
    run.spec.replaces =
        waiting.map(|other| Replaced { run: other.name().into(), author: other.spec.author.username.clone() });
    let name = secret.metadata.name.clone().unwrap_or_default();
    run.spec.release = Some(Release { payload: name, digest: Payload::digest(secret), objects });
    run
}

fn describe(item: &Item, guarded: bool) -> ReleaseObject {
    let parse = |text: &str| serde_json::from_str(text).unwrap_or(json!({}));
    let sides = match (item.change, &item.step) {
        (ObjectChange::Created, _) => Some((json!({}), without_identity(item.manifest()))),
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
    ReleaseObject { target, change: item.change, guarded, old, new }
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
    by_size.sort_by_key(|object| object.old.len() + object.new.len());
    let mut used = 0;
    for object in by_size {
        used += object.old.len() + object.new.len();
        if used > ROOM_FOR_DIFFERENCES {
            object.old.clear();
            object.new.clear();
        }
    }
}

/// `changes 4 of 5 objects; web app: nginx:1.26 → 1.27`.
fn summary(payload: &Payload, objects: &[ReleaseObject]) -> String {
    let changed = objects.iter().filter(|object| object.change != ObjectChange::Unchanged).count();
    let held = payload.items.iter().zip(objects).filter(|(_, object)| object.guarded && !is_secret(&object.target));
    let mut parts = vec![format!("changes {changed} of {} objects", objects.len())];
    parts.extend(held.take(3).map(|(item, _)| format!("{} {}", item.target.name, item.summary)));
    shorten(&printable(&parts.join("; ")), 200)
}

/// Whether `user`'s write to `target` belongs to `run`, a release that has begun and is not yet written in full, or is being undone.
/// Such a write passes whatever the windows say by now.
pub fn is_announced_write(run: &MaintenanceRun, target: &Target, user: &str) -> bool {
    let Some((release, progress)) = run.spec.release.as_ref().zip(run.progress().release.as_ref()) else {
        return false;
    };
    let key = target.key();
    let done = if crate::queue::rollback::is_announced(run) { 0 } else { progress.written as usize };
    run.facts().written
        && run.progress().outcome.is_none()
        && run.spec.author.username == user
        && release.objects.iter().skip(done).any(|object| object.target.key() == key)
}
