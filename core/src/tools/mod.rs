//! All that is known of each tool that people ship with.
//!
//! A rule is about one kind, in the object's own namespace. Some requests do not fit that. The start of an Argo CD
//! sync and the deletion of an Application count where that deploys to. The deletion of an object of any kind counts
//! where its Helm release is, or where Flux prunes it. Such a request is judged again, as its [`Review::relocations`].

pub mod argo_cd;
pub mod flux;
pub(crate) mod helm;
pub(crate) mod kubectl;
pub(crate) mod sync;

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    api::Target,
    names::SERVICE_ACCOUNT,
    review::Review,
    text::{printable, shorten},
    time::Time,
};

/// The tool that a preset is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tool {
    Helm,
    /// Its rules are Helm's, for service accounts alone: helm-controller is one, or impersonates one.
    Flux,
    /// Its rule only names the kind, and never fires by itself.
    ArgoCd,
    /// The same, and it guards every kind.
    Kubectl,
}

impl Tool {
    pub fn of_preset(name: &str) -> Option<Self> {
        match name {
            "helm" => Some(Self::Helm),
            "flux" => Some(Self::Flux),
            "argo-cd" => Some(Self::ArgoCd),
            "kubectl-apply" => Some(Self::Kubectl),
            _ => None,
        }
    }

    /// Whether the preset's rules apply to `user`.
    pub fn has_rules_for(self, user: &str) -> bool {
        self == Self::Helm || (self == Self::Flux && user.starts_with(SERVICE_ACCOUNT))
    }
}

impl Review<'_> {
    /// The namespace that the object is in, also after [`Self::relocated`].
    pub(crate) fn own_namespace(&self) -> Option<String> {
        let stated = self.new.as_ref().or(self.old.as_ref()).and_then(|object| object.metadata.text("namespace"));
        stated.map(Cow::into_owned).or_else(|| self.target.namespace.clone())
    }

    /// The same request in each namespace where it counts as a part of what a tool does.
    pub fn relocations(&self) -> Vec<Self> {
        let namespaces = if self.starts_sync() || self.deletes_application() {
            self.destinations()
        } else {
            Vec::from_iter(self.uninstalled_release().map(|release| release.namespace).or_else(|| self.pruned_in()))
        };
        let moved = |namespace| {
            let mut moved = self.clone();
            moved.target.namespace = Some(namespace);
            moved.is_relocated = true;
            moved
        };
        namespaces.into_iter().map(moved).collect()
    }

    /// The request as it was sent, unless this is one of its [`Self::relocations`], and then all of those.
    pub fn in_each_place(&self) -> Vec<Self> {
        (!self.is_relocated).then(|| self.clone()).into_iter().chain(self.relocations()).collect()
    }
}

/// The merge patch that wakes `live`. It asks the tool to look again, and says nothing of what to deploy.
pub fn wake_patch(target: &Target, live: &Value, now: Time) -> Value {
    if target.kind == "Application" { argo_cd::waking(live) } else { flux::waking(target, live, now) }
}

/// Says which tool manages the live `object`, and what of it will undo a change that it did not make.
pub fn undoing_tool(object: &Value) -> Option<String> {
    let find =
        |part: &str, key: &str| object["metadata"][part][key].as_str().map(|text| shorten(&printable(text), 100));
    let (label, annotation) = (|key| find("labels", key), |key| find("annotations", key));
    let tracked = annotation("argocd.argoproj.io/tracking-id").and_then(|id| Some(id.split_once(':')?.0.to_owned()));
    Some(if let Some(name) = label("kustomize.toolkit.fluxcd.io/name") {
        format!("Flux's Kustomization {name}, whose next reconciliation will undo this; commit the change instead")
    } else if let Some(name) = label("helm.toolkit.fluxcd.io/name") {
        format!(
            "Flux's HelmRelease {name}, whose next upgrade or drift correction will undo this; change its values instead"
        )
    } else if let Some(name) = tracked.or_else(|| label("argocd.argoproj.io/instance")) {
        format!("Argo CD's Application {name}, whose next sync will undo this; commit the change instead")
    } else {
        let name = annotation(helm::RELEASE_NAME)?;
        format!(
            "Helm release {name}, whose history will not have this, and whose next upgrade or rollback will undo it"
        )
    })
}
