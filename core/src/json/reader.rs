//! Walks through JSON text once, and hands out its values unread.

use std::borrow::Cow;

use jiter::Jiter;
use serde::Deserialize;

use super::{Fields, Object, Raw};

const MOST_FIELDS: usize = 100_000;

/// The text that is still to be read. Its methods give None if that is not the JSON they expect.
pub(crate) struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    /// Reads the whole of `text` with `read`, or says at which byte that stopped.
    pub fn whole<T>(text: &'a str, read: impl FnOnce(&mut Self) -> Option<T>) -> Result<T, usize> {
        let mut reader = Self(text);
        read(&mut reader).filter(|_| reader.ahead().is_empty()).ok_or(text.len() - reader.0.len())
    }

    /// Calls `field` with each name of an object. It must read the value.
    pub fn each_field(&mut self, mut field: impl FnMut(&mut Self, Cow<'a, str>) -> Option<()>) -> Option<()> {
        self.take("{")?;
        if self.take("}").is_some() {
            return Some(());
        }
        for _ in 0..MOST_FIELDS {
            let name = self.value()?.string()?;
            self.take(":")?;
            field(self, name)?;
            if self.take(",").is_none() {
                return self.take("}");
            }
        }
        None
    }

    pub fn fields(&mut self) -> Option<Fields<'a>> {
        let mut fields = Fields::roomy();
        self.each_field(|reader, name| reader.add_to(&mut fields, name))?;
        Some(fields)
    }

    pub fn object(&mut self) -> Option<Object<'a>> {
        let mut object = Object { top: Fields::roomy(), metadata: Fields::default() };
        self.each_field(|reader, name| match &*name {
            "metadata" => reader.nullable(Self::fields).map(|fields| object.metadata = fields.unwrap_or_default()),
            _ => reader.add_to(&mut object.top, name),
        })?;
        Some(object)
    }

    pub fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        self.take("null").map(|()| None).or_else(|| read(self).map(Some))
    }

    pub fn add_to(&mut self, fields: &mut Fields<'a>, name: Cow<'a, str>) -> Option<()> {
        self.value().map(|value| fields.0.push((name, value)))
    }

    pub fn value(&mut self) -> Option<Raw<'a>> {
        let text = self.ahead();
        let mut quick = Jiter::new(text.as_bytes());
        // jiter is over twice as fast, but refuses some JSON that an API server may send, such as 200 levels.
        let length = match quick.next_skip() {
            Ok(()) => quick.current_index(),
            Err(_) => Raw::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?.0.len(),
        };
        let (value, rest) = text.split_at_checked(length)?;
        self.0 = rest;
        Some(Raw(value))
    }

    fn take(&mut self, token: &str) -> Option<()> {
        self.ahead().strip_prefix(token).map(|rest| self.0 = rest)
    }

    fn ahead(&mut self) -> &'a str {
        let blank = self.0.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count();
        self.0 = &self.0[blank..];
        self.0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value};

    use super::*;

    fn split(text: &str) -> Option<Map<String, Value>> {
        let read = |(name, raw): (Cow<str>, Raw)| (name.into_owned(), serde_json::from_str(raw.0).expect(text));
        Some(Reader::whole(text, Reader::fields).ok()?.0.into_iter().map(read).collect())
    }

    #[test]
    fn one_wrong_character_anywhere_is_judged_as_serde_json_judges_it() {
        let text = r#" {"a": [1, -2.5e3, true, null], "\u0062\n": {"c": "é\"", "d": {}}, "": 0, "a":false} "#;
        assert_eq!(split(text).map(|fields| fields.len()), Some(3));
        let others = "{}[],:\"\\ \n\u{c}\0\u{a0}0-+.enNé".chars().map(String::from).chain([String::new()]);
        for other in others {
            for (at, old) in text.char_indices() {
                for rest in [at, at + old.len_utf8()] {
                    let spoilt = [&text[..at], &other, &text[rest..]].concat();
                    assert_eq!(split(&spoilt), serde_json::from_str(&spoilt).ok(), "{spoilt}");
                }
            }
        }
    }

    #[test]
    fn deep_values_long_numbers_and_half_surrogates_are_passed_over() {
        for value in ["[".repeat(10_000) + &"]".repeat(10_000), "9".repeat(10_000), r#""\ud800""#.into()] {
            let text = format!(r#"{{"a": {value} ,"b":1}}"#);
            let fields = Reader::whole(&text, Reader::fields).unwrap();
            assert_eq!(["a", "b"].map(|name| fields.get(name).unwrap().0), [&value, "1"]);
        }
    }
}
