//! A rule: the changes to one kind that start an update.

use super::{Selector, Signal, scope::selects};
use crate::{
    api::{Target, Tool},
    json::{FieldPath, Object},
    names::COLLECTORS,
    review::{Operation, Review},
    text::fits,
};

/// A [`crate::api::ResourceRule`], read and checked.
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
    pub(crate) having: Vec<FieldPath>,
    pub(crate) except_users: Vec<String>,
    pub(crate) except_terminating: bool,
    /// For a rule of a preset that does more than its rules say.
    pub(crate) tool: Option<Tool>,
}

impl Rule {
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
        let is_present =
            |path: &FieldPath| [&review.old, &review.new].iter().any(|side| path.pick(side.as_ref()).is_present());
        reaches
            && self.operations.contains(&review.operation)
            && !collects
            && self.tool.is_none_or(|tool| tool.has_rules_for(user))
            && !(self.except_terminating && review.is_terminating())
            && !self.except_users.iter().any(|pattern| fits(pattern, user))
            && selects(&self.selector, review)
            && (self.having.is_empty() || review.is_partial || self.having.iter().any(is_present))
            && self.changes(review.old.as_ref(), review.new.as_ref())
    }

    fn changes(&self, old: Option<&Object>, new: Option<&Object>) -> bool {
        if self.fields.is_empty() {
            return old.zip(new).is_none_or(|(old, new)| !old.has_content_of(new));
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
