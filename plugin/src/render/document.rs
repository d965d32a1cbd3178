//! JSON and YAML.

use clap::ValueEnum;
use maint_core::text::printable;
use serde::Serialize;

use crate::failure::{Failure, Result};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

pub fn document(format: Format, data: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string_pretty(data).map_err(|error| Failure::Output(error.to_string()))? + "\n";
    if format == Format::Yaml {
        let yaml = serde_saphyr::to_string(data).map_err(|error| Failure::Output(error.to_string()))?;
        // JSON is YAML too, and it can escape any character in any place.
        if !yaml.contains(acts_on_terminal) {
            return Ok(yaml);
        }
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if acts_on_terminal(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped)
}

fn acts_on_terminal(c: char) -> bool {
    match c {
        '\n' | ' '..='~' | char::REPLACEMENT_CHARACTER => false,
        _ => c.is_control() || printable(c.encode_utf8(&mut [0; 4])).starts_with(char::REPLACEMENT_CHARACTER),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn controls_are_escaped_and_read_back_unchanged() {
        let data = json!({"reason": "a\x1b[2J\u{9b}\u{7f}\u{202e}ü"});
        for format in [Format::Json, Format::Yaml] {
            let text = document(format, &data).unwrap();
            assert!(!text.contains(['\x1b', '\u{9b}', '\u{7f}', '\u{202e}']), "{text:?}");
            assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), data);
        }
    }

    #[test]
    fn times_of_day_are_quoted_so_that_no_yaml_reader_takes_them_for_numbers() {
        assert_eq!(document(Format::Yaml, &json!({"start": "22:00"})).unwrap(), "start: \"22:00\"\n");
    }
}
