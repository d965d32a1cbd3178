//! Rules for objects of any kind. Autopilot refuses one for every group, or for all of the core group, so they are
//! spelt out. That also keeps Leases and Events away from the match conditions.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, ValidatingWebhook};

use crate::names::GROUP;

/// The groups that no CRD defines, and whose objects people ship.
const BUILT_IN: [&str; 17] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "apps.openshift.io",
    "autoscaling",
    "batch",
    "discovery.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "route.openshift.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];
const CORE: [&str; 13] = [
    "configmaps",
    "endpoints",
    "limitranges",
    "namespaces",
    "persistentvolumeclaims",
    "persistentvolumes",
    "pods",
    "podtemplates",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "serviceaccounts",
    "services",
];
/// A cluster with this group is one of Autopilot's, which lets no webhook see PersistentVolumes.
const AUTOPILOT: &str = "auto.gke.io";

pub(super) fn spell_out(entry: &mut ValidatingWebhook, custom_groups: &BTreeSet<&str>) {
    let names = |all: &mut dyn Iterator<Item = &str>| Some(all.map(str::to_owned).collect());
    let spell = |rule: RuleWithOperations| {
        if rule.api_groups.as_deref() != Some(&["*".to_owned()]) {
            return vec![rule];
        }
        let is_deletion = rule.operations.iter().flatten().any(|operation| operation == "DELETE");
        let rule = RuleWithOperations { scope: Some(if is_deletion { "*" } else { "Namespaced" }.into()), ..rule };
        let groups: BTreeSet<&str> =
            custom_groups.iter().copied().chain(BUILT_IN).filter(|name| *name != GROUP).collect();
        let mut core = CORE.into_iter().filter(|name| *name != "persistentvolumes" || !groups.contains(AUTOPILOT));
        vec![
            RuleWithOperations { api_groups: Some(vec![String::new()]), resources: names(&mut core), ..rule.clone() },
            RuleWithOperations { api_groups: names(&mut groups.iter().copied()), ..rule },
        ]
    };
    entry.rules = entry.rules.take().map(|rules| rules.into_iter().flat_map(spell).collect());
}
