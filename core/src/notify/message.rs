//! The request that tells a receiver of some notices. Users' text stays text: it mentions nobody and links nowhere.

use serde_json::{Value, json};

use crate::{
    names::GROUP,
    policy::Format,
    resources::{Action, Notice},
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

/// A message with as many of the first of `pending` as fit. None if there are none.
pub fn compose(format: Format, pending: &[Notice]) -> Option<Message> {
    let first = pending.first()?;
    if format == Format::CloudEvents {
        let (id, content_type) = (first.id.clone(), "application/cloudevents+json");
        return Some(Message { notices: vec![id.clone()], id, content_type, body: cloud_event(first) });
    }
    let mut bytes = 0;
    let parts =
        pending.iter().map(|notice| if format == Format::Slack { slack_part(notice) } else { teams_part(notice) });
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
fn headline(notice: &Notice) -> String {
    let what = match notice.action {
        Action::WindowChanged => "Changed".to_owned(),
        Action::Froze => "Frozen".to_owned(),
        Action::Unfroze => "Freeze lifted".to_owned(),
        Action::Overrode => "Override".to_owned(),
        Action::RolledBack => "Rolled back".to_owned(),
        other => format!("{other:?}"),
    };
    let place = notice.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("{what}: {}{place}, by {}", notice.subject, notice.actor)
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

fn slack_part(notice: &Notice) -> Value {
    let escape =
        |text: &str| inert(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "'");
    format!("{}\n{}\n`{}`", escape(&headline(notice)), escape(&notice.reason), escape(&notice.command)).into()
}

fn teams_part(notice: &Notice) -> Value {
    let escape = |text: &str| inert(text).replace('<', &format!("<{JOINER}"));
    json!([
        {"type": "TextBlock", "text": escape(&headline(notice)), "wrap": true, "weight": "Bolder", "separator": true},
        {"type": "TextBlock", "text": escape(&notice.reason), "wrap": true},
        {"type": "TextBlock", "text": escape(&notice.command), "wrap": true, "fontType": "Monospace"},
    ])
}

fn cloud_event(notice: &Notice) -> Value {
    json!({
        "specversion": "1.0",
        "id": notice.id,
        "source": format!("https://{GROUP}/maint-webhook"),
        "type": format!("dev.kubemaint.{:?}", notice.action).to_lowercase(),
        "subject": printable(&notice.subject),
        "time": rfc3339(notice.time),
        "datacontenttype": "application/json",
        "data": notice,
    })
}
