//! Reads request bodies within a limit on each, a limit on all together, and a time.
//!
//! A body is charged for the bytes that have arrived, not for those that it announces. When there is no room, an
//! unfinished body that is larger or has stalled makes way.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use maint_core::names::MAX_BODY_BYTES;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use crate::metrics::Failure;

/// This much of each body is bounded by the number of connections, and is not charged.
const FREE: usize = 48 << 10;
/// The largest request reaches us through two entries at once, and leaves room for others.
const BUDGET: usize = 3 * MAX_BODY_BYTES;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(8);
/// The API server sends even its largest body sooner than this.
const STALLED_AFTER: Duration = Duration::from_secs(1);

type Refusal = (StatusCode, &'static str);
const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than the limit of 32 MiB\n");
const NO_ROOM: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "too many large bodies at once\n");

#[derive(Default)]
pub struct Bodies {
    budget: Mutex<Budget>,
    freed: Notify,
}

#[derive(Default)]
struct Budget {
    used: usize,
    next_id: u64,
    unfinished: HashMap<u64, Unfinished>,
}

struct Unfinished {
    charged: usize,
    since: Instant,
    evict: Arc<Notify>,
}

/// A body, and its share of the budget.
pub struct ReadBody<'a> {
    pub bytes: Vec<u8>,
    _share: Option<Share<'a>>,
}

struct Share<'a> {
    bodies: &'a Bodies,
    id: u64,
    charged: usize,
    evict: Arc<Notify>,
}

impl Bodies {
    pub async fn read(&self, body: Body) -> Result<ReadBody<'_>, Refusal> {
        let slow = (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n");
        let read = timeout(READ_TIMEOUT, self.collect(body)).await.unwrap_or(Err(slow));
        read.inspect_err(|(_, why)| Failure::DropBody.report(why.trim_end()))
    }

    async fn collect(&self, mut body: Body) -> Result<ReadBody<'_>, Refusal> {
        let announced = body.size_hint().upper().unwrap_or(MAX_BODY_BYTES as u64);
        let most = usize::try_from(announced).ok().filter(|size| *size <= MAX_BODY_BYTES).ok_or(TOO_LARGE)?;
        let mut bytes = Vec::with_capacity(most.min(FREE));
        let mut share: Option<Share> = None;
        loop {
            let frame = match &share {
                None => body.frame().await,
                Some(share) => tokio::select! {
                    frame = body.frame() => frame,
                    () = share.evict.notified() => return Err(NO_ROOM),
                },
            };
            let Some(frame) = frame else { break };
            let Ok(data) = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body was cut off\n"))?.into_data() else {
                continue;
            };
            if bytes.len() + data.len() > most {
                return Err(TOO_LARGE);
            }
            if bytes.len() + data.len() > FREE {
                let share = share.get_or_insert_with(|| {
                    // Large blocks of one size can be used again. Pages that are never touched cost nothing.
                    bytes.reserve_exact(if most > 1 << 20 { MAX_BODY_BYTES } else { most });
                    self.begin_share()
                });
                timeout(WAIT_FOR_ROOM, share.charge(data.len(), most)).await.unwrap_or(Err(NO_ROOM))?;
            }
            bytes.extend_from_slice(&data);
        }
        if let Some(share) = &share {
            self.budget.lock().unfinished.remove(&share.id);
        }
        Ok(ReadBody { bytes, _share: share })
    }

    fn begin_share(&self) -> Share<'_> {
        let mut budget = self.budget.lock();
        budget.next_id += 1;
        let (id, evict) = (budget.next_id, Arc::new(Notify::new()));
        budget.unfinished.insert(id, Unfinished { charged: 0, since: Instant::now(), evict: evict.clone() });
        Share { bodies: self, id, charged: 0, evict }
    }
}

impl Share<'_> {
    /// `whole` is the size that this body will have.
    async fn charge(&mut self, bytes: usize, whole: usize) -> Result<(), Refusal> {
        loop {
            let freed = self.bodies.freed.notified();
            if self.try_charge(bytes, whole) {
                return Ok(());
            }
            tokio::select! {
                _ = timeout(STALLED_AFTER / 4, freed) => {}
                () = self.evict.notified() => return Err(NO_ROOM),
            }
        }
    }

    fn try_charge(&mut self, bytes: usize, whole: usize) -> bool {
        let mut budget = self.bodies.budget.lock();
        if budget.used + bytes <= BUDGET {
            budget.used += bytes;
            self.charged += bytes;
            budget.unfinished.entry(self.id).and_modify(|own| own.charged = self.charged);
            return true;
        }
        let others = budget.unfinished.iter().filter(|(id, _)| **id != self.id).map(|(_, other)| other);
        let in_the_way = others.filter(|other| other.charged > whole || other.since.elapsed() > STALLED_AFTER);
        if let Some(largest) = in_the_way.max_by_key(|other| other.charged) {
            largest.evict.notify_one();
        }
        false
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut budget = self.bodies.budget.lock();
        budget.used -= self.charged;
        budget.unfinished.remove(&self.id);
        self.bodies.freed.notify_waiters();
    }
}
