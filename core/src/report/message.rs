//! The request that tells a receiver of some notices. Users' text stays text: it mentions nobody and links nowhere.

use serde_json::{Value, json};

use crate::{
    api::{Action, Notice},
    names::GROUP,
    policy::Format,
    problem::BadValue,
    text::{digest, printable},
    time::rfc3339,
};

/// Mattermost takes 16,383 characters, Teams about 28 KB, Google Chat 32,000 bytes and Slack 40,000 characters.
const MOST_BYTES: usize = 15_000;
/// Unseen, and enough to keep a mention or a link from being recognised.
const JOINER: char = '\u{2060}';

#[derive(Debug)]
pub struct Message {
    /// The same whenever the same notices are sent.
    pub id: String,
    pub content_type: &'static str,
    pub body: Value,
    /// The ids of the notices that it tells of.
    pub notices: Vec<String>,
}

/// The value of `--cluster-name`. Kubernetes would expand a `$(` in a container's argument.
pub fn cluster_name(input: &str) -> Result<String, BadValue> {
    let is_name = |name: &&str| (1..=100).contains(&name.len()) && printable(name) == *name && !name.contains("$(");
    let name = Some(input.trim()).filter(is_name).map(str::to_owned);
    name.ok_or_else(|| BadValue::new(input, "is not a name: write 1 to 100 printable characters, without $("))
}

/// What a message depends on besides its format.
#[derive(Clone, Copy, Default)]
pub struct Envelope<'a> {
    cluster: Option<&'a str>,
    /// Google Chat takes Slack's format, but shows its entities as they are.
    is_google_chat: bool,
}

impl<'a> Envelope<'a> {
    /// `path` is that of the receiver's address.
    pub fn new(cluster: Option<&'a str>, path: &str) -> Self {
        Self { cluster, is_google_chat: path.starts_with("/v1/spaces/") }
    }
}

/// [`compose`], for a named cluster or a known service.
pub fn compose(envelope: Envelope, format: Format, pending: &[Notice]) -> Option<Message> {
    let first = pending.first()?;
    if format == Format::CloudEvents {
        let (id, content_type) = (first.id.clone(), "application/cloudevents+json");
        return Some(Message { notices: vec![id.clone()], id, content_type, body: cloud_event(first, envelope) });
    }
    let mut bytes = 0;
    let parts = pending.iter().map(|notice| {
        if format == Format::Slack { slack_part(notice, envelope) } else { teams_part(notice, envelope) }
    });
    let fitting = parts.enumerate().take_while(|(at, part)| {
        bytes += part.to_string().len();
        *at == 0 || bytes <= MOST_BYTES
    });
    let parts: Vec<Value> = fitting.map(|(_, part)| part).collect();
    let notices: Vec<String> = pending[..parts.len()].iter().map(|notice| notice.id.clone()).collect();
    let body = if format == Format::Slack {
        json!({"text": parts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n\n")})
    } else {
        let blocks: Vec<&Value> = parts.iter().filter_map(Value::as_array).flatten().collect();
        let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": blocks});
        let attachment = json!({"contentType": "application/vnd.microsoft.card.adaptive", "content": card});
        json!({"type": "message", "attachments": [attachment]})
    };
    Some(Message { id: digest(notices.iter().map(String::as_str)), content_type: "application/json", body, notices })
}

/// What, where and who: `Failed: deployment/web (app: 1 → 2) in shop, by alice`.
fn headline(notice: &Notice, envelope: Envelope) -> String {
    let what = match notice.action {
        Action::WindowChanged => "Changed".to_owned(),
        Action::Froze => "Frozen".to_owned(),
        Action::Unfroze => "Freeze lifted".to_owned(),
        Action::Overrode => "Override".to_owned(),
        Action::RolledBack => "Rolled back".to_owned(),
        other => format!("{other:?}"),
    };
    let place = notice.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    let cluster = envelope.cluster.map(|name| format!(", on cluster {name}")).unwrap_or_default();
    let is_ours = matches!(notice.action, Action::Upcoming | Action::Summary);
    let actor = if is_ours { String::new() } else { format!(", by {}", notice.actor) };
    format!("{what}: {}{place}{actor}{cluster}", notice.subject)
}

/// Mattermost finds mentions by their @ alone, and both it and Teams make links of Markdown.
fn inert(text: &str) -> String {
    let mut result = String::new();
    let mut before = ' ';
    for character in printable(text).chars() {
        result.push(character);
        if (character == '@' && !before.is_alphanumeric()) || character == ']' {
            result.push(JOINER);
        }
        before = character;
    }
    result
}

fn slack_part(notice: &Notice, envelope: Envelope) -> Value {
    let escape = |text: &str| {
        let text = inert(text).replace('`', "'");
        if envelope.is_google_chat {
            text.replace('<', "‹")
        } else {
            text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
        }
    };
    format!("{}\n{}\n`{}`", escape(&headline(notice, envelope)), escape(&notice.reason), escape(&notice.command)).into()
}

fn teams_part(notice: &Notice, envelope: Envelope) -> Value {
    let escape = |text: &str| inert(text).replace('<', &format!("<{JOINER}"));
    json!([
        {"type": "TextBlock", "text": escape(&headline(notice, envelope)), "wrap": true, "weight": "Bolder", "separator": true},
        {"type": "TextBlock", "text": escape(&notice.reason), "wrap": true},
        {"type": "TextBlock", "text": escape(&notice.command), "wrap": true, "fontType": "Monospace"},
    ])
}

fn cloud_event(notice: &Notice, envelope: Envelope) -> Value {
    let mut event = json!({
        "specversion": "1.0",
        "id": notice.id,
        "source": format!("https://{GROUP}/maint-webhook"),
        "type": format!("dev.kubemaint.{:?}", notice.action).to_lowercase(),
        "subject": printable(&notice.subject),
        "time": rfc3339(notice.time),
        "datacontenttype": "application/json",
        "data": notice,
    });
    if let Some(name) = envelope.cluster {
        event["cluster"] = name.into();
        event["data"]["cluster"] = name.into();
    }
    event
}
