//! Keeps the Helm upgrades and the syncs that are in progress in the status of their windows.

use std::time::Duration;

use maint_core::{
    admission::finishing::{may_be_ahead_of_record, may_update_records, record_updates},
    api::pacing::Wait,
    policy::Guard,
    review::Review,
};
use tokio::time::Instant;

use super::lookups;
use crate::{clock::now, metrics::Failure, store::Store};

/// How long another replica's write to a window may take to reach this one.
const WATCH_DELAY: Duration = Duration::from_secs(1);

/// The request is on record before the tool gets its answer, and so before the tool's next request.
pub async fn record(store: &Store, review: &Review<'_>, is_admitted: bool) {
    if !may_update_records(review) {
        return;
    }
    for (review, guards) in lookups::guards_in_each_place(store, review).await {
        let updates = record_updates(&store.index.read(), &review, &guards, is_admitted, now());
        for update in updates {
            let (policy, change) = (&update.policy, |window: &_| update.record_in(window, now()).ok_or(Wait::Slot));
            // This replica's copy may lack the step before, and would then show nothing to change.
            let result = match store.refresh_window(&policy.name).await {
                Ok(()) => store.change_window(policy, change).await,
                Err(error) => Err(error),
            };
            match result {
                Ok(None) => tracing::info!(window = policy.name, user = review.author.username, "{update}"),
                Ok(Some(_)) => {}
                Err(error) => Failure::RecordHelmUpgrade.report(format!("window {}: {error}", policy.name)),
            }
        }
    }
}

/// Gives the record of the tool's last request the time to arrive, if this request depends on it.
pub async fn await_record(store: &Store, review: &Review<'_>, guards: &[Guard]) {
    let has_arrived = |index: &_| (!may_be_ahead_of_record(index, review, guards, now())).then_some(());
    if has_arrived(&store.index.read()).is_none() {
        Box::pin(store.index.wait(Instant::now() + WATCH_DELAY, has_arrived)).await;
    }
}
