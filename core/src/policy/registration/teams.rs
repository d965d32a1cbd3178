//! The entries for namespaces' own windows. Nothing that a team writes reaches a match condition: a window only puts
//! its namespace's name into the selector of the entries for its presets, and the webhook sees to the rest.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Audience, Plan, Precision, batches, changes, deploying, entry::Routes, followed, relabelling, respelling};
use crate::{
    api::{MaintenanceWindow, TEAM_PRESETS, Tool, WindowSpec},
    cel::all,
    names::SYSTEM_NAMESPACE,
    policy::{
        Catalog, Policy, Selector, WhenClosed,
        conditions::{self},
        presets,
        scope::NAME_LABEL,
        selector::Requirement,
    },
};

/// What windows must have in common to share entries.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    preset: &'static str,
    warns: bool,
    selects_objects: bool,
}

pub(super) fn plan(catalog: &Catalog) -> Plan {
    let mut groups: BTreeMap<Group, BTreeSet<String>> = BTreeMap::new();
    for preset in TEAM_PRESETS {
        let rules = presets::rules(preset).unwrap_or_default();
        for policy in catalog.policies() {
            let Some(namespace) = policy.namespace().filter(|name| *name != SYSTEM_NAMESPACE) else { continue };
            if rules.iter().any(|rule| policy.rules.iter().any(|own| Arc::ptr_eq(own, rule))) {
                let warns = policy.when_closed == WhenClosed::Warn;
                let group = Group { preset, warns, selects_objects: !policy.scope.object_selector.is_empty() };
                groups.entry(group).or_default().insert(namespace.to_owned());
            }
        }
    }
    let mut plan = Plan::default();
    for (Group { preset, warns, selects_objects }, values) in groups {
        let namespaces = Selector(vec![Requirement { key: NAME_LABEL.into(), values, negated: false }]);
        let watches = plan.0.entry(Audience { warns, namespaces }).or_default();
        let mut add = |(change, routes): (String, Routes), condition: String| {
            if change != "false" && condition != "false" {
                let watch = watches.entry(change).or_default();
                watch.routes.extend(routes);
                watch.scopes.insert(condition, [None].into());
            }
        };
        let plain = with_only(preset);
        add(respelling(&plain), "true".into());
        if plain.has_tool(Tool::Deployer) {
            add(deploying(plain.is_strict), "true".into());
        }
        batches(&plain).for_each(|rules| add(changes(&rules, Precision::Exact), "true".into()));
        for (selector, rules) in followed(&plain) {
            let leaves = if selects_objects { "true".into() } else { conditions::sheds(selector) };
            add(relabelling(&rules), all([conditions::matches(selector, "oldObject"), leaves]));
        }
    }
    plan
}

/// A namespace's window that has nothing but this preset.
fn with_only(preset: &str) -> Policy {
    let mut spec = WindowSpec::default();
    spec.matches.presets = vec![preset.to_owned()];
    Policy::read(&MaintenanceWindow::with_key("any/any", spec))
}
