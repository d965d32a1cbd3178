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
    tools::integration::{Scopes, ToolEntry},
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
            let has_no_selector =
                |policy: &&Policy| !policy.scope.selects_namespaces() && policy.scope.object_selector.is_empty();
            let plain: Vec<&Policy> = windows.iter().copied().filter(has_no_selector).collect();
            let entries = tool.integration().entries(&Scopes {
                may_have: &|namespace| scopes(&windows, namespace, applies, true),
                surely_has: &|namespace| scopes(&plain, namespace, applies, false),
            });
            // A window that only warns keeps no record of what is in progress, so it has no end to observe.
            let needed = entries.into_iter().filter(|entry| entry.is_judging || is_enforcing);
            all.extend(needed.map(|entry| (entry, is_enforcing)));
        }
    }
    all
}

/// Whether some window that `applies` has `namespace` and binds the user. Where that takes too long to say, the answer
/// is `in_doubt`.
fn scopes(windows: &[&Policy], namespace: &str, applies: impl Fn(&Policy) -> String, in_doubt: bool) -> String {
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
    let loose =
        || all([in_doubt.to_string(), any(windows.iter().map(|policy| applies(policy)).collect::<BTreeSet<_>>())]);
    let scopes = if exact.len() <= LONGEST_SCOPES { exact } else { loose() };
    all([
        format!("{namespace} != {}", quote(names::SYSTEM_NAMESPACE)),
        any([scopes, teams(&of_teams, namespace, applies, in_doubt)]),
    ])
}

/// The same for namespaces' own windows, whose exemptions are left to the webhook.
fn teams(windows: &[&Policy], namespace: &str, applies: impl Fn(&Policy) -> String, in_doubt: bool) -> String {
    let mut listed = std::collections::BTreeMap::<String, BTreeSet<&str>>::new();
    windows.iter().for_each(|policy| listed.entry(applies(policy)).or_default().extend(policy.namespace()));
    let each = |(condition, names): (&String, &BTreeSet<&str>)| {
        all([conditions::is_listed(namespace, names.iter().copied()), condition.clone()])
    };
    let exact = any(listed.iter().map(each));
    if exact.len() <= LONGEST_TEAM_LISTS { exact } else { all([in_doubt.to_string(), any(listed.into_keys())]) }
}
