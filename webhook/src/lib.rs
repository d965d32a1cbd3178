//! The admission webhook and the controller. Both gather facts, ask `maint_core`, and carry out its answer.
//!
//! Each module imports only those that are listed before it:
//!
//! | module | holds |
//! | --- | --- |
//! | `options`, `tasks`, `clock`, `metrics` | the process |
//! | `api`, `credentials` | clients, impersonation and schemas; certificates and signing |
//! | `index`, `store` | what is watched; what is written |
//! | `server` | TLS, who is calling, limits, health and metrics |
//! | `admission`, `controller` | these two never import each other, and meet only through the API server |

mod admission;
mod api;
mod clock;
mod controller;
mod credentials;
mod index;
mod metrics;
mod options;
mod server;
mod store;
mod tasks;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use kube::Client;
use maint_core::{names::COMPONENT, reach::Reach};
pub use options::Options;
use tokio::sync::watch;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    api::Schemas,
    controller::Controller,
    credentials::{Credentials, RunSigner},
    index::SharedIndex,
    metrics::Failure,
    store::{Store, roster::Roster},
    tasks::{Phase, Tasks, first_exit},
};

/// Runs until a signal comes or a task dies.
pub fn run(options: Options) -> anyhow::Result<()> {
    // Only our own messages: kube logs the body of a response that it cannot read.
    let ours = Targets::new().with_target("maint_webhook", options.log_level);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?.block_on(serve(options))
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let mut signal = Box::pin(stop_signal()?);
    let admin = server::bind(options.admin_listen).await.context("--admin-listen")?;
    let listener = server::bind(options.listen).await.context("--listen")?;
    let delay = options.shutdown_delay.unwrap_or(Duration::from_secs(if options.url.is_some() { 0 } else { 5 }));
    let client = api::connect(options.url.is_some()).await?;
    let index = Arc::new(SharedIndex::default());
    let credentials = Arc::new(Credentials::new(options.tls_dir.is_some(), options.url.as_ref()));
    let callers = Arc::new(server::Callers::new(options.client_ca.as_deref(), &options.client_name)?);
    let tls = server::Tls::new(credentials.served.clone(), callers.clone())?;
    let (phase, _) = watch::channel(Phase::Starting);

    let mut tasks = Tasks::new();
    tasks.spawn(server::admin(admin, index.clone(), credentials.served.clone(), phase.subscribe()));
    let store = tokio::select! {
        () = &mut signal => return Ok(()),
        store = start(&client, &index, (&credentials, &callers), &options, &mut tasks) => store?,
    };
    let name = format!("{}:{}", std::env::var("HOSTNAME").unwrap_or(COMPONENT.into()), options.listen.port());
    let mut roster = Roster::new(client.clone(), index.clone(), name.clone());
    roster.renew().await;
    let schemas = Arc::new(Schemas::new(client, index.definitions.subscribe()));
    let routes = admission::routes(store.clone(), schemas.clone(), callers, &mut tasks);
    // These end by themselves when the process stops.
    let mut graceful = Tasks::new();
    graceful.spawn(server::admission(listener, tls, routes, phase.subscribe()));
    graceful.spawn(store::history::write(store.clone(), options.history_days, phase.subscribe()));
    graceful.spawn(roster.run(phase.subscribe()));
    graceful.spawn(Controller { store, schemas, credentials, options }.run(name, phase.subscribe()));
    phase.send_replace(Phase::Ready);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), deny_only = index.is_deny_only(), "ready");

    tokio::select! {
        () = signal => {}
        error = first_exit(&mut tasks) => return Err(error),
        error = first_exit(&mut graceful) => return Err(error),
    }
    tracing::info!("shutting down");
    phase.send_replace(Phase::Draining);
    tokio::time::sleep(delay).await;
    phase.send_replace(Phase::Stopping);
    tokio::time::timeout(Duration::from_secs(12), graceful.join_all()).await?.into_iter().collect()
}

/// Starts the tasks that every replica runs, and returns once a verdict can be trusted.
async fn start(
    client: &Client,
    index: &Arc<SharedIndex>,
    (credentials, callers): (&Arc<Credentials>, &Arc<server::Callers>),
    options: &Options,
    tasks: &mut Tasks,
) -> anyhow::Result<Store> {
    let ask = || async { Ok(api::reach(client).await?) };
    let reach = if options.deny_only { Reach::Nobody } else { api::retry_forever(Failure::Credentials, ask).await };
    index.set_prerequisite(|all| all.reach = reach);
    if !options.deny_only && reach == Reach::Nobody {
        tracing::warn!("this service account may not impersonate, so Queue acts as Deny until it may");
        tasks.spawn(await_right_to_impersonate(client.clone(), index.clone()));
    }
    let signer = Arc::new(RunSigner::default());
    signer.start(client, tasks).await;
    api::sample_clock(client).await;
    if !clock::offset().is_zero() {
        tracing::warn!(
            offset_ms = clock::offset().num_milliseconds(),
            "this node's clock is off; going by the API server's"
        );
    }
    index::start(client, index, signer.clone(), tasks).await;
    credentials.start(client, options.tls_dir.as_deref(), index.registered.subscribe(), tasks).await?;
    callers.start(client, tasks).await;
    Ok(Store::new(client.clone(), index.clone(), signer))
}

/// During an installation the binding can arrive after the pod.
async fn await_right_to_impersonate(client: Client, index: Arc<SharedIndex>) -> anyhow::Result<()> {
    while index.reach() == Reach::Nobody {
        tokio::time::sleep(Duration::from_secs(10)).await;
        let reach = api::reach(&client).await.unwrap_or_default();
        index.set_prerequisite(|all| all.reach = reach);
    }
    std::future::pending().await
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
