//! Whether a caller is the API server.
//!
//! The aggregation layer shows the front proxy's certificate, and names in a header who has sent the request. Only the
//! API server itself is called `system:apiserver`.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use http::HeaderMap;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, runtime::watcher::Event};
use parking_lot::{Mutex, RwLock};
use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, UnixTime, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use tokio::sync::Notify;

use crate::{
    api::{only, watch},
    credentials::provider,
    metrics::Failure,
    tasks::Tasks,
};
const API_SERVER: &str = "system:apiserver";
/// Where the API server publishes what its front proxy shows.
const CONFIG_MAP: (&str, &str) = ("kube-system", "extension-apiserver-authentication");
/// A connection's certificate is checked again after this long, and whenever the CAs change.
const CHECK_LASTS: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Callers {
    /// From `--client-ca`.
    direct: Option<Issuer>,
    front_proxy: RwLock<Option<Arc<FrontProxy>>>,
}

/// The certificates that some CAs have made for some names.
#[derive(Debug)]
struct Issuer {
    verifier: Arc<dyn ClientCertVerifier>,
    /// With none, any name.
    names: Vec<String>,
}

#[derive(Debug)]
struct FrontProxy {
    issuer: Issuer,
    user_headers: Vec<String>,
}

/// The other end of one connection, which has proven that it has the key of its certificate.
pub struct Peer {
    chain: Vec<CertificateDer<'static>>,
    is_direct: bool,
    /// The front proxy that it was last found to be, and when.
    checked: Mutex<Option<(Arc<FrontProxy>, Instant)>>,
}

impl Peer {
    pub fn has_certificate(&self) -> bool {
        !self.chain.is_empty()
    }
}

impl Issuer {
    fn new(pem: &[u8], names: Vec<String>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(pem) {
            roots.add(certificate?)?;
        }
        Ok(Self { verifier: WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?, names })
    }

    fn has_issued(&self, chain: &[CertificateDer]) -> bool {
        let Some((own, intermediates)) = chain.split_first() else { return false };
        self.verifier.verify_client_cert(own, intermediates, UnixTime::now()).is_ok()
            && (self.names.is_empty() || common_name(own).is_some_and(|name| self.names.contains(&name)))
    }
}

fn common_name(certificate: &CertificateDer) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    Some(certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned())
}

impl FrontProxy {
    fn read(published: &ConfigMap) -> anyhow::Result<Self> {
        let text =
            |key: &str| published.data.as_ref().and_then(|data| data.get(key)).context(format!("it has no {key}"));
        let list = |key| text(key).map_or(Ok(Vec::new()), |json| serde_json::from_str(json));
        let issuer =
            Issuer::new(text("requestheader-client-ca-file")?.as_bytes(), list("requestheader-allowed-names")?)?;
        Ok(Self { issuer, user_headers: list("requestheader-username-headers")? })
    }
}

impl Callers {
    pub fn new(client_ca: Option<&Path>, client_names: &[String]) -> anyhow::Result<Self> {
        let read = |file: &Path| Issuer::new(&std::fs::read(file)?, client_names.to_vec());
        let direct = client_ca.map(|file| read(file).with_context(|| format!("--client-ca {}", file.display())));
        Ok(Self { direct: direct.transpose()?, front_proxy: RwLock::default() })
    }

    /// Keeps what is known of the front proxy current, and returns once that has been looked for.
    pub async fn start(self: &Arc<Self>, client: &Client, tasks: &mut Tasks) {
        let (namespace, name) = CONFIG_MAP;
        let (callers, looked) = (self.clone(), Arc::new(Notify::new()));
        let notify = looked.clone();
        tasks.spawn(watch(
            Api::<ConfigMap>::namespaced(client.clone(), namespace),
            only(name),
            move |event| match event {
                Event::Apply(published) | Event::InitApply(published) => {
                    let read =
                        FrontProxy::read(&published).with_context(|| format!("the ConfigMap {namespace}/{name}"));
                    *callers.front_proxy.write() =
                        read.map_err(|error| Failure::Credentials.report(error)).ok().map(Arc::new);
                }
                Event::InitDone => notify.notify_one(),
                // The API server makes it again.
                Event::Init | Event::Delete(_) => {}
            },
        ));
        looked.notified().await;
    }

    /// Whether the API server is to call directly, and not through the aggregation layer.
    pub fn has_client_ca(&self) -> bool {
        self.direct.is_some()
    }

    /// None if whoever shows `chain` may not call at all.
    pub(super) fn peer(&self, chain: &[CertificateDer<'static>]) -> Option<Peer> {
        let is_direct = self.direct.as_ref().is_some_and(|issuer| issuer.has_issued(chain));
        let peer = Peer { chain: chain.to_vec(), is_direct, checked: Mutex::default() };
        (self.direct.is_none() || is_direct || self.front_proxy(&peer).is_some()).then_some(peer)
    }

    pub fn is_api_server(&self, peer: &Peer, headers: &HeaderMap) -> bool {
        match self.front_proxy(peer) {
            // The front proxy speaks for others, also if the CA of `--client-ca` has made its certificate.
            Some(proxy) => {
                proxy.user_headers.iter().find_map(|name| headers.get(name)).is_some_and(|user| user == API_SERVER)
            }
            None => peer.is_direct,
        }
    }

    /// The front proxy, if `peer` is that.
    fn front_proxy(&self, peer: &Peer) -> Option<Arc<FrontProxy>> {
        let proxy = self.front_proxy.read().clone()?;
        let mut checked = peer.checked.lock();
        if !checked.as_ref().is_some_and(|(known, at)| Arc::ptr_eq(known, &proxy) && at.elapsed() < CHECK_LASTS) {
            *checked = proxy.issuer.has_issued(&peer.chain).then(|| (proxy, Instant::now()));
        }
        checked.as_ref().map(|(proxy, _)| proxy.clone())
    }
}
