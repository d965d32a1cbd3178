//! What `apply` asks of the API server: a look at every object, and then either the writes or the payload.

mod input;
mod lock;
mod probing;
mod pruning;
mod revisiting;
mod storing;
mod survey;
mod writing;

pub use lock::Lock;
use maint_core::{
    api::Target,
    change::Built,
    release::{hide_values, qualified_name},
};
use serde_json::Value;

use super::{Cluster, transport::Warnings};
use crate::failure::{Failure, Result};

/// The flags that change what a release does.
#[derive(Clone, Copy)]
pub struct Options {
    pub force: bool,
    pub prune: bool,
}

impl Cluster {
    /// The object as it is now, if there is one.
    pub async fn live(&self, target: &Target) -> Result<Option<Value>> {
        match self.send(target.get_request()).await {
            Err(failure) if failure.is_absent() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Gives the answer's warnings, and shows none.
    async fn send_for_warnings(&self, mut request: Built) -> (Result<Value>, Vec<String>) {
        let warnings = Warnings::default();
        if let Ok(request) = &mut request {
            request.extensions_mut().insert(warnings.clone());
        }
        let answer = self.send(request).await;
        (answer, warnings.take())
    }
}

/// `failure` with the file and the object, and without the values of a Secret.
fn about(source: &str, target: &Target, manifest: &Value, failure: &Failure) -> String {
    format!("{source}: {}: {}", qualified_name(target), hide_values(&failure.to_string(), manifest))
}
