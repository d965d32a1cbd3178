//! What a window's presets for tools guard besides their rules.

use std::sync::Arc;

use super::{Catalog, Guard, Policy, presets, scope::selects};
use crate::{
    api::{Author, Labels, Target, Tool},
    cel::any,
    policy::{Ground, WhenClosed},
    review::Review,
};

impl Policy {
    pub(crate) fn has_tool(&self, tool: Tool) -> bool {
        self.tools.contains(&tool)
    }

    /// Whether the window holds the changes of `tool` whole. Flux's preset does so for service accounts' Helm too.
    pub(crate) fn holds_whole(&self, tool: Tool, user: &Author) -> bool {
        match tool {
            Tool::Helm => self.helm_tools().any(|own| own.has_rules_for(&user.username)),
            _ => self.has_tool(tool),
        }
    }

    fn helm_tools(&self) -> impl Iterator<Item = Tool> {
        [Tool::Helm, Tool::Flux].into_iter().filter(|tool| self.has_tool(*tool))
    }

    pub(crate) fn guards_cordon(&self) -> bool {
        self.rules.iter().any(|rule| rule.guards_cordon())
    }

    /// Whether it holds evictions only so that no drain goes on without its cordon.
    pub(crate) fn guards_evictions_for_cordon(&self) -> bool {
        let of_nodes = presets::rules("nodes").unwrap_or_default();
        self.rules.iter().filter(|rule| rule.subresource == "eviction").all(|rule| of_nodes.contains(rule))
    }

    /// The twin of [`Self::holds_whole`].
    pub(super) fn holds_whole_cel(&self, tool: Tool) -> String {
        match tool {
            Tool::Helm => any(self.helm_tools().map(Tool::has_rules_for_cel)),
            _ => self.has_tool(tool).to_string(),
        }
    }

    fn has_in_scope(&self, target: &Target, user: &Author, namespace_labels: &Labels) -> bool {
        target.namespace.as_ref().is_some_and(|name| self.scope.has_namespace(name, namespace_labels))
            && target.group != crate::names::GROUP
            && !self.scope.exempts_in(target, user)
    }

    /// Whether this window guards a relocated request.
    pub(super) fn guard_relocated(self: &Arc<Self>, review: &Review, namespace_labels: &Labels) -> Option<Guard> {
        let selector = &self.scope.object_selector;
        let tool = review.relocated_by?;
        let is_selected = match review.uninstalled_release().filter(|_| tool == Tool::Helm) {
            // All objects of a release get one answer: the one that its Secrets would.
            Some(release) => selector.matches(&[("owner".into(), "helm".into()), ("name".into(), release.name)].into()),
            None => selects(selector, review),
        };
        // A Secret of Helm's is relocated at the end of an upgrade too, for the records.
        let is_only_observed = review.target.is_helm_revision() && !review.begins_helm_change();
        let is_guarded = is_selected && !is_only_observed && self.holds_whole(tool, &review.author);
        let is_in_scope = self.scope.has_namespace(review.target.home(), namespace_labels)
            && !self.scope.exempts_in(&review.target, &review.author);
        (is_guarded && is_in_scope).then(|| Guard { policy: self.clone(), queueable: false, ground: Ground::Rule })
    }
}

impl Catalog {
    /// [`Self::guards`], and also the windows that claim the request because a deployer or a sync sends it.
    pub(crate) fn guards_of_request(&self, review: &Review, namespace_labels: &Labels) -> Vec<Guard> {
        let mut guards = self.guards(review, namespace_labels);
        let syncing = review.syncing_tool();
        if review.deployer().is_none() && syncing.is_none() {
            return guards;
        }
        let is_part = [false, true].map(|is_strict| review.is_part_of_deployment(is_strict));
        let ground = if syncing.is_some() { Ground::Rule } else { Ground::Deployer };
        let claims = |policy: &&Arc<Policy>| {
            let holds_sync = |tool| policy.has_tool(tool) && policy.when_closed != WhenClosed::Warn;
            (is_part[usize::from(policy.is_strict)] || syncing.is_some_and(holds_sync))
                && policy.has_tool(Tool::Deployer)
                && policy.has_in_scope(&review.target, &review.author, namespace_labels)
                && selects(&policy.scope.object_selector, review)
        };
        for policy in self.with_tools().filter(claims) {
            if let Err(at) = guards.binary_search_by(|guard| guard.policy.name.cmp(&policy.name)) {
                guards.insert(at, Guard { policy: policy.clone(), queueable: false, ground });
            }
        }
        guards
    }

    /// The windows that would guard some change by `user` to `target`, or else the sync that it stands for.
    pub fn guards_of_any_change(&self, target: &Target, user: &Author, namespace_labels: &Labels) -> Vec<Guard> {
        let Some(tool) = target.gitops_tool() else { return self.covering(target, user, namespace_labels) };
        // Flux is judged by the labels of what it applies.
        let selects = |policy: &Policy| tool == Tool::Flux || policy.scope.object_selector.matches(&target.labels);
        let holding = self.with_tools().filter(|policy| policy.has_tool(tool) && selects(policy));
        holding.filter(|policy| policy.has_in_scope(target, user, namespace_labels)).map(queueing).collect()
    }

    /// The windows that hold a release for any change to `target`, since they would deny a plain apply of it.
    pub(crate) fn guards_of_any_apply(&self, target: &Target, user: &Author, namespace_labels: &Labels) -> Vec<Guard> {
        let applying = self.with_tools().filter(|policy| policy.is_strict);
        let selecting = applying.filter(|policy| policy.scope.object_selector.matches(&target.labels));
        selecting.filter(|policy| policy.has_in_scope(target, user, namespace_labels)).map(queueing).collect()
    }

    /// The windows that hold a hook: those with `workloads` over its namespace. Nobody knows which objects it changes.
    pub(crate) fn guards_of_hook(&self, target: &Target, user: &Author, namespace_labels: &Labels) -> Vec<Guard> {
        let workloads = presets::rules(presets::DEFAULT).unwrap_or_default();
        let has_them = |policy: &&Arc<Policy>| workloads.iter().all(|rule| policy.rules.contains(rule));
        let over = self.policies().iter().filter(|policy| policy.has_in_scope(target, user, namespace_labels));
        over.filter(has_them).map(queueing).collect()
    }
}

fn queueing(policy: &Arc<Policy>) -> Guard {
    Guard { policy: policy.clone(), queueable: true, ground: Ground::Rule }
}
