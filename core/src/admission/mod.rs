//! The answer to a request, and its wording.

pub mod direct;
pub mod finishing;
pub mod gitops;
pub mod helm;
mod in_progress;
pub mod judging;
pub mod overflow;
pub mod own_resources;
pub mod recording;
pub mod records;
pub mod releases;
pub mod rollbacks;
mod syncs;
mod verdict;
pub mod wording;

pub use verdict::{Cause, Hold, NotQueued, Verdict};
