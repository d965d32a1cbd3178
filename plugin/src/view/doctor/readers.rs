//! Who can read the webhook configuration.

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule};
use maint_core::names::CONTROLLER_USER;

use super::{Finding, ok, warning};
use crate::phrases::some_of;

/// Whoever can read the webhook configuration learns the recorder's secret path.
pub fn check(roles: &[ClusterRole], bindings: &[ClusterRoleBinding]) -> Finding {
    let has = |list: Option<&Vec<String>>, wanted: &[&str]| {
        list.into_iter().flatten().any(|item| item == "*" || wanted.contains(&item.as_str()))
    };
    let reads = |rule: &PolicyRule| {
        has(rule.api_groups.as_ref(), &["admissionregistration.k8s.io"])
            && has(rule.resources.as_ref(), &["validatingwebhookconfigurations"])
            && has(Some(&rule.verbs), &["get", "list", "watch", "patch", "update"])
            && rule
                .resource_names
                .as_ref()
                .is_none_or(|names| names.is_empty() || names.iter().any(|name| name == maint_core::names::COMPONENT))
    };
    let reading = roles.iter().filter(|role| role.rules.iter().flatten().any(reads));
    let reading: BTreeSet<&str> = reading.filter_map(|role| role.metadata.name.as_deref()).collect();
    // Those who may do anything gain nothing by forging a review.
    let granting = bindings
        .iter()
        .filter(|binding| reading.contains(&*binding.role_ref.name) && binding.role_ref.name != "cluster-admin");
    let names = granting.flat_map(|binding| binding.subjects.iter().flatten()).map(|subject| match &*subject.kind {
        "ServiceAccount" => {
            format!("system:serviceaccount:{}:{}", subject.namespace.as_deref().unwrap_or_default(), subject.name)
        }
        "Group" => format!("group {}", subject.name),
        _ => subject.name.clone(),
    });
    let is_control_plane =
        |name: &str| name.starts_with("system:kube-") || name.starts_with("system:serviceaccount:kube-system:");
    let others: BTreeSet<String> = names.filter(|name| name != CONTROLLER_USER && !is_control_plane(name)).collect();
    if others.is_empty() {
        return ok("only cluster admins and kube-system can read the webhook configuration");
    }
    warning(
        format!(
            "these can read the webhook configuration, and so forge a review if they reach the pods: {}",
            some_of(others, usize::MAX)
        ),
        "take that right away, or turn on the client-certificate check or the NetworkPolicy",
    )
}
