//! The four ways in which a run's objects are written. Each has its own state, and the stages are the same for all.

mod external;
mod payload;
mod receipt;
mod sync;

use external::ExternalWriter;
pub(in crate::lifecycle) use payload::PayloadWriter;
pub use payload::is_announced_write;
use receipt::ReceiptWriter;
use sync::SyncWriter;

use super::{
    active::{ActiveRun, Context},
    request::Request,
};
use crate::{
    api::RunKind,
    machine::{Reason, Stage},
};

pub(in crate::lifecycle) enum Writer {
    /// One object, by one write that carries a receipt.
    Receipt(ReceiptWriter),
    /// The objects of a release, from its payload.
    Payload(PayloadWriter),
    /// Argo CD or Flux, once it has been woken.
    Sync(SyncWriter),
    /// Somebody else writes the change, or nobody does. If it is undone, that takes a receipt.
    External(ExternalWriter),
}

impl Writer {
    pub fn of(kind: &RunKind) -> Self {
        match kind {
            RunKind::Change => Self::Receipt(ReceiptWriter::default()),
            RunKind::Release(_) => Self::Payload(PayloadWriter::default()),
            RunKind::Sync(..) => Self::Sync(SyncWriter),
            _ => Self::External(ExternalWriter),
        }
    }

    /// For a run that waits: whether it can be written. If its turn has come, this begins its attempt.
    pub fn check(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        match self {
            Self::Receipt(writer) => writer.check_target(active, context),
            Self::Payload(writer) => writer.check_release(active, context),
            Self::Sync(writer) => writer.check_sync(active, context),
            Self::External(_) => active.keep_waiting(),
        }
    }

    pub fn start(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        match self {
            Self::Receipt(writer) => writer.start_target(active, context),
            Self::Payload(writer) => writer.start_release(active, context),
            Self::Sync(writer) => writer.start_sync(active, context),
            Self::External(writer) => writer.start_direct(active, context),
        }
    }

    /// Writes what is left after the start, which only a release has.
    pub fn write(&mut self, active: &mut ActiveRun, stage: Stage, context: &Context) -> Option<Request> {
        match self {
            Self::Payload(writer) if stage == Stage::Pruning => writer.prune(active, context),
            Self::Payload(writer) => writer.write_release(active, context),
            _ => active.end(Reason::Unknown, "it has a stage that only a release can have"),
        }
    }

    pub fn undo(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        match self {
            Self::Payload(writer) => writer.undo_release(active, context),
            _ => ReceiptWriter::default().undo_target(active, context),
        }
    }

    pub fn clean_up(&mut self, active: &mut ActiveRun, context: &Context) -> Option<Request> {
        match self {
            Self::Payload(writer) => writer.settle_payload(active, context),
            _ => ReceiptWriter::default().unmark(active, context),
        }
    }

    /// For an object that has been read or written anew.
    pub fn forget_plan(&mut self) {
        if let Self::Receipt(writer) = self {
            *writer = ReceiptWriter::default();
        }
    }
}
