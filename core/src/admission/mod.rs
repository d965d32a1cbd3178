//! The answer to a request, and its wording.

mod verdict;
pub mod wording;

pub use verdict::{Cause, Hold, NotQueued, Verdict};
