//! What is to be stored because of a request. Only a request of the API server has any effects.

use super::finishing::RecordUpdate;
use crate::{
    admission::ToolPart,
    api::{HistoryEntry, MaintenanceRecord, MaintenanceRun, Target},
    queue::intake::{enqueue::Request, sharing::AffectedReleases, syncs::SyncRequest},
};
pub enum Effect {
    /// Queues the denied change, on top of these releases. What comes of that is the denial's fate.
    Enqueue(Box<Request>, AffectedReleases),
    /// Makes the run for the payload that is being created.
    EnqueueRelease,
    /// Makes or joins the run of a denied sync. What comes of that is the denial's fate.
    EnqueueSync(Box<SyncRequest>),
    /// Cancels the queued run of a sync that has nothing left to deploy.
    Settle(Box<MaintenanceRun>),
    /// Creates the run that follows an admitted change.
    Follow(Box<MaintenanceRun>),
    /// Notes the request in the run of its tool's change. If that comes too late, the request must fail.
    FollowPart(Box<ToolPart>),
    /// Tells this queued run of the admitted request, by `withdrawal::by_admitted_request`.
    Revise(Box<MaintenanceRun>),
    /// It is on record before the tool gets its answer, and so before the tool's next request.
    Advance(Box<RecordUpdate>),
    /// Notes who has edited one of our own resources, once the edit has landed.
    NoteEdit,
    /// This and the rest need not be stored before the answer is given.
    Block(Box<MaintenanceRun>),
    Unblock(Box<Target>),
    Remember(Box<MaintenanceRecord>),
    History(Box<HistoryEntry>),
    /// An entry that counts its occasions, of which this is one.
    CountInHistory {
        occasion: String,
        entry: Box<HistoryEntry>,
    },
    OverrideEvent {
        occasion: String,
        message: String,
    },
    RollbackEvent {
        occasion: String,
        message: String,
    },
}
