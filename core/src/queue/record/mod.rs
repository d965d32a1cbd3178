//! What can be said of one run from the run alone.

pub(super) mod holders;
pub(super) mod naming;
pub(super) mod retention;
pub mod run_status;
pub mod signature;
