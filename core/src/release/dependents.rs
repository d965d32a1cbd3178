//! The objects of a release that cannot be tried until others of it are written.

use super::{Item, Payload, Tier};
use crate::api::{ObjectChange, Target};

impl Payload {
    /// Whether the API server cannot find something that `target` needs until the release has created it: its
    /// namespace, its CRD, or the role that it binds.
    pub fn prepares_for(&self, target: &Target) -> bool {
        let mut created = self.items.iter().filter(|item| item.change == ObjectChange::Created);
        created.any(|item| Item::is_needed_by(&item.target, target))
    }

    /// The objects that can be tried only once the release's namespaces and CRDs are written, and need nothing else.
    pub fn dependents(&self) -> Vec<usize> {
        let first = self.items.iter().take_while(|item| Tier::of(&item.target) == Tier::Foundation);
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
        self.items
            .iter()
            .position(|item| Tier::of(&item.target) > Tier::Foundation)
            .filter(|_| !self.dependents().is_empty())
    }
}
