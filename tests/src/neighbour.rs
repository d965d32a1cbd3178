//! Somebody else's mutating webhook, over the updates in one namespace.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use axum::{Router, body::Bytes, extract::DefaultBodyLimit, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::StatusCode;
use serde_json::{Value, json};

use crate::{Api, Server, Team, eventually};

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

pub enum Reply {
    Allow,
    /// As soon as this is true.
    AllowOnce(Arc<AtomicBool>),
    /// A JSON patch.
    Mutate(Value),
    Deny,
    /// With a 500.
    Fail,
    /// Until the API server gives up.
    Stall,
}

/// It is unregistered when it is dropped.
pub struct Neighbour {
    api: Api,
    name: String,
    _server: Server,
}

impl Neighbour {
    /// `reply` gets each request, and has `seconds` for it. This returns once the API server calls the webhook.
    pub fn start(team: &Team, seconds: u32, reply: impl Fn(&Value) -> Reply + Send + Sync + 'static) -> Self {
        let (reply, is_called) = (Arc::new(reply), Arc::new(AtomicBool::new(false)));
        let called = is_called.clone();
        let answer = async move |body: Bytes| {
            let mut review: Value = serde_json::from_slice(&body).expect("a review");
            let request = review["request"].take();
            let mut response = json!({"uid": request["uid"], "allowed": true});
            called.store(true, Ordering::Relaxed);
            match if request["kind"]["kind"] == "ConfigMap" { Reply::Allow } else { reply(&request) } {
                Reply::Allow => {}
                Reply::AllowOnce(is_time) => {
                    while !is_time.load(Ordering::Relaxed) {
                        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                    }
                }
                Reply::Mutate(patch) => {
                    response["patchType"] = "JSONPatch".into();
                    response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
                }
                Reply::Deny => response["allowed"] = false.into(),
                Reply::Fail => return Err(StatusCode::INTERNAL_SERVER_ERROR),
                Reply::Stall => std::future::pending().await,
            }
            review["response"] = response;
            Ok(([("content-type", "application/json")], review.to_string()))
        };
        let (api, folder) = (team.cluster.api.clone(), &team.cluster.folder);
        let server = Server::tls(Router::new().route("/", post(answer)).layer(DefaultBodyLimit::disable()), folder);
        let bundle = BASE64_STANDARD.encode(std::fs::read(folder.join("server.crt")).expect("a certificate"));
        let rule = |operation, resources: &[&str]| json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": resources});
        let webhook = json!({
            "name": "neighbour.example.com",
            "clientConfig": {"url": server.url, "caBundle": bundle},
            "rules": [rule("UPDATE", &["deployments", "widgets"]), rule("CREATE", &["configmaps"])],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": seconds,
        });
        api.must("POST", CONFIGURATIONS, &json!({"metadata": {"name": team.name}, "webhooks": [webhook]}));
        eventually("the neighbour to be called", || {
            api.must("POST", &team.path("/api/v1", "configmaps?dryRun=All"), &json!({"metadata": {"name": "probe"}}));
            is_called.load(Ordering::Relaxed).then_some(())
        });
        Self { api, name: team.name.clone(), _server: server }
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        drop(self.api.send("DELETE", &format!("{CONFIGURATIONS}/{}", self.name), &Value::Null));
    }
}
