//! The order in which a release's objects are written, and which of them make room for others.

use super::{Item, Payload};
use crate::api::{ObjectChange, Phase, Target};

impl Item {
    /// Objects are written in the order of their stages, so that each finds what it refers to.
    pub fn stage(target: &Target) -> u8 {
        match (target.group.as_str(), target.resource.as_str()) {
            ("", "namespaces") | ("apiextensions.k8s.io", _) => 0,
            ("", "configmaps" | "secrets" | "serviceaccounts" | "resourcequotas" | "limitranges") => 1,
            (_, "roles" | "clusterroles" | "priorityclasses" | "runtimeclasses" | "storageclasses") => 1,
            ("apps" | "batch", _) | ("", "pods" | "replicationcontrollers") | ("argoproj.io", "rollouts") => 3,
            // A webhook that is registered before its pods run would refuse the rest.
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 4,
            _ => 2,
        }
    }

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
            "resourcequotas" | "limitranges" => is_beside && Self::stage(target) > 0,
            "serviceaccounts" => is_beside && target.resource == "pods",
            "priorityclasses" | "runtimeclasses" => target.resource == "pods",
            "storageclasses" => target.resource == "persistentvolumeclaims",
            _ => is_rbac(own) && is_rbac(target),
        };
        makes_room && self.change != ObjectChange::Unchanged && self.phase < Phase::List && own.key() != target.key()
    }

    /// Items of one rank need nothing of each other.
    pub(crate) fn rank(&self) -> (Phase, u8, bool) {
        (self.phase, Self::stage(&self.target), self.untried.is_some())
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
        let (phase, stage, is_untried) = item.rank();
        let is_early =
            has_hooks && phase == Phase::Main && item.change == ObjectChange::Created && stage < 3 && !is_untried;
        match phase {
            Phase::Before | Phase::After => (true, phase, weight, stage, false, item.target.name.clone()),
            // What refers to another object goes first.
            Phase::Prune => (true, phase, 0, 4 - stage, false, String::new()),
            _ => (!is_early, phase, 0, stage, is_untried, String::new()),
        }
    });
}

impl Payload {
    /// Whether the API server cannot find something that `target` needs until the release has created it: its
    /// namespace, its CRD, or the role that it binds.
    pub fn prepares_for(&self, target: &Target) -> bool {
        let mut created = self.items.iter().filter(|item| item.change == ObjectChange::Created);
        created.any(|item| Item::is_needed_by(&item.target, target))
    }

    /// The objects that can be tried only once the release's namespaces and CRDs are written, and need nothing else.
    pub fn dependents(&self) -> Vec<usize> {
        let first = self.items.iter().take_while(|item| Item::stage(&item.target) == 0);
        let first: Vec<&Item> = first.filter(|item| item.change != ObjectChange::Unchanged).collect();
        let depends = |item: &Item| {
            // A pod needs its service account, and a binding its role.
            let needs_more = item.target.runs_to_an_end() || item.target.resource.ends_with("rolebindings");
            let is_awaited = |needed: &&Item| match (needed.change, &item.untried) {
                (ObjectChange::Created, None) => item.change == ObjectChange::Created,
                (_, untried) => untried.is_some() && needed.target.resource != "namespaces",
            };
            !needs_more
                && first.iter().any(|needed| Item::is_needed_by(&needed.target, &item.target) && is_awaited(needed))
        };
        (0..self.items.len()).filter(|at| depends(&self.items[*at])).collect()
    }

    /// The object before whose write the [`Self::dependents`] are tried, if there are any.
    pub(crate) fn first_dependent(&self) -> Option<usize> {
        self.items.iter().position(|item| Item::stage(&item.target) > 0).filter(|_| !self.dependents().is_empty())
    }
}
