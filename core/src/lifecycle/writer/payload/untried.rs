//! An object that the API server refuses until the release has made room for it, as a CRD does that gains a field.
//!
//! What its apply changes is not known beforehand. So every window over its kind holds it, any change to it since its
//! author saw it is a conflict, and a rollback leaves it.

use serde_json::Value;

use super::PayloadWriter;
use crate::{
    api_error::{ApiError, ErrorKind},
    change::Call,
    lifecycle::{
        Purpose,
        active::ActiveRun,
        objects::Need,
        writer::payload::check::{Check, Checked},
    },
    release::{Item, Payload, content_digest},
};

impl Payload {
    /// Whether the refusal of `item`'s dry run may go away once the release has begun.
    pub(in crate::lifecycle) fn may_skip_dry_run(&self, item: &Item, error: &ApiError) -> bool {
        let is_refused = error.kind == ErrorKind::Refused || error.is_absent();
        (is_refused && item.untried.is_some()) || (error.is_absent() && self.prepares_for(&item.target))
    }
}

impl Item {
    pub(in crate::lifecycle) fn apply_untried(&self, purpose: Purpose) -> Need {
        match &self.untried {
            Some(untried) if !untried.force => Need::Call(purpose, Call::ApplyUnforced(self.manifest())),
            _ => Need::Write(purpose, self.apply(None)),
        }
    }
}

impl PayloadWriter {
    /// For one that exists. RBAC speaks first, so even a refused dry run shows that its author may write it.
    pub(in crate::lifecycle) fn check_untried(
        &self,
        active: &ActiveRun,
        at: usize,
        payload: &Payload,
        live: Option<&Value>,
    ) -> Result<Checked, ApiError> {
        let item = &payload.items[at];
        match active.objects.written(at, Purpose::DryRun) {
            None => return Ok(Checked::Needs(item.apply_untried(Purpose::DryRun))),
            Some(Err(error)) if !payload.may_skip_dry_run(item, &error) => return Err(final_if_conflict(error)),
            Some(_) => {}
        }
        let has_changed = item.base.as_ref().is_some_and(|base| live.map(content_digest).as_ref() != Some(base));
        let conflicts = Vec::from_iter(has_changed.then(|| item.whole_conflict("changed")));
        Ok(Checked::done(Check { changes: true, conflicts, ..Check::default() }))
    }

    /// Sends its manifest, for this purpose.
    pub(in crate::lifecycle) fn send_untried(
        &self,
        active: &ActiveRun,
        at: usize,
        item: &Item,
        purpose: Purpose,
    ) -> Result<Need, ApiError> {
        match active.objects.written(at, purpose) {
            None => Ok(item.apply_untried(purpose)),
            Some(answer) => answer.map(|_| Need::Nothing).map_err(final_if_conflict),
        }
    }
}

/// The apply names no version, so a conflict is one with another field manager.
fn final_if_conflict(error: ApiError) -> ApiError {
    if error.kind == ErrorKind::Conflict { ApiError { kind: ErrorKind::Refused, ..error } } else { error }
}
