//! One pod of the webhook, seen from its node: its admission port, and its container's memory.

use std::{
    fs,
    io::{
        Read, Write, {self},
    },
    net::{IpAddr, Shutdown, TcpStream},
    sync::Arc,
    time::Duration,
};

use maint_tests::Shell;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;

pub const SERVICE_NAME: &str = "maint-webhook.maint-system.svc";

pub struct Replica {
    pub name: String,
    pub restarts: u64,
    address: IpAddr,
    container: String,
}

/// In bytes, as the container's cgroup has them.
pub struct Memory {
    pub limit: u64,
    pub peak: u64,
}

/// A connection for one request.
pub struct Call(StreamOwned<ClientConnection, TcpStream>);

impl Replica {
    pub fn new(pod: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_else(|| panic!("not running: {pod:#}")).to_owned();
        let status = &pod["status"]["containerStatuses"][0];
        Self {
            name: text(&pod["metadata"]["name"]),
            restarts: status["restartCount"].as_u64().expect("a count"),
            address: text(&pod["status"]["podIP"]).parse().expect("an address"),
            container: text(&status["containerID"]).replace("containerd://", ""),
        }
    }

    /// Makes a new connection, and checks the pod's certificate as the API server would with `bundle`.
    pub fn call(&self, bundle: &str) -> io::Result<Call> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let name = SERVICE_NAME.try_into().expect("a DNS name");
        let mut connection = ClientConnection::new(Arc::new(config), name).map_err(io::Error::other)?;
        let mut socket = TcpStream::connect((self.address, 8443))?;
        socket.set_read_timeout(Some(Duration::from_secs(30)))?;
        socket.set_write_timeout(Some(Duration::from_secs(30)))?;
        connection.complete_io(&mut socket)?;
        Ok(Call(StreamOwned::new(connection, socket)))
    }

    /// A connection on which nothing is said.
    pub fn connect(&self, port: u16) -> TcpStream {
        TcpStream::connect((self.address, port)).expect("a connection")
    }

    pub fn is_healthy(&self) -> bool {
        let (mut socket, mut answer) = (self.connect(8080), String::new());
        socket.set_read_timeout(Some(Duration::from_secs(5))).expect("a timeout");
        let sent = socket.write_all(b"GET /healthz HTTP/1.1\r\nhost: pod\r\nconnection: close\r\n\r\n");
        sent.and_then(|()| socket.read_to_string(&mut answer)).is_ok() && answer.starts_with("HTTP/1.1 200")
    }

    pub fn memory(&self, shell: &Shell) -> Memory {
        let tasks = shell.run("ctr --namespace k8s.io tasks list").ok();
        let process = tasks.lines().find_map(|line| line.strip_prefix(&self.container)?.split_whitespace().next());
        let groups = fs::read_to_string(format!("/proc/{}/cgroup", process.expect("a running container"))).unwrap();
        let path = |marker| groups.lines().find_map(|line| Some(line.split_once(marker)?.1));
        let files = match path(":memory:") {
            Some(path) => ["limit_in_bytes", "max_usage_in_bytes"].map(|name| format!("/memory{path}/memory.{name}")),
            None => ["max", "peak"].map(|name| format!("{}/memory.{name}", path("0::").expect("a cgroup"))),
        };
        let read = |file| fs::read_to_string(format!("/sys/fs/cgroup{file}")).unwrap().trim().parse().unwrap();
        let [limit, peak] = files.map(read);
        Memory { limit, peak }
    }
}

impl Call {
    /// Starts a POST to the verdict entry whose body has `length` bytes, or else is chunked.
    pub fn begin(mut self, length: Option<usize>) -> Self {
        let framing = length.map_or("transfer-encoding: chunked".into(), |length| format!("content-length: {length}"));
        let head = format!("POST /validate HTTP/1.1\r\nhost: {SERVICE_NAME}\r\nconnection: close\r\n{framing}\r\n\r\n");
        self.send(head.as_bytes());
        self
    }

    /// False once the webhook has stopped reading. It may do so as soon as it has answered.
    pub fn send(&mut self, bytes: &[u8]) -> bool {
        self.0.write_all(bytes).and_then(|()| self.0.flush()).is_ok()
    }

    /// Sends nothing more, but goes on listening.
    pub fn cut_off(&mut self) {
        self.0.conn.send_close_notify();
        drop(self.0.flush().and_then(|()| self.0.sock.shutdown(Shutdown::Write)));
    }

    /// The status and the body, or None if the connection ended with no answer.
    pub fn answer(self) -> Option<(u16, String)> {
        let (StreamOwned { mut conn, mut sock }, mut bytes) = (self.0, Vec::new());
        // Reading through the stream would first try again to send what the webhook has refused.
        loop {
            drop(conn.reader().read_to_end(&mut bytes));
            if !matches!(conn.read_tls(&mut sock), Ok(1..)) || conn.process_new_packets().is_err() {
                break;
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n")?;
        Some((head.split(' ').nth(1)?.parse().ok()?, body.to_owned()))
    }

    pub fn post(self, body: &[u8]) -> Option<(u16, String)> {
        let mut call = self.begin(Some(body.len()));
        call.send(body);
        call.answer()
    }
}
