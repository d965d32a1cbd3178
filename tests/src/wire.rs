//! One HTTP/1.1 connection that sends exactly the bytes that it is given.

use std::{
    io::{
        BufRead, BufReader, Read, Write, {self},
    },
    net::TcpStream,
    sync::Arc,
    time::Duration,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::Identity;

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Wire(BufReader<Box<dyn Stream>>);

fn dial(port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    Ok(stream)
}

impl Wire {
    pub fn plain(port: u16) -> io::Result<Self> {
        Ok(Self(BufReader::new(Box::new(dial(port)?))))
    }

    /// To a loopback port whose certificate one of the CAs in `bundle` has signed.
    pub fn tls(port: u16, bundle: &str) -> io::Result<Self> {
        Self::tls_as(port, bundle, None)
    }

    /// [`Self::tls`] with a client certificate.
    pub fn tls_as(port: u16, bundle: &str, identity: Option<&Identity>) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let config = ClientConfig::builder().with_root_certificates(roots);
        let config = match identity {
            None => config.with_no_client_auth(),
            Some(Identity { certificate, key, .. }) => {
                let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).map_err(io::Error::other)?];
                let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(io::Error::other)?;
                config.with_client_auth_cert(chain, key).map_err(io::Error::other)?
            }
        };
        let name = std::net::IpAddr::from([127, 0, 0, 1]).into();
        let connection = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
        Ok(Self(BufReader::new(Box::new(StreamOwned::new(connection, dial(port)?)))))
    }

    /// A whole POST of JSON.
    pub fn request(path: &str, body: &[u8]) -> Vec<u8> {
        let length = body.len();
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
        );
        [head.as_bytes(), body].concat()
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        self.0.get_mut().flush()
    }

    /// The status and the body of the next response.
    pub fn receive(&mut self) -> io::Result<(u16, String)> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let status = line.split(' ').nth(1).and_then(|code| code.parse().ok()).ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut length = 0;
        while line.len() > 2 {
            line.clear();
            self.0.read_line(&mut line)?;
            if let Some((_, value)) =
                line.split_once(':').filter(|(name, _)| name.eq_ignore_ascii_case("content-length"))
            {
                length = value.trim().parse().map_err(io::Error::other)?;
            }
        }
        let mut body = vec![0; length];
        self.0.read_exact(&mut body)?;
        Ok((status, String::from_utf8(body).map_err(io::Error::other)?))
    }

    pub fn post(&mut self, path: &str, body: &[u8]) -> io::Result<(u16, String)> {
        self.send(&Self::request(path, body))?;
        self.receive()
    }

    /// With the headers by which the front proxy says who has sent a request.
    pub fn post_for(&mut self, user: &str, path: &str, body: &[u8]) -> io::Result<(u16, String)> {
        let head =
            format!("POST {path} HTTP/1.1\r\nhost: x\r\nx-remote-user: {user}\r\nx-remote-group: system:masters\r\n");
        self.send(&[format!("{head}content-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat())?;
        self.receive()
    }

    pub fn get(&mut self, path: &str) -> io::Result<(u16, String)> {
        self.send(format!("GET {path} HTTP/1.1\r\nhost: x\r\n\r\n").as_bytes())?;
        self.receive()
    }
}
