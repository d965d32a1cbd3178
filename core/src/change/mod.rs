//! A denied request as something that can be stored, folded with others, and replayed on an object that has moved on.

mod difference;
mod field_set;
mod folding;
mod marks;
mod merge;
mod ownership;
mod reverse;
mod reverts;
mod shape;
mod steps;
mod summary;
mod write;

pub use difference::{Difference, Place, differences, prune};
pub use folding::{Folded, add_request};
pub use marks::{
    fence, is_marked, is_nudged, mark, marked_replica_sets, receipt, unmark, unmark_among, unmarking_patch,
};
pub use merge::merge;
pub use ownership::{is_apply_by, restore_ownership};
pub use reverse::{has_rollback_receipt, restore_reversed_ownership, reversed};
pub use reverts::{apply_overrules, changes_template, is_live, is_same_content, last_applied_overrules, undoes_a_part};
pub use shape::Shape;
pub use steps::{capture, fold, only_restarts, rebase, replay, replay_except};
pub use summary::{step_differences, summarize};
pub use write::Write;
