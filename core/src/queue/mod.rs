//! Every decision about runs. Each is a function from observed facts to what should be done next; the webhook gathers
//! the facts and carries out the answers, and the plugin asks the same questions.
//!
//! Each folder imports only those that are listed before it:
//!
//! | folder | answers |
//! | --- | --- |
//! | `record` | What is a run called, which windows hold it, and how is its status changed? |
//! | [`index`] | What is known of the cluster? |
//! | `payload` | What is stored of a [`release`]? |
//! | `intake` | Which run does a change join or supersede ([`enqueue`]), and has it been taken back ([`withdrawal`])? |
//! | `schedule` | May it start now ([`readiness`]), which goes first ([`scheduler`]), and when ([`forecast`])? |
//! | `write` | What is written to one object, given what it has become? |
//! | [`lifecycle`] | What is the next request for this run, also after a crash? |

pub mod index;
mod intake;
pub mod lifecycle;
pub(crate) mod payload;
mod record;
mod schedule;
pub(crate) mod write;

pub use index::gates;
pub use intake::{enqueue, withdrawal};
pub use lifecycle::{may_go_by_watch, rollback, rollout, soak};
pub use record::{
    holders::{guards_between, guards_of, holders},
    naming::{Position, position, run_name, run_number},
    retention::{HISTORY, surplus},
    run_status, signature,
};
pub use schedule::{
    drains, forecast, readiness, reason::reason, scheduler, shared_forecast::shared_start, slots, waking, window_status,
};

pub use crate::released::reconcile;

/// Releases: several objects that one run holds, checks and writes as a whole.
pub mod release {
    pub use crate::queue::{
        intake::{
            release::{new_release_run, release_target},
            sharing::{AffectedReleases, affected_releases, step_for, takes_the_place_of},
        },
        lifecycle::is_announced_write,
        payload::{
            HOOK_ANNOTATION, Item, Listed, MANAGER, MAX_OBJECTS, Payload, PayloadError, PayloadSecrets, Timing,
            Untried, annex_namespaces, hide_values, is_addressable, is_payload, is_secret, list_manifest, list_target,
            part_name, qualified_name, read_list, sort_for_writing, why_kept,
        },
        record::holders::guarded_namespaces,
    };
    pub use crate::released::{Plan, release_reconcile as reconcile};
}
