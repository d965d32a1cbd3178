//! The pieces of match conditions. All access is optional, because an error in a condition refuses the request.

use crate::names::RUN_EXTRA;

/// Longer lists and maps are compared whole, since a loop over them could exceed the API server's cost limit.
pub(crate) const LONGEST_LOOP: usize = 200;

pub(crate) const SUBRESOURCE: &str = "request.?subResource.orValue('')";

pub(crate) const USER: &str = "request.userInfo.?username.orValue('')";

pub(crate) const NAMESPACE: &str = "request.?namespace.orValue('')";
pub(crate) const MANAGER: &str = "dyn(request).?options.?fieldManager.orValue('')";
pub(crate) const DRY_RUN: &str = "request.?dryRun.orValue(false)";
pub(crate) const TERMINATING: &str = "oldObject.?metadata.?deletionTimestamp.hasValue()";

/// A string literal. Everything but plain ASCII is escaped, so no text can end it.
pub(crate) fn quote(text: &str) -> String {
    let escape = |c: char| match c {
        ' '..='~' if !matches!(c, '\'' | '\\') => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("'{}'", text.chars().map(escape).collect::<String>())
}

pub(crate) fn list<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> String {
    format!("[{}]", texts.into_iter().map(|text| quote(text.as_ref())).collect::<Vec<_>>().join(", "))
}

fn join(parts: impl IntoIterator<Item = String>, operator: &str, neutral: &str, decisive: &str) -> String {
    let parts: Vec<String> = parts.into_iter().filter(|part| part != neutral).collect();
    match parts.as_slice() {
        [] => neutral.to_owned(),
        _ if parts.iter().any(|part| part == decisive) => decisive.to_owned(),
        [only] => only.clone(),
        _ => format!("({})", parts.join(operator)),
    }
}

pub(crate) fn all(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, " && ", "true", "false")
}

pub(crate) fn any(parts: impl IntoIterator<Item = String>) -> String {
    join(parts, " || ", "false", "true")
}

pub(crate) fn not(part: String) -> String {
    match part.as_str() {
        "true" => "false".into(),
        "false" => "true".into(),
        _ => format!("!({part})"),
    }
}

pub(crate) fn is_resource(group: &str, resource: &str) -> String {
    format!("request.resource.resource == {} && request.resource.group == {}", quote(resource), quote(group))
}

/// Whether the controller sends the request for a run.
pub(crate) fn is_for_a_run() -> String {
    format!("request.userInfo.?extra[?{}].hasValue()", quote(RUN_EXTRA))
}

/// The twin of `text::fits`.
pub(crate) fn fits(pattern: &str, name: &str) -> String {
    match pattern.split_once('*') {
        None => format!("{name} == {}", quote(pattern)),
        Some((head, "")) => format!("{name}.startsWith({})", quote(head)),
        Some((head, tail)) => {
            let least = head.chars().count() + tail.chars().count();
            format!(
                "({name}.startsWith({}) && {name}.endsWith({}) && size({name}) >= {least})",
                quote(head),
                quote(tail)
            )
        }
    }
}
