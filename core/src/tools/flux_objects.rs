//! What a Kustomization or a HelmRelease says, and how it is woken.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    gitops::{Deployed, GitOps, NOTHING_LEFT, WakeAnswer, failure, refusal, text},
    integration::ToolProgress,
};
use crate::{api::Target, time::Time};

/// The controller's account and its field manager.
pub(crate) const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
pub(super) const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";
const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";

/// One of Flux's controllers, and its kind. It labels what it applies with `GROUP/name` and `GROUP/namespace`.
pub(super) struct FluxController {
    pub name: &'static str,
    pub group: &'static str,
    version: &'static str,
    kind: &'static str,
    resource: &'static str,
}

pub(super) const KUSTOMIZE: FluxController = FluxController {
    name: KUSTOMIZE_CONTROLLER,
    group: KUSTOMIZE_GROUP,
    version: "v1",
    kind: "Kustomization",
    resource: "kustomizations",
};
pub(super) const HELM: FluxController = FluxController {
    name: "helm-controller",
    group: "helm.toolkit.fluxcd.io",
    version: "v2",
    kind: "HelmRelease",
    resource: "helmreleases",
};

impl FluxController {
    pub fn object(&self, namespace: &str, name: &str) -> Target {
        Target { version: self.version.into(), ..Target::named(self.group, self.kind, self.resource, namespace, name) }
    }
}

impl Target {
    pub(crate) fn is_kustomization(&self) -> bool {
        self.resource == KUSTOMIZE.resource && self.group == KUSTOMIZE.group
    }
}

pub(super) struct FluxObjects;

impl GitOps for FluxObjects {
    fn wake_patch(&self, live: &Value, now: Time) -> Value {
        let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
        let is_stalled = conditions.any(|condition| condition["type"] == "Stalled" && condition["status"] == "True");
        let mut annotations = json!({REQUESTED_AT: now});
        if is_stalled && live["kind"] == HELM.kind {
            annotations[RESET_AT] = json!(now);
        }
        // helm-controller takes a change of these for applied even when its upgrade was denied.
        if live["kind"] == HELM.kind
            && ["postRenderers", "commonMetadata"].iter().any(|key| !live["spec"][key].is_null())
        {
            annotations[FORCE_AT] = json!(now);
        }
        json!({"metadata": {"annotations": annotations}})
    }

    fn answer(&self, live: &Value) -> WakeAnswer {
        let (metadata, ready) = (&live["metadata"], ready(&live["status"]["conditions"]));
        let is_handled = live["status"]["lastHandledReconcileAt"] == metadata["annotations"][REQUESTED_AT];
        match text(&ready["status"]) {
            _ if live["spec"]["suspend"] == true => WakeAnswer::Idle("it is suspended"),
            _ if !is_handled || !metadata["deletionTimestamp"].is_null() => WakeAnswer::Pending,
            "True" => WakeAnswer::Idle(NOTHING_LEFT),
            "False" if ready["reason"] == "DependencyNotReady" => WakeAnswer::Later(text(&ready["message"]).to_owned()),
            "False" => refusal(text(&ready["message"])),
            _ => WakeAnswer::Pending,
        }
    }

    fn progress(&self, live: &Value, _: Option<&str>, commit: &str) -> ToolProgress {
        let ready = ready(&live["status"]["conditions"]);
        let has_moved_on =
            live["kind"] == KUSTOMIZE.kind && !commit.is_empty() && self.commit(live).is_some_and(|it| it != commit);
        match text(&ready["status"]) {
            _ if !live["metadata"]["deletionTimestamp"].is_null() => ToolProgress::Underway,
            _ if has_moved_on && live["status"]["lastAppliedRevision"] == commit => ToolProgress::Complete,
            "True" => ToolProgress::Complete,
            "False" if has_moved_on => ToolProgress::Overtaken,
            "False" => failure(ready["message"].as_str().unwrap_or("it is not Ready")),
            _ => ToolProgress::Underway,
        }
    }

    fn commit(&self, live: &Value) -> Option<String> {
        live["status"]["lastAttemptedRevision"].as_str().map(str::to_owned)
    }

    /// An entry's id is `NAMESPACE_NAME_GROUP_KIND`.
    fn contents(&self, live: &Value) -> Vec<Deployed> {
        let entries = live["status"]["inventory"]["entries"].as_array().into_iter().flatten();
        let read = |entry: &Value| {
            let (namespace, rest) = text(&entry["id"]).split_once('_')?;
            let mut parts = rest.rsplit('_').map(str::to_owned);
            Some(Deployed { kind: parts.next()?, group: parts.next()?, namespace: namespace.to_owned() })
        };
        entries.filter_map(read).collect()
    }

    fn destinations(&self, live: &Value) -> Vec<String> {
        let home = text(&live["metadata"]["namespace"]);
        let stated = |key: &str| live["spec"][key].as_str().or((live["kind"] == HELM.kind).then_some(home));
        let mut all: BTreeSet<String> = self.contents(live).into_iter().map(|one| one.namespace).collect();
        all.extend(["targetNamespace", "storageNamespace"].into_iter().filter_map(stated).map(str::to_owned));
        all.remove("");
        if all.is_empty() { vec![home.to_owned()] } else { all.into_iter().collect() }
    }

    fn deployer_of(&self, object: &Value) -> Option<Target> {
        [KUSTOMIZE, HELM].iter().find_map(|controller| {
            let label = |key: &str| object["metadata"]["labels"][format!("{}/{key}", controller.group)].as_str();
            Some(controller.object(label("namespace")?, label("name")?))
        })
    }
}

pub(super) fn ready(conditions: &Value) -> &Value {
    conditions.as_array().and_then(|all| all.iter().find(|one| one["type"] == "Ready")).unwrap_or(&Value::Null)
}

/// Among these HelmReleases, the one that keeps `release` in the Secrets of `namespace`.
pub fn find_helm_release(candidates: &[Value], namespace: &str, release: &str) -> Option<Target> {
    candidates.iter().find_map(|candidate| {
        let text = |pointer: &str| candidate.pointer(pointer)?.as_str().filter(|text| !text.is_empty());
        let (home, name) = text("/metadata/namespace").zip(text("/metadata/name"))?;
        let default =
            text("/spec/targetNamespace").map_or_else(|| name.to_owned(), |target| format!("{target}-{name}"));
        // Flux shortens a long name, and the history has the result.
        let names = [Some(text("/spec/releaseName").unwrap_or(&default)), text("/status/history/0/name")];
        let is_here =
            candidate["spec"]["kubeConfig"].is_null() && text("/spec/storageNamespace").unwrap_or(home) == namespace;
        (is_here && names.contains(&Some(release))).then(|| HELM.object(home, name))
    })
}

/// The HelmReleases of one namespace, or of all.
pub fn helm_releases_in(namespace: Option<&str>) -> kube::core::Request {
    Target { namespace: namespace.map(str::to_owned), ..HELM.object("", "") }.collection()
}
