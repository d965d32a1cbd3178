//! The record of who let what in, and how its pages stay bounded.
//!
//! A namespace has up to three pages, so that a flood of warnings or of runs pushes no freeze or override out.

mod entries;

use std::collections::BTreeMap;

use chrono::TimeDelta;
pub use entries::*;

use crate::{
    api::{Action, HistoryEntry, Notice},
    names::SYSTEM_NAMESPACE,
    problem::BadValue,
    report::notices,
    room::stored_size,
    text::shorten,
    time::Time,
};

/// Unless the webhook is told otherwise.
pub const KEPT_FOR: TimeDelta = TimeDelta::days(7);
/// The most entries on one page, and the most bytes that they take as they are stored.
pub const MOST_ENTRIES: usize = 1000;
const MOST_BYTES: usize = 600_000;
/// The most entries that wait to be stored. Warnings give way when half as many do.
const MOST_PENDING: usize = 20_000;

/// The namespace and the name of a `MaintenanceHistory`.
pub type PageKey = (String, &'static str);

impl From<Notice> for HistoryEntry {
    fn from(Notice { id, time, action, actor, namespace, subject, reason, .. }: Notice) -> Self {
        let (actor, subject, reason) =
            (shorten(&actor, 253), shorten(&subject, 300), shorten(&reason, notices::LONGEST_REASON));
        Self {
            id,
            time,
            first_time: time,
            count: 1,
            action,
            actor,
            namespace,
            subject,
            reason,
            covers: Vec::new(),
            run: None,
        }
    }
}

impl HistoryEntry {
    pub fn page(&self) -> PageKey {
        let name = match self.action {
            Action::Warned => "warnings",
            Action::WindowChanged | Action::Froze | Action::Unfroze | Action::Overrode | Action::Approved => {
                "decisions"
            }
            _ => "runs",
        };
        (self.namespace.clone().unwrap_or(SYSTEM_NAMESPACE.into()), name)
    }

    /// Takes in another report with the same id. Only warnings repeat; anything else has been reported twice.
    fn absorb(&mut self, other: Self) -> bool {
        let repeats = self.action == Action::Warned;
        if repeats {
            self.count = self.count.saturating_add(other.count);
            self.first_time = self.first_time.min(other.first_time);
            self.time = self.time.max(other.time);
            self.reason = other.reason;
        }
        repeats
    }
}

/// The entries that wait to be stored, with repeats counted.
#[derive(Default)]
pub struct Pending {
    pages: BTreeMap<PageKey, BTreeMap<String, HistoryEntry>>,
    count: usize,
}

impl Pending {
    /// False if there is no room for all. What gives way is then a warning, or the oldest entry of the fullest page.
    pub fn add(&mut self, entry: HistoryEntry) -> bool {
        let page = entry.page();
        if let Some(known) = self.pages.get_mut(&page).and_then(|entries| entries.get_mut(&entry.id)) {
            known.absorb(entry);
            return true;
        }
        let is_page_full = self.pages.get(&page).is_some_and(|entries| entries.len() >= MOST_ENTRIES * 2);
        if entry.action == Action::Warned && (is_page_full || self.count >= MOST_PENDING / 2) {
            return false;
        }
        self.pages.entry(page).or_default().insert(entry.id.clone(), entry);
        if !is_page_full && self.count < MOST_PENDING {
            self.count += 1;
            return true;
        }
        if let Some(fullest) = self.pages.values_mut().max_by_key(|entries| entries.len()) {
            let oldest = fullest.values().min_by_key(|entry| entry.time).map(|entry| entry.id.clone());
            fullest.remove(&oldest.unwrap_or_default());
        }
        false
    }

    pub fn take(&mut self) -> Vec<(PageKey, Vec<HistoryEntry>)> {
        let pages = std::mem::take(self).pages.into_iter();
        pages.map(|(page, entries)| (page, entries.into_values().collect())).collect()
    }
}

/// Adds `reports` to a page, and drops what is older than `kept` or too much. Gives those that were news.
pub fn merge(kept: TimeDelta, page: &mut Vec<HistoryEntry>, reports: &[HistoryEntry], now: Time) -> Vec<HistoryEntry> {
    let is_kept = |entry: &HistoryEntry| now - entry.time < kept;
    page.retain(is_kept);
    let mut news = Vec::new();
    for report in reports.iter().filter(|report| is_kept(report)) {
        let is_news = match page.iter_mut().find(|known| known.id == report.id) {
            Some(known) => known.absorb(report.clone()),
            None => {
                page.push(report.clone());
                true
            }
        };
        news.extend(is_news.then(|| report.clone()));
    }
    page.sort_by_key(|entry| entry.time);
    let mut bytes = 0;
    let fitting = page.iter().rev().take(MOST_ENTRIES).take_while(|entry| {
        bytes += stored_size(entry);
        bytes <= MOST_BYTES
    });
    let surplus = page.len() - fitting.count();
    page.drain(..surplus);
    news
}

/// The value of `--history-days`.
pub fn history_days(input: &str) -> Result<u32, BadValue> {
    let days = input.trim().parse().ok().filter(|days| (1..=400).contains(days));
    days.ok_or_else(|| BadValue::new(input, "is not a number of days from 1 to 400"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Target;

    fn warning(name: usize, seconds: i64) -> HistoryEntry {
        let target = Target { namespace: Some("shop".into()), name: name.to_string(), ..Target::default() };
        warned(&target, "alice", "closed".into(), Time::default() + TimeDelta::seconds(seconds))
    }

    #[test]
    fn a_flood_of_warnings_is_counted_or_bounded_and_leaves_room_for_a_freeze() {
        let mut pending = Pending::default();
        assert!((0..100_000).all(|at| pending.add(warning(0, at))));
        let refused = (1..100_000).filter(|name| !pending.add(warning(*name, 0))).count();
        assert!(refused > 90_000 && pending.add(HistoryEntry { action: Action::Froze, ..warning(0, 0) }));
        let (_, reports) = pending.take().into_iter().find(|(page, _)| page.1 == "warnings").unwrap();
        let mut page = Vec::new();
        merge(KEPT_FOR, &mut page, &reports, Time::default());
        assert_eq!((page.len(), page.last().unwrap().count), (MOST_ENTRIES, 100_000));
    }

    #[test]
    fn what_is_reported_twice_is_one_entry_and_goes_after_a_week() {
        let freeze = [HistoryEntry { action: Action::Froze, ..warning(0, 0) }];
        let mut page = Vec::new();
        assert_eq!([(); 2].map(|()| merge(KEPT_FOR, &mut page, &freeze, Time::default()).len()), [1, 0]);
        assert_eq!(page, freeze);
        assert!(merge(KEPT_FOR, &mut page, &freeze, Time::default() + KEPT_FOR).is_empty() && page.is_empty());
    }
}
