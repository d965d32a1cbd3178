//! Releases: several objects that one run holds, checks and writes as a whole.
//!
//! | question | answered in |
//! | --- | --- |
//! | What does the plugin store, and where? | `payload.rs` |
//! | What is written to one object, given what it is now? | `item.rs` |
//! | What may be shown of a Secret? | `secrets.rs` |
//! | Which run does a payload become? | `enqueue.rs` |
//! | Which of two runs that share an object ships? | `sharing.rs` |
//! | What is the next request, also after a crash? | [`reconcile`] |

mod enqueue;
mod item;
mod payload;
pub mod reconcile;
mod secrets;
pub(super) mod sharing;

pub use enqueue::{is_announced_write, new_release_run, release_target};
pub use item::{Item, MANAGER, Plan, qualified_name};
pub use payload::{MAX_OBJECTS, Payload, PayloadError, PayloadSecrets, annex_namespaces, is_payload};
pub use secrets::{hide_values, is_secret};
pub use sharing::{AffectedReleases, affected_releases, guarded_namespaces, step_for, takes_the_place_of};
