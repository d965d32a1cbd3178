//! A control plane with the shipped manifests installed and the webhook running.

use std::{
    ops::Deref,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use maint_core::{names::OUTSIDE_SERVICE, probe::Echo};
use serde_json::{Value, json};

use crate::{ControlPlane, Identity, Setup, Webhook, Wire, eventually, kubelet::Kubelet};

static SHARED: OnceLock<Cluster> = OnceLock::new();

pub struct Cluster {
    webhooks: Mutex<Vec<Webhook>>,
    /// Stands in for the kubelet; `hold` and `release` pause it for one namespace.
    pub kubelet: Kubelet,
    plane: ControlPlane,
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl Cluster {
    pub const API: &str = "/apis/kubemaint.dev/v1alpha1";
    pub const CONFIGURATION: &str =
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/maint-webhook";

    pub const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1.admission.kubemaint.dev";

    /// The cluster of every test that keeps to its own namespace and windows.
    pub fn shared() -> &'static Self {
        SHARED.get_or_init(|| Self::start(&std::env::var("MAINT_SHARED_CLUSTER").unwrap_or("shared".into())))
    }

    pub(crate) fn is_shared(&self) -> bool {
        SHARED.get().is_some_and(|shared| std::ptr::eq(shared, self))
    }

    /// A cluster of the test's own, with one replica.
    pub fn start(name: &str) -> Self {
        let cluster = Self::bare(name, &Setup::default());
        cluster.install("manifests");
        cluster.add_webhook("");
        cluster
    }

    /// With nothing of ours installed.
    pub fn bare(name: &str, setup: &Setup) -> Self {
        let plane = ControlPlane::start(name, setup);
        Self { webhooks: Mutex::default(), kubelet: Kubelet::start(&plane.api), plane }
    }

    /// Applies a kustomization, and signs in as the service account that it makes.
    pub fn install(&self, folder: &str) {
        self.shell.run(&format!("kubectl apply -k {folder}")).ok();
        self.await_installed();
    }

    /// For an installation that was made some other way.
    pub fn await_installed(&self) {
        for resource in maint_core::api::definitions().into_iter().map(|crd| crd.spec.names.plural) {
            eventually(&resource, || self.api.get(&format!("{}/{resource}", Self::API)).as_object().map(drop));
        }
        // The API server loads policies a moment after it has stored them.
        let spec = json!({"until": "2100-01-01T00:00:00Z", "reason": "probe", "createdBy": "somebody else"});
        let forged = json!({
            "apiVersion": "kubemaint.dev/v1alpha1",
            "kind": "MaintenanceOverride",
            "metadata": {"name": "x"},
            "spec": spec,
        });
        let path = format!("{}/namespaces/default/maintenanceoverrides?dryRun=All", Self::API);
        eventually("the admission policy", || {
            self.api.send("POST", &path, &forged).err().filter(|(_, text)| text.contains("createdBy"))
        });
        let outside = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": OUTSIDE_SERVICE},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        let path =
            format!("/api/v1/namespaces/maint-system/services/{OUTSIDE_SERVICE}?fieldManager=harness&force=true");
        self.api.must("PATCH", &path, &outside);
        self.sign_in("maint-system", "maint-webhook");
    }

    /// Starts one more replica, and waits until the API server reaches some replica.
    pub fn add_webhook(&self, flags: &str) {
        let webhook = Webhook::spawn(self, flags).await_ready();
        self.webhooks().push(webhook);
        self.await_reachable();
    }

    /// Waits until a replica answers, and can tell that it is the API server who asks.
    pub fn await_reachable(&self) {
        eventually("a probe to be answered and trusted", || self.probe().filter(|echo| echo.trusted));
    }

    pub fn probe(&self) -> Option<Echo> {
        let name = maint_core::probe::NAME;
        let probe = json!({
            "apiVersion": "kubemaint.dev/v1alpha1",
            "kind": "MaintenanceWindow",
            "metadata": {"name": name},
            "spec": {},
        });
        let path = format!("{}/maintenancewindows?dryRun=All", Self::API);
        Echo::from_message(&self.api.send("POST", &path, &probe).err()?.1)
    }

    /// The running replicas. Removing one kills it.
    pub fn webhooks(&self) -> MutexGuard<'_, Vec<Webhook>> {
        self.webhooks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The CAs that the API server trusts for the webhook.
    pub fn bundle(&self) -> String {
        let text = [
            &self.api.get(Self::API_SERVICE)["spec"],
            &self.api.get(Self::CONFIGURATION)["webhooks"][0]["clientConfig"],
        ]
        .into_iter()
        .find_map(|address| address.get("caBundle").cloned())
        .unwrap_or_default();
        String::from_utf8(BASE64_STANDARD.decode(text.as_str().expect("a caBundle")).expect("base64")).expect("PEM")
    }

    /// A connection straight to the first replica.
    pub fn wire(&self) -> Wire {
        let port = self.webhooks()[0].port;
        Wire::tls(port, &self.bundle()).expect("a connection to the webhook")
    }

    /// The same with the front proxy's certificate.
    pub fn wire_as_front_proxy(&self) -> Wire {
        let (port, identity) = (self.webhooks()[0].port, Identity::load(&self.folder.join("front-proxy")));
        Wire::tls_as(port, &self.bundle(), Some(&identity)).expect("a connection to the webhook")
    }

    pub fn window(&self, name: &str) -> Value {
        self.api.get(&format!("{}/maintenancewindows/{name}", Self::API))
    }

    /// Creates a window or replaces its spec, without waiting.
    pub fn store_window(&self, name: &str, spec: &Value) {
        let window = json!({
            "apiVersion": "kubemaint.dev/v1alpha1",
            "kind": "MaintenanceWindow",
            "metadata": {"name": name},
            "spec": spec,
        });
        self.api.must(
            "PATCH",
            &format!("{}/maintenancewindows/{name}?fieldManager=harness&force=true", Self::API),
            &window,
        );
    }

    /// Creates a window or replaces its spec, and waits until that is in force.
    pub fn set_window(&self, name: &str, spec: &Value) {
        self.store_window(name, spec);
        self.await_enforced(name);
    }

    pub fn await_enforced(&self, name: &str) {
        eventually(&format!("window {name} to be enforced"), || {
            let window = self.window(name);
            let enforced = window["status"]["conditions"]
                .as_array()?
                .iter()
                .any(|c| c["type"] == "Enforced" && c["status"] == "True");
            (enforced && window["status"]["observedGeneration"] == window["metadata"]["generation"]).then_some(())
        });
    }

    #[track_caller]
    pub fn await_state(&self, window: &str, state: &str) {
        eventually(&format!("window {window} to be {state}"), || {
            (self.window(window)["status"]["state"] == state).then_some(())
        });
    }

    /// Installs a CRD whose one version has this schema for `spec`, and any `status`.
    pub fn define(&self, name: &str, kind: &str, scope: &str, version: &str, spec: &Value) {
        let (plural, group) = name.split_once('.').expect("plural.group");
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let schema = json!({
            "type": "object",
            "properties": {"spec": if spec.is_null() { &open } else { spec }, "status": open},
        });
        let approval = json!({"api-approved.kubernetes.io": "unapproved, for tests"});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": approval},
            "spec": {"group": group, "scope": scope, "names": {"plural": plural, "kind": kind}, "versions": [
                {
                    "name": version,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                },
            ]},
        });
        let path =
            format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}?fieldManager=harness&force=true");
        self.api.must("PATCH", &path, &definition);
        eventually(name, || (self.shell.run(&format!("kubectl get {name}")).code == 0).then_some(()));
    }

    /// Installs another project's own CRDs, from `crds/NAME.yaml` in `MAINT_NEIGHBOURS`.
    pub fn define_neighbours(&self, name: &str) {
        let file = crate::neighbour(&format!("crds/{name}.yaml"));
        self.shell.run(&format!("kubectl create -f '{}'", file.display())).ok();
        // kubectl's wait fails at once on a CRD that has no conditions yet.
        eventually("the CRDs", || {
            (self.shell.run("kubectl wait crd --all --for condition=Established").code == 0).then_some(())
        });
    }
}
