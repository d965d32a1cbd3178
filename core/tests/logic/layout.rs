//! Modules import one way: those at the top of each crate, and those within some of core's folders.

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

/// The imports among the modules directly in `folder` of a package, which is empty for its top.
fn imports(package: &str, folder: &str) -> Imports {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src").join(folder);
    let name = folder.rsplit('/').next().unwrap();
    let mut all = Imports::new();
    for entry in fs::read_dir(&root).unwrap() {
        let top = entry.unwrap().path();
        let module = top.file_stem().unwrap().to_string_lossy().into_owned();
        for file in sources(&top).into_iter().filter(|_| module != "mod") {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
            let mut code = code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            let lead = if folder.is_empty() { "crate::".to_owned() } else { format!("{name}::") };
            if file == top || file == top.join("mod.rs") {
                code = code.replace("super::", &lead);
            }
            let used = code.split(&lead).skip(1).flat_map(first_segments).map(|used| exporter(&root, used));
            all.entry(module.clone()).or_default().extend(used.filter(|name| !name.is_empty() && *name != module));
        }
    }
    all
}

/// The module from which the folder's `mod.rs` passes `name` on, or else `name`.
fn exporter(folder: &Path, name: String) -> String {
    let text = fs::read_to_string(folder.join("mod.rs")).unwrap_or_default();
    let lines = text.split("\npub").filter_map(|rest| rest.split(';').next()?.split_once("use ")?.1.split_once("::"));
    let mut passing =
        lines.filter(|(_, names)| names.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == name));
    let is_module = folder.join(&name).with_extension("rs").exists() || folder.join(&name).is_dir();
    passing.next().filter(|_| !is_module).map_or(name.clone(), |(module, _)| module.to_owned())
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
        let all = imports(package, "");
        assert!(all.values().flatten().count() > 20, "the imports of {package} were not found");
        let mut through_root = all.values().flatten().filter(|name| !all.contains_key(*name));
        assert_eq!(through_root.next(), None, "{package} imports this through lib.rs, which could hide a circle");

        assert_eq!(entangled(all), Imports::new(), "in {package}");
    }
}

#[test]
fn no_folder_that_holds_decisions_has_a_circle() {
    let folders = ["policy", "change", "index", "release", "queue", "queue/intake", "queue/schedule", "lifecycle"];
    for folder in folders.into_iter().chain(["lifecycle/writer/payload", "tools", "admission"]) {
        let all = imports("core", folder);
        assert!(all.values().flatten().any(|name| all.contains_key(name)), "the imports of {folder} were not found");
        assert_eq!(entangled(all), Imports::new(), "in {folder}");
    }
    assert_eq!(entangled(imports("webhook", "admission")), Imports::new());
}

#[test]
fn admission_and_the_controller_do_not_import_each_other() {
    let mut all = imports("webhook", "");
    assert!(!all["admission"].contains("controller") && !all["controller"].contains("admission"));
    all.get_mut("store").unwrap().insert("controller".into());
    assert!(entangled(all).contains_key("store"), "a circle would go unnoticed");
}
