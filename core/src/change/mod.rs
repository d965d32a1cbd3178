//! A denied request as something that can be stored, folded with others, and replayed on an object that has moved on.

mod annotations;
mod difference;
mod field_set;
mod folding;
mod marks;
mod merge;
mod ownership;
mod request;
mod reverse;
mod reverts;
mod shape;
mod steps;
mod summary;
mod write;

pub use annotations::{has_rollback_receipt, is_marked, is_nudged, receipt};
pub use difference::{Difference, Place, differences, prune};
pub use folding::{Folded, add_request};
pub use marks::{fence, mark, marked_replica_sets, unmark, unmarking_patch};
pub use merge::merge;
pub(crate) use ownership::{applied_manifest, is_applied_by, writers};
pub use ownership::{client_side_managers, is_apply_by, restore_ownership};
pub use request::{Built, Call};
pub(crate) use reverse::as_one_step;
pub use reverse::{restore_reversed_ownership, reversed};
pub(crate) use reverts::is_overwritten;
pub use reverts::{apply_overrules, changes_template, is_live, is_same_content, last_applied_overrules, undoes_a_part};
pub use shape::Shape;
pub use steps::{capture, fold, only_restarts, rebase, replay, replay_except};
pub(crate) use steps::{restate, rewrites};
pub(crate) use summary::summarize_step;
pub use summary::{step_differences, summarize};
pub use write::Write;
