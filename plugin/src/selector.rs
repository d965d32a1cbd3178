//! Label selectors as kubectl's `--selector` writes them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use maint_core::{policy::Selector, problem::BadValue};

/// Reads `tier=web,stage in (a,b),!canary`. Empty text selects everything.
pub fn parse(input: &str) -> Result<LabelSelector, BadValue> {
    let bad = || BadValue::new(input, "is not a label selector; write it like tier=web,stage in (live,canary),!legacy");
    let mut selector = LabelSelector::default();
    let mut in_list = false;
    let terms = input.split(|c| {
        in_list = c == '(' || (in_list && c != ')');
        c == ',' && !in_list
    });
    for term in terms.map(str::trim).filter(|term| !term.is_empty()) {
        let (key, operator, values) = read_term(term).ok_or_else(bad)?;
        let is_new = selector.match_labels.as_ref().is_none_or(|labels| !labels.contains_key(key));
        match (operator, values.as_slice()) {
            ("In", [value]) if is_new => {
                selector.match_labels.get_or_insert_default().insert(key.into(), (*value).into());
            }
            _ => selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
                key: key.into(),
                operator: operator.into(),
                values: (!values.is_empty()).then(|| values.into_iter().map(Into::into).collect()),
            }),
        }
    }
    Selector::read(&selector, "")
        .map_err(|problem| BadValue::new(input, format!("is not a label selector: {}", problem.message)))?;
    Ok(selector)
}

fn read_term(term: &str) -> Option<(&str, &'static str, Vec<&str>)> {
    if let Some((head, list)) = term.split_once('(') {
        let (key, word) = head.trim().split_once(char::is_whitespace)?;
        let operator = ["In", "NotIn"].into_iter().find(|operator| operator.eq_ignore_ascii_case(word.trim()))?;
        return Some((key, operator, list.strip_suffix(')')?.split(',').map(str::trim).collect()));
    }
    for (sign, operator) in [("!=", "NotIn"), ("==", "In"), ("=", "In")] {
        if let Some((key, value)) = term.split_once(sign) {
            return Some((key.trim(), operator, vec![value.trim()]));
        }
    }
    Some(term.strip_prefix('!').map_or((term, "Exists", Vec::new()), |key| (key.trim(), "DoesNotExist", Vec::new())))
}

pub fn show(selector: &LabelSelector) -> String {
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| format!("{key}={value}"));
    let expressions =
        selector.match_expressions.iter().flatten().map(|LabelSelectorRequirement { key, operator, values }| {
            match (operator.trim().to_lowercase().as_str(), values.as_deref().unwrap_or_default()) {
                ("exists", _) => key.clone(),
                ("doesnotexist", _) => format!("!{key}"),
                ("notin", [value]) => format!("{key}!={value}"),
                (operator, values) => format!("{key} {operator} ({})", values.join(",")),
            }
        });
    labels.chain(expressions).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_that_kubectl_takes_is_read() {
        let selector = parse(" tier == web, stage IN ( a , b ),zone!=x,owner,! legacy,tier=api").unwrap();
        assert_eq!(show(&selector), "tier=web,stage in (a,b),zone!=x,owner,!legacy,tier in (api)");
        assert_eq!(parse(" ").unwrap(), LabelSelector::default());
    }

    #[test]
    fn a_wrong_selector_is_quoted() {
        for text in ["tier: web", "stage in (a", "stage of (a)", "=web", "a=b=c"] {
            assert!(parse(text).unwrap_err().to_string().starts_with(&format!("{text:?} is not a label selector")));
        }
    }
}
