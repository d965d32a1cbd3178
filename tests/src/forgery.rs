//! Payloads as anybody who may create a Secret can write them by hand.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzEncoder};
use maint_core::{
    api::{MaintenanceRun, Target, signature::Key},
    change::Shape,
    release::Item,
    text::hex,
};
use ring::hmac;
use serde_json::{Value, json};

/// The item that says that `old` becomes `new`. Both are whole objects.
pub fn item(old: &Value, new: &Value) -> Value {
    let mut manifest = crate::merged(new.clone(), &json!({"status": null}));
    manifest["metadata"] = json!({"name": new["metadata"]["name"], "labels": new["metadata"]["labels"]});
    json!(Item::existing(target(old), &manifest, old, new, &Shape::default()))
}

/// The item that creates `object`, which names its namespace.
pub fn created(object: &Value) -> Value {
    json!(Item::created(target(object), object))
}

fn target(object: &Value) -> Target {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
    Target {
        group: group.into(),
        version: version.into(),
        resource: kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" },
        kind,
        namespace: Some(text(&object["metadata"]["namespace"])),
        name: text(&object["metadata"]["name"]),
        ..Target::default()
    }
}

/// The Secret that holds the release `name`.
pub fn payload(name: &str, items: &[Value]) -> Value {
    let json = json!({"name": name, "salt": "", "items": items}).to_string();
    let mut packed = Vec::new();
    GzEncoder::new(json.as_bytes(), Compression::default()).read_to_end(&mut packed).expect("gzip");
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": format!("maint-release-{name}"), "labels": {"kubemaint.dev/release": name}},
        "type": "kubemaint.dev/release",
        "data": {"release.json.gz": BASE64_STANDARD.encode(packed)},
    })
}

/// A ConfigMap whose JSON has this many small maps beside its data.
pub fn dense(namespace: &str, name: &str, maps: usize) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    let mut item = created(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let rest = &item["manifest"].as_str().expect("a manifest")[1..];
    item["manifest"] = format!(r#"{{"x":[{}0],{rest}"#, r#"{"":0},"#.repeat(maps)).into();
    item
}

struct SealKey(hmac::Key);

impl Key for SealKey {
    fn digest(&self, text: &str) -> String {
        hex(hmac::sign(&self.0, text.as_bytes()).as_ref())
    }

    fn verifies(&self, text: &str, digest: &str) -> bool {
        self.digest(text) == digest
    }
}

/// `run` with its status signed, as a controller would have left it. That takes the installation's key.
pub fn with_signed_status(cluster: &crate::Cluster, run: Value) -> Value {
    let secret = cluster.api.get("/api/v1/namespaces/maint-system/secrets/maint-webhook-seal");
    let key = BASE64_STANDARD.decode(secret["data"]["key"].as_str().expect("a key")).expect("base64");
    let mut run: MaintenanceRun = serde_json::from_value(run).expect("a run");
    run.status = Some(run.signed_status(run.progress().clone(), &SealKey(hmac::Key::new(hmac::HMAC_SHA256, &key))));
    json!(run)
}
