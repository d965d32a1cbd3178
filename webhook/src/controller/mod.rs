//! The controller, which runs on the one replica that holds the Lease.

mod driver;
mod gates;
mod lease;
mod notifier;
mod outbound;
mod owner;
mod payloads;
mod reading;
mod registration;
mod retention;
mod rotation;
mod route;
mod runs;
mod scheduler;
mod target_watches;

use std::{sync::Arc, time::Duration};

use lease::Lease;
use tokio::sync::watch;

use crate::{
    api::Schemas,
    credentials::Credentials,
    metrics::METRICS,
    options::Options,
    store::Store,
    tasks::{Phase, Tasks, first_exit, reached},
};

pub struct Controller {
    pub store: Store,
    pub schemas: Arc<Schemas>,
    pub credentials: Arc<Credentials>,
    pub options: Options,
}

impl Controller {
    /// Leads whenever it can, until the process begins to shut down. `name` is this replica's.
    pub async fn run(self, name: String, mut phase: watch::Receiver<Phase>) -> anyhow::Result<()> {
        let mut lease = Lease::new(&self.store, &name, &self.options)?;
        tokio::select! {
            failed = self.lead_in_turn(&mut lease) => failed?,
            () = reached(&mut phase, Phase::Draining) => {}
        }
        METRICS.leader.set(0);
        lease.release().await;
        Ok(())
    }

    async fn lead_in_turn(&self, lease: &mut Lease) -> anyhow::Result<()> {
        let Self { store, schemas, credentials, options } = self;
        loop {
            let term = lease.acquire().await;
            tracing::info!("leading");
            METRICS.leader.set(1);
            store.index.write(|index| index.forget_deleted_runs(crate::clock::now() - options.lease_duration * 2));
            // An entry that is stored already is not stored again.
            let unsure = maint_core::report::history::of_latest_runs(&store.index.read());
            store.index.history.add(unsure);
            let (enforcement, registered) = watch::channel(Arc::default());
            let addresses = route::Addresses { url: options.url.clone(), has_client_ca: options.client_ca.is_some() };
            let (untrusted, route_problem) = watch::channel(route::as_stored(store));
            let registrar = registration::Registrar::new(
                store,
                credentials.clone(),
                addresses.clone(),
                route_problem,
                term.clone(),
            );
            let keeper = route::RouteKeeper {
                store: store.clone(),
                credentials: credentials.clone(),
                addresses,
                term: term.clone(),
            };
            let mut duties = Tasks::new();
            duties.spawn(registrar.run(enforcement));
            duties.spawn(keeper.run(untrusted));
            duties.spawn(rotation::run(store.clone(), credentials.clone(), options.rotate_every));
            duties.spawn(scheduler::run(store.clone(), schemas.clone(), term.clone(), registered));
            duties.spawn(gates::run(store.clone()));
            duties.spawn(notifier::run(store.clone(), options.cluster_name.clone()));

            duties.spawn(retention::maintain_overrides(store.clone()));
            duties.spawn(crate::store::history::prune(store.clone(), options.history_days));
            duties.spawn(retention::maintain_records(store.clone()));
            duties.spawn(retention::delete_old_runs(store.clone()));
            tokio::select! {
                () = lease.hold(&term) => tracing::warn!("the Lease could not be renewed; no longer leading"),
                error = first_exit(&mut duties) => return Err(error),
            }
            METRICS.leader.set(0);
        }
    }
}

/// Returns when something has changed, or after `longest`.
async fn changed_within<T>(changes: &mut watch::Receiver<T>, longest: Duration) {
    drop(tokio::time::timeout(longest, changes.changed()).await);
}
