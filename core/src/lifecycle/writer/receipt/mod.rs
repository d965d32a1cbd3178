//! Writes a single change, with a receipt.

mod check;
mod replay;
mod write;

#[derive(Default)]
pub(in crate::lifecycle) struct ReceiptWriter {
    /// For the target as last read, and for this version of the windows.
    plan: Option<((u64, u64), replay::ReplayPlan)>,
}
