//! Hooks and pruning: what the API server does with their requests, and what must hold of them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use maint_core::{
    api::{MaintenanceRun, ObjectChange, Phase, Target},
    api_error::ErrorKind,
    change::{Call, Write},
    lifecycle::Purpose,
    queue::intake::release::release_target,
    release::{Item, list_target, sort_for_writing},
};
use serde_json::{Value, json};

use super::{
    api::{Answer, Api, error},
    history::World,
    objects::{target, value_of},
};

/// The ConfigMap that may leave a release.
const LEAVES: &str = "flags";

#[derive(Default)]
pub struct Hooks {
    /// The Jobs and the lists, by name.
    pub objects: BTreeMap<String, Value>,
    /// For each Job that has been created, by its UID: its run's UID and its name.
    created: BTreeMap<String, (String, String)>,
    succeeded: BTreeSet<(String, String)>,
    /// The runs that have deleted something, by UID.
    pub have_pruned: BTreeSet<String>,
}

/// Gives some releases a hook before or after, and lets some prune.
pub fn add_to(name: &str, items: &mut Vec<Item>, api: &Api, rng: &mut Rng) {
    let changes = items.iter().any(|item| item.change != ObjectChange::Unchanged);
    for (name, phase) in [("migrate", Phase::Before), ("smoke", Phase::After)] {
        let manifest = json!({"metadata": {"name": name}});
        let [group, kind, resource] = ["batch", "Job", "jobs"].map(str::to_owned);
        let mut hook = Item::created(Target { group, kind, resource, ..target(&manifest) }, &manifest);
        hook.phase = phase;
        items.extend((changes && rng.u8(..4) == 0).then_some(hook));
    }
    if let Some(live) = api.targets.get(LEAVES).filter(|_| rng.u8(..4) == 0) {
        items.retain(|item| item.target.name != LEAVES);
        items.push(Item::pruned(target(live), live));
    }
    if items.iter().any(|item| item.phase != Phase::Main) {
        items.push(Item::list(list_target(&release_target("shop", name)), ObjectChange::Configured));
    }
    sort_for_writing(items, |item| (item, 0));
}

impl Hooks {
    /// No existing object is changed, and none is deleted, until the hooks of this phase have succeeded.
    pub fn assert_succeeded(&self, run: &MaintenanceRun, phase: Phase) {
        for hook in run.release_objects().iter().filter(|object| object.phase == phase) {
            let key = (run.uid().to_owned(), hook.target.name.clone());
            assert!(self.succeeded.contains(&key), "{} goes on before {} has succeeded", run.name(), key.1);
        }
    }

    /// Jobs end by chance, and some never do.
    pub fn pass_time(&mut self, rng: &mut Rng) {
        for job in self.objects.values_mut().filter(|job| job["status"] == json!({})) {
            match rng.u8(..16) {
                0 => job["status"]["conditions"] = json!([{"type": "Failed", "status": "True"}]),
                1 => job["status"]["active"] = 1.into(),
                2..10 => {
                    job["status"]["conditions"] = json!([{"type": "Complete", "status": "True"}]);
                    self.succeeded.insert(self.created[job["metadata"]["uid"].as_str().unwrap()].clone());
                }
                _ => {}
            }
        }
    }
}

/// Carries out a request for a hook, a list or a deletion.
pub fn carry_out(world: &mut World, run: &MaintenanceRun, name: &str, purpose: Purpose, call: &Call) -> Answer<Value> {
    let World { api, promises, .. } = world;
    let (hooks, is_real) = (&mut api.hooks, purpose != Purpose::DryRun);
    let stored = hooks.objects.get(name).or(api.targets.get(name));
    assert!(!is_real || run.facts().written, "{} touches {name} before its start", run.name());
    match (call, stored) {
        (Call::Create(_), Some(_)) => return error(ErrorKind::Conflict),
        (Call::Delete(_), None) => return error(ErrorKind::NotFound),
        (Call::Delete(uid), Some(stored)) if stored["metadata"]["uid"] != **uid => return error(ErrorKind::Conflict),
        _ if !is_real => {}
        (Call::Create(manifest), None) => {
            let key = (run.uid().to_owned(), name.to_owned());
            // Left out: a request that is still on its way when the hook has ended and the next release has deleted it.
            let current = api.runs.objects.get(run.name()).filter(|stored| stored.uid() == run.uid());
            let at = |run: &MaintenanceRun| run.progress().release.as_ref().map(|progress| progress.written);
            if current.is_none_or(|current| at(current) != at(run) || current.state().is_finished()) {
                return error(ErrorKind::Held);
            }
            let has_run = hooks.created.values().any(|earlier| *earlier == key);
            assert!(!has_run || !api.overrides.is_empty(), "{} runs {name} twice", run.name());
            assert!(name == "migrate" || run.progress().rolled_out, "{name} runs before the rollouts have ended");
            let (mut job, uid) = (manifest.clone(), format!("job-{}", hooks.created.len()));
            job["metadata"]["uid"] = json!(uid);
            job["status"] = json!({});
            hooks.created.insert(uid, key);
            hooks.objects.insert(name.into(), job.clone());
            return Ok(job);
        }
        (Call::Delete(_), Some(old)) if name == LEAVES => {
            assert!(run.progress().soaked && run.progress().rollback.is_none(), "{} prunes too early", run.name());
            hooks.assert_succeeded(run, Phase::After);
            promises.releases.stored(name, Some(value_of(old)), None, None);
            promises.note("release: it pruned");
            hooks.have_pruned.insert(run.uid().to_owned());
            api.targets.remove(name);
        }
        (Call::Delete(_), job) => {
            let status = &job.expect("a Job")["status"];
            if purpose == Purpose::Remove {
                promises.note("release: a hook that never started was deleted");
            } else {
                assert!(status["conditions"].is_array(), "{} ends an earlier try of {name}", run.name());
                promises.note("release: an earlier hook was deleted");
            }
            hooks.objects.remove(name);
        }
        (Call::Write(Write::Apply { manifest, .. }), _) => {
            if manifest["data"]["state"] == "Succeeded" {
                hooks.assert_succeeded(run, Phase::Before);
                hooks.assert_succeeded(run, Phase::After);
            }
            hooks.objects.insert(name.into(), manifest.clone());
        }
        (other, _) => unreachable!("{other:?}"),
    }
    Ok(json!({}))
}
