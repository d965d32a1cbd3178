//! What is stored of a release: its items, and the Secrets that hold them.

mod item;
mod secrets;
mod soundness;
mod storage;

pub use item::{Item, MANAGER, qualified_name};
pub(super) use item::{content, content_digest};
pub(super) use secrets::{hidden_conflict, keys_only};
pub use secrets::{hide_values, is_secret};
pub use soundness::is_addressable;
pub use storage::{MAX_OBJECTS, Payload, PayloadError, PayloadSecrets, annex_namespaces, is_payload};
