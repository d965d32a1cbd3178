//! Whose changes, in which namespaces and to which objects, a window cares about.

use std::collections::BTreeSet;

use crate::{
    api::{Author, Labels, Target},
    names::SYSTEM_NAMESPACE,
    policy::{Selector, platform},
    review::Review,
    text::fits,
};

/// The label that the API server gives every namespace.
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A window's `namespaces`, selectors and `exempt`. The default guards as much as a window can without naming names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// With none, all but `kube-system`.
    pub(crate) namespaces: BTreeSet<String>,
    /// Those of `namespaces` that have a `*`.
    pub(crate) patterns: BTreeSet<String>,
    /// Whether the window is a namespace's own, and so guards nothing that is cluster-scoped.
    pub(crate) is_confined: bool,
    pub(crate) namespace_selector: Selector,
    pub(crate) object_selector: Selector,
    pub(crate) exempt_users: Vec<String>,
    pub(crate) exempt_groups: Vec<String>,
}

impl Scope {
    /// This scope, widened to the namespaces that `other` names.
    pub(crate) fn with_namespaces_of(mut self, other: &Self) -> Self {
        if !self.namespaces.is_empty() {
            self.namespaces.extend(other.namespaces.iter().cloned());
            self.patterns.extend(other.patterns.iter().cloned());
        }
        self
    }

    /// Makes this the scope of one of `namespace`'s own windows.
    pub(crate) fn confine_to(&mut self, namespace: &str) {
        self.namespaces = [namespace.to_owned()].into();
        self.patterns.clear();
        self.namespace_selector = Selector::default();
        self.is_confined = true;
    }

    pub fn exempts(&self, user: &Author) -> bool {
        self.exempt_users.iter().any(|pattern| fits(pattern, &user.username))
            || self.exempt_groups.iter().any(|pattern| user.groups.iter().any(|group| fits(pattern, group)))
    }

    /// As [`Self::exempts`], and also a hosted platform's operators in its own namespaces, unless those are named.
    pub fn exempts_in(&self, target: &Target, user: &Author) -> bool {
        let namespace = if is_namespace(target) { Some(&target.name) } else { target.namespace.as_ref() };
        let is_upkeep = namespace.is_some_and(|namespace| platform::is_upkeep(namespace, &user.username));
        self.exempts(user) || (is_upkeep && !self.lists_namespaces())
    }

    /// Whether every namespace in scope is one that the window names.
    pub(crate) fn lists_namespaces(&self) -> bool {
        let mut requirements = self.namespace_selector.0.iter();
        (!self.namespaces.is_empty() && self.patterns.is_empty())
            || requirements.any(|wanted| wanted.key == NAME_LABEL && !wanted.negated && !wanted.values.is_empty())
    }

    /// Whether the namespace is in scope, going by its name alone.
    pub fn names(&self, namespace: &str) -> bool {
        let is_among_many = || self.namespaces.is_empty() || self.patterns.iter().any(|one| fits(one, namespace));
        namespace != SYSTEM_NAMESPACE
            && (self.namespaces.contains(namespace) || (namespace != "kube-system" && is_among_many()))
    }

    pub fn has_namespace(&self, namespace: &str, labels: &Labels) -> bool {
        self.names(namespace) && self.namespace_selector.matches(labels)
    }

    /// Whether the answer of [`Self::has_namespace`] depends on labels.
    pub fn selects_namespaces(&self) -> bool {
        !self.namespace_selector.is_empty()
    }

    /// Whether `target` lies where the window looks. What is cluster-scoped always does; a namespace lies in itself.
    pub(crate) fn surrounds(&self, target: &Target, own_labels: &Labels, namespace_labels: &Labels) -> bool {
        match &target.namespace {
            Some(namespace) => self.has_namespace(namespace, namespace_labels),
            None if self.is_confined => false,
            None => !is_namespace(target) || self.has_namespace(&target.name, own_labels),
        }
    }
}

pub(crate) fn is_namespace(target: &Target) -> bool {
    target.group.is_empty() && target.resource == "namespaces"
}

/// Whether `selector` picks the object before or after the change. Unknown labels may be any.
pub(crate) fn selects(selector: &Selector, review: &Review) -> bool {
    !review.labels_known
        || selector.matches(&review.target.labels)
        || review.new_labels.as_ref().is_some_and(|labels| selector.matches(labels))
}

/// Whether the change takes the object out of `selector`.
pub(crate) fn sheds(selector: &Selector, review: &Review) -> bool {
    review.labels_known
        && review.new_labels.as_ref().is_some_and(|labels| !selector.matches(labels))
        && selector.matches(&review.target.labels)
}
