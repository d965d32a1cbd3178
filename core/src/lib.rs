//! Maintenance windows as pure logic. Nothing here does I/O, and the clock is always an argument.
//!
//! The structs of [`resources`] gain a field whenever their resource does, so end a literal of one with
//! `..Default::default()`.
//!
//! Each module imports only those that are listed before it:
//!
//! | module | holds |
//! | --- | --- |
//! | [`names`], [`text`], `problem` | shared names and limits, users' text made harmless, errors in what people write |
//! | [`time`], `json`, [`machine`] | zones and durations, borrowed JSON and field paths, the state tables |
//! | [`api_error`] | what a failed request means |
//! | [`probe`], [`roster`], [`resources`], `review` | what is stored, and an admission request |
//! | `schedule` | when a window is open |
//! | [`calendar`] | an iCalendar file as freezes |
//! | `tools` | all that is known of Helm, Argo CD, Flux and kubectl |
//! | `policy` | what a window guards: rules, [`presets`], scopes, and the webhook's [`registration`] |
//! | [`change`] | a denied request as something that can be folded and replayed |
//! | [`queue`] | every decision about runs: enqueueing, readiness, slots, attempts, the forecast |
//! | [`notify`] | what people are told of, and in which words |
//! | [`history`] | the record of who let what in |
//! | [`admission`] | the verdict on a request, and its [`wording`] |
//! | `released` | adapters that only keep a released path working |

pub mod admission;
pub mod api_error;
pub mod calendar;
pub mod change;
pub mod history;
mod json;
pub mod machine;
pub mod names;
pub mod notify;
mod policy;
pub mod probe;
mod problem;
pub mod queue;
mod released;
pub mod resources;
mod review;
mod room;
pub mod roster;
mod schedule;
pub mod text;
pub mod time;
mod tools;

pub use admission::{Cause, Hold, NotQueued, Verdict, wording};
pub use json::{FieldPath, HEAVIEST_OBJECT, weight};
pub use policy::{Catalog, Drain, Guard, Policy, Rule, Scope, Selector, WhenClosed, presets, registration, rewrites};
pub use policy::{Format, Subscription, Unattended, gate_url, matcher, secret_name};
pub use problem::{BadValue, Problem, keyword, nearest};
pub use queue::rollout;
pub use resources::pacing;
pub use review::{Operation, Review, Unreadable};
pub use schedule::{Interval, Outlook, Schedule, next_admission};
pub use tools::{argo_cd::Destination, undoing_tool};
