//! Keeps users' text harmless wherever it is shown.

use sha2::{Digest, Sha256};

/// One line with nothing in it that a terminal acts on: white space becomes a space, other controls become `�`.
pub fn printable(text: &str) -> String {
    // With no early exit, many bytes are checked at once.
    if text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte)) {
        return text.to_owned();
    }
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{200e}' | '\u{200f}');
    let tame = |c: char| match c {
        c if c.is_whitespace() => ' ',
        c if c.is_control() || reorders(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(tame).collect()
}

/// At most `limit` characters, the last being `…` if anything was cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// One word of a shell command that people will paste.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c)) {
        return text.to_owned();
    }
    format!("'{}'", printable(text).replace('\'', r"'\''"))
}

/// Whether `name` fits a pattern in which one `*` stands for any text.
pub fn fits(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((head, tail)) => name.strip_prefix(head).is_some_and(|rest| rest.ends_with(tail)),
        None => pattern == name,
    }
}

/// Lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Sixteen hexadecimal digits that stand for a sequence of texts.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex(&hash.finalize()[..8])
}

/// `a, b, c and 4 more`.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>, most: usize) -> String {
    let names: Vec<_> = names.into_iter().collect();
    let named = names.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(most) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_acts_on_is_printable() {
        assert_eq!(printable("a\x1b[2J\r\nb\u{9b}\u{202e}ü"), "a�[2J  b��ü");
    }

    #[test]
    fn a_pasted_word_stays_one_word() {
        assert_eq!(shell_word("deployment/web"), "deployment/web");
        assert_eq!(shell_word("a'; rm $x"), r"'a'\''; rm $x'");
    }

    #[test]
    fn the_ends_of_a_pattern_do_not_overlap() {
        assert!(fits("ab*", "ab") && fits("a*c", "abbc") && fits("a", "a"));
        assert!(!fits("ab*bc", "abc") && !fits("a", "ab"));
    }
}
