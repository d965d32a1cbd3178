//! TLS for the admission listener, with the optional check of the caller's certificate.

use std::{path::Path, sync::Arc};

use anyhow::Context;
use rustls::{
    RootCertStore, ServerConfig, ServerConnection,
    pki_types::{CertificateDer, pem::PemObject},
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{
    credentials::{ServedCertificate, provider},
    metrics::Failure,
};

#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    /// With none, any caller that the client CA has signed for is accepted.
    client_names: Arc<[String]>,
}

impl Tls {
    pub fn new(
        certificate: Arc<ServedCertificate>,
        client_ca: Option<&Path>,
        client_names: &[String],
    ) -> anyhow::Result<Self> {
        let verifier = match client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(file) => client_verifier(file).with_context(|| format!("--client-ca {}", file.display()))?,
        };
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_client_cert_verifier(verifier).with_cert_resolver(certificate);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), client_names: client_names.into() })
    }

    pub async fn accept(self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let stream =
            self.acceptor.accept(stream).await.inspect_err(|error| Failure::AcceptConnection.report(error)).ok()?;
        let name = common_name(stream.get_ref().1);
        if self.client_names.is_empty() || name.as_ref().is_some_and(|name| self.client_names.contains(name)) {
            return Some(stream);
        }
        Failure::AcceptConnection.report(format!("the caller {name:?} is not in --client-name"));
        None
    }
}

fn client_verifier(file: &Path) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider()).build()?)
}

fn common_name(connection: &ServerConnection) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(connection.peer_certificates()?.first()?).ok()?;
    Some(certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned())
}
