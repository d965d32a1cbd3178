//! The answer to a request, and its wording.

pub mod gitops;
pub mod helm;
pub mod judging;
pub mod overflow;
pub mod own_resources;
pub mod recording;
pub mod records;
pub mod releases;
pub mod rollbacks;
mod verdict;
pub mod wording;

pub use verdict::{Cause, Hold, NotQueued, Verdict};
