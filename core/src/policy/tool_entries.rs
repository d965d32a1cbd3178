//! The entries of the webhook configuration for the requests of Helm, Argo CD, Flux and kubectl that no rule describes.
//!
//! They follow a window's namespaces and exemptions, and leave its selectors to the webhook.

use std::collections::BTreeSet;

use super::{
    Catalog, Policy, WhenClosed,
    conditions::{self},
};
use crate::{
    api::Tool,
    cel::{all, any, quote},
    names::{self},
    tools::integration::ToolEntry,
};

/// Scopes that are longer than this together are left to the webhook.
const LONGEST_SCOPES: usize = 6000;
/// Names cost little to compile, but a condition has at most 100,000 characters.
const LONGEST_TEAM_LISTS: usize = 80_000;

/// Each entry, and whether its windows enforce or only warn.
pub(super) fn tool_entries(catalog: &Catalog) -> Vec<(ToolEntry, bool)> {
    let mut all = Vec::new();
    for is_enforcing in [true, false] {
        for tool in Tool::ALL {
            let applies = |policy: &Policy| policy.holds_whole_cel(tool);
            let mut windows: Vec<&Policy> = catalog.with_tools().map(AsRef::as_ref).collect();
            windows.retain(|policy| {
                is_enforcing == (policy.when_closed != WhenClosed::Warn) && applies(policy) != "false"
            });
            if windows.is_empty() {
                continue;
            }
            let entries = tool.integration().entries(&|namespace| scopes(&windows, namespace, applies));
            // A window that only warns keeps no record of what is in progress, so it has no end to observe.
            let needed = entries.into_iter().filter(|entry| entry.is_judging || is_enforcing);
            all.extend(needed.map(|entry| (entry, is_enforcing)));
        }
    }
    all
}

/// Whether some window that `applies` has `namespace` and binds the user.
fn scopes(windows: &[&Policy], namespace: &str, applies: impl Fn(&Policy) -> String) -> String {
    let (of_teams, windows): (Vec<&Policy>, Vec<&Policy>) = windows.iter().partition(|one| one.namespace().is_some());
    let mut listed = std::collections::BTreeMap::<String, BTreeSet<&str>>::new();
    let mut everywhere = BTreeSet::new();
    for policy in &windows {
        let condition = all([applies(policy), conditions::binds(&policy.scope)]);
        if policy.scope.namespaces.is_empty() {
            everywhere.insert(condition);
        } else {
            listed.entry(condition).or_default().extend(policy.scope.namespaces.iter().map(String::as_str));
        }
    }
    let named = listed.into_iter().map(|(condition, names)| all([conditions::is_listed(namespace, names), condition]));
    let exact = any(named.chain([all([format!("{namespace} != 'kube-system'"), any(everywhere)])]));
    let loose = || any(windows.iter().map(|policy| applies(policy)).collect::<BTreeSet<_>>());
    let scopes = if exact.len() <= LONGEST_SCOPES { exact } else { loose() };
    all([
        format!("{namespace} != {}", quote(names::SYSTEM_NAMESPACE)),
        any([scopes, teams(&of_teams, namespace, applies)]),
    ])
}

/// The same for namespaces' own windows, whose exemptions are left to the webhook.
fn teams(windows: &[&Policy], namespace: &str, applies: impl Fn(&Policy) -> String) -> String {
    let mut listed = std::collections::BTreeMap::<String, BTreeSet<&str>>::new();
    windows.iter().for_each(|policy| listed.entry(applies(policy)).or_default().extend(policy.namespace()));
    let each = |(condition, names): (&String, &BTreeSet<&str>)| {
        all([conditions::is_listed(namespace, names.iter().copied()), condition.clone()])
    };
    let exact = any(listed.iter().map(each));
    if exact.len() <= LONGEST_TEAM_LISTS { exact } else { any(listed.into_keys()) }
}
