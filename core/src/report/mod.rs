//! What people are told of, and the record of who let what in.

pub mod history;
pub mod message;
pub mod notices;
mod openings;
pub mod outbox;
