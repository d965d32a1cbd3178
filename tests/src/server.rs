//! An HTTP server on loopback that stands in for somebody else's, such as another admission webhook.

use std::{path::Path, sync::Arc};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use crate::api::RUNTIME;

/// It stops when it is dropped.
pub struct Server {
    pub url: String,
    task: JoinHandle<()>,
}

impl Server {
    pub fn plain(routes: Router) -> Self {
        Self::start(routes, None, "127.0.0.1")
    }

    /// On another address of this network namespace, for pods to reach.
    pub fn plain_at(routes: Router, address: &str) -> Self {
        Self::start(routes, None, address)
    }

    /// With the `server.crt` and `server.key` of a control plane's folder.
    pub fn tls(routes: Router, folder: &Path) -> Self {
        let chain = vec![CertificateDer::from_pem_file(folder.join("server.crt")).expect("a certificate")];
        let key = PrivateKeyDer::from_pem_file(folder.join("server.key")).expect("a key");
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let config = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
        Self::start(routes, Some(TlsAcceptor::from(Arc::new(config.expect("a matching key")))), "127.0.0.1")
    }

    fn start(routes: Router, tls: Option<TlsAcceptor>, address: &str) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((address, 0))).expect("a port");
        let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().expect("a port"));
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, service) = (tls.clone(), TowerToHyperService::new(routes.clone()));
                connections.spawn(async move {
                    let http = http1::Builder::new();
                    match tls {
                        Some(tls) => http.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await?,
                        None => http.serve_connection(TokioIo::new(stream), service).await?,
                    }
                    anyhow::Ok(())
                });
            }
        });
        Self { url, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
