//! What is stored of a release: its items, and the Secrets that hold them.

pub(crate) mod hooks;
mod item;
mod list;
mod merge;
mod order;
mod secrets;
mod soundness;
mod storage;

pub use hooks::{HOOK_ANNOTATION, Timing};
pub use item::{Item, MANAGER, Untried, qualified_name};
pub(crate) use item::{content, content_digest};
pub use list::{Listed, list_manifest, list_target, read_list, why_kept};
pub(crate) use merge::{Merged, ObjectPlan};
pub use order::sort_for_writing;
pub(crate) use secrets::{hidden_conflict, keys_only};
pub use secrets::{hide_values, is_secret};
pub use soundness::is_addressable;
pub use storage::{MAX_OBJECTS, Payload, PayloadError, PayloadSecrets, annex_namespaces, is_payload, part_name};
