//! The targets of new runs as admission saw them, which spares the controller its first read if this replica leads.

use std::time::Duration;

use maint_core::api::MaintenanceRun;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

const KEPT_FOR: Duration = Duration::from_secs(2);
/// The denied request is in the API server for a moment longer, and would be tried again if its target changed.
const REQUEST_ENDS_WITHIN: Duration = Duration::from_millis(20);
const MOST_KEPT: usize = 64;
const LONGEST_KEPT: usize = 16 * 1024;

#[derive(Default)]
pub struct NewTargets(Mutex<Vec<NewTarget>>);

struct NewTarget {
    run_uid: String,
    generation: Option<i64>,
    seen_at: Instant,
    json: String,
}

impl NewTargets {
    pub fn put(&self, run: &MaintenanceRun, target: &Value) {
        let json = target.to_string();
        let mut all = self.0.lock();
        all.retain(|kept| kept.seen_at.elapsed() < KEPT_FOR);
        if all.len() < MOST_KEPT && json.len() <= LONGEST_KEPT {
            let run_uid = run.uid().to_owned();
            all.push(NewTarget { run_uid, generation: run.metadata.generation, seen_at: Instant::now(), json });
        }
    }

    /// Returns once the target may be written.
    pub async fn take(&self, run: &MaintenanceRun) -> Option<Value> {
        let kept = self.0.lock().extract_if(.., |kept| kept.run_uid == run.uid()).last()?;
        tokio::time::sleep_until(kept.seen_at + REQUEST_ENDS_WITHIN).await;
        let is_current = kept.generation == run.metadata.generation && kept.seen_at.elapsed() < KEPT_FOR;
        serde_json::from_str(&kept.json).ok().filter(|_| is_current)
    }
}
