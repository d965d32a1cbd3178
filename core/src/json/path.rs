//! Field paths, and the values that they pick out of an object.

use std::{borrow::Cow, fmt, str::FromStr};

use crate::{
    json::{Fields, Object, Raw},
    problem::BadValue,
};

const MOST_STEPS: usize = 16;
const LONGEST_PATH: usize = 512;

/// A path such as `spec.rules[].host` or `metadata.annotations["example.com/*"]`.
///
/// It starts with a key, names something below `metadata` if it goes there, and has a prefix only at its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath(pub(crate) Vec<PathStep>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PathStep {
    Key(String),
    /// Every item of a list.
    Each,
    /// Every key of a map that starts like this.
    Prefix(String),
}

/// What a path finds. A list or map that is absent is picked as an empty one.
#[derive(Debug)]
pub(crate) enum Picked<'a> {
    Absent,
    Value(Raw<'a>),
    List(Vec<Picked<'a>>),
    Map(Vec<(Cow<'a, str>, Raw<'a>)>),
}

impl FieldPath {
    pub(crate) fn pick<'a>(&self, object: Option<&Object<'a>>) -> Picked<'a> {
        match self.0.as_slice() {
            [PathStep::Key(top), PathStep::Key(key), rest @ ..] if top == "metadata" => {
                pick(object.and_then(|object| object.metadata.get(key)), rest)
            }
            [PathStep::Key(key), rest @ ..] => pick(object.and_then(|object| object.top.get(key)), rest),
            _ => Picked::Absent,
        }
    }

    /// The keys of a path that has no `[]` and no prefix.
    pub fn keys(&self) -> Option<Vec<&str>> {
        self.0.iter().map(|step| if let PathStep::Key(key) = step { Some(key.as_str()) } else { None }).collect()
    }

    pub(crate) fn starts_with(&self, key: &str) -> bool {
        matches!(self.0.first(), Some(PathStep::Key(first)) if first == key)
    }
}

fn pick<'a>(value: Option<Raw<'a>>, steps: &[PathStep]) -> Picked<'a> {
    let value = value.filter(|value| value.0 != "null");
    let Some((step, rest)) = steps.split_first() else {
        return value.map_or(Picked::Absent, Picked::Value);
    };
    let picked = match step {
        PathStep::Key(key) => match value.filter(|value| value.is_object()) {
            Some(map) => map.fields().map(|fields| pick(fields.get(key), rest)),
            None => Some(pick(None, rest)),
        },
        PathStep::Each => value
            .map_or(Some(Vec::new()), Raw::parse::<Vec<Raw>>)
            .map(|items| Picked::List(items.into_iter().map(|item| pick(Some(item), rest)).collect())),
        PathStep::Prefix(prefix) => value.map_or(Some(Fields::default()), Raw::fields).map(|mut fields| {
            fields.0.retain(|(key, _)| key.starts_with(prefix.as_str()));
            Picked::Map(fields.sorted())
        }),
    };
    // What cannot be taken apart is compared whole.
    picked.or(value.map(Picked::Value)).unwrap_or(Picked::Absent)
}

impl<'a> Picked<'a> {
    pub fn same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) => true,
            (Self::Value(a), Self::Value(b)) => a.same(*b),
            (Self::List(a), Self::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(x, y)| x.same(y)),
            (Self::Map(a), Self::Map(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(x, y)| x.0 == y.0 && x.1.same(y.1))
            }
            _ => false,
        }
    }

    /// See [`Raw::digest`].
    pub fn digest(&self) -> Option<String> {
        let parts: Option<Vec<String>> = match self {
            Self::Absent => return Some(String::new()),
            Self::Value(raw) => return raw.digest(),
            Self::List(items) => items.iter().map(Self::digest).collect(),
            Self::Map(entries) => entries.iter().map(|(key, raw)| Some(format!("{key} {}", raw.digest()?))).collect(),
        };
        Some(crate::text::digest(parts?.iter().map(String::as_str)))
    }

    pub fn is_present(&self) -> bool {
        self.any(&|_| true)
    }

    /// Whether any picked value is spelt as one of `values`, in which "" also stands for no value.
    pub fn is_among(&self, values: &[String]) -> bool {
        let among = |text: &str| values.iter().any(|value| value == text);
        if self.is_present() { self.any(&|raw| raw.scalar().is_some_and(|text| among(&text))) } else { among("") }
    }

    /// A whole number; 0 if absent.
    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Absent => Some(0),
            Self::Value(raw) => raw.parse(),
            _ => None,
        }
    }

    fn any(&self, test: &dyn Fn(Raw<'a>) -> bool) -> bool {
        match self {
            Self::Absent => false,
            Self::Value(raw) => test(*raw),
            Self::List(items) => items.iter().any(|item| item.any(test)),
            Self::Map(entries) => entries.iter().any(|(_, raw)| test(*raw)),
        }
    }
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-')
}

impl FromStr for FieldPath {
    type Err = BadValue;

    fn from_str(input: &str) -> Result<Self, BadValue> {
        let bad = |why: &str| BadValue::new(input, format!("is not a field path: {why}"));
        let text = input.trim();
        let text = text.strip_prefix("$.").or(text.strip_prefix('.')).unwrap_or(text);
        let mut rest = text;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if let Some(tail) = rest.strip_prefix("[]").or(rest.strip_prefix("[*]")) {
                steps.push(PathStep::Each);
                rest = tail;
            } else if let Some((step, tail)) = quoted(rest.strip_prefix('.').unwrap_or(rest)) {
                steps.push(step);
                rest = tail;
            } else {
                let name = if steps.is_empty() { Some(rest) } else { rest.strip_prefix('.') };
                let split = name.map(|name| name.split_at(name.find(|c| !is_plain(c)).unwrap_or(name.len())));
                let Some((key, tail)) = split.filter(|(key, _)| !key.is_empty()) else {
                    let forms = r#"write spec.version, spec.rules[].host or metadata.labels["example.com/tier"]"#;
                    return Err(bad(&format!("cannot read {:?}; {forms}", crate::text::shorten(rest, 20))));
                };
                steps.push(PathStep::Key(key.to_owned()));
                rest = tail;
            }
        }
        let path = Self(steps);
        if !matches!(path.0.first(), Some(PathStep::Key(_))) {
            Err(bad("it must start with a field name, as in spec.version"))
        } else if path.starts_with("metadata") && !matches!(path.0.get(1), Some(PathStep::Key(_))) {
            Err(bad("metadata changes on every write, so name a field below it, as in metadata.labels"))
        } else if path.0.iter().rev().skip(1).any(|step| matches!(step, PathStep::Prefix(_))) {
            Err(bad("a key prefix must come last"))
        } else if path.0.len() > MOST_STEPS || path.to_string().len() > LONGEST_PATH {
            Err(bad(&format!("the limits are {MOST_STEPS} steps and {LONGEST_PATH} bytes")))
        } else {
            Ok(path)
        }
    }
}

/// Reads `["key"]` or `"key"`, with either kind of quote. A backslash keeps the next character, and a last `*`
/// without one makes a prefix.
fn quoted(text: &str) -> Option<(PathStep, &str)> {
    let (bracket, inner) = text.strip_prefix('[').map_or(("", text), |inner| ("]", inner));
    let mut chars = inner.chars();
    let quote = chars.next().filter(|c| matches!(c, '"' | '\''))?;
    let mut key = String::new();
    loop {
        match chars.next()? {
            '\\' => key.push(chars.next()?),
            '*' if chars.as_str().starts_with(quote) => {
                return Some((PathStep::Prefix(key), chars.as_str()[1..].strip_prefix(bracket)?));
            }
            c if c == quote => return Some((PathStep::Key(key), chars.as_str().strip_prefix(bracket)?)),
            c => key.push(c),
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |key: &str| key.replace('\\', r"\\").replace('"', "\\\"").replace('*', r"\*");
        for (index, step) in self.0.iter().enumerate() {
            match step {
                PathStep::Key(key) if key.is_empty() || !key.chars().all(is_plain) => {
                    write!(f, "[\"{}\"]", escape(key))?
                }
                PathStep::Key(key) => write!(f, "{}{key}", if index == 0 { "" } else { "." })?,
                PathStep::Each => f.write_str("[]")?,
                PathStep::Prefix(prefix) => write!(f, "[\"{}*\"]", escape(prefix))?,
            }
        }
        Ok(())
    }
}
