//! Writes a release, from its payload.

mod at_once;
mod check;
mod helm;
mod hooks;
mod jobs;
mod pruning;
mod reading;
mod undo;
mod untried;
mod write;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
pub use write::is_announced_write;

use crate::{
    api_error::ApiError,
    change::Shape,
    lifecycle::{active::ActiveRun, rollout, writer::payload::check::Check},
    policy::Policy,
    release::{ObjectPlan, Payload},
    time::Time,
};

#[derive(Default)]
pub(in crate::lifecycle) struct PayloadWriter {
    /// None until it is read. An error says why it cannot be had.
    payload: Option<Result<Arc<Payload>, ApiError>>,
    checks: BTreeMap<usize, check::Check>,
    scans: pruning::Scans,
    /// Whether this lifecycle has made the run the payload's owner, or has taken that back.
    owns_payload: Option<bool>,
    has_recorded_reverses: bool,
    /// Whether its checks are its author's.
    trusts_sender: bool,
    has_tried_dependents: bool,
    is_refused_for_good: bool,
}

impl PayloadWriter {
    /// Starts a release whose sender has just checked it. `seen` has each object as it was then.
    pub fn start_locally<'a>(
        active: &mut ActiveRun,
        payload: Payload,
        seen: impl Iterator<Item = (Option<&'a Value>, &'a Shape)>,
        windows: &[Arc<Policy>],
        now: Time,
    ) -> Self {
        let mut writer = Self::default();
        for (at, (item, (live, shape))) in payload.items.iter().zip(seen).enumerate() {
            let mut check = match (item.plan_on(live, shape), live) {
                (ObjectPlan::Merge(merged), Some(live)) if item.is_ordinary() => {
                    Check::of_merge(item, live, shape, merged, item.manifest_fits(live))
                }
                _ => Check::default(),
            };
            let signal = rollout::signal(windows, &item.target);
            check.before = live.map(|live| rollout::revision(live, signal)).unwrap_or_default();
            writer.checks.insert(at, check);
        }
        writer.payload = Some(Ok(Arc::new(payload)));
        writer.record_start(active, windows, now);
        writer
    }
}
