//! The entries of the webhook configuration for the requests of Helm, Argo CD and kubectl that no rule describes.
//!
//! The conditions are the twins of those in `tools/`. They follow a window's namespaces and exemptions, and leave
//! its selectors to the webhook.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::admissionregistration::v1::ValidatingWebhook, apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::{
    Catalog, Policy, WhenClosed,
    cel::{self, SUBRESOURCE, TERMINATING, USER, all, any, has_rules_for, list, quote},
    job::Job,
};
use crate::{
    names::{self, COLLECTORS},
    review::Operation,
    tools::{
        Tool,
        argo_cd::{OWN_CLUSTER, OWN_SERVERS},
        flux::KUSTOMIZE_CONTROLLER,
        helm::{CONTROLLERS, MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE},
        kubectl::APPLY_MANAGERS,
    },
};

/// Scopes that are longer than this together are left to the webhook.
const LONGEST_SCOPES: usize = 6000;
/// Names cost little to compile, but a condition has at most 100,000 characters.
const LONGEST_TEAM_LISTS: usize = 80_000;
const OWN_NAMESPACE: &str = "request.?namespace.orValue('')";
const MANAGER: &str = "dyn(request).?options.?fieldManager.orValue('')";

/// What an entry is made from.
pub(super) struct ToolEntry {
    pub name: String,
    pub job: Job,
    pub routes: BTreeSet<(String, String, Operation)>,
    pub condition: String,
    /// Whether a request should fail when the webhook does not answer.
    is_enforcing: bool,
    label: Option<(&'static str, &'static str)>,
}

impl ToolEntry {
    /// Sets what differs from a plain entry.
    pub fn complete(&self, mut entry: ValidatingWebhook, fail_open: bool) -> ValidatingWebhook {
        let match_labels = self.label.map(|(key, value)| [(key.to_owned(), value.to_owned())].into());
        entry.object_selector = Some(LabelSelector { match_labels, match_expressions: None });
        if self.job == Job::Recorder {
            entry.side_effects = "NoneOnDryRun".into();
        } else if self.is_enforcing && !fail_open {
            entry.failure_policy = Some("Fail".into());
        }
        entry
    }
}

pub(super) fn tool_entries(catalog: &Catalog) -> Vec<ToolEntry> {
    let mut entries = Vec::new();
    for is_enforcing in [true, false] {
        let windows: Vec<&Policy> = catalog
            .with_tools()
            .map(AsRef::as_ref)
            .filter(|policy| is_enforcing == (policy.when_closed != WhenClosed::Warn))
            .collect();
        let mut add = |stem: &str, job, routes: &[(&str, &str, Operation)], label, condition: String| {
            let name = if is_enforcing { stem.to_owned() } else { format!("{stem}-warn") };
            let routes = routes.iter().map(|(group, resource, how)| ((*group).into(), (*resource).into(), *how));
            if condition != "false" {
                entries.push(ToolEntry { name, job, routes: routes.collect(), condition, is_enforcing, label });
            }
        };
        let for_argo = |policy: &Policy| policy.has_tool(Tool::ArgoCd).to_string();
        let for_helm = |policy: &Policy| any(policy.tools().map(has_rules_for));

        let sync = all([starts_sync(), scopes(&windows, &destination(), for_argo)]);
        let applications = [Operation::Create, Operation::Update].map(|how| ("argoproj.io", "applications", how));
        add("argo-cd", Job::Verdict, &applications, None, sync.clone());
        add("recorder-argo-cd", Job::Recorder, &applications, None, sync);

        let for_kubectl = |policy: &Policy| policy.has_tool(Tool::Kubectl).to_string();
        let apply = all([applies_plainly(), scopes(&windows, OWN_NAMESPACE, for_kubectl)]);
        add(
            "kubectl-apply",
            Job::Verdict,
            &[Operation::Create, Operation::Update].map(|how| ("*", "*", how)),
            None,
            apply,
        );

        let release = format!("{}.orValue('')", annotation(RELEASE_NAMESPACE));
        let uninstall = all([uninstalls(), scopes(&windows, &release, for_helm)]);
        add("helm-uninstall", Job::Verdict, &[("*", "*", Operation::Delete)], Some((MANAGED_BY, "Helm")), uninstall);
        if is_enforcing {
            let end = all([ends_upgrade(), scopes(&windows, OWN_NAMESPACE, for_helm)]);
            add("recorder-helm", Job::Recorder, &[("", "secrets", Operation::Update)], Some(("owner", "helm")), end);
        }
    }
    entries
}

/// The dry runs that the recorder sees: a held Kustomization sends nothing else.
pub(super) fn recorded_dry_runs(catalog: &Catalog) -> String {
    if !catalog.with_tools().any(|policy| policy.has_tool(Tool::Flux)) {
        return "false".into();
    }
    all([has_rules_for(Tool::Flux), format!("{MANAGER} == {}", quote(KUSTOMIZE_CONTROLLER))])
}

/// Whether some window that `applies` has `namespace` and binds the user.
fn scopes(windows: &[&Policy], namespace: &str, applies: impl Fn(&Policy) -> String) -> String {
    let (of_teams, windows): (Vec<&Policy>, Vec<&Policy>) = windows.iter().partition(|one| one.namespace().is_some());
    let mut listed = std::collections::BTreeMap::<String, BTreeSet<&str>>::new();
    let mut everywhere = BTreeSet::new();
    for policy in &windows {
        let condition = all([applies(policy), cel::binds(&policy.scope)]);
        if policy.scope.namespaces.is_empty() {
            everywhere.insert(condition);
        } else {
            listed.entry(condition).or_default().extend(policy.scope.namespaces.iter().map(String::as_str));
        }
    }
    let named = listed.into_iter().map(|(condition, names)| all([cel::is_listed(namespace, names), condition]));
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
        all([cel::is_listed(namespace, names.iter().copied()), condition.clone()])
    };
    let exact = any(listed.iter().map(each));
    if exact.len() <= LONGEST_TEAM_LISTS { exact } else { any(listed.into_keys()) }
}

/// Whether it changes anything is left to the webhook.
fn applies_plainly() -> String {
    all([
        format!("{MANAGER} in {}", list(APPLY_MANAGERS)),
        format!("{OWN_NAMESPACE} != '' && request.resource.resource != 'namespaces'"),
        format!("request.resource.group != {}", quote(names::GROUP)),
        format!("!request.userInfo.?extra[?{}].hasValue()", quote(names::RUN_EXTRA)),
    ])
}

fn starts_sync() -> String {
    let is_dry = "dyn(object.?operation.?sync.?dryRun.orValue(false)) == true";
    format!("object.?operation.hasValue() && !oldObject.?operation.hasValue() && !({is_dry})")
}

fn destination() -> String {
    let [server, name, namespace] =
        ["server", "name", "namespace"].map(|key| format!("object.?spec.?destination[?'{key}'].orValue('')"));
    let is_here = format!("({server} in {} || {name} == {})", list(OWN_SERVERS), quote(OWN_CLUSTER));
    format!("({is_here} && {namespace} != '' ? dyn({namespace}) : dyn({OWN_NAMESPACE}))")
}

fn annotation(key: &str) -> String {
    format!("oldObject.?metadata.?annotations[?{}]", quote(key))
}

fn uninstalls() -> String {
    all([
        format!("{}.hasValue() && {}.hasValue()", annotation(RELEASE_NAME), annotation(RELEASE_NAMESPACE)),
        format!("{SUBRESOURCE} == '' && request.resource.group != {}", quote(names::GROUP)),
        format!("!oldObject.?metadata.?ownerReferences.hasValue() && !{TERMINATING}"),
        format!("!{USER}.startsWith({}) && !({USER} in {})", quote(CONTROLLERS), list(COLLECTORS)),
    ])
}

fn ends_upgrade() -> String {
    let [old, new] = ["oldObject", "object"].map(|root| format!("{root}.?metadata.?labels[?'status'].orValue('')"));
    format!("{old} in ['pending-upgrade', 'pending-rollback'] && {old} != {new}")
}
