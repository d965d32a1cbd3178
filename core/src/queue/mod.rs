//! Every decision about runs. Each is a function from observed facts to what should be done next; the webhook gathers
//! the facts and carries out the answers, and the plugin asks the same questions.
//!
//! | question | answered in |
//! | --- | --- |
//! | What is known of the cluster? | [`index`] |
//! | Which run does a denied change join, or supersede? | [`enqueue`] |
//! | Has a queued change been taken back? | [`withdrawal`] |
//! | May this run start now, and if not, why? | [`readiness`] |
//! | Of the runs that may start, which goes first? | [`scheduler`] |
//! | Who holds a window's slots? | [`slots`] |
//! | What is the next request for this run, also after a crash? | [`reconcile`] |
//! | The same, for a run that holds several objects? | [`release`] |
//! | Is its rollout over? | [`rollout`] |
//! | Which alerts hold it, and has it soaked? | [`gates`], [`soak`] |
//! | Is it undone when it fails? | [`rollback`] |
//! | When will it start? | [`forecast`] |
//! | When is a held Argo CD or Flux object woken? | [`waking`] |
//! | What should a window's status say? | [`window_status`] |
//! | Which finished runs are dropped? | [`surplus`] |

mod backlog;
pub mod drains;
pub mod enqueue;
pub mod forecast;
pub mod gates;
mod holders;
pub mod index;
mod naming;
mod observation;
pub mod readiness;
mod reason;
pub mod reconcile;
pub mod release;
mod replay_plan;
mod retention;
pub mod rollback;
pub mod rollout;
pub mod run_status;
pub mod scheduler;
mod settled_windows;
pub mod signature;
pub mod slots;
pub mod soak;
pub mod waking;
mod watching;
pub mod window_status;
pub mod withdrawal;

pub use holders::{guards_between, guards_of, holders};
pub use naming::{Position, position, run_name, run_number};
pub use reason::reason;
pub use retention::{HISTORY, surplus};
pub use watching::may_go_by_watch;
