//! A receiver of notifications, which can be told to fail.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::{Router, body::Bytes, response::AppendHeaders, routing::post};
use http::{HeaderMap, StatusCode};
use serde_json::Value;

/// Stands for the part of a real address that is a secret.
const PATH: &str = "/hooks/s3cr3t-path";

#[derive(Clone, Debug)]
pub struct Delivery {
    pub headers: HeaderMap,
    pub body: Value,
    pub at: std::time::Instant,
    pub was_taken: bool,
}

#[derive(Default)]
struct State {
    deliveries: Vec<Delivery>,
    refusal: Option<(StatusCode, Vec<(&'static str, String)>)>,
}

#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<State>>);

impl Inbox {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The address to post to, at a server with [`Self::routes`].
    pub fn url(server: &crate::Server) -> String {
        format!("{}{PATH}", server.url)
    }

    pub fn routes(&self) -> Router {
        let inbox = self.clone();
        let take = async move |headers: HeaderMap, body: Bytes| {
            let mut state = inbox.state();
            let (body, was_taken) = (serde_json::from_slice(&body).unwrap_or_default(), state.refusal.is_none());
            state.deliveries.push(Delivery { headers, body, at: std::time::Instant::now(), was_taken });
            let (status, headers) = state.refusal.clone().unwrap_or((StatusCode::OK, Vec::new()));
            (status, AppendHeaders(headers))
        };
        Router::new().route(PATH, post(take))
    }

    /// Answers with this status and these headers from now on.
    pub fn refuse(&self, status: u16, headers: &[(&'static str, &str)]) {
        let headers = headers.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        self.state().refusal = Some((StatusCode::from_u16(status).expect("a status"), headers));
    }

    pub fn accept(&self) {
        self.state().refusal = None;
    }

    /// Refused ones too.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.state().deliveries.clone()
    }

    /// The bodies that were taken.
    pub fn messages(&self) -> Vec<Value> {
        self.deliveries().into_iter().filter(|one| one.was_taken).map(|one| one.body).collect()
    }

    /// Waits for a message with `text` in it.
    #[track_caller]
    pub fn await_message(&self, text: &str) -> Value {
        let has_it = |message: &Value| message.to_string().contains(text);
        crate::eventually(&format!("a message with {text:?}"), || self.messages().into_iter().find(has_it))
    }
}
