//! The payload, and the way through its objects a batch at a time.

use std::{ops::Range, sync::Arc};

use super::PayloadWriter;
use crate::{
    api_error::{ApiError, ErrorKind},
    change::Call,
    lifecycle::{
        active::{ActiveRun, Context},
        objects::{Need, forged},
        request::Request,
    },
    queue::retention::{displaced_payload, keeps_payload},
    release::{Item, Payload, PayloadSecrets, hide_values, qualified_name},
};

/// How many objects of a release are read or sent as dry runs at once.
pub(in crate::lifecycle) const AT_ONCE: usize = 16;

/// A batch ends once its items have this much JSON, since all of them are parsed.
const BYTES_AT_ONCE: usize = 64 << 10;

impl PayloadWriter {
    pub fn on_payload(&mut self, active: &mut ActiveRun, answer: Result<Option<PayloadSecrets>, ApiError>) {
        let refusal = |why: &str| ApiError::new(ErrorKind::Refused, why);
        self.payload = Some(match answer {
            Ok(None) => Err(ApiError::new(ErrorKind::NotFound, "its payload has been deleted, or was never stored")),
            Ok(Some(secrets)) => Payload::of_run(&active.run, &secrets).map(Arc::new).map_err(|why| refusal(&why)),
            Err(error) if error.is_refusal() => Err(refusal(&format!("its payload cannot be read: {error}"))),
            Err(error) => Err(error),
        });
    }

    /// None until it is read.
    pub(in crate::lifecycle) fn payload(&self, active: &ActiveRun) -> Option<Result<Arc<Payload>, ApiError>> {
        if active.is_trusted { self.payload.clone() } else { Some(Err(forged())) }
    }

    /// Takes the objects in `range` from the cursor on, `width` at a time, until `visit` says that each needs nothing
    /// more. It then forgets them, so that a large release is never in memory whole. None once all are done.
    pub(in crate::lifecycle) fn each_object<E>(
        &mut self,
        active: &mut ActiveRun,
        range: Range<usize>,
        width: usize,
        mut visit: impl FnMut(&mut Self, &mut ActiveRun, usize) -> Result<Need, E>,
    ) -> Result<Option<Request>, (usize, E)> {
        active.objects.cursor = active.objects.cursor.max(range.start);
        while active.objects.cursor < range.end {
            let (mut reads, mut writes, mut failure) = (Vec::new(), Vec::new(), None);
            let mut bytes = 0;
            for at in active.objects.cursor..range.end {
                if reads.len() + writes.len() == width || failure.is_some() || bytes > BYTES_AT_ONCE {
                    break;
                } else if active.objects.settled.contains(&at) {
                    continue;
                }
                let payload = self.payload.iter().flatten().filter(|_| !active.is_local);
                bytes += payload.filter_map(|payload| payload.items.get(at)).map(Item::length).sum::<usize>();
                match visit(self, active, at) {
                    Ok(Need::Read) => reads.push(at),
                    Ok(Need::Write(purpose, write)) => writes.push((at, purpose, Call::Write(write))),
                    Ok(Need::Call(purpose, call)) => writes.push((at, purpose, call)),
                    Ok(Need::Nothing) => {
                        active.objects.forget(at);
                        active.objects.settled.insert(at);
                    }
                    Err(error) => failure = Some((at, error)),
                }
            }
            while active.objects.settled.remove(&active.objects.cursor) {
                active.objects.cursor += 1;
            }
            if !writes.is_empty() {
                return Ok(Some(Request::Write(writes)));
            } else if !reads.is_empty() {
                return Ok(Some(Request::Read(reads)));
            } else if let Some(failure) = failure {
                return Err(failure);
            }
        }
        Ok(None)
    }

    /// Keeps the payload of a run that ends, or deletes it.
    pub(in crate::lifecycle) fn settle_payload(
        &mut self,
        active: &mut ActiveRun,
        context: &Context,
    ) -> Option<Request> {
        let is_going = active.is_deleted || active.run.metadata.deletion_timestamp.is_some();
        let keeps = !is_going && active.status.reason.is_some_and(|reason| keeps_payload(&active.run, reason));
        active.save().or_else(|| {
            active.has_cleaned_up = true;
            let instead_of = displaced_payload(context.index, context.entry).map(|run| run.name().to_owned());
            Some(if keeps { Request::KeepPayload { instead_of } } else { Request::DeletePayload })
        })
    }

    /// The request by which the run comes to own its payload or ceases to, unless it has been made.
    pub(super) fn own_payload(&mut self, owns: bool) -> Option<Request> {
        (self.owns_payload.replace(owns) != Some(owns)).then_some(Request::OwnPayload(owns))
    }
}

/// `error` with the name of the object, and without its values if it is a Secret.
pub(in crate::lifecycle) fn about(item: &Item, error: &ApiError) -> ApiError {
    let message = hide_values(&error.message, &item.manifest());
    ApiError::new(error.kind, &format!("{}: {message}", qualified_name(&item.target)))
}
