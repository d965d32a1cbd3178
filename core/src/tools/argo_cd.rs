//! Argo CD: the start of a sync, and how an Application is woken.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{json::Object, resources::Target, review::Review};

/// How an Application's destination says "this cluster": by one of these servers, or by this name.
pub(crate) const OWN_SERVERS: [&str; 2] = ["https://kubernetes.default.svc", "https://kubernetes.default.svc/"];
pub(crate) const OWN_CLUSTER: &str = "in-cluster";

const REFRESH: &str = "argocd.argoproj.io/refresh";

/// The `spec.destination` of an Application.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Destination {
    server: String,
    name: String,
    namespace: String,
}

impl Destination {
    /// The namespace, if it is one of this cluster.
    pub fn local_namespace(self) -> Option<String> {
        let is_here = OWN_SERVERS.contains(&self.server.as_str()) || self.name == OWN_CLUSTER;
        Some(self.namespace).filter(|namespace| is_here && !namespace.is_empty())
    }
}

impl Target {
    pub fn is_argo_application(&self) -> bool {
        self.resource == "applications" && self.group == "argoproj.io"
    }
}

impl Review<'_> {
    /// Whether an Application gets an operation that is no dry run.
    pub(crate) fn starts_sync(&self) -> bool {
        let has_operation = |object: &Object| object.top.get("operation").is_some();
        let is_dry = |object: &Object| object.text_at(&["operation", "sync", "dryRun"]).as_deref() == Some("true");
        self.target.is_argo_application()
            && self.subresource.is_empty()
            && self.new.as_ref().is_some_and(|new| has_operation(new) && !is_dry(new))
            && !self.old.as_ref().is_some_and(has_operation)
    }

    pub(super) fn destination(&self) -> Option<String> {
        self.new.as_ref()?.top.get("spec")?.fields()?.get("destination")?.parse::<Destination>()?.local_namespace()
    }
}

/// The annotations that wake the Application `live`. A hard refresh that somebody has asked for stays one.
pub(super) fn waking(live: &Value) -> Value {
    json!({REFRESH: live["metadata"]["annotations"][REFRESH].as_str().unwrap_or("normal")})
}
