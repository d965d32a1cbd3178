//! TLS for the admission listener. The handshake proves that a caller has its certificate's key. What that certificate
//! is worth is decided afterwards, since the CAs change while connections last.

use std::sync::Arc;

use rustls::{
    DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{CertificateDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::callers::{Callers, Peer};
use crate::{
    credentials::{ServedCertificate, provider},
    metrics::Failure,
};
#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    callers: Arc<Callers>,
}

#[derive(Debug)]
struct AnyCertificate {
    algorithms: WebPkiSupportedAlgorithms,
    is_required: bool,
}

impl Tls {
    pub fn new(certificate: Arc<ServedCertificate>, callers: Arc<Callers>) -> anyhow::Result<Self> {
        let verifier = AnyCertificate {
            algorithms: provider().signature_verification_algorithms,
            is_required: callers.has_client_ca(),
        };
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_client_cert_verifier(Arc::new(verifier)).with_cert_resolver(certificate);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), callers })
    }

    pub async fn accept(self, stream: TcpStream) -> Option<(TlsStream<TcpStream>, Arc<Peer>)> {
        let stream =
            self.acceptor.accept(stream).await.inspect_err(|error| Failure::AcceptConnection.report(error)).ok()?;
        let Some(peer) = self.callers.peer(stream.get_ref().1.peer_certificates().unwrap_or_default()) else {
            Failure::AcceptConnection
                .report("the caller's certificate is not from --client-ca, or not for --client-name");
            return None;
        };
        Some((stream, Arc::new(peer)))
    }
}

impl ClientCertVerifier for AnyCertificate {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
