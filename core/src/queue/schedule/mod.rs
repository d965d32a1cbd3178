//! Which run starts when, and what windows say of that.

pub(crate) mod announcements;
mod backlog;
pub mod drains;
pub mod forecast;
pub(crate) mod missed;
pub(crate) mod observation;
mod pacing;
pub mod readiness;
pub mod reason;
pub mod scheduler;
mod settled_windows;
pub mod shared_forecast;
pub mod slots;

pub mod window_status;
