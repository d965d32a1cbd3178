//! The API server: a versioned map with a log for watches.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use maint_core::{
    api::{MaintenanceOverride, MaintenanceRecord, MaintenanceRun, MaintenanceWindow},
    api_error::{ApiError, ErrorKind},
    change::Write,
    time::Time,
};
use serde_json::{Value, json};

use super::objects::{is_workload, value_of, with_owner};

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
    pub records: Table<MaintenanceRecord>,
    pub targets: BTreeMap<String, Value>,
    pub hooks: super::hooks::Hooks,
    pub post: super::notices::Post,
    pub payloads: BTreeMap<String, Secret>,
    /// Those that go with their runs.
    pub owned_payloads: BTreeSet<String>,
    pub overrides: Vec<MaintenanceOverride>,
    /// An object whose value can no longer be changed by a run, or else not to this one.
    pub refuses: Option<(&'static str, Option<&'static str>)>,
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

    /// Takes the place of whatever has its name.
    pub fn put_record(&mut self, mut record: MaintenanceRecord) -> Answer<MaintenanceRecord> {
        if let Some(stored) = self.records.objects.get(record.metadata.name.as_ref().unwrap()) {
            record.metadata = stored.metadata.clone();
        }
        self.version += 1;
        self.records.put(record, self.version, self.now)
    }

    /// What `write` makes of an object, if it may be made.
    pub fn dry_run(&self, name: &str, write: &Write) -> Answer<Value> {
        let stored = self.targets.get(name);
        let (sent, manager, operation) = match write {
            Write::Apply { manager, manifest } => (manifest, manager, "Apply"),
            Write::Update { manager, object, .. } => (object, manager, "Update"),
        };
        let differs = |key: &str| {
            let pinned = &sent["metadata"][key];
            !pinned.is_null() && stored.is_none_or(|stored| stored["metadata"][key] != *pinned)
        };
        let object = match (stored, write) {
            (None, Write::Update { .. }) => return error(ErrorKind::NotFound),
            _ if differs("uid") || (stored.is_some() && differs("resourceVersion")) => {
                return error(ErrorKind::Conflict);
            }
            (Some(stored), Write::Apply { .. }) => {
                let mut object = stored.clone();
                let part = if is_workload(name) { "spec" } else { "data" };
                object[part] = sent[part].clone();
                object
            }
            _ => sent.clone(),
        };
        let changes = stored.map(value_of) != Some(value_of(&object));
        let is_refused =
            |(own, value): (&str, Option<&str>)| own == name && value.is_none_or(|it| it == value_of(&object));
        if changes && self.refuses.is_some_and(is_refused) {
            return error(ErrorKind::Refused);
        }
        Ok(if changes { with_owner(object, manager, operation, self.version) } else { object })
    }

    /// Creates an object, or replaces whatever version there is. A Deployment's new template starts a rollout.
    pub fn put_target(&mut self, mut object: Value) -> Value {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let stored = self.targets.get(&name).unwrap_or(&Value::Null);
        if stored.is_null() {
            object["metadata"]["uid"] = format!("{name}-{}", self.version).into();
            object["metadata"]["creationTimestamp"] = json!(self.now);
        }
        if is_workload(&name) {
            let rolls = stored["spec"] != object["spec"];
            let is_new = rolls || stored["metadata"]["annotations"] != object["metadata"]["annotations"];
            let generation = stored["metadata"]["generation"].as_i64().unwrap_or(0) + i64::from(is_new);
            object["metadata"]["generation"] = generation.into();
            object["status"]["observedGeneration"] = generation.into();
            if rolls {
                object["status"] = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 0, "availableReplicas": 1});
            }
        }
        self.targets.insert(name, object.clone());
        object
    }
}
