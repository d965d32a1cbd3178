//! What windows guard: their rules and scopes, and the match conditions that are made from them.

mod catalog;
mod cel;
mod drain;
mod gate;
mod platform;
pub mod presets;
pub mod registration;
pub mod rewrites;
mod rule;
mod scope;
mod selector;
mod signal;
mod teams;
mod tool_entries;
mod tools;
mod unattended;
mod window;

pub use catalog::Catalog;
pub use drain::Drain;
pub use gate::{gate_url, matcher};
pub use rule::Rule;
pub use scope::Scope;
pub use selector::Selector;
pub use signal::Signal;
pub(crate) use teams::with_a_say;
pub use tools::Destination;
pub(crate) use tools::{HELM_CONTROLLER, KUSTOMIZE_CONTROLLER, Tool};
pub use unattended::{Format, Subscription, Unattended, secret_name};
pub use window::{Guard, Policy, WhenClosed};
