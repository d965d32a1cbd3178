//! Helm, Argo CD and Flux: how to recognise their requests, and the ones that count in another namespace.
//!
//! A rule is about one kind, in the object's own namespace. Two things do not fit that: the start of an Argo CD sync,
//! which counts where the Application deploys to, and the deletion of an object of any kind that a Helm release owns,
//! which counts where the release is. Such a request is judged a second time, as its [`Review::relocated`] copy.

use std::{borrow::Cow, sync::Arc};

use serde::Deserialize;

use super::{Guard, Policy, platform::SERVICE_ACCOUNT, rule::COLLECTORS, scope::selects};
use crate::{
    json::{Object, Raw},
    names,
    resources::{Labels, Target},
    review::{Operation, Review},
};

pub(super) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub(super) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(super) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The cluster's own controllers delete finished Jobs and the like, whoever made them.
pub(super) const CONTROLLERS: &str = "system:serviceaccount:kube-system:";
/// How an Application's destination says "this cluster": by one of these servers, or by this name.
pub(super) const OWN_SERVERS: [&str; 2] = ["https://kubernetes.default.svc", "https://kubernetes.default.svc/"];
pub(super) const OWN_CLUSTER: &str = "in-cluster";
/// The account and the field manager of each of Flux's controllers.
pub(crate) const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
pub(crate) const HELM_CONTROLLER: &str = "helm-controller";

/// The tool that a preset is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Helm,
    /// Its rules are Helm's, for service accounts alone: helm-controller is one, or impersonates one.
    Flux,
    /// Its rule only names the kind, and never fires by itself.
    ArgoCd,
}

impl Tool {
    pub fn of_preset(name: &str) -> Option<Self> {
        match name {
            "helm" => Some(Self::Helm),
            "flux" => Some(Self::Flux),
            "argo-cd" => Some(Self::ArgoCd),
            _ => None,
        }
    }

    /// Whether the preset's rules apply to `user`.
    pub fn has_rules_for(self, user: &str) -> bool {
        self == Self::Helm || (self == Self::Flux && user.starts_with(SERVICE_ACCOUNT))
    }
}

/// A Helm release.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HelmRelease {
    pub namespace: String,
    pub name: String,
}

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

fn text<'a>(object: &Object<'a>, path: &[&str]) -> Option<Cow<'a, str>> {
    let (start, rest) = match path {
        ["metadata", key, rest @ ..] => (object.metadata.get(key), rest),
        [key, rest @ ..] => (object.top.get(key), rest),
        [] => return None,
    };
    rest.iter().try_fold(start?, |value, key| value.fields()?.get(key)).and_then(Raw::scalar)
}

impl Target {
    pub fn is_argo_application(&self) -> bool {
        self.resource == "applications" && self.group == "argoproj.io"
    }

    /// Whether the object has the label that Helm puts on all that it installs.
    pub fn is_managed_by_helm(&self) -> bool {
        self.labels.get(MANAGED_BY).is_some_and(|manager| manager == "Helm")
    }

    /// Whether this is one of the Secrets in which Helm keeps the revisions of a release.
    pub(crate) fn is_helm_revision(&self) -> bool {
        self.group.is_empty() && self.resource == "secrets" && self.labels.get("owner").is_some_and(|by| by == "helm")
    }
}

impl Review<'_> {
    /// The release that owns the object.
    pub(crate) fn helm_release(&self) -> Option<HelmRelease> {
        let object = self.old.as_ref().or(self.new.as_ref()).filter(|_| self.target.is_managed_by_helm())?;
        let annotation = |key| Some(text(object, &["metadata", "annotations", key])?.into_owned());
        Some(HelmRelease { namespace: annotation(RELEASE_NAMESPACE)?, name: annotation(RELEASE_NAME)? })
    }

    /// The release that an uninstall would send this request for. A ReplicaSet has its Deployment's annotations, so
    /// what has an owner does not count.
    pub(crate) fn uninstalled_release(&self) -> Option<HelmRelease> {
        let user = self.author.username.as_str();
        let is_upkeep = || user.starts_with(CONTROLLERS) || COLLECTORS.contains(&user) || self.is_terminating();
        let has_owner = || self.old.as_ref().is_some_and(|old| old.metadata.get("ownerReferences").is_some());
        if self.operation != Operation::Delete || self.target.group == names::GROUP || is_upkeep() || has_owner() {
            return None;
        }
        self.helm_release()
    }

    /// Whether an Application gets an operation that is no dry run.
    pub(crate) fn starts_sync(&self) -> bool {
        let has_operation = |object: &Object| object.top.get("operation").is_some();
        let is_dry = |object: &Object| text(object, &["operation", "sync", "dryRun"]).as_deref() == Some("true");
        self.target.is_argo_application()
            && self.subresource.is_empty()
            && self.new.as_ref().is_some_and(|new| has_operation(new) && !is_dry(new))
            && !self.old.as_ref().is_some_and(has_operation)
    }

    fn destination(&self) -> Option<String> {
        self.new.as_ref()?.top.get("spec")?.fields()?.get("destination")?.parse::<Destination>()?.local_namespace()
    }

    /// The namespace that the object is in, also after [`Self::relocated`].
    pub(crate) fn own_namespace(&self) -> Option<String> {
        let stated = self.new.as_ref().or(self.old.as_ref()).and_then(|object| object.metadata.text("namespace"));
        stated.map(Cow::into_owned).or_else(|| self.target.namespace.clone())
    }

    /// For the start of a sync or a part of an uninstall: the same request, in the namespace where it counts.
    pub fn relocated(&self) -> Option<Self> {
        if self.is_relocated {
            return None;
        }
        let namespace = if self.starts_sync() {
            self.destination().or_else(|| self.target.namespace.clone())?
        } else {
            self.uninstalled_release()?.namespace
        };
        let mut moved = self.clone();
        moved.target.namespace = Some(namespace);
        moved.is_relocated = true;
        Some(moved)
    }
}

impl Policy {
    pub(crate) fn tools(&self) -> impl Iterator<Item = Tool> {
        self.rules.iter().filter_map(|rule| rule.tool)
    }

    pub(crate) fn has_tool(&self, tool: Tool) -> bool {
        self.tools().any(|own| own == tool)
    }

    /// Whether this window guards a relocated request.
    pub(super) fn guard_relocated(self: &Arc<Self>, review: &Review, namespace_labels: &Labels) -> Option<Guard> {
        let selector = &self.scope.object_selector;
        let is_guarded = match review.uninstalled_release() {
            // All objects of a release get one answer: the one that its Secrets would.
            Some(release) => {
                let labels = Labels::from([("owner".into(), "helm".into()), ("name".into(), release.name)]);
                self.tools().any(|tool| tool.has_rules_for(&review.author.username)) && selector.matches(&labels)
            }
            None => self.has_tool(Tool::ArgoCd) && selects(selector, review),
        };
        let is_in_scope = self.scope.has_namespace(review.target.home(), namespace_labels)
            && !self.scope.exempts_in(&review.target, &review.author);
        (is_guarded && is_in_scope).then(|| Guard { policy: self.clone(), queueable: false, unlabels: false })
    }
}
