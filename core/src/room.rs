//! How stores that many namespaces share stay within their bounds.

use std::collections::HashMap;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_only_its_own_oldest_entries() {
        let mut all = vec![("quiet", 0), ("loud", 1), ("loud", 2), ("loud", 3)];
        make_fit(&mut all, 2, |_| 1, |one| one.0);
        assert_eq!(all, [("quiet", 0), ("loud", 3)]);
        assert_eq!(stored_size(&"<a>"), r#""\u003ca\u003e""#.len());
    }
}
