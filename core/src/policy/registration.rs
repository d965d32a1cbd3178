//! The entries of the webhook configuration, made from the windows.

mod entry;
mod groups;
mod own;
mod teams;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

pub use entry::TIMEOUT_SECONDS;
use entry::{Routes, for_real, judging, labelled, observing};
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, WebhookClientConfig};
pub use own::route_probe;

use crate::{
    api::Tool,
    cel::{all, any, is_resource, list, not, quote},
    json::FieldPath,
    names,
    policy::{
        Catalog, Policy, Rule, Selector, WhenClosed,
        conditions::{self},
        scope::NAME_LABEL,
        selector::Requirement,
        tool_entries::tool_entries,
    },
    review::Operation,
    tools::{deployers, integration::ToolEntry, syncs::writes_for_sync},
};

/// The [`weight`] up to which clauses are joined into one condition. Each entry costs a write a conversion of its
/// object, so a window with nothing set fits into one. Light conditions compile faster.
const HEAVIEST_CONDITION: usize = 8000;
const LIGHT_CONDITION: usize = 4000;
/// How long the API server may need to compile all conditions, which it does within our request to store them.
const LONGEST_COMPILATION_MS: usize = 5000;
/// Well under what etcd stores.
const LARGEST_CONFIGURATION: usize = 900_000;
/// The most that an entry may have.
const MOST_CONDITIONS: usize = 64;

const RELABELLED: &str = "object.?metadata.?labels != oldObject.?metadata.?labels";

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

/// Every entry that the windows need, each to be sent to `address`. `custom_groups` are those of the cluster's CRDs.
///
/// An entry either judges, and then fails closed unless its windows only warn, or it only observes. If the exact
/// entries would be too much for the API server, they leave more and more to the webhook.
pub fn entries(
    catalog: &Catalog,
    custom_groups: &BTreeSet<&str>,
    fail_open: bool,
    address: &WebhookClientConfig,
) -> Vec<ValidatingWebhook> {
    let queueable = queueable(catalog);
    let build = |precision| {
        let mut entries = vec![own::resources()];
        entries.extend(Plan::new(catalog, precision).entries(&queueable, precision, ""));
        entries.extend(tool_entries(catalog).into_iter().map(|(tool, is_enforcing)| tool_entry(tool, is_enforcing)));
        entries.push(own::releases());
        entries.iter_mut().for_each(|entry| entry.client_config.clone_from(address));
        entries
    };
    let bearable =
        [Precision::Exact, Precision::Light, Precision::Rules].into_iter().map(&build).find(|all| is_bearable(all));
    let mut entries = bearable.unwrap_or_else(|| build(Precision::Kinds));
    // These come last, so that no team's window can make the cluster's entries less exact.
    entries.extend(teams::plan(catalog).entries(&queueable, Precision::Exact, "-teams"));
    for entry in &mut entries {
        entry.client_config.clone_from(address);
        groups::spell_out(entry, custom_groups);
        if fail_open {
            entry.failure_policy = Some("Ignore".into());
        }
    }
    entries
}

fn tool_entry(tool: ToolEntry, is_enforcing: bool) -> ValidatingWebhook {
    let mut routes = Routes::new();
    for (group, resource) in tool.resources {
        routes.extend(tool.operations.iter().map(|operation| (group.into(), resource.into(), *operation)));
    }
    let name = if is_enforcing { tool.name.to_owned() } else { format!("{}-warn", tool.name) };
    let mut entry = match tool.is_judging {
        true => judging(&name, &routes, tool.condition, is_enforcing),
        false => observing(&name, &routes, vec![tool.condition, for_real()]),
    };
    if let Some((key, value)) = tool.label {
        entry.object_selector = Some(labelled(key, value));
    }
    entry
}

/// How closely the conditions follow the windows.
#[derive(Clone, Copy, PartialEq)]
enum Precision {
    Exact,
    /// As exact, but a marked object's request may be both judged and observed.
    Light,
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
    /// `queueable` are the updates that can become a run. `suffix` ends each entry's name.
    fn entries(self, queueable: &Routes, precision: Precision, suffix: &str) -> Vec<ValidatingWebhook> {
        let name = |stem: &str, earlier: usize| match earlier {
            0 => format!("{stem}{suffix}"),
            _ => format!("{stem}{suffix}-{}", earlier + 1),
        };
        let (mut entries, any_update) = (Vec::new(), ("*".to_owned(), "*".to_owned(), Operation::Update));
        // For each selector, and by whether they get a label: the kinds whose objects can have a queued run, and what is
        // judged of them.
        let mut observed: BTreeMap<(Selector, bool), (Routes, Vec<String>)> = BTreeMap::new();
        for (Audience { warns, namespaces }, watches) in self.0 {
            for (routes, condition) in
                pack(watches, if precision == Precision::Light { LIGHT_CONDITION } else { HEAVIEST_CONDITION })
            {
                let seen = queueable.iter().filter(|route| routes.contains(route) || routes.contains(&any_update));
                let (labelled, others): (Routes, Routes) =
                    seen.cloned().partition(|(group, ..)| group == names::LABELLED_GROUP);
                for (is_labelled, seen) in
                    [(true, labelled), (false, others)].into_iter().filter(|(_, seen)| !seen.is_empty())
                {
                    let (kinds, judged) = observed.entry((namespaces.clone(), is_labelled)).or_default();
                    kinds.extend(seen);
                    judged.extend((precision != Precision::Light).then(|| condition.clone()));
                }
                let entry = judging(&name("window", entries.len()), &routes, condition, !warns);
                entries.push(ValidatingWebhook { namespace_selector: Some(namespaces.to_api()), ..entry });
            }
        }
        for (earlier, ((namespaces, is_labelled), (kinds, judged))) in observed.into_iter().enumerate() {
            let deletions =
                kinds.iter().map(|(group, resource, _)| (group.clone(), resource.clone(), Operation::Delete));
            let routes = kinds.iter().cloned().chain(deletions).collect();
            let marked = format!("oldObject.?metadata.?annotations[?{}].hasValue()", quote(names::QUEUED_MARK));
            // The API server tests every condition of an entry, so each begins with the cheap test.
            let unjudged = judged.into_iter().take(MOST_CONDITIONS - 1).map(|one| all([marked.clone(), not(one)]));
            let mut entry = observing(
                &name("observer", earlier),
                &routes,
                [all([marked.clone(), for_real()])].into_iter().chain(unjudged).collect(),
            );
            if is_labelled {
                entry.object_selector = Some(labelled(names::QUEUED_MARK, ""));
            }
            entries.push(ValidatingWebhook { namespace_selector: Some(namespaces.to_api()), ..entry });
        }
        entries
    }

    fn new(catalog: &Catalog, precision: Precision) -> Self {
        let (mut plan, exact) = (Self::default(), matches!(precision, Precision::Exact | Precision::Light));
        // Windows mostly share their rules, and making the expression for one is the costly part.
        let mut known: BTreeMap<Vec<*const Rule>, (String, Routes)> = BTreeMap::new();
        let deployments = [false, true].map(deploying);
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
                let condition = if exact { all([condition, conditions::binds(scope)]) } else { "true".into() };
                let listed = watch.scopes.entry(condition).or_default();
                listed.extend(scope.namespaces.iter().filter(|_| exact).cloned().map(Some));
                listed.extend((scope.namespaces.is_empty() || !exact).then_some(None));
            };
            for rules in batches(policy) {
                let key = rules.iter().map(|rule| std::ptr::from_ref(*rule)).collect();
                let (change, routes) = known.entry(key).or_insert_with(|| changes(&rules, precision));
                add(&audience, change.clone(), routes, conditions::selects(&scope.object_selector));
            }
            let (change, routes) = respelling(policy);
            add(&audience, change, &routes, conditions::selects(&scope.object_selector));
            if policy.has_tool(Tool::Deployer) {
                let (change, routes) = &deployments[usize::from(policy.is_strict)];
                add(&audience, change.clone(), routes, conditions::selects(&scope.object_selector));
            }
            for (selector, rules) in followed(policy) {
                let (change, routes) = relabelling(&rules);
                let was_in = all([
                    conditions::matches(selector, "oldObject"),
                    conditions::matches(&scope.object_selector, "oldObject"),
                ]);
                let leaves = if selector.is_empty() {
                    conditions::sheds(&scope.object_selector)
                } else {
                    all([was_in, any([conditions::sheds(selector), conditions::sheds(&scope.object_selector)])])
                };
                add(&audience, change, &routes, leaves);
            }
            // The API server would test a namespace selector against the labels that the namespace is about to have.
            let anywhere = Audience { warns, namespaces: Selector::default() };
            let routes = updates([(String::new(), "namespaces".to_owned())], &["", "/status", "/finalize"]);
            let name = "oldObject.?metadata.?name.orValue('')";
            let unguarded = ["kube-system", names::SYSTEM_NAMESPACE].into_iter().filter(|name| !scope.names(name));
            let change =
                format!("{} && {RELABELLED} && !({name} in {})", is_resource("", "namespaces"), list(unguarded));
            add(&anywhere, change, &routes, conditions::sheds(&scope.namespace_selector));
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
        .then(|| any(rules.iter().map(|rule| conditions::fires(rule))));
    (all([is_resource(group, resource)].into_iter().chain(fires)), routes)
}

/// A change to a guarded pod template that CEL may take for none.
fn respelling(policy: &Policy) -> (String, Routes) {
    static CONDITION: LazyLock<String> = LazyLock::new(conditions::respells_a_quantity);
    let is_template = |path: &FieldPath| path.keys().is_some_and(|keys| keys == ["spec", "template"]);
    let rules = policy.rules.iter().filter(|rule| rule.group == "apps" && rule.fields.iter().any(is_template));
    let kinds: BTreeSet<_> = rules.map(|rule| (rule.group.clone(), rule.resource.clone())).collect();
    let is_kind = any(kinds.iter().map(|(group, resource)| is_resource(group, resource)));
    (all([is_kind, conditions::is_update_of_labelled(), CONDITION.clone()]), updates(kinds, &[""]))
}

/// What a deployer or a sync may not do while changes are held.
fn deploying(is_strict: bool) -> (String, Routes) {
    let (mut routes, condition) = deployers::watches(is_strict);
    routes.push(("*", "*", Operation::Create));
    (
        any([condition, writes_for_sync()]),
        routes.into_iter().map(|(group, resource, how)| (group.into(), resource.into(), how)).collect(),
    )
}

/// A change to the labels of an object that one of `rules` is for.
fn relabelling(rules: &[&Rule]) -> (String, Routes) {
    let kinds: BTreeSet<_> = rules.iter().map(|rule| (rule.group.clone(), rule.resource.clone())).collect();
    let is_kind = any(kinds.iter().map(|(group, resource)| is_resource(group, resource)));
    (all([conditions::is_update_of_labelled(), is_kind, RELABELLED.into()]), updates(kinds, &["", "/status"]))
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

/// Turns watches into as few conditions as the limit on their weight allows. Changes that have the same scopes share
/// the test for them.
fn pack(watches: BTreeMap<String, Watch>, heaviest: usize) -> Vec<(Routes, String)> {
    let mut by_scopes: BTreeMap<_, Vec<(Routes, String)>> = BTreeMap::new();
    for (change, Watch { routes, scopes }) in watches {
        by_scopes.entry(scopes).or_default().push((routes, change));
    }
    let join = |clauses: Vec<(Routes, String)>| {
        let (routes, conditions): (Vec<_>, Vec<_>) = clauses.into_iter().unzip();
        (routes.into_iter().flatten().collect::<Routes>(), any(conditions))
    };
    let mut clauses = Vec::new();
    for (scopes, mut changes) in by_scopes {
        // A clause for one kind costs every other kind a single test, so those go first.
        changes.sort_by_key(|(routes, _)| {
            routes.iter().map(|(_, resource, _)| resource.split('/').next()).collect::<BTreeSet<_>>().len()
        });
        let each = |(condition, namespaces): (String, BTreeSet<Option<String>>)| {
            let listed: Vec<String> = namespaces.into_iter().collect::<Option<_>>().unwrap_or_default();
            // What is cluster-scoped has no namespace, and is always in scope.
            let within = |names: &[String]| {
                let names = names.iter().map(String::as_str).chain([""]);
                all([conditions::is_listed("request.?namespace.orValue('')", names), condition.clone()])
            };
            if listed.is_empty() { vec![condition.clone()] } else { listed.chunks(200).map(within).collect() }
        };
        let scopes: Vec<String> = scopes.into_iter().flat_map(each).collect();
        let for_scopes = scopes.iter().map(|scope| weight(scope)).sum::<usize>().min(heaviest / 2);
        for (routes, change) in fill(changes, |(_, change)| weight(change), heaviest - for_scopes).into_iter().map(join)
        {
            for scopes in fill(scopes.clone(), |scope| weight(scope), heaviest.saturating_sub(weight(&change))) {
                clauses.push((routes.clone(), all([change.clone(), any(scopes)])));
            }
        }
    }
    fill(clauses, |(_, condition)| weight(condition), heaviest).into_iter().map(join).collect()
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
