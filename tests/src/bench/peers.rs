//! What we are measured beside: OPA, kube-freeze-operator, and a server that only reads the body.

use std::{fs, path::Path, process::Command, sync::Arc};

use axum::{Router, body::Bytes, routing::post};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use maint_tests::{Cluster, Process, Wire, eventually, free_port, neighbour, tools};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

/// Where kube-freeze-operator answers for workloads.
pub const RIVAL_PATH: &str = "/validate-freeze-operator-io-v1alpha1-workloads";
/// It has no flag for its port.
const RIVAL_PORT: u16 = 9443;

/// A server on loopback.
pub struct Peer {
    pub process: Process,
    pub port: u16,
    pub bundle: String,
}

impl Peer {
    /// OPA with `policy.rego`. `windows` gives the open hours of each namespace.
    pub fn opa(cluster: &Cluster, windows: &Value, one_core: bool) -> Self {
        fs::write(cluster.folder.join("policy.rego"), include_str!("policy.rego")).expect("the policy");
        fs::write(cluster.folder.join("data.json"), json!({"windows": windows}).to_string()).expect("its data");
        let flags = "run --server --skip-version-check --log-level error --tls-cert-file server.crt \
            --tls-private-key-file server.key policy.rego data.json --addr";
        let port = free_port();
        Self::start(cluster, &tools("opa").join("opa"), &format!("{flags} 127.0.0.1:{port}"), port, one_core)
    }

    /// kube-freeze-operator with the namespace `frozen` under a freeze, if there is a `MAINT_NEIGHBOURS`.
    pub fn rival(cluster: &Cluster, frozen: &str, one_core: bool) -> Option<Self> {
        if std::env::var_os("MAINT_NEIGHBOURS").is_none() {
            eprintln!("kube-freeze-operator is not measured, since MAINT_NEIGHBOURS is not set");
            return None;
        }
        cluster.define_neighbours("kube-freeze-operator");
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": frozen}});
        let freeze = json!({
            "apiVersion": "freeze-operator.io/v1alpha1", "kind": "ChangeFreeze", "metadata": {"name": "peer"},
            "spec": {
                "startTime": "2020-01-01T00:00:00Z", "endTime": "2100-01-01T00:00:00Z",
                "target": {"namespaceSelector": selector, "kinds": ["Deployment"]}, "rules": {"deny": ["ROLL_OUT"]},
            },
        });
        cluster.shell.feed("kubectl create -f -", freeze).ok();
        let flags =
            "--kubeconfig admin.kubeconfig --health-probe-bind-address 0 --api-bind-address 0 --zap-log-level error
            --webhook-cert-path . --webhook-cert-name server.crt --webhook-cert-key server.key";
        Some(Self::start(cluster, &neighbour("kube-freeze-operator"), flags, RIVAL_PORT, one_core))
    }

    pub fn bare(cluster: &Cluster) -> Self {
        let (program, port) = (std::env::current_exe().expect("this program"), free_port());
        Self::start(cluster, &program, &format!("bare-server 127.0.0.1:{port}"), port, true)
    }

    /// Peers borrow the API server's certificate, which is for loopback.
    fn start(cluster: &Cluster, program: &Path, flags: &str, port: u16, one_core: bool) -> Self {
        let mut command = Command::new(if one_core { "taskset" } else { "env" });
        command.args(one_core.then_some(["-c", "0"]).into_iter().flatten()).arg(program).args(flags.split_whitespace());
        command.current_dir(&cluster.folder);
        let mut process = Process::start(&mut command, &cluster.folder.join(format!("peer-{port}.log")));
        let bundle = fs::read_to_string(cluster.folder.join("server.crt")).expect("a certificate");
        eventually("a peer to listen", || {
            assert!(process.ended().is_none(), "{}", process.log());
            Wire::tls(port, &bundle).ok()
        });
        Self { process, port, bundle }
    }
}

/// Serves axum over rustls with the `server.crt` and `server.key` of the current folder, and only reads each body.
pub fn serve_bare(address: std::net::SocketAddr) -> anyhow::Result<()> {
    let chain = vec![CertificateDer::from_pem_file("server.crt")?];
    #[expect(deprecated, reason = "ring is the one provider that the workspace builds")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(
        config.with_single_cert(chain, PrivateKeyDer::from_pem_file("server.key")?)?,
    ));
    let routes = Router::new().route("/", post(async |body: Bytes| body.len().to_string()));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            let (accepting, service) = (acceptor.accept(stream), TowerToHyperService::new(routes.clone()));
            tokio::spawn(async move {
                let stream = TokioIo::new(accepting.await?);
                anyhow::Ok(hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await?)
            });
        }
    })
}
