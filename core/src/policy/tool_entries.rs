//! The entries of the webhook configuration for the requests of Helm, Argo CD, Flux and kubectl that no rule describes.
//!
//! The conditions are the twins of those in `tools/`. They follow a window's namespaces and exemptions, and leave
//! its selectors to the webhook.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::admissionregistration::v1::ValidatingWebhook,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};

use super::{
    Catalog, Policy, WhenClosed,
    cel::{
        SUBRESOURCE, TERMINATING, USER, all, any, has_rules_for, list, quote, {self},
    },
    job::Job,
};
use crate::{
    names::{
        COLLECTORS, {self},
    },
    review::Operation,
    tools::{
        Tool,
        argo_cd::{CASCADE, OWN_CLUSTER, OWN_SERVERS},
        flux::{KUSTOMIZATION_NAME, KUSTOMIZATION_NAMESPACE, KUSTOMIZE_CONTROLLER, KUSTOMIZE_GROUP},
        helm::{CONTROLLERS, MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE},
        kubectl::APPLY_MANAGERS,
    },
};

/// Scopes that are longer than this together are left to the webhook.
const LONGEST_SCOPES: usize = 6000;
/// Names cost little to compile, but a condition has at most 100,000 characters.
const LONGEST_TEAM_LISTS: usize = 80_000;
const OWN_NAMESPACE: &str = "request.?namespace.orValue('')";
const APPLICATION: &str = "dyn(object != null ? dyn(object) : dyn(oldObject))";
/// A loop over a longer list could exceed the API server's cost limit.
const LONGEST_LOOP: usize = 200;
const MANAGER: &str = "dyn(request).?options.?fieldManager.orValue('')";

/// What an entry is made from.
pub(super) struct ToolEntry {
    pub name: String,
    pub job: Job,
    pub routes: BTreeSet<(String, String, Operation)>,
    pub condition: String,
    /// Whether a request should fail when the webhook does not answer.
    is_enforcing: bool,
    /// A label that the object must have; with any value if that is empty.
    label: Option<(&'static str, &'static str)>,
}

impl ToolEntry {
    /// Sets what differs from a plain entry.
    pub fn complete(&self, mut entry: ValidatingWebhook, fail_open: bool) -> ValidatingWebhook {
        let mut selector = LabelSelector::default();
        match self.label {
            Some((key, "")) => {
                let exists = LabelSelectorRequirement { key: key.into(), operator: "Exists".into(), values: None };
                selector.match_expressions = Some(vec![exists]);
            }
            Some((key, value)) => selector.match_labels = Some([(key.into(), value.into())].into()),
            None => {}
        }
        entry.object_selector = Some(selector);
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

        let deploys_there = deploys_to(|namespace| scopes(&windows, namespace, for_argo));
        let applications = [Operation::Create, Operation::Update, Operation::Delete];
        let applications = applications.map(|how| ("argoproj.io", "applications", how));
        let begins = any([starts_sync(), deletes_application()]);
        add("argo-cd", Job::Verdict, &applications, None, all([begins.clone(), deploys_there.clone()]));
        add("recorder-argo-cd", Job::Recorder, &applications, None, all([any([begins, ends_sync()]), deploys_there]));

        let for_flux = |policy: &Policy| policy.has_tool(Tool::Flux).to_string();
        let prune = all([prunes(), scopes(&windows, &pruned_in(), for_flux)]);
        for (stem, job) in [("flux-prune", Job::Verdict), ("recorder-flux-prune", Job::Recorder)] {
            add(stem, job, &[("*", "*", Operation::Delete)], Some((KUSTOMIZATION_NAME, "")), prune.clone());
        }

        let for_kubectl = |policy: &Policy| policy.has_tool(Tool::Kubectl).to_string();
        let apply = all([applies_plainly(), scopes(&windows, OWN_NAMESPACE, for_kubectl)]);
        let writes = [Operation::Create, Operation::Update].map(|how| ("*", "*", how));
        add("kubectl-apply", Job::Verdict, &writes, None, apply.clone());
        if !is_enforcing {
            // For the history of what would have been held.
            add(
                "recorder-kubectl-apply",
                Job::Recorder,
                &writes,
                None,
                all([apply, "!request.?dryRun.orValue(false)".into()]),
            );
        }

        let release = format!("{}.orValue('')", annotation(RELEASE_NAMESPACE));
        let uninstall = all([uninstalls(), scopes(&windows, &release, for_helm)]);
        add("helm-uninstall", Job::Verdict, &[("*", "*", Operation::Delete)], Some((MANAGED_BY, "Helm")), uninstall);
        if is_enforcing {
            let end = all([ends_upgrade(), scopes(&windows, OWN_NAMESPACE, for_helm)]);
            add("recorder-helm", Job::Recorder, &[("", "secrets", Operation::Update)], Some(("owner", "helm")), end);
            let end = all([ends_reconciliation(), any(windows.iter().map(|policy| for_flux(policy)))]);
            let reports = [(KUSTOMIZE_GROUP, "kustomizations/status", Operation::Update)];
            add("recorder-flux", Job::Recorder, &reports, None, end);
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

fn deletes_application() -> String {
    let cascades = format!("oldObject.?metadata.?finalizers.orValue([]).exists(f, f.startsWith({}))", quote(CASCADE));
    format!("(request.operation == 'DELETE' && {cascades} && !{TERMINATING} && !({USER} in {}))", list(COLLECTORS))
}

/// The operation goes, or the Application turns Synced.
fn ends_sync() -> String {
    let [was, is] = ["oldObject", "object"].map(|root| format!("{root}.?status.?sync.?status.orValue('') == 'Synced'"));
    let ends = "oldObject.?operation.hasValue() && !object.?operation.hasValue()";
    format!("(request.operation == 'UPDATE' && ({ends} || ({is} && !({was}))))")
}

/// Whether the Application deploys to a namespace that `is_in_scope`.
fn deploys_to(is_in_scope: impl Fn(&str) -> String) -> String {
    let [server, name, namespace] =
        ["server", "name", "namespace"].map(|key| format!("{APPLICATION}.?spec.?destination[?'{key}'].orValue('')"));
    let is_here = format!("({server} in {} || {name} == {})", list(OWN_SERVERS), quote(OWN_CLUSTER));
    let first = format!("({is_here} && {namespace} != '' ? dyn({namespace}) : dyn({OWN_NAMESPACE}))");
    let in_scope = is_in_scope("n");
    if in_scope == "false" {
        return in_scope;
    }
    let listed = format!("dyn({is_here} ? dyn({APPLICATION}.?status.?resources.orValue([])) : dyn([]))");
    let all = format!("([{first}] + l.map(r, dyn(r[?'namespace'].orValue(''))))");
    format!("[{listed}].exists(l, size(l) > {LONGEST_LOOP} || {all}.exists(n, n != '' && {in_scope}))")
}

fn kustomization_namespace() -> String {
    format!("oldObject.?metadata.?labels[?{}].orValue('')", quote(KUSTOMIZATION_NAMESPACE))
}

fn prunes() -> String {
    let is_own = format!("{USER}.endsWith({})", quote(&format!(":{KUSTOMIZE_CONTROLLER}")));
    let is_tenant =
        format!("{USER}.startsWith({} + {} + ':')", quote(names::SERVICE_ACCOUNT), kustomization_namespace());
    all([
        any([is_own, is_tenant]),
        format!("!{TERMINATING} && !{USER}.startsWith({})", quote(CONTROLLERS)),
        format!("request.resource.group != {}", quote(names::GROUP)),
    ])
}

/// The request to delete a namespace is in that namespace.
fn pruned_in() -> String {
    format!("({OWN_NAMESPACE} != '' ? dyn({OWN_NAMESPACE}) : dyn({}))", kustomization_namespace())
}

fn ends_reconciliation() -> String {
    let ready = |root| format!("{root}.?status.?conditions.orValue([]).filter(c, c.type == 'Ready').map(c, c.status)");
    format!("{new} != {} && !('Unknown' in {new})", ready("oldObject"), new = ready("object"))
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
