//! Waiting for the cluster to change.

use std::{fmt::Debug, time::Duration};

use futures::{
    FutureExt, StreamExt,
    stream::{
        BoxStream, SelectAll, {self},
    },
};
use kube::{
    Api, Resource,
    core::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};
use maint_core::api::{MaintenanceOverride, MaintenanceRun, MaintenanceWindow, NamespacedMaintenanceWindow};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use crate::failure::Result;

/// How long the controller is given to act on a write.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a Lease may have no holder before the controller counts as down: replicas hand it over within this time.
const HANDOVER: Duration = Duration::from_secs(3);

/// A signal that something may have changed. A watch that is not allowed stays silent, so callers also poll.
pub struct Changes(SelectAll<BoxStream<'static, ()>>);

impl Changes {
    /// Of windows, and of the overrides in one namespace or in all.
    pub fn of_windows(cluster: &Cluster, namespace: Option<&str>) -> Self {
        let mut changes = Self::none();
        changes.watch(cluster.all::<PartialObjectMeta<MaintenanceWindow>>(), watcher::Config::default());
        let of_teams = cluster.scoped::<PartialObjectMeta<NamespacedMaintenanceWindow>>(namespace);
        changes.watch(of_teams, watcher::Config::default());
        changes.watch(cluster.scoped::<PartialObjectMeta<MaintenanceOverride>>(namespace), watcher::Config::default());
        changes
    }

    pub fn none() -> Self {
        Self(stream::select_all([stream::pending().boxed()]))
    }

    /// Adds one run, or all in one namespace, or all.
    pub fn and_runs(mut self, cluster: &Cluster, namespace: Option<&str>, name: Option<&str>) -> Self {
        let config =
            watcher::Config { field_selector: name.map(|name| format!("metadata.name={name}")), ..Default::default() };
        self.watch(cluster.scoped::<PartialObjectMeta<MaintenanceRun>>(namespace), config);
        self
    }

    fn watch<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static>(
        &mut self,
        api: Api<K>,
        config: watcher::Config,
    ) {
        let is_change = |event: watcher::Result<watcher::Event<K>>| {
            use watcher::Event::{Apply, Delete, InitDone};
            std::future::ready(matches!(event, Ok(Apply(_) | Delete(_) | InitDone)).then_some(()))
        };
        self.0.push(watcher(api, config).default_backoff().filter_map(is_change).boxed());
    }

    /// Whether something changed within `limit`. Changes that have piled up count as one.
    pub async fn within(&mut self, limit: Duration) -> bool {
        let changed = timeout(limit, self.0.next()).await.is_ok();
        while self.0.next().now_or_never().flatten().is_some() {}
        changed
    }
}

/// How waiting for the controller ended.
pub enum Settled<T> {
    Done(T),
    /// Why the controller has not acted.
    Pending(&'static str),
}

impl Cluster {
    /// Gives `look` the run whenever it changes and once a second, until that says yes. None if the run has been deleted.
    pub async fn follow_run(
        &self,
        name: &str,
        look: impl Fn(&MaintenanceRun) -> bool,
    ) -> Result<Settled<Option<MaintenanceRun>>> {
        let mut changes = Changes::none().and_runs(self, Some(self.namespace()), Some(name));
        let (api, mut heard) = (self.within::<MaintenanceRun>(self.namespace()), Instant::now());
        loop {
            if changes.within(Duration::from_secs(1)).await {
                heard = Instant::now();
            }
            match self.find(api.get(name)).await {
                Ok(run) if run.as_ref().is_none_or(&look) => return Ok(Settled::Done(run)),
                Err(failure) if !failure.is_transient() || heard.elapsed() > PATIENCE => return Err(failure),
                _ if heard.elapsed() > PATIENCE && self.controller().await.is_down() => {
                    return Ok(Settled::Pending("the webhook is down"));
                }
                _ => {}
            }
        }
    }

    /// Asks `look` until it finds what the controller was to do, or until that is clearly not coming.
    pub async fn settle<T>(&self, look: impl AsyncFn() -> Result<Option<T>>) -> Result<Settled<T>> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(20));
        loop {
            if let Some(found) = look().await? {
                return Ok(Settled::Done(found));
            }
            if start.elapsed() > HANDOVER && self.controller().await.is_down() {
                return Ok(Settled::Pending("the webhook is down"));
            }
            if start.elapsed() > PATIENCE {
                return Ok(Settled::Pending("the controller has not confirmed it within 30s"));
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(500));
        }
    }
}
