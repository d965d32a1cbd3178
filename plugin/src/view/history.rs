//! The entries that `history` shows.

use maint_core::{
    api::{Action, HistoryEntry},
    time::{Time, rfc3339},
};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct History {
    /// The earliest first.
    pub entries: Vec<Entry>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(skip)]
    pub at: Time,
    pub time: String,
    pub action: Action,
    pub actor: String,
    pub namespace: Option<String>,
    pub subject: String,
    pub reason: String,
    pub count: u64,
    pub first_time: String,
    pub run: Option<String>,
}

impl History {
    pub fn new(mut stored: Vec<HistoryEntry>, since: Time) -> Self {
        stored.retain(|entry| entry.time >= since);
        stored.sort_by_key(|entry| (entry.time, entry.action));
        let show =
            |HistoryEntry { time, first_time, count, action, actor, namespace, subject, reason, run, .. }| Entry {
                at: time,
                time: rfc3339(time),
                action,
                actor,
                namespace,
                subject,
                reason,
                count,
                first_time: rfc3339(first_time),
                run,
            };
        Self { entries: stored.into_iter().map(show).collect() }
    }
}
