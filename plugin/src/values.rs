//! Parsers for the values of flags and arguments.

use chrono::TimeDelta;
use maint_core::{
    problem::{BadValue, keyword},
    time::parse_duration,
};

/// `NAME` for one of the cluster's windows, or `NAMESPACE/NAME` for a namespace's own.
pub fn window(input: &str) -> Result<String, BadValue> {
    match input.split_once('/') {
        None => name(input),
        Some((namespace, own)) => match (name(namespace), name(own)) {
            (Ok(namespace), Ok(own)) => Ok(format!("{namespace}/{own}")),
            _ => Err(BadValue::new(input, "is not a name: a window is NAME or NAMESPACE/NAME, in a-z, 0-9 and '-'")),
        },
    }
}

/// The name of a run, an override or a namespace.
pub fn name(input: &str) -> Result<String, BadValue> {
    let name = input.trim().to_lowercase();
    let is_label = |label: &str| {
        label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    if name.len() > 253 || !name.split('.').all(is_label) {
        return Err(BadValue::new(input, "is not a name: names have only a-z and 0-9, with '-' or '.' between them"));
    }
    Ok(name)
}

pub fn boolean(input: &str) -> Result<bool, BadValue> {
    keyword(input, &[("true", true), ("false", false)])
}

pub fn reason(input: &str) -> Result<String, BadValue> {
    match input.trim() {
        "" => Err(BadValue::new(input, "is empty; say why, for those who come after you")),
        long if long.chars().count() > 1024 => Err(BadValue::new(input, "is longer than 1,024 characters")),
        reason => Ok(reason.to_owned()),
    }
}

/// A duration that is not zero.
pub fn length(input: &str) -> Result<TimeDelta, BadValue> {
    Some(parse_duration(input)?)
        .filter(|length| !length.is_zero())
        .ok_or_else(|| BadValue::new(input, "must be more than 0s"))
}

/// An empty value, or else what `parse` makes of it.
pub fn or_none(input: &str, parse: fn(&str) -> Result<String, BadValue>) -> Result<String, BadValue> {
    if input.trim().is_empty() { Ok(String::new()) } else { parse(input) }
}

pub fn image(input: &str) -> Result<String, BadValue> {
    let is_reference =
        |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic()) && !text.contains("://");
    let complaint = "is not an image; write it like registry.example.com/maint-webhook:0.1.0";
    Some(input.trim()).filter(is_reference).map(Into::into).ok_or_else(|| BadValue::new(input, complaint))
}

/// The values of a flag that replaces a list, which an empty value clears.
pub fn without_blanks(words: &[String]) -> Vec<String> {
    words.iter().map(|word| word.trim().to_owned()).filter(|word| !word.is_empty()).collect()
}
