//! Keeps the Helm upgrades that are in progress in the status of their windows.

use std::time::Duration;

use maint_core::{
    Guard, Review,
    admission::helm::{RevisionWrite, may_be_ahead_of_record},
    pacing::Wait,
};
use tokio::time::Instant;

use crate::{clock::now, metrics::Failure, store::Store};

/// How long another replica's write to a window may take to reach this one.
const WATCH_DELAY: Duration = Duration::from_secs(1);

/// The request is on record before Helm gets its answer, and so before Helm's next request.
pub async fn record_upgrade(store: &Store, review: &Review<'_>, is_admitted: bool) {
    let write = RevisionWrite::of(review).and_then(|write| if is_admitted { Some(write) } else { write.denied() });
    let Some(write) = write else { return };
    let guards = super::lookups::guards(store, review).await.unwrap_or_default();
    let windows = write.windows(&store.index.read(), &guards);
    for policy in windows {
        // This replica's copy may lack the step before, and would then show nothing to change.
        let result = match store.refresh_window(&policy.name).await {
            Ok(()) => store.change_window(&policy, |window| write.record_in(window, now()).ok_or(Wait::Slot)).await,
            Err(error) => Err(error),
        };
        match result {
            Ok(None) => tracing::info!(window = policy.name, user = review.author.username, "{write}"),
            Ok(Some(_)) => {}
            Err(error) => Failure::RecordHelmUpgrade.report(format!("window {}: {error}", policy.name)),
        }
    }
}

/// Gives the record of Helm's last request the time to arrive, if this request depends on it.
pub async fn await_record(store: &Store, review: &Review<'_>, guards: &[Guard]) {
    let has_arrived = |index: &_| (!may_be_ahead_of_record(index, review, guards, now())).then_some(());
    if has_arrived(&store.index.read()).is_none() {
        Box::pin(store.index.wait(Instant::now() + WATCH_DELAY, has_arrived)).await;
    }
}
