//! How one object is written, given what it has become: with a receipt, or from a payload.

mod from_payload;
mod merging;
mod with_receipt;

pub(crate) use from_payload::{Merged, ObjectPlan};
pub(super) use merging::merge_around_others;
pub(super) use with_receipt::{Replay, ReplayPlan, plan_replay};
