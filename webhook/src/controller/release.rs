//! Carries out the actions of core's reconciler for the run of a release.

use std::sync::Arc;

use chrono::TimeDelta;
use futures::{StreamExt, stream};
use maint_core::{
    api_error::{ApiError, ErrorKind},
    change::Write,
    names::FIELD_MANAGER,
    queue::{
        may_go_by_watch,
        release::{
            PayloadSecrets, annex_namespaces,
            reconcile::{Action, Live, ReleaseReconciler},
        },
    },
    resources::{MaintenanceRun, ObjectChange, ReleaseObject, Target},
};
use serde_json::{Value, json};

use super::{
    reconcile::{report_override, service_account_uid, take_slots},
    run_task::{RunTask, signed},
    target_watches::TargetWatches,
};
use crate::{
    api::{ApiResult, ImpersonatedClient, Schemas, optional},
    clock::now,
    metrics::Failure,
};

/// How many reads or dry runs of one release go on at once.
const AT_ONCE: usize = 8;

/// Takes a release as far as it can go now. Gives its run as it is then, and the time after which to look again, if any.
pub async fn reconcile(
    task: &mut RunTask<'_>,
    run: MaintenanceRun,
    is_due: bool,
) -> ApiResult<(MaintenanceRun, Option<TimeDelta>)> {
    let RunTask { store, schemas, term, ref author, ref mut watches } = *task;
    let payload = payload_target(&run, run.spec.target.home());
    let annexes = annex_targets(&run);
    let mut reconciler = ReleaseReconciler::new(run, author.is_some(), is_due);
    let author = signed(author);
    loop {
        term.check()?;
        let action = reconciler.next(&store.index.read(), now());
        let (run, objects) = (reconciler.run(), reconciler.objects());
        match action {
            Action::ReadPayload => reconciler.on_payload(read_payload(author.clone()?, &payload, &annexes).await),
            Action::AdoptPayload => {
                let adopted = author.clone()?.at(&payload).write(&ownership(run), false).await;
                adopted.err().inspect(|error| Failure::AdoptPayload.report(error));
            }
            Action::DeletePayload => {
                let deleted = delete_all(author.clone()?, annexes.iter().chain([&payload])).await;
                reconciler.on_payload_deleted(deleted.inspect_err(|error| Failure::DeletePayload.report(error)));
            }
            Action::ReadServiceAccount { namespace, name } => {
                reconciler.on_service_account(service_account_uid(&store.client, &namespace, &name).await);
            }
            Action::Read(wanted) => {
                let author = author.clone()?;
                let may_watch = may_go_by_watch(&store.index.read(), run, now());
                let mut watched = |at: usize| may_watch.then(|| watches.latest(&author.at(&objects[at].target)))?;
                let wanted: Vec<_> = wanted.into_iter().map(|at| (at, watched(at))).collect();
                let reads = stream::iter(wanted)
                    .map(|(at, known)| async move { (at, read(author, schemas, &objects[at], known).await) });
                for (at, answer) in reads.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
                    reconciler.on_read(at, answer);
                }
            }
            Action::DryRun(writes) => {
                let author = author.clone()?;
                let dry_runs = stream::iter(writes)
                    .map(|(at, write)| async move { (at, author.at(&objects[at].target).write(&write, true).await) });
                for (at, answer) in dry_runs.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
                    reconciler.on_dry_run(at, answer);
                }
            }
            Action::Write(at, write) => {
                // A watch would go on showing the object as it was before.
                *watches = TargetWatches::default();
                let target = &objects[at].target;
                let written = author.clone()?.at(target).write(&write, false).await;
                // The API server's message may quote a Secret. The run's status has it without the values.
                if let Some(error) = written.as_ref().err().filter(|error| !error.is_stale()) {
                    Failure::WriteTarget.report(format!("{}: {:?}", target.key(), error.kind));
                }
                reconciler.on_write(at, written);
            }
            Action::UpdateStatus(status) => {
                let begins = run.progress().started_at.is_none() && status.started_at.is_some();
                let stored = store.put_run_status(run, *status).await;
                stored.iter().filter(|_| begins).for_each(|run| report_override(store, run));
                reconciler.on_status(stored);
            }
            Action::TakeSlots(windows, claim) => reconciler.on_slots(take_slots(store, &windows, &claim).await),
            Action::Done(result) => return result.map(|pause| (run.clone(), pause)),
        }
    }
}

async fn read_payload(
    author: &ImpersonatedClient,
    payload: &Target,
    annexes: &[Target],
) -> ApiResult<Option<PayloadSecrets>> {
    let read = async |target| {
        let found = optional(author.at(target).get().await)?;
        ApiResult::Ok(found.and_then(|found| serde_json::from_value(found).ok()))
    };
    let Some(main) = read(payload).await? else { return Ok(None) };
    let mut secrets = PayloadSecrets { main, annexes: Vec::new() };
    for annex in annexes {
        secrets.annexes.extend(read(annex).await?);
    }
    Ok(Some(secrets))
}

/// One that is refused does not keep the others.
async fn delete_all(author: &ImpersonatedClient, targets: impl Iterator<Item = &Target>) -> ApiResult<()> {
    let mut result = Ok(());
    for target in targets {
        match optional(author.at(target).delete().await) {
            Err(error) if error.is_outage() => return Err(error),
            deleted => result = result.and(deleted.map(drop)),
        }
    }
    result
}

fn annex_targets(run: &MaintenanceRun) -> Vec<Target> {
    let objects = run.spec.release.iter().flat_map(|release| &release.objects);
    let namespaces = annex_namespaces(run.spec.target.home(), objects.map(|object| (&object.target, object.change)));
    namespaces.iter().map(|namespace| payload_target(run, namespace)).collect()
}

fn payload_target(run: &MaintenanceRun, namespace: &str) -> Target {
    Target {
        version: "v1".into(),
        kind: "Secret".into(),
        resource: "secrets".into(),
        namespace: Some(namespace.to_owned()),
        name: run.spec.release.as_ref().map(|release| release.payload.clone()).unwrap_or_default(),
        ..Target::default()
    }
}

fn ownership(run: &MaintenanceRun) -> Write {
    let (api_version, kind) = ("kubemaint.dev/v1alpha1", "MaintenanceRun");
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": run.name(), "uid": run.uid()});
    let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"ownerReferences": [owner]}});
    Write::Update { manager: FIELD_MANAGER.into(), patch: manifest, object: json!({}) }
}

/// `known` is the object, if it need not be read.
async fn read(
    author: &ImpersonatedClient,
    schemas: &Schemas,
    object: &ReleaseObject,
    known: Option<Arc<Value>>,
) -> ApiResult<Live> {
    let answer = match known {
        Some(known) => Ok(known),
        None => author.at(&object.target).get().await.map(Arc::new),
    };
    let found = match answer {
        Err(error) if matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotServed) => return Ok(Live::default()),
        found => Some(found?),
    };
    if object.change == ObjectChange::Created {
        return Ok(Live { object: found, ..Live::default() });
    }
    // The schema is read with our own rights, so a failure says nothing about the run.
    let shape = schemas.shape(&object.target).await;
    Ok(Live { object: found, shape: shape.map_err(|error| ApiError { kind: ErrorKind::Unavailable, ..error })? })
}
