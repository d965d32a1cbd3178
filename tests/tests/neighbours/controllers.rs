//! Argo CD, and Flux's kustomize-controller and helm-controller, each beside a cluster of its own. Argo CD reads Git
//! repositories in folders. For Flux, archives on a local server stand in for source-controller.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{Mutex, OnceLock},
};

use axum::{Router, extract::Path, routing::get};
use chrono::Utc;
use maint_tests::{Cluster, Output, Process, Server, eventually, free_port, neighbour};
use serde_json::{Value, json};

use crate::{command_as, recording::Recorder, start, syncs::Kind};

const SOURCES: &str = "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system";
const REFRESH: &str = "argocd.argoproj.io/refresh";
/// So that an Application waits for one that it has made.
const HEALTH: &str = r#"local s = obj.status
if s ~= nil and s.sync ~= nil and s.sync.status == "Synced" and s.health.status == "Healthy" and s.sync.comparedTo.source.directory.include == obj.spec.source.directory.include then return {status = "Healthy"} end
return {status = "Progressing"}"#;

/// What runs beside one cluster.
pub struct Running {
    pub cluster: &'static Cluster,
    /// Where Argo CD's API server listens, or where Flux finds its archives.
    address: String,
    _processes: Vec<Process>,
    _archives: Option<Server>,
}

/// The controllers, as one test uses them.
pub struct Controllers {
    pub cluster: &'static Cluster,
    pub case: String,
    pub kind: Kind,
    running: &'static Running,
    recorder: Mutex<Recorder>,
}

impl Running {
    pub fn start(kind: Kind, cluster: &'static Cluster) -> &'static Self {
        Box::leak(Box::new(if kind == Kind::Application { start_argo_cd(cluster) } else { start_flux(cluster) }))
    }

    fn alone(kind: Kind, name: &str) -> &'static Self {
        Self::start(kind, Box::leak(Box::new(Cluster::start(name))))
    }

    pub fn shared(kind: Kind) -> &'static Self {
        static RUNNING: [OnceLock<&Running>; 2] = [OnceLock::new(), OnceLock::new()];
        RUNNING[usize::from(kind == Kind::Application)].get_or_init(|| Self::alone(kind, kind.home()))
    }
}

impl Controllers {
    pub fn shared(kind: Kind, case: &str) -> Self {
        Self::of(Running::shared(kind), kind, case)
    }

    pub fn alone(kind: Kind, case: &str) -> Self {
        Self::of(Running::alone(kind, case), kind, case)
    }

    pub fn of(running: &'static Running, kind: Kind, case: &str) -> Self {
        let recorder = Mutex::new(Recorder::new(running.cluster, case));
        Self { cluster: running.cluster, case: case.to_owned(), kind, running, recorder }
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.cluster.folder.join("git").join(name)
    }

    pub fn repository(&self, name: &str) -> String {
        format!("file://{}", self.folder(name).display())
    }

    pub fn git(&self, name: &str, arguments: &str) -> String {
        let author = "-c user.name=test -c user.email=test@example.com";
        self.cluster.shell.run(&format!("git -C '{}' {author} {arguments}", self.folder(name).display())).ok()
    }

    pub fn live(&self, name: &str) -> Value {
        self.cluster.api.get(&self.kind.path(name))
    }

    /// Makes these objects the newest commit of the repository or the source `name`.
    pub fn commit(&self, name: &str, objects: &[Value]) {
        let folder = self.folder(name).join(if self.kind == Kind::Application { "" } else { "shop/templates" });
        fs::create_dir_all(&folder).unwrap();
        for file in fs::read_dir(&folder).unwrap().flatten().filter(|file| file.path().is_file()) {
            fs::remove_file(file.path()).unwrap();
        }
        for (number, object) in objects.iter().enumerate() {
            fs::write(folder.join(format!("{number}.yaml")), object.to_string()).unwrap();
        }
        if self.kind != Kind::Application {
            return self.publish(name);
        }

        for arguments in ["init --initial-branch main", "add .", "commit --allow-empty --message change"] {
            self.git(name, arguments);
        }
    }

    fn source(&self, name: &str) -> String {
        format!("{SOURCES}/{}/{name}", if self.kind == Kind::HelmRelease { "helmcharts" } else { "gitrepositories" })
    }

    /// That of the newest commit.
    pub fn revision(&self, name: &str) -> String {
        match self.kind {
            Kind::Application => self.git(name, "rev-parse HEAD").trim().to_owned(),
            _ => self.cluster.api.get(&self.source(name))["status"]["artifact"]["revision"]
                .as_str()
                .unwrap_or("1.0.0")
                .to_owned(),
        }
    }

    fn publish(&self, name: &str) {
        let (cluster, folder) = (self.cluster, self.folder(name));
        let revision = format!("1.0.{}", self.revision(name)[4..].parse::<u32>().unwrap() + 1);
        let is_chart = self.kind == Kind::HelmRelease;
        if is_chart {
            fs::write(folder.join("shop/Chart.yaml"), format!("{{apiVersion: v2, name: shop, version: {revision}}}"))
                .unwrap();
        }
        let file = format!("{name}-{revision}.tgz");
        let archive = cluster.folder.join(&file);
        cluster.shell.run(&format!("tar -czf '{}' -C '{}' shop", archive.display(), folder.display())).ok();
        let digest = format!("sha256:{}", &cluster.shell.run(&format!("sha256sum '{}'", archive.display())).ok()[..64]);
        let now = maint_core::time::rfc3339(Utc::now());
        let artifact = json!({"url": format!("{}/{file}", self.running.address), "path": file, "digest": digest, "revision": revision, "lastUpdateTime": now});
        let ready = json!({"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": now, "observedGeneration": 1});
        let kind = if is_chart { "HelmChart" } else { "GitRepository" };
        let source =
            json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": {"name": name}, "spec": {}});
        cluster.api.must("PATCH", &format!("{}?fieldManager=harness&force=true", self.source(name)), &source);
        let status = json!({"status": {"observedGeneration": 1, "artifact": artifact, "conditions": [ready]}});
        cluster.api.must("PATCH", &format!("{}/status", self.source(name)), &status);
    }

    /// Waits until the tool has seen the newest commit. Argo CD is told of it, as by a Git host.
    pub fn announce(&self, name: &str) {
        let newest = self.revision(name);
        eventually("the tool to see the commit", || {
            let live = self.live(name);
            let has_seen = [&live["status"]["sync"]["revision"], &live["status"]["lastAttemptedRevision"]]
                .contains(&&json!(newest));
            // A request to refresh is lost if it comes during another.
            if !has_seen && self.kind == Kind::Application && live["metadata"]["annotations"][REFRESH].is_null() {
                self.ask(name);
            }
            has_seen.then_some(())
        });
    }

    fn ask(&self, name: &str) -> String {
        let now = Utc::now().to_rfc3339();
        let annotations = if self.kind == Kind::Application {
            json!({REFRESH: "normal"})
        } else {
            json!({"reconcile.fluxcd.io/requestedAt": now})
        };
        self.cluster.api.must("PATCH", &self.kind.path(name), &json!({"metadata": {"annotations": annotations}}));
        now
    }

    /// Has the tool try again, as its own timer would, and waits until it has.
    pub fn poke(&self, name: &str) {
        let asked = self.ask(name);
        eventually("the tool to try again", || {
            let live = self.live(name);
            let is_refreshed = self.kind == Kind::Application && live["metadata"]["annotations"][REFRESH].is_null();
            (is_refreshed || live["status"]["lastHandledReconcileAt"] == asked).then_some(())
        });
    }

    /// Runs a line of Argo CD's CLI in a shell.
    pub fn argocd(&self, line: &str) -> Option<Output> {
        let (folder, inherited) = (neighbour("argocd"), std::env::var("PATH").unwrap());
        let shell = self.cluster.shell.with("PATH", format!("{}:{inherited}", folder.parent().unwrap().display()));
        let shell = shell
            .with("ARGOCD_SERVER", &self.running.address)
            .with("ARGOCD_OPTS", "--plaintext")
            .with("HOME", &self.cluster.folder);
        Some(shell.feed("sh", line))
    }

    /// Waits for what the tool's requests bring about. They are one step of the recording.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn() -> bool) {
        eventually(what, || holds().then_some(()));
        self.recorder.lock().unwrap().end_step();
    }
}

fn start_argo_cd(cluster: &'static Cluster) -> Running {
    ["argo-cd", "appproject-crd", "applicationset-crd"].iter().for_each(|name| cluster.define_neighbours(name));
    let accounts = ["argocd-application-controller", "argocd-server", "argocd-applicationset-controller"];
    let mut commands = accounts.map(|account| command_as(cluster, "argocd", account, "argocd"));
    let metadata = |name: &str| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let anything = json!([{"group": "*", "kind": "*", "server": "*", "namespace": "*"}]);
    let project = json!({"sourceRepos": ["*"], "destinations": anything, "clusterResourceWhitelist": anything});
    let settings = json!({"resource.customizations.health.argoproj.io_Application": HEALTH});
    let items = json!([
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm"), "data": settings},
    {"apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"), "stringData": {"server.secretkey": "test"}},
    {"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata("default"), "spec": project},
    ]);
    cluster
        .shell
        .feed(
            "kubectl create -n argocd --validate=false -f -",
            json!({"apiVersion": "v1", "kind": "List", "items": items}),
        )
        .ok();

    let [redis, repositories, api] = [(); 3].map(|()| free_port());
    let cache = start(
        cluster,
        "redis",
        &mut Command::new(neighbour("redis-server")),
        &format!("--bind 127.0.0.1 --port {redis} --appendonly no"),
    );
    let mut server = Command::new(neighbour("argocd"));
    let script = neighbour("git-verify-wrapper.sh");
    server
        .env("PATH", format!("{}:{}", script.parent().unwrap().display(), std::env::var("PATH").unwrap()))
        .env("ARGOCD_BINARY_NAME", "argocd-repo-server")
        .env("ARGOCD_GPG_ENABLED", "false")
        .env("TMPDIR", &cluster.folder);
    let flags = format!(
        "--address 127.0.0.1 --port {repositories} --metrics-address 127.0.0.1 --metrics-port {} --disable-tls --redis 127.0.0.1:{redis} --client-ca-path=",
        free_port()
    );
    let mut processes = vec![cache, start(cluster, "repo-server", &mut server, &flags)];
    await_port(repositories, &mut processes[1]);

    let shared = format!("--repo-server 127.0.0.1:{repositories} --redis 127.0.0.1:{redis} --metrics-port");
    let [metrics, probes, hooks] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    let flags = [
        // It looks by itself too seldom to pass a test, so only a wake-up can.
        format!("{shared} {} --app-resync 3600", free_port()),
        format!(
            "{shared} {} --address 127.0.0.1 --metrics-address 127.0.0.1 --port {api} --insecure --disable-auth",
            free_port()
        ),
        format!(
            "--argocd-repo-server 127.0.0.1:{repositories} --metrics-addr {metrics} --probe-addr {probes} --webhook-addr {hooks}"
        ),
    ];
    for ((account, command), flags) in accounts.into_iter().zip(&mut commands).zip(flags) {
        command.env("ARGOCD_BINARY_NAME", account).env("ARGOCD_FAKE_IN_CLUSTER", "true").env("NAMESPACE", "argocd");
        let plain = "--repo-server-plaintext --repo-server-client-cert-path= --repo-server-client-cert-key-path=";
        processes.push(start(cluster, account, command, &format!("{flags} {plain}")));
    }
    await_port(api, &mut processes[3]);
    Running { cluster, address: format!("127.0.0.1:{api}"), _processes: processes, _archives: None }
}

fn await_port(port: u16, process: &mut Process) {
    eventually("a part of Argo CD to listen", || {
        assert!(process.ended().is_none(), "{}", process.log());
        std::net::TcpStream::connect(("127.0.0.1", port)).ok()
    });
}

fn start_flux(cluster: &'static Cluster) -> Running {
    cluster.define_neighbours("flux");
    for (plural, kind) in [
        ("gitrepositories", "GitRepository"),
        ("ocirepositories", "OCIRepository"),
        ("buckets", "Bucket"),
        ("helmcharts", "HelmChart"),
        ("externalartifacts", "ExternalArtifact"),
    ] {
        cluster.define(&format!("{plural}.source.toolkit.fluxcd.io"), kind, "Namespaced", "v1", &Value::Null);
    }
    let processes = ["kustomize-controller", "helm-controller"].map(|name| {
        let mut command = command_as(cluster, "flux-system", name, name);
        start(cluster, name, command.env("RUNTIME_NAMESPACE", "flux-system"), "--metrics-addr 0 --health-addr 0")
    });
    let read = async move |Path(name): Path<String>| fs::read(cluster.folder.join(name)).unwrap();
    let archives = Server::plain(Router::new().route("/{name}", get(read)));
    Running { cluster, address: archives.url.clone(), _processes: processes.into(), _archives: Some(archives) }
}
