//! A rule: the changes to one kind that start an update.

use crate::{
    json::{FieldPath, Fields, Object},
    policy::{
        Selector, Signal, Tool,
        selector::{is_dns_label, is_dns_name},
    },
    problem::{BadValue, Problem, keyword},
    resources::{ResourceRule, Target},
    review::{Operation, Review},
    text::fits,
};

/// These must be able to delete anything, or namespaces hang in Terminating and orphans pile up.
pub(crate) const COLLECTORS: [&str; 3] = [
    "system:serviceaccount:kube-system:namespace-controller",
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:kube-controller-manager",
];

/// A [`ResourceRule`], read and checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub group: String,
    pub resource: String,
    /// Empty for the object itself.
    pub subresource: String,
    /// With none, everything but `metadata` and `status`.
    pub fields: Vec<FieldPath>,
    pub operations: Vec<Operation>,
    pub queue: bool,
    pub done: Option<Signal>,
    pub(crate) from: Vec<String>,
    pub(crate) to: Vec<String>,
    pub(crate) gains: Vec<String>,
    pub(crate) decrease: bool,
    pub(crate) selector: Selector,
    pub(crate) except_users: Vec<String>,
    pub(crate) except_terminating: bool,
    /// For a rule of a preset that does more than its rules say.
    pub(crate) tool: Option<Tool>,
}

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
            except_users: trimmed(&rule.except_users),
            except_terminating: rule.except_terminating,
            tool: None,
        };
        if crate::policy::cel::fires(&read).len() > crate::policy::cel::LONGEST_PART {
            return Err(Problem::new(field, "is too long for a match condition; split it into several rules"));
        }
        Ok(read)
    }

    pub fn is_for(&self, target: &Target) -> bool {
        self.resource == target.resource && self.group == target.group
    }

    /// `deployments.apps`.
    pub fn qualified_name(&self) -> String {
        if self.group.is_empty() { self.resource.clone() } else { format!("{}.{}", self.resource, self.group) }
    }

    /// Whether the rule can hold the cordon of a node.
    pub(crate) fn guards_cordon(&self) -> bool {
        self.group.is_empty() && self.resource == "nodes" && self.guards_spec_field("unschedulable")
    }

    /// Whether a guarded field can also be changed through `/status`, as labels and annotations of some kinds can.
    pub(crate) fn reaches_status(&self) -> bool {
        self.guards_updates()
            && self.fields.iter().any(|path| path.starts_with("metadata") || path.starts_with("status"))
    }

    /// Whether `spec.replicas` is guarded, which can also be changed through `/scale`.
    pub(crate) fn reaches_scale(&self) -> bool {
        self.guards_spec_field("replicas")
    }

    fn guards_spec_field(&self, name: &str) -> bool {
        let covers = |path: &FieldPath| path.keys().is_some_and(|keys| keys == ["spec"] || keys == ["spec", name]);
        self.guards_updates() && (self.fields.is_empty() || self.fields.iter().any(covers))
    }

    fn guards_updates(&self) -> bool {
        self.subresource.is_empty() && self.operations.contains(&Operation::Update)
    }

    /// Whether an object of this kind could escape the rule by losing a label.
    pub(crate) fn follows_labels(&self) -> bool {
        self.tool.is_none() && (self.operations != [Operation::Create] || self.subresource == "eviction")
    }

    /// Whether `review`, which is for this rule's kind, is a change that the rule guards.
    pub(crate) fn fires(&self, review: &Review) -> bool {
        let user = review.author.username.as_str();
        let reaches = review.subresource == self.subresource
            || (review.subresource == "status" && self.reaches_status())
            || (review.subresource == "scale" && self.reaches_scale());
        let collects = review.operation == Operation::Delete && (COLLECTORS.contains(&user) || review.is_terminating());
        reaches
            && self.operations.contains(&review.operation)
            && !collects
            && self.tool.is_none_or(|tool| tool.has_rules_for(user))
            && !(self.except_terminating && review.is_terminating())
            && !self.except_users.iter().any(|pattern| fits(pattern, user))
            && crate::policy::scope::selects(&self.selector, review)
            && self.changes(review.old.as_ref(), review.new.as_ref())
    }

    fn changes(&self, old: Option<&Object>, new: Option<&Object>) -> bool {
        if self.fields.is_empty() {
            return old.zip(new).is_none_or(|(old, new)| !same_content(old, new));
        }
        self.fields.iter().any(|path| {
            let (before, after) = (path.pick(old), path.pick(new));
            let differs = match old.and(new) {
                Some(_) => !before.same(&after),
                None => before.is_present() || after.is_present(),
            };
            differs
                && (self.from.is_empty() || before.is_among(&self.from))
                && (self.to.is_empty() || after.is_among(&self.to))
                && (self.gains.is_empty()
                    || self.gains.chunks(1).any(|one| after.is_among(one) && !before.is_among(one)))
                && (!self.decrease
                    || before.integer().zip(after.integer()).is_none_or(|(before, after)| after < before))
        })
    }
}

fn same_content(old: &Object, new: &Object) -> bool {
    fn content<'a>(object: &Object<'a>) -> Vec<(std::borrow::Cow<'a, str>, crate::json::Raw<'a>)> {
        Fields(object.top.0.iter().filter(|(key, _)| key != "status").cloned().collect()).sorted()
    }
    let (old, new) = (content(old), content(new));
    old.len() == new.len() && old.iter().zip(&new).all(|(a, b)| a.0 == b.0 && a.1.same(b.1))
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
