//! The answer to a request, and its wording.

pub mod judging;
pub mod own_resources;
pub mod recording;
pub mod records;
mod verdict;
pub mod wording;

pub use verdict::{Cause, Hold, NotQueued, Verdict};
