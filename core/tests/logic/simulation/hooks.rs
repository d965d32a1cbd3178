//! Hooks and pruning: what the API server does with their requests, and what must hold of them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use maint_core::{
    api::{MaintenanceRun, Phase},
    api_error::ErrorKind,
    change::{Call, Write},
    lifecycle::Purpose,
};
use serde_json::{Value, json};

use super::{
    api::{Answer, error},
    history::World,
    objects::value_of,
};

/// The ConfigMap that may leave a release.
pub const LEAVES: &str = "flags";

#[derive(Default)]
pub struct Hooks {
    /// The Jobs and the lists, by name.
    pub objects: BTreeMap<String, Value>,
    /// For each Job that has been created, by its UID: its run's UID and its name.
    created: BTreeMap<String, (String, String)>,
    started: BTreeSet<(String, String)>,
    succeeded: BTreeSet<(String, String)>,
    /// The digest of the files of each payload, and of each run that has created a hook.
    pub files: BTreeMap<String, String>,
    /// The runs that have deleted something, by UID.
    pub have_pruned: BTreeSet<String>,
}

impl Hooks {
    /// No existing object is changed, and none is deleted, until the hooks of this phase have succeeded.
    pub fn assert_succeeded(&self, run: &MaintenanceRun, phase: Phase) {
        for hook in run.release_objects().iter().filter(|object| object.phase == phase) {
            let key = (run.uid().to_owned(), hook.target.name.clone());
            assert!(self.succeeded.contains(&key), "{} goes on before {} has succeeded", run.name(), key.1);
        }
    }

    /// A hook is skipped only if it has succeeded for the very same files.
    pub fn assert_done_for(&self, files: &str, name: &str) {
        let is_its = |(run, hook): &(String, String)| hook == name && self.files[run] == files;
        assert!(self.succeeded.iter().any(is_its), "{name} is skipped, and has not succeeded");
    }

    /// Jobs end by chance. Some never start, and some never end.
    pub fn pass_time(&mut self, rng: &mut Rng) {
        for job in self.objects.values_mut().filter(|job| job["status"] == json!({}) && job["spec"]["suspend"] != true)
        {
            match rng.u8(..16) {
                0 => job["status"]["conditions"] = json!([{"type": "Failed", "status": "True"}]),
                1 => job["status"]["active"] = 1.into(),
                2 => job["status"] = json!({"active": 1, "ready": 1}),
                3..11 => {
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
        (Call::Delete(_) | Call::DeleteWithDependents(_) | Call::Write(Write::Update { .. }), None) => {
            return error(ErrorKind::NotFound);
        }
        (Call::Delete(uid) | Call::DeleteWithDependents(uid), Some(stored)) if stored["metadata"]["uid"] != **uid => {
            return error(ErrorKind::Conflict);
        }
        _ if !is_real => {}
        (Call::Create(manifest), None) => {
            let key = (run.uid().to_owned(), name.to_owned());
            // Left out: a request that is still on its way when the hook has ended and the next release has deleted it.
            let current = api.runs.objects.get(run.name()).filter(|stored| stored.uid() == run.uid());
            let at = |run: &MaintenanceRun| run.progress().release.as_ref().map(|progress| progress.written);
            if current.is_none_or(|current| at(current) != at(run) || current.state().is_finished()) {
                return error(ErrorKind::Held);
            }
            assert!(manifest["spec"]["suspend"] == true, "{name} would run before it is on record");
            if hooks.created.values().any(|earlier| *earlier == key) {
                promises.note("release: a Job that never ran was made again");
            }
            hooks.files.insert(key.0.clone(), hooks.files[&run.spec.kind.release().unwrap().payload].clone());
            assert!(name == "migrate" || run.progress().rolled_out, "{name} runs before the rollouts have ended");
            let (mut job, uid) = (manifest.clone(), format!("job-{}", hooks.created.len()));
            job["metadata"]["uid"] = json!(uid);
            job["status"] = json!({});
            job["kind"] = "Job".into();
            hooks.created.insert(uid, key);
            hooks.objects.insert(name.into(), job.clone());
            return Ok(job);
        }
        (Call::Write(Write::Update { patch, .. }), Some(job)) => {
            if job["metadata"]["uid"] != patch["metadata"]["uid"] {
                return error(ErrorKind::Conflict);
            }
            let is_first =
                job["spec"]["suspend"] != true || hooks.started.insert((run.uid().to_owned(), name.to_owned()));
            assert!(is_first || !api.overrides.is_empty(), "{} runs {name} twice", run.name());
            hooks.objects.get_mut(name).unwrap()["spec"]["suspend"] = false.into();
        }
        (Call::Delete(_), Some(old)) if purpose == Purpose::Rollback => {
            assert!(
                promises.releases.change_of(run, name).is_some_and(|[old, _]| old.is_none()),
                "{} has not made {name}",
                run.name()
            );
            promises.releases.stored(name, Some(value_of(old)), None, None);
            api.targets.remove(name);
        }
        (Call::Delete(_) | Call::DeleteWithDependents(_), Some(old)) if api.targets.contains_key(name) => {
            assert!(name != LEAVES || !hooks.objects.contains_key("reader"), "{} prunes what a pod names", run.name());
            assert!(run.progress().soaked && run.progress().rollback.is_none(), "{} prunes too early", run.name());
            hooks.assert_succeeded(run, Phase::After);
            promises.releases.stored(name, Some(value_of(old)), None, None);
            promises.note("release: it pruned");
            hooks.have_pruned.insert(run.uid().to_owned());
            api.targets.remove(name);
        }
        (Call::Delete(_), job) => {
            let job = job.expect("a Job");
            if purpose == Purpose::Remove {
                assert!(job["status"]["ready"].is_null(), "{} kills {name}", run.name());
                promises.note("release: a hook that never started was deleted");
            } else {
                assert!(
                    job["status"]["conditions"].is_array() || job["spec"]["suspend"] == true,
                    "{} ends an earlier try of {name}",
                    run.name()
                );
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
