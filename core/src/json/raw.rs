//! JSON that is read only as far as a question needs, borrowed from the request.
//!
//! A review can be 32 MiB of anything, so nothing here allocates in proportion to more than [`LARGEST_SPLIT`].
//! What is too large or too deep to take apart is compared as text, which can only err towards "changed".

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Reader;

const LARGEST_SPLIT: usize = 512 << 10;
const DEEPEST_COMPARISON: usize = 32;

/// The text of one well-formed JSON value.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Raw<'a>(pub &'a str);

/// The fields of an object, in the order written. Of two with one name the last counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields<'a>(pub Vec<(Cow<'a, str>, Raw<'a>)>);

/// A Kubernetes object, split at the top and under `metadata` in one pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a> {
    /// Everything but `metadata`.
    pub top: Fields<'a>,
    pub metadata: Fields<'a>,
}

impl<'a> Raw<'a> {
    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// The value as a `T`, unless it is of another type or too large.
    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.small()?.0).ok()
    }

    /// The fields of an object of any size.
    pub fn fields(self) -> Option<Fields<'a>> {
        Reader::whole(self.0, Reader::fields).ok()
    }

    fn small(self) -> Option<Self> {
        (self.0.len() <= LARGEST_SPLIT).then_some(self)
    }

    /// The contents of a string of any size.
    pub fn string(self) -> Option<Cow<'a, str>> {
        let contents = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if contents.contains('\\') { serde_json::from_str(self.0).ok() } else { Some(contents.into()) }
    }

    /// A string's contents, or the spelling of a number or a boolean.
    pub fn scalar(self) -> Option<Cow<'a, str>> {
        match self.0.as_bytes().first()? {
            b'"' => self.small()?.string(),
            b'{' | b'[' => None,
            _ => Some(self.0.into()),
        }
    }

    /// A digest that is the same whatever the value's white space, order of keys and null fields. None if it is large.
    pub fn digest(self) -> Option<String> {
        fn without_nulls(value: &mut serde_json::Value) {
            match value {
                serde_json::Value::Object(fields) => {
                    fields.retain(|_, field| !field.is_null());
                    fields.sort_keys();
                    fields.values_mut().for_each(without_nulls);
                }
                serde_json::Value::Array(items) => items.iter_mut().for_each(without_nulls),
                _ => {}
            }
        }
        let mut value = self.parse()?;
        without_nulls(&mut value);
        Some(crate::text::digest([value.to_string().as_str()]))
    }

    /// Whether two values are equal, whatever their white space, escapes and order of keys.
    pub fn same(self, other: Self) -> bool {
        self.0 == other.0 || (!self.parts_in_a_text(other) && self.same_within(other, DEEPEST_COMPARISON))
    }

    /// Whether the two are spelt alike up to some field's string, and part there before any escape. That settles most
    /// changes, such as a new image, without parsing.
    fn parts_in_a_text(self, other: Self) -> bool {
        const STRIDE: usize = 64;
        let (a, b) = (self.0.as_bytes(), other.0.as_bytes());
        let alike = STRIDE * a.chunks_exact(STRIDE).zip(b.chunks_exact(STRIDE)).take_while(|(x, y)| x == y).count();
        let Some(fork) = (alike..a.len().min(b.len())).find(|at| a[*at] != b[*at]) else { return false };
        let quote = a[..fork].iter().rposition(|byte| matches!(byte, b'"' | b'\\'));
        // No string opens right after a letter, so the first quote ends a key and the second opens its value.
        let in_value =
            matches!(quote.map(|at| &a[..=at]), Some([.., last, b'"', b':', b'"']) if last.is_ascii_alphabetic());
        in_value && a[fork] != b'\\' && b[fork] != b'\\'
    }

    fn same_within(self, other: Self, depth: usize) -> bool {
        if self.0 == other.0 {
            return true;
        }
        let Some(depth) = depth.checked_sub(1) else { return false };
        let Some((one, other)) = self.small().zip(other.small()) else { return false };
        let same = match self.0.as_bytes().first() {
            Some(b'{') => one.fields().zip(other.fields()).map(|(a, b)| {
                let (a, b) = (a.sorted(), b.sorted());
                a.len() == b.len() && a.iter().zip(&b).all(|(x, y)| x.0 == y.0 && x.1.same_within(y.1, depth))
            }),
            Some(b'[') => one
                .parse::<Vec<Raw>>()
                .zip(other.parse::<Vec<Raw>>())
                .map(|(a, b)| a.len() == b.len() && a.iter().zip(&b).all(|(x, y)| x.same_within(*y, depth))),
            Some(b'"') => one.string().zip(other.string()).map(|(a, b)| a == b),
            _ => None,
        };
        same.unwrap_or(false)
    }
}

impl<'a> Fields<'a> {
    /// None yet, with room for as many as most objects have.
    pub fn roomy() -> Self {
        Self(Vec::with_capacity(16))
    }

    /// The value of a field. Null counts as absent.
    pub fn get(&self, name: &str) -> Option<Raw<'a>> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, value)| *value).filter(|value| value.0 != "null")
    }

    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.scalar()
    }

    /// In order of name, each name once.
    pub fn sorted(mut self) -> Vec<(Cow<'a, str>, Raw<'a>)> {
        self.0.reverse();
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        self.0.dedup_by(|a, b| a.0 == b.0);
        self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Raw(raw.get()))
    }
}

impl<'a> Object<'a> {
    /// Whether both have the same fields, apart from `metadata` and `status`.
    pub fn has_content_of(&self, other: &Self) -> bool {
        let content = |object: &Self| Fields(object.top.0.iter().filter(|(key, _)| key != "status").cloned().collect());
        let (own, other) = (content(self).sorted(), content(other).sorted());
        own.len() == other.len() && own.iter().zip(&other).all(|(a, b)| a.0 == b.0 && a.1.same(b.1))
    }

    /// The scalar at `path`.
    pub fn text_at(&self, path: &[&str]) -> Option<Cow<'a, str>> {
        let (start, rest) = match path {
            ["metadata", key, rest @ ..] => (self.metadata.get(key), rest),
            [key, rest @ ..] => (self.top.get(key), rest),
            [] => return None,
        };
        rest.iter().try_fold(start?, |value, key| value.fields()?.get(key)).and_then(Raw::scalar)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn two_spellings_are_the_same_when_their_values_are() {
        let texts = ["", "a", r"\u0061", "b", ":", "é", r"\u00e9", r"\u00E9", r"\\", r#"a\":\""#, r#"a\":\u0022"#];
        let padding = "x".repeat(100);
        let spellings = texts.iter().flat_map(|text| {
            [
                format!(r#"{{"k":"{text}"}}"#),
                format!(r#"{{"k":"{text}" }}"#),
                format!(r#"{{"a":"{padding}","k":"{text}"}}"#),
                format!(r#"{{"k":"{text}","a":"{padding}"}}"#),
                format!(r#"{{"k":1,"j{text}":2}}"#),
                format!(r#"{{"j{text}":2,"k":1}}"#),
                format!(r#"["{text}",1]"#),
                format!(r#"["{text}" ,1]"#),
            ]
        });
        let all: Vec<(Value, String)> = spellings.map(|text| (serde_json::from_str(&text).unwrap(), text)).collect();
        for (value, text) in &all {
            for (other_value, other) in &all {
                assert_eq!(Raw(text).same(Raw(other)), value == other_value, "{text} and {other}");
            }
        }
    }
}
