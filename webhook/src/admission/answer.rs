//! The answer to an admission request.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, header::CONTENT_TYPE};
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Refusal>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Refusal {
    code: u16,
    reason: &'static str,
    message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Addressed<'a>,
}

#[derive(Serialize)]
struct Addressed<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(flatten)]
    answer: Answer,
}

impl Answer {
    pub fn allow() -> Self {
        Self::default()
    }

    /// A 403. After a 409 or a 422, `kubectl apply --force` would delete the object.
    pub fn deny(message: String) -> Self {
        let message = maint_core::admission::wording::without_immutable(message);
        Self { status: Some(Refusal { code: 403, reason: "Forbidden", message }), ..Self::default() }
    }

    /// A 429, after which `kubectl drain` tries again.
    pub fn postpone(message: String) -> Self {
        Self { status: Some(Refusal { code: 429, reason: "TooManyRequests", message }), ..Self::default() }
    }

    /// Adds a line to the message of a denial.
    pub fn with_line(mut self, line: Option<String>) -> Self {
        if let Some((refusal, line)) = self.status.as_mut().zip(line) {
            refusal.message = format!("{}\n{line}", refusal.message);
        }
        self
    }

    /// Changes the message of a denial.
    pub fn reword(mut self, change: impl FnOnce(&str) -> String) -> Self {
        if let Some(refusal) = &mut self.status {
            refusal.message = change(&refusal.message);
        }
        self
    }

    pub fn warn(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    pub fn audit(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.audit_annotations.insert(key, value.into());
        self
    }

    pub fn audited(&self, key: &str) -> Option<&str> {
        self.audit_annotations.get(key).map(String::as_str)
    }

    pub fn into_response(self, uid: &str) -> Response {
        let response = Addressed { uid, allowed: self.status.is_none(), answer: self };
        let envelope = Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response };
        let mut body = Vec::with_capacity(1024);
        match serde_json::to_writer(&mut body, &envelope) {
            Ok(()) => ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body).into_response(),
            Err(_) => http::StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}
