//! The Secrets that hold a release, read and written as its author.

use maint_core::{
    api::{MaintenanceRun, Target},
    change::{Call, Write},
    names::FIELD_MANAGER,
    release::{PayloadSecrets, annex_namespaces, part_name},
};
use serde_json::json;

use crate::api::{ApiResult, ImpersonatedClient, optional};

pub async fn read(author: &ImpersonatedClient, run: &MaintenanceRun) -> ApiResult<Option<PayloadSecrets>> {
    let read = async |target: Target| {
        let found = optional(author.at(&target).get().await)?;
        ApiResult::Ok(found.and_then(|found| serde_json::from_value(found).ok()))
    };
    let Some(main) = read(secret(run, run.spec.target.home())).await? else { return Ok(None) };
    let mut secrets = PayloadSecrets { main, annexes: Vec::new() };
    for annex in annexes(run) {
        if !secrets.is_overfull() {
            secrets.annexes.extend(read(annex).await?);
        }
    }
    Ok(Some(secrets))
}

pub async fn adopt(author: &ImpersonatedClient, run: &MaintenanceRun) -> ApiResult<()> {
    let owner =
        json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceRun", "name": run.name(), "uid": run.uid()});
    let patch = json!({"metadata": {"ownerReferences": [owner]}});
    let write = Write::Update { manager: FIELD_MANAGER.into(), patch, object: json!({}) };
    for target in parts(run).chain([secret(run, run.spec.target.home())]) {
        author.at(&target).call(&Call::Write(write.clone()), false).await?;
    }
    Ok(())
}

/// One that is refused does not keep the others.
pub async fn delete(author: &ImpersonatedClient, run: &MaintenanceRun) -> ApiResult<()> {
    let mut result = Ok(());
    for target in annexes(run).into_iter().chain([secret(run, run.spec.target.home())]) {
        match optional(author.at(&target).delete().await) {
            Err(error) if error.is_outage() => return Err(error),
            deleted => result = result.and(deleted.map(drop)),
        }
    }
    result
}

fn annexes(run: &MaintenanceRun) -> Vec<Target> {
    let objects = run.release_objects().iter().map(|object| (&object.target, object.change));
    annex_namespaces(run.spec.target.home(), objects)
        .iter()
        .map(|namespace| secret(run, namespace))
        .chain(parts(run))
        .collect()
}

fn parts(run: &MaintenanceRun) -> impl Iterator<Item = Target> {
    let main = secret(run, run.spec.target.home());
    let count = run.spec.kind.release().map_or(0, |release| release.parts as usize);
    (1..=count).map(move |number| Target { name: part_name(&main.name, number), ..main.clone() })
}

fn secret(run: &MaintenanceRun, namespace: &str) -> Target {
    Target {
        version: "v1".into(),
        kind: "Secret".into(),
        resource: "secrets".into(),
        namespace: Some(namespace.to_owned()),
        name: run.spec.kind.release().map(|release| release.payload.clone()).unwrap_or_default(),
        ..Target::default()
    }
}
