//! Carries out the requests of a run's lifecycle.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client, api::ListParams};
use maint_core::{
    admission::wording,
    api::{MaintenanceRecord, MaintenanceRun, RunSpec, Target, pacing::Wait},
    api_error::{ApiError, ErrorKind},
    change::{Call, marked_replica_sets, unmarking_patch},
    lifecycle::{Lifecycle, Purpose, Request, label_selector, may_go_by_watch, rollback},
    machine::RunState,
    policy::Policy,
    queue::schedule::{readiness::honoured_override, slots::Claim},
    release::{PayloadSecrets, is_secret},
    report::history,
};
use serde_json::Value;
use tokio::task::block_in_place;

use super::{
    lease::Term,
    payloads,
    reading::{AT_ONCE, Turn, read_release, read_target},
    target_watches::TargetWatches,
};
use crate::{
    api::{ApiResult, ImpersonatedClient, Schemas, classify, optional, parse},
    clock::now,
    metrics::{Failure, METRICS},
    store::Store,
};

const TURN_TRIED_EVERY: TimeDelta = TimeDelta::seconds(1);

pub struct Driver<'a> {
    pub store: &'a Store,
    pub schemas: &'a Schemas,
    pub term: &'a Term,
    pub is_signed: bool,
    /// None if nothing may be done as the run's author.
    pub author: Option<ImpersonatedClient>,
    pub watches: TargetWatches,
}

impl Driver<'_> {
    /// Takes a run as far as it can go now. Gives it as it is then, and the time after which to look again, if any.
    pub async fn drive(&mut self, run: MaintenanceRun, is_due: bool) -> ApiResult<(MaintenanceRun, Option<TimeDelta>)> {
        let Self { store, schemas, term, is_signed, ref author, ref mut watches } = *self;
        let mut as_recorded = store.index.new_targets.take(&run).await.filter(|_| !is_due).map(Arc::new);
        let mut lifecycle = Lifecycle::new(run, author.is_some(), is_due, now());
        let as_author = || author.as_ref().ok_or_else(|| ApiError::new(ErrorKind::Refused, "the run has no signature"));
        let mut has_written = false;
        let mut turn = Turn::default();
        loop {
            if turn.is_wanted() {
                // A run that can wait keeps no place among those that the scheduler works on.
                if !is_due && !lifecycle.run().facts().written {
                    return Ok((lifecycle.run().clone(), Some(TURN_TRIED_EVERY)));
                }
                turn.wait().await;
            }
            term.check()?;
            let mut next = || lifecycle.next(&store.index.read(), now());
            let request = if turn.is_held() { block_in_place(next) } else { next() };
            let run = lifecycle.run();
            let at_object = |at| ApiResult::Ok(as_author()?.at(lifecycle.target(at)));
            match request {
                Request::Read(_) if let Some(copy) = as_recorded.take().filter(|_| run.state() == RunState::Queued) => {
                    lifecycle.on_remembered(read_target(as_author()?, schemas, Some(copy)).await);
                }
                Request::Read(objects) => {
                    let may_watch = !has_written && may_go_by_watch(&store.index.read(), run, now());
                    let (author, watches) = (as_author()?, may_watch.then_some(&mut *watches));
                    if run.spec.kind.is_release() || run.spec.kind.tool().is_some() {
                        read_release(&mut lifecycle, objects, (author, schemas), watches, &mut turn).await;
                    } else {
                        let watched = watches.and_then(|watches| parse(&watches.latest(author)?).ok());
                        lifecycle.on_read(0, read_target(author, schemas, watched.map(Arc::new)).await);
                    }
                }
                Request::Write(all) => {
                    // A watch would go on showing an object as it was before.
                    *watches = TargetWatches::default();
                    has_written = true;
                    let mut writes = Vec::new();
                    for (at, purpose, write) in all {
                        let author = at_object(at)?;
                        writes.push(async move { (at, purpose, send(&author, purpose, &write).await) });
                    }
                    for (at, purpose, answer) in together(writes).await {
                        lifecycle.on_write(at, purpose, answer);
                    }
                }
                Request::UnmarkReplicaSets(deployment) => {
                    if let Err(error) = unmark_replica_sets(as_author()?, deployment).await {
                        Failure::UnmarkReplicaSets.report(error);
                    }
                }
                Request::DeleteStuckPods(at, set) => {
                    delete_stuck_pods(&at_object(at)?, &set)
                        .await
                        .unwrap_or_else(|error| Failure::WriteTarget.report(error));
                }
                Request::UpdateSpec(run) => return Ok((store.save_run(*run).await?, Some(TimeDelta::zero()))),
                Request::ReadPayload => {
                    let stored = payloads::read(as_author()?, run).await;
                    if turn.allows(stored.iter().flatten().any(PayloadSecrets::is_large)) {
                        block_in_place(|| lifecycle.on_payload(stored));
                    }
                }
                Request::List(listing) => {
                    let page = as_author()?.send(listing.request()).await;
                    lifecycle.on_list(*listing, page);
                }
                Request::OwnPayload(owns) => {
                    payloads::own(as_author()?, run, owns)
                        .await
                        .unwrap_or_else(|error| Failure::AdoptPayload.report(error));
                }
                Request::KeepPayload { instead_of } => {
                    let kept = payloads::keep(store, as_author()?, run, instead_of.as_deref()).await;
                    lifecycle.on_payload_settled(kept.inspect_err(|error| Failure::AdoptPayload.report(error)));
                }
                Request::DeletePayload => {
                    let deleted = payloads::delete(as_author()?, run).await;
                    lifecycle.on_payload_settled(deleted.inspect_err(|error| Failure::DeletePayload.report(error)));
                }
                Request::ReadServiceAccount { namespace, name } => {
                    lifecycle.on_service_account(service_account_uid(&store.client, &namespace, &name).await);
                }
                Request::ReadRun(name) => lifecycle.on_run(store.get_run(run.spec.target.home(), &name).await),
                Request::UpdateStatus(status) => {
                    let begins = run.progress().started_at.is_none() && status.started_at.is_some();
                    let stored = store.put_run_status(run, *status, is_signed).await;
                    stored.iter().filter(|_| begins).for_each(|run| report_override(store, run));
                    lifecycle.on_status(stored);
                }
                Request::Record(records) => lifecycle.on_recorded(record(store, records).await),
                Request::TakeSlots(windows, claim) => lifecycle.on_slots(take_slots(store, &windows, &claim).await),
                Request::Done(result) => return result.map(|pause| (run.clone(), pause)),
            }
        }
    }
}

async fn together<T>(requests: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(requests).buffer_unordered(AT_ONCE).collect().await
}

async fn send(author: &ImpersonatedClient, purpose: Purpose, call: &Call) -> ApiResult<Value> {
    let written = author.call(call, purpose == Purpose::DryRun).await;
    if purpose == Purpose::Wake && written.is_ok() {
        METRICS.wake_ups.inc();
        tracing::info!(object = author.target().key(), "woken");
    }
    if let Some(error) = written.as_ref().err().filter(|error| !error.is_stale()) {
        // The API server's message may quote a Secret. The run's status has it without the values.
        let cause = if is_secret(author.target()) { format!("{:?}", error.kind) } else { error.to_string() };
        Failure::WriteTarget.report(format!("{purpose:?} of {}: {cause}", author.target().key()));
    }
    written
}

async fn service_account_uid(client: &Client, namespace: &str, name: &str) -> ApiResult<Option<String>> {
    let api: Api<ServiceAccount> = Api::namespaced(client.clone(), namespace);
    Ok(api.get_metadata_opt(name).await.map_err(classify)?.and_then(|found| found.metadata.uid))
}

/// Slots that were taken before a window refused are freed when the attempt is aborted.
async fn take_slots(store: &Store, windows: &[Arc<Policy>], claim: &Claim) -> ApiResult<Option<Wait>> {
    for policy in windows {
        if let Some(wait) = store.take_slot(policy, claim).await? {
            return Ok(Some(wait));
        }
    }
    for (namespace, name) in &claim.halts {
        store.read_record(namespace, name).await?;
    }
    Ok(None)
}

async fn record(store: &Store, records: Vec<MaintenanceRecord>) -> ApiResult<()> {
    for record in records {
        if record.halt().is_some() {
            tracing::warn!(window = record.spec.window, namespace = record.spec.namespace, "a namespace is halted");
        }
        store.overwrite_record(record).await?;
    }
    Ok(())
}

fn report_override(store: &Store, run: &MaintenanceRun) {
    let index = store.index.read();
    let overrides = index.overrides_for(run);
    let windows = index.runs.get(run.uid()).and_then(|entry| index.holders(entry)).unwrap_or_default();
    if let Some(used) = windows.iter().find_map(|policy| honoured_override(&overrides, policy, now())) {
        let (RunSpec { target, author, .. }, why) = (&run.spec, wording::override_notice(used));
        store.override_event(target, run.uid(), &format!("run {} was {why}", run.name()));
        store.index.history.add_for_run(history::overridden(target, &author.username, run.uid(), why, now()));
    }
}

fn selected_by(workload: &Value) -> ListParams {
    ListParams::default().labels(&label_selector(workload))
}

async fn delete_stuck_pods(author: &ImpersonatedClient, set: &Value) -> ApiResult<()> {
    let pod = |name: &str| Target {
        group: String::new(),
        kind: "Pod".into(),
        resource: "pods".into(),
        name: name.into(),
        ..author.target().clone()
    };
    let pods = author.send(pod("").collection().list(&selected_by(set))).await?;
    for (name, uid) in rollback::stuck_pods(set, &pods) {
        tracing::info!(pod = name, "a pod that is stuck on the failed version is deleted");
        optional(author.at(&pod(name)).call(&Call::Delete(uid.into()), false).await)?;
    }
    Ok(())
}

async fn unmark_replica_sets(author: &ImpersonatedClient, mut deployment: Value) -> ApiResult<()> {
    let replica_set =
        |name| Target { kind: "ReplicaSet".into(), resource: "replicasets".into(), name, ..author.target().clone() };
    let params = selected_by(&deployment);
    let list = author.send(replica_set(String::new()).collection().list_metadata(&params)).await?;
    let metadata: Vec<Value> =
        list["items"].as_array().into_iter().flatten().map(|it| it["metadata"].clone()).collect();
    let marked = marked_replica_sets(&deployment, &metadata);
    // Until its controller has seen the Deployment without the marks, it would copy them again.
    for pause in [10, 20, 40, 80, 160, 320].map(Duration::from_millis) {
        if marked.is_empty() || deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"] {
            break;
        }
        tokio::time::sleep(pause).await;
        deployment = author.read().await?.unwrap_or_default();
    }
    for name in marked {
        optional(author.at(&replica_set(name)).patch(&unmarking_patch()).await)?;
    }
    Ok(())
}
