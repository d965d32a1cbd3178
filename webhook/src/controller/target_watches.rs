//! Watches, as a run's author, of the objects whose rollouts the run follows.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::TryStreamExt;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};
use tracing::Instrument;

use crate::api::{ApiResult, ImpersonatedClient, Text};

/// Each takes a connection. Any further objects are read instead, as are those that their author may not watch.
static ROOM: Semaphore = Semaphore::const_new(128);
const REOPEN_AFTER: Duration = Duration::from_secs(5);

/// A longer object is read each time instead.
const LONGEST_KEPT: usize = 64 << 10;

type Latest = Option<Text>;

/// The watches end when this is dropped.
#[derive(Default)]
pub struct TargetWatches {
    latest: HashMap<String, watch::Receiver<Latest>>,
    tasks: JoinSet<()>,
}

impl TargetWatches {
    /// The JSON of `author`'s target, once its watch has brought it. Asking opens that watch.
    pub fn latest(&mut self, author: &ImpersonatedClient) -> Option<String> {
        let open = || {
            let (sender, receiver) = watch::channel(None);
            self.tasks.spawn(keep_watching(author.clone(), sender).in_current_span());
            receiver
        };
        self.latest.entry(author.target().key()).or_insert_with(open).borrow().as_ref().map(Text::to_string)
    }
}

async fn keep_watching(author: ImpersonatedClient, latest: watch::Sender<Latest>) {
    let Ok(_place) = ROOM.acquire().await else { return };
    loop {
        let ended = watch_once(&author, &latest).await;
        latest.send_replace(None);
        if let Err(error) = ended {
            tracing::debug!(object = author.target().key(), error = error.message, "not watched, so it is read");
            if error.is_refusal() {
                return;
            }
        }
        tokio::time::sleep(REOPEN_AFTER).await;
    }
}

/// An object that is going, or that has only the target's name, is left to a read, which tells what became of it.
async fn watch_once(author: &ImpersonatedClient, latest: &watch::Sender<Latest>) -> ApiResult<()> {
    let uid = &author.target().uid;
    let is_target = |text: &Text| {
        let object = (text.get().len() <= LONGEST_KEPT).then(|| serde_json::from_str::<Value>(text.get()).ok());
        object.flatten().is_some_and(|object| {
            object["metadata"]["deletionTimestamp"].is_null() && (uid.is_empty() || object["metadata"]["uid"] == **uid)
        })
    };
    let (listed, events) = author.watch().await?;
    latest.send_replace(listed.filter(is_target));
    let mut events = pin!(events);
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                latest.send_replace(Some(object).filter(is_target));
            }
            WatchEvent::Deleted(_) => drop(latest.send_replace(None)),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(_) => break,
        }
    }
    Ok(())
}
