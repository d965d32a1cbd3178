//! What a window's presets for tools guard besides their rules.

use std::sync::Arc;

use super::{Catalog, Guard, Policy, presets, scope::selects};
use crate::{
    api::{Author, Labels, Target, Tool},
    cel::any,
    review::Review,
    time::Time,
};

impl Policy {
    pub(crate) fn has_tool(&self, tool: Tool) -> bool {
        self.tools.contains(&tool)
    }

    /// Whether the window holds the changes of `tool` whole. Flux's preset does so for service accounts' Helm too.
    pub(crate) fn holds_whole(&self, tool: Tool, user: &Author) -> bool {
        match tool {
            Tool::Helm => self.tools.iter().any(|own| own.has_rules_for(&user.username)),
            _ => self.has_tool(tool),
        }
    }

    /// The twin of [`Self::holds_whole`].
    pub(super) fn holds_whole_cel(&self, tool: Tool) -> String {
        match tool {
            Tool::Helm => any(self.tools.iter().map(|own| own.has_rules_for_cel())),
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
        let is_guarded = is_selected && self.holds_whole(tool, &review.author);
        let is_in_scope = self.scope.has_namespace(review.target.home(), namespace_labels)
            && !self.scope.exempts_in(&review.target, &review.author);
        (is_guarded && is_in_scope).then(|| Guard { policy: self.clone(), queueable: false, unlabels: false })
    }
}

impl Catalog {
    /// [`Self::guards`], and for a plain `kubectl apply` also the windows with that preset which are shut at `now`.
    /// An open one does not count, or each object of an apply would need a slot.
    pub fn guards_at(&self, review: &Review, namespace_labels: &Labels, now: Time) -> Vec<Guard> {
        let mut guards = self.guards(review, namespace_labels);
        let holds = |policy: &&Arc<Policy>| {
            policy.has_tool(Tool::Kubectl)
                && policy.has_in_scope(&review.target, &review.author, namespace_labels)
                && !policy.outlook(now).admits()
                && selects(&policy.scope.object_selector, review)
                && review.is_plain_apply()
        };
        for policy in self.with_tools().filter(|_| !review.is_relocated()).filter(holds) {
            guards.retain(|guard| guard.policy.name != policy.name);
            let at = guards.partition_point(|guard| guard.policy.name < policy.name);
            guards.insert(at, Guard { policy: policy.clone(), queueable: false, unlabels: false });
        }
        guards
    }

    /// The windows that hold a release for any change to `target`, since they would deny a plain apply of it.
    pub(crate) fn guards_of_any_apply(&self, target: &Target, user: &Author, namespace_labels: &Labels) -> Vec<Guard> {
        let applying = self.with_tools().filter(|policy| policy.has_tool(Tool::Kubectl));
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
    Guard { policy: policy.clone(), queueable: true, unlabels: false }
}
