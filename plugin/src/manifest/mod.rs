//! Files of Kubernetes objects. Those that are to be applied are read by kubectl, in `sources.rs`. Windows are read here,
//! so that they can be checked where there is no kubectl.

mod sources;

use std::{
    fs,
    io::{
        Read, {self},
    },
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::Value;
pub use sources::Sources;

use crate::failure::{Failure, Result};

/// One object, and the file that it came from.
#[derive(Debug)]
pub struct Manifest {
    pub source: String,
    pub object: Value,
}

/// Every object in `paths`. `-` is standard input, and a folder stands for the YAML and JSON files in it.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    non_empty(read_files(paths)?)
}

fn read_files(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for path in paths {
        for file in files(path, false).map_err(|error| unreadable(path, &error))? {
            manifests
                .extend(from_bytes(&source_name(&file), &contents(&file).map_err(|error| unreadable(&file, &error))?)?);
        }
    }
    Ok(manifests)
}

fn source_name(file: &Path) -> String {
    if file == Path::new("-") { "standard input".to_owned() } else { file.display().to_string() }
}

fn from_bytes(source: &str, bytes: &[u8]) -> Result<Vec<Manifest>> {
    let objects = parse(&decode(bytes)).map_err(|why| Failure::Input(format!("{source}: {why}")))?;
    Ok(objects.into_iter().map(|object| Manifest { source: source.to_owned(), object }).collect())
}

fn non_empty(manifests: Vec<Manifest>) -> Result<Vec<Manifest>> {
    if manifests.is_empty() {
        return Err(Failure::Input("the input holds no objects".into()));
    }
    Ok(manifests)
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::Input(format!("cannot read {}: {error}", path.display()))
}

fn files(path: &Path, recursive: bool) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_manifest = |file: &Path| {
        file.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|it| end.eq_ignore_ascii_case(it)))
    };
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        // As in kubectl, a link to a folder is not followed.
        if recursive && entry.file_type()?.is_dir() {
            found.extend(files(&entry.path(), true)?);
        } else if is_manifest(&entry.path()) && !entry.path().is_dir() {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}

fn contents(path: &Path) -> io::Result<Vec<u8>> {
    if path != Path::new("-") {
        return fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A manifest starts with an ASCII character, so a zero byte beside it gives UTF-16 away even without a mark.
fn decode(bytes: &[u8]) -> String {
    let unmarked: &Encoding = match bytes {
        [0, _, ..] => UTF_16BE,
        [_, 0, ..] => UTF_16LE,
        _ => UTF_8,
    };
    // Files that were joined with `cat` have a mark at the start of each.
    unmarked.decode(bytes).0.replace("\r\n", "\n").replace("\n\u{feff}", "\n")
}

/// The objects in YAML or JSON text, with lists of them unpacked.
pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    // kubectl reads YAML 1.1, in which `defaultMode: 0644` is octal.
    let options = serde_saphyr::options! { budget: None, with_snippet: false, legacy_octal_numbers: true };
    let documents = as_json.or_else(|_| serde_saphyr::from_multiple_with_options(text, options));
    let mut objects = Vec::new();
    for document in documents
        .map_err(|error| format!("not YAML or JSON: {}{}", without_advice(&error.to_string()), hidden_cause(text)))?
    {
        unpack(document, &mut objects)?;
    }
    Ok(objects)
}

/// The parser ends some messages with advice for programmers.
fn without_advice(message: &str) -> String {
    message.replace(", set DuplicateKeyPolicy in Options if acceptable", "")
}

/// Text that was copied from a web page or a chat may hold spaces that only look like YAML's.
fn hidden_cause(text: &str) -> String {
    let line = text.lines().position(|line| line.contains('\u{a0}'));
    line.map(|index| format!("; line {} has a no-break space, which YAML does not take for a space", index + 1))
        .unwrap_or_default()
}

fn unpack(mut document: Value, objects: &mut Vec<Value>) -> Result<(), String> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.trim().to_lowercase().ends_with("list"));
    match document {
        Value::Null => Ok(()),
        Value::Array(items) => items.into_iter().try_for_each(|item| unpack(item, objects)),
        Value::Object(_) if is_list && document.get("items").is_some() => unpack(document["items"].take(), objects),
        Value::Object(_) if document["kind"].is_string() => {
            objects.push(document);
            Ok(())
        }
        Value::Object(fields) => {
            let hint =
                maint_core::problem::nearest("kind", fields.keys().map(String::as_str)).filter(|key| *key != "kind");
            let hint = hint.map(|key| format!("; did you mean kind for {key:?}?"));
            Err(format!("object {} has no kind{}", objects.len() + 1, hint.unwrap_or_default()))
        }
        _ => Err("this is not a Kubernetes object".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "kind: A\nnote: Größe\n---\nkind: B\n";

    #[test]
    fn every_way_of_saving_gives_the_same_objects() {
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
        let variants = [
            CLEAN.replace('\n', "\r\n").into_bytes(),
            format!("\u{feff}{CLEAN}").replace("---\n", "---\n\u{feff}").into_bytes(),
            utf16(&format!("\u{feff}{CLEAN}"), u16::to_le_bytes),
            utf16(&format!("\u{feff}{CLEAN}"), u16::to_be_bytes),
            utf16(CLEAN, u16::to_le_bytes),
            [b"# Gr\xf6\xdfe\n", CLEAN.as_bytes()].concat(),
            format!("---\n# nothing\n---\n{CLEAN}---\n").into_bytes(),
            r#"{"kind": "A", "note": "Größe"} {"kind": "B"}"#.into(),
            r#"{"kind": "List", "items": [{"kind": "A", "note": "Größe"}, {"kind": "B"}]}"#.into(),
        ];
        let clean = parse(CLEAN).unwrap();
        assert_eq!(clean.len(), 2);
        for bytes in variants {
            assert_eq!(parse(&decode(&bytes)).as_ref(), Ok(&clean), "{bytes:?}");
        }
    }

    #[test]
    fn a_key_that_is_given_twice_is_refused() {
        let refusal = parse("kind: A\nstop: 1\nstop: 2\n").unwrap_err();
        assert!(refusal.contains("stop") && !refusal.contains("DuplicateKeyPolicy"), "{refusal}");
    }
}
