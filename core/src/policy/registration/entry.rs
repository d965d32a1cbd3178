//! One entry of the webhook configuration, without its address.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::admissionregistration::v1::{MatchCondition, RuleWithOperations, ValidatingWebhook},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement},
};

use crate::{
    cel::{DRY_RUN, MANAGER, is_for_a_run, quote},
    names,
    review::Operation,
};
/// How long the API server waits for an answer.
pub const TIMEOUT_SECONDS: i32 = 10;

/// Group, resource with its subresource, and operation.
pub(super) type Routes = BTreeSet<(String, String, Operation)>;

/// An entry whose requests go on when the webhook does not answer. Every default is spelt out, so that it equals what
/// the API server stores.
pub(super) fn observing(name: &str, routes: &Routes, conditions: Vec<String>) -> ValidatingWebhook {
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
    let condition = |(at, expression)| MatchCondition { name: format!("condition-{at}"), expression };
    ValidatingWebhook {
        name: format!("{name}.{}", names::GROUP),
        admission_review_versions: vec!["v1".into()],
        client_config: Default::default(),
        failure_policy: Some("Ignore".into()),
        match_conditions: Some((1..).zip(conditions).map(condition).collect()),
        match_policy: Some("Equivalent".into()),
        namespace_selector: Some(Default::default()),
        object_selector: Some(Default::default()),
        rules: Some(operations.into_iter().map(rule).collect()),
        side_effects: "NoneOnDryRun".into(),
        timeout_seconds: Some(TIMEOUT_SECONDS),
    }
}

pub(super) fn judging(name: &str, routes: &Routes, condition: String, is_enforcing: bool) -> ValidatingWebhook {
    let failure_policy = Some(if is_enforcing { "Fail" } else { "Ignore" }.into());
    ValidatingWebhook { failure_policy, ..observing(name, routes, vec![condition]) }
}

/// Neither a dry run nor one of the controller's own requests, but for the writes of a release.
pub(super) fn for_real() -> String {
    format!("!{DRY_RUN} && (!{} || {MANAGER} == {})", is_for_a_run(), quote(names::RELEASE_MANAGER))
}

/// Selects the objects with this label; with any value if `value` is empty.
pub(super) fn labelled(key: &str, value: &str) -> LabelSelector {
    if !value.is_empty() {
        return LabelSelector { match_labels: Some([(key.into(), value.into())].into()), match_expressions: None };
    }
    let exists = LabelSelectorRequirement { key: key.into(), operator: "Exists".into(), values: None };
    LabelSelector { match_expressions: Some(vec![exists]), match_labels: None }
}
