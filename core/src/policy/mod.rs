//! What windows guard: their rules and scopes, and the match conditions that are made from them.

mod catalog;
mod conditions;
mod drain;
mod gate;

mod platform;
pub mod presets;
mod reading;
pub mod registration;
pub mod rewrites;
pub mod route;
mod rule;
mod scope;
mod selector;
mod signal;
mod team_limits;
mod teams;
mod tool_entries;
mod tools;
mod unattended;
mod window;

pub use catalog::Catalog;
pub use drain::Drain;
pub use gate::{gate_url, matcher, secret_name};
pub use rule::Rule;
pub use scope::Scope;
pub use selector::Selector;
pub use signal::Signal;
pub(crate) use teams::windows_deciding_rollback;
pub use unattended::{EVENTS, Format, Subscription, Unattended};
pub use window::{Ground, Guard, Policy, WhenClosed};
