//! What is still to be sent to each receiver, and when. The outbox is stored before anything in it is sent, and again
//! after each delivery, so a leader that dies can only make the next one send something twice.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{SubsecRound, TimeDelta};
use serde::{Deserialize, Serialize};

use super::{notices, openings};
use crate::{
    api::{Action, Notice},
    index::Index,
    policy::{Catalog, Subscription},
    room::stored_size,
    time::Time,
};

/// Something may be stored this long after the time that it bears.
const SLACK: TimeDelta = TimeDelta::minutes(1);
/// A receiver is also told of what happened this long before the leader first saw it.
const HEAD_START: TimeDelta = TimeDelta::seconds(1);
/// What is stored from then on is told of, though it bears the time of a replica whose clock is this far behind.
const SLOWEST_CLOCK: TimeDelta = TimeDelta::seconds(10);
/// What all mailboxes may take, so that the outbox fits in a Secret. What has no room waits where it is stored.
const ROOM: usize = 600_000;
/// One namespace may fill this part of a mailbox.
const SHARES: usize = 4;
/// How much of one namespace is sent before another has its turn.
const TURN_BYTES: usize = 8000;
/// A message goes once nothing has been added to it for this long, or once it has waited for the longest.
const QUIET: TimeDelta = TimeDelta::seconds(3);
const LONGEST_BURST: TimeDelta = TimeDelta::seconds(20);
/// Chat services take about one message a second.
const BETWEEN_MESSAGES: TimeDelta = TimeDelta::seconds(1);
const LONGEST_BACKOFF: TimeDelta = TimeDelta::seconds(20);
/// A refusal that will last is tried again this often, in case it came from a proxy that was restarting.
const MOST_REFUSALS: u32 = 3;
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
    /// An earlier `since` for each namespace whose notices have not all had room.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    behind: BTreeMap<String, Time>,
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
        let room = ROOM / receivers.len().max(1);
        for name in receivers.into_keys() {
            self.0.entry(name).or_insert_with_key(|name| {
                let since = (now - SLOWEST_CLOCK).trunc_subsecs(0);
                Mailbox::new(since, notices::by_receiver(index, since).remove(name).unwrap_or_default(), now)
            });
        }
        let times = self.0.values().flat_map(|mailbox| mailbox.behind.values().chain([&mailbox.since]));
        let Some(&since) = times.min() else { return dropped };
        let mut notices = notices::by_receiver(index, since);
        let is_new = |name: &str, notice: &Notice| self.0.get(name).is_some_and(|mailbox| mailbox.is_new(notice, now));
        for (window, policy) in index.windows.iter().filter(|(_, policy)| policy.unattended.reports_openings()) {
            for (name, notice) in openings::of_window(index, (window, policy), &is_new, now) {
                let known = notices.entry(name).or_default();
                if known.iter().all(|other| other.id != notice.id) {
                    known.insert(known.partition_point(|other| other.time <= notice.time), notice);
                }
            }
        }
        for (name, mailbox) in &mut self.0 {
            mailbox.take(notices.get(name).map_or(&[], Vec::as_slice), room, now);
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

fn home(notice: &Notice) -> &str {
    notice.namespace.as_deref().unwrap_or_default()
}

impl Mailbox {
    /// For a receiver that is first seen `now`, and is spared what has `happened` from `since` on.
    fn new(since: Time, happened: Vec<Notice>, now: Time) -> Self {
        let earlier = happened.into_iter().filter(|notice| notice.time < (now - HEAD_START).trunc_subsecs(0));
        let taken = earlier.map(|notice| (notice.id, notice.time.timestamp())).collect();
        Self { since, taken, behind: BTreeMap::new(), pending: Vec::new() }
    }

    fn is_new(&self, notice: &Notice, now: Time) -> bool {
        let since = self.behind.get(home(notice)).copied().unwrap_or(self.since);
        (since..now + SLACK).contains(&notice.time) && !self.taken.contains_key(&notice.id)
    }

    /// `notices` are in order of time. The namespaces take turns, both in getting room and in being sent.
    fn take(&mut self, notices: &[Notice], room: usize, now: Time) {
        let new: Vec<&Notice> = notices.iter().filter(|notice| self.is_new(notice, now)).collect();
        if new.is_empty() && self.behind.is_empty() {
            return;
        }
        let horizon = new.last().map_or(self.since, |latest| (latest.time.min(now) - SLACK).trunc_subsecs(0));
        // A notice's turn is the room that its namespace's earlier ones take.
        let mut filled: BTreeMap<String, usize> = BTreeMap::new();
        let mut turn = |notice: &Notice| {
            let bytes = filled.entry(home(notice).to_owned()).or_default();
            let size = if *bytes <= room / SHARES { stored_size(notice) } else { 1 };
            std::mem::replace(bytes, *bytes + size)
        };
        let mut used = stored_size(self);
        let mut pending: Vec<(usize, Notice)> = self.pending.drain(..).map(|notice| (turn(&notice), notice)).collect();
        let mut new: Vec<(usize, &Notice)> = new.into_iter().map(|notice| (turn(notice), notice)).collect();
        new.sort_by_key(|(turn, _)| *turn);
        let known = pending.len();
        let mut behind: BTreeMap<String, Time> = BTreeMap::new();
        for (turn, notice) in new {
            let size = || stored_size(notice) + 2 * notice.id.len();
            let fits = turn <= room / SHARES && !behind.contains_key(home(notice)) && used + size() <= room;
            if fits || pending.is_empty() {
                used += size();
                self.taken.insert(notice.id.clone(), notice.time.timestamp());
                pending.push((turn, notice.clone()));
            } else {
                let floor = self.behind.get(home(notice)).copied().unwrap_or(self.since);
                behind.entry(home(notice).to_owned()).or_insert(notice.time.min(horizon).trunc_subsecs(0).max(floor));
            }
        }
        let has_news = pending.len() > known || !behind.keys().eq(self.behind.keys());
        // Within one message the order stays that of time.
        pending.sort_by_key(|(turn, _)| turn / TURN_BYTES);
        self.pending = pending.into_iter().map(|(_, notice)| notice).collect();
        if has_news {
            self.since = self.since.max(horizon);
            let is_ahead = |notice: &&Notice| behind.get(home(notice)).is_some_and(|since| notice.time >= *since);
            let ahead: BTreeSet<&String> = notices.iter().filter(is_ahead).map(|notice| &notice.id).collect();
            self.taken.retain(|id, second| *second >= self.since.timestamp() || ahead.contains(id));
            self.behind = behind;
        }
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

/// What to make of a receiver's answer.
#[derive(Debug, PartialEq)]
pub enum Delivery {
    Taken,
    Retry,
    /// It is tried again too, but not for long.
    Refused,
    /// The receiver dislikes something in the message, so its notices are sent one by one.
    Split,
    /// Sending it again would only keep the later ones waiting.
    Drop,
}

impl Delivery {
    /// For a message of so many `notices`, which has been refused `earlier` times. A Teams connector reports some
    /// failures in the `body` of a 200.
    pub fn of(status: u16, body: &[u8], notices: usize, earlier: u32) -> Self {
        match status {
            200..300 if String::from_utf8_lossy(body).contains("delivery failed") => Self::Retry,
            200..300 => Self::Taken,
            400 | 413 | 422 if notices > 1 => Self::Split,
            400 | 404 | 410 | 413 | 422 if earlier >= MOST_REFUSALS => Self::Drop,
            400 | 404 | 410 | 413 | 422 => Self::Refused,
            _ => Self::Retry,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_fits_the_room_delays_no_other_namespace_and_is_sent_once_in_the_end() {
        let at = |seconds: i64| Time::default() + TimeDelta::days(1) + TimeDelta::seconds(seconds);
        let notice = |namespace: &str, number: i64| Notice {
            id: format!("{namespace}-{number}"),
            time: at(number / 3),
            action: Action::Overrode,
            actor: "alice".into(),
            namespace: Some(namespace.into()),
            subject: String::new(),
            reason: "\u{1}".repeat(600),
            command: String::new(),
        };
        let all: Vec<Notice> = (0..600).map(|number| notice("loud", number)).chain([notice("quiet", 600)]).collect();
        let mut mailbox = Mailbox::new(at(0), Vec::new(), at(0));
        let mut sent = Vec::new();
        for second in (0..2000).step_by(10) {
            let stored = all.iter().take_while(|notice| notice.time <= at(second)).count();
            mailbox.take(&all[..stored], 100_000, at(second));
            assert!(stored_size(&mailbox) <= 100_000);
            if second > 300 {
                sent.extend(mailbox.pending.drain(..mailbox.pending.len().min(5)).map(|notice| notice.id));
            }
        }
        assert!(sent[..5].contains(&"quiet-600".to_owned()), "{:?}", &sent[..5]);
        assert_eq!((sent.len(), BTreeSet::from_iter(&sent).len()), (601, 601));
        assert!(mailbox.behind.is_empty());
    }
}
