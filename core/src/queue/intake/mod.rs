//! How changes and releases become runs, and how they are taken back.

pub mod enqueue;
pub(super) mod release;
pub(super) mod sharing;
pub mod withdrawal;
