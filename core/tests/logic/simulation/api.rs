//! The API server: a versioned map with a log for watches.

use std::collections::BTreeMap;

use kube::Resource;
use maint_core::{
    api_error::{ApiError, ErrorKind},
    resources::{MaintenanceRun, MaintenanceWindow},
    time::Time,
};
use serde_json::{Value, json};

pub type Answer<T> = Result<T, ApiError>;

pub fn error<T>(kind: ErrorKind) -> Answer<T> {
    Err(ApiError::new(kind, &format!("{kind:?}")))
}

/// An object as it was stored, or else as it was when it was deleted.
pub struct Event<T> {
    pub at: Time,
    pub object: T,
    pub is_deleted: bool,
}

pub struct Table<T> {
    pub objects: BTreeMap<String, T>,
    pub log: Vec<Event<T>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), log: Vec::new() }
    }
}

impl<T: Resource + Clone> Table<T> {
    fn put(&mut self, mut object: T, version: u64, at: Time) -> Answer<T> {
        let meta = object.meta_mut();
        let name = meta.name.clone().unwrap();
        match self.objects.get(&name).map(|stored| &stored.meta().resource_version) {
            None if meta.uid.is_some() => return error(ErrorKind::NotFound),
            None => (meta.uid, meta.generation) = (Some(format!("uid-{version}")), Some(1)),
            Some(stored) if *stored != meta.resource_version => return error(ErrorKind::Conflict),
            Some(_) => {}
        }
        meta.resource_version = Some(version.to_string());
        self.log.push(Event { at, object: object.clone(), is_deleted: false });
        self.objects.insert(name, object.clone());
        Ok(object)
    }

    pub fn delete(&mut self, name: &str, at: Time) {
        self.log.extend(self.objects.remove(name).map(|object| Event { at, object, is_deleted: true }));
    }
}

#[derive(Default)]
pub struct Api {
    pub now: Time,
    pub version: u64,
    pub windows: Table<MaintenanceWindow>,
    pub runs: Table<MaintenanceRun>,
    pub targets: BTreeMap<String, Value>,
}

impl Api {
    /// Creates a run that has no UID, or else replaces this very version of it.
    pub fn put_run(&mut self, run: MaintenanceRun) -> Answer<MaintenanceRun> {
        self.version += 1;
        self.runs.put(run, self.version, self.now)
    }

    pub fn put_window(&mut self, window: MaintenanceWindow) -> Answer<MaintenanceWindow> {
        self.version += 1;
        self.windows.put(window, self.version, self.now)
    }

    /// Replaces this very version of a Deployment. A new template starts a rollout.
    pub fn put_target(&mut self, mut object: Value) -> Answer<Value> {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        let Some(stored) = self.targets.get(&name) else { return error(ErrorKind::NotFound) };
        if stored["metadata"]["resourceVersion"] != object["metadata"]["resourceVersion"] {
            return error(ErrorKind::Conflict);
        }
        self.version += 1;
        let rolls = stored["spec"] != object["spec"];
        let is_new_generation = rolls || stored["metadata"]["annotations"] != object["metadata"]["annotations"];
        let generation = json!(stored["metadata"]["generation"].as_i64().unwrap() + i64::from(is_new_generation));
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        object["metadata"]["generation"] = generation.clone();
        object["status"]["observedGeneration"] = generation;
        if rolls {
            object["status"]["updatedReplicas"] = 0.into();
        }
        self.targets.insert(name, object.clone());
        Ok(object)
    }
}
