//! How stores that many namespaces share stay within their bounds.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;

/// The bytes that `value` takes once the API server has encoded it. Go writes five characters as six bytes each.
pub(crate) fn stored_size(value: &impl Serialize) -> usize {
    let json = serde_json::to_string(value).unwrap_or_default();
    json.len() + 5 * ['<', '>', '&', '\u{2028}', '\u{2029}'].iter().map(|it| json.matches(*it).count()).sum::<usize>()
}

/// Drops entries until their sizes come to at most `room`: each time the first of the namespace that takes the most.
pub(crate) fn make_fit<T>(all: &mut Vec<T>, room: usize, size: impl Fn(&T) -> usize, namespace: impl Fn(&T) -> &str) {
    loop {
        let mut taken: HashMap<&str, usize> = HashMap::new();
        all.iter().for_each(|one| *taken.entry(namespace(one)).or_default() += size(one));
        if taken.values().sum::<usize>() <= room {
            return;
        }
        let most = taken.values().max();
        all.remove(all.iter().position(|one| taken.get(namespace(one)) == most).unwrap_or(0));
    }
}

/// Work that waits, for namespaces that take turns. One that floods it delays and loses only its own.
pub struct FairQueue<T> {
    /// In the order of their turns. None is empty.
    lanes: VecDeque<(String, VecDeque<(String, T)>)>,
    room: usize,
}

impl<T> FairQueue<T> {
    pub fn new(room: usize) -> Self {
        Self { lanes: VecDeque::new(), room }
    }

    /// The item takes the place of a waiting one with the same `key`. False if an item had to be dropped.
    pub fn push(&mut self, namespace: &str, key: String, item: T) -> bool {
        let at = self.lanes.iter().position(|(name, _)| name == namespace).unwrap_or_else(|| {
            self.lanes.push_back((namespace.to_owned(), VecDeque::new()));
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[at].1;
        match lane.iter_mut().find(|(known, _)| *known == key) {
            Some((_, earlier)) => *earlier = item,
            None => lane.push_back((key, item)),
        }
        let fits = self.lanes.iter().map(|(_, lane)| lane.len()).sum::<usize>() <= self.room;
        if !fits {
            self.lanes.iter_mut().map(|(_, lane)| lane).max_by_key(|lane| lane.len()).map(VecDeque::pop_back);
            self.lanes.retain(|(_, lane)| !lane.is_empty());
        }
        fits
    }

    pub fn pop(&mut self) -> Option<T> {
        let (namespace, mut lane) = self.lanes.pop_front()?;
        let (_, item) = lane.pop_front()?;
        self.lanes.extend((!lane.is_empty()).then_some((namespace, lane)));
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_neither_delays_nor_drops_the_work_of_another_namespace() {
        let mut queue = FairQueue::new(10);
        assert_eq!((0..100).filter(|number| queue.push("loud", number.to_string(), "loud")).count(), 10);
        queue.push("quiet", "a".into(), "first");
        queue.push("quiet", "a".into(), "quiet");

        let all: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();

        assert_eq!((&all[..3], all.len()), (&["loud", "quiet", "loud"][..], 10));
    }

    #[test]
    fn a_flood_pushes_out_only_its_own_oldest_entries() {
        let mut all = vec![("quiet", 0), ("loud", 1), ("loud", 2), ("loud", 3)];
        make_fit(&mut all, 2, |_| 1, |one| one.0);
        assert_eq!(all, [("quiet", 0), ("loud", 3)]);
        assert_eq!(stored_size(&"<a>"), r#""\u003ca\u003e""#.len());
    }
}
