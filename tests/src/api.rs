//! Plain requests to the API server, for set-up and for polling, where starting kubectl each time would be slow.

use std::{path::Path, sync::LazyLock};

use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
});

#[derive(Clone)]
pub struct Api(pub(crate) kube::Client);

/// A status code, 0 if there was no answer, and the message.
pub type Failure = (u16, String);

impl Api {
    pub fn new(kubeconfig: &Path) -> Self {
        let file = Kubeconfig::read_from(kubeconfig).expect("a kubeconfig");
        RUNTIME.block_on(async {
            let mut config =
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.expect("a kubeconfig");
            config.default_retry = false;
            Self(config.try_into().expect("a client"))
        })
    }

    /// A PATCH is a JSON merge patch, unless its path asks for `force` or its body has the form of another sort.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Failure> {
        let media = match method {
            "PATCH" if path.contains("force=") => "application/apply-patch+yaml",
            "PATCH" if body.is_array() => "application/json-patch+json",
            "PATCH" if body.to_string().contains("\"$setElementOrder/") => "application/strategic-merge-patch+json",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("content-type", media).body(bytes);
        match RUNTIME.block_on(self.0.request_text(request.expect("a request"))) {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) => Err((status.code, status.message)),
            Err(error) => Err((0, error.to_string())),
        }
    }

    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.send(method, path, body) {
            Ok(answer) => answer,
            Err(failure) => panic!("{method} {path}: {failure:?}"),
        }
    }

    /// The text of a denial.
    #[track_caller]
    pub fn denial(&self, method: &str, path: &str, body: &Value) -> String {
        let (code, message) = self.send(method, path, body).expect_err("a denial");
        assert_eq!(code, 403, "{message}");
        message
    }

    /// The object, or null if it cannot be had.
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null).unwrap_or_default()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        self.must("GET", path, &Value::Null)["items"].as_array().cloned().unwrap_or_default()
    }
}
