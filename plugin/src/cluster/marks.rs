//! The annotations that runs leave on their targets.

use maint_core::{
    api::MaintenanceRun,
    change::{Call, unmark},
};
use serde_json::Value;

use super::{ATTEMPTS, Cluster};
use crate::failure::{ErrorKind, Failure, Result};

impl Cluster {
    /// Takes the marks of `run` off its target, as the controller would when the run ends.
    pub async fn unmark(&self, run: &MaintenanceRun) -> Result<()> {
        let target = &run.spec.target;
        for _ in 0..ATTEMPTS {
            let live = self.live(target).await?;
            let Some(write) = live.and_then(|live| unmark(run, &live, &[])) else { return Ok(()) };
            match self.send::<Value>(Call::Write(write).request(target, false)).await {
                Err(failure) if failure.is(ErrorKind::Conflict) => {}
                written => return written.map(drop),
            }
        }
        Err(Failure::Cluster("it keeps changing".into()))
    }
}
