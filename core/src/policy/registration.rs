//! The entries of the webhook configuration, made from the windows.

mod teams;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::{
    api::admissionregistration::v1::{MatchCondition, RuleWithOperations, ValidatingWebhook, WebhookClientConfig},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};

pub use super::job::Job;
use crate::{
    names,
    policy::{
        Catalog, Policy, Rule, Selector, WhenClosed,
        cel::{
            all, any, {self},
        },
        scope::NAME_LABEL,
        selector::Requirement,
        tool_entries::{recorded_dry_runs, tool_entries},
    },
    probe,
    review::Operation,
};

/// The [`weight`] up to which clauses are joined into one condition.
const HEAVIEST_CONDITION: usize = 6000;
/// How long the API server may need to compile all conditions, which it does within our request to store them.
const LONGEST_COMPILATION_MS: usize = 5000;
/// Well under what etcd stores.
const LARGEST_CONFIGURATION: usize = 900_000;
/// How long the API server waits for an answer.
pub const TIMEOUT_SECONDS: i32 = 10;

const RELABELLED: &str = "object.?metadata.?labels != oldObject.?metadata.?labels";

/// Group, resource with its subresource, and operation.
type Routes = BTreeSet<(String, String, Operation)>;

/// Windows that can share entries.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Audience {
    warns: bool,
    namespaces: Selector,
}

/// One sort of change, and for whom and where it is guarded.
#[derive(Default)]
struct Watch {
    routes: Routes,
    /// For each condition on the object and the user: the namespaces; None for all but kube-system.
    scopes: BTreeMap<String, BTreeSet<Option<String>>>,
}

/// For each audience, the watches by their condition on the change.
#[derive(Default)]
struct Plan(BTreeMap<Audience, BTreeMap<String, Watch>>);

/// Every entry that the windows need. `address` says where an entry with a given job is to be sent.
///
/// If the exact entries would be too much for the API server, they leave more and more to the webhook.
pub fn entries(
    catalog: &Catalog,
    fail_open: bool,
    address: impl Fn(Job) -> WebhookClientConfig,
) -> Vec<ValidatingWebhook> {
    let queueable = queueable(catalog);
    let of_plan = |plan: Plan, suffix: &str| {
        let mut entries = Vec::new();
        let mut unobserved: BTreeMap<Audience, Routes> = BTreeMap::new();
        let conditions = plan.0.into_iter().flat_map(|(audience, watches)| {
            pack(watches).into_iter().map(move |(routes, condition)| (audience.clone(), routes, condition))
        });
        for (index, (audience, routes, condition)) in conditions.enumerate() {
            let name = |stem: &str| {
                if index == 0 { format!("{stem}{suffix}") } else { format!("{stem}{suffix}-{}", index + 1) }
            };
            let mut verdict = entry(&name("window"), address(Job::Verdict), &routes, vec![condition.clone()]);
            verdict.namespace_selector = Some(audience.namespaces.to_api());
            if !audience.warns && !fail_open {
                verdict.failure_policy = Some("Fail".into());
            }
            // The API server converts the whole request for each entry whose conditions it tests, so marked objects
            // get no entry of their own. They go to the first recorder that has their kind.
            let left = unobserved.entry(audience.clone()).or_insert_with(|| queueable.clone());
            let observed: Routes = left.extract_if(.., |route| routes.contains(route)).collect();
            let concerns = any([edits_marked(&observed), condition]);
            let deletions = observed.into_iter().map(|(group, resource, _)| (group, resource, Operation::Delete));
            let routes = routes.into_iter().chain(deletions).collect();
            let mut recorder =
                entry(&name("recorder"), address(Job::Recorder), &routes, vec![concerns, for_real(catalog)]);
            recorder.namespace_selector.clone_from(&verdict.namespace_selector);
            recorder.side_effects = "NoneOnDryRun".into();
            entries.extend([verdict, recorder]);
        }
        entries
    };
    let build = |precision| {
        let mut entries = vec![own_resources(address(Job::Verdict))];
        entries.extend(of_plan(Plan::new(catalog, precision), ""));
        for tool in tool_entries(catalog) {
            let recorded = (tool.job == Job::Recorder).then(|| for_real(catalog));
            let conditions = [tool.condition.clone()].into_iter().chain(recorded).collect();
            entries.push(tool.complete(entry(&tool.name, address(tool.job), &tool.routes, conditions), fail_open));
        }
        let may_queue = catalog.policies().iter().any(|policy| policy.when_closed != WhenClosed::Warn);
        entries.extend(may_queue.then(|| releases(address(Job::Recorder))));
        entries.push(window_edits(address(Job::Recorder)));
        entries
    };
    let bearable = [Precision::Exact, Precision::Rules].into_iter().map(&build).find(|all| is_bearable(all));
    let mut entries = bearable.unwrap_or_else(|| build(Precision::Kinds));
    // These come last, so that no team's window can make the cluster's entries less exact.
    entries.extend(of_plan(teams::plan(catalog), "-teams"));
    entries
}

/// How closely the conditions follow the windows.
#[derive(Clone, Copy, PartialEq)]
enum Precision {
    Exact,
    /// Without namespaces, selectors and exemptions.
    Rules,
    /// Without fields either, except for Secrets.
    Kinds,
}

/// What an expression costs to compile: about its length, except that literals are nearly free. The divisor also
/// keeps a condition of the heaviest weight under the API server's 100,000 characters.
fn weight(expression: &str) -> usize {
    12 * expression.bytes().filter(|byte| matches!(byte, b'?' | b'(')).count() + expression.len() / 10
}

/// The API server's type checker takes time that grows with the square of a condition's weight: on Kubernetes 1.34,
/// about 30 ms for 4,000 and 2 s for 33,000.
fn is_bearable(entries: &[ValidatingWebhook]) -> bool {
    let conditions = entries.iter().flat_map(|entry| entry.match_conditions.iter().flatten());
    let compilation_ms: usize = conditions.map(|one| weight(&one.expression)).map(|w| w * w / 700_000 + w / 250).sum();
    compilation_ms <= LONGEST_COMPILATION_MS
        && serde_json::to_vec(entries).is_ok_and(|json| json.len() <= LARGEST_CONFIGURATION)
}

impl Plan {
    fn new(catalog: &Catalog, precision: Precision) -> Self {
        let (mut plan, exact) = (Self::default(), precision == Precision::Exact);
        // Windows mostly share their rules, and making the expression for one is the costly part.
        let mut known: BTreeMap<Vec<*const Rule>, (String, Routes)> = BTreeMap::new();
        for policy in catalog.policies().iter().filter(|policy| policy.namespace().is_none()) {
            let scope = &policy.scope;
            let warns = policy.when_closed == WhenClosed::Warn;
            let mut namespaces = if exact { scope.namespace_selector.clone() } else { Selector::default() };
            let names = ["kube-system", names::SYSTEM_NAMESPACE].into_iter().filter(|name| !scope.names(name));
            let values = names.map(str::to_owned).collect();
            namespaces.0.push(Requirement { key: NAME_LABEL.into(), values, negated: true });
            let audience = Audience { warns, namespaces };
            let mut add = |audience: &Audience, change: String, routes: &Routes, condition: String| {
                if change == "false" || condition == "false" {
                    return;
                }
                let watch = plan.0.entry(audience.clone()).or_default().entry(change).or_default();
                watch.routes.extend(routes.iter().cloned());
                let condition = if exact { all([condition, cel::binds(scope)]) } else { "true".into() };
                let listed = watch.scopes.entry(condition).or_default();
                listed.extend(scope.namespaces.iter().filter(|_| exact).cloned().map(Some));
                listed.extend((scope.namespaces.is_empty() || !exact).then_some(None));
            };
            for rules in batches(policy) {
                let key = rules.iter().map(|rule| std::ptr::from_ref(*rule)).collect();
                let (change, routes) = known.entry(key).or_insert_with(|| changes(&rules, precision));
                add(&audience, change.clone(), routes, cel::selects(&scope.object_selector));
            }
            for (selector, rules) in followed(policy) {
                let (change, routes) = relabelling(&rules);
                let was_in =
                    all([cel::matches(selector, "oldObject"), cel::matches(&scope.object_selector, "oldObject")]);
                let leaves = if selector.is_empty() {
                    cel::sheds(&scope.object_selector)
                } else {
                    all([was_in, any([cel::sheds(selector), cel::sheds(&scope.object_selector)])])
                };
                add(&audience, change, &routes, leaves);
            }
            // The API server would test a namespace selector against the labels that the namespace is about to have.
            let anywhere = Audience { warns, namespaces: Selector::default() };
            let routes = updates([(String::new(), "namespaces".to_owned())], &["", "/status", "/finalize"]);
            let name = "oldObject.?metadata.?name.orValue('')";
            let unguarded = ["kube-system", names::SYSTEM_NAMESPACE].into_iter().filter(|name| !scope.names(name));
            let change = format!(
                "{} && {RELABELLED} && !({name} in {})",
                cel::is_resource("", "namespaces"),
                cel::list(unguarded)
            );
            add(&anywhere, change, &routes, cel::sheds(&scope.namespace_selector));
        }
        plan
    }
}

/// A window's rules in small groups, each for one kind.
fn batches(policy: &Policy) -> impl Iterator<Item = Vec<&Rule>> {
    let by_kind = policy.rules.chunk_by(|a, b| a.group == b.group && a.resource == b.resource);
    let small = |a: &Arc<Rule>, b: &Arc<Rule>| a.fields.len().max(b.fields.len()) <= 1;
    by_kind
        .flat_map(move |rules| rules.chunk_by(small))
        .flat_map(|rules| rules.chunks(4))
        .map(|rules| rules.iter().map(AsRef::as_ref).collect())
}

fn changes(rules: &[&Rule], precision: Precision) -> (String, Routes) {
    let mut routes = Routes::new();
    for rule in rules {
        let own = [rule.resource.as_str(), &rule.subresource].join("/").trim_end_matches('/').to_owned();
        routes.extend(rule.operations.iter().map(|operation| (rule.group.clone(), own.clone(), *operation)));
        for (_, way) in [(rule.reaches_status(), "/status"), (rule.reaches_scale(), "/scale")].iter().filter(|w| w.0) {
            routes.extend(updates([(rule.group.clone(), rule.resource.clone())], &[way]));
        }
    }
    let Some(Rule { group, resource, .. }) = rules.first() else { return ("false".into(), routes) };
    let fires = (precision != Precision::Kinds || resource == "secrets")
        .then(|| any(rules.iter().map(|rule| cel::fires(rule))));
    (all([cel::is_resource(group, resource)].into_iter().chain(fires)), routes)
}

/// A change to the labels of an object that one of `rules` is for.
fn relabelling(rules: &[&Rule]) -> (String, Routes) {
    let kinds: BTreeSet<_> = rules.iter().map(|rule| (rule.group.clone(), rule.resource.clone())).collect();
    let is_kind = any(kinds.iter().map(|(group, resource)| cel::is_resource(group, resource)));
    (all([cel::is_update_of_labelled(), is_kind, RELABELLED.into()]), updates(kinds, &["", "/status"]))
}

/// The rules whose objects must keep their labels, by the rules' own selector.
fn followed(policy: &Policy) -> BTreeMap<&Selector, Vec<&Rule>> {
    let mut by_selector: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for rule in policy.rules.iter().filter(|rule| rule.follows_labels()) {
        by_selector.entry(&rule.selector).or_default().push(rule.as_ref());
    }
    by_selector
}

fn updates(kinds: impl IntoIterator<Item = (String, String)>, ways: &[&str]) -> Routes {
    let routes = |(group, resource): (String, String)| {
        ways.iter().map(move |way| (group.clone(), format!("{resource}{way}"), Operation::Update))
    };
    kinds.into_iter().flat_map(routes).collect()
}

/// Turns watches into as few conditions as the limit on their weight allows.
fn pack(watches: BTreeMap<String, Watch>) -> Vec<(Routes, String)> {
    let mut clauses = Vec::new();
    for (change, Watch { routes, scopes }) in watches {
        let scopes = scopes.into_iter().flat_map(|(condition, namespaces)| {
            let listed: Vec<String> = namespaces.into_iter().collect::<Option<_>>().unwrap_or_default();
            // What is cluster-scoped has no namespace, and is always in scope.
            let within = |names: &[String]| {
                let names = names.iter().map(String::as_str).chain([""]);
                all([cel::is_listed("request.?namespace.orValue('')", names), condition.clone()])
            };
            if listed.is_empty() { vec![condition.clone()] } else { listed.chunks(200).map(within).collect() }
        });
        for scopes in fill(scopes, |scope| weight(scope), HEAVIEST_CONDITION.saturating_sub(weight(&change))) {
            clauses.push((routes.clone(), all([change.clone(), any(scopes)])));
        }
    }
    let join = |clauses: Vec<(Routes, String)>| {
        let (routes, conditions): (Vec<_>, Vec<_>) = clauses.into_iter().unzip();
        (routes.into_iter().flatten().collect(), any(conditions))
    };
    fill(clauses, |(_, condition)| weight(condition), HEAVIEST_CONDITION).into_iter().map(join).collect()
}

/// Puts `items`, in order, into groups whose `length` adds up to `room` at most. One that is longer stands alone.
fn fill<T>(items: impl IntoIterator<Item = T>, length: impl Fn(&T) -> usize, room: usize) -> Vec<Vec<T>> {
    let (mut groups, mut used): (Vec<Vec<T>>, usize) = (Vec::new(), 0);
    for item in items {
        let needed = length(&item);
        match groups.last_mut() {
            Some(group) if used + needed <= room => {
                group.push(item);
                used += needed;
            }
            _ => {
                groups.push(vec![item]);
                used = needed;
            }
        }
    }
    groups
}

/// Neither a dry run, unless it is Flux's, nor one of the controller's own requests, unless they can be rolled back.
fn for_real(catalog: &Catalog) -> String {
    let is_real = any(["!request.?dryRun.orValue(false)".to_owned(), recorded_dry_runs(catalog)]);
    if catalog.allows_rollbacks() {
        return is_real;
    }
    format!("{is_real} && !request.userInfo.?extra[?{}].hasValue()", cel::quote(names::RUN_EXTRA))
}

fn own_resources(address: WebhookClientConfig) -> ValidatingWebhook {
    let route = |resource: &str, operation| (names::GROUP.to_owned(), resource.to_owned(), operation);
    let routes = Routes::from([
        route("maintenancewindows", Operation::Create),
        route("maintenancewindows", Operation::Update),
        route("namespacedmaintenancewindows", Operation::Create),
        route("namespacedmaintenancewindows", Operation::Update),
        route("maintenanceoverrides", Operation::Create),
        route("maintenanceruns", Operation::Create),
    ]);
    let is_probe = format!("request.?name.orValue('') == '{}'", probe::NAME);
    let new_spec = "request.resource.resource != 'maintenanceruns' && object.?spec != oldObject.?spec".to_owned();
    entry("resources", address, &routes, vec![any([is_probe, new_spec])])
}

/// Shows the recorder who makes, edits, resumes and deletes windows, who holds runs, and who ends overrides.
fn window_edits(address: WebhookClientConfig) -> ValidatingWebhook {
    let routes = ["maintenancewindows", "namespacedmaintenancewindows"].into_iter().flat_map(|resource| {
        [Operation::Create, Operation::Update, Operation::Delete]
            .map(|operation| (names::GROUP.to_owned(), resource.to_owned(), operation))
    });
    let others = [("maintenanceruns", Operation::Update), ("maintenanceoverrides", Operation::Delete)];
    let routes: Routes =
        routes.chain(others.map(|(resource, how)| (names::GROUP.into(), resource.into(), how))).collect();
    let steers = [names::RESUME_ANNOTATION, names::HOLD_ANNOTATION, names::HOLD_UNTIL_ANNOTATION].map(|key| {
        format!(
            "object.?metadata.?annotations[?{key}] != oldObject.?metadata.?annotations[?{key}]",
            key = cel::quote(key)
        )
    });
    let edits = "(request.resource.resource != 'maintenanceruns' && object.?spec != oldObject.?spec)".to_owned();
    let conditions = [any([edits].into_iter().chain(steers)), "!request.?dryRun.orValue(false)".into()];
    ValidatingWebhook { side_effects: "NoneOnDryRun".into(), ..entry("edits", address, &routes, conditions.into()) }
}

/// Shows the recorder who stores the payload of a release. No other Secret is sent to it.
fn releases(address: WebhookClientConfig) -> ValidatingWebhook {
    let routes = Routes::from([(String::new(), "secrets".to_owned(), Operation::Create)]);
    let is_payload = format!("object.?type.orValue('') == {}", cel::quote(names::RELEASE_LABEL));
    let labelled =
        LabelSelectorRequirement { key: names::RELEASE_LABEL.into(), operator: "Exists".into(), values: None };
    ValidatingWebhook {
        object_selector: Some(LabelSelector { match_expressions: Some(vec![labelled]), match_labels: None }),
        side_effects: "NoneOnDryRun".into(),
        ..entry("releases", address, &routes, vec![is_payload, "!request.?dryRun.orValue(false)".into()])
    }
}

/// The updates that can become a run.
fn queueable(catalog: &Catalog) -> Routes {
    let rules = catalog.policies().iter().flat_map(|policy| &policy.rules);
    let queued = rules.filter(|rule| {
        let never = rule.group.is_empty() && ["secrets", "nodes"].contains(&rule.resource.as_str());
        rule.queue && !never && rule.subresource.is_empty() && rule.operations.contains(&Operation::Update)
    });
    let kinds: BTreeSet<(&str, &str)> = queued.map(|rule| (rule.group.as_str(), rule.resource.as_str())).collect();
    updates(kinds.into_iter().map(|(group, resource)| (group.to_owned(), resource.to_owned())), &[""])
}

/// An update or a deletion of an object that is of one of these kinds and has a queued run.
fn edits_marked(kinds: &Routes) -> String {
    all([
        format!("oldObject.?metadata.?annotations[?{}].hasValue()", cel::quote(names::QUEUED_MARK)),
        "request.?subResource.orValue('') == ''".to_owned(),
        any(kinds.iter().map(|(group, resource, _)| cel::is_resource(group, resource))),
    ])
}

/// An entry with every default spelt out, so that it equals what the API server stores.
fn entry(name: &str, address: WebhookClientConfig, routes: &Routes, conditions: Vec<String>) -> ValidatingWebhook {
    let mut operations: BTreeMap<(&str, &str), Vec<String>> = BTreeMap::new();
    for (group, resource, operation) in routes {
        operations.entry((group, resource)).or_default().push(operation.as_str().into());
    }
    let rule = |((group, resource), operations): ((&str, &str), Vec<String>)| RuleWithOperations {
        api_groups: Some(vec![group.into()]),
        api_versions: Some(vec!["*".into()]),
        operations: Some(operations),
        resources: Some(vec![resource.into()]),
        scope: Some("*".into()),
    };
    let condition = |(name, expression): (&str, String)| MatchCondition { name: name.into(), expression };
    ValidatingWebhook {
        name: format!("{name}.{}", names::GROUP),
        admission_review_versions: vec!["v1".into()],
        client_config: address,
        failure_policy: Some("Ignore".into()),
        match_conditions: Some(["concerns-us", "for-real"].into_iter().zip(conditions).map(condition).collect()),
        match_policy: Some("Equivalent".into()),
        namespace_selector: Some(Default::default()),
        object_selector: Some(Default::default()),
        rules: Some(operations.into_iter().map(rule).collect()),
        side_effects: "None".into(),
        timeout_seconds: Some(TIMEOUT_SECONDS),
    }
}
