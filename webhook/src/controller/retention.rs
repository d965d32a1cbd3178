//! Ends overrides on time, and keeps the history of runs, overrides and records bounded.

use std::{sync::Arc, time::Duration};

use kube::ResourceExt;
use maint_core::{
    api::{MaintenanceRun, MaintenanceWindow, OverrideStatus, migrate},
    api_error::ErrorKind,
    index::links::linked_runs,
    queue::retention::{HISTORY, surplus, surplus_records},
};

use super::{changed_within, payloads};
use crate::{api::ApiResult, clock::now, metrics::Failure, store::Store};

const RECORDS_SWEPT_EVERY: Duration = Duration::from_millis(250);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Reports a failure and says whether there was one. The next round tries again.
fn has_failed<T>(result: ApiResult<T>, failure: Failure) -> bool {
    result.err().filter(|error| !error.is_stale()).inspect(|error| failure.report(error)).is_some()
}

pub async fn delete_old_runs(store: Store) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let only_name = |run: &MaintenanceRun| {
            (
                MaintenanceRun { metadata: run.metadata.clone(), spec: Default::default(), status: None },
                run.spec.kind.is_release(),
            )
        };
        // A run that a finalizer keeps has been deleted already.
        let is_kept = |run: &&MaintenanceRun| run.metadata.deletion_timestamp.is_none();
        let old: Vec<_> = {
            let index = store.index.read();
            let (linked, old) = (linked_runs(&index), surplus(index.runs.stored().filter(is_kept), now()));
            old.into_iter().filter(|run| !linked.contains(run.uid())).map(only_name).collect()
        };
        for (run, is_release) in old {
            let deleted = async {
                if is_release {
                    payloads::delete_annexes(&store, &run.namespace().unwrap_or_default(), run.name()).await?;
                }
                store.delete(&run).await
            };
            if has_failed(deleted.await, Failure::DeleteOldRecord) {
                break;
            }
        }
    }
}

/// An override's `status.active` is only for people: admission goes by its spec, its approvals and the clock.
pub async fn maintain_overrides(store: Store) -> anyhow::Result<()> {
    let mut changes = store.index.changes();
    loop {
        let all: Vec<_> = store.index.read().overrides.values().cloned().collect();
        let at = now();
        let mut any_failed = false;
        for found in &all {
            let approvals = found.status.as_ref().map(|status| status.approvals.clone()).unwrap_or_default();
            let observed_approvals = approvals.len() as u32;
            let status = OverrideStatus { active: at < found.spec.until, approvals, observed_approvals };
            if found.status.as_ref() != Some(&status) {
                let (name, namespace, by) = (found.name_any(), found.namespace(), &found.spec.created_by);
                tracing::info!(name, namespace, by, status.active, "override");
                any_failed |= has_failed(store.put_status(found.as_ref(), &status).await, Failure::WriteOverrideStatus);
            } else if at - found.spec.until > HISTORY && found.metadata.deletion_timestamp.is_none() {
                any_failed |= has_failed(store.delete(found.as_ref()).await, Failure::DeleteOldRecord);
            }
        }
        if any_failed {
            tokio::time::sleep(SWEEP_EVERY).await;
        }
        let ends = all.iter().filter_map(|found| (found.spec.until - at).to_std().ok());
        changed_within(&mut changes, ends.fold(SWEEP_EVERY, Duration::min)).await;
    }
}

/// Deletes the records that no longer count, and stores those that an earlier version has left in windows.
pub async fn maintain_records(store: Store) -> anyhow::Result<()> {
    let mut changes = store.index.changes();
    loop {
        let surplus = surplus_records(&store.index.read(), now());
        let mut any_failed = false;
        for record in surplus {
            any_failed |= has_failed(store.delete_record(&record).await, Failure::DeleteOldRecord);
        }
        // A replica of that version would go on without them.
        if !*store.index.has_earlier_replica.borrow() {
            any_failed |= has_failed(move_earlier_records(&store).await, Failure::WriteWindowStatus);
        }
        tokio::time::sleep(if any_failed { SWEEP_EVERY } else { RECORDS_SWEPT_EVERY }).await;
        changed_within(&mut changes, SWEEP_EVERY).await;
    }
}

async fn move_earlier_records(store: &Store) -> ApiResult<()> {
    let has_any = |window: &&Arc<MaintenanceWindow>| migrate::records(window).next().is_some();
    let windows: Vec<_> =
        store.index.read().windows.iter().map(|(window, _)| window).filter(has_any).cloned().collect();
    for window in windows {
        for record in migrate::records(&window) {
            match store.put_record(record).await {
                Err(error) if error.kind == ErrorKind::Conflict => {}
                stored => stored?,
            }
        }
        store.put_window_status(&migrate::without_records(&window)).await?;
    }
    Ok(())
}
