//! Drains that have begun, which a closing does not stop.

use crate::{
    api::WindowStatus,
    index::Index,
    policy::{Drain, Policy},
};

/// What `status.draining` should list: the nodes that were marked while the window was open, and still are.
pub(crate) fn draining(status: &WindowStatus, policy: &Policy, index: &Index) -> Vec<String> {
    if !policy.rules.iter().any(|rule| rule.subresource == "eviction") {
        return Vec::new();
    }
    let counts = |node: &&String| status.open == Some(true) || status.draining.contains(node);
    index.drains.keys().filter(counts).cloned().collect()
}

/// Whether this window lets the pods of `node` be evicted although it is shut.
pub fn is_draining(node: &str, policy: &Policy, index: &Index) -> bool {
    let status = index.windows.get(&policy.name).and_then(|window| window.status.as_ref());
    match index.drains.get(node) {
        Some(Drain::Terminating) => true,
        Some(Drain::Marked) => status.is_some_and(|status| status.draining.iter().any(|name| name == node)),
        None => false,
    }
}
