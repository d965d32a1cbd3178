//! Every decision about runs.

pub mod forecast;
mod holders;
mod naming;
mod retention;
pub mod rollout;
pub mod slots;

pub use holders::{guards_between, guards_of, holders};
pub use naming::{Position, position, run_name, run_number};
pub use retention::{HISTORY, surplus};
