//! This replica's annotation on the Lease that `kubectl maint freeze` waits by.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, Patch},
};
use maint_core::{
    names::SYSTEM_NAMESPACE,
    roster::{LEASE, RENEW_EVERY, Replica, annotation, replicas},
};
use serde_json::{Map, Value, json};
use tokio::{sync::watch, time::timeout};

use crate::{
    api::{ApiResult, classify, optional, sample_clock, within},
    clock::now,
    index::SharedIndex,
    metrics::Failure,
    tasks::{Phase, reached},
};

const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// A burst of changes to windows is acknowledged no more often than this.
const LEAST_PAUSE: Duration = Duration::from_millis(50);

pub struct Roster {
    api: Api<Lease>,
    index: Arc<SharedIndex>,
    name: String,
    /// The annotations of dead replicas, which the next write removes.
    dead: Vec<String>,
}

impl Roster {
    pub fn new(client: Client, index: Arc<SharedIndex>, name: String) -> Self {
        Self { api: Api::namespaced(client, SYSTEM_NAMESPACE), index, name, dead: Vec::new() }
    }

    /// Renews until the process stops serving, and then leaves.
    pub async fn run(mut self, mut phase: watch::Receiver<Phase>) -> anyhow::Result<()> {
        let mut changes = self.index.windows_version.subscribe();
        changes.mark_changed();
        let renew_for_ever = async {
            loop {
                drop(timeout(RENEW_EVERY.to_std().unwrap_or_default(), changes.changed()).await);
                self.renew().await;
                sample_clock(&self.api.clone().into_client()).await;
                tokio::time::sleep(LEAST_PAUSE).await;
            }
        };
        tokio::select! {
            () = renew_for_ever => {}
            () = reached(&mut phase, Phase::Stopping) => {}
        }
        self.write(Value::Null).await;
        Ok(())
    }

    /// A replica whose watches are not fresh gives no verdicts, and reads every window again before it does.
    pub async fn renew(&mut self) {
        if self.index.is_fresh() {
            let [windows_version, team_windows_version] = *self.index.windows_version.borrow();
            self.write(
                json!(Replica {
                    name: self.name.clone(),
                    windows_version,
                    team_windows_version,
                    renewed_at: now(),
                    trusts: true
                })
                .to_string()
                .into(),
            )
            .await;
        }
    }

    async fn write(&mut self, own: Value) {
        let removals = self.dead.drain(..).map(|key| (key, Value::Null));
        let annotations: Map<String, Value> = removals.chain([(annotation(&self.name), own)]).collect();
        match within(WRITE_TIMEOUT, self.patch(annotations)).await {
            Ok(lease) => {
                let has_one = replicas(lease.annotations()).iter().any(|(one, is_alive)| *is_alive && !one.trusts);
                self.index.has_earlier_replica.send_if_modified(|known| std::mem::replace(known, has_one) != has_one);
                let dead = replicas(lease.annotations()).into_iter().filter(|(_, is_alive)| !is_alive);
                self.dead = dead.map(|(replica, _)| annotation(&replica.name)).collect();
            }
            Err(error) => Failure::Roster.report(error),
        }
    }

    async fn patch(&self, annotations: Map<String, Value>) -> ApiResult<Lease> {
        let (options, patch) = (Default::default(), Patch::Merge(json!({"metadata": {"annotations": annotations}})));
        if let Some(lease) = optional(self.api.patch(LEASE, &options, &patch).await.map_err(classify))? {
            return Ok(lease);
        }
        let empty = Lease { metadata: ObjectMeta { name: Some(LEASE.into()), ..ObjectMeta::default() }, spec: None };
        // Another replica may make it at the same moment.
        match self.api.create(&Default::default(), &empty).await.map_err(classify) {
            Err(error) if !error.is_stale() => Err(error),
            _ => self.api.patch(LEASE, &options, &patch).await.map_err(classify),
        }
    }
}
