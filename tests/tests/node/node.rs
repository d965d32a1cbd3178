//! The cluster of `scripts/real-node`, which one test has to itself at a time.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use maint_core::probe::{
    Echo, {self},
};
use maint_tests::{Api, Cluster, Output, Shell, Team, built, deployment, eventually, eventually_within, merged};
use serde_json::{Value, json};

use crate::replica::Replica;

pub const SYSTEM: &str = "/api/v1/namespaces/maint-system";
pub const WEBHOOK: &str = "/apis/apps/v1/namespaces/maint-system/deployments/maint-webhook";
/// For what takes the kubelet or the namespace controller several steps.
pub const LONG: Duration = Duration::from_secs(150);

pub struct Node {
    pub api: Api,
    pub shell: Shell,
    /// Holds the logs and the API server's client certificate.
    pub folder: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl Node {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        // Never any other cluster: these tests delete what they find.
        let folder = std::env::var_os("MAINT_NODE").expect("these tests need scripts/real-node: run `make test-node`");
        let kubeconfig = PathBuf::from(std::env::var_os("KUBECONFIG").expect("KUBECONFIG"));
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Self { api: Api::new(&kubeconfig), shell: Shell::new(&[built()]), folder: folder.into(), _turn }
    }

    /// With nothing of ours installed.
    pub fn bare() -> Self {
        let node = Self::take();
        node.wipe();
        node
    }

    /// With the manifests newly installed, and both replicas serving.
    pub fn installed() -> Self {
        let node = Self::bare();
        node.kubectl("apply -k manifests").ok();
        node.await_serving();
        node
    }

    fn wipe(&self) {
        // The namespace controller waits for no pod that is gone already.
        self.kubectl("delete deployments,replicasets,pods --all -n maint-system --force --grace-period 0").ok();
        self.kubectl("delete -k manifests --ignore-not-found --timeout 150s").ok();
    }

    pub fn kubectl(&self, arguments: &str) -> Output {
        self.shell.run(&format!("kubectl {arguments}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        match self.api.send("GET", path, &Value::Null) {
            Err((404, _)) => false,
            answer => answer.map(|_| true).expect(path),
        }
    }

    /// Gives the image that was built another name, and returns that.
    pub fn tag(&self, tag: &str) -> String {
        let (ctr, name) = ("ctr --namespace k8s.io images", format!("registry.example.com/maint-webhook:{tag}"));
        let all = self.shell.run(&format!("{ctr} list --quiet")).ok();
        let built = all.lines().find(|line| line.ends_with(concat!("/maint-webhook:", env!("CARGO_PKG_VERSION"))));
        self.shell.run(&format!("{ctr} tag --force {} {name}", built.expect("the image on the node"))).ok();
        name
    }

    /// Waits until the rollout is over, the old pods are gone, and the API server reaches the new ones.
    pub fn await_serving(&self) {
        self.kubectl("rollout status deploy/maint-webhook -n maint-system --timeout 150s").ok();
        let wanted = self.api.get(WEBHOOK)["spec"]["replicas"].clone();
        eventually_within(LONG, "the old pods to end", || (self.pods("maint-system").len() == wanted).then_some(()));
        let path = format!("{}/maintenancewindows?dryRun=All", Cluster::API);
        let probe = window(probe::NAME, &json!({}));
        let echo = || Echo::from_message(&self.api.send("POST", &path, &probe).err()?.1);
        // The version that an upgrade starts from has no APIService.
        eventually("a probe to be answered and trusted", || {
            echo().filter(|echo| echo.trusted || !self.exists(Cluster::API_SERVICE))
        });
    }

    pub fn pods(&self, namespace: &str) -> Vec<Value> {
        self.api.list(&format!("/api/v1/namespaces/{namespace}/pods"))
    }

    pub fn replicas(&self) -> Vec<Replica> {
        self.pods("maint-system").iter().map(Replica::new).collect()
    }

    /// Where each entry of the webhook configuration is sent.
    pub fn addresses(&self) -> Vec<Value> {
        let entries = self.api.get(Cluster::CONFIGURATION)["webhooks"].as_array().cloned().unwrap_or_default();
        entries.iter().map(|entry| entry["clientConfig"].clone()).collect()
    }

    /// The CAs that the API server trusts for the webhook.
    pub fn bundle(&self) -> String {
        let encoded = [self.api.get(Cluster::API_SERVICE)["spec"].take(), self.addresses().swap_remove(0)];
        let encoded = encoded.iter().find_map(|address| address["caBundle"].as_str()).expect("a caBundle");
        String::from_utf8(BASE64_STANDARD.decode(encoded).expect("base64")).expect("PEM")
    }

    /// Makes a namespace in which alice may edit.
    pub fn namespace(&self, name: &str) {
        self.kubectl(&format!("create namespace {name}")).ok();
        self.kubectl(&format!("create rolebinding alice --clusterrole edit --user alice -n {name}")).ok();
    }

    /// Creates a Deployment of sleeper:1.
    pub fn deploy(&self, namespace: &str, name: &str, replicas: u32) {
        let object = deployment(name, &json!({"image": "sleeper:1", "imagePullPolicy": "Never"}));
        let spec = json!({"replicas": replicas, "template": {"spec": {"terminationGracePeriodSeconds": 0}}});
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
        self.api.must("POST", &path, &merged(object, &json!({"spec": spec})));
    }

    /// Sets the window of the namespace's name to one that is always open, with `changes`, and waits for its effect.
    pub fn open_with(&self, namespace: &str, changes: &Value) {
        let spec = json!({"closeBuffer": "0s", "match": {"namespaces": [namespace]}, "queue": {"minInterval": "0s"}});
        let path = format!("{}/maintenancewindows/{namespace}", Cluster::API);
        let object = window(namespace, &merged(spec, changes));
        self.api.must("PATCH", &format!("{path}?fieldManager=harness&force=true"), &object);
        eventually(&format!("window {namespace} to be enforced"), || {
            let window = self.api.get(&path);
            let enforced = |condition: &Value| condition["type"] == "Enforced" && condition["status"] == "True";
            let current = window["status"]["observedGeneration"] == window["metadata"]["generation"];
            (current && window["status"]["conditions"].as_array()?.iter().any(enforced)).then_some(())
        });
    }

    pub fn close(&self, namespace: &str, when_closed: &str) {
        self.open_with(namespace, &json!({"schedule": Team::later(), "whenClosed": when_closed}));
    }

    /// Has alice change the image of the Deployment `web`.
    pub fn set_image(&self, namespace: &str, image: &str) -> Output {
        self.kubectl(&format!("set image deploy/web app={image} -n {namespace} --as alice"))
    }

    pub fn run(&self, namespace: &str, name: &str) -> Value {
        self.api.get(&format!("{}/namespaces/{namespace}/maintenanceruns/{name}", Cluster::API))
    }

    /// Waits for the run to end, and gives its status.
    #[track_caller]
    pub fn await_run(&self, namespace: &str, name: &str, outcome: &str) -> Value {
        let ended = || Some(self.run(namespace, name)["status"].clone()).filter(|status| status["outcome"].is_string());
        let status = eventually_within(LONG, &format!("run {name} to end"), ended);
        assert_eq!(status["state"], outcome, "{status:#}");
        status
    }
}

impl Drop for Node {
    /// The next test removes the pods, and their logs with them.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "logs -n maint-system -l app.kubernetes.io/name=maint-webhook --prefix --tail 40";
            for arguments in ["get pods -A -o wide", "get maint -A", "get events -n maint-system", logs] {
                let output = self.kubectl(arguments);
                eprintln!("$ {}\n{}{}", output.line, output.stdout, output.stderr);
            }
        }
    }
}

fn window(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceWindow", "metadata": {"name": name}, "spec": spec})
}
