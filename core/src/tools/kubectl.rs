//! kubectl: the requests of a plain `kubectl apply`.

use serde_json::Value;

use super::integration::{Integration, Stateful, ToolEntry};
use crate::{
    cel::{MANAGER, NAMESPACE, all, is_for_a_run, list, not, quote},
    names,
    names::GROUP,
    review::{Operation, Review},
    text::shell_word,
};

/// The field managers of a server-side and a client-side apply. No other command names either.
pub(crate) const APPLY_MANAGERS: [&str; 2] = ["kubectl", "kubectl-client-side-apply"];

pub(super) struct Kubectl;

impl Integration for Kubectl {
    fn entries(&self, in_scope: &dyn Fn(&str) -> String) -> Vec<ToolEntry> {
        vec![ToolEntry {
            name: "kubectl-apply",
            is_judging: true,
            resources: vec![("*", "*")],
            operations: &[Operation::Create, Operation::Update],
            label: None,
            condition: all([applies_plainly(), in_scope(NAMESPACE)]),
        }]
    }

    fn relocations(&self, _: &Review) -> Vec<String> {
        Vec::new()
    }

    fn advice(&self, review: &Review, _: bool) -> Option<String> {
        let namespace = shell_word(review.target.home());
        review
            .is_plain_apply()
            .then(|| format!("To queue the files as one release: kubectl maint apply -f PATH -n {namespace}"))
    }

    fn undoes_edits_of(&self, _: &Value) -> Option<String> {
        None
    }

    fn as_stateful(&self) -> Option<&dyn Stateful> {
        None
    }
}

impl Review<'_> {
    /// Whether a plain apply creates or changes a namespaced object that is not ours.
    pub(crate) fn is_plain_apply(&self) -> bool {
        let changes = || {
            self.old.as_ref().zip(self.new.as_ref()).is_none_or(|(old, new)| {
                let is_same = |name| match (old.metadata.get(name), new.metadata.get(name)) {
                    (Some(old), Some(new)) => old.same(new),
                    (old, new) => old.is_none() && new.is_none(),
                };
                !old.has_content_of(new)
                    || !["labels", "annotations", "finalizers", "ownerReferences"].into_iter().all(is_same)
            })
        };
        self.manager.as_deref().is_some_and(|manager| APPLY_MANAGERS.contains(&manager))
            && self.operation != Operation::Delete
            && self.target.namespace.is_some()
            && self.target.group != GROUP
            && self.subresource.is_empty()
            && self.run().is_none()
            && changes()
    }
}

/// Whether it changes anything is left to the webhook.
fn applies_plainly() -> String {
    all([
        format!("{MANAGER} in {}", list(APPLY_MANAGERS)),
        format!("{NAMESPACE} != '' && request.resource.resource != 'namespaces'"),
        format!("request.resource.group != {}", quote(names::GROUP)),
        not(is_for_a_run()),
    ])
}
