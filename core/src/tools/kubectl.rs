//! kubectl: the requests of a plain `kubectl apply`.

use crate::{
    names::GROUP,
    review::{Operation, Review},
};

/// The field managers of a server-side and a client-side apply. No other command names either.
pub(crate) const APPLY_MANAGERS: [&str; 2] = ["kubectl", "kubectl-client-side-apply"];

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
