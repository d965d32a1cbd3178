//! Ready-made rules, kept as data in `presets.yaml`.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use crate::{
    api::{ResourceRule, Tool},
    policy::Rule,
    problem::{BadValue, keyword},
};

/// The preset of a window that names neither presets nor resources.
pub const DEFAULT: &str = "workloads";

static PRESETS: LazyLock<BTreeMap<String, Vec<Arc<Rule>>>> = LazyLock::new(|| {
    let presets: BTreeMap<String, Vec<ResourceRule>> =
        serde_saphyr::from_str(include_str!("presets.yaml")).expect("presets.yaml is a map of rules");
    let read = |name: &str, rule| {
        let rule = Rule::read(rule, "presets.yaml").expect("every preset rule is valid");
        Arc::new(Rule { tool: Tool::of_preset(name), ..rule })
    };
    presets.iter().map(|(name, rules)| (name.clone(), rules.iter().map(|rule| read(name, rule)).collect())).collect()
});

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.keys().map(String::as_str)
}

/// The preset that `name` means, in any letter case.
pub(super) fn find(name: &str) -> Result<&'static str, BadValue> {
    keyword(name, &names().map(|name| (name, name)).collect::<Vec<_>>())
}

/// The rules of a preset, named in any letter case.
pub fn rules(name: &str) -> Result<&'static [Arc<Rule>], BadValue> {
    Ok(&PRESETS[find(name)?])
}

/// The tools whose releases a window with this preset holds whole.
pub(super) fn tools(name: &str) -> Vec<Tool> {
    if name == DEFAULT { Tool::ALL.into() } else { Vec::from_iter(Tool::of_preset(name)) }
}

/// The presets whose rules a window has. Those of `helm` cover Flux's, and that of `argo-cd` only names a kind, which
/// need not be installed.
pub(super) fn with_implied<'a>(named: &[&'a str]) -> Vec<&'a str> {
    let lacks_helm = named.contains(&DEFAULT) && !named.contains(&"helm");
    named.iter().copied().chain(lacks_helm.then_some("helm")).collect()
}
