//! A page of objects that a lifecycle asks for.

use kube::core::params::ListParams;
use serde_json::Value;

use crate::{api::Target, change::Built};

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// Any object of the kind, in the namespace.
    pub kind: Target,
    labels: String,
    fields: String,
    limit: u32,
    token: String,
}

impl Listing {
    pub(super) fn new(kind: Target, limit: u32) -> Self {
        Self { kind, labels: String::new(), fields: String::new(), limit, token: String::new() }
    }

    pub(super) fn labelled(self, labels: &str) -> Self {
        Self { labels: labels.to_owned(), ..self }
    }

    pub(super) fn with_fields(self, fields: String) -> Self {
        Self { fields, ..self }
    }

    /// The page that follows `page`, if any does.
    pub(super) fn after(&self, page: &Value) -> Option<Self> {
        let token = page["metadata"]["continue"].as_str().filter(|token| !token.is_empty())?;
        Some(Self { token: token.to_owned(), ..self.clone() })
    }

    pub fn request(&self) -> Built {
        let given = |text: &String| (!text.is_empty()).then(|| text.clone());
        self.kind.collection().list(&ListParams {
            label_selector: given(&self.labels),
            field_selector: given(&self.fields),
            continue_token: given(&self.token),
            ..ListParams::default().limit(self.limit)
        })
    }
}

pub(super) fn items(page: &Value) -> &[Value] {
    page["items"].as_array().map_or(&[], Vec::as_slice)
}
