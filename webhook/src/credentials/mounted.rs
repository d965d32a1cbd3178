//! A certificate that somebody else, such as cert-manager, keeps in a folder.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use tokio::sync::watch;

use super::{Credentials, Registered};
use crate::{metrics::Failure, tasks::Tasks};

const POLL: Duration = Duration::from_secs(1);

pub fn start(
    credentials: Arc<Credentials>,
    folder: &Path,
    registered: watch::Receiver<Registered>,
    tasks: &mut Tasks,
) -> anyhow::Result<()> {
    let (key, mut served_ca) = load(folder)?;
    credentials.served.set(key);
    add_to_bundle(&credentials, &served_ca);
    let folder = folder.to_owned();
    tasks.spawn(async move {
        let mut registered_ca = None;
        let mut is_failing = false;
        loop {
            tokio::time::sleep(POLL).await;
            let loaded = load(&folder);
            let was_failing = std::mem::replace(&mut is_failing, loaded.is_err());
            match loaded {
                Ok((key, ca)) => {
                    add_to_bundle(&credentials, &ca);
                    // A new CA is served only a moment after the API server has been told of it.
                    if ca == served_ca || registered_ca.as_ref() == Some(&ca) {
                        credentials.served.set(key);
                        served_ca.clone_from(&ca);
                    }
                    registered_ca = registered.borrow().trusts(&ca).then_some(ca);
                }
                Err(_) if was_failing => {}
                Err(error) => {
                    Failure::Credentials.report(error.context("keeping the certificate that was loaded before"))
                }
            }
        }
    });
    Ok(())
}

/// The CA before it stays, for replicas whose folder has not been updated yet.
fn add_to_bundle(credentials: &Credentials, ca: &str) {
    let mut all = credentials.mounted.write();
    if all.last().is_none_or(|last| last != ca) {
        *all = all.pop().into_iter().chain([ca.to_owned()]).collect();
        credentials.changed.send_replace(());
    }
}

/// The certificate with its key, and the CA. Without a `ca.crt`, the chain itself is what gets trusted.
fn load(folder: &Path) -> anyhow::Result<(CertifiedKey, String)> {
    let read =
        |name| std::fs::read_to_string(folder.join(name)).with_context(|| format!("{}", folder.join(name).display()));
    let chain_text = read("tls.crt")?;
    let chain = CertificateDer::pem_slice_iter(chain_text.as_bytes()).collect::<Result<_, _>>().context("tls.crt")?;
    let key = PrivateKeyDer::from_pem_slice(read("tls.key")?.as_bytes()).context("tls.key")?;
    let key = CertifiedKey::from_der(chain, key, &super::provider());
    let ca = read("ca.crt").ok().filter(|ca| !ca.trim().is_empty()).unwrap_or(chain_text);
    Ok((key.context("tls.crt and tls.key")?, format!("{}\n", ca.trim_end())))
}
