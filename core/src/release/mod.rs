//! A release: its plan, its items, and the Secrets that hold them.

mod dependents;
pub mod helm_job;
pub(crate) mod hooks;
mod item;
mod list;
mod merge;
mod order;
mod plan;
mod pruning;
mod revisit;
mod secrets;
mod soundness;
mod storage;

pub use hooks::{ARGO_WAVE, HOOK_ANNOTATION, Timing, lacks_own_room};
pub use item::{Item, Untried, is_addressable, qualified_name};
pub(crate) use item::{content, content_digest};
pub use list::{Attempt, Listed, list_manifest, list_target, read_list, why_kept};
pub(crate) use merge::{Merged, ObjectPlan};
pub use order::{Tier, sort_for_writing};
pub use plan::{DryRunRefusal, LeftOut, Plan, PlannedObject};
pub use pruning::Claims;
pub(crate) use revisit::is_created_by;
pub use revisit::{Repetition, Revisit, revisit_obstacle};
pub(crate) use secrets::{hidden_conflict, keys_only};
pub use secrets::{hide_values, is_secret};
pub use storage::{MAX_OBJECTS, Payload, PayloadError, PayloadSecrets, Sending, is_payload, payload_targets};
