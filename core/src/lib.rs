//! Maintenance windows as pure logic. Nothing here does I/O, and the clock is always an argument.
//!
//! Each module imports only those that are listed before it:
//!
//! | module | holds |
//! | --- | --- |
//! | [`names`], [`text`], [`problem`], [`room`] | shared names and limits, users' text made harmless, errors in what people write |
//! | [`time`], [`json`], `cel`, [`machine`] | zones and durations, borrowed JSON and field paths, CEL text, the state tables |
//! | [`api_error`] | what a failed request means |
//! | [`probe`], [`roster`], [`api`], [`review`] | what is stored, in today's form and from earlier ones; an admission request |
//! | [`schedule`], [`calendar`] | when a window is open; an iCalendar file as freezes |
//! | [`change`] | a denied request as something that can be folded and replayed |
//! | [`tools`] | all that is known of Helm, Argo CD, Flux and kubectl |
//! | [`policy`] | what a window guards: rules, presets, scopes, and the webhook's registration |
//! | [`index`] | what is known of the cluster |
//! | [`release`] | a release's objects, their order, and the payload that holds them |
//! | [`queue`] | which run a change joins, and which run starts when |
//! | [`lifecycle`] | the next request for a run, also after a crash |
//! | [`report`] | notices and the history |
//! | [`admission`] | the answer to a request, and the effects that go with it |

pub mod admission;
pub mod api;
pub mod api_error;
pub mod calendar;
mod cel;
pub mod change;
pub mod index;
pub mod json;
pub mod lifecycle;
pub mod machine;
pub mod names;
pub mod policy;
pub mod probe;
pub mod problem;
pub mod queue;
pub mod reach;
pub mod release;
pub mod report;
pub mod review;
pub mod room;
pub mod roster;
pub mod schedule;
pub mod text;
pub mod time;
pub mod tools;
