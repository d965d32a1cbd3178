//! A gate's address and matchers, read and checked.

use super::selector::is_dns_name;
use crate::{
    api::AlertmanagerGate,
    names::COMPONENT,
    problem::{BadValue, Problem},
};

const MOST_MATCHERS: usize = 20;
const LONGEST_TEXT: usize = 1024;

/// `gate`, which stands at `field`, in its clean form.
pub(super) fn read_gate(gate: &AlertmanagerGate, field: &str) -> Result<AlertmanagerGate, Problem> {
    let at = |name: &'static str| move |bad: BadValue| bad.at(format!("{field}.{name}"));
    let url = gate_url(&gate.url).map_err(at("url"))?;
    if !(1..=MOST_MATCHERS).contains(&gate.matchers.len()) {
        let complaint = format!(
            "needs 1 to {MOST_MATCHERS} matchers, such as severity=\"critical\"; with none, an alert that always \
             fires would hold the queue for ever"
        );
        return Err(Problem::new(format!("{field}.matchers"), complaint));
    }
    Ok(AlertmanagerGate {
        url,
        matchers: gate.matchers.iter().map(|text| matcher(text)).collect::<Result<_, _>>().map_err(at("matchers"))?,
        same_namespace: gate.same_namespace,
        secret_name: gate.secret_name.as_deref().map(secret_name).transpose().map_err(at("secretName"))?,
    })
}

/// The address of an Alertmanager, without a slash or the API's own path at its end.
pub fn gate_url(input: &str) -> Result<String, BadValue> {
    let text = input.trim();
    let uri = text.parse::<http::Uri>().ok().filter(|uri| uri.host().is_some_and(|host| !host.is_empty()));
    let Some(uri) = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https"))) else {
        return Err(BadValue::new(input, "is not an http or https URL, such as http://alertmanager.monitoring:9093"));
    };
    if uri.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        let complaint = "has a user or a password in it, and everybody can read windows; use secretName";
        return Err(BadValue::new(uri.host().unwrap_or_default(), complaint));
    }
    if text.contains(['?', '#']) || text.len() > LONGEST_TEXT {
        return Err(BadValue::new(input, "must be a plain address, with no query; use matchers to choose alerts"));
    }
    let base = text.trim_end_matches('/');
    Ok(base.strip_suffix("/api/v2/alerts").or(base.strip_suffix("/api/v2")).unwrap_or(base).to_owned())
}

/// One matcher, as `name="value"`. The quotes are optional, and so are braces around it.
pub fn matcher(input: &str) -> Result<String, BadValue> {
    let bad = |why: &str| BadValue::new(input, format!("is not a matcher: {why}"));
    let text = input.trim();
    let text = text.strip_prefix('{').and_then(|inner| inner.strip_suffix('}')).unwrap_or(text).trim();
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()));
    let split = |operator| Some((operator, rest.trim_start().strip_prefix(operator)?.trim()));
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit());
    let Some((operator, value)) = ["=~", "!~", "!=", "="].into_iter().find_map(split).filter(|_| is_name) else {
        return Err(bad("write a label, one of = != =~ !~, and a value, as in severity=\"critical\""));
    };
    let value = match value.strip_prefix('"') {
        Some(quoted) => unquote(quoted).ok_or_else(|| bad("give one matcher at a time, and close its quotes"))?,
        None if value.is_empty() || value.contains([',', '"', '\'', ' ', '=', '~']) => {
            return Err(bad("give one matcher at a time, with its value in double quotes"));
        }
        None => value.to_owned(),
    };
    if value.len() > LONGEST_TEXT || value.contains(char::is_control) {
        return Err(bad("its value is too long, or has a control character"));
    }
    if operator.ends_with('~')
        && let Err(error) = regex_syntax::ast::parse::Parser::new().parse(&value)
    {
        return Err(bad(&format!("in its regular expression, {}", error.kind())));
    }
    Ok(format!("{name}{operator}\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"")))
}

/// The value in `text`, which follows an opening quote. As in Alertmanager, a backslash that escapes nothing stays.
fn unquote(text: &str) -> Option<String> {
    let mut value = String::new();
    let mut characters = text.chars().peekable();
    loop {
        match characters.next()? {
            '"' => return characters.next().is_none().then_some(value),
            '\\' => value.push(characters.next_if(|next| matches!(next, '"' | '\\')).unwrap_or('\\')),
            other => value.push(other),
        }
    }
}

/// The name of a Secret that a window may refer to. Our own hold keys, which must never be sent anywhere.
pub fn secret_name(input: &str) -> Result<String, BadValue> {
    let name = input.trim();
    if name.contains("://") {
        // An address to post to is a secret, so it is not repeated.
        Err(BadValue::new("…", "is a URL; give the name of a Secret in maint-system that holds it"))
    } else if !is_dns_name(name) {
        Err(BadValue::new(input, "is not the name of a Secret"))
    } else if name.starts_with(COMPONENT) {
        Err(BadValue::new(input, format!("is not allowed: names that start with {COMPONENT} are the webhook's own")))
    } else {
        Ok(name.to_owned())
    }
}
