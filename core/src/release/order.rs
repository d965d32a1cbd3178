//! The order in which a release's objects are written, and which of them make room for others.

use super::Item;
use crate::api::{ObjectChange, Phase, Target};

/// Objects are written in the order of their tiers, so that each finds what it refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Namespaces and CRDs.
    Foundation,
    Configuration,
    Other,
    Workload,
    /// What the API server calls.
    Extension,
}

impl Tier {
    pub fn of(target: &Target) -> Self {
        match (target.group.as_str(), target.resource.as_str()) {
            ("", "namespaces") | ("apiextensions.k8s.io", _) => Self::Foundation,
            ("", "configmaps" | "secrets" | "serviceaccounts" | "resourcequotas" | "limitranges") => {
                Self::Configuration
            }
            (_, "roles" | "clusterroles" | "priorityclasses" | "runtimeclasses" | "storageclasses") => {
                Self::Configuration
            }
            ("apps" | "batch", _) | ("", "pods" | "replicationcontrollers") | ("argoproj.io", "rollouts") => {
                Self::Workload
            }
            // A webhook that is registered before its pods run would refuse the rest.
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Extension,
            _ => Self::Other,
        }
    }
}

impl Item {
    /// Whether the API server may answer a request for `target` with "not found" as long as `needed` is missing.
    pub fn is_needed_by(needed: &Target, target: &Target) -> bool {
        match needed.resource.as_str() {
            "namespaces" => target.namespace.as_ref() == Some(&needed.name),
            "customresourcedefinitions" => needed.name.split_once('.') == Some((&target.resource, &target.group)),
            "roles" | "clusterroles" => target.resource.ends_with("rolebindings"),
            _ => false,
        }
    }

    /// Whether the API server may take `target` once this item is written, though it refuses it now. `is_malformed`
    /// says that the refusal is about the object's own fields.
    pub fn may_make_room_for(&self, target: &Target, is_malformed: bool) -> bool {
        let own = &self.target;
        let is_beside = own.namespace == target.namespace;
        let is_rbac = |target: &Target| target.group == "rbac.authorization.k8s.io";
        let makes_room = match own.resource.as_str() {
            "customresourcedefinitions" => Self::is_needed_by(own, target),
            // One gives up a port, an address or a host that the other takes.
            "services" | "ingresses" => target.resource == own.resource && self.change == ObjectChange::Configured,
            _ if is_malformed => false,
            "namespaces" => Self::is_needed_by(own, target),
            "resourcequotas" | "limitranges" => is_beside && Tier::of(target) > Tier::Foundation,
            "serviceaccounts" => is_beside && target.resource == "pods",
            "priorityclasses" | "runtimeclasses" => target.resource == "pods",
            "storageclasses" => target.resource == "persistentvolumeclaims",
            _ => is_rbac(own) && is_rbac(target),
        };
        makes_room && self.change != ObjectChange::Unchanged && self.phase < Phase::List && own.key() != target.key()
    }

    /// Items of one rank need nothing of each other.
    pub(crate) fn rank(&self) -> (Phase, Tier, bool) {
        (self.phase, Tier::of(&self.target), self.untried.is_some())
    }
}

/// Sorts items, each of which has its weight as a hook, into the order in which they are written.
///
/// What is new and is no workload comes before the hooks, so that a migration finds its new Secret. Of two hooks of
/// one weight, the one that runs comes after what it may need.
pub fn sort_for_writing<T>(all: &mut [T], item: impl Fn(&T) -> (&Item, i64)) {
    let has_hooks = all.iter().any(|one| item(one).0.phase == Phase::Before);
    all.sort_by_cached_key(|one| {
        let (item, weight) = item(one);
        let (phase, tier, is_untried) = item.rank();
        let is_early = has_hooks
            && phase == Phase::Main
            && item.change == ObjectChange::Created
            && tier < Tier::Workload
            && !is_untried;
        match phase {
            // A new Namespace or CRD comes first, also if it is a hook.
            Phase::Before if tier == Tier::Foundation && item.change == ObjectChange::Created => {
                (false, phase, 0, 0, false, String::new())
            }
            Phase::Before | Phase::After => (true, phase, weight, tier as i8, false, item.target.name.clone()),
            // What refers to another object goes first.
            Phase::Prune => (true, phase, 0, -(tier as i8), false, String::new()),
            _ => (!is_early, phase, 0, tier as i8, is_untried, String::new()),
        }
    });
}
