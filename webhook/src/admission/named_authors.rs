//! Whether an installation that acts only as some users may act as this one.

use std::time::Duration;

use kube::Client;
use maint_core::{api::Author, reach::right_to_act_as};

use super::recent::Recent;
use crate::{
    api::{has_right, within},
    metrics::Failure,
};

const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct NamedAuthors(Recent<String, bool>);

impl NamedAuthors {
    /// Without an answer the change is queued, and its run says what is missing.
    pub async fn has(&self, client: &Client, author: &Author) -> bool {
        if let Some(is_named) = self.0.get(&author.username) {
            return is_named;
        }
        within(TIMEOUT, has_right(client, right_to_act_as(author)))
            .await
            .inspect(|is_named| self.0.put(author.username.clone(), *is_named))
            .inspect_err(|error| Failure::ReviewAccess.report(error))
            .unwrap_or(true)
    }
}
