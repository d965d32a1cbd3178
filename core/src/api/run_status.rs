//! The status of a `MaintenanceRun`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ReleaseStatus, Revision, is_default};
use crate::{
    machine::{Reason, RunState, Stage},
    time::Time,
};

/// What has happened to the run. Everything but `state`, `stage` and `message` is a fact, and those follow from the facts.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RunStatus {
    /// The state of the run's state machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<RunState>,
    /// Why the run is in that state.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// How far an unfinished run has come in its lifecycle.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub stage: Option<Stage>,
    /// Why the run has ended, in one word. It is stored before the run's marks or its payload go.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// The generation of this run that has passed a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsed: Option<i64>,
    /// The run's resourceVersion when it was made. Runs start in this order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<u64>,
    /// The generation of this run for which the target is known to have been marked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marked: Option<i64>,
    /// The target's resourceVersion when it was seen with those marks.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub marked_version: String,
    /// Whether the marks include a space after the last-applied annotation.
    #[serde(skip_serializing_if = "is_default")]
    pub nudged: bool,
    /// Whether the target has been seen with this change although the run never wrote it.
    #[serde(skip_serializing_if = "is_default")]
    pub found_live: bool,
    /// The run that is about to take this one's place. Meanwhile this one does not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successor: Option<Successor>,
    /// How many attempts have been recorded. From the first on, the run's steps no longer change.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// How many tries in a row have failed because of this run's target. Runs with fewer go first.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: u32,
    /// When the run is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
    /// Since when a write that may still land is waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abandoned_at: Option<Time>,
    /// The target just before the write. Set first, so that a controller that takes over looks for the receipt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Revision>,
    /// When the attempt was first recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempted_at: Option<Time>,
    /// The target's resourceVersion once it held the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_version: Option<String>,
    /// When the change was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// How far a release has come since it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseStatus>,
    /// For the change of Helm, Argo CD or Flux.
    #[serde(skip_serializing_if = "is_default")]
    pub tool: super::ToolStatus,
    /// Whether an override let the run start. Alerts that were firing then do not fail its soak.
    #[serde(skip_serializing_if = "is_default")]
    pub overridden: bool,
    /// Set once the rollout is complete, if the run soaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soak: Option<super::Soak>,
    /// The generation of each object whose pods `soak` counts, when they were last counted.
    #[serde(skip_serializing_if = "is_default")]
    pub soak_generations: Vec<i64>,
    /// Whether every rollout has been seen complete.
    #[serde(skip_serializing_if = "is_default")]
    pub rolled_out: bool,
    /// Whether the soak is over, or there was none.
    #[serde(skip_serializing_if = "is_default")]
    pub soaked: bool,
    /// When the pods of a rollout that stands still are looked at next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub look_at: Option<Time>,
    /// What the run has changed and does not wait for, each with the reason.
    #[serde(skip_serializing_if = "is_default")]
    pub unfollowed: Vec<String>,
    /// What was wrong with the pods when the run failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<PodProblem>,
    /// Set once the run has failed, if it is to be undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<super::Rollback>,
    /// Whether the change has been undone by a reverse write.
    #[serde(skip_serializing_if = "is_default")]
    pub rolled_back: bool,
    /// The latest opening through which the run has waited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed: Option<MissedOpening>,
    /// How far each release has come that it waits for.
    #[serde(skip_serializing_if = "is_default")]
    pub after: Vec<super::Awaited>,
    /// Its dry run for the latest announcement of an opening.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<super::Preview>,
    /// When the run ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// How the run ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<RunState>,
    /// The fields that somebody else has changed since the run was queued.
    #[serde(skip_serializing_if = "is_default")]
    pub conflicts: Vec<Conflict>,
    /// The fields that start no update and were left as somebody else, such as an autoscaler, had set them since.
    #[serde(skip_serializing_if = "is_default")]
    pub kept: Vec<Conflict>,
    /// The controller's signature over the facts in this status.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
}

/// Why a pod does not run, or why none was made.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodProblem {
    /// The workload or the hook, such as deployment/web.
    pub object: String,
    /// Empty if no pod was made.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pod: String,
    /// Empty if the problem is the whole pod's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub container: String,
    /// In Kubernetes' word, such as ImagePullBackOff, OOMKilled, Unschedulable or FailedCreate.
    pub reason: String,
    /// What Kubernetes says of it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// That of the container's last run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// Both ends of what the container has left as it ended. It can hold a secret, so no message or notice has it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub termination_message: String,
}

/// Without the termination message.
impl std::fmt::Display for PodProblem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.pod.as_str(), self.container.as_str()) {
            ("", _) => write!(f, "no pod can be made: {}", self.reason)?,
            (pod, "") => write!(f, "pod {pod}: {}", self.reason)?,
            (pod, container) => write!(f, "container {container} of pod {pod}: {}", self.reason)?,
        }
        if let Some(code) = self.exit_code {
            write!(f, ", exit code {code}")?;
        }
        if self.message.is_empty() { Ok(()) } else { write!(f, " ({})", self.message) }
    }
}

/// An opening in which a queued run did not start.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissedOpening {
    /// When it ended.
    pub at: Time,
    /// What kept the run.
    pub why: String,
}

/// A run that is being made to supersede another.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Successor {
    /// Its name.
    pub run: String,
    /// When it was announced.
    pub at: Time,
}

/// A field that both the author and somebody else have changed. Values are JSON, shortened; null means none.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    /// The field's path.
    pub field: String,
    /// The value that the author saw.
    pub old: String,
    /// The value that the author wanted.
    pub queued: String,
    /// The value that the target has now.
    pub live: String,
}

impl RunStatus {
    /// Records how the run ended.
    pub fn finish(&mut self, outcome: RunState, message: String, now: Time) {
        self.outcome = Some(outcome);
        self.finished_at = Some(now);
        self.message = message;
    }
}
