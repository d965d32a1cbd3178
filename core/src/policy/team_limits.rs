//! What keeps a namespace's own window to that namespace.

use std::sync::{Arc, LazyLock};

use super::{Rule, presets};
use crate::{
    api::{CLUSTER_ONLY, TEAM_PRESETS, WindowSpec, team_presets_rule},
    names::SYSTEM_NAMESPACE,
    problem::{BadValue, Problem},
};

/// These guard work on nodes or on the cluster. No deployment to a namespace touches their kinds.
pub(super) const CLUSTER_PRESETS: [&str; 5] = ["nodes", "evictions", "karpenter", "bottlerocket", "oran"];
/// The one cluster-scoped kind in the presets for teams.
const CLUSTER_SCOPED: &str = "clusterimagecatalogs";

pub(super) fn rules_of(names: &[&str]) -> Vec<Arc<Rule>> {
    names.iter().filter_map(|name| presets::rules(name).ok()).flatten().cloned().collect()
}

/// Whether a namespace's own window may have this rule.
pub(super) fn is_for_teams(rule: &Arc<Rule>) -> bool {
    static ALLOWED: LazyLock<Vec<Arc<Rule>>> = LazyLock::new(|| rules_of(&TEAM_PRESETS));
    rule.resource != CLUSTER_SCOPED && ALLOWED.iter().any(|allowed| Arc::ptr_eq(allowed, rule))
}

/// What is wrong with `spec` as that of one of `namespace`'s own windows.
pub(super) fn problems(spec: &WindowSpec, namespace: &str) -> Vec<Problem> {
    let set = CLUSTER_ONLY.iter().filter(|one| (one.is_set)(spec));
    let mut problems: Vec<Problem> = set.map(|one| Problem::new(one.field, one.why)).collect();
    let is_foreign = |name: &&String| CLUSTER_PRESETS.contains(&name.trim().to_lowercase().as_str());
    for name in spec.matches.presets.iter().filter(is_foreign) {
        problems.push(BadValue::new(name, format!("is not allowed: {}", team_presets_rule())).at("spec.match.presets"));
    }
    if namespace == SYSTEM_NAMESPACE {
        problems.push(Problem::new("metadata.namespace", format!("{SYSTEM_NAMESPACE} is never guarded")));
    }
    problems
}
