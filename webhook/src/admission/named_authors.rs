//! Whether an installation that acts only as some users may act as this one.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use kube::Client;
use maint_core::{api::Author, reach::right_to_act_as};
use parking_lot::Mutex;

use crate::{
    api::{has_right, within},
    metrics::Failure,
};

const BELIEVED_FOR: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct NamedAuthors(Mutex<HashMap<String, (Instant, bool)>>);

impl NamedAuthors {
    /// Without an answer the change is queued, and its run says what is missing.
    pub async fn has(&self, client: &Client, author: &Author) -> bool {
        if let Some((_, known)) = self.0.lock().get(&author.username).filter(|(at, _)| at.elapsed() < BELIEVED_FOR) {
            return *known;
        }
        let asked = within(TIMEOUT, has_right(client, right_to_act_as(author))).await;
        let Ok(is_named) = asked.inspect_err(|error| Failure::ReviewAccess.report(error)) else { return true };
        let mut known = self.0.lock();
        known.retain(|_, (at, _)| at.elapsed() < BELIEVED_FOR);
        known.insert(author.username.clone(), (Instant::now(), is_named));
        is_named
    }
}
