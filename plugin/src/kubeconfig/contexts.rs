//! The contexts that `--contexts` picks.

use maint_core::problem::nearest;

use crate::failure::{Failure, Result};

/// The names that `patterns` match, each once, in the order of the patterns. Every pattern must match some.
pub fn matching_contexts(patterns: &[String], mut known: Vec<String>) -> Result<Vec<String>> {
    known.sort();
    let mut chosen: Vec<String> = Vec::new();
    for pattern in patterns.iter().map(|pattern| pattern.trim()) {
        let matching: Vec<&String> = known.iter().filter(|name| matches(pattern, name)).collect();
        if matching.is_empty() {
            let hint = nearest(pattern, known.iter().map(String::as_str)).map(|name| format!("; did you mean {name}?"));
            let hint = hint.unwrap_or_default();
            return Err(Failure::Input(format!("--contexts: {pattern:?} matches no context in the kubeconfig{hint}")));
        }
        for name in matching {
            if !chosen.contains(name) {
                chosen.push(name.clone());
            }
        }
    }
    Ok(chosen)
}

/// Each `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_pick_each_context_once_and_in_their_order() {
        let pick = |patterns: &str| {
            let known = ["prod-us", "prod-eu", "dev", "arn:aws:eks:eu:1:cluster/prod"].map(Into::into).into();
            matching_contexts(&patterns.split(',').map(Into::into).collect::<Vec<_>>(), known)
        };
        assert_eq!(pick("dev, prod-*,prod-us").unwrap(), ["dev", "prod-eu", "prod-us"]);
        assert_eq!(pick("*eu*prod").unwrap(), ["arn:aws:eks:eu:1:cluster/prod"]);
        for nothing in ["dev,", "de*ev", "prod", "*-us*prod*"] {
            assert!(pick(nothing).unwrap_err().to_string().contains("matches no context"), "{nothing}");
        }
    }
}
