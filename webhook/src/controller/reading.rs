//! Reads the objects of a run, within a bound on the memory that all runs take together.
//!
//! Small objects and payloads are read freely. One run at a time may hold large ones.

use std::sync::Arc;

use futures::{StreamExt, stream};
use maint_core::{
    api::ObjectChange,
    api_error::{ApiError, ErrorKind},
    json::weight,
    lifecycle::{Lifecycle, TargetRead},
};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::target_watches::TargetWatches;
use crate::api::{ApiResult, ImpersonatedClient, Schemas, parse};

/// How many reads or dry runs of one run go on at once.
pub const AT_ONCE: usize = 8;
/// What the objects that are read together may weigh.
const BATCH_WEIGHT: usize = 2 << 20;

static READS: Semaphore = Semaphore::const_new(2 * AT_ONCE);
static LARGE: Semaphore = Semaphore::const_new(1);

/// One run's turn to hold large things. It ends when this is dropped.
#[derive(Default)]
pub struct Turn {
    permit: Option<SemaphorePermit<'static>>,
    is_wanted: bool,
}

impl Turn {
    /// If not, the caller drops what it has read, and the lifecycle asks for it again after [`Self::wait`].
    pub fn allows(&mut self, is_large: bool) -> bool {
        if is_large && self.permit.is_none() {
            self.permit = LARGE.try_acquire().ok();
            self.is_wanted = self.permit.is_none();
            return !self.is_wanted;
        }
        true
    }

    pub fn is_held(&self) -> bool {
        self.permit.is_some()
    }

    pub fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    pub async fn wait(&mut self) {
        self.permit = LARGE.acquire().await.ok();
        self.is_wanted = false;
    }
}

/// Tells `lifecycle` of as many of the `objects` of its release or its tool as there is room for.
pub async fn read_release(
    lifecycle: &mut Lifecycle,
    objects: Vec<usize>,
    (author, schemas): (&ImpersonatedClient, &Schemas),
    mut watches: Option<&mut TargetWatches>,
    turn: &mut Turn,
) {
    let mut reads = Vec::new();
    for at in objects {
        let author = author.at(lifecycle.target(at));
        let watched = watches.as_mut().and_then(|watches| watches.latest(&author));
        reads.push(async move {
            let _place = READS.acquire().await;
            (at, if let Some(text) = watched { Ok(text) } else { author.get_text().await })
        });
    }
    let (mut answers, mut taken, mut batch) = (stream::iter(reads).buffered(AT_ONCE), 0, Vec::new());
    while taken <= BATCH_WEIGHT
        && let Some((at, answer)) = answers.next().await
    {
        let own = answer.as_ref().map_or(0, |text| weight(text.as_bytes()));
        if !turn.allows(own > BATCH_WEIGHT) {
            break;
        }
        taken += own;
        batch.push((at, answer));
    }
    drop(answers);
    for (at, answer) in batch {
        let object = lifecycle.run().release_objects().get(at);
        let needs_no_shape = object.is_none_or(|it| it.change == ObjectChange::Created || !it.is_applied());
        let read = match answer.and_then(|text| parse(&text)) {
            Ok(live) if needs_no_shape => Ok(TargetRead::Found(Arc::new(live), Arc::default())),
            Ok(live) => with_shape(&author.at(lifecycle.target(at)), schemas, Arc::new(live)).await,
            // A release may be about to define the kind.
            Err(error) if error.is_absent() => Ok(TargetRead::Gone),
            Err(error) => Err(error),
        };
        lifecycle.on_read(at, read.unwrap_or_else(TargetRead::Failed));
    }
}

/// For a single run. `known` is its target, if that need not be read.
pub async fn read_target(author: &ImpersonatedClient, schemas: &Schemas, known: Option<Arc<Value>>) -> TargetRead {
    let read = async {
        let live = if known.is_some() { known } else { author.read().await?.map(Arc::new) };
        let Some(live) = live else { return Ok(TargetRead::Gone) };
        with_shape(author, schemas, live).await
    };
    read.await.unwrap_or_else(TargetRead::Failed)
}

async fn with_shape(author: &ImpersonatedClient, schemas: &Schemas, live: Arc<Value>) -> ApiResult<TargetRead> {
    // The schema is read with our own rights, so a failure says nothing about the run.
    let shape = schemas.shape(author.target()).await;
    Ok(TargetRead::Found(live, shape.map_err(|error| ApiError { kind: ErrorKind::Unavailable, ..error })?))
}
