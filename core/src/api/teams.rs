//! `NamespacedMaintenanceWindow`. In memory it is a `MaintenanceWindow` that has a namespace, so both kinds share all
//! other code.

use std::borrow::Cow;

use k8s_openapi::{
    NamespaceResourceScope, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{CustomResourceExt, Resource};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{MaintenanceWindow, WindowSpec};

/// The presets that a namespace's own window may have: those for namespaced kinds, without evictions.
pub const TEAM_PRESETS: [&str; 9] =
    ["workloads", "dns", "helm", "argo-cd", "flux", "argo-rollouts", "cluster-api", "cloudnative-pg", "kubectl-apply"];

/// The most windows that one namespace may have of its own.
pub const MAX_TEAM_WINDOWS: usize = 10;

/// A field that a namespace's own window may not set.
pub struct ClusterOnly {
    pub field: &'static str,
    pub why: &'static str,
    pub is_set: fn(&WindowSpec) -> bool,
    /// The twin of `is_set`, in CEL.
    rule: &'static str,
}

pub const CLUSTER_ONLY: [ClusterOnly; 5] = [
    ClusterOnly {
        field: "spec.match.namespaces",
        why: "a namespaced window guards its own namespace only, and cannot name any",
        is_set: |spec| !spec.matches.namespaces.is_empty(),
        rule: "size(self.?match.?namespaces.orValue([])) > 0",
    },
    ClusterOnly {
        field: "spec.match.namespaceSelector",
        why: "a namespaced window guards its own namespace only, and cannot select any",
        is_set: |spec| {
            let selector = &spec.matches.namespace_selector;
            selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count() > 0
        },
        rule: "size(self.?match.?namespaceSelector.?matchLabels.orValue({})) > 0 \
               || size(self.?match.?namespaceSelector.?matchExpressions.orValue([])) > 0",
    },
    ClusterOnly {
        field: "spec.match.resources",
        why: "a namespaced window cannot have rules of its own; use presets",
        is_set: |spec| !spec.matches.resources.is_empty(),
        rule: "size(self.?match.?resources.orValue([])) > 0",
    },
    ClusterOnly {
        field: "spec.queue.gates",
        why: "a namespaced window cannot have gates, since the controller would call their addresses",
        is_set: |spec| !spec.queue.gates.is_empty(),
        rule: "size(self.?queue.?gates.orValue([])) > 0",
    },
    ClusterOnly {
        field: "spec.notify",
        why: "a namespaced window cannot have receivers, whose Secrets belong to the cluster",
        is_set: |spec| !spec.notify.is_empty(),
        rule: "size(self.?notify.orValue([])) > 0",
    },
];

/// What is said of any other preset.
pub fn team_presets_rule() -> String {
    let names = TEAM_PRESETS.join(", ");
    format!("a namespaced window cannot guard cluster-scoped kinds or evictions; its presets are {names}")
}

/// The namespace and the name in `shop/nightly` or `nightly`.
pub fn split_window_key(key: &str) -> (Option<&str>, &str) {
    key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace), name))
}

impl MaintenanceWindow {
    /// The window that `key` names: a namespace's own if that is `NAMESPACE/NAME`.
    pub fn with_key(key: &str, spec: WindowSpec) -> Self {
        let (namespace, name) = split_window_key(key);
        let mut window = Self::new(name, spec);
        window.metadata.namespace = namespace.map(str::to_owned);
        window
    }

    /// What the window is called everywhere: `NAME`, or `NAMESPACE/NAME` for a namespace's own.
    pub fn key(&self) -> String {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        self.metadata.namespace.as_ref().map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"))
    }

    /// The window as an object of its true kind.
    pub fn manifest(&self) -> Manifest<'_> {
        let kind = if self.metadata.namespace.is_some() { KIND.into() } else { Self::kind(&()) };
        let Self { metadata, spec, status } = self;
        Manifest { api_version: Self::api_version(&()), kind, metadata, spec, status: status.as_ref() }
    }

    /// The path of the collection that has the windows of `namespace`, or else those of the cluster.
    pub fn collection(namespace: Option<&str>) -> String {
        match namespace {
            Some(_) => NamespacedMaintenanceWindow::url_path(&(), namespace),
            None => Self::url_path(&(), None),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest<'a> {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
    metadata: &'a ObjectMeta,
    spec: &'a WindowSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a super::WindowStatus>,
}

const KIND: &str = "NamespacedMaintenanceWindow";
const PLURAL: &str = "namespacedmaintenancewindows";

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct NamespacedMaintenanceWindow(pub MaintenanceWindow);

impl Serialize for NamespacedMaintenanceWindow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.manifest().serialize(serializer)
    }
}

impl Resource for NamespacedMaintenanceWindow {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        KIND.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        MaintenanceWindow::group(&())
    }

    fn version(_: &()) -> Cow<'_, str> {
        MaintenanceWindow::version(&())
    }

    fn plural(_: &()) -> Cow<'_, str> {
        PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}

impl NamespacedMaintenanceWindow {
    /// That of `MaintenanceWindow` with further rules. The fields that they forbid stay in the schema, so that the API
    /// server refuses them with a reason and does not drop them in silence.
    pub fn crd() -> CustomResourceDefinition {
        let mut crd = json!(MaintenanceWindow::crd());
        crd["metadata"]["name"] = json!(format!("{PLURAL}.{}", Self::group(&())));
        crd["spec"]["scope"] = json!("Namespaced");
        crd["spec"]["names"] = json!({
            "kind": KIND,
            "plural": PLURAL,
            "singular": KIND.to_lowercase(),
            "shortNames": ["nmw"],
            "categories": ["maint"],
        });
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["title"] = json!(KIND);
        schema["description"] = json!(
            "A NamespacedMaintenanceWindow is a window that guards its own namespace only, and can only add to what \
             the cluster's windows hold."
        );
        let spec = &mut schema["properties"]["spec"];
        let presets = &mut spec["properties"]["match"]["properties"]["presets"];
        presets["maxItems"] = json!(20);
        presets["items"]["maxLength"] = json!(63);
        let rule = format!("self.all(name, name.trim().lowerAscii() in {})", json!(TEAM_PRESETS));
        presets["x-kubernetes-validations"] = json!([{"rule": rule, "message": team_presets_rule()}]);
        let forbid = |ClusterOnly { field, why, rule, .. }: &ClusterOnly| {
            let message = format!("{field}: {why}");
            json!({"rule": format!("!({rule})"), "message": message})
        };
        if let Value::Array(rules) = &mut spec["x-kubernetes-validations"] {
            rules.extend(CLUSTER_ONLY.iter().map(forbid));
        }
        serde_json::from_value(crd).expect("the changes keep it a CRD")
    }
}
