//! Label selectors, checked so that the API server will take them in a webhook configuration.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use crate::{
    api::Labels,
    names::{is_dns_label, is_word},
    problem::{BadValue, Problem, keyword},
};

/// Requirements that must all hold. With none, everything is selected.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(pub(crate) Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Requirement {
    pub key: String,
    /// The values that the label may have; any, if empty.
    pub values: BTreeSet<String>,
    pub negated: bool,
}

impl Selector {
    /// Reads `selector`, which stands at `field`.
    pub fn read(selector: &LabelSelector, field: &str) -> Result<Self, Problem> {
        let mut requirements = Vec::new();
        for (key, value) in selector.match_labels.iter().flatten() {
            let requirement = Requirement::new(key, std::slice::from_ref(value), false);
            requirements.push(requirement.map_err(|bad| bad.at(format!("{field}.matchLabels")))?);
        }
        for (index, expression) in selector.match_expressions.iter().flatten().enumerate() {
            let requirement = Requirement::read(expression);
            requirements.push(requirement.map_err(|bad| bad.at(format!("{field}.matchExpressions[{index}]")))?);
        }
        requirements.sort();
        Ok(Self(requirements))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|wanted| {
            let has = labels.get(&wanted.key).is_some_and(|v| wanted.values.is_empty() || wanted.values.contains(v));
            has != wanted.negated
        })
    }

    /// A label that whatever is selected must have, with one of some values.
    pub(crate) fn anchor(&self) -> Option<&Requirement> {
        self.0.iter().find(|wanted| !wanted.negated && !wanted.values.is_empty())
    }

    pub(crate) fn to_api(&self) -> LabelSelector {
        let expression = |wanted: &Requirement| LabelSelectorRequirement {
            key: wanted.key.clone(),
            operator: match (wanted.values.is_empty(), wanted.negated) {
                (false, false) => "In",
                (false, true) => "NotIn",
                (true, false) => "Exists",
                (true, true) => "DoesNotExist",
            }
            .into(),
            values: (!wanted.values.is_empty()).then(|| wanted.values.iter().cloned().collect()),
        };
        let expressions = (!self.is_empty()).then(|| self.0.iter().map(expression).collect());
        LabelSelector { match_expressions: expressions, match_labels: None }
    }
}

impl Requirement {
    fn read(expression: &LabelSelectorRequirement) -> Result<Self, BadValue> {
        let operators = [
            ("In", (true, false)),
            ("NotIn", (true, true)),
            ("Exists", (false, false)),
            ("DoesNotExist", (false, true)),
        ];
        let (takes_values, negated) = keyword(&expression.operator, &operators)?;
        let values = expression.values.as_deref().unwrap_or_default();
        if takes_values == values.is_empty() {
            let complaint = if takes_values { "needs at least one value" } else { "takes no values" };
            return Err(BadValue::new(&expression.operator, complaint));
        }
        Self::new(&expression.key, values, negated)
    }

    fn new(key: &str, values: &[String], negated: bool) -> Result<Self, BadValue> {
        let valid_key = match key.trim().split_once('/') {
            Some((prefix, name)) => is_dns_name(prefix) && is_label_name(name),
            None => is_label_name(key.trim()),
        };
        if !valid_key {
            return Err(BadValue::new(key, "is not a label key; write it like tier or example.com/tier"));
        }
        if let Some(value) = values.iter().find(|value| !value.trim().is_empty() && !is_label_name(value.trim())) {
            return Err(BadValue::new(value, "is not a label value: at most 63 letters, digits, '-', '_' and '.'"));
        }
        Ok(Self { key: key.trim().into(), values: values.iter().map(|value| value.trim().into()).collect(), negated })
    }
}

fn is_label_name(text: &str) -> bool {
    is_word(text, "-_.")
}

/// Whether `text` could name an API group.
pub(crate) fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}
