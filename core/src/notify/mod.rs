//! Telling people what has happened.
//!
//! A notice is worked out from what is stored: runs, overrides, and what the recorder has put in a window's status.
//! The leader copies new ones into the outbox, which outlasts it, and takes them out once they are delivered.
//!
//! | question | answered in |
//! | --- | --- |
//! | What has happened, and who wants to know? | [`notices`] |
//! | What is still to be sent, and when? | [`outbox`] |
//! | What does the request look like? | [`message`] |

pub mod message;
pub mod notices;
pub mod outbox;
