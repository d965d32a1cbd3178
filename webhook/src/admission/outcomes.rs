//! What this replica's recorder did with recent requests.
//!
//! The verdict entry learns the same from the index when another replica recorded. This is faster, and can also say
//! why nothing was stored.

use std::{collections::VecDeque, time::Duration};

use maint_core::admission::recording::RecorderOutcome;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

const KEPT: usize = 256;
/// The two entries are called at the same moment, so an older outcome is about an earlier sending of the same request.
const HEAD_START: Duration = Duration::from_millis(20);
/// On a busy machine the head start can be longer. An outcome that no verdict has used yet is good for this long.
const UNUSED_LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RecorderOutcomes {
    recent: Mutex<VecDeque<Recent>>,
    changed: watch::Sender<()>,
}

struct Recent {
    request: String,
    at: Instant,
    outcome: RecorderOutcome,
    is_used: bool,
}

impl RecorderOutcomes {
    pub fn push(&self, request: String, outcome: RecorderOutcome) {
        let mut recent = self.recent.lock();
        recent.truncate(KEPT - 1);
        // A verdict that admits does not look for an outcome, and one that finds a run in the index does not either.
        let is_used = !matches!(outcome, RecorderOutcome::NotQueued(_) | RecorderOutcome::Withdrew(_));
        recent.push_front(Recent { request, at: Instant::now(), outcome, is_used });
        self.changed.send_replace(());
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The outcome for a request that reached the verdict entry at `arrival`.
    pub fn find(&self, request: &str, arrival: Instant) -> Option<RecorderOutcome> {
        let mut recent = self.recent.lock();
        let latest = recent.iter_mut().find(|recent| recent.request == request)?;
        let lasts = if std::mem::replace(&mut latest.is_used, true) { HEAD_START } else { UNUSED_LASTS };
        (latest.at + lasts >= arrival).then(|| latest.outcome.clone())
    }
}
