//! The shipped manifests, compiled in.

use std::collections::BTreeMap;

use kube::{
    api::{ApiResource, GroupVersionKind},
    core::GroupVersion,
};
use maint_core::{api::Author, names::RUN_EXTRA};
use serde_json::{Value, json};

use crate::manifest;

/// In the order in which they can be applied.
const BASE: [&str; 7] = [
    include_str!("../../manifests/base/namespace.yaml"),
    include_str!("../../manifests/base/crds.yaml"),
    include_str!("../../manifests/base/policy.yaml"),
    include_str!("../../manifests/base/rbac.yaml"),
    include_str!("../../manifests/base/roles.yaml"),
    include_str!("../../manifests/base/webhook.yaml"),
    include_str!("../../manifests/base/deployment.yaml"),
];
const IMPERSONATION: &str = include_str!("../../manifests/impersonation.yaml");
const NETWORK_POLICY: &str = include_str!("../../manifests/options/network-policy/network-policy.yaml");
/// The name of the roles that let the controller impersonate, and of their bindings.
pub const IMPERSONATION_ROLE: &str = "maint-webhook-impersonate";
/// On the pods, so that they start anew when it changes.
const REPLAY_AS: &str = "kubemaint.dev/replay-as";
/// On the Deployment, for the next upgrade.
const API_SERVER_RANGES: &str = "kubemaint.dev/network-policy";
const CLIENT_CA: &str = "/etc/maint/client-ca";
const CONTAINER: &str = "/spec/template/spec/containers/0";
const DENY_ONLY: &str = "--deny-only";

/// One object of the installation.
#[derive(Clone, Debug)]
pub struct Part(pub Value);

/// What can be chosen about the webhook's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub image: String,
    pub arguments: Vec<String>,
    pub host_network: bool,
    /// If not empty, the only users whom the controller may act as.
    pub replay_as: Vec<String>,
    /// If not empty, a NetworkPolicy lets only these ranges reach admission.
    pub api_server_ranges: Vec<String>,
    /// The ConfigMap with the CAs of the callers' certificates.
    client_ca: Option<String>,
}

/// One of the container's ports, in the order in which it lists them.
#[derive(Clone, Copy)]
pub enum Port {
    Admission,
    Admin,
}

impl Port {
    fn flag(self) -> &'static str {
        match self {
            Self::Admission => "--listen=",
            Self::Admin => "--admin-listen=",
        }
    }

    fn default_number(self) -> u16 {
        match self {
            Self::Admission => 8443,
            Self::Admin => 8080,
        }
    }
}

fn read(text: &str) -> Vec<Part> {
    manifest::parse(text).expect("the shipped manifests are YAML").into_iter().map(Part).collect()
}

/// What every installation has.
pub fn base() -> Vec<Part> {
    BASE.into_iter().flat_map(read).collect()
}

/// The right to impersonate anybody, or else only the users and service accounts in `named`.
fn impersonation(named: &[String]) -> Vec<Part> {
    let mut parts = read(IMPERSONATION);
    if named.is_empty() {
        return parts;
    }
    let (mut users, mut accounts) = (Vec::new(), BTreeMap::<String, Vec<String>>::new());
    for username in named {
        match (Author { username: username.clone(), ..Author::default() }).service_account() {
            Some((namespace, name)) => accounts.entry(namespace).or_default().push(name),
            None => users.push(username.clone()),
        }
    }
    let only = |resource: &str, names: &[String]| json!({"apiGroups": [""], "resources": [resource], "resourceNames": names, "verbs": ["impersonate"]});
    let run_mark = json!({"apiGroups": ["authentication.k8s.io"], "resources": [format!("userextras/{RUN_EXTRA}")], "verbs": ["impersonate"]});
    // A rule with no names would be for everybody.
    parts[0].0["rules"] = [run_mark].into_iter().chain((!users.is_empty()).then(|| only("users", &users))).collect();
    for (namespace, names) in accounts {
        let [mut role, mut binding] = [0, 1].map(|at| parts[at].0.clone());
        (role["kind"], role["rules"]) = (json!("Role"), json!([only("serviceaccounts", &names)]));
        (binding["kind"], binding["roleRef"]["kind"]) = (json!("RoleBinding"), json!("Role"));
        parts.extend([role, binding].map(|mut part| {
            part["metadata"]["namespace"] = json!(namespace);
            Part(part)
        }));
    }
    parts
}

fn network_policy(options: &Options) -> Vec<Part> {
    let mut parts = read(NETWORK_POLICY);
    let ingress = &mut parts[0].0["spec"]["ingress"];
    ingress[0]["from"] = options.api_server_ranges.iter().map(|cidr| json!({"ipBlock": {"cidr": cidr}})).collect();
    for port in [Port::Admission, Port::Admin] {
        ingress[port as usize]["ports"][0]["port"] = json!(options.port(port));
    }
    parts
}

/// What an installation with these options may have besides [`base`]. Its rights to impersonate are always among them.
pub fn extras(options: &Options) -> Vec<Part> {
    let policy = (!options.api_server_ranges.is_empty()).then(|| network_policy(options));
    impersonation(&options.replay_as).into_iter().chain(policy.into_iter().flatten()).collect()
}

/// The whole installation, with the Deployment last, so that its pods find their rights in place.
pub fn parts(options: &Options) -> Vec<Part> {
    let mut parts = base();
    parts.extend(
        extras(options).into_iter().filter(|part| part.name() != IMPERSONATION_ROLE || !options.is_deny_only()),
    );
    parts.sort_by_key(|part| part.kind() == "Deployment");
    for container in parts.iter_mut().filter_map(|part| part.0.pointer_mut(CONTAINER)) {
        container["image"] = json!(options.image);
        if !options.arguments.is_empty() {
            container["args"] = json!(options.arguments);
        }
        for port in [Port::Admission, Port::Admin] {
            container["ports"][port as usize]["containerPort"] = json!(options.port(port));
        }
    }
    for Part(deployment) in parts.iter_mut().filter(|part| part.kind() == "Deployment") {
        if !options.api_server_ranges.is_empty() {
            deployment["metadata"]["annotations"][API_SERVER_RANGES] =
                json!(options.api_server_ranges).to_string().into();
        }
        let template = &mut deployment["spec"]["template"];
        if !options.replay_as.is_empty() {
            template["metadata"]["annotations"][REPLAY_AS] = json!(options.replay_as).to_string().into();
        }
        if let Some(name) = &options.client_ca {
            template["spec"]["volumes"] = json!([{"name": "client-ca", "configMap": {"name": name}}]);
            template["spec"]["containers"][0]["volumeMounts"] =
                json!([{"name": "client-ca", "mountPath": CLIENT_CA, "readOnly": true}]);
        }
    }
    if options.host_network {
        parts.iter_mut().for_each(use_host_network);
    }
    parts
}

/// The same as the component `host-network`.
fn use_host_network(part: &mut Part) {
    match part.kind() {
        "Namespace" => part.0["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = json!("privileged"),
        "Deployment" => {
            let spec = &mut part.0["spec"];
            spec["template"]["spec"]["hostNetwork"] = json!(true);
            spec["template"]["spec"]["dnsPolicy"] = json!("ClusterFirstWithHostNet");
            spec["strategy"]["rollingUpdate"] = json!({"maxUnavailable": 1, "maxSurge": 0});
        }
        _ => {}
    }
}

impl Options {
    pub fn shipped() -> Self {
        base().iter().find_map(|part| Self::of(&part.0)).expect("the shipped manifests have a Deployment")
    }

    pub fn of(deployment: &Value) -> Option<Self> {
        let container = deployment.pointer(CONTAINER)?;
        let arguments = serde_json::from_value(container["args"].clone()).unwrap_or_default();
        let template = &deployment["spec"]["template"];
        let listed =
            |object: &Value, key: &str| serde_json::from_str(object["metadata"]["annotations"][key].as_str()?).ok();
        let mut volumes = template["spec"]["volumes"].as_array().into_iter().flatten();
        let client_ca = volumes
            .find(|volume| volume["name"] == "client-ca")
            .and_then(|volume| volume["configMap"]["name"].as_str());
        Some(Self {
            image: container["image"].as_str()?.to_owned(),
            arguments,
            host_network: template["spec"]["hostNetwork"] == true,
            replay_as: listed(template, REPLAY_AS).unwrap_or_default(),
            api_server_ranges: listed(deployment, API_SERVER_RANGES).unwrap_or_default(),
            client_ca: client_ca.map(str::to_owned),
        })
    }

    pub fn port(&self, port: Port) -> u16 {
        let address = self.arguments.iter().find_map(|argument| argument.strip_prefix(port.flag()));
        address.and_then(|address| address.rsplit(':').next()?.parse().ok()).unwrap_or(port.default_number())
    }

    pub fn set_port(&mut self, port: Port, number: u16) {
        self.set(port.flag(), (number != port.default_number()).then(|| format!("[::]:{number}")));
    }

    /// `flag` ends in `=`. With no value, the webhook has its default.
    pub fn set(&mut self, flag: &str, values: impl IntoIterator<Item = String>) {
        self.arguments.retain(|argument| !argument.starts_with(flag));
        self.arguments.extend(values.into_iter().map(|value| format!("{flag}{value}")));
    }

    pub fn has_client_ca(&self) -> bool {
        self.client_ca.is_some()
    }

    pub fn set_client_ca(&mut self, config_map: Option<String>) {
        self.set("--client-ca=", config_map.iter().map(|_| format!("{CLIENT_CA}/ca.crt")));
        if config_map.is_none() {
            self.set("--client-name=", None);
        }
        self.client_ca = config_map;
    }

    pub fn is_deny_only(&self) -> bool {
        self.arguments.iter().any(|argument| argument == DENY_ONLY)
    }

    pub fn set_deny_only(&mut self, deny_only: bool) {
        if deny_only != self.is_deny_only() {
            self.arguments.retain(|argument| argument != DENY_ONLY);
            self.arguments.extend(deny_only.then(|| DENY_ONLY.to_owned()));
        }
    }

    /// Whether the image is anything but the shipped one of this or another release.
    pub fn has_custom_image(&self) -> bool {
        let is_release = |tag: &str| tag.split('.').count() == 3 && tag.chars().all(|c| c.is_ascii_digit() || c == '.');
        let shipped = Self::shipped().image;
        let both = self.image.rsplit_once(':').zip(shipped.rsplit_once(':'));
        !both.is_some_and(|((repository, tag), (ours, _))| repository == ours && is_release(tag))
    }
}

impl Part {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self(json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}}))
    }

    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.0["metadata"]["namespace"].as_str()
    }

    pub fn resource(&self) -> ApiResource {
        let api_version = self.0["apiVersion"].as_str().unwrap_or_default();
        let GroupVersion { group, version } = api_version.parse().unwrap_or_else(|_| GroupVersion::gv("", api_version));
        ApiResource::from_gvk(&GroupVersionKind::gvk(&group, &version, self.kind()))
    }

    pub fn is_same_object(&self, other: &Self) -> bool {
        (self.kind(), self.namespace(), self.name()) == (other.kind(), other.namespace(), other.name())
    }

    /// `deployment/maint-webhook`.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind().to_lowercase(), self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_shipped_repository_with_a_release_tag_is_not_custom() {
        let is_custom = |image: &str| Options { image: image.into(), ..Options::shipped() }.has_custom_image();
        let shipped = Options::shipped().image;
        let repository = shipped.rsplit_once(':').unwrap().0;
        assert!(!is_custom(&shipped) && !is_custom(&format!("{repository}:0.0.1")));
        assert!(is_custom(&format!("{repository}:dev")) && is_custom(&format!("registry.example.com/{shipped}")));
    }

    #[test]
    fn the_shipped_image_has_the_version_of_the_plugin() {
        assert!(Options::shipped().image.ends_with(concat!(":", env!("CARGO_PKG_VERSION"))));
    }
}
