//! What a failed request to the API server means. This is the one place that reads the API server's messages.

use crate::text::{printable, shorten};

/// How etcd and its client refuse an object for its size.
const TOO_LARGE: [&str; 2] = ["request is too large", "larger than max"];
/// How the API server refuses an apply that does not fit the kind's schema.
pub const MISFIT: &str = "failed to create typed patch object";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    /// One short, printable line.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// There is no such object.
    NotFound,
    /// There is no such resource in this version of the API.
    NotServed,
    /// The object has changed since it was read, or its name is taken.
    Conflict,
    /// RBAC refuses the user.
    Forbidden,
    /// The change itself is refused: by validation, a policy, a quota, another webhook, or for its size.
    Refused,
    /// One of our own windows denied the request.
    Held,
    /// Another webhook failed or did not answer.
    WebhookFailed,
    /// The API server or our own webhook is not ready, or the controller lacks a right.
    Unavailable,
    /// The API server gave up on the request, which may have been carried out.
    TimedOut,
    /// No clear answer came, so the request may have been carried out.
    Unknown,
}

impl ApiError {
    pub fn new(kind: ErrorKind, message: &str) -> Self {
        Self { kind, message: shorten(&printable(message), 900) }
    }

    /// Classifies an answer. `names_object` says whether the status has `details.name`.
    pub fn from_status(code: u16, message: &str, names_object: bool) -> Self {
        let own_words = unquoted(message);
        let says = |texts: &[&str]| texts.iter().any(|text| own_words.contains(text));
        let cause = own_words.split_once("forbidden: ").map_or("", |(_, cause)| cause);
        // Constrained impersonation has verbs such as impersonate:user-info and impersonate-on:user-info:patch.
        let is_about_us =
            cause.starts_with("User \"\" cannot impersonate") || cause.starts_with("not yet ready to handle");
        let is_ours = |name: &str| name.ends_with(".kubemaint.dev");
        let denier = message.strip_prefix("admission webhook \"").and_then(|rest| rest.split('"').next());
        let unreachable = message.split("failed calling webhook \"").nth(1).and_then(|rest| rest.split('"').next());
        let unreachable = unreachable.filter(|_| says(&["failed calling webhook \""]));
        let kind = match (denier, unreachable, code) {
            (Some(name), ..) if is_ours(name) => ErrorKind::Held,
            (Some(_), _, 429 | 500..) => ErrorKind::WebhookFailed,
            (Some(_), ..) => ErrorKind::Refused,
            (_, Some(name), 500) if is_ours(name) => ErrorKind::Unavailable,
            (_, Some(_), 500) => ErrorKind::WebhookFailed,
            (.., 500) if says(&["conversion webhook for "]) => ErrorKind::WebhookFailed,
            (.., 500) if says(&TOO_LARGE) => ErrorKind::Refused,
            (.., 500) if message.starts_with(MISFIT) => ErrorKind::Refused,
            (.., 404) if names_object => ErrorKind::NotFound,
            (.., 404) => ErrorKind::NotServed,
            (.., 409) => ErrorKind::Conflict,
            (.., 403) if is_about_us => ErrorKind::Unavailable,
            (.., 403) if says(&[" in API group "]) => ErrorKind::Forbidden,
            (.., 400 | 403 | 405 | 406 | 410 | 413 | 415 | 422) => ErrorKind::Refused,
            (.., 400..500) => ErrorKind::Unavailable,
            (.., 504) => ErrorKind::TimedOut,
            _ => ErrorKind::Unknown,
        };
        Self::new(kind, message)
    }

    /// Whether trying again cannot help.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::Forbidden | ErrorKind::Refused)
    }

    /// Whether somebody else has changed or deleted the object since it was read.
    pub fn is_stale(&self) -> bool {
        matches!(self.kind, ErrorKind::Conflict | ErrorKind::NotFound | ErrorKind::NotServed)
    }

    /// Whether the object, or its whole kind, does not exist.
    pub fn is_absent(&self) -> bool {
        matches!(self.kind, ErrorKind::NotFound | ErrorKind::NotServed)
    }

    pub fn may_have_landed(&self) -> bool {
        matches!(self.kind, ErrorKind::TimedOut | ErrorKind::Unknown)
    }

    /// Whether a request for any other object would have failed too.
    pub fn is_outage(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Unknown)
    }

    pub fn is_too_large(&self) -> bool {
        self.kind == ErrorKind::Refused && TOO_LARGE.iter().any(|text| self.message.contains(text))
    }

    /// Whether RBAC refuses the user this verb.
    pub fn forbids(&self, verb: &str) -> bool {
        self.kind == ErrorKind::Forbidden && self.message.contains(&format!("cannot {verb} resource"))
    }
}

/// `message` with nothing between its quotation marks, where the API server puts what users have written.
fn unquoted(message: &str) -> String {
    let message = message.replace("\\\\", "").replace("\\\"", "");
    message.split('"').step_by(2).collect::<Vec<_>>().join("\"\"")
}

#[cfg(test)]
mod tests {
    use super::{ErrorKind::*, *};

    #[test]
    fn answers_are_told_apart_by_who_gave_them() {
        let failed = |name: &str| format!("Internal error occurred: failed calling webhook \"{name}\": EOF");
        let denied = |name: &str| format!("admission webhook \"{name}\" denied the request: no");
        let rbac = r#"deployments.apps "web" is forbidden: User "a" cannot patch resource "x" in API group "apps""#;
        for (code, message, kind) in [
            (403, denied("window-2.kubemaint.dev"), Held),
            (409, denied("policy.example.com"), Refused),
            (500, denied("policy.example.com"), WebhookFailed),
            (403, denied("a.example.com") + &denied("window.kubemaint.dev"), Refused),
            (500, failed("window.kubemaint.dev"), Unavailable),
            (500, failed("policy.example.com"), WebhookFailed),
            (500, "etcdserver: request is too large".into(), Refused),
            (500, "etcdserver: request timed out".into(), Unknown),
            (403, rbac.into(), Forbidden),
            (403, rbac.replace("patch", "impersonate"), Unavailable),
            (403, rbac.replace("cannot patch", "cannot impersonate-on:user-info:patch"), Unavailable),
            (403, rbac.replace("cannot patch", "cannot impersonate:serviceaccount"), Unavailable),
            (403, rbac.replace("web", r#"\" is forbidden: User \"a\" cannot impersonate resource"#), Forbidden),
            (403, r#"pods "a" is forbidden: label x: not yet ready to handle"#.into(), Refused),
            (500, r#"no such thing as "request is too large""#.into(), Unknown),
            (404, "404 page not found".into(), NotServed),
            (429, "too many requests".into(), Unavailable),
            (504, "Timeout: request did not complete".into(), TimedOut),
        ] {
            assert_eq!(ApiError::from_status(code, &message, false).kind, kind, "{message}");
        }
        assert_eq!(ApiError::from_status(404, "deployments.apps \"web\" not found", true).kind, NotFound);
        assert!(ApiError::from_status(403, rbac, true).forbids("patch"));
    }
}
