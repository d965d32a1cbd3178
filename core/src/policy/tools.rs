//! What a window's presets for tools guard besides their rules.

use std::sync::Arc;

use super::{Guard, Policy, scope::selects};
use crate::{resources::Labels, review::Review, tools::Tool};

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
