//! Which run starts when, and what windows say of that.

mod backlog;
pub mod drains;
pub mod forecast;
pub(super) mod missed;
pub(super) mod observation;
mod pacing;
pub mod readiness;
pub(super) mod reason;
pub mod scheduler;
mod settled_windows;
pub(super) mod shared_forecast;
pub mod slots;
pub mod waking;
pub mod window_status;
