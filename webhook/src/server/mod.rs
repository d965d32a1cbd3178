//! The two listeners: admission over TLS, and health and metrics in plain HTTP.

mod body;
mod callers;
mod connections;
mod scrape;
mod tls;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{Router, routing::get};
pub use body::Bodies;
pub use callers::{Callers, Peer};
use http::{StatusCode, header::CONTENT_TYPE};
pub use tls::Tls;
use tokio::{net::TcpListener, sync::watch};

use crate::{credentials::ServedCertificate, index::SharedIndex, tasks::Phase};

/// Listens on `address`. Where there is no IPv6, "every address" means every IPv4 address.
pub async fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(_) if address.is_ipv6() && address.ip().is_unspecified() => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        bound => bound,
    }
}

pub async fn admission(
    listener: TcpListener,
    tls: Tls,
    routes: Router,
    phase: watch::Receiver<Phase>,
) -> anyhow::Result<()> {
    connections::serve(
        listener,
        1024,
        |stream| tls.clone().accept(stream),
        |peer| peer.has_certificate(),
        routes,
        phase,
    )
    .await;
    Ok(())
}

pub async fn admin(
    listener: TcpListener,
    index: Arc<SharedIndex>,
    certificate: Arc<ServedCertificate>,
    phase: watch::Receiver<Phase>,
) -> anyhow::Result<()> {
    let (current, watches) = (phase.clone(), index.clone());
    let ready = async move || match *current.borrow() {
        Phase::Ready if watches.is_fresh() => (StatusCode::OK, "ok\n"),
        Phase::Ready => (StatusCode::SERVICE_UNAVAILABLE, "the caches are out of date\n"),
        Phase::Starting => (StatusCode::SERVICE_UNAVAILABLE, "the caches are not filled yet\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
    };
    let media = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async move || ([(CONTENT_TYPE, media)], scrape::scrape(&index, &certificate))));
    connections::serve(listener, 256, |stream| async { Some((stream, ())) }, |()| false, routes, phase).await;
    Ok(())
}
