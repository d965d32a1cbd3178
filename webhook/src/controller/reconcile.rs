//! Carries out the actions of core's reconciler for one run.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use maint_core::{
    Policy,
    api_error::{ApiError, ErrorKind},
    change::{marked_replica_sets, unmarking_patch},
    machine::RunState,
    names::FIELD_MANAGER,
    pacing::Wait,
    queue::{
        may_go_by_watch,
        readiness::honoured_override,
        reconcile::{Action, Purpose, Reconciler, TargetRead},
        slots::Claim,
    },
    resources::MaintenanceRun,
    wording,
};
use serde_json::Value;

use super::{
    run_task::{RunTask, signed},
    target_watches::TargetWatches,
};
use crate::{
    api::{ApiResult, ImpersonatedClient, Schemas, classify, optional, segment},
    clock::now,
    metrics::Failure,
    store::Store,
};

/// Takes a run as far as it can go now. Gives it as it is then, and the time after which to look again, if any.
pub async fn reconcile(
    task: &mut RunTask<'_>,
    run: MaintenanceRun,
    is_due: bool,
) -> ApiResult<(MaintenanceRun, Option<TimeDelta>)> {
    let RunTask { store, schemas, term, ref author, ref mut watches } = *task;
    let mut as_recorded = store.index.new_targets.take(&run).await.filter(|_| !is_due).map(Arc::new);
    let mut reconciler = Reconciler::new(run, author.is_some(), is_due, now());
    let as_author = || signed(author);
    let mut has_written = false;
    loop {
        term.check()?;
        let action = reconciler.next(&store.index.read(), now());
        let run = reconciler.run();
        match action {
            Action::ReadTarget => {
                let may_watch = !has_written && may_go_by_watch(&store.index.read(), run, now());
                let watched = if may_watch { watches.latest(as_author()?) } else { None };
                let remembered = as_recorded.take().filter(|_| run.state() == RunState::Queued);
                let answer =
                    if remembered.is_some() { Reconciler::on_remembered_target } else { Reconciler::on_target };
                let read = read_target(as_author()?, schemas, watched.or(remembered)).await;
                answer(&mut reconciler, read.unwrap_or_else(TargetRead::Failed));
            }
            Action::WriteTarget(purpose, write) => {
                // A watch would go on showing the target as it was before.
                *watches = TargetWatches::default();
                has_written = true;
                let written = as_author()?.write(&write, purpose == Purpose::DryRun).await;
                match &written {
                    Ok(_) if purpose == Purpose::Replay => report_override(store, run),
                    Err(error) if !error.is_stale() => Failure::WriteTarget.report(format!("{purpose:?}: {error}")),
                    _ => {}
                }
                reconciler.on_write(purpose, written);
            }
            Action::ReadServiceAccount { namespace, name } => {
                reconciler.on_service_account(service_account_uid(&store.client, &namespace, &name).await);
            }
            Action::ReadRun(name) => {
                let found = store.get_run(run.spec.target.home(), &name).await;
                reconciler.on_run(found);
            }
            Action::UpdateStatus(status) => {
                let stored = store.put_run_status(run, *status).await;
                reconciler.on_status(stored);
            }
            Action::TakeSlots(windows, claim) => reconciler.on_slots(take_slots(store, &windows, &claim).await),
            Action::UnmarkReplicaSets(deployment) => {
                if let Err(error) = unmark_replica_sets(as_author()?, deployment).await {
                    Failure::UnmarkReplicaSets.report(error);
                }
            }
            Action::Done(result) => return result.map(|pause| (run.clone(), pause)),
        }
    }
}

/// `known` is the target, if it need not be read.
async fn read_target(
    author: &ImpersonatedClient,
    schemas: &Schemas,
    known: Option<Arc<Value>>,
) -> ApiResult<TargetRead> {
    let live = if known.is_some() { known } else { author.read().await?.map(Arc::new) };
    let Some(live) = live else { return Ok(TargetRead::Gone) };
    let target = author.target();
    // The schema is read with our own rights, so a failure says nothing about the run.
    let shape = schemas.shape(target).await.map_err(|error| ApiError { kind: ErrorKind::Unavailable, ..error })?;
    Ok(TargetRead::Found(live, shape))
}

pub(super) async fn service_account_uid(client: &Client, namespace: &str, name: &str) -> ApiResult<Option<String>> {
    let api: Api<ServiceAccount> = Api::namespaced(client.clone(), &segment(namespace));
    Ok(api.get_metadata_opt(&segment(name)).await.map_err(classify)?.and_then(|found| found.metadata.uid))
}

/// Slots that were taken before a window refused are freed when the attempt is aborted.
pub(super) async fn take_slots(store: &Store, windows: &[Arc<Policy>], claim: &Claim) -> ApiResult<Option<Wait>> {
    for policy in windows {
        if let Some(wait) = store.take_slot(policy, claim).await? {
            return Ok(Some(wait));
        }
    }
    Ok(None)
}

pub(super) fn report_override(store: &Store, run: &MaintenanceRun) {
    let index = store.index.read();
    let overrides = index.overrides_for(run);
    let windows = index.runs.get(run.uid()).and_then(|entry| index.holders(entry)).unwrap_or_default();
    if let Some(used) = windows.iter().find_map(|policy| honoured_override(&overrides, policy, now())) {
        let message = format!("run {} was {}", run.name(), wording::override_notice(used));
        store.override_event(&run.spec.target, run.uid(), &message);
    }
}

async fn unmark_replica_sets(author: &ImpersonatedClient, mut deployment: Value) -> ApiResult<()> {
    let labels = deployment["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    let selector: Vec<String> =
        labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    let marked = marked_replica_sets(&deployment, &author.list_metadata("replicasets", &selector.join(",")).await?);
    // Until its controller has seen the Deployment without the marks, it would copy them again.
    for pause in [10, 20, 40, 80, 160, 320].map(Duration::from_millis) {
        if marked.is_empty() || deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"] {
            break;
        }
        tokio::time::sleep(pause).await;
        deployment = author.read().await?.unwrap_or_default();
    }
    for name in marked {
        optional(author.patch_other("replicasets", &name, FIELD_MANAGER, &unmarking_patch()).await)?;
    }
    Ok(())
}
