//! Stores the history, many entries at a time and off the path of any request.

use std::time::Duration;

use chrono::TimeDelta;
use futures::{StreamExt, stream};
use kube::{Api, ResourceExt, api::ListParams};
use maint_core::{
    api::{HistoryEntry, HistorySpec, MaintenanceHistory},
    api_error::ErrorKind,
    report::history::{
        PageKey, {self},
    },
    time::rfc3339,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::Store;
use crate::{
    api::{ApiResult, classify},
    clock::now,
    metrics::Failure,
    tasks::{Phase, reached},
};

const AT_ONCE: usize = 4;
/// The pause after a round is this many times as long as the round, within these bounds.
const REST: (u32, Duration, Duration) = (10, Duration::from_millis(100), Duration::from_secs(5));
const PRUNE_EVERY: Duration = Duration::from_secs(3600);

/// Runs on every replica until it stops serving.
pub async fn write(store: Store, days: u32, mut phase: watch::Receiver<Phase>) -> anyhow::Result<()> {
    let mut pause = Duration::ZERO;
    loop {
        let is_due = async {
            sleep(pause).await;
            store.index.history.await_entries().await;
        };
        let is_last = tokio::select! {
            () = is_due => false,
            () = reached(&mut phase, Phase::Stopping) => true,
        };
        let began = Instant::now();
        let pages = stream::iter(store.index.history.take());
        pages.for_each_concurrent(AT_ONCE, |(page, entries)| write_page(&store, days, page, entries)).await;
        if is_last {
            return Ok(());
        }
        pause = (began.elapsed() * REST.0).clamp(REST.1, REST.2);
    }
}

async fn write_page(store: &Store, days: u32, page: PageKey, entries: Vec<HistoryEntry>) {
    let is_leaving = || store.index.read().namespaces.get(&page.0).is_none_or(|namespace| namespace.terminating);
    match add(store, days, &page, &entries).await {
        Ok(news) => news.iter().for_each(log),
        // The log is all that is left of a namespace that is being deleted.
        Err(error) if !error.is_outage() && is_leaving() => entries.iter().for_each(log),
        Err(error) if error.kind == ErrorKind::Conflict => store.index.history.add(entries),
        Err(error) => {
            Failure::WriteHistory.report(format!("{}/{}: {error}", page.0, page.1));
            if error.is_refusal() || error.is_stale() {
                entries.iter().for_each(log);
            } else {
                sleep(Duration::from_secs(1)).await;
                store.index.history.add(entries);
            }
        }
    }
}

fn merge(page: &mut MaintenanceHistory, days: u32, entries: &[HistoryEntry]) -> Vec<HistoryEntry> {
    let kept = TimeDelta::days(days.into());
    page.spec.kept_days = Some(days).filter(|_| kept != history::KEPT_FOR);
    history::merge(kept, &mut page.spec.entries, entries, now())
}

fn log(entry: &HistoryEntry) {
    let HistoryEntry { actor, namespace, subject, reason, count, .. } = entry;
    let (at, action) = (rfc3339(entry.time), format!("{:?}", entry.action));
    tracing::info!(at, action, actor, namespace, subject, reason, count, "history");
}

/// Gives the entries that were news.
async fn add(
    store: &Store,
    days: u32,
    (namespace, name): &PageKey,
    entries: &[HistoryEntry],
) -> ApiResult<Vec<HistoryEntry>> {
    let api: Api<MaintenanceHistory> = Api::namespaced(store.client.clone(), namespace);
    let stored = api.get_opt(name).await.map_err(classify)?;
    let mut page = stored.clone().unwrap_or_else(|| MaintenanceHistory::new(name, HistorySpec::default()));
    let news = merge(&mut page, days, entries);
    page.metadata.managed_fields = None;
    match stored {
        Some(stored) if stored.spec == page.spec => {}
        Some(_) => drop(api.replace(name, &Default::default(), &page).await.map_err(classify)?),
        None if page.spec.entries.is_empty() => {}
        None => drop(api.create(&Default::default(), &page).await.map_err(classify)?),
    }
    Ok(news)
}

/// Runs on the leader. A page that is written is pruned then; this is for those that have gone quiet.
pub async fn prune(store: Store, days: u32) -> anyhow::Result<()> {
    loop {
        prune_once(&store, days).await.err().inspect(|error| Failure::DeleteOldRecord.report(error));
        sleep(PRUNE_EVERY).await;
    }
}

async fn prune_once(store: &Store, days: u32) -> ApiResult<()> {
    let mut params = ListParams::default().limit(8);
    loop {
        let list = Api::<MaintenanceHistory>::all(store.client.clone()).list(&params).await.map_err(classify)?;
        for mut page in list.items {
            let before = (page.spec.entries.len(), page.spec.kept_days);
            merge(&mut page, days, &[]);
            if (page.spec.entries.len(), page.spec.kept_days) != before {
                let api = Api::namespaced(store.client.clone(), &page.namespace().unwrap_or_default());
                let written = api.replace(&page.name_any(), &Default::default(), &page).await.map_err(classify);
                written.err().filter(|error| !error.is_stale()).inspect(|error| Failure::DeleteOldRecord.report(error));
            }
        }
        params.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
