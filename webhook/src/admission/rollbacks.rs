//! Keeps the record of admitted changes that `allowRollbacksFor` needs, and tells of the rollbacks that it lets in.

use std::sync::Arc;

use maint_core::{admission::rollbacks, api::Action, policy::Policy, review::Review};

use super::{
    lookups,
    window_notes::{Note, WindowNotes},
};
use crate::{clock::now, store::Store};

pub fn are_allowed(store: &Store) -> bool {
    store.index.read().windows.catalog().allows_rollbacks()
}

/// For an admitted request: a window that has let it in only because it is a rollback.
pub async fn admitting_window(store: &Store, review: &Review<'_>) -> Option<Arc<Policy>> {
    let guarded = lookups::guards_in_each_place(store, review).await;
    let index = store.index.read();
    guarded.iter().find_map(|(review, guards)| rollbacks::admitted_by(&index, review, guards, now()).pop())
}

/// For an admitted request, or a write of the controller's.
pub async fn record(store: &Store, notes: &WindowNotes, review: &Review<'_>) {
    for (review, guards) in lookups::guards_in_each_place(store, review).await {
        let (index, at) = (store.index.read(), now());
        for (policy, change) in rollbacks::records(&index, &review, &guards, at) {
            notes.add(policy, Note::Change(change));
        }
        for policy in
            rollbacks::admitted_by(&index, &review, &guards, at).into_iter().filter(|_| review.run().is_none())
        {
            let notice = rollbacks::notice(&policy, &review, at);
            let message = format!("a change by {} was {}", notice.actor, notice.reason);
            store.index.history.add([notice.clone().into()]);
            store.rollback_event(&review.target, &notice.id, &message);
            if policy.unattended.notifies(Action::RolledBack, notice.namespace.as_deref()) {
                notes.add(policy, Note::Notice(Box::new(notice)));
            }
        }
    }
}
