//! What the commands know, worked out from what they fetched. Nothing here does I/O or reads the clock.
//!
//! What a view serialises to is the output of `-o json`, whose keys are a public contract.

pub mod calendar;
pub mod check;
pub mod diff;
pub mod doctor;
pub mod freezes;
mod health;
pub mod history;
pub mod overrides;
mod queue;
pub mod release;
pub mod replicas;
mod status;
pub mod team;
mod window;

pub use health::{Controller, Health};
pub use queue::{Holders, NamespaceLabels, Run, Start, queue};
pub use status::{Snapshot, Status};
pub use window::{Freeze, Window, catalog};
