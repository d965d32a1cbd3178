//! Rules and scopes as people write them, read and checked.

use std::collections::BTreeSet;

use super::{Rule, Scope, Selector, Signal, conditions, selector::is_dns_name};
use crate::{
    api::{ResourceRule, WindowSpec},
    names::is_dns_label,
    problem::{BadValue, Problem, keyword},
    review::Operation,
};

/// Each costs the API server a test on every write to a guarded kind.
const MOST_PATTERNS: usize = 50;

impl Rule {
    /// Reads `rule`, which stands at `field`.
    pub fn read(rule: &ResourceRule, field: &str) -> Result<Self, Problem> {
        let at = |name: &'static str| move |bad: BadValue| bad.at(format!("{field}.{name}"));
        let (group, resource, subresource) = read_names(rule, field)?;
        let names = [("CREATE", Operation::Create), ("UPDATE", Operation::Update), ("DELETE", Operation::Delete)];
        let operations = rule.operations.iter().map(|name| keyword(name, &names).map_err(at("operations")));
        let mut operations: Vec<Operation> = operations.collect::<Result<_, _>>()?;
        if operations.is_empty() {
            operations.push(if subresource == "eviction" { Operation::Create } else { Operation::Update });
        }
        operations.sort();
        operations.dedup();
        let narrows = rule.decrease || [&rule.from, &rule.to, &rule.gains].iter().any(|values| !values.is_empty());
        if rule.fields.is_empty() && narrows {
            let complaint = "is missing; from, to, gains and decrease need a field";
            return Err(Problem::new(format!("{field}.fields"), complaint));
        }
        if rule.gains.iter().any(|value| value.trim().is_empty()) {
            return Err(Problem::new(
                format!("{field}.gains"),
                "has an empty value; for a field that is removed, use to",
            ));
        }
        let trimmed = |values: &[String]| values.iter().map(|value| value.trim().to_owned()).collect();
        let read = Self {
            group,
            resource,
            subresource,
            fields: rule.fields.iter().map(|path| path.parse().map_err(at("fields"))).collect::<Result<_, _>>()?,
            operations,
            queue: rule.queue.unwrap_or(true),
            done: rule.done.as_ref().map(|done| Signal::read(done, &format!("{field}.done"))).transpose()?,
            from: trimmed(&rule.from),
            to: trimmed(&rule.to),
            gains: trimmed(&rule.gains),
            decrease: rule.decrease,
            selector: Selector::read(&rule.object_selector, &format!("{field}.objectSelector"))?,
            having: rule.having.iter().map(|path| path.parse().map_err(at("having"))).collect::<Result<_, _>>()?,
            except_users: trimmed(&rule.except_users),
            except_terminating: rule.except_terminating,
            tool: None,
        };
        if conditions::fires(&read).len() > conditions::LONGEST_PART {
            return Err(Problem::new(field, "is too long for a match condition; split it into several rules"));
        }
        Ok(read)
    }
}

fn read_names(rule: &ResourceRule, field: &str) -> Result<(String, String, String), Problem> {
    let (group, name) = (rule.group.trim().to_lowercase(), rule.resource.trim().to_lowercase());
    let group = if group == "core" { String::new() } else { group };
    let bad_group = |complaint| Err(BadValue::new(&rule.group, complaint).at(format!("{field}.group")));
    if !group.is_empty() && !is_dns_name(&group) {
        return bad_group("is not an API group; write it like apps or example.com, without a version");
    }
    if [crate::names::GROUP, "admissionregistration.k8s.io"].contains(&group.as_str()) {
        return bad_group("cannot be guarded, so that a window can always be mended");
    }
    let (resource, subresource) = name.split_once('/').unwrap_or((&name, ""));
    if !is_dns_label(resource) || (name.contains('/') && !is_dns_label(subresource)) {
        let complaint = "is not a resource; write its plural name, such as deployments, and put the group in group";
        return Err(BadValue::new(&rule.resource, complaint).at(format!("{field}.resource")));
    }
    Ok((group, resource.to_owned(), subresource.to_owned()))
}

impl Scope {
    /// Reads what can be read. A selector that cannot be read selects everything.
    pub(crate) fn read(spec: &WindowSpec, problems: &mut Vec<Problem>) -> Self {
        // "default,shop" is a problem, and guards both meanwhile.
        let parts = spec.matches.namespaces.iter().flat_map(|name| name.trim().split([',', ';', ' ']));
        let namespaces = parts.map(|name| name.trim().to_lowercase()).collect::<BTreeSet<_>>();
        let complaint = "is not a namespace's name; list each one, with at most one * in it, or use namespaceSelector";
        let is_usable = |name: &str| is_dns_label(&name.trim().to_lowercase().replacen('*', "x", 1));
        let unusable = spec.matches.namespaces.iter().filter(|name| !is_usable(name));
        problems.extend(unusable.map(|name| BadValue::new(name, complaint).at("spec.match.namespaces")));
        let mut selector = |selector, field| Selector::read(selector, field).map_err(|p| problems.push(p)).ok();
        let trimmed = |names: &[String]| names.iter().map(|name| name.trim().to_owned()).collect();
        let scope = Self {
            patterns: namespaces.iter().filter(|name| name.contains('*') && is_usable(name)).cloned().collect(),
            namespaces,
            is_confined: false,
            namespace_selector: selector(&spec.matches.namespace_selector, "spec.match.namespaceSelector")
                .unwrap_or_default(),
            object_selector: selector(&spec.matches.object_selector, "spec.match.objectSelector").unwrap_or_default(),
            exempt_users: trimmed(&spec.exempt.users),
            exempt_groups: trimmed(&spec.exempt.groups),
        };
        if scope.patterns.len() > MOST_PATTERNS {
            let complaint = format!("has more than {MOST_PATTERNS} names with a *; use namespaceSelector");
            problems.push(Problem::new("spec.match.namespaces", complaint));
            return Self::default();
        }
        if conditions::longest_part(&scope) > conditions::LONGEST_PART {
            problems
                .push(Problem::new("spec.match", "its selectors and spec.exempt are too long for a match condition"));
            return Self { namespaces: scope.namespaces, patterns: scope.patterns, ..Self::default() };
        }
        scope
    }
}
