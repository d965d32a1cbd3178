//! The top-level modules of each crate import one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

type Imports = BTreeMap<String, BTreeSet<String>>;

/// Compiled only for tests, which may import anything.
const TEST_ONLY: [&str; 1] = ["render/screens"];

fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let is_test = TEST_ONLY.iter().any(|name| path.to_string_lossy().contains(name));
    Vec::from_iter((path.extension().is_some_and(|found| found == "rs") && !is_test).then(|| path.to_owned()))
}

/// The first segment of each path in what follows `crate::`.
fn first_segments(text: &str) -> Vec<String> {
    let word = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    if !text.starts_with('{') {
        return vec![word(text)];
    }
    let mut words = Vec::new();
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => words.push(word(&text[at + 1..])),
            _ => {}
        }
    }
    words
}

fn imports(package: &str) -> Imports {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src");
    let mut all = Imports::new();
    for entry in fs::read_dir(&root).unwrap() {
        let top = entry.unwrap().path();
        let module = top.file_stem().unwrap().to_string_lossy().into_owned();
        for file in sources(&top) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
            let mut code = code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            if file == top || file == top.join("mod.rs") {
                code = code.replace("super::", "crate::");
            }
            let used = code.split("crate::").skip(1).flat_map(first_segments);
            all.entry(module.clone()).or_default().extend(used.filter(|name| !name.is_empty() && *name != module));
        }
    }
    all
}

/// The modules that are in a circle, or import one that is.
fn entangled(mut all: Imports) -> Imports {
    loop {
        let left: BTreeSet<String> = all.keys().cloned().collect();
        all.retain(|_, used| !used.is_disjoint(&left));
        if all.len() == left.len() {
            return all;
        }
    }
}

#[test]
fn no_crate_has_a_circle_among_its_modules() {
    for package in ["core", "plugin", "webhook"] {
        let all = imports(package);
        assert!(all.values().flatten().count() > 20, "the imports of {package} were not found");
        let mut through_root = all.values().flatten().filter(|name| !all.contains_key(*name));
        assert_eq!(through_root.next(), None, "{package} imports this through lib.rs, which could hide a circle");
        assert_eq!(entangled(all), Imports::new(), "in {package}");
    }
}

#[test]
fn admission_and_the_controller_do_not_import_each_other() {
    let mut all = imports("webhook");
    assert!(!all["admission"].contains("controller") && !all["controller"].contains("admission"));
    all.get_mut("store").unwrap().insert("controller".into());
    assert!(entangled(all).contains_key("store"), "a circle would go unnoticed");
}
