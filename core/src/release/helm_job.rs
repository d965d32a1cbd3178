//! The objects with which Helm itself upgrades at the opening: a Secret with the chart and the values, and a Job.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{
    api::HelmUpgrade,
    release::{HOOK_ANNOTATION, secrets::lines_to_hide},
    text::{printable, shorten},
};
/// What the API server lets a Secret hold.
const MOST_BYTES: usize = 1 << 20;
const MOUNT: &str = "/upgrade";
const USER: u32 = 65532;
/// Anybody who may read pods sees what Helm prints, which may quote a value.
const SCRIPT: &str = include_str!("helm_job.sh");

/// A `helm upgrade` with everything that it names read in.
#[derive(Default)]
pub struct HelmJob {
    pub release: String,
    /// Packaged.
    pub chart: Vec<u8>,
    /// The contents of each `--values`, in order.
    pub files: Vec<Vec<u8>>,
    /// Each `--set=…` or the like, whole.
    pub settings: Vec<String>,
    /// Arguments that hold no value.
    pub switches: Vec<String>,
}

impl HelmJob {
    fn name(&self) -> String {
        format!("helm-{}", self.release)
    }

    /// The files that the arguments name, by their names.
    pub fn contents(&self) -> impl Iterator<Item = (String, &[u8])> {
        let values = self.files.iter().enumerate().map(|(at, bytes)| (format!("values-{at}.yaml"), bytes.as_slice()));
        [("chart.tgz".to_owned(), self.chart.as_slice())].into_iter().chain(values)
    }

    /// Helm's arguments other than the settings, with [`Self::contents`] in `folder`.
    pub fn arguments(&self, folder: &str) -> Vec<String> {
        let mut paths = self.contents().map(|(name, _)| format!("{folder}/{name}"));
        let lead = ["upgrade".to_owned(), self.release.clone()].into_iter().chain(paths.next());
        lead.chain(paths.map(|path| format!("--values={path}"))).chain(self.switches.clone()).collect()
    }

    /// Each text among the values, also as a chart would put it into a Secret. One is on each line.
    fn texts(&self) -> String {
        let mut texts = Vec::new();
        for values in self.files.iter().filter_map(|bytes| serde_saphyr::from_slice::<Value>(bytes).ok()) {
            collect_texts(&values, &mut texts);
        }
        let pairs =
            self.settings.iter().flat_map(|setting| setting.split_once('=')).flat_map(|(_, list)| list.split(','));
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        texts.extend(values.filter(|value| !["true", "false", "null"].contains(value)).map(str::to_owned));
        let encoded = json!(texts.iter().map(|text| ByteString(text.clone().into())).collect::<Vec<_>>());
        lines_to_hide([&json!(texts), &encoded]).into_iter().map(|line| line + "\n").collect()
    }

    /// Its key `texts` has what the Job and [`hide_values`](super::secrets::hide_values) keep out of Helm's errors.
    pub fn secret(&self) -> Result<Value, String> {
        let mut plain: BTreeMap<String, String> =
            self.settings.iter().enumerate().map(|(at, it)| (setting_key(at), it.clone())).collect();
        plain.insert("texts".into(), self.texts());
        let data: BTreeMap<String, ByteString> =
            self.contents().map(|(name, bytes)| (name, ByteString(bytes.to_vec()))).collect();
        let size = data.values().map(|bytes| bytes.0.len()).chain(plain.values().map(String::len)).sum::<usize>();
        if size > MOST_BYTES {
            return Err(format!("the chart and its values take {} KiB, and a Secret holds 1,024", size.div_ceil(1024)));
        }
        let annotations = json!({HOOK_ANNOTATION: "before", "helm.sh/hook-weight": "-1", "helm.sh/hook-delete-policy": "hook-succeeded,hook-failed"});
        let metadata = json!({"name": format!("maint-{}", self.name()), "annotations": annotations});
        Ok(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data, "stringData": plain}))
    }

    /// `limit` is the time that the run gives its hook, in which Helm may have to upgrade and to roll back.
    pub fn job(&self, image: &str, account: &str, limit: TimeDelta) -> Value {
        let secret = format!("maint-{}", self.name());
        let keys = || (0..self.settings.len()).map(setting_key);
        let mut args = self.arguments(MOUNT);
        args.extend(keys().map(|key| format!("$({key})")));
        args.extend(["--atomic".to_owned(), format!("--timeout={}s", (limit.num_seconds() * 2 / 5).max(1))]);
        let from_secret =
            |key: String| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
        let env: Vec<Value> = keys().map(from_secret).chain([json!({"name": "HOME", "value": "/tmp"})]).collect();
        let container = json!({
            "name": "helm", "image": image, "command": ["sh", "-c", SCRIPT, "helm"], "args": args, "env": env,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
            "volumeMounts": [{"name": "upgrade", "mountPath": MOUNT}, {"name": "tmp", "mountPath": "/tmp"}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        });
        let pod = json!({
            "serviceAccountName": account, "restartPolicy": "Never", "containers": [container],
            "securityContext": {"runAsNonRoot": true, "runAsUser": USER, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": "upgrade", "secret": {"secretName": secret}}, {"name": "tmp", "emptyDir": {}}],
        });
        let metadata = json!({"name": self.name(), "annotations": {HOOK_ANNOTATION: "before"}});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"backoffLimit": 0, "template": {"spec": pod}}})
    }
}

fn setting_key(at: usize) -> String {
    format!("SETTING_{at}")
}

fn collect_texts(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|value| collect_texts(value, found)),
        Value::Array(items) => items.iter().for_each(|value| collect_texts(value, found)),
        Value::String(text) => found.push(text.clone()),
        _ => {}
    }
}

/// What changes between two of a chart's renderings, such as `deployment/web configured`.
pub fn changed_objects(old: &[Value], new: &[Value]) -> Vec<String> {
    fn by_name(objects: &[Value]) -> BTreeMap<String, &Value> {
        let name = |object: &Value| {
            let [kind, name, namespace] =
                [&object["kind"], &object["metadata"]["name"], &object["metadata"]["namespace"]].map(Value::as_str);
            let place = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
            shorten(
                &printable(&format!("{}/{}{place}", kind.unwrap_or_default().to_lowercase(), name.unwrap_or_default())),
                90,
            )
        };
        objects.iter().map(|object| (name(object), object)).collect()
    }
    let (old, new) = (by_name(old), by_name(new));
    let change = |name: &String| match (old.get(name), new.get(name)) {
        (None, _) => Some(format!("{name} created")),
        (_, None) => Some(format!("{name} deleted")),
        (old, new) => (old != new).then(|| format!("{name} configured")),
    };
    let mut all: Vec<String> =
        old.keys().chain(new.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect();
    if all.len() > HelmUpgrade::MOST_OBJECTS {
        let more = all.split_off(HelmUpgrade::MOST_OBJECTS).len();
        all.push(format!("and {more} more"));
    }
    all
}
