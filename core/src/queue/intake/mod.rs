//! How changes and releases become runs, and how they are taken back.

pub mod at_once;
pub mod enqueue;
pub mod release;
pub mod sharing;
pub mod syncs;
pub mod withdrawal;
