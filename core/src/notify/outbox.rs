//! What is still to be sent to each receiver, and when. The outbox is stored before anything in it is sent, and again
//! after each delivery, so a leader that dies can only make the next one send something twice.

use std::collections::BTreeMap;

use chrono::{SubsecRound, TimeDelta};
use serde::{Deserialize, Serialize};

use super::notices;
use crate::{
    policy::{Catalog, Subscription},
    queue::index::Index,
    resources::{Action, Notice},
    time::Time,
};

/// Something may be stored this long after the time that it bears.
const SLACK: TimeDelta = TimeDelta::minutes(1);
/// A receiver is also told of what happened this long before the leader first saw it.
const HEAD_START: TimeDelta = TimeDelta::seconds(1);
/// So that the outbox fits in a Secret. What has no room waits where it is stored.
const MOST_PENDING: usize = 100;
const MOST_PENDING_IN_ALL: usize = 400;
/// A message goes once nothing has been added to it for this long, or once it has waited for the longest.
const QUIET: TimeDelta = TimeDelta::seconds(3);
const LONGEST_BURST: TimeDelta = TimeDelta::seconds(20);
/// Chat services take about one message a second.
const BETWEEN_MESSAGES: TimeDelta = TimeDelta::seconds(1);
const LONGEST_BACKOFF: TimeDelta = TimeDelta::seconds(20);
const LONGEST_RETRY_AFTER: TimeDelta = TimeDelta::hours(1);

/// By [`Subscription::receiver`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outbox(pub BTreeMap<String, Mailbox>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mailbox {
    /// Whatever happened earlier has been taken in, or came before the receiver.
    since: Time,
    /// The ids of what has been taken in from then on, with the second in which it happened.
    taken: BTreeMap<String, i64>,
    pub pending: Vec<Notice>,
}

/// Each receiver that a window names, with one of its subscriptions.
pub fn receivers(catalog: &Catalog) -> BTreeMap<String, Subscription> {
    let all = catalog.policies().iter().flat_map(|policy| &policy.unattended.subscriptions);
    all.map(|subscription| (subscription.receiver(), subscription.clone())).collect()
}

impl Outbox {
    /// Takes in what is new. Gives how many notices were dropped, because no window names their receiver any more.
    pub fn collect(&mut self, index: &Index, now: Time) -> usize {
        let receivers = receivers(index.windows.catalog());
        let gone = self.0.extract_if(.., |name, _| !receivers.contains_key(name));
        let dropped = gone.map(|(_, mailbox)| mailbox.pending.len()).sum();
        let room = (MOST_PENDING_IN_ALL / receivers.len().max(1)).clamp(1, MOST_PENDING);
        for name in receivers.into_keys() {
            let since = (now - HEAD_START).trunc_subsecs(0);
            self.0.entry(name).or_insert(Mailbox { since, taken: BTreeMap::new(), pending: Vec::new() });
        }
        let Some(since) = self.0.values().map(|mailbox| mailbox.since).min() else { return dropped };
        for (name, notices) in notices::by_receiver(index, since) {
            self.0.get_mut(&name).into_iter().for_each(|mailbox| mailbox.take(&notices, room, now));
        }
        dropped
    }

    /// Notes that the notices with these ids have reached `receiver`.
    pub fn delivered(&mut self, receiver: &str, ids: &[String]) {
        if let Some(mailbox) = self.0.get_mut(receiver) {
            mailbox.pending.retain(|notice| !ids.contains(&notice.id));
        }
    }
}

impl Mailbox {
    fn take(&mut self, notices: &[Notice], room: usize, now: Time) {
        let is_new =
            |notice: &&Notice| (self.since..now + SLACK).contains(&notice.time) && !self.taken.contains_key(&notice.id);
        let new: Vec<&Notice> = notices.iter().filter(is_new).take(room.saturating_sub(self.pending.len())).collect();
        let Some(latest) = new.last().map(|notice| notice.time.min(now)) else { return };
        self.taken.extend(new.iter().map(|notice| (notice.id.clone(), notice.time.timestamp())));
        self.pending.extend(new.into_iter().cloned());
        self.since = self.since.max((latest - SLACK).trunc_subsecs(0));
        let since = self.since.timestamp();
        self.taken.retain(|_, second| *second >= since);
    }

    /// When what is pending should be sent, so that a burst becomes one message.
    pub fn due_at(&self) -> Option<Time> {
        let times = || self.pending.iter().map(|notice| notice.time);
        let (first, last) = times().min().zip(times().max())?;
        let is_test = self.pending.iter().any(|notice| notice.action == Action::Test);
        Some(if is_test { first } else { (last + QUIET).min(first + LONGEST_BURST) })
    }
}

/// The pause before the next request to a receiver, after so many failures in a row. `retry_after` is that header.
pub fn pause(failures: u32, retry_after: Option<&str>, now: Time) -> TimeDelta {
    let asked = retry_after.map(str::trim).and_then(|text| match text.parse::<u32>() {
        Ok(seconds) => Some(TimeDelta::seconds(seconds.into())),
        Err(_) => chrono::DateTime::parse_from_rfc2822(text).ok().map(|date| date.to_utc() - now),
    });
    let own = (BETWEEN_MESSAGES * (1 << failures.saturating_sub(1).min(10))).min(LONGEST_BACKOFF);
    asked.map_or(own, |asked| asked.clamp(BETWEEN_MESSAGES, LONGEST_RETRY_AFTER))
}
