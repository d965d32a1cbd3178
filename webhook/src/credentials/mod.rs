//! Our secrets: the certificate that we serve and the key that signs runs.

mod authority;
mod mounted;
mod secret;
mod signer;

use std::{path::Path, sync::Arc};

use anyhow::anyhow;
pub use authority::{Authority, Keyring};
use k8s_openapi::{
    ByteString,
    api::{admissionregistration::v1::ValidatingWebhookConfiguration, core::v1::Secret},
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use kube::Client;
use maint_core::{
    names::{COMPONENT, OUTSIDE_SERVICE, SYSTEM_NAMESPACE},
    policy::route,
    text::hex,
};
use parking_lot::RwLock;
use ring::rand::SecureRandom;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use secret::{SecretUser, maintain_secret};
pub use signer::RunSigner;
use tokio::sync::watch;

use crate::{clock::now, tasks::Tasks};

pub const SECRET: &str = "maint-webhook-tls";

/// What tells the API server where we are and which CAs to trust, as far as it exists.
#[derive(Clone, Default)]
pub struct Registered {
    pub configuration: Option<Arc<ValidatingWebhookConfiguration>>,
    pub api_service: Option<Arc<APIService>>,
}

#[derive(Debug)]
pub struct Credentials {
    pub served: Arc<ServedCertificate>,
    /// The names to issue our own certificate for. None with --tls-dir.
    own_names: Option<Vec<String>>,
    /// The Secret as last seen, and what it holds.
    stored: RwLock<Option<Arc<(Secret, Keyring)>>>,
    /// With --tls-dir: the CAs to register, the newest last.
    mounted: RwLock<Vec<String>>,
    changed: watch::Sender<()>,
}

/// The certificate that new connections get.
#[derive(Debug, Default)]
pub struct ServedCertificate(RwLock<Option<Arc<CertifiedKey>>>);

impl ServedCertificate {
    fn set(&self, key: CertifiedKey) {
        *self.0.write() = Some(Arc::new(key));
    }

    /// When the certificate expires, in seconds since 1970.
    pub fn expiry(&self) -> Option<i64> {
        let key = self.0.read().clone()?;
        Some(x509_parser::parse_x509_certificate(key.cert.first()?).ok()?.1.validity().not_after.timestamp())
    }
}

impl ResolvesServerCert for ServedCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

impl Credentials {
    /// `url` is where the API server reaches a process outside the cluster.
    pub fn new(is_mounted: bool, url: Option<&http::Uri>) -> Self {
        let outside = url.and_then(|url| url.host()).map(|host| host.trim_matches(['[', ']']).to_owned());
        let services = [COMPONENT].into_iter().chain(url.map(|_| OUTSIDE_SERVICE));
        let names = services.map(|name| format!("{name}.{SYSTEM_NAMESPACE}.svc")).chain(outside);
        Self {
            served: Arc::default(),
            own_names: (!is_mounted).then(|| names.collect()),
            stored: RwLock::default(),
            mounted: RwLock::default(),
            changed: watch::Sender::default(),
        }
    }

    /// Loads or makes the credentials, and keeps them current.
    pub async fn start(
        self: &Arc<Self>,
        client: &Client,
        tls_dir: Option<&Path>,
        registered: watch::Receiver<Registered>,
        tasks: &mut Tasks,
    ) -> anyhow::Result<()> {
        if let Some(folder) = tls_dir {
            mounted::start(self.clone(), folder, registered, tasks)?;
        }
        maintain_secret(client, SECRET, self.clone(), tasks).await;
        Ok(())
    }

    pub fn is_mounted(&self) -> bool {
        self.own_names.is_none()
    }

    pub fn stored(&self) -> Option<Arc<(Secret, Keyring)>> {
        self.stored.read().clone()
    }

    /// Tells when the bundle has changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The CAs that the API server must trust, in PEM.
    pub fn bundle(&self) -> String {
        let mounted = self.mounted.read();
        if mounted.is_empty() {
            self.stored().iter().flat_map(|stored| stored.1.all()).map(|known| known.certificate.as_str()).collect()
        } else {
            mounted.concat()
        }
    }
}

impl SecretUser for Credentials {
    fn adopt(&self, secret: &Secret) -> anyhow::Result<()> {
        let keyring = Keyring::read(secret)?;
        let is_new = self.stored().is_none_or(|known| known.1.current != keyring.current);
        if let Some(names) = self.own_names.clone().filter(|_| is_new) {
            self.served.set(keyring.current.issue(names)?);
        }
        *self.stored.write() = Some(Arc::new((secret.clone(), keyring)));
        self.changed.send_replace(());
        Ok(())
    }

    /// A deleted Secret is put back, so that no request fails, and then rotated, since that is why people delete it.
    fn replacement(&self) -> anyhow::Result<Secret> {
        let fresh = Authority::new(now())?;
        let keyring = match self.stored() {
            Some(stored) => Keyring { next: Some(fresh), ..stored.1.clone() },
            None => Keyring { previous: None, current: fresh, next: None },
        };
        Ok(keyring.to_secret())
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere and keeps the image small")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn random_bytes<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    ring::rand::SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(bytes)
}

/// 128 random bits, as 32 hexadecimal digits.
pub fn random() -> anyhow::Result<String> {
    Ok(hex(&random_bytes::<16>()?))
}

impl Registered {
    /// Whether the API server trusts this CA on every way by which it calls us.
    pub fn trusts(&self, certificate: &str) -> bool {
        let mut bundles = route::bundles(self.configuration.as_deref(), self.api_service.as_deref()).peekable();
        let has_it = |bundle: &ByteString| String::from_utf8_lossy(&bundle.0).contains(certificate);
        bundles.peek().is_some() && bundles.all(|bundle| bundle.is_some_and(has_it))
    }
}
