//! The Secrets that hold a release, read and written as its author.

use maint_core::{
    api::{MaintenanceRun, Target},
    release::{PayloadSecrets, payload_targets},
};
use serde_json::json;

use crate::{
    api::{ApiResult, ImpersonatedClient, optional},
    store::Store,
};

pub async fn read(author: &ImpersonatedClient, run: &MaintenanceRun) -> ApiResult<Option<PayloadSecrets>> {
    let read = async |target: Target| {
        let found = optional(author.at(&target).get().await)?;
        ApiResult::Ok(found.and_then(|found| serde_json::from_value(found).ok()))
    };
    let mut targets = payload_targets(run).into_iter();
    let Some(main) = read(targets.next().unwrap_or_default()).await? else { return Ok(None) };
    let mut secrets = PayloadSecrets { main, annexes: Vec::new() };
    for annex in targets {
        if !secrets.is_overfull() {
            secrets.annexes.extend(read(annex).await?);
        }
    }
    Ok(Some(secrets))
}

/// Makes `run` the owner of those in its own namespace, or takes that back.
pub async fn own(author: &ImpersonatedClient, run: &MaintenanceRun, owns: bool) -> ApiResult<()> {
    let owner =
        json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceRun", "name": run.name(), "uid": run.uid()});
    let patch = json!({"metadata": {"ownerReferences": owns.then_some([owner])}});
    for target in payload_targets(run).iter().filter(|target| target.home() == run.spec.target.home()) {
        optional(author.at(target).patch(&patch).await)?;
    }
    Ok(())
}

/// Keeps the payload of `run`, and deletes that of the run called `earlier`.
pub async fn keep(
    store: &Store,
    author: &ImpersonatedClient,
    run: &MaintenanceRun,
    earlier: Option<&str>,
) -> ApiResult<()> {
    own(author, run, true).await?;
    let Some(name) = earlier else { return Ok(()) };
    match store.get_run(run.spec.target.home(), name).await?.filter(|earlier| store.is_signed(earlier)) {
        Some(earlier) => delete(author, &earlier).await,
        None => Ok(()),
    }
}

/// One that is refused does not keep the others.
pub async fn delete(author: &ImpersonatedClient, run: &MaintenanceRun) -> ApiResult<()> {
    let mut result = Ok(());
    for target in payload_targets(run).iter().rev() {
        match optional(author.at(target).delete().await) {
            Err(error) if error.is_outage() => return Err(error),
            deleted => result = result.and(deleted.map(drop)),
        }
    }
    result
}

/// For a run that is about to be deleted. What it has in other namespaces would not go with it.
pub async fn delete_annexes(store: &Store, namespace: &str, name: &str) -> ApiResult<()> {
    let has_any = |run: &MaintenanceRun| payload_targets(run).iter().any(|target| target.home() != namespace);
    let Some(run) = store.get_run(namespace, name).await?.filter(|run| has_any(run) && store.is_signed(run)) else {
        return Ok(());
    };
    match store.as_author(&run) {
        Some(author) => {
            delete(&author, &run).await.or_else(|error| if error.is_outage() { Err(error) } else { Ok(()) })
        }
        None => Ok(()),
    }
}
