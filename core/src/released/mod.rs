//! Adapters that only keep a released path working. Nothing of ours calls them.

mod plan;
pub mod reconcile;
pub mod release_reconcile;

pub use plan::Plan;
